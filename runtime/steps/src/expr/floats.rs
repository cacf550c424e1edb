//! The order of floats. The zeros are equal, and so are all NaNs, which come after infinity.
//!
//! Arrow goes by a float's bits, and those differ: `round(-0.2)` and `ln(-1)` both have a sign.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::datatypes::{ArrowNativeTypeOp, DataType, Float32Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::common::utils::normalize_float_zero;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use sheaf_kernels::simd::sortable;
use sheaf_kernels::vectorized;

/// An integer in that order.
#[inline(always)]
pub(super) fn key(value: f64) -> i64 {
    sortable(if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64)
}

pub(super) fn from_key(key: i64) -> f64 {
    f64::from_bits(sortable(key) as u64)
}

/// The same values, with bits that are in that order. Most arrays already are, and are not copied.
pub fn comparable(array: &ArrayRef) -> ArrayRef {
    fn mend<T: ArrowPrimitiveType>(
        array: &ArrayRef,
        plain: impl Fn(T::Native) -> T::Native,
    ) -> ArrayRef {
        let floats = array.as_primitive::<T>();
        let is_plain =
            vectorized!(floats.values().iter().fold(true, |all, x| all & plain(*x).is_eq(*x)));
        if is_plain { array.clone() } else { Arc::new(floats.unary::<_, T>(plain)) }
    }
    match array.data_type() {
        DataType::Float64 => {
            mend::<Float64Type>(array, |x| if x.is_nan() { f64::NAN } else { x + 0.0 })
        }
        DataType::Float32 => {
            mend::<Float32Type>(array, |x| if x.is_nan() { f32::NAN } else { x + 0.0 })
        }
        _ => normalize_float_zero(array),
    }
}

/// [`comparable`] in an expression.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Comparable(Signature);

impl Comparable {
    pub const NAME: &str = "comparable float";

    pub fn call(value: Expr) -> Expr {
        static FUNCTION: LazyLock<ScalarUDF> =
            LazyLock::new(|| Comparable(Signature::any(1, Volatility::Immutable)).into());
        FUNCTION.call(vec![value])
    }

    /// The argument, if this is such a call.
    pub fn inside(expr: &Expr) -> &Expr {
        match expr {
            Expr::ScalarFunction(call) if call.name() == Self::NAME => &call.args[0],
            other => other,
        }
    }
}

impl ScalarUDFImpl for Comparable {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(match &call.args[0] {
            ColumnarValue::Array(array) => comparable(array).into(),
            ColumnarValue::Scalar(one) => {
                ScalarValue::try_from_array(&comparable(&one.to_array()?), 0)?.into()
            }
        })
    }
}
