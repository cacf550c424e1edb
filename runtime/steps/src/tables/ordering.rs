//! Orders and deals the rows of columns that are whole in memory.

use arrow::array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow::compute::{SortColumn, SortOptions, concat, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use itertools::Itertools;
use rayon::prelude::*;

use super::sort::order::{MOST_ROWS, sorted};
use crate::expr::comparable;
use crate::fail;
use crate::operator::Result;

/// Turns rows into bytes that compare as the rows do.
pub struct Keys(RowConverter);

impl Keys {
    pub fn new<'a>(columns: impl Iterator<Item = (&'a DataType, SortOptions)>) -> Result<Self> {
        let fields = columns.map(|(of, options)| SortField::new_with_options(of.clone(), options));
        Ok(Self(RowConverter::new(fields.collect())?))
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<BinaryArray> {
        let columns = columns.iter().map(comparable).collect_vec();
        Ok(self.0.convert_columns(&columns)?.try_into_binary()?)
    }
}

/// The rows' places in the order of their keys. Ties keep their order.
pub fn order(keys: &[SortColumn], rows: usize) -> Result<UInt32Array> {
    let Ok(count) = u32::try_from(rows) else { fail!("{rows} rows are too many to order at once") };
    if keys.is_empty() {
        return Ok(UInt32Array::from_iter_values(0..count));
    }
    let converter = Keys::new(
        keys.iter().map(|key| (key.values.data_type(), key.options.unwrap_or_default())),
    )?;
    let encode = |first: usize| {
        let some = keys.iter().map(|key| key.values.slice(first, MOST_ROWS.min(rows - first)));
        converter.encode(&some.collect_vec())
    };
    let firsts = (0..rows).into_par_iter().step_by(MOST_ROWS);
    let encoded: Vec<BinaryArray> = firsts.map(encode).collect::<Result<_>>()?;
    let places = sorted(&encoded.iter().collect_vec()).into_par_iter().map(|entry| entry.place());
    Ok(places.map(|(batch, row)| (batch * MOST_ROWS + row) as u32).collect::<Vec<_>>().into())
}

/// Each column's values at some places, on all threads.
pub fn take_all(columns: &[ArrayRef], places: &UInt32Array) -> Result<Vec<ArrayRef>> {
    const LEAST: usize = 1 << 16;
    let each = places.len().div_ceil(rayon::current_num_threads().div_ceil(columns.len().max(1)));
    let each = each.max(LEAST);
    let one = |column: &ArrayRef| {
        let firsts = (0..places.len().max(1)).into_par_iter().step_by(each);
        let some = |first| take(column, &places.slice(first, each.min(places.len() - first)), None);
        joined(&firsts.map(some).collect::<Result<Vec<_>, _>>()?)
    };
    columns
        .par_iter()
        .with_min_len(if places.len() < LEAST { usize::MAX } else { 1 })
        .map(one)
        .collect()
}

/// One or more arrays, end to end.
pub fn joined(parts: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&parts.iter().map(|part| part as &dyn Array).collect_vec())?)
}

/// Equal for equal rows, in every run.
pub fn hashes(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys.iter().map(comparable), &QualityRandomState::default(), &mut hashes)?;
    Ok(hashes)
}
