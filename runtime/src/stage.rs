//! What the driver and the workers say to each other. It is all plain data, and small: rows and
//! states go through the store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sheaf_compiler::plan::{JobId, UnitId};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{Error, Folds, Note};

use crate::cache::Remark;

/// A part's blocks are summed in at most this many spans.
const SPANS: usize = 16;

/// What all the tasks of one DataFusion plan have in common.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    /// For a task, its own job. For the driver, the earliest that has not ended.
    pub job: JobId,
    /// The tables that have been made or passed over. A scan that is not here is read from files.
    pub tables: BTreeMap<NodeId, Arc<Table>>,
    /// How many parcels of states each job left for each fold.
    pub parcels: BTreeMap<JobId, usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Maps and partial sums over a span, or over a piece of a scan. Under a split, a task with no
    /// fold takes the sums that serve every fold.
    Pass {
        span: usize,
        fold: Option<usize>,
    },
    /// Merges a fold's partial sums, then runs the job's derives.
    Reduce {
        fold: usize,
    },
    /// One bundle of one fold. Its states are the fold's `parcel`th parcel.
    Gather {
        unit: UnitId,
        families: Vec<Vec<NodeId>>,
        fold: usize,
        parcel: usize,
    },
    Query(NodeId),
}

/// A task, after its job.
pub type Errand = (JobId, Task);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The table that a query made, or the blocks of one piece of a scan.
    pub table: Option<(NodeId, Table)>,
    pub notes: Vec<Note>,
    /// For the cache of a cluster's client.
    pub remarks: Vec<Remark>,
    /// What stops the whole run: the store failed, or a variant did under `--fail-fast`.
    pub fatal: Option<Error>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Table {
    /// In row order, part by part. There is at least one.
    pub blocks: Vec<Block>,
    /// Runs of blocks that are summed in one task. They depend on the rows alone.
    pub spans: Vec<Range<usize>>,
    pub folds: Folds,
    /// Columns that failed before they were carried in.
    pub failed: Vec<(NodeId, Error)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Block {
    pub place: (usize, usize),
    /// For a query's block: how many come before it in its table.
    pub order: Option<usize>,
    pub part: usize,
    pub rows: usize,
    pub bytes: usize,
    /// Why there are no rows here, if the table failed.
    pub error: Option<Error>,
}

impl Stage {
    /// As the tasks of one job of its round see it.
    pub fn of_job(self: &Arc<Self>, job: JobId) -> Arc<Self> {
        if job == self.job { self.clone() } else { Arc::new(Self { job, ..Self::clone(self) }) }
    }
}

impl Block {
    /// Names the same rows in every run. A query's places do not: they hold its id, and count its
    /// blocks in the order in which they happened to fill.
    pub fn lasting_place(&self) -> (usize, usize) {
        self.order.map_or(self.place, |order| (0, order))
    }
}

impl Table {
    /// A query's table.
    pub fn of_parts(mut blocks: Vec<Block>, folds: Folds) -> Self {
        blocks.sort_by_key(|block| block.part);
        blocks.iter_mut().zip(0..).for_each(|(block, at)| block.order = Some(at));
        let mut spans = Vec::new();
        for part in blocks.chunk_by(|a, b| a.part == b.part) {
            for span in part.chunks(part.len().div_ceil(SPANS)) {
                let start = spans.last().map_or(0, |last: &Range<usize>| last.end);
                spans.push(start..start + span.len());
            }
        }
        Self { blocks, spans, folds, failed: Vec::new() }
    }

    /// Adds a scan's next piece, as one span.
    pub fn append(&mut self, piece: Vec<Block>) {
        self.spans.push(self.blocks.len()..self.blocks.len() + piece.len());
        self.blocks.extend(piece);
    }

    pub fn part_of(&self, span: usize) -> usize {
        self.blocks[self.spans[span].start].part
    }

    /// The blocks that a fold sees in one role.
    pub fn seen(&self, fold: usize, over: Over) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| self.folds.sees(fold, over, block.part))
    }
}
