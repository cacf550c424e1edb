//! The first rows of some columns, for a probe.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::Lowering;
use sheaf_compiler::catalog::Sample;
use sheaf_compiler::lower::{Column, QueryTable};

use crate::operator::{Batch, Block, Map, Outputs, Query, QueryInput, Result, Sink};

const ROWS: usize = 32;

/// A plan whose one output is the sample. The maps that lead to it, which may be programs too, only
/// run on the first rows of a block.
pub fn plan(cx: &mut Lowering, columns: &[Column]) -> Sample {
    let outer = (cx.frame.clone(), cx.by.take());
    let mask = cx.map(First, &[], &[], ("first", DataType::Boolean)).node;
    let own = cx.narrow(mask, columns);
    let frame = cx.frame.clone();
    let query = cx.query(Head, &[QueryTable { frame: &frame, own: &own }], &[]);
    let field = |(at, c): (usize, &Column)| cx.field(query, at, &c.name, c.data_type.clone());
    let sample: Vec<Column> = columns.iter().enumerate().map(field).collect();
    cx.enter(query, sample.clone());
    let plan = cx.plan_of(&sample);
    (cx.frame, cx.by) = outer;
    plan
}

#[derive(Serialize, Deserialize)]
pub struct First;

operator!(First, "first of a block", "mark the first rows");

impl Map for First {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let mask = BooleanArray::from_iter((0..block.rows).map(|row| Some(row < ROWS)));
        batch.each(|_| Ok(Arc::new(mask.clone())))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Head;

operator!(Head, "sample for a probe", "take the first rows");

impl Query for Head {
    /// Piece by piece, so that none is read that is not needed.
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let (table, mut left) = (&input.tables[0], ROWS);
        for piece in 0..table.pieces() {
            for batch in table.read(piece)? {
                let rows = left.min(batch.num_rows());
                out.push(batch.slice(0, rows))?;
                left -= rows;
            }
            if left == 0 {
                break;
            }
        }
        Ok(())
    }
}
