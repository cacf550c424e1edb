//! `knn`: the vote, or the mean, of the nearest training rows.
//!
//! The search reads only the metric and the number of neighbours, and the largest number serves the
//! others. Features that are the first columns of others, as fewer principal components are, are
//! searched along with those.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeListArray, UInt64Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, UInt64Type};
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Operator, Over, Param, Properties, Step, Type, types};
use sheaf_kernels::knn::{self, Index, Neighbour};
use sheaf_kernels::matrix::Matrix;

use super::kept::{Keep, Kept};
use super::matrices;
use crate::operator::{
    Batch, Block, Derive, Gather, LOADS, Map, Outputs, Record, Result, Rows, Runner, State,
    Variant, distinct,
};
use crate::{fail, load, model};

pub const STEP: Step = Step::new(
    "knn",
    "Predicts from the nearest training rows, as scikit-learn's `KNeighborsClassifier` and `KNeighborsRegressor` do. The search is exact.",
    &[
        Param::optional("n_neighbors", Type::Integer(1), "5", "how many rows have a say"),
        Param::optional(
            "weights",
            Type::Choice(&["uniform", "distance"]),
            "\"uniform\"",
            "whether they count equally, or by the inverse of their distance",
        ),
        Param::optional(
            "metric",
            Type::Choice(&["euclidean", "manhattan", "chebyshev", "cosine", "minkowski"]),
            "\"euclidean\"",
            "how distance is measured; \"minkowski\" is \"euclidean\"",
        ),
        model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 4] {
    [
        Runner::gather::<Answers>(),
        Runner::derive::<Enough>(),
        Runner::map::<Search>(),
        Runner::map::<Vote>(),
    ]
}

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target()?;
    let features = model::begin(cx)?;
    let inputs: Vec<_> = [target.values].into_iter().chain(target.weight).collect();
    let answers = cx.gather(Answers, Over::Training, &inputs, &[])?;
    let metric = cx.choice("metric")?;
    let keep = Keep { is_centred: metric != Metric::Cosine, model: cx.step().into() };
    let known = cx.gather(keep, Over::Training, &[features.list], &[])?;

    let enough = cx.derive(Enough { neighbours: cx.arg("n_neighbors")? }, &[answers]);
    let op = Search { metric, neighbours: cx.arg("n_neighbors")? };
    let found =
        cx.map(op, &[features.list], &[known, enough], ("neighbours", DataType::LargeList(item())));
    let states: Vec<_> = [answers, enough].into_iter().chain(target.classes).collect();
    let vote = |cx: &mut Lowering, gives, column| {
        let by_distance = cx.arg::<String>("weights")? == "distance";
        Lowered::Ok(cx.map(Vote { by_distance, gives }, &[found.node], &states, column))
    };
    if target.classes.is_none() {
        let mean = vote(cx, Gives::Mean, ("prediction", DataType::Float64))?;
        return model::finish(cx, model::fitted(cx, &features, mean));
    }
    let class = vote(cx, Gives::Class, ("prediction", DataType::UInt32))?;
    let mut fitted = model::fitted(cx, &features, class);
    fitted.probabilities =
        Some(vote(cx, Gives::Shares, ("probabilities", types::dense_vector()))?.node);
    model::finish(cx, fitted)
}

/// Keeps the training rows' targets, and their weights if they have any.
#[derive(Serialize, Deserialize)]
struct Answers;

operator!(Answers, "training targets", "keep the targets");

impl Gather for Answers {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let (all, mut weights) = (rows.concatenated()?, None);
        matrices::push_weights(&mut weights, &all, 1);
        let record = Record::new().field("targets", all.array(0).clone());
        let state = record.numbers("weights", weights.unwrap_or_default()).finish();
        batch.each(|_| Ok(state.clone()))
    }
}

/// Fails if there are fewer training rows than neighbours. As a state, it lets such a `by:` group
/// predict null, where a failure of the search would fail every group.
#[derive(Serialize, Deserialize)]
struct Enough {
    neighbours: usize,
}

