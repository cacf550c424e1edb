//! JSON Lines: an object per line. The columns are all the keys, in the order in which they first appear.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::json::ReaderBuilder;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::cell::{Conventions, Declared, Evidence, Kind};
use crate::columns::{ascending, convert};
use crate::error::{Error, Result, shown};
use crate::lines::in_blocks;
use crate::source::{BLOCK_ROWS, Blocks, Description, Input, Reader};
use crate::text::{Chunk, Examined, Fault, lines};

const PIECE_BYTES: u64 = 2 << 20;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let files = input.each(|file| {
        let mut shape = Shape::Null;
        let merge = |_, found| {
            shape.merge(found).map_err(|cause| Fault::new(0, format!("from here on, {cause}")))
        };
        Ok((input.text(file)?.survey(PIECE_BYTES, examine, merge)?, shape))
    })?;
    let (mut all, mut pieces) = (Shape::Null, Vec::new());
    for (file, (found, shape)) in input.files.iter().zip(files) {
        all.merge(shape).map_err(|cause| Error::in_file(&file.path, cause))?;
        pieces.push(found);
    }
    let columns = match all {
        Shape::Object(columns) if !columns.is_empty() => columns,
        _ => return Err(Error::reading(input.path, "the file is empty")),
    };
    let names = columns.keys().cloned().collect_vec();
    let declared = input.options.declared(input.path, &names)?;
    // A number that is declared to be text keeps its own spelling.
    let stored = columns.values().zip(&declared).map(|(shape, declared)| match shape {
        Shape::Null => DataType::Null,
        Shape::Number(_) if *declared == Some(Declared::Text) => DataType::Utf8View,
        shape => shape.stored(),
    });
    let stored = Schema::new(
        names.iter().zip(stored).map(|(name, stored)| Field::new(name, stored, true)).collect_vec(),
    );
    let types = columns.values().map(Shape::data_type).collect();
    Ok(Description { names, types, pieces, reader: Reader::Json(stored) })
}

pub(crate) fn read(
    chunk: Chunk,
    rows: u64,
    (stored, wanted): (&Schema, &Schema),
    columns: &[usize],
) -> Result<Blocks<'static>> {
    let fields = columns.iter().map(|&column| wanted.field(column).clone()).collect_vec();
    let (distinct, places) = ascending(columns);
    let schema = Arc::new(Schema::new(
        distinct.iter().map(|&column| stored.field(column).clone()).collect_vec(),
    ));
    Ok(in_blocks(chunk, rows, is_row, move |chunk, lines| match decode(&schema, lines) {
        Ok(batch) => {
            let column = |(&at, field): (&usize, &Field)| {
                convert(batch.column(at), field.data_type()).map_err(|(row, cause)| {
                    chunk.locate(Fault::new(lines[row].0, cause).in_column(field.name()))
                })
            };
            places.iter().zip(&fields).map(column).collect()
        }
        Err(error) => {
            let bad = lines
                .iter()
                .find(|&&line| decode(&schema, &[line]).is_err())
                .map_or(0, |(at, _)| *at);
            vec![Err(chunk.locate(Fault::new(bad, error.to_string()))); places.len()]
        }
    }))
}

fn decode(schema: &Arc<Schema>, lines: &[(usize, &str)]) -> Result<RecordBatch, ArrowError> {
    let builder =
        ReaderBuilder::new(schema.clone()).with_batch_size(BLOCK_ROWS.min(lines.len() + 1));
    let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
    for (_, line) in lines {
        decoder.decode(line.as_bytes())?;
    }
    Ok(decoder.flush()?.unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))
}

fn is_row(line: &str) -> bool {
    !line.trim_ascii().is_empty()
}

fn is_not_finite(rest: &str) -> bool {
    rest.starts_with("NaN") || rest.starts_with("Infinity")
}

fn examine(text: &str) -> Result<Examined<Shape>, Fault> {
    let (mut shape, mut rows) = (Shape::Null, 0);
    for (at, line) in lines(text, 0).filter(|(_, line)| is_row(line)) {
        let fault = |cause: &str| Fault::new(at, format!("{cause}: {}", shown(line)));
        if !line.trim_ascii_start().starts_with('{') {
            let mend = match line.trim_ascii_start().starts_with('[') {
                true => "with no array around them, as `jq -c '.[]'` writes it",
                false => "but this line is not one",
            };
            return Err(fault(&format!("JSON Lines has one object on each line, {mend}")));
        }
        let mut parser = serde_json::Deserializer::from_str(line);
        Observer { shape: &mut shape, key: "", line }
            .deserialize(&mut parser)
            .and_then(|()| parser.end())
            .map_err(|error| match error.is_eof() {
                true => {
                    fault("JSON Lines has one whole object on each line, but this one does not end")
                }
                false
                    if line.get(error.column().saturating_sub(1)..).is_some_and(is_not_finite) =>
                {
                    fault("JSON has no NaN or Infinity; write null instead")
                }
                false => fault(&error.to_string().replace("at line 1 column", "at character")),
            })?;
        rows += 1;
    }
    Ok(Examined { rows, unfinished: None, found: shape })
}

