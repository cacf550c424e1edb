//! `+ - * / %` on numbers. Integers are worked in 64 bits and decimals exactly, and either fails
//! on overflow; `/` is true division; dividing by zero gives null.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use sheaf_compiler::types;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

const SYMBOLS: [(Op, char, BinaryOperator); 5] = [
    (Op::Add, '+', BinaryOperator::Plus),
    (Op::Subtract, '-', BinaryOperator::Minus),
    (Op::Multiply, '*', BinaryOperator::Multiply),
    (Op::Divide, '/', BinaryOperator::Divide),
    (Op::Remainder, '%', BinaryOperator::Modulo),
];

pub(super) const MAX_DIGITS: u8 = 38;
const INTEGER_DIGITS: u8 = 19;

impl Op {
    pub fn of(sql: &BinaryOperator) -> Option<Op> {
        SYMBOLS.iter().find(|(.., other)| other == sql).map(|(op, ..)| *op)
    }

    fn symbol(self) -> char {
        SYMBOLS[self as usize].1
    }
}

/// Folds its arguments from the left, with an operator between each two.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Arithmetic {
    ops: Vec<Op>,
    name: String,
    signature: Signature,
}

impl Arithmetic {
    const PREFIX: &str = "arithmetic ";

    fn function(ops: Vec<Op>) -> ScalarUDF {
        let signature = Signature::any(ops.len() + 1, Volatility::Immutable);
        ScalarUDF::new_from_impl(Self { name: Self::name_of(&ops), ops, signature })
    }

    pub fn call(left: Expr, op: Op, right: Expr) -> Expr {
        Self::function(vec![op]).call(vec![left, right])
    }

    pub fn name_of(ops: &[Op]) -> String {
        Self::PREFIX.chars().chain(ops.iter().map(|op| op.symbol())).collect()
    }

    pub fn named(name: &str) -> Option<Arc<ScalarUDF>> {
        let op = |symbol| SYMBOLS.iter().find(|(_, other, _)| *other == symbol).map(|(op, ..)| *op);
        let ops = name.strip_prefix(Self::PREFIX)?.chars().map(op).collect::<Option<_>>()?;
        Some(Arc::new(Self::function(ops)))
    }

    pub fn is(function: &ScalarUDF) -> bool {
        function.name().starts_with(Self::PREFIX)
    }
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let mut name = String::new();
        for (at, arg) in args.iter().enumerate() {
            if let Some(op) = self.ops.get(at.wrapping_sub(1)) {
                write!(name, " {} ", op.symbol())?;
            }
            match arg {
                Expr::ScalarFunction(call) if Self::is(&call.func) => {
                    write!(name, "({})", arg.schema_name())?;
                }
                _ => write!(name, "{}", arg.schema_name())?,
            }
        }
        Ok(name)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let mut steps = self.ops.iter().zip(&types[1..]);
        steps.try_fold(types[0].clone(), |left, (op, right)| result_type(&left, *op, right))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut steps = self.ops.iter().zip(&call.args[1..]);
        steps.try_fold(call.args[0].clone(), |left, (op, right)| apply(&left, *op, right))
    }
}

/// The digits and scale of a type that is worked exactly.
pub(super) fn exact(of: &DataType) -> Option<(u8, u8)> {
    use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
    match *of {
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            Some((p, u8::try_from(s).ok()?)).filter(|_| p <= MAX_DIGITS)
        }
        DataType::UInt64 => Some((INTEGER_DIGITS + 1, 0)),
        _ => (of.is_integer() || of.is_null()).then_some((INTEGER_DIGITS, 0)),
    }
}

/// The digits that any result fits in, and its scale.
fn result_digits((p1, s1): (u8, u8), op: Op, (p2, s2): (u8, u8)) -> (u8, u8) {
    match op {
        Op::Multiply => (p1 + p2, s1 + s2),
        _ => ((p1 - s1).max(p2 - s2) + s1.max(s2) + 1, s1.max(s2)),
    }
}

fn result_type(left: &DataType, op: Op, right: &DataType) -> Result<DataType> {
    if let Some(odd) = [left, right].into_iter().find(|of| !of.is_numeric() && !of.is_null()) {
        let help = match odd {
            DataType::Boolean => "`cast(x as int)` makes 1 and 0 of them",
            _ if types::is_text(odd) => "`cast(x as double)` reads a number, and `||` joins text",
            _ => "apply it to columns of numbers",
        };
        let (symbol, found) = (op.symbol(), types::describe(odd));
        return plan_err!("`{symbol}` needs numbers, not {found}\nhelp: {help}");
    }
    let Some((a, b)) = exact(left).zip(exact(right)).filter(|_| op != Op::Divide) else {
        return Ok(DataType::Float64);
    };
    Ok(match result_digits(a, op, b) {
        _ if !left.is_decimal() && !right.is_decimal() => DataType::Int64,
        (_, scale) if scale > MAX_DIGITS => DataType::Float64,
        (digits, scale) => DataType::Decimal128(digits.min(MAX_DIGITS), scale as i8),
    })
}

/// An operand in the type that it is worked in. A constant has one value.
struct Side<T: ArrowPrimitiveType> {
    values: PrimitiveArray<T>,
    is_constant: bool,
}

impl<T: ArrowPrimitiveType> Side<T> {
    fn new(value: &ColumnarValue, to: &DataType) -> Result<Self> {
        let (array, is_constant) = match value {
            ColumnarValue::Array(array) => (array.clone(), false),
            ColumnarValue::Scalar(scalar) => (scalar.to_array()?, true),
        };
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        let values = cast_with_options(&array, to, &strictly)?.as_primitive().clone();
        Ok(Self { values, is_constant })
    }

