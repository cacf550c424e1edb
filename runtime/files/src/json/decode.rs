//! Turns values whose shape is known into Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder,
    ListArray, NullArray, NullBufferBuilder, StringViewBuilder, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;
use jiter::{NumberAny, NumberInt, Peek};

use super::cursor::{Cursor, Members, Stepped, Stop};

/// The columns that some objects' keys make.
pub(super) struct Objects {
    /// A key that is not asked for has none.
    members: Members<Option<Member>>,
    rows: usize,
}

struct Member {
    values: Builder,
    /// The objects that `values` has a value for.
    rows: usize,
    /// Of a key that an object repeats, the last value counts. These are the others' places.
    replaced: Vec<usize>,
}

enum Builder {
    Null(usize),
    Boolean(BooleanBuilder),
    Integer(Int64Builder),
    Long(Decimal128Builder),
    Float(Float64Builder),
    Text(StringViewBuilder),
    List { field: FieldRef, items: Box<Builder>, lengths: Vec<usize>, valid: NullBufferBuilder },
    Object { fields: Fields, objects: Box<Objects>, valid: NullBufferBuilder },
}

impl Objects {
    pub fn new(fields: &Fields, capacity: usize) -> Self {
        let member = |field: &FieldRef| {
            let values = Builder::new(field.data_type(), capacity);
            (field.name().clone(), Some(Member { values, rows: 0, replaced: Vec::new() }))
        };
        Self { members: fields.iter().map(member).collect(), rows: 0 }
    }

    /// Takes the object that is next.
    pub fn append(&mut self, cursor: &mut Cursor) -> Stepped<()> {
        let row = self.rows;
        self.rows += 1;
        cursor.peek()?;
        self.members.walk(cursor, |_, member, cursor| {
            let peek = cursor.peek()?;
            let Some(member) = member else { return cursor.spelling(peek).map(drop) };
            if member.rows > row {
                member.replaced.push(row + member.replaced.len());
            } else if member.rows < row {
                member.values.append_nulls(row - member.rows);
            }
            member.rows = row + 1;
            member.values.append(peek, cursor)
        })
    }

    /// An array for each field.
    pub fn finish(self) -> Result<Vec<ArrayRef>, ArrowError> {
        let column = |Member { mut values, rows, replaced }| {
            values.append_nulls(self.rows - rows);
            let all = values.finish()?;
            if replaced.is_empty() {
                return Ok(all);
            }
            let counts = (0..all.len()).map(|at| Some(replaced.binary_search(&at).is_err()));
            filter(&all, &BooleanArray::from_iter(counts))
        };
        self.members.by_key.into_values().flatten().map(column).collect()
    }
}

impl Builder {
    fn new(stored: &DataType, capacity: usize) -> Self {
        let valid = NullBufferBuilder::new(capacity);
        match stored {
            DataType::Null => Self::Null(0),
            DataType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(capacity)),
            DataType::Int64 => Self::Integer(Int64Builder::with_capacity(capacity)),
            DataType::Decimal128(..) => Self::Long(
                Decimal128Builder::with_capacity(capacity).with_data_type(stored.clone()),
            ),
            DataType::Float64 => Self::Float(Float64Builder::with_capacity(capacity)),
            DataType::List(field) => Self::List {
                items: Box::new(Self::new(field.data_type(), capacity)),
                field: field.clone(),
                lengths: Vec::with_capacity(capacity),
                valid,
            },
            DataType::Struct(fields) => {
                let objects = Box::new(Objects::new(fields, capacity));
                Self::Object { fields: fields.clone(), objects, valid }
            }
            _ => Self::Text(StringViewBuilder::with_capacity(capacity)),
        }
    }

    #[inline(always)]
    fn append(&mut self, peek: Peek, cursor: &mut Cursor) -> Stepped<()> {
        match (self, peek) {
            (Self::Integer(values), _) if peek.is_num() => {
                match cursor.step(|json| json.known_number(peek))? {
                    NumberAny::Int(NumberInt::Int(value)) => values.append_value(value),
                    _ => return Err(misfit()),
                }
            }
            (Self::Float(values), _) if peek.is_num() => {
                values.append_value(cursor.step(|json| json.known_float(peek))?);
            }
            (Self::Text(values), Peek::String) => {
                cursor.step(|json| json.known_str().map(|text| values.append_value(text)))?;
            }
            (builder, _) => builder.append_rarer(peek, cursor)?,
        }
        Ok(())
    }

    fn append_rarer(&mut self, peek: Peek, cursor: &mut Cursor) -> Stepped<()> {
        let mut word = || std::str::from_utf8(cursor.spelling(peek)?).map_err(|_| misfit());
        match (self, peek) {
            (builder, Peek::Null) => word().map(|_| builder.append_nulls(1))?,
            (Self::Boolean(values), _) => {
                values.append_value(word()?.parse().map_err(|_| misfit())?)
            }
            (Self::Long(values), _) => values.append_value(word()?.parse().map_err(|_| misfit())?),
            (Self::Text(values), _) => values.append_value(word()?),
            (Self::List { items, lengths, valid, .. }, Peek::Array) => {
                let mut length = 0;
                cursor.items(|cursor| {
                    length += 1;
                    items.append(cursor.peek()?, cursor)
                })?;
                lengths.push(length);
                valid.append_non_null();
            }
            (Self::Object { objects, valid, .. }, Peek::Object) => {
                objects.append(cursor)?;
                valid.append_non_null();
            }
            _ => return Err(misfit()),
        }
        Ok(())
    }

    fn append_nulls(&mut self, count: usize) {
        match self {
            _ if count == 0 => {}
            Self::Null(length) => *length += count,
            Self::Boolean(values) => values.append_nulls(count),
            Self::Integer(values) => values.append_nulls(count),
            Self::Long(values) => values.append_nulls(count),
            Self::Float(values) => values.append_nulls(count),
            Self::Text(values) => (0..count).for_each(|_| values.append_null()),
            Self::List { lengths, valid, .. } => {
                lengths.resize(lengths.len() + count, 0);
                valid.append_n_nulls(count);
            }
            Self::Object { objects, valid, .. } => {
                objects.rows += count;
                valid.append_n_nulls(count);
            }
        }
    }

    fn finish(self) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Self::Null(length) => Arc::new(NullArray::new(length)),
            Self::Boolean(mut values) => Arc::new(values.finish()),
            Self::Integer(mut values) => Arc::new(values.finish()),
            Self::Long(mut values) => Arc::new(values.finish()),
            Self::Float(mut values) => Arc::new(values.finish()),
            Self::Text(mut values) => Arc::new(values.finish()),
            Self::List { field, items, lengths, mut valid } => {
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(ListArray::try_new(field, offsets, items.finish()?, valid.finish())?)
            }
            Self::Object { fields, objects, mut valid } => {
                let (rows, members) = (objects.rows, objects.finish()?);
                Arc::new(StructArray::try_new_with_length(fields, members, valid.finish(), rows)?)
            }
        })
    }
}

fn misfit() -> Box<Stop> {
    Box::new(Stop::Other("a value is not of the type that was found for its column".into()))
}
