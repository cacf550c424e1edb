//! `rmse`, `mae` and `r2`, all from one sum of the errors.

use std::convert::identity;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over};
use sheaf_kernels::block::Numbers;
use sheaf_kernels::features::summary::{Moments, Summary};
use sheaf_kernels::metrics::errors;

use super::{Metric, scored};
use crate::operator::{Batch, Block, Derive, Outputs, Result, State, Sum};
use crate::{fail, load};

pub const RMSE: Metric =
    Metric { name: "rmse", higher_is_better: false, lower: |cx, of| lower(cx, of, Figure::Rmse) };
pub const MAE: Metric =
    Metric { name: "mae", higher_is_better: false, lower: |cx, of| lower(cx, of, Figure::Mae) };
pub const R2: Metric =
    Metric { name: "r2", higher_is_better: true, lower: |cx, of| lower(cx, of, Figure::R2) };

fn lower(cx: &mut Lowering, fitted: &Fitted, figure: Figure) -> Lowered<NodeId> {
    let target = scored::target(cx, fitted, Task::Regression, &figure.label())?;
    let sum = Errors { with_spread: matches!(figure, Figure::R2) };
    let errors = cx.sum(sum, Over::HeldOut, &[target.values, fitted.prediction], &[])?;
    Ok(cx.derive(figure, &[errors]))
}

/// Its state is the sums of the errors' squares and sizes, then the target's moments. Without
/// `with_spread`, those hold only the count.
#[derive(Serialize, Deserialize)]
pub struct Errors {
    with_spread: bool,
}

operator!(Errors, "errors", "add up the errors");

fn write([squares, sizes]: [f64; 2], target: Moments) -> ArrayRef {
    load::float_column(vec![squares, sizes, target.count, target.mean, target.squares])
}

fn read(state: &State) -> Result<([f64; 2], Moments)> {
    match *state.values()? {
        [a, b, count, mean, squares] => Ok(([a, b], Moments { count, mean, squares })),
        _ => fail!("the sum of the errors is cut short"),
    }
}

impl Sum for Errors {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let block = scored::predicted(block)?;
        let actual = load::floats(block.array(0));
        let errors = errors(actual, load::floats(block.array(1)));
        batch.each(|variant| match variant.op.with_spread {
            true => Ok(write(errors, Moments::of_rows(Numbers::F64(actual), 1)[0])),
            false => Ok(write(errors, Moments::repeated(0.0, block.rows as f64))),
        })
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let (mut totals, mut target) = ([0.0; 2], Moments::EMPTY);
        for partial in partials {
            let (errors, moments) = read(partial)?;
            (totals, target) =
                ([totals[0] + errors[0], totals[1] + errors[1]], target.merge(moments));
        }
        Ok(write(totals, target))
    }
}

#[derive(Serialize, Deserialize)]
pub enum Figure {
    Rmse,
    Mae,
    R2,
}

impl Operator for Figure {
    const NAME: &'static str = "regression metric";

    fn label(&self) -> String {
        match self {
            Figure::Rmse => "rmse".into(),
            Figure::Mae => "mae".into(),
            Figure::R2 => "r2".into(),
        }
    }
}

impl Derive for Figure {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let ([squares, sizes], target) = read(&variant.states[0])?;
            match variant.op {
                Figure::Rmse => scored::mean(squares, target.count, f64::sqrt),
                Figure::Mae => scored::mean(sizes, target.count, identity),
                Figure::R2 if target.count < 2.0 => {
                    fail!(
                        "`r2` needs at least two held-out rows in each fold; use fewer folds, \
                         or `rmse`"
                    )
                }
                // A constant target is explained wholly or not at all.
                Figure::R2 if target.squares == 0.0 => {
                    Ok(load::float_column(vec![f64::from(squares == 0.0)]))
                }
                Figure::R2 => Ok(load::float_column(vec![1.0 - squares / target.squares])),
            }
        })
    }
}
