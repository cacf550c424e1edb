//! `svm`: a linear support vector machine, each class against the rest, trained by Pegasos.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Figure, Task};
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
};
use sheaf_kernels::block;
use sheaf_kernels::pegasos::{self, Problem};
use sheaf_kernels::predictor::{LinearModel, Predictor};

use super::matrices::{self, Training, spread_decisions};
use crate::operator::{
    Batch, Block, Derive, Gather, LOADS, Map, Outputs, Record, Result, Rows, Runner, State, Variant,
};
use crate::results::inspect;
use crate::{load, model};

pub const STEP: Step = Step::new(
    "svm",
    "A linear support vector machine, each class against the rest, trained by Pegasos. It minimises the objective of scikit-learn's `SGDClassifier(loss=\"hinge\")`.",
    &[
        Param::optional(
            "alpha",
            Type::NON_NEGATIVE,
            "0.0001",
            "the strength of the penalty on the squared weights",
        ),
        Param::optional("epochs", Type::Integer(1), "20", "how many times it goes over the rows"),
        model::CLASS_WEIGHT,
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 4] {
    [
        Runner::derive::<Weights>(),
        Runner::gather::<Pegasos>(),
        Runner::map::<Predict>(),
        Runner::map::<Decide>(),
    ]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Classification, "svm")?;
    let features = model::begin(cx)?;
    let weights = model::weights(cx, &target, model::Balance::Rows)?;
    let inputs: Vec<_> = [features.list, target.values].into_iter().chain(weights).collect();
    let op = Pegasos { alpha: cx.arg("alpha")?, epochs: cx.arg("epochs")?, seed: cx.seed() };
    let weights = cx.gather(op, Over::Training, &inputs, &[])?;

    let prediction =
        cx.map(Predict, &[features.list], &[weights], ("prediction", DataType::UInt32));
    let states: Vec<_> = [weights].into_iter().chain(target.classes).collect();
    let decisions = cx.map(Decide, &[features.list], &states, ("decisions", types::dense_vector()));
    let mut fitted = model::fitted(cx, &features, prediction);
    fitted.decisions = Some(decisions.node);
    fitted.figures = Some((Figure::Coefficient, cx.derive(Weights, &[weights])));
    model::finish(cx, fitted)
}

#[derive(Serialize, Deserialize)]
struct Pegasos {
    alpha: f64,
    epochs: usize,
    seed: u64,
}

impl Operator for Pegasos {
    const NAME: &'static str = "pegasos";
    const PROPERTIES: Properties = Properties { nests: &["epochs"], ..LOADS };

    fn label(&self) -> String {
        "Pegasos".into()
    }

    fn cost(&self, shape @ Shape { rows, width, .. }: Shape) -> Cost {
        let steps = rows * self.epochs as f64;
        Cost {
            shared: rows * width * 6e-10 + steps * (4e-8 + width * 5e-10),
            each: steps * (7e-10 + width * 1.3e-11),
            bytes: matrices::bytes(shape) + 32.0 * rows,
            bytes_each: 12.0 * width,
            per_class: true,
            spreads: false,
        }
    }
}

impl Gather for Pegasos {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let training = Training::load(rows, true)?;
        // Sparse rows do not show how many weights there are. At least 16 lanes train at once.
        let lanes = batch.variants.len()
            * if training.classes.len() > 2 { training.classes.len() } else { 1 };
        let weights = (training.layout.width() * (4 * lanes + 8 * 16)) as f64;
        rows.hold(&|shape| batch.variants[0].op.cost(shape).bytes + weights)?;
        let layout = matrices::layout_array(&training.layout);
        let alike = |a: &Variant<Self>, b: &Variant<Self>| a.op.seed == b.op.seed;
        batch.by_groups(alike, |group| {
            let problem = Problem {
                matrix: &training.matrix,
                norms: &training.squared_norms,
                labels: &training.labels,
                classes: training.classes.len(),
                row_weights: training.weights.as_deref(),
                random: &batch.task.random(group[0].op.seed),
            };
            let variants: Vec<_> = group
                .iter()
                .map(|v| pegasos::Variant { alpha: v.op.alpha, epochs: v.op.epochs })
                .collect();
            let state = |model: LinearModel| {
                let record = Record::new()
                    .field("layout", layout.clone())
                    .numbers("classes", training.classes.clone());
                Ok(record
                    .numbers("weights", model.weights)
                    .numbers("intercepts", model.intercepts)
                    .finish())
            };
            Ok(pegasos::train(problem, &variants).into_iter().map(state).collect())
        })
    }
}

/// One predictor serves the variants whose layouts are equal. `apply` gives each one's answers for
/// the block, and `column` turns those and its states into its column.
fn predict<O: Sync, T>(
    batch: &Batch<O>,
    block: &Block,
    apply: fn(&Predictor, &block::Block) -> Vec<T>,
    column: impl Fn(T, &[State]) -> Result<ArrayRef>,
) -> Outputs {
    let alike = |a: &Variant<O>, b: &Variant<O>| matrices::same_layout(&a.states[0], &b.states[0]);
    let model = |variant: &&Variant<O>| {
        let numbers = |name| variant.states[0].numbers(name).map(<[f32]>::to_vec);
        Ok(LinearModel { weights: numbers("weights")?, intercepts: numbers("intercepts")? })
    };
    batch.by_groups(alike, |group| {
        let build = |first: &State| {
            let layout = matrices::layout_of(first)?;
            let models = group.iter().map(model).collect::<Result<Vec<_>>>()?;
            Ok((Predictor::new(layout.clone(), &models), layout))
        };
        // A lone model may be asked for one row at a time, so its predictor is kept.
        let first = &group[0].states[0];
        let built = if group.len() == 1 { first.prepared(build)? } else { build(first)?.into() };
        let (predictor, layout) = &*built;
        let answers = matrices::with_block(layout, block.list(0), |rows| apply(predictor, rows))?;
        Ok(answers
            .into_iter()
            .zip(group)
            .map(|(own, variant)| column(own, variant.states))
            .collect())
    })
}

#[derive(Serialize, Deserialize)]
struct Predict;

operator!(Predict, "svm prediction", "predict", LOADS);

impl Map for Predict {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        predict(batch, block, Predictor::classes, |places, states| {
            let classes = states[0].numbers::<u32>("classes")?;
            Ok(load::index_column(places.into_iter().map(|at| classes[at as usize]).collect()))
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Decide;

operator!(Decide, "svm decisions", "score each class", LOADS);

impl Map for Decide {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        predict(batch, block, Predictor::scores, |scores, states| {
            let (present, total) = (states[0].numbers::<u32>("classes")?, states[1].array().len());
            let mut out = Vec::with_capacity(block.rows * total);
            if present.len() == 2 {
                for score in scores.into_iter().map(f64::from) {
                    spread_decisions(present, total, [-score, score].into_iter(), &mut out);
                }
            } else {
                for row in scores.chunks(present.len()) {
                    spread_decisions(present, total, row.iter().copied().map(f64::from), &mut out);
                }
            }
            load::dense_column(out, block.rows)
        })
    }
}

/// For `inspect`.
#[derive(Serialize, Deserialize)]
struct Weights;

operator!(Weights, "svm coefficients", "list the coefficients");

impl Derive for Weights {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let model = &variant.states[0];
            let weights = model.numbers::<f32>("weights")?.iter().map(|weight| f64::from(*weight));
            let lanes = inspect::class_lanes(model.numbers("classes")?);
            Ok(inspect::figures(matrices::layout_of(model)?.origins(), lanes, weights.collect()))
        })
    }
}
