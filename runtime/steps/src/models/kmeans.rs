//! `kmeans`: Lloyd's k-means, with all variants in one loop over the rows.

mod training;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Figure;
use sheaf_compiler::value::Value;
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type,
};
use sheaf_kernels::kmeans::{self, Centres};
use sheaf_kernels::layout::Layout;

use self::training::Training;
use super::matrices;
use crate::operator::{
    Batch, Block, Derive, Error, Gather, LOADS, Map, Outputs, Record, Result, Rows, Runner, State,
    Variant, distinct,
};
use crate::results::inspect;
use crate::{load, model};

pub const STEP: Step = Step::new(
    "kmeans",
    "Clusters the rows as scikit-learn's `KMeans` does. It needs no target and no split, and its `prediction` is the cluster.",
    &[
        Param::optional("n_clusters", Type::Integer(1), "8", "the number of clusters"),
        Param::optional(
            "init",
            Type::Choice(&["k-means++", "random", "first"]),
            "\"k-means++\"",
            "the rows that the centres start at: spread out, drawn at random, or the first ones",
        ),
        Param::optional(
            "n_init",
            Type::Either(&[Type::Integer(1), Type::Choice(&["auto"])]),
            "\"auto\"",
            "how many starts are tried, keeping the least inertia; \"auto\" is 10 for \"random\", else 1",
        ),
        Param::optional("max_iter", Type::Integer(1), "300", "the most rounds from one start"),
        Param::optional(
            "tol",
            Type::NON_NEGATIVE,
            "0.0001",
            "it stops when the centres' squared moves add up to this times the features' mean variance",
        ),
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 3] {
    [Runner::derive::<Coordinates>(), Runner::gather::<Lloyd>(), Runner::map::<Nearest>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let features = model::begin(cx)?;
    let weight = cx.frame.model.target.as_ref().and_then(|target| target.weight);
    let init = cx.choice("init")?;
    let given = cx.arg::<Value>("n_init")?.integer();
    let (starts, seed) = match init {
        Init::First => (1, 0),
        Init::Random => (given.unwrap_or(10) as usize, cx.seed()),
        Init::PlusPlus => (given.unwrap_or(1) as usize, cx.seed()),
    };
    let (clusters, max_rounds) = (cx.arg("n_clusters")?, cx.arg("max_iter")?);
    let op = Lloyd { clusters, init, starts, max_rounds, tolerance: cx.arg("tol")?, seed };
    let position = cx.frame.model.split.as_ref().map(|split| split.position);
    let inputs: Vec<_> = [features.list].into_iter().chain(position).chain(weight).collect();
    let centres = cx.gather(op, Over::Training, &inputs, &[])?;

    let cluster =
        cx.map(Nearest::Cluster, &[features.list], &[centres], ("prediction", DataType::UInt32));
    let distance =
        cx.map(Nearest::Distance, &[features.list], &[centres], ("distance", DataType::Float64));
    let mut fitted = model::fitted(cx, &features, cluster);
    fitted.distances = Some(distance.node);
    fitted.figures = Some((Figure::Centre, cx.derive(Coordinates, &[centres])));
    model::finish(cx, fitted)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Init {
    #[serde(rename = "k-means++")]
    PlusPlus,
    Random,
    First,
}

#[derive(Serialize, Deserialize)]
struct Lloyd {
    clusters: usize,
    init: Init,
    starts: usize,
    max_rounds: usize,
    tolerance: f64,
    seed: u64,
}

impl Operator for Lloyd {
    const NAME: &'static str = "lloyd";
    const PROPERTIES: Properties = Properties { loops: true, ..LOADS };

    fn label(&self) -> String {
        "move the centres, round by round".into()
    }

    fn cost(&self, Shape { rows, width, .. }: Shape) -> Cost {
        // Bounds make the rounds after the first few dozen nearly free.
        let visits = rows * self.max_rounds.min(30) as f64;
        let (starts, clusters) = (self.starts as f64, self.clusters as f64);
        Cost {
            shared: (rows * 1e-9 + visits * 2e-10) * width,
            each: starts * visits * (2e-8 + width * (5e-11 + clusters * 2e-12)),
            bytes: 20.0 * rows,
            bytes_each: starts * (rows * (40.0 + clusters / 4.0) + 20.0 * clusters * width),
            per_class: false,
            spreads: true,
        }
    }
}

impl Gather for Lloyd {
    /// All that grows with the rows goes to disk if it must.
    fn need(&self, shape: Shape) -> Cost {
        self.cost(Shape { rows: 1.0, ..shape })
    }

    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let ops = || batch.variants.iter().map(|variant| variant.op);
        let shape = Shape { rows: rows.at_most() as f64, ..Shape::default() };
        let figures: f64 = ops().map(|op| op.cost(shape).bytes_each).sum();
        let firsts = ops().filter(|op| matches!(op.init, Init::First)).map(|op| op.clusters);
        let firsts = firsts.max().unwrap_or(1).min(rows.at_most());
        let training = Training::load(rows, firsts, figures as usize, batch.task.memory)?;
        let (count, layout) = (training.count, matrices::layout_array(&training.layout));
        let rows =
            kmeans::Rows::new(&training, count, &training.firsts, training.weights.as_ref())?;
        matrices::check_norms(&[rows.largest_squared_norm()])?;
        // A variant with too many clusters is in a group of its own.
        let key = |op: &Lloyd| (op.seed, op.clusters.max(count));
        let alike = |a: &Variant<Self>, b: &Variant<Self>| key(a.op) == key(b.op);
        batch.by_groups(alike, |group| {
            if group[0].op.clusters > count {
                let wanted = group[0].op.clusters;
                let error = Error::new(format!(
                    "{wanted} clusters need as many rows, but there are {count}"
                ));
                return Ok(vec![Err(error); group.len()]);
            }
            let variants: Vec<_> =
                group.iter().map(|variant| variant.op.variant(&training.layout)).collect();
            let fitted = kmeans::fit(&rows, &variants, &batch.task.random(group[0].op.seed))?;
            training.check()?;
            let state = |(centres, variant): (Vec<f32>, &kmeans::Variant)| {
                let record = Record::new().field("layout", layout.clone());
                Ok(record
                    .number("clusters", variant.clusters as u64)
                    .numbers("centres", centres)
                    .finish())
            };
            Ok(fitted.into_iter().zip(&variants).map(state).collect())
        })
    }
}

impl Lloyd {
    fn variant(&self, layout: &Layout) -> kmeans::Variant {
        let init = match self.init {
            Init::PlusPlus => kmeans::Init::PlusPlus,
            Init::Random => kmeans::Init::Random,
            Init::First => kmeans::Init::First,
        };
        let tolerance = self.tolerance / layout.nominal_width().max(1) as f64;
        kmeans::Variant {
            clusters: self.clusters,
            init,
            starts: self.starts,
            max_rounds: self.max_rounds,
            tolerance,
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Nearest {
    Cluster,
    /// Squared.
    Distance,
}

operator!(Nearest, "nearest centre", "find the nearest centre", LOADS);

impl Map for Nearest {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let alike = |a: &Variant<Self>, b: &Variant<Self>| {
            matrices::same_layout(&a.states[0], &b.states[0])
        };
        batch.by_groups(alike, |group| {
            let layout = matrices::layout_of(&group[0].states[0])?;
            let models = group.iter().map(|variant| &variant.states[0]);
            let (models, places) = distinct(models, |a, b| a.is(b));
            let centres = |state: &State| {
                let clusters = state.number::<u64>("clusters")? as usize;
                Ok(Centres::new(state.numbers("centres")?.to_vec(), clusters, layout.dense_width()))
            };
            let sets = models.iter().map(|model| model.prepared(centres));
            let sets = sets.collect::<Result<Vec<_>>>()?;
            let sets: Vec<&Centres> = sets.iter().map(AsRef::as_ref).collect();
            let found = kmeans::nearest(&matrices::load_in(&layout, block.list(0))?, &sets);
            let column = |(op, place): (&Self, usize)| match op {
                Self::Cluster => {
                    load::index_column(found[place].iter().map(|n| n.centre).collect())
                }
                Self::Distance => load::float_column(
                    found[place].iter().map(|n| n.squared_distance.into()).collect(),
                ),
            };
            Ok(group.iter().map(|variant| variant.op).zip(places).map(column).map(Ok).collect())
        })
    }
}

/// The centres in the features' own units, for `inspect`.
#[derive(Serialize, Deserialize)]
struct Coordinates;

operator!(Coordinates, "centre coordinates", "list the centres");

impl Derive for Coordinates {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (model, layout) = (&variant.states[0], matrices::layout_of(&variant.states[0])?);
            let offset =
                |at: usize| layout.centre().get(at % layout.width()).copied().unwrap_or(0.0);
            let centres = model.numbers::<f32>("centres")?.iter().enumerate();
            let centres =
                centres.map(|(at, coordinate)| f64::from(*coordinate) + offset(at)).collect();
            Ok(inspect::figures(
                layout.origins(),
                (0..model.number::<u64>("clusters")? as u32).collect(),
                centres,
            ))
        })
    }
}
