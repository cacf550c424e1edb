//! `sum` and `avg`. Integers and decimals are added exactly, and fail on overflow. Floats are added
//! in twice their precision, so the order of the rows almost never changes a digit.

mod single;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, Decimal128Array, Float64Array,
    Int64Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};
use sheaf_compiler::types;

use self::single::Single;
use super::arithmetic::{MAX_DIGITS, exact, fits_digits};
use super::frames::{Figure, Queue};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Total {
    is_mean: bool,
    signature: Signature,
}

impl Total {
    /// `name` is `sum` or `avg`.
    pub fn new(name: &str) -> Self {
        Self { is_mean: name == "avg", signature: Signature::any(1, Volatility::Immutable) }
    }

    pub(super) fn named(name: &str) -> Option<Arc<AggregateUDF>> {
        let function = || Arc::new(AggregateUDF::new_from_impl(Self::new(name)));
        matches!(name, "sum" | "avg").then(function)
    }

    /// See [`Figure::of_frames`].
    pub fn of_frames(&self, values: &[ArrayRef], frames: &[Range<usize>]) -> Result<ArrayRef> {
        self.totals(values[0].data_type())?.of_frames(values, frames)
    }

    fn totals(&self, input: &DataType) -> Result<Totals> {
        let (worked, output) =
            (self.worked_in(input)?, self.return_type(std::slice::from_ref(input))?);
        Ok(Totals { is_mean: self.is_mean, worked, output, groups: Vec::new() })
    }

    fn worked_in(&self, input: &DataType) -> Result<DataType> {
        match (input, exact(input)) {
            (DataType::Decimal128(..), Some(_)) => Ok(input.clone()),
            (_, Some((digits, scale))) if input.is_decimal() || *input == DataType::UInt64 => {
                Ok(DataType::Decimal128(digits, scale as i8))
            }
            (DataType::Boolean | DataType::Duration(_), _) | (_, Some(_)) => Ok(DataType::Int64),
            _ if input.is_numeric() => Ok(DataType::Float64),
            _ => plan_err!(
                "`{}` needs numbers, not {}\nhelp: `cast(x as double)` reads a number from text",
                self.name(),
                types::describe(input)
            ),
        }
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        if self.is_mean { "avg" } else { "sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, inputs: &[DataType]) -> Result<DataType> {
        Ok(match self.worked_in(&inputs[0])? {
            _ if matches!(inputs[0], DataType::Duration(_)) => inputs[0].clone(),
            _ if self.is_mean => DataType::Float64,
            DataType::Decimal128(_, scale) => DataType::Decimal128(MAX_DIGITS, scale),
            other => other,
        })
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let parts = [("count", DataType::Int64), ("total", DataType::Decimal128(38, 10))];
        let field = |(part, of)| Arc::new(Field::new(format!("{}[{part}]", args.name), of, true));
        Ok(parts.map(field).into())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let totals = self.totals(args.expr_fields[0].data_type())?;
        Ok(Box::new(Single(Totals { groups: vec![Tally::default()], ..totals })))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Queue::new(self.totals(args.expr_fields[0].data_type())?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.totals(args.expr_fields[0].data_type())?))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// One group's sum. For floats, `total` holds the bits of two: the sum, and what rounding left out.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    count: i64,
    total: i128,
    /// Only a frame's can be: a group's sum fails at once.
    overflowed: bool,
}

impl Tally {
    fn new(count: i64, total: i128) -> Self {
        Self { count, total, overflowed: false }
    }

    fn floats(self) -> (f64, f64) {
        (f64::from_bits(self.total as u64), f64::from_bits((self.total >> 64) as u64))
    }

    /// Knuth's two-sum.
    fn add_float(&mut self, value: f64, lost_before: f64) {
        let (old, lost) = self.floats();
        let sum = old + value;
        let seen = sum - old;
        let lost = lost + lost_before + ((old - (sum - seen)) + (value - seen));
        self.total = i128::from(sum.to_bits()) | i128::from(lost.to_bits()) << 64;
    }

