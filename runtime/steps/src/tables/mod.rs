//! Steps over plain tables.

pub mod aggregate;
pub mod axes;
pub mod collect;
pub mod derive;
pub mod distinct;
mod engine;
pub mod explode;
pub mod filter;
mod in_turn;
pub mod join;
pub mod knapsack;
pub mod limit;
mod ordering;
pub mod read;
pub mod sample;
pub mod select;
pub mod sort;
pub mod sql;
mod stable_sorts;
pub mod union;
pub mod unite;
pub mod window;
pub mod write;

use arrow::array::{ArrayRef, RecordBatch};
use sheaf_compiler::lower::{Column, QueryTable};
use sheaf_compiler::{Lowering, NodeId, Operator};

use crate::operator::Table;

/// Moves the frame to a query of its own rows that reads `own`. Every column goes along.
fn pass_through(cx: &mut Lowering, op: impl Operator, own: &[Column]) -> NodeId {
    let frame = cx.frame.clone();
    let query = cx.query(op, &[QueryTable { frame: &frame, own }], &[]);
    let columns = frame.columns.iter().map(|column| cx.carried(query, 0, column)).collect();
    cx.enter(query, columns);
    query
}

/// The columns of a table's batch that only go along with their rows.
fn carried(table: &dyn Table, batch: &RecordBatch) -> Vec<ArrayRef> {
    batch.columns()[table.own()..].to_vec()
}
