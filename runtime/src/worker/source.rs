//! Where a block's first columns come from: a file, or the store.

use std::time::Instant;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use itertools::Itertools;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::{JobId, Kind, Within};
use sheaf_steps::operator::{Error, Result};

use super::{Run, Tally};
use crate::stage::Block;
use crate::store::{Entry, Holds, Parcel};

pub struct Source {
    pub block: Block,
    /// The columns just read from a file.
    read: Option<Parcel>,
    fetched: Vec<(JobId, Entry)>,
}

impl Source {
    pub fn stored(block: &Block) -> Self {
        Self { block: block.clone(), read: None, fetched: Vec::new() }
    }

    pub fn given(rows: usize, columns: Parcel) -> Self {
        Self { block: Block { rows, ..Block::default() }, read: Some(columns), fetched: Vec::new() }
    }
}

impl Run {
    fn columns_read(&self, scan: NodeId) -> Vec<usize> {
        let index = |id: &NodeId| {
            if let Kind::Field(index) = self.plan()[*id].kind { Some(index) } else { None }
        };
        self.worker.table_columns[scan.0].iter().filter_map(index).collect()
    }

    /// About the bytes of a scan's longest piece, once it is read, if a row takes at `least` so many.
    pub(super) fn piece_bytes(&self, scan: NodeId, least: usize) -> usize {
        let source = &self.worker.sources[&scan];
        let (rows, bytes) = self.worker.facts[scan.0].piece.get_or_init(|| {
            let rows = source.piece_rows().max().unwrap_or(0) as usize;
            (rows, source.row_bytes(&self.columns_read(scan)))
        });
        rows * least.max(*bytes)
    }

    /// The blocks of one piece of a scan: at least one, and none after one that failed.
    pub(super) fn scan(&self, scan: NodeId, piece: usize) -> impl Iterator<Item = Source> + '_ {
        let (source, fields) = (&self.worker.sources[&scan], &self.worker.table_columns[scan.0]);
        let columns = self.columns_read(scan);
        let failed = move |error| self.failure(scan, Error::new(error));
        let mut start = Instant::now();
        let is_read = piece < source.pieces() && is_needed(source, piece, &self.plan()[scan].needs);
        let mut blocks = is_read.then(|| {
            source
                .read_within(piece, &columns, self.worker.config.reader_memory())
                .unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        });
        (0..).map_while(move |at| {
            if at > 0 {
                start = Instant::now();
            }
            let next = blocks.as_mut().and_then(Iterator::next);
            let mut block = Block { place: (piece, at), ..Block::default() };
            let mut read = Parcel::default();
            match next {
                None if at > 0 => return None,
                None => {}
                Some(Err(error)) => (block.error, blocks) = (Some(failed(error)), None),
                Some(Ok(found)) => {
                    let columns = found.columns.into_iter().map(|column| column.map_err(failed));
                    read = fields.iter().copied().zip(columns).collect();
                    (block.rows, block.bytes) = (found.rows, read.bytes());
                }
            }
            self.tally(self.unit_of(scan), Tally::since(start, block.rows, block.bytes));
            Some(Source { block, read: Some(read), fetched: Vec::new() })
        })
    }

    pub(super) fn load(&self, id: NodeId, source: &mut Source) -> Result<ArrayRef> {
        let node = &self.plan()[id];
        source.block.error.clone().map_or(Ok(()), Err)?;
        let table = node.rows.and_then(|rows| self.stage.tables.get(&rows));
        if let Some((_, error)) =
            table.and_then(|table| table.failed.iter().find(|(own, _)| *own == id))
        {
            return Err(error.clone());
        }
        if source.block.rows == 0 && self.plan().is_in_table(id) {
            return Ok(new_empty_array(node.data_type.as_ref().unwrap_or(&DataType::Null)));
        }
        if let Some(read) = &source.read {
            return read.get(id);
        }
        let job = self.worker.facts[id.0].stored_by;
        let job = job.ok_or_else(|| Error::new(format!("column {} was not kept", id.0)))?;
        if let Some((_, parcel)) = source.fetched.iter().find(|(own, _)| *own == job) {
            return parcel.get(id);
        }
        let parcel = self.open(job, Holds::Blocks, source.block.place)?;
        source.fetched.push((job, parcel.clone()));
        parcel.get(id)
    }
}

/// Whether a piece may hold a row that the plan needs.
fn is_needed(source: &sheaf_files::Source, piece: usize, needs: &[Vec<Within>]) -> bool {
    let columns = needs.iter().flatten().map(|within| within.column).sorted().dedup().collect_vec();
    let ranges = (!needs.is_empty()).then(|| source.ranges(piece, &columns));
    let Some(ranges) = ranges.flatten() else { return true };
    let overlaps = |within: &Within| {
        let range = ranges[columns.partition_point(|column| *column < within.column)];
        range.is_none_or(|(least, greatest)| within.low <= greatest && least <= within.high)
    };
    needs.iter().any(|all| all.iter().all(overlaps))
}