impl Operator for Enough {
    const NAME: &'static str = "enough neighbours";
    // As one unit, so that the searches that wait for it are one unit too.
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        "check the number of rows".into()
    }
}

impl Derive for Enough {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (wanted, rows) = (variant.op.neighbours, variant.states[0].field("targets")?.len());
            if wanted > rows {
                fail!("{wanted} neighbours need as many training rows, but there are {rows}");
            }
            Ok(Record::new().number("rows", rows as u64).finish())
        })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Metric {
    #[serde(alias = "minkowski")]
    Euclidean,
    Manhattan,
    Chebyshev,
    Cosine,
}

/// Gives each row a list of its neighbours, nearest first: a distance's bits above a training row.
#[derive(Serialize, Deserialize)]
struct Search {
    metric: Metric,
    neighbours: usize,
}

fn item() -> Arc<Field> {
    Arc::new(Field::new_list_field(DataType::UInt64, true))
}

impl Operator for Search {
    const NAME: &'static str = "neighbour search";
    const PROPERTIES: Properties =
        Properties { mixes_inputs: true, nests: &["neighbours"], ..LOADS };

    fn label(&self) -> String {
        "find the neighbours".into()
    }
}

/// The index of some kept rows under a metric, built once for all blocks.
fn index(state: &State, metric: Metric) -> Result<Arc<Index>> {
    // A state keeps one prepared form of each type.
    struct Under<const METRIC: usize>(Arc<Index>);
    fn under<const METRIC: usize>(state: &State, metric: knn::Metric) -> Result<Arc<Index>> {
        let build = |state: &State| {
            Ok(Under::<METRIC>(Arc::new(Index::new(Kept::of(state)?.matrix.clone(), metric))))
        };
        Ok(state.prepared(build)?.0.clone())
    }
    match metric {
        Metric::Euclidean => under::<0>(state, knn::Metric::Euclidean),
        Metric::Manhattan => under::<1>(state, knn::Metric::Manhattan),
        Metric::Chebyshev => under::<2>(state, knn::Metric::Chebyshev),
        Metric::Cosine => under::<3>(state, knn::Metric::Cosine),
    }
}

/// One set of features: its training rows, the block's rows, and the most neighbours wanted.
struct Space {
    state: State,
    known: Arc<Matrix>,
    asked: Matrix,
    most: usize,
}

impl Map for Search {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.by_groups(|a, b| a.op.metric == b.op.metric, |group| search_all(group, block))
    }
}

/// The neighbours for variants that have one metric.
fn search_all(variants: &[&Variant<Search>], block: &Block) -> Outputs {
    let same = |a: &&Variant<Search>, b: &&Variant<Search>| {
        a.inputs == b.inputs && a.states[0].is(&b.states[0])
    };
    let (leaders, places) = distinct(variants.iter().copied(), same);
    let mut spaces = Vec::new();
    let add_space = |leader: &&Variant<Search>| {
        let (state, kept) = (leader.states[0].clone(), Kept::of(&leader.states[0])?);
        let asked = matrices::load_in(&kept.layout, block.list(leader.inputs[0]))?;
        spaces.push(Space { state, known: kept.matrix.clone(), asked, most: 1 });
        Ok(spaces.len() - 1)
    };
    let loaded: Vec<Result<usize>> = leaders.iter().map(add_space).collect();
    let ask = |(variant, place): (&&Variant<Search>, usize)| {
        let (space, wanted) = (loaded[place].clone()?, variant.op.neighbours);
        spaces[space].most = wanted.max(spaces[space].most);
        Ok((space, wanted))
    };
    let requests: Vec<Result<(usize, usize)>> = variants.iter().zip(places).map(ask).collect();
    let found = search(&spaces, variants[0].op.metric)?;
    let column = |(space, wanted): (usize, usize)| {
        let lists = found[space].chunks((found[space].len() / block.rows.max(1)).max(1));
        let pack = |n: &Neighbour| u64::from(n.distance.to_bits()) << 32 | u64::from(n.row);
        let packed: Vec<u64> = lists.flat_map(|list| &list[..wanted]).map(pack).collect();
        let offsets = OffsetBuffer::from_repeated_length(wanted, block.rows);
        Ok(Arc::new(LargeListArray::try_new(
            item(),
            offsets,
            Arc::new(UInt64Array::from(packed)),
            None,
        )?) as ArrayRef)
    };
    Ok(requests.into_iter().map(|request| request.and_then(column)).collect())
}

