//! The rows of a query that do not yet fill a block. A split fills one for each part at once, so they
//! wait on disk if they are too many.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat;
use itertools::Itertools;
use sheaf_steps::operator::{Error, Result, Scratch, Spilled, bytes_of};

pub struct Pending {
    parts: BTreeMap<usize, Part>,
    /// The bytes in memory, and how many there may be.
    bytes: usize,
    room: usize,
    scratch: Option<Arc<Scratch>>,
}

#[derive(Default)]
pub struct Part {
    pub rows: usize,
    /// Those in memory.
    bytes: usize,
    batches: Vec<Vec<Piece>>,
}

/// One column of one batch.
enum Piece {
    Held(ArrayRef),
    Spilled(Arc<Scratch>, Spilled),
}

impl Pending {
    pub fn within(room: usize) -> Self {
        Self { parts: BTreeMap::new(), bytes: 0, room, scratch: None }
    }

    pub fn first_part(&self) -> Option<usize> {
        self.parts.keys().next().copied()
    }

    pub fn rows(&self, part: usize) -> usize {
        self.parts.get(&part).map_or(0, |part| part.rows)
    }

    pub fn add(&mut self, part: usize, batch: &RecordBatch) {
        let part = self.parts.entry(part).or_default();
        let bytes: usize = batch.columns().iter().map(bytes_of).sum();
        part.batches.push(batch.columns().iter().cloned().map(Piece::Held).collect());
        part.rows += batch.num_rows();
        part.bytes += bytes;
        self.bytes += bytes;
    }

    pub fn take(&mut self, part: usize) -> Part {
        let part = self.parts.remove(&part).unwrap_or_default();
        self.bytes -= part.bytes;
        part
    }

    /// A lone part stays, since its block will have to fit anyway.
    pub fn spill_if_full(&mut self) -> Result<()> {
        if self.bytes <= self.room || self.parts.len() == 1 {
            return Ok(());
        }
        let scratch = match &self.scratch {
            Some(scratch) => scratch,
            None => self.scratch.insert(Arc::new(Scratch::new()?)),
        };
        for part in self.parts.values_mut() {
            for piece in part.batches.iter_mut().flatten() {
                if let Piece::Held(array) = piece {
                    *piece = Piece::Spilled(scratch.clone(), scratch.put(array)?);
                }
            }
            self.bytes -= std::mem::take(&mut part.bytes);
        }
        Ok(())
    }
}

impl Part {
    pub fn width(&self) -> usize {
        self.batches.first().map_or(0, Vec::len)
    }

    pub fn column(&self, index: usize) -> Result<ArrayRef> {
        let piece = |batch: &Vec<Piece>| match batch.get(index).ok_or_else(too_few)? {
            Piece::Held(array) => Ok(array.clone()),
            Piece::Spilled(scratch, spilled) => scratch.get(spilled),
        };
        let pieces: Vec<ArrayRef> = self.batches.iter().map(piece).collect::<Result<_>>()?;
        Ok(concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?)
    }
}

pub fn too_few() -> Error {
    Error::new("a query gave too few columns")
}
