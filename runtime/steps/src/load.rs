//! Arrow columns as the kernels' blocks, and the kernels' results as Arrow columns.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, ListArray, StructArray, UInt32Array, new_empty_array,
};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Field, Float32Type, Float64Type, Int64Type, UInt8Type, UInt32Type,
};
use sheaf_compiler::types;
use sheaf_kernels::block::{self, Affine, Feature, Numbers, Values};
use sheaf_kernels::features::rowwise;
use sheaf_kernels::vectorized;

use crate::fail;
use crate::operator::{Block, Column, Error, Result, Rows, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    Refuse,
    /// A null number becomes NaN, and a null sparse vector is empty.
    AsNan,
}

/// Columns in the kernels' types. Those that already are, are not copied.
pub struct Loaded {
    rows: usize,
    columns: Vec<(Held, Option<State>)>,
}

enum Held {
    U8(ScalarBuffer<u8>, usize),
    F32(ScalarBuffer<f32>, usize),
    F64(ScalarBuffer<f64>, usize),
    Sparse(OffsetBuffer<i32>, ScalarBuffer<u32>, ScalarBuffer<f64>),
}

impl Loaded {
    /// Refuses infinite values, and a dense vector whose length changes within the block.
    pub fn new(columns: &[Column], nulls: Nulls) -> Result<Self> {
        let held = columns.iter().map(|column| match &column.failed {
            Some(error) => Err(error.clone()),
            None => Ok((hold(column, nulls)?, column.scaler.clone())),
        });
        let rows = columns.first().map_or(0, |column| column.array.len());
        Ok(Self { rows, columns: held.collect::<Result<_>>()? })
    }

    /// The first input of each of a group's blocks that has rows, with the rest of that block.
    pub fn all(rows: &dyn Rows, nulls: Nulls) -> Result<Vec<(Self, Block)>> {
        let mut all = rows.collect(|block| Self::taken_from(block, nulls))?;
        all.retain(|(_, block)| block.rows > 0);
        let Some((first, _)) = all.first() else { fail!("there are no training rows") };
        let widths = dense_widths(&first.block()?);
        for (loaded, block) in &all {
            check_widths(&loaded.block()?, block.list(0), widths.iter().copied())?;
        }
        Ok(all)
    }

    /// The block keeps only the names of those columns: one that had to be cast is not held twice.
    fn taken_from(mut block: Block, nulls: Nulls) -> Result<(Self, Block)> {
        let (loaded, none) = (Self::new(block.list(0), nulls)?, new_empty_array(&DataType::Null));
        block.inputs[0] =
            block.list(0).iter().map(|column| column.with_array(none.clone())).collect();
        Ok((loaded, block))
    }

    pub fn block(&self) -> Result<block::Block<'_>> {
        let features = self.columns.iter().enumerate().map(|(at, (_, scaler))| {
            Ok(Feature {
                values: self.values(at),
                affine: scaler.as_ref().map(affine).transpose()?,
            })
        });
        Ok(block::Block { rows: self.rows, features: features.collect::<Result<_>>()? })
    }

    /// One column's numbers, without its scaler.
    pub fn values(&self, column: usize) -> Values<'_> {
        let dense = |numbers, width: &usize| Values::Dense { numbers, width: *width };
        match &self.columns[column].0 {
            Held::U8(numbers, width) => dense(Numbers::U8(numbers), width),
            Held::F32(numbers, width) => dense(Numbers::F32(numbers), width),
            Held::F64(numbers, width) => dense(Numbers::F64(numbers), width),
            Held::Sparse(offsets, indices, values) => Values::Sparse { offsets, indices, values },
        }
    }
}

/// How many numbers each feature has in a row; 0 for a sparse one.
pub fn dense_widths(block: &block::Block) -> Vec<usize> {
    let width = |feature: &Feature| match feature.values {
        Values::Dense { width, .. } => width,
        Values::Sparse { .. } => 0,
    };
    block.features.iter().map(width).collect()
}

/// Refuses dense vectors of other lengths than `widths`, those of the first training row.
pub fn check_widths(
    block: &block::Block,
    columns: &[Column],
    widths: impl IntoIterator<Item = usize>,
) -> Result<()> {
    for ((feature, Column { name, .. }), known) in block.features.iter().zip(columns).zip(widths) {
        if let Values::Dense { width, .. } = feature.values
            && width != known
            && block.rows > 0
        {
            return Err(Error::in_data(format!(
                "`{name}` has vectors of {width} numbers, but a training row has {known}"
            )));
        }
    }
    Ok(())
}

/// A scaler's state is a record of `shift` and `factor`.
pub fn affine(scaler: &State) -> Result<Affine<'_>> {
    Ok(Affine { shift: scaler.numbers("shift")?, factor: scaler.numbers("factor")? })
}

fn hold(column: &Column, nulls: Nulls) -> Result<Held> {
    let array = &column.array;
    let refuse = |what: &str| Err(Error::in_data(format!("`{}` has {what}", column.name)));
    let has_nulls = || refuse("nulls; fill them with `impute`, or `filter` those rows out first");
    let is_sparse = types::is_sparse_vector(array.data_type());
    if array.logical_null_count() > 0 && nulls == Nulls::Refuse {
        return has_nulls();
    }
    let held = if is_sparse {
        let list = array.as_list::<i32>();
        let entries = list.values().as_struct();
        let indices = entries.column(0).as_primitive::<UInt32Type>().values().clone();
        let values = entries.column(1).as_primitive::<Float64Type>().values().clone();
        Held::Sparse(list.offsets().clone(), indices, values)
    } else {
        let Some((numbers, width)) = flatten(array)? else {
            return refuse("vectors that are null, or not all of one length");
        };
        if numbers.logical_null_count() > 0 && nulls == Nulls::Refuse {
            return has_nulls();
        }
        dense(&numbers, width, nulls)?
    };
    let is_float = |t: &DataType| t.is_floating() || t.is_nested();
    let odd = match &held {
        _ if !is_float(array.data_type()) => None,
        Held::U8(..) => None,
        Held::F32(numbers, _) => first_odd(numbers, nulls),
        Held::F64(numbers, _) => first_odd(numbers, nulls),
        Held::Sparse(offsets, _, values) => {
            first_odd(&values[offsets[0] as usize..offsets[offsets.len() - 1] as usize], nulls)
        }
    };
    match odd {
        Some(value) if value.is_nan() => refuse("NaN values; fill them with `impute`"),
        Some(_) => refuse("infinite values; `filter` those rows out, or mend them with `derive`"),
        None => Ok(held),
    }
}

