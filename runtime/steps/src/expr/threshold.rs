//! A column of numbers or dates against a constant: what a sweep of filters mostly varies.
//!
//! The column is turned into 64-bit keys with the same order, once for all the variants. Every
//! comparison is then a test of whether a key is in a range.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use sheaf_kernels::vectorized;

use super::floats::{self, Comparable};

/// True for keys from `low` to `high`, or for all others.
pub(super) struct Threshold {
    low: i64,
    high: i64,
    is_outside: bool,
}

impl Threshold {
    /// For a simplified expression, in which the constant has the column's type.
    pub fn of(expr: &Expr) -> Option<Self> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
        let (op, constant) = match (Comparable::inside(left), Comparable::inside(right)) {
            (Expr::Column(_), Expr::Literal(constant, _)) => (*op, constant),
            (Expr::Literal(constant, _), Expr::Column(_)) => (op.swap()?, constant),
            _ => return None,
        };
        let key = keys(&constant.to_array().ok().filter(|_| !constant.is_null())?)?[0];
        let (low, high, is_outside) = match op {
            Operator::Eq | Operator::NotEq => (key, key, op == Operator::NotEq),
            Operator::LtEq | Operator::Gt => (i64::MIN, key, op == Operator::Gt),
            Operator::GtEq | Operator::Lt => (key, i64::MAX, op == Operator::Lt),
            _ => return None,
        };
        Some(Self { low, high, is_outside })
    }

    pub fn test(&self, keys: &[i64], column: &ArrayRef) -> ArrayRef {
        let (low, span) = (self.low, self.high.abs_diff(self.low));
        let flip = if self.is_outside { u64::MAX } else { 0 };
        let mut words = vec![0u64; keys.len().div_ceil(64)];
        let (whole, rest) = keys.as_chunks::<64>();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        vectorized!({
            for (word, keys) in words.iter_mut().zip(whole.iter().chain([&last])) {
                let mut bits = 0;
                for (at, key) in keys.iter().enumerate() {
                    bits |= u64::from(key.wrapping_sub(low) as u64 <= span) << at;
                }
                *word = (bits ^ flip).to_le();
            }
        });
        let bits = BooleanBuffer::new(words.into(), 0, keys.len());
        Arc::new(BooleanArray::new(bits, column.nulls().cloned()))
    }
}

/// `None` for a column that has no such keys.
pub(super) fn keys(column: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    use DataType::{Date32, Decimal128, Float64, Int32, Int64, Timestamp};
    Some(match column.data_type() {
        Int64 | Timestamp(..) => values(column),
        Int32 | Date32 => values::<i32>(column).iter().map(|value| i64::from(*value)).collect(),
        Float64 => values::<f64>(column).iter().map(|value| floats::key(*value)).collect(),
        Decimal128(..) => narrowed(column.as_primitive::<Decimal128Type>().values())?.into(),
        _ => return None,
    })
}

fn values<T: ArrowNativeType>(column: &ArrayRef) -> ScalarBuffer<T> {
    let data = column.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn narrowed(wide: &[i128]) -> Option<Vec<i64>> {
    let mut narrow = vec![0; wide.len()];
    let lost = vectorized!({
        let mut lost = 0;
        for (key, value) in narrow.iter_mut().zip(wide) {
            *key = *value as i64;
            lost |= (*value >> 64) as i64 ^ (*key >> 63);
        }
        lost
    });
    (lost == 0).then_some(narrow)
}
