//! `tree`: one decision tree. Its settings and its operator also serve `forest`.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Task;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Cost, Lowered, Lowering, Operator, Param, Properties, Shape, Step, Type};
use sheaf_kernels::trees::{Bins, Cut, Target, Training, cart};

use super::ensemble::{self, Group};
use crate::model;
use crate::operator::{Batch, Error, Gather, Outputs, Result, Rows, held_bytes};

pub const STEP: Step = Step::new(
    "tree",
    "A decision tree, for classes or numbers. It takes nulls as they are.",
    &[
        MAX_DEPTH,
        MIN_SAMPLES_LEAF,
        CRITERION,
        Param::optional("max_features", FEATURES, "null", "as in `forest`; null tries them all"),
        model::CLASS_WEIGHT,
        model::BY,
    ],
    |cx| lower(cx, Kind::Tree),
);

pub const MAX_DEPTH: Param = Param::optional(
    "max_depth",
    Type::Integer(1),
    "null",
    "the most splits from the root to a leaf; null sets no limit",
);
pub const MIN_SAMPLES_LEAF: Param = Param::optional(
    "min_samples_leaf",
    Type::Either(&[Type::Integer(1), Type::SHARE]),
    "1",
    "the fewest rows in a leaf: a number of them, or a share such as 0.01",
);
pub const CRITERION: Param = Param::optional(
    "criterion",
    Type::Choice(&["gini", "entropy", "log_loss", "squared_error", "absolute_error", "poisson"]),
    "null",
    "what a split lowers; by default \"gini\" for classes and \"squared_error\" for numbers",
);
pub const FEATURES: Type =
    Type::Either(&[Type::Choice(&["sqrt", "log2"]), Type::Integer(1), Type::SHARE]);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Tree,
    Forest,
}

pub fn lower(cx: &mut Lowering, kind: Kind) -> Lowered {
    let features = model::begin(cx)?;
    let target = cx.target()?;
    let is_classifier = target.task == Task::Classification;
    ensemble::lower(cx, &target, &features, features.list, |cx| {
        let by_default = if is_classifier { Criterion::Gini } else { Criterion::SquaredError };
        let criterion = cx.choice::<Option<Criterion>>("criterion")?.unwrap_or(by_default);
        let task = match criterion {
            Criterion::Gini | Criterion::Entropy => Task::Classification,
            _ => Task::Regression,
        };
        let written = cx.arg::<Option<String>>("criterion")?.unwrap_or_default();
        cx.target_for(task, &format!("criterion: \"{written}\""))?;
        let features = match kind == Kind::Forest && is_classifier && !cx.is_given("max_features") {
            true => Amount::Sqrt,
            false => Amount::read(&cx.arg("max_features")?),
        };
        Ok(Grow {
            kind,
            trees: if kind == Kind::Forest { cx.arg("n_estimators")? } else { 1 },
            depth: cx.arg("max_depth")?,
            least_rows: match Amount::read(&cx.arg("min_samples_leaf")?) {
                // No leaf is meant to hold every row: this is the first of `logspace(1, 100, 3)`.
                Amount::Share(1.0) => Amount::Count(1.0),
                amount => amount,
            },
            criterion,
            features,
            seed: cx.seed(),
        })
    })
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Criterion {
    Gini,
    #[serde(alias = "log_loss")]
    Entropy,
    SquaredError,
    AbsoluteError,
    Poisson,
}

/// Some of a whole that is only known at run time.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Amount {
    Count(f64),
    Share(f64),
    Sqrt,
    Log2,
}

impl Amount {
    /// As in scikit-learn, 1 is a count and 1.0 a share.
    fn read(value: &Value) -> Self {
        match (&value.kind, value.number(), value.text()) {
            (ValueKind::Float(share), ..) if *share <= 1.0 => Self::Share(*share),
            (_, Some(count), _) => Self::Count(count),
            (.., Some("sqrt")) => Self::Sqrt,
            (.., Some(_)) => Self::Log2,
            _ => Self::Share(1.0),
        }
    }

