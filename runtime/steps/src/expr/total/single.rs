//! The sum of one group, or of a window's frame.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, GroupsAccumulator};

use super::super::frames::Figure;
use super::{Tally, Totals};

/// Values in the type that they are added in.
enum Numbers {
    Whole(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>),
}

impl Figure for Totals {
    type Summary = Tally;

    fn of_row(&self, values: &[ArrayRef]) -> Result<impl Fn(usize) -> Tally + use<>> {
        let values = cast(&values[0], &self.worked)?;
        let numbers = match self.worked {
            DataType::Int64 => Numbers::Whole(values.as_primitive::<Int64Type>().values().clone()),
            DataType::Float64 => {
                Numbers::Float(values.as_primitive::<Float64Type>().values().clone())
            }
            _ => Numbers::Decimal(values.as_primitive::<Decimal128Type>().values().clone()),
        };
        let nulls = values.nulls().cloned();
        Ok(move |row| match &numbers {
            _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Tally::default(),
            Numbers::Whole(all) => Tally::new(1, all[row].into()),
            Numbers::Float(all) => Tally::new(1, all[row].to_bits().into()),
            Numbers::Decimal(all) => Tally::new(1, all[row]),
        })
    }

    #[inline]
    fn merge(&self, mut all: Tally, more: Tally) -> Tally {
        all.count += more.count;
        if matches!(self.worked, DataType::Float64) {
            let (sum, lost) = more.floats();
            all.add_float(sum, lost);
        } else {
            all.overflowed |= all.add_exact(more.total) | more.overflowed;
        }
        all
    }

    fn results(&self, tallies: &[Tally]) -> Result<ArrayRef> {
        self.finish(tallies)
    }
}

/// Totals of one group.
#[derive(Debug)]
pub(super) struct Single(pub Totals);

impl Accumulator for Single {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.finish(&self.0.groups)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Tally { count, total, .. } = self.0.groups[0];
        Ok(vec![count.into(), ScalarValue::Decimal128(Some(total), 38, 10)])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
