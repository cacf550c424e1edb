//! Sums of each feature within each class: what naive Bayes, tf-idf and `select_best` learn from.

mod origins;

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over};
use sheaf_kernels::block;
use sheaf_kernels::entries::{Entries, Keys, Ranks};
use sheaf_kernels::tally::{self, Table, Tally};

pub use self::origins::{Widths, origins};
use crate::fail;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, Derive, Error, Outputs, Record, Result, Runner, State, Sum};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    Sum,
    /// A sum of values that may not be negative.
    Count,
    Presence,
    Moments,
}

impl From<Measure> for tally::Measure {
    fn from(measure: Measure) -> Self {
        match measure {
            Measure::Sum | Measure::Count => Self::Sum,
            Measure::Presence => Self::Presence,
            Measure::Moments => Self::Moments,
        }
    }
}

pub fn operators() -> [Runner; 3] {
    [Runner::sum::<AddUp>(), Runner::derive::<ByFeature>(), Runner::sum::<Widths>()]
}

/// Adds up the training rows, for [`tally_of`].
pub fn add_up(
    cx: &mut Lowering,
    measure: Measure,
    features: NodeId,
    classes: Option<NodeId>,
    weights: Option<NodeId>,
) -> Lowered<NodeId> {
    let inputs: Vec<NodeId> = [features].into_iter().chain(classes).chain(weights).collect();
    let op = AddUp { measure, by_class: classes.is_some(), is_weighted: weights.is_some() };
    cx.sum(op, Over::Training, &inputs, &[])
}

/// Adds up the training rows, for [`table_of`].
pub fn tabulate(
    cx: &mut Lowering,
    measure: Measure,
    features: NodeId,
    classes: Option<NodeId>,
    weights: Option<NodeId>,
) -> Lowered<NodeId> {
    let sums = add_up(cx, measure, features, classes, weights)?;
    Ok(cx.derive(ByFeature(measure), &[sums]))
}

#[derive(Serialize, Deserialize)]
struct AddUp {
    measure: Measure,
    by_class: bool,
    is_weighted: bool,
}

impl Operator for AddUp {
    const NAME: &'static str = "feature sums";

    fn label(&self) -> String {
        let what = match self.measure {
            Measure::Sum | Measure::Count => "sums",
            Measure::Presence => "rows that hold each feature",
            Measure::Moments => "means and variances",
        };
        format!("{what}{}", if self.by_class { " by class" } else { "" })
    }
}

impl Sum for AddUp {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::Refuse)?;
        let features = loaded.block()?;
        batch.each(|variant| {
            let AddUp { measure, by_class, is_weighted } = *variant.op;
            let classes = by_class.then(|| load::indices(block.array(1)));
            let weights = is_weighted.then(|| load::floats(block.array(1 + usize::from(by_class))));
            let mut tallies = in_strips(&features, |entries, rows| {
                if measure == Measure::Count && has_negatives(entries) {
                    return Err(negative_column(block, &features));
                }
                let classes = classes.map(|classes| &classes[rows.clone()]);
                Ok(Tally::of(measure.into(), entries, classes, weights.map(|all| &all[rows])))
            })?;
            Ok(tally_state(match tallies.len() {
                1 => tallies.remove(0),
                _ => Tally::merge(measure.into(), &tallies),
            }))
        })
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let tallies: Vec<Tally> = partials.iter().map(tally_of).try_collect()?;
        let with_rows = tallies.iter().filter(|tally| !tally.weights.is_empty());
        if !with_rows.map(|tally| tally.space.dense).all_equal() {
            return Err(uneven());
        }
        Ok(tally_state(Tally::merge(self.measure.into(), &tallies)))
    }
}

fn has_negatives(entries: &Entries) -> bool {
    entries.values.iter().fold(false, |any, value| any | (*value < 0.0))
}

fn negative_column(block: &Block, features: &block::Block) -> Error {
    let is_negative = |feature: &block::Feature| {
        let alone = block::Block { rows: features.rows, features: vec![*feature] };
        Entries::new(&alone).is_ok_and(|entries| has_negatives(&entries))
    };
    let name = &block.list(0)[features.features.iter().position(is_negative).unwrap_or(0)].name;
    Error::in_data(format!(
        "`{name}` has negative values, where counts or frequencies are needed; \
         `scale` it with `method: \"minmax\"`, or `drop` it"
    ))
}

