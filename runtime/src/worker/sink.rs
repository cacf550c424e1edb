//! Stores a query's rows in blocks of a fixed length, however they were batched.

use std::collections::BTreeMap;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{cast, concat};
use rayon::prelude::*;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::Kind;
use sheaf_steps::operator::{BLOCK_ROWS, Error, Result, Sink};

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
    /// For each part, the rows that do not yet fill a block, and how many they are.
    pending: BTreeMap<usize, (Vec<RecordBatch>, usize)>,
    blocks: Vec<Block>,
    start: Instant,
    /// Those of the blocks so far, if all of them are in the store.
    stored_bytes: Option<usize>,
}

impl<'a> Blocks<'a> {
    pub fn new(run: &'a Run, query: NodeId, carried: Vec<NodeId>) -> Self {
        let (pending, blocks) = Default::default();
        Self { run, query, carried, pending, blocks, start: Instant::now(), stored_bytes: Some(0) }
    }

    pub fn finish(mut self) -> Result<Vec<Block>> {
        while let Some(part) = self.pending.keys().next().copied() {
            self.store(part)?;
        }
        if self.blocks.is_empty() {
            self.blocks.push(Block { place: (self.query.0, 0), ..Block::default() });
        }
        Ok(self.blocks)
    }

    fn store(&mut self, part: usize) -> Result<()> {
        let Some((batches, rows)) = self.pending.remove(&part) else { return Ok(()) };
        let plan = self.run.plan();
        let width = batches[0].num_columns();
        let own = width.checked_sub(self.carried.len()).ok_or_else(too_few)?;
        let field = |id: &NodeId| match plan[*id].kind {
            Kind::Field(index) => Some((*id, index)),
            _ => None,
        };
        let fields = self.run.worker.table_columns[self.query.0].iter().filter_map(field);
        let columns: Vec<(NodeId, usize)> =
            fields.chain(self.carried.iter().copied().zip(own..)).collect();
        let column = |(id, index): (NodeId, usize)| {
            let pieces = batches.iter().map(|batch| batch.columns().get(index).map(AsRef::as_ref));
            let whole: ArrayRef = concat(&pieces.collect::<Option<Vec<_>>>().ok_or_else(too_few)?)?;
            let typed =
                plan[id].data_type.as_ref().map_or(Ok(whole.clone()), |t| cast(&whole, t))?;
            Ok((id, Ok(typed)))
        };
        let columns: Vec<_> =
            columns.into_par_iter().with_min_len(8).map(column).collect::<Result<_>>()?;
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

fn too_few() -> Error {
    Error::new("a query gave too few columns")
}

impl Sink for Blocks<'_> {
    fn push_to(&mut self, part: usize, batch: RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            let (batches, rows) = self.pending.entry(part).or_default();
            let length = (BLOCK_ROWS - *rows).min(batch.num_rows() - start);
            batches.push(batch.slice(start, length));
            (*rows, start) = (*rows + length, start + length);
            if *rows == BLOCK_ROWS {
                self.store(part)?;
            }
        }
        Ok(())
    }
}