    /// True on overflow.
    fn add_exact(&mut self, value: i128) -> bool {
        let overflowed;
        (self.total, overflowed) = self.total.overflowing_add(value);
        overflowed
    }
}

#[derive(Clone, Debug)]
struct Totals {
    is_mean: bool,
    worked: DataType,
    output: DataType,
    groups: Vec<Tally>,
}

fn overflow<T>(room: &str) -> Result<T> {
    exec_err!("overflow: a sum does not fit in {room}")
}

impl Totals {
    fn add<T: ArrowPrimitiveType>(
        &mut self,
        values: &ArrayRef,
        (groups, wanted): (&[usize], Option<NullBuffer>),
        add: impl Fn(&mut Tally, T::Native) -> bool,
    ) -> Result<()> {
        let values = values.as_primitive::<T>().values();
        let (tallies, mut overflowed) = (self.groups.as_mut_slice(), false);
        let mut one = |group: usize, value| {
            tallies[group].count += 1;
            overflowed |= add(&mut tallies[group], value);
        };
        match wanted {
            None => groups.iter().zip(values).for_each(|(group, value)| one(*group, *value)),
            Some(wanted) => wanted.valid_indices().for_each(|row| one(groups[row], values[row])),
        }
        if overflowed { overflow("38 digits") } else { Ok(()) }
    }

    fn float(&self, tally: Tally) -> f64 {
        let divisor = if self.is_mean { tally.count as f64 } else { 1.0 };
        match (&self.worked, tally.floats()) {
            (DataType::Float64, (sum, lost)) if sum.is_finite() => (sum + lost) / divisor,
            (DataType::Float64, (sum, _)) if sum.is_nan() => f64::NAN,
            (DataType::Float64, (sum, _)) => sum,
            (DataType::Decimal128(_, scale), _) => {
                tally.total as f64 / (10f64.powi(i32::from(*scale)) * divisor)
            }
            _ => tally.total as f64 / divisor,
        }
    }

    fn finish(&self, tallies: &[Tally]) -> Result<ArrayRef> {
        let each = || tallies.iter().map(|tally| (tally.count > 0).then_some(*tally));
        match self.output {
            _ if tallies.iter().any(|tally| tally.overflowed) => overflow("38 digits"),
            DataType::Float64 => {
                let floats = each().map(|tally| tally.map(|tally| self.float(tally)));
                Ok(Arc::new(floats.collect::<Float64Array>()))
            }
            DataType::Decimal128(..) if tallies.iter().all(|tally| fits_digits(tally.total)) => {
                let totals: Decimal128Array = each().map(|tally| Some(tally?.total)).collect();
                Ok(Arc::new(totals.with_data_type(self.output.clone())))
            }
            DataType::Decimal128(..) => overflow("38 digits"),
            _ => {
                let narrow = |tally: Tally| {
                    let divisor = if self.is_mean { tally.count } else { 1 };
                    let total = i64::try_from(tally.total / i128::from(divisor));
                    total.or_else(|_| overflow("a 64-bit integer"))
                };
                let totals = each().map(|tally| tally.map(narrow).transpose());
                Ok(cast(&totals.collect::<Result<Int64Array>>()?, &self.output)?)
            }
        }
    }
}

/// The rows that have a value and pass the filter.
pub(super) fn wanted_rows(values: &ArrayRef, filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    let Some(filter) = filter else { return values.nulls().cloned() };
    let known = NullBuffer::union(values.nulls(), filter.nulls());
    NullBuffer::union(known.as_ref(), Some(&filter.values().clone().into()))
}

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.groups.resize(count, Tally::default());
        let values = match values[0].data_type() {
            same if *same == self.worked => values[0].clone(),
            _ => cast(&values[0], &self.worked)?,
        };
        let rows = (groups, wanted_rows(&values, filter));
        match self.worked {
            DataType::Float64 => self.add::<Float64Type>(&values, rows, |tally, value| {
                tally.add_float(value, 0.0);
                false
            }),
            DataType::Int64 => {
                self.add::<Int64Type>(&values, rows, |tally, value| tally.add_exact(value.into()))
            }
            _ => self.add::<Decimal128Type>(&values, rows, Tally::add_exact),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.groups.resize(count, Tally::default());
        let counts = states[0].as_primitive::<Int64Type>().values();
        let totals = states[1].as_primitive::<Decimal128Type>().values();
        for ((group, &count), &total) in groups.iter().zip(counts).zip(totals) {
            self.groups[*group] = self.merge(self.groups[*group], Tally::new(count, total));
            if self.groups[*group].overflowed {
                return overflow("38 digits");
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let tallies = emit.take_needed(&mut self.groups);
        self.finish(&tallies)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let tallies = emit.take_needed(&mut self.groups);
        let counts = Int64Array::from_iter_values(tallies.iter().map(|tally| tally.count));
        let totals = Decimal128Array::from_iter_values(tallies.iter().map(|tally| tally.total));
        Ok(vec![Arc::new(counts), Arc::new(totals)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (worked, output) = (self.worked.clone(), self.output.clone());
        let mut each = Totals { is_mean: self.is_mean, worked, output, groups: Vec::new() };
        let rows: Vec<usize> = (0..values[0].len()).collect();
        each.update_batch(values, &rows, filter, rows.len())?;
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Tally>()
    }
}