/// What the values in one place have been. Scalars of several kinds make text.
enum Shape {
    Null,
    Boolean,
    Number(Size),
    /// With the evidence for dates, while every string has been an ISO one.
    Text(Option<Evidence>),
    List(Box<Shape>),
    Object(IndexMap<String, Shape>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Size {
    Integer,
    Long,
    /// An integer of more than 38 digits.
    TooLong,
    Float,
}

impl Shape {
    fn merge(&mut self, other: Self) -> Result<(), String> {
        match (&mut *self, other) {
            (_, Self::Null) | (Self::Boolean, Self::Boolean) => {}
            (Self::Null, other) => *self = other,
            (Self::Number(size), Self::Number(other)) => *size = other.max(*size),
            (Self::Text(Some(dates)), Self::Text(Some(other))) => dates.merge(other),
            (Self::List(item), Self::List(other)) => item.merge(*other)?,
            (Self::Object(members), Self::Object(others)) => {
                for (key, other) in others {
                    let name = key.escape_debug().to_string();
                    members
                        .entry(key)
                        .or_insert(Self::Null)
                        .merge(other)
                        .map_err(|cause| format!("`{name}`: {cause}"))?;
                }
            }
            (Self::List(_) | Self::Object(_), _) | (_, Self::List(_) | Self::Object(_)) => {
                return Err("lists, objects and plain values cannot share a column".into());
            }
            _ => *self = Self::Text(None),
        }
        Ok(())
    }

    fn stored(&self) -> DataType {
        match self {
            Self::Null | Self::Text(_) | Self::Number(Size::TooLong) => DataType::Utf8View,
            Self::Boolean => DataType::Boolean,
            Self::Number(Size::Integer) => DataType::Int64,
            Self::Number(Size::Long) => DataType::Decimal128(38, 0),
            Self::Number(Size::Float) => DataType::Float64,
            Self::List(item) => DataType::new_list(item.stored(), true),
            Self::Object(members) => DataType::Struct(
                members.iter().map(|(key, shape)| Field::new(key, shape.stored(), true)).collect(),
            ),
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Text(Some(dates)) => dates
                .kind(None, &Conventions::new(None, None, false, &[]))
                .unwrap_or(Kind::Text)
                .data_type(),
            Self::Null => DataType::Null,
            other => other.stored(),
        }
    }
}

/// Widens a shape by a value as that is parsed, without building the value.
struct Observer<'a> {
    shape: &'a mut Shape,
    key: &'a str,
    line: &'a str,
}

impl Observer<'_> {
    #[inline]
    fn saw<E: de::Error>(&mut self, shape: Shape) -> Result<(), E> {
        if matches!((&*self.shape, &shape), (Shape::Number(known), Shape::Number(size)) if size <= known)
        {
            return Ok(());
        }
        self.shape
            .merge(shape)
            .map_err(|cause| E::custom(format!("`{}`: {cause}", self.key.escape_debug())))
    }
}

impl<'de> DeserializeSeed<'de> for Observer<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Observer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(mut self, _: bool) -> Result<(), E> {
        self.saw(Shape::Boolean)
    }

    fn visit_i64<E: de::Error>(mut self, _: i64) -> Result<(), E> {
        self.saw(Shape::Number(Size::Integer))
    }

    fn visit_u64<E: de::Error>(mut self, value: u64) -> Result<(), E> {
        self.saw(Shape::Number(if i64::try_from(value).is_ok() {
            Size::Integer
        } else {
            Size::Long
        }))
    }

    fn visit_f64<E: de::Error>(mut self, value: f64) -> Result<(), E> {
        // The parser hands over an integer past 64 bits as a float; only the text tells it from one.
        let mut words = self.line.split(|c: char| !c.is_ascii_digit() && !".eE".contains(c));
        let is_it = |word: &&str| {
            word.bytes().all(|byte| byte.is_ascii_digit()) && word.parse() == Ok(value.abs())
        };
        let digits = (value.abs() > 9e18).then(|| words.find(is_it)).flatten().map(str::len);
        self.saw(Shape::Number(
            digits
                .map_or(Size::Float, |digits| if digits > 38 { Size::TooLong } else { Size::Long }),
        ))
    }

    fn visit_str<E: de::Error>(mut self, value: &str) -> Result<(), E> {
        if matches!(self.shape, Shape::Text(None)) {
            return Ok(());
        }
        let is_iso = match value.as_bytes() {
            [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] => {
                time.is_empty() || string_to_datetime(&chrono::Utc, value).is_ok()
            }
            _ => false,
        };
        let mut dates = Evidence::default();
        if is_iso {
            dates.observe(value, None);
        }
        self.saw(Shape::Text(is_iso.then_some(dates)))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.saw(Shape::List(Box::new(Shape::Null)))?;
        if let Shape::List(shape) = self.shape {
            while items
                .next_element_seed(Observer { shape, key: self.key, line: self.line })?
                .is_some()
            {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        if !matches!(self.shape, Shape::Object(_)) {
            self.saw(Shape::Object(IndexMap::new()))?;
        }
        if let Shape::Object(members) = self.shape {
            let mut next = 0;
            while let Some(Key(key)) = entries.next_key()? {
                // Keys mostly come in the same order on every line.
                let at = Some(next)
                    .filter(|at| members.get_index(*at).is_some_and(|(known, _)| *known == key))
                    .or_else(|| members.get_index_of(&*key))
                    .unwrap_or_else(|| members.insert_full(key.to_string(), Shape::Null).0);
                let shape = &mut members[at];
                entries.next_value_seed(Observer { shape, key: &key, line: self.line })?;
                next = at + 1;
            }
        }
        Ok(())
    }
}

/// It is copied only if it has an escape.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
