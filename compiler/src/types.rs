//! The kinds of column that steps tell apart.

use arrow_schema::{DataType, Field, Fields};

/// Text is this type wherever sheaf makes it.
pub const TEXT: DataType = DataType::Utf8View;

/// The fields of one entry of a sparse vector.
pub fn sparse_entry() -> Fields {
    let index = Field::new("index", DataType::UInt32, false);
    Fields::from(vec![index, Field::new("value", DataType::Float64, false)])
}

/// A sparse vector lists its entries by rising index, and has no declared width.
pub fn sparse_vector() -> DataType {
    DataType::new_list(DataType::Struct(sparse_entry()), true)
}

/// A dense vector whose width is only known at run time.
pub fn dense_vector() -> DataType {
    DataType::new_list(DataType::Float64, true)
}

pub fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8)
}

pub fn is_sparse_vector(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item)
        if matches!(item.data_type(), DataType::Struct(fields) if *fields == sparse_entry()))
}

pub fn is_dense_vector(data_type: &DataType) -> bool {
    use DataType::{FixedSizeList, LargeList, List};
    matches!(data_type, List(item) | LargeList(item) | FixedSizeList(item, _)
        if item.data_type().is_numeric())
}

/// Numbers and vectors of them.
pub fn is_numeric(data_type: &DataType) -> bool {
    data_type.is_numeric() || is_dense_vector(data_type) || is_sparse_vector(data_type)
}

/// What every model reads.
pub fn is_feature(data_type: &DataType) -> bool {
    is_numeric(data_type) || *data_type == DataType::Boolean
}

/// What a column holds, for a message.
pub fn describe(data_type: &DataType) -> &'static str {
    match data_type {
        _ if is_text(data_type) => "text",
        _ if data_type.is_integer() => "whole numbers",
        _ if data_type.is_numeric() => "numbers",
        _ if is_sparse_vector(data_type) => "sparse vectors",
        _ if is_numeric(data_type) => "vectors",
        _ if data_type.is_temporal() => "dates or times",
        DataType::Boolean => "true and false",
        DataType::Null => "only nulls",
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => "lists",
        DataType::Struct(_) | DataType::Map(..) => "records",
        _ => "raw bytes",
    }
}
