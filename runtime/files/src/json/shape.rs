//! Finds the type of each key's values.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Field};
use jiter::{Jiter, JiterError, NumberInt, Peek};

use super::cursor::{Cursor, Members, Stepped, Stop};
use crate::cell::{Conventions, Evidence, Kind};
use crate::libsvm::entry;

const MOST_DEPTH: usize = 128;

/// What the values in one place have been. Scalars of several kinds make text.
#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Null,
    Boolean,
    Number(Size),
    /// With the evidence for dates, while every string has been an ISO one.
    Text(Option<Evidence>),
    /// With whether every list has been a sparse vector.
    List(Box<Shape>, bool),
    Object(Box<Members<Shape>>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Size {
    Integer,
    Long,
    /// An integer of more than 38 digits.
    TooLong,
    Float,
}

impl Size {
    fn of(number: &[u8]) -> Self {
        let fits = || std::str::from_utf8(number).is_ok_and(|text| text.parse::<i64>().is_ok());
        match number.len() - usize::from(number[0] == b'-') {
            _ if number.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => Self::Float,
            ..19 => Self::Integer,
            19 if fits() => Self::Integer,
            19..=38 => Self::Long,
            _ => Self::TooLong,
        }
    }
}

impl Shape {
    pub fn merge(&mut self, other: Self) -> Result<(), String> {
        match (&mut *self, other) {
            (_, Self::Null) | (Self::Boolean, Self::Boolean) => {}
            (Self::Null, other) => *self = other,
            (Self::Number(size), Self::Number(other)) => *size = other.max(*size),
            (Self::Text(Some(dates)), Self::Text(Some(other))) => dates.merge(other),
            (Self::List(item, is_sparse), Self::List(other, is_too)) => {
                *is_sparse &= is_too;
                item.merge(*other)?;
            }
            (Self::Object(members), Self::Object(others)) => {
                for (key, other) in others.by_key {
                    let name = key.escape_debug().to_string();
                    let merged = members.by_key.entry(key).or_default().merge(other);
                    merged.map_err(|cause| format!("`{name}`: {cause}"))?;
                }
            }
            (Self::List(..) | Self::Object(_), _) | (_, Self::List(..) | Self::Object(_)) => {
                return Err("lists, objects and plain values cannot share a column".into());
            }
            _ => *self = Self::Text(None),
        }
        Ok(())
    }

    /// Widens the shape by the value that is next, which is in `depth` lists and objects.
    #[inline(always)]
    pub fn observe(&mut self, key: &str, cursor: &mut Cursor, depth: usize) -> Stepped<()> {
        let peek = cursor.peek()?;
        let found = match (peek, &mut *self) {
            (Peek::Array | Peek::Object, _) => return self.observe_nested(key, cursor, depth),
            (Peek::String, Self::Text(dates @ Some(_))) => {
                return cursor.step(|json| json.known_str().map(|text| observe_date(dates, text)));
            }
            (Peek::String, Self::Null) => {
                let mut dates = Some(Evidence::default());
                cursor.step(|json| json.known_str().map(|text| observe_date(&mut dates, text)))?;
                Self::Text(dates)
            }
            (_, known) => match (cursor.spelling(peek)?, peek, known) {
                (_, Peek::Null, _) | (_, _, Self::Text(None)) => return Ok(()),
                (_, Peek::String, _) => Self::Text(None),
                (_, Peek::True | Peek::False, _) => Self::Boolean,
                (_, _, Self::Number(Size::Float)) => return Ok(()),
                (number, _, Self::Number(size)) => {
                    *size = Size::of(number).max(*size);
                    return Ok(());
                }
                (number, ..) => Self::Number(Size::of(number)),
            },
        };
        self.widen(key, found)
    }

    fn observe_nested(&mut self, key: &str, cursor: &mut Cursor, depth: usize) -> Stepped<()> {
        if depth > MOST_DEPTH {
            let cause = format!("lists and objects are nested more than {MOST_DEPTH} deep");
            return Err(Box::new(Stop::Other(cause)));
        }
        let empty = match (cursor.peek()?, &mut *self) {
            (Peek::Array, Self::List(item, is_sparse)) => {
                *is_sparse = *is_sparse && matches!(is_sparse_vector(cursor.0), Ok(true));
                return cursor.items(|cursor| item.observe(key, cursor, depth + 1));
            }
            (Peek::Object, Self::Object(members)) => {
                return members
                    .walk(cursor, |key, own, cursor| own.observe(key, cursor, depth + 1));
            }
            (Peek::Array, _) => Self::List(Box::default(), depth == 1),
            _ => Self::Object(Box::new(Members::from_iter([]))),
        };
        self.widen(key, empty)?;
        self.observe_nested(key, cursor, depth)
    }

    fn widen(&mut self, key: &str, found: Self) -> Stepped<()> {
        let stop = |cause| Box::new(Stop::Other(format!("`{}`: {cause}", key.escape_debug())));
        self.merge(found).map_err(stop)
    }

    /// The type of the values as JSON holds them, where a date is text.
    pub fn stored(&self) -> DataType {
        match self {
            Self::Null | Self::Text(_) | Self::Number(Size::TooLong) => DataType::Utf8View,
            Self::Boolean => DataType::Boolean,
            Self::Number(Size::Integer) => DataType::Int64,
            Self::Number(Size::Long) => DataType::Decimal128(38, 0),
            Self::Number(Size::Float) => DataType::Float64,
            Self::List(item, _) => DataType::new_list(item.stored(), true),
            Self::Object(members) => {
                let field = |(key, shape): (&String, &Self)| Field::new(key, shape.stored(), true);
                DataType::Struct(members.by_key.iter().map(field).collect())
            }
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Text(Some(dates)) => dates
                .kind(None, &Conventions::new(None, None, false, &[]))
                .unwrap_or(Kind::Text)
                .data_type(),
            Self::Null => DataType::Null,
            Self::List(item, true) if matches!(**item, Self::Object(_)) => {
                DataType::new_list(DataType::Struct(entry()), true)
            }
            other => other.stored(),
        }
    }
}

/// Whether the list that comes first is `[{"index": 3, "value": 0.5}, ..]`, by rising index. A value
/// must be spelled as a float, so that no whole number is rounded.
fn is_sparse_vector(text: &[u8]) -> Result<bool, JiterError> {
    let (mut json, mut last) = (Jiter::new(text), -1);
    let mut next = json.next_array()?;
    while next.is_some() {
        if json.next_object()? != Some("index") {
            return Ok(false);
        }
        match json.next_int()? {
            NumberInt::Int(index) if last < index && index <= u32::MAX.into() => last = index,
            _ => return Ok(false),
        }
        if json.next_key()? != Some("value")
            || Size::of(json.next_number_bytes()?) != Size::Float
            || json.next_key()?.is_some()
        {
            return Ok(false);
        }
        next = json.array_step()?;
    }
    Ok(true)
}

fn observe_date(dates: &mut Option<Evidence>, text: &str) {
    let is_iso = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] => {
            time.is_empty() || string_to_datetime(&chrono::Utc, text).is_ok()
        }
        _ => false,
    };
    match dates {
        Some(dates) if is_iso => dates.observe(text, None),
        _ => *dates = None,
    }
}
