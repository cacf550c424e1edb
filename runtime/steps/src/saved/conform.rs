//! Gives new rows' columns the types that they had in training.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::{distinct, neq};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowering, types};

use crate::operator::{Batch, Block, Error, Map, Outputs, Result};

pub fn conform(cx: &mut Lowering, column: &Column, to: &DataType) -> Column {
    if column.data_type == *to {
        return column.clone();
    }
    cx.map(Conform(to.clone()), &[column.node], &[], (&column.name, to.clone()))
}

/// With no input, a column of nulls.
#[derive(Serialize, Deserialize)]
pub struct Conform(pub DataType);

operator!(Conform, "conform", "as in training");

impl Map for Conform {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let to = &variant.op.0;
            let has_values =
                |input: &&crate::operator::Input| input[0].array.logical_null_count() < block.rows;
            // Nothing was learned from a column that had no value in training.
            let input = block.inputs.first().filter(|_| !to.is_null());
            let Some(column) = input.filter(has_values).map(|input| &input[0]) else {
                return Ok(new_null_array(to, block.rows));
            };
            let (converted, lost) =
                convert(&column.array, to).unwrap_or((column.array.clone(), Some(0)));
            let Some(row) = lost else { return Ok(converted) };
            let (value, held) = (array_value_to_string(&column.array, row)?, types::describe(to));
            let mend = match types::is_text(to) {
                true => "; make it text with `read`'s `types`, or with `cast`",
                false => "",
            };
            Err(Error::in_data(format!(
                "`{}` holds {value}, but in training it held {held} ({to}){mend}",
                column.name
            )))
        })
    }
}

/// The array as another type, and the first row whose value that type cannot hold.
fn convert(array: &ArrayRef, to: &DataType) -> Result<(ArrayRef, Option<usize>)> {
    let from = array.data_type();
    // Arrow would read a number as days or microseconds since 1970, and a plain value as a list of one.
    let mixes = |a: &DataType, b: &DataType| a.is_temporal() && b.is_numeric();
    // Which text a float or a boolean stood for is lost: 1.5 or 1.50, true or True.
    let lacks_spelling = types::is_text(to) && (from.is_floating() || *from == DataType::Boolean);
    if lacks_spelling || mixes(from, to) || mixes(to, from) || from.is_nested() != to.is_nested() {
        return Ok((array.clone(), (0..array.len()).find(|row| array.is_valid(*row))));
    }
    let converted = cast(array, to)?;
    let gone = (0..array.len()).find(|row| array.is_valid(*row) && converted.is_null(*row));
    if gone.is_some() && types::is_text(from) && to.is_integer() {
        // Some programs write a whole number as 3.0.
        let (floats, gone) = convert(array, &DataType::Float64)?;
        return if gone.is_some() { Ok((floats, gone)) } else { convert(&floats, to) };
    }
    if gone.is_none() && *to == DataType::Date32 && from != to {
        // Arrow drops a time of day.
        let [given, kept] = [array, &converted].map(|all| cast(all, &DataType::Date64));
        let changed = neq(&given?, &kept?)?;
        return Ok((converted, changed.iter().position(|changed| changed == Some(true))));
    }
    let may_round = from.is_numeric() && (to.is_integer() || *to == DataType::Boolean);
    if gone.is_some() || !may_round {
        return Ok((converted, gone));
    }
    let changed = distinct(&cast(&converted, from)?, array)?;
    Ok((converted, changed.values().set_indices().next()))
}
