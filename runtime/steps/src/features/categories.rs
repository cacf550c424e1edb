//! Columns of categories. Their values are numbered once, over all rows and so before the split;
//! what a fold learns is then a matter of counting and renumbering integers.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, UInt32Type};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering};
use sheaf_kernels::features::categories::{UNSEEN, merge_tallies, tally};

use super::picked;
use crate::operator::{Batch, Block, Outputs, Record, Result, State, Sum};
use crate::values;

pub(super) fn is_category(data_type: &DataType) -> bool {
    !data_type.is_nested()
}

/// The step's `cols`, which must hold single values.
pub(super) fn picked_categories(cx: &Lowering) -> Lowered<Vec<Column>> {
    picked(cx, is_category, "a category is a single value, such as text or a whole number")
}

pub(super) fn values(dictionary: &State) -> &ArrayRef {
    &values::values(dictionary)[0]
}

/// A block's indices, with [`UNSEEN`] for a value that the dictionary lacks.
pub(super) fn ids(array: &ArrayRef) -> Cow<'_, [u32]> {
    let ids = array.as_primitive::<UInt32Type>();
    match ids.null_count() {
        0 => Cow::Borrowed(ids.values()),
        _ => ids.iter().map(|id| id.unwrap_or(UNSEEN)).collect(),
    }
}

/// Counts the rows of each index that occurs.
#[derive(Serialize, Deserialize)]
pub struct Tally;

operator!(Tally, "tally", "count each category");

impl Tally {
    /// The indices, rising, and their counts.
    pub(super) fn read(state: &State) -> Result<(&[u32], &[u64])> {
        Ok((state.numbers("ids")?, state.numbers("counts")?))
    }

    fn write((ids, counts): (Vec<u32>, Vec<u64>)) -> ArrayRef {
        Record::new().numbers("ids", ids).numbers("counts", counts).finish()
    }
}

impl Sum for Tally {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|_| Ok(Self::write(tally(&ids(block.array(0))))))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        Ok(Self::write(merge_tallies(
            &partials.iter().map(Self::read).collect::<Result<Vec<_>>>()?,
        )))
    }
}
