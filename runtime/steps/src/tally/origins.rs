//! Traces a table's keys back to the columns that they came from, so that they can be named.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_kernels::block::Values;
use sheaf_kernels::entries::Keys;

use crate::load::{Loaded, Nulls, index_column};
use crate::operator::{Batch, Block, Outputs, Result, State, Sum};
use crate::results::inspect;

const SPARSE: u32 = u32::MAX;

/// How many numbers each column of a list has in a row, or [`SPARSE`].
#[derive(Serialize, Deserialize)]
pub struct Widths;

operator!(Widths, "widths", "measure the vectors");

impl Sum for Widths {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::AsNan)?;
        let width = |at| match loaded.values(at) {
            Values::Dense { width, .. } => width as u32,
            Values::Sparse { .. } => SPARSE,
        };
        batch.each(|_| Ok(index_column((0..block.list(0).len()).map(width).collect())))
    }

    /// A block with no rows has vectors of no width.
    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let all: Vec<&[u32]> = partials.iter().map(State::values).collect::<Result<_>>()?;
        Ok(index_column(all.into_iter().max().unwrap_or_default().to_vec()))
    }
}

/// Each key's column, and its place within that column.
pub fn origins(keys: &[u32], space: &Keys, widths: &State) -> Result<Vec<(usize, usize)>> {
    let widths = widths.values::<u32>()?;
    let sparse: Vec<usize> = (0..widths.len()).filter(|at| widths[*at] == SPARSE).collect();
    let dense =
        inspect::columns_of(widths.iter().map(|&w| if w == SPARSE { 0 } else { w as usize }));
    let origin = |key: &u32| match space.origin(*key) {
        Some((nth, index)) => (sparse[nth], index as usize),
        None => dense[*key as usize],
    };
    Ok(keys.iter().map(origin).collect())
}
