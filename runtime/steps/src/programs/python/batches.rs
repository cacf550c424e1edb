//! Columns on their way to Python and back, as Arrow IPC.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use sheaf_compiler::types;

use crate::operator::{Block, Error, Result};

/// Text goes as plain strings, for which all of pyarrow's functions work.
pub fn batch<'a>(
    names: &[String],
    arrays: impl Iterator<Item = &'a ArrayRef>,
) -> Result<RecordBatch> {
    let names = names.iter().cloned().chain(std::iter::repeat(String::new()));
    let plain = |array: &ArrayRef| cast(array, &with_text(array.data_type(), &DataType::Utf8));
    let columns = names.zip(arrays).map(|(name, array)| Ok((name, plain(array)?, true)));
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}

/// Every column of a block's first `inputs` inputs.
pub fn of_block(names: &[String], block: &Block, inputs: usize) -> Result<RecordBatch> {
    let columns = block.inputs.iter().take(inputs).flat_map(|input| input.iter());
    batch(names, columns.map(|column| &column.array))
}

pub fn write(batches: impl IntoIterator<Item = Result<RecordBatch>>) -> Result<Vec<u8>> {
    let mut batches = batches.into_iter();
    let first = batches.next().ok_or_else(|| Error::new("there are no rows to send"))??;
    let mut writer = StreamWriter::try_new(Vec::new(), &first.schema())?;
    [Ok(first)].into_iter().chain(batches).try_for_each(|b| Ok::<_, Error>(writer.write(&b?)?))?;
    Ok(writer.into_inner()?)
}

pub fn read(bytes: &[u8]) -> Result<RecordBatch> {
    let reader = StreamReader::try_new(bytes, None)?;
    Ok(concat_batches(&reader.schema(), &reader.collect::<Result<Vec<_>, _>>()?)?)
}

/// The type that sheaf keeps a column from Python in.
pub fn settled(data_type: &DataType) -> DataType {
    with_text(data_type, &types::TEXT)
}

fn with_text(data_type: &DataType, text: &DataType) -> DataType {
    let item =
        |item: &Field| Arc::new(Field::new_list_field(with_text(item.data_type(), text), true));
    match data_type {
        _ if types::is_text(data_type) => text.clone(),
        DataType::Dictionary(_, values) => with_text(values, text),
        DataType::List(own) | DataType::LargeList(own) => DataType::List(item(own)),
        DataType::FixedSizeList(own, width) => DataType::FixedSizeList(item(own), *width),
        _ => data_type.clone(),
    }
}

/// The type that holds the values of both, if one of them does.
pub fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Float64, Int64, List, Null};
    let is_plain_number = |t: &DataType| t.is_integer() || t.is_floating();
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        _ if a.is_integer() && b.is_integer() => Some(Int64),
        _ if is_plain_number(a) && is_plain_number(b) => Some(Float64),
        (List(a), List(b)) => Some(DataType::new_list(wider(a.data_type(), b.data_type())?, true)),
        _ => None,
    }
}
