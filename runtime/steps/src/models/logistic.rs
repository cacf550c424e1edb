//! `logistic`: logistic regression, multinomial for more than two classes.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Figure, Fitted, Task};
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
};
use sheaf_kernels::logistic::{Variant, fit, probabilities};

use crate::linear::functions;
use crate::linear::training::Training;
use crate::operator::{Batch, Block, Gather, LOADS, Map, Outputs, Result, Rows, Runner};
use crate::{load, model};

pub const STEP: Step = Step::new(
    "logistic",
    "Logistic regression; multinomial for more than two classes.",
    &[
        Param::optional("C", Type::POSITIVE, "1", "the inverse of the penalty"),
        Param::optional("l1_ratio", Type::RATIO, "0", "the absolute weights' share of the penalty"),
        Param::optional("max_iter", Type::Integer(1), "100", "the most steps over all the rows"),
        Param::optional("tol", Type::NON_NEGATIVE, "1e-4", "the gradient that counts as converged"),
        model::CLASS_WEIGHT,
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 2] {
    [Runner::gather::<Logistic>(), Runner::map::<Classify>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Classification, "logistic")?;
    let features = model::begin(cx)?;
    let weights = model::weights(cx, &target, model::Balance::Weights)?;
    let inputs: Vec<_> = [features.list, target.values].into_iter().chain(weights).collect();
    let solver = Logistic {
        c: cx.arg("C")?,
        l1_ratio: cx.arg("l1_ratio")?,
        max_iter: cx.arg("max_iter")?,
        tol: cx.arg("tol")?,
    };
    let fit = cx.gather(solver, Over::Training, &inputs, &[])?;
    let states: Vec<_> = [fit].into_iter().chain(target.classes).collect();
    let mut classify = |op, gives| cx.map(op, &[features.list], &states, gives);
    let prediction = classify(Classify::Likeliest, ("prediction", DataType::UInt32));
    let chances = classify(Classify::Probabilities, ("probabilities", types::dense_vector()));
    let fitted = model::fitted(cx, &features, prediction);
    let figures = Some((Figure::Coefficient, cx.derive(functions::Coefficients, &[fit])));
    model::finish(cx, Fitted { probabilities: Some(chances.node), figures, ..fitted })
}

/// Its state also lists the `classes` that the training rows had. There is a function for each, or
/// only for the second of two.
#[derive(Serialize, Deserialize)]
struct Logistic {
    c: f64,
    l1_ratio: f64,
    max_iter: usize,
    tol: f64,
}

impl Operator for Logistic {
    const NAME: &'static str = "logistic";
    const PROPERTIES: Properties = Properties { loops: true, ..LOADS };

    fn label(&self) -> String {
        "minimize the log loss".into()
    }

    fn cost(&self, shape @ Shape { rows, width, .. }: Shape) -> Cost {
        // A Hessian grows with the square of the width, until a cheaper method takes over.
        let each = rows * (1.2e-8 + width * (1.2e-9 + 3e-11 * width.min(800.0)));
        Cost {
            shared: 5e-9 * rows * width,
            each: if self.l1_ratio > 0.0 { 2.0 * each } else { each },
            bytes: Training::bytes(shape)
                + if self.l1_ratio > 0.0 { 12.0 * rows * width } else { 0.0 },
            bytes_each: 8.0 * (rows + width * (24.0 + width.min(4096.0))),
            per_class: true,
            spreads: true,
        }
    }
}

impl Gather for Logistic {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let kernel =
            |&Logistic { c, l1_ratio, max_iter, tol }| Variant { c, l1_ratio, max_iter, tol };
        let variants: Vec<_> = batch.variants.iter().map(|variant| kernel(variant.op)).collect();
        let training = Training::load(rows)?;
        let labels = training.labels();
        let classes = labels.iter().max().map_or(1, |last| last + 1);
        let (fitted, compaction) = training.fit(|design| {
            // Sparse rows do not show how many weights there are. A search keeps 24 sets of them.
            let weights = design.width() as f64 * f64::from(if classes > 2 { classes } else { 1 });
            let sets = (24 + variants.len()) as f64;
            rows.hold(&|shape| Training::bytes(shape) + 8.0 * weights * sets)?;
            Ok(fit(design, &labels, &variants)?)
        })?;
        let note = "{} fits of `logistic` did not converge; raise `max_iter`, or lower `C`";
        let records = functions::records(fitted.models, &compaction, batch.task, note).into_iter();
        functions::finish(records.map(|record| record.numbers("classes", fitted.classes.clone())))
    }
}

/// Its states are the model and the target's classes.
#[derive(Serialize, Deserialize)]
enum Classify {
    Likeliest,
    Probabilities,
}

operator!(Classify, "logistic prediction", "predict", LOADS);

impl Map for Classify {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let mut margins = functions::evaluate(batch, block)?.into_iter();
        batch.each(|variant| {
            let (margins, classes) =
                (margins.next().unwrap_or_default(), variant.states[0].numbers("classes")?);
            match variant.op {
                Self::Likeliest => Ok(likeliest(&margins, classes, block.rows)),
                Self::Probabilities => {
                    spread(margins, classes, variant.states[1].array().len(), block.rows)
                }
            }
        })
    }
}

fn likeliest(margins: &[Vec<f64>], classes: &[u32], rows: usize) -> ArrayRef {
    let best = |row: usize| match margins {
        [second] => usize::from(second[row] > 0.0),
        _ => {
            (1..margins.len()).fold(0, |a, b| if margins[b][row] > margins[a][row] { b } else { a })
        }
    };
    load::index_column((0..rows).map(|row| classes[best(row)]).collect())
}

/// The probabilities of all `count` classes; zero for those that were not trained on.
fn spread(
    mut lanes: Vec<Vec<f64>>,
    classes: &[u32],
    count: usize,
    rows: usize,
) -> Result<ArrayRef> {
    probabilities(&mut lanes);
    let mut all = vec![0.0; rows * count];
    let mut put = |class: u32, lane: &[f64], offset: f64, sign: f64| {
        all.chunks_exact_mut(count)
            .zip(lane)
            .for_each(|(row, p)| row[class as usize] = offset + sign * p);
    };
    if let [second] = &lanes[..] {
        put(classes[0], second, 1.0, -1.0);
    }
    classes
        .iter()
        .rev()
        .zip(lanes.iter().rev())
        .for_each(|(&class, lane)| put(class, lane, 0.0, 1.0));
    load::dense_column(all, rows)
}
