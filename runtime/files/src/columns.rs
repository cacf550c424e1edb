//! Columns' names and types: across the files of one input, and as they leave `read`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cell::Declared;
use crate::error::{Error, Result, shown};
use crate::source::{Description, Input, Piece, Reader};
use crate::storage::FileId;

/// Where each of the input's columns is in one file.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct Positions(pub Vec<usize>);

impl Positions {
    /// Finds the first file's columns in another, which must have the same ones in any order.
    pub fn matching(first: (&FileId, &[String]), other: (&FileId, &[String])) -> Result<Self> {
        let lacks = |has: &FileId, lacks: &FileId, name: &str| {
            let (has, lacks, name) = (&has.path, &lacks.path, name.escape_debug());
            Error::new(format!(
                "{has} has a column `{name}` that {lacks} lacks; read them apart and use `union`"
            ))
        };
        let mut unused: HashMap<&str, usize> =
            other.1.iter().map(String::as_str).zip(0..).collect();
        let mut take = |name| {
            unused.remove(name).or_else(|| unused.remove(other.1[find(other.1, name)?].as_str()))
        };
        let positions =
            first.1.iter().map(|name| take(name).ok_or_else(|| lacks(first.0, other.0, name)));
        let positions = positions.collect::<Result<_>>()?;
        match unused.into_values().min() {
            Some(extra) => Err(lacks(other.0, first.0, &other.1[extra])),
            None => Ok(Self(positions)),
        }
    }

    pub fn of(&self, columns: &[usize]) -> Vec<usize> {
        columns.iter().map(|&column| self.0[column]).collect()
    }
}

/// The columns as a library's reader wants them, ascending and each once; and where each is then.
pub(crate) fn ascending(columns: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let sorted = columns.iter().copied().sorted().dedup().collect_vec();
    let place = |column| sorted.partition_point(|other| other < column);
    let places = columns.iter().map(place).collect();
    (sorted, places)
}

/// A column by its exact name, else by its one match ignoring case and outer spaces.
pub(crate) fn find(names: &[String], name: &str) -> Option<usize> {
    let loose = |name: &str| name.trim().to_lowercase();
    let wanted = loose(name);
    (names.iter().position(|other| other == name))
        .or_else(|| names.iter().positions(|other| loose(other) == wanted).exactly_one().ok())
}

/// Gives an unnamed column the name `column_N`, and a repeated name the suffix `_2`, `_3`.
pub(crate) fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut repeats: HashMap<&String, usize> = HashMap::new();
    let name_of = |index: usize| loop {
        let name = &names[index];
        let count = *repeats.entry(name).and_modify(|count| *count += 1).or_insert(1);
        let fresh = match (name.as_str(), count) {
            ("", _) if !taken.contains(&format!("column_{}", index + 1)) => {
                format!("column_{}", index + 1)
            }
            ("", _) => format!("column_{}_{}", index + 1, count + 1),
            (_, 1) => return name.clone(),
            _ => format!("{name}_{count}"),
        };
        if taken.insert(fresh.clone()) {
            return fresh;
        }
    };
    (0..names.len()).map(name_of).collect()
}

/// Describes files that carry their own schemas.
pub(crate) fn unite(
    input: &Input,
    files: Vec<(Arc<Schema>, Vec<Piece>)>,
    reader: fn(Vec<Positions>) -> Reader,
) -> Result<Description> {
    let names_of = |schema: &Schema| {
        distinct(&schema.fields().iter().map(|field| field.name().clone()).collect_vec())
    };
    let names = names_of(&files[0].0);
    let mut types = vec![DataType::Null; names.len()];
    let mut all = Vec::new();
    for (file, (schema, _)) in input.files.iter().zip(&files) {
        let positions = Positions::matching((&input.files[0], &names), (file, &names_of(schema)))?;
        for (name, united, &position) in itertools::izip!(&names, &mut types, &positions.0) {
            let here = plain(schema.field(position).data_type(), &DataType::Utf8View);
            *united = wider(united, &here).ok_or_else(|| {
                Error::in_file(
                    &file.path,
                    format!("`{name}` is {here} here, but {united} in the files before"),
                )
            })?;
        }
        all.push(positions);
    }
    Ok(Description {
        names,
        types,
        pieces: files.into_iter().map(|(_, pieces)| pieces).collect(),
        reader: reader(all),
    })
}

