//! What each column of a table holds.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use rayon::prelude::*;
use sheaf_compiler::types;
use sheaf_files::Source;
use sheaf_runtime::{Error, Result};

/// A column's values are counted until it has this many different ones.
pub const MOST_VALUES: usize = 2000;
/// Past this many cells, only the target's values are counted.
const COUNTED_CELLS: usize = 2_000_000;

#[derive(Debug)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub rows: usize,
    pub nulls: usize,
    pub has_nan: bool,
    pub has_infinity: bool,
    pub has_fraction: bool,
    /// How often each value came among the rows that were counted.
    pub values: HashMap<String, usize>,
    /// Whether those were all of its rows.
    pub is_whole: bool,
}

pub fn columns(source: &Source, target: &str) -> Result<Vec<Column>> {
    let schema = source.schema();
    let new = |field: &arrow::datatypes::FieldRef| Column {
        name: field.name().clone(),
        data_type: field.data_type().clone(),
        rows: 0,
        nulls: 0,
        has_nan: false,
        has_infinity: false,
        has_fraction: false,
        values: HashMap::new(),
        is_whole: true,
    };
    let mut columns: Vec<Column> = schema.fields().iter().map(new).collect();
    let all: Vec<usize> = (0..columns.len()).collect();
    let counted_rows = (COUNTED_CELLS / all.len()).max(200);
    let read = |piece| source.read(piece, &all)?.collect::<Result<Vec<_>, _>>();
    for pieces in (0..source.pieces()).collect::<Vec<_>>().chunks(rayon::current_num_threads()) {
        let pieces: Vec<_> = pieces.par_iter().copied().map(read).collect();
        for blocks in pieces {
            for block in blocks.map_err(Error::new)? {
                columns.par_iter_mut().zip(block.columns).try_for_each(|(column, array)| {
                    let most = if column.name == target { usize::MAX } else { counted_rows };
                    column.observe(&array.map_err(Error::new)?, most)
                })?;
            }
        }
    }
    Ok(columns)
}

impl Column {
    fn observe(&mut self, array: &ArrayRef, counted_rows: usize) -> Result<()> {
        let (nulls, start) = (array.logical_nulls(), self.rows);
        self.rows += array.len();
        self.nulls += array.logical_null_count();
        let floats = self.data_type.is_numeric() && !self.data_type.is_integer();
        let floats = floats.then(|| cast(array, &DataType::Float64)).transpose()?;
        let floats = floats.as_ref().map(|floats| floats.as_primitive::<Float64Type>());
        for float in floats.into_iter().flatten().flatten() {
            self.has_nan |= float.is_nan();
            self.has_infinity |= float.is_infinite();
            self.has_fraction |= float.is_finite() && float.fract() != 0.0;
        }
        if self.data_type.is_nested() {
            self.is_whole = false;
            return Ok(());
        }
        let options = FormatOptions::new();
        let cells = ArrayFormatter::try_new(array, &options)?;
        let has_value = |row: &usize| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))
                && floats.is_none_or(|floats| floats.value(*row).is_finite())
        };
        for row in (0..array.len()).filter(has_value) {
            if start + row >= counted_rows || self.values.len() == MOST_VALUES {
                self.is_whole = false;
                break;
            }
            *self.values.entry(cells.value(row).to_string()).or_default() += 1;
        }
        Ok(())
    }

    /// How many values were counted, with their repeats.
    pub fn counted(&self) -> usize {
        self.values.values().sum()
    }

    pub fn is_unique(&self) -> bool {
        self.values.len() == self.counted()
    }

    /// Whether it is sentences, rather than the names of categories.
    pub fn is_prose(&self) -> bool {
        let words = |text: &String| {
            text.split_whitespace()
                .filter(|w| w.chars().filter(|c| c.is_alphabetic()).count() > 1)
                .count()
        };
        types::is_text(&self.data_type)
            && 2 * self.values.len() > self.counted()
            && self.values.keys().map(words).sum::<usize>() >= 4 * self.values.len()
    }
}
