//! The sums that describe a column's numbers: moments and extents, for each place of a vector.
//!
//! A dense column's state is a plain array of its summaries. A sparse column's is a record.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_kernels::block::Values;
use sheaf_kernels::features::rowwise::entries;
use sheaf_kernels::features::summary::{Extent, Moments, Sparse, Summary};

use super::numeric::{Numeric, places, too_large};
use crate::fail;
use crate::load::float_column;
use crate::operator::{Batch, Block, Outputs, Record, Result, State, Sum, Task};

#[derive(Serialize, Deserialize)]
pub struct SumMoments {
    /// Without it, only the means are read, and the squares may overflow.
    pub needs_spread: bool,
}

#[derive(Serialize, Deserialize)]
pub struct SumExtents;

operator!(SumMoments, "moments", "mean and variance");
operator!(SumExtents, "extents", "least and greatest");

impl Sum for SumMoments {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| match variant.op.needs_spread {
            true => partial(block, Moments::is_finite),
            false => partial(block, |moments: Moments| moments.mean.is_finite()),
        })
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        merge::<Moments>(partials)
    }
}

impl Sum for SumExtents {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|_| partial(block, Extent::is_finite))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        merge::<Extent>(partials)
    }
}

pub(super) fn is_sparse(state: &State) -> bool {
    state.array().data_type().is_nested()
}

/// `figure` of the summary of each place. A sparse column's places end at its last index in use,
/// and those that are not in use get `unused`.
pub(super) fn each_place<S: Summary>(
    state: &State,
    task: &Task,
    unused: f64,
    figure: impl Fn(S) -> f64,
) -> Result<Vec<f64>> {
    if !is_sparse(state) {
        return Ok(summaries(state.values()?)?.iter().copied().map(figure).collect());
    }
    let sparse = read_sparse::<S>(state)?;
    let mut figures = vec![unused; places(&sparse.indices, task)?];
    sparse.with_zeros().for_each(|(index, summary)| figures[index as usize] = figure(summary));
    Ok(figures)
}

fn partial<S: Summary>(block: &Block, is_usable: fn(S) -> bool) -> Result<ArrayRef> {
    let column = Numeric::load(block.column(0))?;
    let finite = |summaries: &[S]| match summaries.iter().all(|summary| is_usable(*summary)) {
        true => Ok(()),
        false => Err(too_large(block.column(0))),
    };
    match column.values() {
        Values::Dense { numbers, width } => {
            let summaries = S::of_rows(numbers, width);
            finite(&summaries)?;
            Ok(float_column(bytemuck::cast_slice(&summaries).to_vec()))
        }
        sparse => {
            let (indices, values) = entries(sparse);
            let rows = block.rows - block.array(0).null_count();
            let sparse = Sparse::of_entries(rows as u64, indices, values);
            finite(&sparse.summaries)?;
            Ok(write_sparse(sparse))
        }
    }
}

fn merge<S: Summary>(partials: &[State]) -> Result<ArrayRef> {
    if partials.iter().any(is_sparse) {
        let parts: Vec<_> = partials.iter().map(read_sparse::<S>).collect::<Result<_>>()?;
        return Ok(write_sparse(Sparse::merge(&parts)));
    }
    let mut totals = Vec::new();
    for partial in partials {
        let part: &[S] = summaries(partial.values()?)?;
        // A block without vectors does not know their width.
        match (totals.len(), part.len()) {
            (0, _) => totals = part.to_vec(),
            (a, b) if b != 0 && a != b => fail!("some vectors hold {a} numbers, and some {b}"),
            _ => totals.iter_mut().zip(part).for_each(|(total, more)| *total = total.merge(*more)),
        }
    }
    Ok(float_column(bytemuck::cast_slice(&totals).to_vec()))
}

fn summaries<S: Summary>(numbers: &[f64]) -> Result<&[S]> {
    bytemuck::try_cast_slice(numbers).or_else(|_| fail!("a column's summary is cut short"))
}

fn write_sparse<S: Summary>(sparse: Sparse<S>) -> ArrayRef {
    Record::new()
        .number("rows", sparse.rows)
        .numbers("indices", sparse.indices)
        .numbers("listed", sparse.listed)
        .numbers::<f64>("summaries", bytemuck::cast_slice(&sparse.summaries).to_vec())
        .finish()
}

fn read_sparse<S: Summary>(state: &State) -> Result<Sparse<S>> {
    Ok(Sparse {
        rows: state.number("rows")?,
        indices: state.numbers("indices")?.to_vec(),
        listed: state.numbers("listed")?.to_vec(),
        summaries: summaries(state.numbers("summaries")?)?.to_vec(),
    })
}
