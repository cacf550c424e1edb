//! `normalize`: scales each row to length 1. It learns nothing.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::{Param, Step, Type};
use sheaf_kernels::features::rowwise::{self, divided, norms};

use super::numeric::{Numeric, float_type, too_large};
use super::{picked_numbers, recode_each};
use crate::load::{self, float_column};
use crate::operator::{Batch, Block, Map, Outputs, Result};

pub const STEP: Step = Step::new(
    "normalize",
    "Scales each row so that its numbers, taken together, have length 1. Nulls stay null.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the numbers and vectors of a row"),
        Param::optional(
            "norm",
            Type::Choice(&["l2", "l1", "max"]),
            "\"l2\"",
            "the length: Euclidean, the sum of the sizes, or the largest size",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = picked_numbers(cx)?;
    if columns.is_empty() {
        return Ok(());
    }
    let list = cx.list(&columns);
    let lengths = Lengths { norm: cx.choice("norm")? };
    let lengths = cx.map(lengths, &[list], &[], ("length", DataType::Float64)).node;
    recode_each(cx, &columns, |cx, column| {
        let output = (&*column.name, float_type(&column.data_type));
        Ok(cx.map(Divide, &[column.node, lengths], &[], output))
    })
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Norm {
    L1,
    L2,
    Max,
}

/// What each row is divided by: its length, or 1 if that is within rounding of 0.
#[derive(Serialize, Deserialize)]
pub struct Lengths {
    norm: Norm,
}

#[derive(Serialize, Deserialize)]
pub struct Divide;

operator!(Lengths, "row lengths", "each row's length");
operator!(Divide, "divide rows", "divide by the length");

impl Map for Lengths {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let columns: Vec<_> = block.list(0).iter().map(Numeric::load).collect::<Result<_>>()?;
        let values: Vec<_> = columns.iter().map(Numeric::values).collect();
        batch.each(|variant| {
            let norm = match variant.op.norm {
                Norm::L1 => rowwise::Norm::L1,
                Norm::L2 => rowwise::Norm::L2,
                Norm::Max => rowwise::Norm::Max,
            };
            let lengths = norms(&values, block.rows, norm);
            if let Some(row) = lengths.iter().position(|length| length.is_infinite()) {
                let size = |at: &usize| norms(&values[*at..=*at], block.rows, norm)[row].to_bits();
                return Err(too_large(
                    &block.list(0)[(0..values.len()).max_by_key(size).unwrap_or(0)],
                ));
            }
            let divisor = |length: f64| if length < 10.0 * f64::EPSILON { 1.0 } else { length };
            Ok(float_column(lengths.into_iter().map(divisor).collect()))
        })
    }
}

impl Map for Divide {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let column = Numeric::load(block.column(0))?;
        let lengths = load::floats(block.array(1));
        batch.each(|_| column.with_numbers(divided(column.values(), lengths)))
    }
}
