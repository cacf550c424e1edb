//! `sample`: keeps each row by chance. The draw depends on the seed and the row's place alone, so a
//! smaller fraction's rows are among a larger one's.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::datatypes::{DataType, UInt64Type};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::QueryTable;
use sheaf_compiler::{Lowered, Lowering, NodeId, Param, Properties, Step, Type};
use sheaf_kernels::random::Random;

use crate::operator::{
    Batch, Block, Map, Outputs, Query, QueryInput, Result, Sink, batch_of, in_order,
};

pub const STEP: Step = Step::new(
    "sample",
    "Keeps each row with the given chance. After `target`, it only thins the training rows.",
    &[Param::required("fraction", Type::SHARE, "about what share of the rows to keep")],
    lower,
)
.preparing();

fn lower(cx: &mut Lowering) -> Lowered {
    let position = match &cx.frame.model.split {
        Some(split) => split.position,
        None => number_rows(cx),
    };
    draw(cx, position, cx.arg("fraction")?);
    Ok(())
}

/// Moves the frame to a copy of its rows, and gives each row's place as a UInt64.
pub fn number_rows(cx: &mut Lowering) -> NodeId {
    let frame = cx.frame.clone();
    cx.frame.rows = cx.query(Number {}, &[QueryTable { frame: &frame, own: &[] }], &[]);
    // One carried column shows later steps that these are still the same rows.
    if let Some(column) = frame.columns.first() {
        cx.carried(cx.frame.rows, 0, column);
    }
    cx.field(cx.frame.rows, 0, "position", DataType::UInt64).node
}

pub fn draw(cx: &mut Lowering, position: NodeId, fraction: f64) {
    let draw = Draw { fraction, seed: cx.seed() };
    let mask = cx.map(draw, &[position], &[], ("sampled", DataType::Boolean));
    cx.filter(mask.node, "sampled rows");
}

#[derive(Serialize, Deserialize)]
pub struct Number {}

operator!(Number, "number rows", "number the rows");

impl Query for Number {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let mut next = 0;
        for batch in in_order(&*input.tables[0]) {
            let batch = batch?;
            let end = next + batch.num_rows() as u64;
            let mut columns: Vec<ArrayRef> =
                vec![Arc::new(UInt64Array::from_iter_values(next..end))];
            columns.extend_from_slice(batch.columns());
            out.push(batch_of(columns, batch.num_rows())?)?;
            next = end;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Draw {
    fraction: f64,
    seed: u64,
}

operator!(Draw, "draw", "draw rows", Properties { never_fails: true, ..Properties::FUSES });

impl Map for Draw {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let positions = block.array(0).as_primitive::<UInt64Type>();
        batch.each(|variant| {
            let random = Random::new(variant.op.seed);
            let is_kept = |position| random.keyed(position).fraction() < variant.op.fraction;
            Ok(Arc::new(BooleanArray::from_unary(positions, is_kept)))
        })
    }
}
