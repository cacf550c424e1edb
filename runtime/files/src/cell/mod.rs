//! What the text of a cell means: its possible readings, and the one that suits its whole column.

mod evidence;
mod moment;
mod number;

use arrow::datatypes::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

pub(crate) use evidence::{Conventions, Evidence, Family};
pub(crate) use moment::{DateOrder, Moment};
pub(crate) use number::{Mark, Number, Short};

/// How the cells of a column are read.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// No cell has a value, so the column goes with any type.
    Empty,
    Text,
    Boolean,
    Integer(Mark),
    /// Integers past 64 bits.
    Long(Mark),
    Float(Mark),
    Date(Option<DateOrder>),
    Timestamp {
        order: Option<DateOrder>,
        nanos: bool,
        zoned: bool,
    },
}

impl Kind {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Empty => DataType::Null,
            Self::Text => DataType::Utf8View,
            Self::Boolean => DataType::Boolean,
            Self::Integer(_) => DataType::Int64,
            Self::Long(_) => DataType::Decimal128(38, 0),
            Self::Float(_) => DataType::Float64,
            Self::Date(_) => DataType::Date32,
            Self::Timestamp { nanos, zoned, .. } => {
                let unit = if nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, zoned.then(|| "UTC".into()))
            }
        }
    }

    /// What a cell must be, for messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Text => "text",
            Self::Boolean => "true or false",
            Self::Integer(_) | Self::Long(_) => "a 64-bit integer",
            Self::Float(_) => "a number",
            Self::Date(_) => "a date",
            Self::Timestamp { nanos: false, .. } => "a timestamp",
            Self::Timestamp { nanos: true, .. } => {
                "a timestamp from 1678 to 2261, as it must be in a column with nanoseconds"
            }
        }
    }
}

/// A type that the `types` option names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Declared {
    Text,
    Integer,
    Float,
    Boolean,
    Date,
    Timestamp,
}

impl Declared {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "text" | "string" | "str" => Self::Text,
            "integer" | "int" | "int64" => Self::Integer,
            "float" | "number" | "double" | "float64" => Self::Float,
            "boolean" | "bool" => Self::Boolean,
            "date" => Self::Date,
            "timestamp" | "datetime" => Self::Timestamp,
            _ => return None,
        })
    }
}

/// Whether a cell is one of the usual ways to write a missing value. These are null except in a text column.
pub(crate) fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 21] = [
        "NA", "N/A", "n.a.", "NaN", "-nan", "NaT", "<NA>", "null", "None", "\\N", "-", "--", "?",
        ".", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!",
    ];
    cell.len() <= 7 && WORDS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Whether a cell is one that the `null` option lists. A number is so with more zeros too, as
/// -999.0 is, but not with three after its mark, which may be a thousand.
#[inline]
pub(crate) fn is_listed(cell: &str, nulls: &[String]) -> bool {
    let is_zeros = |rest: &str| rest.bytes().all(|byte| byte == b'0');
    let pads = |null: &str, rest: &str| match rest.strip_prefix(['.', ',']) {
        Some(zeros) => null.parse::<i64>().is_ok() && zeros.len() != 3 && is_zeros(zeros),
        None => is_zeros(rest) && null.contains('.') && Number::parse(null, Mark::Point).is_some(),
    };
    let is_it = |null: &String| {
        cell.strip_prefix(null.as_str()).is_some_and(|rest| rest.is_empty() || pads(null, rest))
    };
    nulls.iter().any(is_it)
}

pub(crate) fn boolean(cell: &str) -> Option<bool> {
    [true, false]
        .into_iter()
        .find(|&value| cell.eq_ignore_ascii_case(if value { "true" } else { "false" }))
}
