//! Linear functions of the features as a state, and their values for a block.
//!
//! The state has each feature's `widths`, and the `weights`: for each function, one per column and
//! then its intercept. A sparse feature in `renumbered` has columns only for its share of `indices`.

use serde::{Deserialize, Serialize};
use sheaf_kernels::block;
use sheaf_kernels::design::{Compaction, Linear, Predictor};

use crate::load::{self, Loaded, Nulls};
use crate::operator::{
    Batch, Block, Column, Derive, LOADS, Map, Outputs, Record, Result, State, Task,
};
use crate::results::inspect;

/// Up to this many weights, it pays to lay models side by side anew for each block.
const MOST_FUSED_WEIGHTS: usize = 1 << 14;

pub fn record(linear: Linear, compaction: &Compaction) -> Record {
    let (renumbered, indices): (Vec<_>, Vec<_>) = compaction.features().unzip();
    Record::new()
        .numbers("widths", words(&linear.widths))
        .numbers("weights", linear.weights)
        .numbers("renumbered", words(&renumbered))
        .numbers("indices", indices.concat())
}

/// The states of models, after telling the user of any that did not converge.
pub fn records(
    models: Vec<Linear>,
    compaction: &Compaction,
    task: &Task,
    note: &str,
) -> Vec<Record> {
    task.note(note, models.iter().filter(|model| !model.converged).count());
    models.into_iter().map(|model| record(model, compaction)).collect()
}

pub fn finish(records: impl IntoIterator<Item = Record>) -> Outputs {
    Ok(records.into_iter().map(|record| Ok(record.finish())).collect())
}

pub fn words(lengths: &[usize]) -> Vec<u64> {
    lengths.iter().map(|&length| length as u64).collect()
}

pub fn lengths(words: &[u64]) -> Vec<usize> {
    words.iter().map(|&word| word as usize).collect()
}

/// A state's functions.
pub struct Functions<'a> {
    state: &'a State,
    widths: &'a [u64],
    weights: &'a [f64],
    is_renumbered: bool,
}

impl<'a> Functions<'a> {
    pub fn read(state: &'a State) -> Result<Self> {
        let is_renumbered = !state.numbers::<u64>("renumbered")?.is_empty();
        Ok(Self {
            state,
            widths: state.numbers("widths")?,
            weights: state.numbers("weights")?,
            is_renumbered,
        })
    }

    pub fn lanes(&self) -> std::slice::ChunksExact<'a, f64> {
        self.weights.chunks_exact(self.widths.iter().sum::<u64>() as usize + 1)
    }

    /// Calls `apply` with these functions' predictor, which is kept with the state, and the block as
    /// they read it.
    pub fn apply<T>(
        &self,
        (block, columns): (&block::Block, &[Column]),
        apply: impl FnOnce(&Predictor, &block::Block) -> T,
    ) -> Result<T> {
        let widths = lengths(self.widths);
        load::check_widths(block, columns, widths.iter().copied())?;
        let prepared = self.state.prepared(|state| {
            let mut indices = state.numbers::<u32>("indices")?;
            let share = |&at: &u64| {
                Some((at as usize, indices.split_off(..*widths.get(at as usize)?)?.to_vec()))
            };
            let compaction = Compaction::new(state.numbers("renumbered")?.iter().filter_map(share));
            Ok((compaction, Predictor::new(block, &widths, &self.lanes().collect::<Vec<_>>())))
        })?;
        let (compaction, predictor) = &*prepared;
        Ok(apply(predictor, &compaction.apply(block).within(block.clone())))
    }

    /// Whether the first of these functions are all of `other`.
    pub fn starts_with(&self, other: &Self) -> bool {
        let indices = |one: &Self| one.state.numbers::<u32>("indices").ok();
        self.widths == other.widths
            && self.weights.starts_with(other.weights)
            && indices(self) == indices(other)
    }

    fn fuses_with(&self, other: &Self) -> bool {
        let is_plain = |one: &Self| !one.is_renumbered && one.weights.len() <= MOST_FUSED_WEIGHTS;
        is_plain(self) && is_plain(other) && self.widths == other.widths
    }
}

/// For each variant, each of its first state's functions' value in each row.
pub fn evaluate<O>(batch: &Batch<O>, block: &Block) -> Result<Vec<Vec<Vec<f64>>>> {
    let loaded = Loaded::new(block.list(0), Nulls::Refuse)?;
    let (features, columns) = (loaded.block()?, block.list(0));
    let models = batch.variants.iter().map(|variant| Functions::read(&variant.states[0]));
    let (models, mut values) = (models.collect::<Result<Vec<_>>>()?, Vec::new());
    for run in models.chunk_by(Functions::fuses_with) {
        if let [alone] = run {
            values.push(alone.apply((&features, columns), Predictor::by_lane)?);
            continue;
        }
        let (widths, lanes): (_, Vec<_>) =
            (lengths(run[0].widths), run.iter().flat_map(Functions::lanes).collect());
        load::check_widths(&features, columns, widths.iter().copied())?;
        let mut all = Predictor::new(&features, &widths, &lanes).by_lane(&features).into_iter();
        values.extend(run.iter().map(|model| all.by_ref().take(model.lanes().len()).collect()));
    }
    Ok(values)
}

/// A regression's prediction.
#[derive(Serialize, Deserialize)]
pub struct Predict;

operator!(Predict, "linear prediction", "predict", LOADS);

impl Map for Predict {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        Ok(evaluate(batch, block)?
            .into_iter()
            .flatten()
            .map(|values| Ok(load::float_column(values)))
            .collect())
    }
}

/// The weights of a model's functions, for `inspect`.
#[derive(Serialize, Deserialize)]
pub struct Coefficients;

operator!(Coefficients, "linear coefficients", "list the coefficients");

impl Derive for Coefficients {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (state, functions) = (&variant.states[0], Functions::read(&variant.states[0])?);
            let mut columns = inspect::columns_of(lengths(functions.widths));
            let (renumbered, mut indices) =
                (state.numbers::<u64>("renumbered")?, state.numbers::<u32>("indices")?.iter());
            for (_, place) in
                columns.iter_mut().filter(|(feature, _)| renumbered.contains(&(*feature as u64)))
            {
                *place = indices.next().map_or(*place, |index| *index as usize);
            }
            let weights =
                functions.lanes().flat_map(|lane| &lane[..columns.len()]).copied().collect();
            let lanes = state.numbers("classes").map(inspect::class_lanes).unwrap_or_default();
            Ok(inspect::figures(columns, lanes, weights))
        })
    }
}
