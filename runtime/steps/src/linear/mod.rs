//! What the steps that learn linear functions of the features share: the Gram matrix,
//! their training rows, their state and its evaluation.

pub mod functions;
pub mod gram;
pub mod training;

use arrow::datatypes::DataType;
use sheaf_compiler::lower::{Figure, Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, Operator, Over};
use sheaf_kernels::design::Unfit;

use crate::model;
use crate::operator::{Error, Runner};

pub fn operators() -> [Runner; 5] {
    [
        Runner::sum::<gram::SumProducts>(),
        Runner::derive::<gram::Slice>(),
        Runner::derive::<gram::Rescale>(),
        Runner::map::<functions::Predict>(),
        Runner::derive::<functions::Coefficients>(),
    ]
}

/// Lowers a least-squares model. Only its solver reads its parameters, and it reads the rows only if
/// the Gram matrix cannot serve.
pub fn lower_least_squares<O: Operator>(
    cx: &mut Lowering,
    solver: impl FnOnce(&Lowering) -> Lowered<O>,
) -> Lowered {
    let target = cx.target_for(Task::Regression, cx.step())?;
    let features = model::begin(cx)?;
    let inputs: Vec<_> = [features.list, target.values].into_iter().chain(target.weight).collect();
    let gram = gram::lower(cx, &inputs)?;
    let solver = solver(cx)?;
    let fit = cx.gather(solver, Over::Training, &inputs, gram.as_slice())?;
    let gives = ("prediction", DataType::Float64);
    let prediction = cx.map(functions::Predict, &[features.list], &[fit], gives);
    let figures = Some((Figure::Coefficient, cx.derive(functions::Coefficients, &[fit])));
    model::finish(cx, Fitted { figures, ..model::fitted(cx, &features, prediction) })
}

impl From<Unfit> for Error {
    fn from(unfit: Unfit) -> Self {
        match unfit {
            Unfit::Overflow => Error::in_data(unfit),
            _ => Error::new(unfit),
        }
    }
}