    fn at(&self, row: usize) -> T::Native {
        self.values.value(if self.is_constant { 0 } else { row })
    }
}

/// `work` gives a value and whether it overflowed. It is also run on the junk behind nulls.
fn combine<T: ArrowPrimitiveType>(
    (left, op, right): (&Side<T>, Op, &Side<T>),
    to: &DataType,
    work: impl Fn(T::Native, T::Native) -> (T::Native, bool),
) -> Result<ArrayRef> {
    let rows = if left.is_constant { right.values.len() } else { left.values.len() };
    if [left, right].iter().any(|side| side.is_constant && side.values.is_null(0)) {
        return Ok(new_null_array(to, rows));
    }
    let [a, b] = [left, right].map(|side| side.values.nulls().filter(|_| !side.is_constant));
    let mut nulls = NullBuffer::union(a, b);
    let (a, b, zero) = (left.values.values(), right.values.values(), T::Native::default());
    if matches!(op, Op::Divide | Op::Remainder) && b.contains(&zero) {
        let divisible = BooleanBuffer::collect_bool(rows, |row| right.at(row) != zero);
        nulls = NullBuffer::union(nulls.as_ref(), Some(&divisible.into()));
    }
    let mut overflowed = false;
    let mut one = |a, b| {
        let (value, overflow) = work(a, b);
        overflowed |= overflow;
        value
    };
    let values: Vec<T::Native> = match (left.is_constant, right.is_constant) {
        (true, false) => std::iter::repeat(a[0]).zip(b).map(|(a, b)| one(a, *b)).collect(),
        (false, true) => a.iter().zip(std::iter::repeat(b[0])).map(|(a, b)| one(*a, b)).collect(),
        _ => a.iter().zip(b).map(|(a, b)| one(*a, *b)).collect(),
    };
    let fails = |row: &usize| {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row))
            && work(left.at(*row), right.at(*row)).1
    };
    if overflowed && let Some(row) = (0..rows).find(fails) {
        let [a, b] = [left, right].map(|side| {
            let row = if side.is_constant { 0 } else { row };
            arrow::util::display::array_value_to_string(&side.values, row).unwrap_or_default()
        });
        let room = if to.is_decimal() { "38 digits" } else { "a 64-bit integer" };
        return exec_err!("overflow: {a} {} {b} does not fit in {room}", op.symbol());
    }
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(to.clone())))
}

fn apply(left: &ColumnarValue, op: Op, right: &ColumnarValue) -> Result<ColumnarValue> {
    let to = &result_type(&left.data_type(), op, &right.data_type())?;
    let array = match to {
        DataType::Float64 => {
            let sum = (&Side::<Float64Type>::new(left, to)?, op, &Side::new(right, to)?);
            match op {
                Op::Add => combine(sum, to, |a, b| (a + b, false)),
                Op::Subtract => combine(sum, to, |a, b| (a - b, false)),
                Op::Multiply => combine(sum, to, |a, b| (a * b, false)),
                Op::Divide => combine(sum, to, |a, b| (a / b, false)),
                Op::Remainder => combine(sum, to, |a, b| (a % b, false)),
            }
        }
        DataType::Int64 => {
            let sum = (&Side::<Int64Type>::new(left, to)?, op, &Side::new(right, to)?);
            match op {
                Op::Add => combine(sum, to, i64::overflowing_add),
                Op::Subtract => combine(sum, to, i64::overflowing_sub),
                Op::Multiply => combine(sum, to, i64::overflowing_mul),
                _ => combine(sum, to, |a, b| (a.checked_rem(b).unwrap_or(0), false)),
            }
        }
        _ => decimals(left, op, right, to),
    }?;
    Ok(match (left, right) {
        (ColumnarValue::Scalar(_), ColumnarValue::Scalar(_)) => {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
        }
        _ => ColumnarValue::Array(array),
    })
}

fn decimals(
    left: &ColumnarValue,
    op: Op,
    right: &ColumnarValue,
    to: &DataType,
) -> Result<ArrayRef> {
    let [a, b] = [left, right].map(|side| exact(&side.data_type()).unwrap_or_default());
    let (digits, scale) = result_digits(a, op, b);
    let side = |value, (own_digits, own_scale): (u8, u8)| {
        let scale = if op == Op::Multiply { own_scale } else { scale };
        let digits = (own_digits + scale - own_scale).min(MAX_DIGITS);
        Side::<Decimal128Type>::new(value, &DataType::Decimal128(digits, scale as i8))
    };
    let sum = (&side(left, a)?, op, &side(right, b)?);
    let fitted = |(value, overflow): (i128, bool)| (value, overflow || !fits_digits(value));
    match (op, digits <= MAX_DIGITS) {
        (Op::Add, true) => combine(sum, to, |a, b| (a.wrapping_add(b), false)),
        (Op::Subtract, true) => combine(sum, to, |a, b| (a.wrapping_sub(b), false)),
        (Op::Multiply, true) => combine(sum, to, |a, b| (a.wrapping_mul(b), false)),
        (Op::Add, _) => combine(sum, to, |a, b| fitted(a.overflowing_add(b))),
        (Op::Subtract, _) => combine(sum, to, |a, b| fitted(a.overflowing_sub(b))),
        (Op::Multiply, _) => combine(sum, to, |a, b| fitted(a.overflowing_mul(b))),
        _ => combine(sum, to, |a, b| (a.checked_rem(b).unwrap_or(0), false)),
    }
}

pub(super) fn fits_digits(value: i128) -> bool {
    value.unsigned_abs() < 10u128.pow(MAX_DIGITS as u32)
}
