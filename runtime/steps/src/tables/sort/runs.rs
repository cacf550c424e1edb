//! Sorts batches whose first column is their rows' keys: in memory, or as runs on disk that are
//! then merged.

use std::collections::VecDeque;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, take};
use itertools::Itertools;
use rayon::prelude::*;

use super::super::ordering::joined;
use super::order::{self, Entry};
use crate::operator::{BLOCK_ROWS, Result, Scratch, Spilled, batch_of, compact, held_bytes};

/// The most runs that are merged at once.
const FAN_IN: usize = 32;

/// Sorted rows are picked at most this many bytes at a time, so that their reader can work meanwhile.
const WAVE_BYTES: usize = 128 << 20;

pub type Give<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

pub fn keys(batch: &RecordBatch) -> &BinaryArray {
    batch.column(0).as_binary()
}

/// Rows in memory, in the order in which they came.
#[derive(Default)]
pub struct Unsorted {
    batches: Vec<RecordBatch>,
    pub rows: usize,
    /// With what sorting them takes.
    pub bytes: usize,
}

/// Which of the sorted rows are wanted, and in what form.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub rows: usize,
    pub has_keys: bool,
    /// No batch is much larger, nor are all those that are made at once.
    pub batch_bytes: usize,
    pub wave_bytes: usize,
}

impl Wanted {
    /// All the rows without their keys, for a sort that may hold `room` bytes.
    pub fn all(room: usize) -> Self {
        let wave_bytes = WAVE_BYTES.min(room / 8);
        Self { rows: usize::MAX, has_keys: false, batch_bytes: wave_bytes, wave_bytes }
    }

    /// A merge holds two batches of each run, and as much again for the order and the result.
    fn for_run(room: usize) -> Self {
        Self { has_keys: true, batch_bytes: room / (4 * FAN_IN), ..Self::all(room) }
    }
}

impl Unsorted {
    pub fn push(&mut self, batch: RecordBatch) {
        let rows = batch.num_rows();
        self.rows += rows;
        self.bytes +=
            rows * size_of::<Entry>() + batch.columns().iter().map(held_bytes).sum::<usize>();
        let slice = |first| batch.slice(first, order::MOST_ROWS.min(rows - first));
        self.batches.extend((0..rows).step_by(order::MOST_ROWS).map(slice));
    }

    /// Whether an entry could not name many more batches.
    pub fn is_full(&self) -> bool {
        self.batches.len() >= order::MOST_BATCHES / 2
    }

    pub fn sort(self, wanted: Wanted, give: Give) -> Result<()> {
        let Some(first) = self.batches.first() else { return Ok(()) };
        let mut order = order::sorted(&self.batches.iter().map(keys).collect_vec());
        order.truncate(wanted.rows);
        let column = |at| self.batches.iter().map(|batch| batch.column(at).clone()).collect();
        let mut columns: Vec<Vec<ArrayRef>> =
            (usize::from(!wanted.has_keys)..first.num_columns()).map(column).collect();
        let lengths = self.batches.iter().map(RecordBatch::num_rows);
        let starts = OffsetBuffer::<i64>::from_lengths(lengths);
        // Picking rows also costs a little for each batch that they might come from.
        let longest = BLOCK_ROWS * self.batches.len().div_ceil(1024);
        let row_bytes = self.bytes.div_ceil(self.rows);
        let length = (wanted.batch_bytes / row_bytes).clamp(64, longest);
        drop(self);
        // Values of one width are picked about twice as fast from one array.
        columns.par_iter_mut().try_for_each(|column| {
            if column[0].data_type().is_primitive() || column[0].as_string_view_opt().is_some() {
                *column = vec![joined(column)?];
            }
            Result::<()>::Ok(())
        })?;
        for wave in order.chunks(length * (wanted.wave_bytes / row_bytes / length).max(1)) {
            let number = |entry: &Entry| {
                let (batch, row) = entry.place();
                starts[batch] as u32 + row as u32
            };
            let part = |entries| {
                (entries, UInt32Array::from_iter_values(<[_]>::iter(entries).map(number)))
            };
            let parts: Vec<_> = wave.par_chunks(length).map(part).collect();
            // A column at a time, so that more of it is in the cache.
            let of_column = |column: &Vec<ArrayRef>| {
                parts.par_iter().map(|(entries, numbers)| pick(column, entries, numbers)).collect()
            };
            let picked: Vec<Vec<ArrayRef>> =
                columns.par_iter().map(of_column).collect::<Result<_>>()?;
            for (at, (entries, _)) in parts.iter().enumerate() {
                let arrays = picked.iter().map(|column| column[at].clone());
                give(batch_of(arrays.collect(), entries.len())?)?;
            }
        }
        Ok(())
    }
}