/// The type that `read` gives a stored column.
pub(crate) fn typed_as_read(stored: &DataType) -> DataType {
    plain(stored, &DataType::Utf8View)
}

/// The type with one spelling for each kind of value, and `text` for all text.
fn plain(stored: &DataType, text: &DataType) -> DataType {
    use DataType::*;
    let item =
        |field: &Field| Arc::new(Field::new_list_field(plain(field.data_type(), text), true));
    let member = |field: &Arc<Field>| {
        Field::new(field.name(), plain(field.data_type(), text), field.is_nullable())
    };
    match stored {
        Utf8 | LargeUtf8 | Utf8View => text.clone(),
        LargeBinary | BinaryView => Binary,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Dictionary(_, values) => plain(values, text),
        RunEndEncoded(_, values) => plain(values.data_type(), text),
        List(field) | LargeList(field) | ListView(field) | LargeListView(field) => {
            List(item(field))
        }
        FixedSizeList(field, size) => FixedSizeList(item(field), *size),
        Struct(fields) => Struct(fields.iter().map(member).collect()),
        other => other.clone(),
    }
}

/// A type that holds the values of both.
fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match (a, b) {
        (Null, other) | (other, Null) => other.clone(),
        _ if a == b => a.clone(),
        _ if a.is_unsigned_integer() && b.is_unsigned_integer() => UInt64,
        _ if a.is_integer() && b.is_integer() => Int64,
        (Decimal128(_, a), Decimal128(_, b)) => Decimal128(38, *a.max(b)),
        _ if a.is_numeric() && b.is_numeric() => Float64,
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Timestamp(*a.max(b), zone.clone())
        }
        (List(a), List(b)) => DataType::new_list(wider(a.data_type(), b.data_type())?, true),
        _ => return None,
    })
}

/// The type of a column that was found to be `found`, after the `types` option.
pub(crate) fn declare(name: &str, found: DataType, declared: Option<Declared>) -> Result<DataType> {
    let wanted = match (declared, &found) {
        (None, _) | (Some(Declared::Timestamp), DataType::Timestamp(..)) => return Ok(found),
        (Some(Declared::Text), _) => DataType::Utf8View,
        (Some(Declared::Integer), _) => DataType::Int64,
        (Some(Declared::Float), _) => DataType::Float64,
        (Some(Declared::Boolean), _) => DataType::Boolean,
        (Some(Declared::Date), _) => DataType::Date32,
        (Some(Declared::Timestamp), _) => DataType::Timestamp(TimeUnit::Microsecond, None),
    };
    match can_cast_types(&found, &wanted) {
        true => Ok(wanted),
        false => Err(Error::new(format!(
            "`types` cannot make `{name}` {wanted}, because it is stored as {found}"
        ))),
    }
}

/// Gives a stored column its field's type. A value that does not survive is an error.
pub(crate) fn conform(path: &str, array: ArrayRef, field: &Field) -> Result<ArrayRef> {
    if array.data_type() == field.data_type() {
        return Ok(array);
    }
    convert(&array, field.data_type())
        .map_err(|(_, cause)| Error::new(format!("{path}, column `{}`: {cause}", field.name())))
}

/// The error is the first row whose value does not survive, and a message that shows it.
pub(crate) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, (usize, String)> {
    let exactly = |array: &ArrayRef| {
        let (converted, from) = (cast(array, to).ok()?, array.data_type());
        let may_round = from.is_numeric() && !from.is_integer() && to.is_integer();
        let floats = |array| cast(array, &DataType::Float64).ok();
        (!may_round || floats(&converted)? == floats(array)?).then_some(converted)
    };
    exactly(array).ok_or_else(|| {
        let row =
            (0..array.len()).find(|row| exactly(&array.slice(*row, 1)).is_none()).unwrap_or(0);
        let value = array_value_to_string(array, row).unwrap_or_default();
        (
            row,
            format!(
                "{} cannot be read as {to}; give the column another type in `types`",
                shown(&value)
            ),
        )
    })
}

/// Arrow's cast, failing where it would otherwise make a null.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// The schema in the types that every Arrow library reads.
pub(crate) fn portable(schema: &Schema) -> Arc<Schema> {
    let field = |field: &Arc<Field>| {
        Field::new(field.name(), plain(field.data_type(), &DataType::Utf8), true)
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect_vec()))
}

pub fn cast_batch(batch: &RecordBatch, schema: &Arc<Schema>) -> Result<RecordBatch, ArrowError> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| cast(array, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.try_collect()?, &options)
}
