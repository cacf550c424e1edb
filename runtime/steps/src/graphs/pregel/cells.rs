//! A value or a message for each vertex, changed in place so that a round touches only its own.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringViewArray};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Float64Type, Int64Type};

use super::Merge;
use crate::fail;
use crate::graphs::LONG;
use crate::operator::Result;

/// The arrays that it takes and gives are of the type that it was made for.
pub trait Cells: Sync {
    fn get(&self, vertices: &[u32]) -> ArrayRef;

    /// Adds to `changed` the vertices whose value this changes.
    fn set(&mut self, vertices: &[u32], values: &ArrayRef, changed: &mut Vec<u32>);

    /// A vertex's first message of a round replaces what it held.
    fn merge(&mut self, to: &[u32], messages: &ArrayRef, how: Merge, mail: &mut Mail)
    -> Result<()>;
}

/// The vertices that have had a message in this round.
pub struct Mail {
    has_some: Vec<bool>,
    vertices: Vec<u32>,
}

impl Mail {
    pub fn new(vertices: usize) -> Self {
        Self { has_some: vec![false; vertices], vertices: Vec::new() }
    }

    /// Ends the round, and gives them in order.
    pub fn take(&mut self) -> Vec<u32> {
        self.vertices.sort_unstable();
        self.vertices.iter().for_each(|vertex| self.has_some[*vertex as usize] = false);
        std::mem::take(&mut self.vertices)
    }
}

/// All null.
pub fn cells(of: &DataType, vertices: usize) -> Box<dyn Cells> {
    match of {
        DataType::Int64 => Box::new(vec![None::<i64>; vertices]),
        &LONG => Box::new(vec![None::<i128>; vertices]),
        DataType::Float64 => Box::new(vec![None::<f64>; vertices]),
        DataType::Boolean => Box::new(vec![None::<bool>; vertices]),
        _ => Box::new(vec![None::<String>; vertices]),
    }
}

trait Cell: Sized + Sync + PartialOrd + 'static {
    fn read(array: &ArrayRef) -> impl Iterator<Item = Option<Self>>;

    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;

    /// `None` on overflow. Only numbers are ever added.
    fn plus(&self, _other: &Self) -> Option<Self> {
        None
    }

    /// NaN comes last and equals itself, so a vertex that keeps it has not changed.
    fn compare(&self, other: &Self) -> Ordering {
        let is_nan = |cell: &Self| cell.partial_cmp(cell).is_none();
        self.partial_cmp(other).unwrap_or_else(|| is_nan(self).cmp(&is_nan(other)))
    }
}

macro_rules! numbers {
    ($($native:ty: $arrow:ty, $type:expr, $plus:expr;)*) => {$(
        impl Cell for $native {
            fn read(array: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
                array.as_primitive::<$arrow>().iter()
            }

            fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                let numbers: PrimitiveArray<$arrow> = cells.map(Option::<&Self>::copied).collect();
                Arc::new(numbers.with_data_type($type))
            }

            fn plus(&self, other: &Self) -> Option<Self> {
                $plus(*self, *other)
            }
        }
    )*};
}

numbers! {
    i64: Int64Type, DataType::Int64, i64::checked_add;
    i128: Decimal128Type, LONG, add_long;
    f64: Float64Type, DataType::Float64, |a, b| Some(a + b);
}

fn add_long(a: i128, b: i128) -> Option<i128> {
    let fits = |sum: &i128| {
        Decimal128Type::is_valid_decimal_precision(*sum, Decimal128Type::MAX_PRECISION)
    };
    a.checked_add(b).filter(fits)
}

impl Cell for bool {
    fn read(array: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        array.as_boolean().iter()
    }

    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(cells.map(Option::<&Self>::copied).collect::<BooleanArray>())
    }
}

impl Cell for String {
    fn read(array: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        array.as_string_view().iter().map(|text| text.map(String::from))
    }

    fn write<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
        Arc::new(cells.collect::<StringViewArray>())
    }
}

impl<T: Cell> Cells for Vec<Option<T>> {
    fn get(&self, vertices: &[u32]) -> ArrayRef {
        T::write(vertices.iter().map(|vertex| self[*vertex as usize].as_ref()))
    }

    fn set(&mut self, vertices: &[u32], values: &ArrayRef, changed: &mut Vec<u32>) {
        for (&vertex, value) in vertices.iter().zip(T::read(values)) {
            let cell = &mut self[vertex as usize];
            let is_same = match (&*cell, &value) {
                (Some(old), Some(new)) => old.compare(new).is_eq(),
                (old, new) => old.is_none() && new.is_none(),
            };
            if !is_same {
                *cell = value;
                changed.push(vertex);
            }
        }
    }

    fn merge(
        &mut self,
        to: &[u32],
        messages: &ArrayRef,
        how: Merge,
        mail: &mut Mail,
    ) -> Result<()> {
        for (&vertex, message) in to.iter().zip(T::read(messages)) {
            let Some(message) = message else { continue };
            let cell = &mut self[vertex as usize];
            let had_some = std::mem::replace(&mut mail.has_some[vertex as usize], true);
            match (cell.as_mut().filter(|_| had_some), how) {
                (None, _) => {
                    *cell = Some(message);
                    mail.vertices.push(vertex);
                }
                (Some(held), Merge::Sum) => match held.plus(&message) {
                    Some(sum) => *held = sum,
                    None => {
                        fail!("overflow: a sum of messages is too large for its type of integer")
                    }
                },
                (Some(held), Merge::Min) if message.compare(held).is_lt() => *held = message,
                (Some(held), Merge::Max) if message.compare(held).is_gt() => *held = message,
                _ => {}
            }
        }
        Ok(())
    }
}