/// For each space, equally many neighbours for every row, and no fewer than it wants.
fn search(spaces: &[Space], metric: Metric) -> Result<Vec<Vec<Neighbour>>> {
    let width = |at: usize| spaces[at].known.width();
    let mut waiting: Vec<usize> = (0..spaces.len()).collect();
    waiting.sort_by_key(|at| width(*at));
    let mut found = vec![Vec::new(); spaces.len()];
    while let Some(widest) = waiting.pop() {
        let whole = &spaces[widest];
        let is_prefix = |at: &mut usize| {
            let Space { known, asked, .. } = &spaces[*at];
            metric != Metric::Cosine
                && asked.is_prefix_of(&whole.asked)
                && known.is_prefix_of(&whole.known)
        };
        let served: Vec<usize> = waiting.extract_if(.., is_prefix).chain([widest]).collect();
        let mut prefixes: Vec<usize> = served.iter().map(|at| width(*at)).collect();
        prefixes.dedup();
        prefixes.pop();
        let most = served.iter().map(|at| spaces[*at].most).fold(1, usize::max);
        let by_width = index(&whole.state, metric)?.search(&whole.asked, &prefixes, most);
        for at in served {
            found[at] = by_width[prefixes.partition_point(|prefix| *prefix < width(at))].clone();
        }
    }
    Ok(found)
}

#[derive(Serialize, Deserialize)]
struct Vote {
    by_distance: bool,
    gives: Gives,
}

#[derive(Serialize, Deserialize)]
enum Gives {
    Mean,
    Class,
    Shares,
}

operator!(Vote, "neighbour vote", "ask the neighbours");

impl Map for Vote {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let lists = block.array(0).as_list::<i64>();
        let unpack = |bits: &u64| Neighbour {
            row: *bits as u32,
            distance: f32::from_bits((bits >> 32) as u32),
        };
        let all: Vec<_> =
            lists.values().as_primitive::<UInt64Type>().values().iter().map(unpack).collect();
        batch.each(|Variant { op, states, .. }| {
            let weights = Some(states[0].numbers("weights")?).filter(|weights| !weights.is_empty());
            let list = |ends: &[i64]| &all[ends[0] as usize..ends[1] as usize];
            let rows = lists
                .offsets()
                .windows(2)
                .map(|ends| knn::votes(list(ends), op.by_distance, weights));
            if let Gives::Mean = op.gives {
                let targets = states[0].numbers::<f64>("targets")?;
                let add = |(sum, total), (row, vote): (usize, f64)| {
                    (sum + vote * targets[row], total + vote)
                };
                let sums = rows.map(|votes| votes.fold((0.0, 0.0), add));
                return Ok(load::float_column(sums.map(|(sum, total)| sum / total).collect()));
            }
            let (targets, classes) =
                (states[0].numbers::<u32>("targets")?, states[2].array().len());
            let (mut votes, mut winners, mut table) = (vec![0.0; classes], Vec::new(), Vec::new());
            for cast in rows {
                votes.fill(0.0);
                cast.for_each(|(row, vote)| votes[targets[row] as usize] += vote);
                // Divided last, so that a unanimous vote is exactly 1 and ranks with its like.
                let total: f64 = votes.iter().sum();
                match op.gives {
                    Gives::Shares => table.extend(votes.iter().map(|vote| vote / total)),
                    _ => winners.push((0..classes).fold(0, |best, class| {
                        if votes[class] > votes[best] { class } else { best }
                    }) as u32),
                }
            }
            match op.gives {
                Gives::Shares => load::dense_column(table, block.rows),
                _ => Ok(load::index_column(winners)),
            }
        })
    }
}