/// Some rows of a column that is whole or in batches. `numbers` are their places in the whole.
fn pick(column: &[ArrayRef], entries: &[Entry], numbers: &UInt32Array) -> Result<ArrayRef> {
    Ok(compact(&match column {
        [whole] => take(whole, numbers, None)?,
        batches => interleave(
            &batches.iter().map(AsRef::as_ref).collect_vec(),
            &entries.iter().map(|entry| entry.place()).collect_vec(),
        )?,
    }))
}

/// Sorted runs on disk, in the order in which their rows came.
pub struct Runs {
    scratch: Scratch,
    runs: Vec<Run>,
    /// The bytes that the sort may hold.
    room: usize,
}

/// Each batch's columns.
type Run = VecDeque<Vec<Spilled>>;

impl Runs {
    pub fn new(room: usize) -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, runs: Vec::new(), room })
    }

    pub fn add(&mut self, rows: Unsorted) -> Result<()> {
        let wanted = Wanted::for_run(self.room);
        self.write(|give| rows.sort(wanted, give))
    }

    fn write(&mut self, fill: impl FnOnce(Give) -> Result<()>) -> Result<()> {
        let mut run = Run::new();
        fill(&mut |batch| {
            let columns = batch.columns().par_iter().map(|column| self.scratch.put(column));
            columns.collect::<Result<_>>().map(|columns| run.push_back(columns))
        })?;
        self.runs.push(run);
        Ok(())
    }

    pub fn merge(self, give: Give) -> Result<()> {
        if self.runs.len() <= FAN_IN {
            return self.merge_some(&self.runs, Wanted::all(self.room), give);
        }
        let mut longer = Self::new(self.room)?;
        for some in self.runs.chunks(FAN_IN) {
            longer.write(|give| self.merge_some(some, Wanted::for_run(self.room), give))?;
        }
        drop(self);
        longer.merge(give)
    }

    /// Time after time, sorts the rows in memory that no row on disk comes before.
    fn merge_some(&self, runs: &[Run], wanted: Wanted, give: Give) -> Result<()> {
        let cursor = |run: &Run| Cursor { unread: run.clone(), read: VecDeque::new() };
        let mut cursors = runs.iter().map(cursor).collect_vec();
        while cursors.iter().any(|cursor| !cursor.read.is_empty() || !cursor.unread.is_empty()) {
            cursors.par_iter_mut().try_for_each(|cursor| cursor.fill(&self.scratch))?;
            let ends = cursors.iter().enumerate().filter(|(_, cursor)| !cursor.unread.is_empty());
            let bound = ends.filter_map(|(run, cursor)| Some((cursor.last_key()?, run))).min();
            let bound = bound.map(|(key, run)| (key.to_vec(), run));
            let mut rows = Unsorted::default();
            for (run, cursor) in cursors.iter_mut().enumerate() {
                let is_due = |key: &[u8]| bound.as_ref().is_none_or(|(k, r)| (key, run) <= (k, *r));
                cursor.take_while(is_due, &mut rows);
            }
            rows.sort(wanted, give)?;
        }
        Ok(())
    }
}

/// What is left of a run.
struct Cursor {
    read: VecDeque<RecordBatch>,
    unread: Run,
}

impl Cursor {
    /// The first batch may be nearly used up, so a second one keeps a merge's steps long.
    fn fill(&mut self, scratch: &Scratch) -> Result<()> {
        while self.read.len() < 2
            && let Some(columns) = self.unread.pop_front()
        {
            let columns: Vec<_> = columns.iter().map(|column| scratch.get(column)).try_collect()?;
            let rows = columns[0].len();
            self.read.push_back(batch_of(columns, rows)?);
        }
        Ok(())
    }

    fn last_key(&self) -> Option<&[u8]> {
        self.read.back().map(|batch| keys(batch).value(batch.num_rows() - 1))
    }

    fn take_while(&mut self, is_due: impl Fn(&[u8]) -> bool, into: &mut Unsorted) {
        while let Some(batch) = self.read.pop_front() {
            let keys = keys(&batch);
            let offsets = keys.value_offsets().array_windows().collect_vec();
            let due = offsets.partition_point(|[start, end]| {
                is_due(&keys.values()[*start as usize..*end as usize])
            });
            if due > 0 {
                into.push(batch.slice(0, due));
            }
            if due < batch.num_rows() {
                return self.read.push_front(batch.slice(due, batch.num_rows() - due));
            }
        }
    }
}