/// A column's numbers row after row, and how many each row has, if all have as many.
fn flatten(array: &ArrayRef) -> Result<Option<(ArrayRef, usize)>> {
    use DataType::{FixedSizeList, LargeList, List};
    let (List(item) | LargeList(item) | FixedSizeList(item, _)) = array.data_type() else {
        return Ok(Some((array.clone(), 1)));
    };
    let list = cast(array, &LargeList(item.clone()))?;
    let list = list.as_list::<i64>();
    let width = list.offsets().lengths().next().unwrap_or(0);
    let is_even = list.null_count() == 0 && list.offsets().lengths().all(|length| length == width);
    Ok(is_even
        .then(|| (list.values().slice(list.offsets()[0] as usize, width * list.len()), width)))
}

fn dense(numbers: &ArrayRef, width: usize, nulls: Nulls) -> Result<Held> {
    use DataType::{Boolean, Float16, Float32, Float64, Int8, Int16, UInt8, UInt16};
    macro_rules! floats {
        ($arrow:ty, $data_type:expr, $nan:expr) => {{
            let floats = cast_quickly(numbers, &$data_type)?;
            let floats = floats.as_primitive::<$arrow>();
            match floats.nulls().filter(|nulls| nulls.null_count() > 0) {
                None => floats.values().clone(),
                Some(nulls) => {
                    let mut floats = floats.values().to_vec();
                    (!nulls.inner()).set_indices().for_each(|row| floats[row] = $nan);
                    floats.into()
                }
            }
        }};
    }
    Ok(match numbers.data_type() {
        Boolean | UInt8 if nulls == Nulls::Refuse => {
            Held::U8(cast(numbers, &UInt8)?.as_primitive::<UInt8Type>().values().clone(), width)
        }
        Boolean | UInt8 | Int8 | Int16 | UInt16 | Float16 | Float32 => {
            Held::F32(floats!(Float32Type, Float32, f32::NAN), width)
        }
        _ => Held::F64(floats!(Float64Type, Float64, f64::NAN), width),
    })
}

/// Arrow's cast checks each integer, though every one has a float.
fn cast_quickly(numbers: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match numbers.as_primitive_opt::<Int64Type>().filter(|_| *to == DataType::Float64) {
        Some(integers) => {
            let floats = rowwise::widened(integers.values());
            Ok(Arc::new(Float64Array::new(floats.into(), integers.nulls().cloned())))
        }
        None => Ok(cast(numbers, to)?),
    }
}

fn first_odd<T: Copy + Into<f64>>(numbers: &[T], nulls: Nulls) -> Option<f64> {
    let takes_nan = nulls == Nulls::AsNan;
    let is_odd = |x: f64| (x.abs() == f64::INFINITY) | (x.is_nan() & !takes_nan);
    // Folding without an early exit lets the common case vectorize.
    let any = vectorized!({
        let mut any = false;
        for x in numbers {
            any |= is_odd((*x).into());
        }
        any
    });
    any.then(|| numbers.iter().map(|x| (*x).into()).find(|x| is_odd(*x))).flatten()
}

/// A cast that fails where it would give null. It copies nothing if the type is the same.
pub fn exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.clone());
    }
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// A column of class or cluster indices.
pub fn indices(array: &ArrayRef) -> &[u32] {
    array.as_primitive::<UInt32Type>().values()
}

/// A Float64 column: a regression's target, or the rows' weights.
pub fn floats(array: &ArrayRef) -> &[f64] {
    array.as_primitive::<Float64Type>().values()
}

pub fn index_column(indices: Vec<u32>) -> ArrayRef {
    Arc::new(UInt32Array::from(indices))
}

pub fn float_column(values: Vec<f64>) -> ArrayRef {
    Arc::new(Float64Array::from(values))
}

/// A column of [`types::dense_vector`], from `rows` vectors of one width, one after another.
pub fn dense_column(values: Vec<f64>, rows: usize) -> Result<ArrayRef> {
    let width = values.len().checked_div(rows).unwrap_or(0);
    if i32::try_from(values.len()).is_err() {
        return Err(Error::new(format!("vectors of {width} numbers are too wide to be dense")));
    }
    list(OffsetBuffer::from_repeated_length(width, rows), float_column(values))
}

/// A column of [`types::sparse_vector`]. Row `i` has the entries `offsets[i]..offsets[i + 1]`.
pub fn sparse_column(offsets: Vec<i32>, indices: Vec<u32>, values: Vec<f64>) -> Result<ArrayRef> {
    let fields = vec![index_column(indices), float_column(values)];
    let entries = StructArray::try_new(types::sparse_entry(), fields, None)?;
    list(OffsetBuffer::new(offsets.into()), Arc::new(entries))
}

fn list(offsets: OffsetBuffer<i32>, values: ArrayRef) -> Result<ArrayRef> {
    let item = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(Arc::new(item), offsets, values, None)?))
}
