//! Stores a query's rows in blocks of a fixed length, however they were batched.

use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use rayon::prelude::*;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::Kind;
use sheaf_steps::operator::{BLOCK_ROWS, Result, Sink};

use super::pending::{Pending, too_few};
use super::{Run, lock};
use crate::cache::is_worth_keeping;
use crate::stage::Block;
use crate::store::{Holds, Parcel};

/// A tapped query's blocks are stored too, for the cache: up to this many bytes, and then while
/// they are worth it.
const FEW_BYTES: usize = 8 << 20;

pub struct Blocks<'a> {
    run: &'a Run,
    query: NodeId,
    /// The carried columns, which end each batch.
    carried: Vec<NodeId>,
    pending: Pending,
    blocks: Vec<Block>,
    start: Instant,
    /// Those of the blocks so far, if all of them are in the store.
    stored_bytes: Option<usize>,
}

impl<'a> Blocks<'a> {
    pub fn new(run: &'a Run, query: NodeId, carried: Vec<NodeId>) -> Self {
        let (pending, blocks) =
            (Pending::within(run.worker.config.machine().task_memory as usize), Vec::new());
        Self { run, query, carried, pending, blocks, start: Instant::now(), stored_bytes: Some(0) }
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        while let Some(part) = self.pending.first_part() {
            self.store(part)?;
        }
        if self.blocks.is_empty() {
            self.blocks.push(Block { place: (self.query.0, 0), ..Block::default() });
        }
        Ok(self.blocks)
    }

    fn store(&mut self, part: usize) -> Result<()> {
        let (taken, plan) = (self.pending.take(part), self.run.plan());
        let (rows, width) = (taken.rows, taken.width());
        let own = width.checked_sub(self.carried.len()).ok_or_else(too_few)?;
        let field = |id: &NodeId| match plan[*id].kind {
            Kind::Field(index) => Some((*id, index)),
            _ => None,
        };
        let fields = self.run.worker.table_columns[self.query.0].iter().filter_map(field);
        let columns: Vec<(NodeId, usize)> =
            fields.chain(self.carried.iter().copied().zip(own..)).collect();
        let column = |(id, index): (NodeId, usize)| {
            let whole = taken.column(index)?;
            let typed =
                plan[id].data_type.as_ref().map_or(Ok(whole.clone()), |t| cast(&whole, t))?;
            Ok((id, Ok(typed)))
        };
        let columns: Vec<_> =
            columns.into_par_iter().with_min_len(8).map(column).collect::<Result<_>>()?;
        drop(taken);
        let parcel: Parcel = columns.into_iter().collect();
        let (place, bytes) = ((self.query.0, self.blocks.len()), parcel.bytes());
        self.blocks.push(Block { place, part, rows, bytes, ..Block::default() });
        if let Some(tap) = &mut *lock(&self.run.worker.tap) {
            tap.write(&parcel, rows);
            let may_be_kept =
                |all: &usize| *all <= FEW_BYTES || is_worth_keeping(*all, self.start.elapsed());
            self.stored_bytes = self.stored_bytes.map(|all| all + bytes).filter(may_be_kept);
        }
        self.stored_bytes.map_or(Ok(()), |_| self.run.leave(Holds::Blocks, place, parcel))
    }
}

impl Sink for Blocks<'_> {
    fn push_to(&mut self, part: usize, batch: RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            let length = (BLOCK_ROWS - self.pending.rows(part)).min(batch.num_rows() - start);
            self.pending.add(part, &batch.slice(start, length));
            start += length;
            if self.pending.rows(part) == BLOCK_ROWS {
                self.store(part)?;
            }
        }
        self.pending.spill_if_full()
    }
}