    fn of(self, whole: f64) -> f64 {
        let amount = match self {
            Self::Count(count) => count,
            Self::Share(share) => share * whole,
            Self::Sqrt => whole.sqrt(),
            Self::Log2 => whole.log2(),
        };
        amount.max(1.0).min(whole)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Grow {
    kind: Kind,
    trees: usize,
    depth: Option<usize>,
    least_rows: Amount,
    criterion: Criterion,
    features: Amount,
    seed: u64,
}

impl Operator for Grow {
    const NAME: &'static str = "grow trees";
    const PROPERTIES: Properties = ensemble::properties(&["trees", "depth"]);

    fn label(&self) -> String {
        match self.kind {
            Kind::Tree => "bin, and grow a tree".into(),
            Kind::Forest => "bin, and grow a forest".into(),
        }
    }

    fn cost(&self, Shape { rows, width, .. }: Shape) -> Cost {
        let is_forest = self.kind == Kind::Forest;
        // A bootstrap sample holds 63% of the rows, and trees are half as deep again as even ones.
        let used = rows * if is_forest { 0.63 } else { 1.0 };
        let leaves = (used / self.least_rows.of(rows)).max(2.0);
        let levels = (1.5 * leaves.log2()).min(self.depth.map_or(f64::MAX, |depth| depth as f64));
        let per_feature = match self.criterion {
            Criterion::AbsoluteError => 100e-9,
            _ => 1.7e-9,
        };
        let per_level = 3e-9 + per_feature * self.features.of(width);
        Cost {
            shared: 5e-9 * rows * width,
            each: self.trees as f64 * used * levels * per_level,
            bytes: rows * (12.0 * width + 100.0),
            bytes_each: self.trees as f64 * 2.0 * leaves.min(levels.exp2()) * 45.0,
            spreads: is_forest,
            ..Cost::default()
        }
    }
}

impl Gather for Grow {
    /// How large the trees get is found out by growing one.
    fn need(&self, shape: Shape) -> Cost {
        Cost { bytes_each: 0.0, ..self.cost(shape) }
    }

    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let group = Group::load(rows, batch.variants[0].states, Bins::fine)?;
        let training = group.training();
        hold_forests(batch, rows, training)?;
        let fits = batch.families().flat_map(|family| {
            let cut = |op: &Self| Cut { rounds: op.trees, depth: op.depth.unwrap_or(usize::MAX) };
            let cuts: Vec<Cut> = family.iter().map(|variant| cut(variant.op)).collect();
            let (op, deepest) = (family[0].op, cuts.iter().fold(0, |most, c| c.depth.max(most)));
            let random = batch.task.random(op.seed);
            let model = op.settings(training).map(|settings| match op.kind {
                Kind::Tree => cart::tree(training, &settings, deepest, &random),
                Kind::Forest => cart::forest(training, &settings, &cuts, &random),
            });
            match model {
                Ok(model) => ensemble::states(model, &cuts),
                Err(error) => vec![Err(error); cuts.len()],
            }
        });
        Ok(fits.collect())
    }
}

/// Asks for the memory of the batch's forests, if at their largest they would not fit the task.
fn hold_forests(batch: &Batch<Grow>, rows: &dyn Rows, training: Training) -> Result<()> {
    let shape = Shape { rows: training.bins.rows() as f64, ..Shape::default() };
    let forests = || batch.variants.iter().filter(|variant| variant.op.kind == Kind::Forest);
    if forests().map(|v| v.op.cost(shape).bytes_each).sum::<f64>() < batch.task.memory as f64 {
        return Ok(());
    }
    let mut bytes = 0;
    for family in batch.families().filter(|family| family[0].op.kind == Kind::Forest) {
        let (op, ops) = (family[0].op, || family.iter().map(|variant| variant.op));
        let depth = ops().map(|op| op.depth.unwrap_or(usize::MAX)).fold(0, usize::max);
        let (Ok(settings), one) = (op.settings(training), [Cut { rounds: 1, depth }]) else {
            continue;
        };
        let tree = cart::forest(training, &settings, &one, &batch.task.random(op.seed));
        let size: usize = ensemble::states(tree, &one).iter().flatten().map(held_bytes).sum();
        bytes += size * ops().map(|op| op.trees).fold(0, usize::max);
    }
    // Trees take twice their room while they grow.
    rows.hold(&|shape| batch.variants[0].op.cost(shape).bytes + 2.0 * bytes as f64)
}

impl Grow {
    fn settings(&self, training: Training) -> Result<cart::Settings> {
        if let (Criterion::Poisson, Target::Numbers(numbers)) = (self.criterion, training.target)
            && let Some(y) = numbers.iter().find(|y| **y < 0.0)
        {
            let message = format!("the target holds {y}, but \"poisson\" is for counts and rates");
            return Err(Error::in_data(message));
        }
        Ok(cart::Settings {
            criterion: match self.criterion {
                Criterion::Gini => cart::Criterion::Gini,
                Criterion::Entropy => cart::Criterion::Entropy,
                Criterion::SquaredError => cart::Criterion::SquaredError,
                Criterion::AbsoluteError => cart::Criterion::AbsoluteError,
                Criterion::Poisson => cart::Criterion::Poisson,
            },
            least_rows: self.least_rows.of(training.bins.rows() as f64).ceil() as usize,
            features: self.features.of(training.bins.width() as f64) as usize,
        })
    }
}
