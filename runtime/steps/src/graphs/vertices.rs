//! Vertices as users know them: their type, their numbers, and the one that an argument names.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use rayon::prelude::*;
use sheaf_compiler::lower::Column;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Type, types};
use sheaf_kernels::graphs::numbering::{self, Numbered};

use super::{LONG, whole};
use crate::load::exactly;
use crate::operator::{Error, Result};

pub const VERTEX: Type = Type::Value("a vertex");

/// Text if any of the arguments' columns is text, and else the wider kind of integer.
pub fn common_type(cx: &Lowering, columns: &[(&str, &Column)]) -> Lowered<DataType> {
    let mut common = DataType::Int64;
    for (arg, Column { name, data_type, .. }) in columns {
        if types::is_text(data_type) {
            common = types::TEXT;
        } else if let Some(own) = whole(data_type) {
            if common == DataType::Int64 {
                common = own;
            }
        } else if !data_type.is_null() {
            let found = types::describe(data_type);
            return Err(cx.error_at(
                arg,
                format!("vertices must be whole numbers or text, but `{name}` holds {found}"),
                "convert it with `derive` and `cast(x as bigint)` or `cast(x as text)`",
            ));
        }
    }
    Ok(common)
}

/// The different values of some arrays that have no nulls, sorted, and each value's place there.
pub fn number(arrays: &[&ArrayRef], to: &DataType) -> Result<(ArrayRef, Vec<u32>)> {
    let arrays: Vec<_> = arrays.par_iter().map(|array| exactly(array, to)).collect();
    let arrays = arrays.into_iter().collect::<Result<Vec<_>>>()?;
    let count = arrays.iter().map(|array| array.len()).sum();
    Ok(match to {
        DataType::Int64 => {
            let pieces = arrays.iter().map(|array| &array.as_primitive::<Int64Type>().values()[..]);
            let Numbered { vertices, numbers } =
                numbering::number_integers(&pieces.collect::<Vec<_>>());
            (Arc::new(Int64Array::from(vertices)), numbers)
        }
        &LONG => {
            let keys =
                arrays.iter().flat_map(|array| array.as_primitive::<Decimal128Type>().values());
            let Numbered { vertices, numbers } = numbering::number(keys.copied(), count);
            (Arc::new(Decimal128Array::from(vertices).with_data_type(LONG)), numbers)
        }
        _ => {
            let keys = arrays.iter().flat_map(|array| array.as_string_view().iter().flatten());
            let Numbered { vertices, numbers } = numbering::number(keys, count);
            (Arc::new(StringViewArray::from_iter_values(vertices)), numbers)
        }
    })
}

/// An argument that names a vertex, as text, so that `7` and `"7"` are the same one.
pub fn named(cx: &Lowering, arg: &str) -> Lowered<String> {
    /// From here on, a float may not be the whole number that was meant.
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let value: Value = cx.arg(arg)?;
    let is_rounded = matches!(value.kind, ValueKind::Float(float) if float.abs() >= EXACT);
    let number = value.integer().filter(|_| !is_rounded).map(|number| number.to_string());
    number.or(value.text().map(String::from)).ok_or_else(|| {
        let help = match value.kind {
            ValueKind::List(_) => "a list is one value; write `sweep(a, b)` to try each",
            _ => "a vertex is a whole number or text; put one of 2^63 or more in quotes",
        };
        cx.error_at(arg, format!("`{arg}` must be a vertex, not `{value}`"), help)
    })
}

/// The number of the vertex that an argument named.
pub fn find(names: &ArrayRef, arg: &str, name: &str) -> Result<u32> {
    fn among<T: Ord + std::str::FromStr>(numbers: &[T], name: &str) -> Option<usize> {
        numbers.binary_search(&name.parse().ok()?).ok()
    }
    let found = match names.data_type() {
        DataType::Int64 => among(names.as_primitive::<Int64Type>().values(), name),
        &LONG => among(names.as_primitive::<Decimal128Type>().values(), name),
        _ => names.as_string_view().iter().position(|other| other == Some(name)),
    };
    let unknown = || Error::new(format!("the {arg}, `{name}`, is not a vertex of the graph"));
    found.map(|at| at as u32).ok_or_else(unknown)
}
