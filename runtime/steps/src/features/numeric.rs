//! A column of numbers or vectors as the kernels see it, and their results in the same form.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, Float64Array, ListArray, StructArray, UInt64Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use sheaf_compiler::types;
use sheaf_kernels::block::Values;
use sheaf_kernels::features::rowwise::{entries, has_missing};

use crate::fail;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{BLOCK_ROWS, Column, Error, Result, Task};

/// One block of a column, in which a missing number is NaN, and so is all of a null dense vector.
pub(super) struct Numeric {
    column: Column,
    loaded: Loaded,
}

impl Numeric {
    pub fn load(column: &Column) -> Result<Self> {
        Self::load_wide(column, 0)
    }

    /// Takes dense vectors to be `width` long if they are all null.
    pub fn load_wide(column: &Column, width: usize) -> Result<Self> {
        let array = &column.array;
        let is_dense_vector = types::is_dense_vector(array.data_type());
        let is_whole = array.data_type().is_integer() || *array.data_type() == DataType::Boolean;
        let loaded = match array.null_count() {
            // Bytes then stay bytes.
            0 if is_whole => Loaded::new(std::slice::from_ref(column), Nulls::Refuse),
            1.. if is_dense_vector => Loaded::new(&[padded(column, width)?], Nulls::AsNan),
            _ => Loaded::new(std::slice::from_ref(column), Nulls::AsNan),
        };
        Ok(Self { column: column.clone(), loaded: loaded? })
    }

    pub fn values(&self) -> Values<'_> {
        self.loaded.values(0)
    }

    /// Refuses dense vectors of another length than those that a state was learned from.
    pub fn check_width(&self, learned: usize) -> Result<()> {
        match self.values() {
            Values::Dense { width: width @ 1.., .. } if width != learned => {
                Err(Error::in_data(format!(
                    "`{}` has vectors of {width} numbers, but those of the training rows had {learned}",
                    self.column.name
                )))
            }
            _ => Ok(()),
        }
    }

    /// A column of [`float_type`] with these numbers in place of its own. Its nulls stay.
    pub fn with_numbers(&self, numbers: Vec<f64>) -> Result<ArrayRef> {
        self.with_numbers_and_nulls(numbers, self.column.array.logical_nulls())
    }

    pub fn with_numbers_and_nulls(
        &self,
        numbers: Vec<f64>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let rows = self.column.array.len();
        match (self.column.array.data_type(), self.values()) {
            (_, sparse @ Values::Sparse { offsets, .. }) => {
                let offsets = offsets.iter().map(|offset| offset - offsets[0]).collect();
                with_nulls(
                    load::sparse_column(offsets, entries(sparse).0.to_vec(), numbers)?,
                    nulls,
                )
            }
            (&DataType::FixedSizeList(_, width), _) => {
                let numbers = floats_or_nulls(numbers);
                Ok(Arc::new(FixedSizeListArray::try_new(
                    item(DataType::Float64),
                    width,
                    numbers,
                    nulls,
                )?))
            }
            (list, _) if list.is_nested() => with_nulls(load::dense_column(numbers, rows)?, nulls),
            _ => Ok(Arc::new(Float64Array::try_new(numbers.into(), nulls)?)),
        }
    }
}

/// Dense vectors, with each null one changed to a vector of nulls.
fn padded(column: &Column, width: usize) -> Result<Column> {
    let list = cast(&column.array, &DataType::LargeList(item(DataType::Float64)))?;
    let list = list.as_list::<i64>();
    let lengths = list.offsets().lengths().enumerate();
    let width = match column.array.data_type() {
        DataType::FixedSizeList(_, width) => *width as usize,
        _ => {
            lengths.filter(|(row, _)| list.is_valid(*row)).map(|row| row.1).next().unwrap_or(width)
        }
    };
    let length = |row| if list.is_valid(row) { list.value_length(row) as usize } else { width };
    let places = (0..list.len()).flat_map(|row| {
        let first = list.is_valid(row).then(|| list.offsets()[row] as u64);
        (0..length(row) as u64).map(move |place| first.map(|first| first + place))
    });
    let numbers = take(list.values(), &UInt64Array::from_iter(places), None)?;
    let offsets = OffsetBuffer::from_lengths((0..list.len()).map(length));
    let padded =
        arrow::array::LargeListArray::try_new(item(DataType::Float64), offsets, numbers, None)?;
    Ok(column.with_array(Arc::new(padded)))
}

fn item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new_list_field(data_type, true))
}

fn with_nulls(list: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let (item, offsets, values, _) = list.as_list::<i32>().clone().into_parts();
    Ok(Arc::new(ListArray::try_new(item, offsets, values, nulls)?))
}

/// The type of a column whose numbers have been made Float64.
pub(super) fn float_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::FixedSizeList(_, width) => {
            DataType::FixedSizeList(item(DataType::Float64), *width)
        }
        _ if types::is_sparse_vector(data_type) => types::sparse_vector(),
        _ if data_type.is_nested() => types::dense_vector(),
        _ => DataType::Float64,
    }
}

/// A Float64 column that is null for each NaN.
pub(super) fn floats_or_nulls(numbers: Vec<f64>) -> ArrayRef {
    let nulls = has_missing(&numbers).then(|| numbers.iter().map(|x| !x.is_nan()).collect());
    Arc::new(Float64Array::new(numbers.into(), nulls))
}

/// Sparse vectors whose entries are all 1. Without `offsets`, each row has one entry.
pub(super) fn indicators(indices: Vec<u32>, offsets: Option<Vec<i32>>) -> Result<ArrayRef> {
    // Nearly every block has one entry in each row, so all of those share their offsets and ones.
    static SHARED: LazyLock<(OffsetBuffer<i32>, ArrayRef)> = LazyLock::new(|| {
        (
            OffsetBuffer::from_repeated_length(1, BLOCK_ROWS),
            load::float_column(vec![1.0; BLOCK_ROWS]),
        )
    });
    let count = indices.len();
    if offsets.is_some() || count > BLOCK_ROWS {
        let offsets = offsets.unwrap_or_else(|| (0..=count as i32).collect());
        return load::sparse_column(offsets, indices, vec![1.0; count]);
    }
    let fields = vec![load::index_column(indices), SHARED.1.slice(0, count)];
    let entries = StructArray::try_new(types::sparse_entry(), fields, None)?;
    let item = item(entries.data_type().clone());
    Ok(Arc::new(ListArray::try_new(item, SHARED.0.slice(0, count), Arc::new(entries), None)?))
}

/// The offsets of rows with these numbers of entries.
pub(super) fn offsets(lengths: impl IntoIterator<Item = usize>) -> Vec<i32> {
    OffsetBuffer::<i32>::from_lengths(lengths).to_vec()
}

/// How many places a sparse column has up to the last of `indices`, if a few figures for each of
/// them fit in memory.
pub(super) fn places(indices: &[u32], task: &Task) -> Result<usize> {
    let places = indices.iter().max().map_or(0, |&last| last as usize + 1);
    if places * 2 * size_of::<f64>() > task.memory {
        fail!("a sparse vector has {places} places, and a figure for each does not fit in memory");
    }
    Ok(places)
}

pub(super) fn too_large(column: &Column) -> Error {
    Error::in_data(format!("`{}` has numbers so large that their squares overflow", column.name))
}