fn uneven() -> Error {
    Error::in_data("a column has vectors that are not all of one length")
}

fn entries<'a>(features: &block::Block<'a>) -> Result<Entries<'a>> {
    Entries::new(features).map_err(|_| {
        Error::in_data(
            "the sparse columns are too wide: their number times the largest index \
             must be below 2^32",
        )
    })
}

/// What `work` makes of a block's rows, in one or more runs. Entries take up to 12 bytes for each
/// dense number, so those of wide rows are made a run at a time. Where a run ends depends on the
/// rows' width alone.
fn in_strips<T: Send>(
    features: &block::Block,
    work: impl Fn(&Entries, Range<usize>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    const NUMBERS: usize = 1 << 19;
    let most = NUMBERS.div_ceil(load::dense_widths(features).iter().sum::<usize>().max(1));
    let strip = |first: usize| {
        let rows = first..features.rows.min(first + most);
        work(&entries(&features.slice(rows.clone()))?, rows)
    };
    let made: Vec<_> = (0..features.rows.max(1)).into_par_iter().step_by(most).map(strip).collect();
    made.into_iter().collect()
}

/// Calls `work` with the rows of a block's first input, some at a time, and joins the columns that it
/// gives for them.
pub fn map_entries(block: &Block, work: impl Fn(&Entries) -> Outputs + Sync) -> Outputs {
    let loaded = Loaded::new(block.list(0), Nulls::Refuse)?;
    let strips = in_strips(&loaded.block()?, |entries, _| work(entries))?;
    let joined = |variant: usize| {
        let pieces = strips.iter().map(|columns| columns[variant].as_deref().map_err(Error::clone));
        Ok(concat(&pieces.collect::<Result<Vec<_>>>()?)?)
    };
    Ok((0..strips[0].len()).map(joined).collect())
}

/// Refuses rows whose dense vectors are not as long as those that were trained on.
pub fn check_width(entries: &Entries, trained: &Keys) -> Result<()> {
    if entries.rows() > 0 && entries.space.dense != trained.dense { Err(uneven()) } else { Ok(()) }
}

/// Turns class after class into feature after feature.
#[derive(Serialize, Deserialize)]
struct ByFeature(Measure);

operator!(ByFeature, "sums by feature", "arrange by feature");

impl Derive for ByFeature {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each_in_parallel(|variant| {
            let tally = tally_of(&variant.states[0])?;
            if tally.weights.is_empty() {
                fail!("there are no training rows");
            }
            let table = tally.by_key(variant.op.0.into());
            Ok(with_space(table.space)
                .numbers("weights", table.weights.into_owned())
                .numbers("totals", table.totals.into_owned())
                .numbers("keys", table.ranks.listed.into_owned())
                .numbers("starts", table.starts.into_owned())
                .numbers("classes", table.classes.into_owned())
                .numbers("cells", table.cells.into_owned())
                .finish())
        })
    }
}

pub fn with_space(space: Keys) -> Record {
    Record::new().number("dense", space.dense).numbers("sparse", space.sparse)
}

pub fn space_of(state: &State) -> Result<Keys> {
    Ok(Keys { dense: state.number("dense")?, sparse: state.numbers("sparse")?.to_vec() })
}

fn tally_state(tally: Tally) -> ArrayRef {
    with_space(tally.space)
        .numbers("weights", tally.weights.into_owned())
        .numbers("starts", tally.starts.into_owned())
        .numbers("keys", tally.keys.into_owned())
        .numbers("cells", tally.cells.into_owned())
        .finish()
}

pub fn tally_of(state: &State) -> Result<Tally<'_>> {
    Ok(Tally {
        space: space_of(state)?,
        weights: state.numbers("weights")?.into(),
        starts: state.numbers("starts")?.into(),
        keys: state.numbers("keys")?.into(),
        cells: state.numbers("cells")?.into(),
    })
}

pub fn table_of(state: &State) -> Result<Table<'_>> {
    let starts = state.numbers::<u32>("starts")?;
    Ok(Table {
        space: space_of(state)?,
        weights: state.numbers("weights")?.into(),
        totals: state.numbers("totals")?.into(),
        ranks: Ranks { len: starts.len().saturating_sub(1), listed: state.numbers("keys")?.into() },
        starts: starts.into(),
        classes: state.numbers("classes")?.into(),
        cells: state.numbers("cells")?.into(),
    })
}
