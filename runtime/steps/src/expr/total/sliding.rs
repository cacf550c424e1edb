//! One group's sum, from which a window can also take rows out again.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, GroupsAccumulator};

use super::{Tally, Totals, overflow};

/// Values in the type that they are added in.
pub struct Worked<'a> {
    numbers: Numbers<'a>,
    nulls: Option<&'a NullBuffer>,
}

enum Numbers<'a> {
    Whole(&'a [i64]),
    Float(&'a [f64]),
    Decimal(&'a [i128]),
}

impl<'a> Worked<'a> {
    pub fn of(values: &'a ArrayRef) -> Self {
        let numbers = match values.data_type() {
            DataType::Int64 => Numbers::Whole(values.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Numbers::Float(values.as_primitive::<Float64Type>().values()),
            _ => Numbers::Decimal(values.as_primitive::<Decimal128Type>().values()),
        };
        Self { numbers, nulls: values.nulls() }
    }
}

#[derive(Debug, Default)]
pub struct Moving {
    finite: Tally,
    /// How many are infinity, minus infinity and NaN. Added in, they could never be taken out.
    unbounded: [i64; 3],
}

impl Moving {
    const UNBOUNDED: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

    /// Adds some rows, or with a `sign` of -1 takes them out.
    #[inline]
    pub fn shift(&mut self, values: &Worked, rows: Range<usize>, sign: i64) -> Result<()> {
        if let (Numbers::Float(all), None, 1) = (&values.numbers, values.nulls, sign) {
            let mut tally = self.finite;
            all[rows.clone()].iter().for_each(|value| tally.add_float(*value, 0.0));
            if tally.floats().0.is_finite() {
                self.finite = Tally { count: tally.count + rows.len() as i64, ..tally };
                return Ok(());
            }
        }
        let mut overflowed = false;
        for row in rows.filter(|row| values.nulls.is_none_or(|nulls| nulls.is_valid(*row))) {
            self.finite.count += sign;
            let mut add =
                |value: i128| overflowed |= self.finite.add_exact(value * i128::from(sign));
            match values.numbers {
                Numbers::Whole(all) => add(all[row].into()),
                Numbers::Decimal(all) => add(all[row]),
                Numbers::Float(all) if all[row].is_finite() => {
                    self.finite.add_float(all[row] * sign as f64, 0.0)
                }
                Numbers::Float(all) if all[row].is_nan() => self.unbounded[2] += sign,
                Numbers::Float(all) => self.unbounded[usize::from(all[row] < 0.0)] += sign,
            }
        }
        if overflowed { overflow("38 digits") } else { Ok(()) }
    }

    #[inline]
    pub(super) fn tally(&self) -> Tally {
        let mut tally = self.finite;
        let present = Self::UNBOUNDED.into_iter().zip(self.unbounded).filter(|(_, n)| *n > 0);
        present.for_each(|(value, _)| tally.add_float(value, 0.0));
        tally
    }
}

#[derive(Debug)]
pub(super) struct Sliding {
    pub totals: Totals,
    pub window: Moving,
}

impl Sliding {
    fn shift(&mut self, values: &ArrayRef, sign: i64) -> Result<()> {
        let values = cast(values, &self.totals.worked)?;
        self.window.shift(&Worked::of(&values), 0..values.len(), sign)
    }
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.shift(&values[0], 1)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.shift(&values[0], -1)
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.totals.groups = vec![self.window.finite];
        self.totals.merge_batch(states, &vec![0; states[0].len()], 1)?;
        self.window.finite = self.totals.groups[0];
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.totals.results(&[self.window.tally()])?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Tally { count, total } = self.window.tally();
        Ok(vec![count.into(), ScalarValue::Decimal128(Some(total), 38, 10)])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.totals.size()
    }
}
