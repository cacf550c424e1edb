//! Where DataFusion would convert a type silently or badly, this converts it well or refuses.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast, lit};
use sheaf_compiler::types;

use super::arithmetic::{Arithmetic, MAX_DIGITS, Op};
use super::floats::Comparable;
use super::operands::unsign_operands;
use super::times;

/// The functions whose result is one of their arguments.
const CHOOSERS: &[&str] = &["coalesce", "nvl", "nullif", "greatest", "least"];

/// Other functions that take any value of their type.
const SAFE: &[&str] =
    &["lower", "upper", "btrim", "concat", "character_length", "starts_with", Comparable::NAME];

/// Runs before DataFusion's own type coercion.
pub fn strict(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_integer = |expr: &Expr| expr.get_type(schema).is_ok_and(|of| of.is_integer());
    expr.transform_up(|mut expr| {
        match &mut expr {
            Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
                compare(vec![&mut binary.left, &mut binary.right], schema)?;
            }
            Expr::Between(range) => {
                compare(vec![&mut range.expr, &mut range.low, &mut range.high], schema)?;
            }
            Expr::InList(test) => {
                compare([&mut *test.expr].into_iter().chain(&mut test.list).collect(), schema)?;
            }
            Expr::Case(case) => {
                let branches = case.when_then_expr.iter_mut();
                let (whens, thens): (Vec<_>, Vec<_>) =
                    branches.map(|(when, then)| (&mut **when, &mut **then)).unzip();
                if let Some(subject) = &mut case.expr {
                    compare([&mut **subject].into_iter().chain(whens).collect(), schema)?;
                }
                mix(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema)?;
            }
            Expr::ScalarFunction(call) if CHOOSERS.contains(&call.name()) => {
                mix(call.args.iter_mut().collect(), schema)?;
            }
            Expr::ScalarFunction(call) if call.name() == "abs" => {
                let integers = call.args.iter_mut().filter(|arg| is_integer(arg));
                integers.for_each(|arg| *arg = cast(std::mem::take(arg), DataType::Int64));
            }
            Expr::WindowFunction(call) if matches!(call.fun.name(), "lag" | "lead") => {
                shift(&mut call.params.args, schema)?;
            }
            Expr::Negative(inner) if is_integer(inner) => {
                expr = Arithmetic::call(lit(0i64), Op::Subtract, std::mem::take(inner));
            }
            _ => return Ok(unsign_operands(expr, schema)),
        }
        Ok(Transformed::yes(unsign_operands(expr, schema).data))
    })
}

pub(super) fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Gives each number that is compared with the first value that value's type, where that loses
/// nothing. The comparison is then exact, and the column is not converted.
fn compare(mut values: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    let subject = values.iter().find(|value| !matches!(value, Expr::Literal(..)));
    if let Some(Ok(to)) = subject.map(|subject| subject.get_type(schema))
        && to.is_numeric()
    {
        for value in &mut values {
            if let Expr::Literal(number, _) = value
                && number.data_type().is_numeric()
                && let Some(converted) = convert(number, &to)
            {
                *number = converted;
            }
        }
    }
    mix(values, schema)
}

/// Prepares the arguments of `lag` or `lead`. DataFusion would cut the default to the values' type.
fn shift(arguments: &mut [Expr], schema: &DFSchema) -> Result<()> {
    if arguments.iter().skip(1).any(Expr::any_column_refs) {
        return plan_err!(
            "the offset and the default of `lag` and `lead` are constants\nhelp: for a default \
             from a column, write `coalesce(lag(x) over (..), y)`"
        );
    }
    let [values, _, default] = arguments else { return Ok(()) };
    let of = values.get_type(schema)?;
    if default.as_literal().is_some_and(|default| {
        of.is_numeric() && default.data_type().is_numeric() && convert(default, &of).is_some()
    }) {
        return Ok(());
    }
    if of.is_integer() && default.get_type(schema)?.is_integer() {
        *values = cast(std::mem::take(values), DataType::Int64);
    }
    mix(vec![values, default], schema)
}

pub(super) fn convert(number: &ScalarValue, to: &DataType) -> Option<ScalarValue> {
    let converted = number.cast_to(to).ok()?;
    // A 32-bit column's 0.1 is what `0.1` is meant to equal, though it is another number.
    let is_meant = *to == DataType::Float32 && converted.to_string() == number.to_string();
    (is_meant || converted.cast_to(&number.data_type()).ok()? == *number).then_some(converted)
}

/// Prepares values that must have one type. Text does not mix with numbers, and decimals among
/// floats become floats.
fn mix(mut values: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    let found: Vec<DataType> =
        values.iter().map(|value| value.get_type(schema).unwrap_or(DataType::Null)).collect();
    if found.iter().any(types::is_text) && found.iter().any(DataType::is_numeric) {
        return plan_err!(
            "this mixes text with numbers\nhelp: write a number without quotes, and text in them; \
             `cast(x as double)` or `cast(x as text)` converts a column"
        );
    }
    times::mix(&mut values, &found)?;
    if found.iter().any(DataType::is_floating) {
        for (value, _) in values.into_iter().zip(&found).filter(|(_, of)| is_inexact_in_floats(of))
        {
            *value = cast(std::mem::take(value), DataType::Float64);
        }
    }
    Ok(())
}

/// Beside a float, DataFusion would turn both into decimals, or this into a 32-bit float.
fn is_inexact_in_floats(of: &DataType) -> bool {
    of.is_decimal() || of.is_integer()
}

/// Whether some row could make a coerced expression fail. It errs towards yes.
pub(super) fn may_fail(expr: &Expr, schema: &DFSchema) -> Result<bool> {
    expr.exists(|expr| {
        let is_safe = match expr {
            Expr::Column(_) | Expr::Literal(..) | Expr::Not(_) | Expr::Case(_) => true,
            Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Between(_) | Expr::InList(_) => true,
            Expr::IsTrue(_) | Expr::IsFalse(_) | Expr::IsNotTrue(_) | Expr::IsNotFalse(_) => true,
            Expr::BinaryExpr(binary) => is_comparison(binary.op) || binary.op.is_logic_operator(),
            Expr::Like(like) => !like.pattern.any_column_refs(),
            Expr::Cast(cast) => {
                let (from, to) = (cast.expr.get_type(schema)?, cast.field.data_type());
                matches!(*cast.expr, Expr::Literal(..))
                    || (from.is_numeric() && *to == DataType::Float64)
                    || (from.is_signed_integer() && *to == DataType::Int64)
            }
            Expr::ScalarFunction(call) => {
                let has_room = match expr.get_type(schema)? {
                    DataType::Decimal128(digits, _) => digits < MAX_DIGITS,
                    other => other == DataType::Float64,
                };
                let is_one_step = Arithmetic::is(&call.func) && call.args.len() == 2;
                (is_one_step && has_room) || [CHOOSERS, SAFE].concat().contains(&call.name())
            }
            _ => false,
        };
        Ok(!is_safe)
    })
}
