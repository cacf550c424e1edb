//! The store of a run on one machine: references in memory, and what does not fit on disk.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::JobId;
use sheaf_steps::operator::{Error, Result, Scratch, Spilled, compact, held_bytes};

use super::{Entry, Holds, Key, Parcel, Store, let_go};
use crate::worker::lock;

/// Once anything is on disk, only this fraction of the budget is used. Keeping more would save few
/// reads of a table that does not fit, and tasks on large data have a use for the room.
const CROWDED: usize = 4;

pub struct Memory {
    budget: usize,
    shelf: Mutex<Shelf>,
    /// Held while everything moves to disk.
    moving: Mutex<()>,
}

#[derive(Default)]
struct Shelf {
    /// With the bytes that each holds in memory.
    entries: BTreeMap<Key, (Entry, usize)>,
    bytes: usize,
    /// What is freed together shares a file.
    files: BTreeMap<(JobId, Holds), Arc<Scratch>>,
}

/// A parcel on disk, whose columns are read one by one.
pub struct OnDisk {
    file: Arc<Scratch>,
    /// In the order of the nodes.
    columns: Vec<(NodeId, Result<Spilled>)>,
}

impl OnDisk {
    pub fn bytes(&self) -> usize {
        self.columns.iter().flat_map(|(_, spilled)| spilled).map(Spilled::bytes).sum()
    }

    pub fn get(&self, id: NodeId) -> Result<ArrayRef> {
        let at = self.columns.binary_search_by_key(&id, |(id, _)| *id);
        let spilled = &self.columns[at.map_err(|_| super::parcel::missing(id))?].1;
        self.file.get(spilled.as_ref().map_err(Error::clone)?)
    }

    pub fn whole(&self) -> Result<Parcel> {
        let read = |(id, spilled): &(NodeId, Result<Spilled>)| match spilled {
            Ok(spilled) => Ok((*id, Ok(self.file.get(spilled)?))),
            Err(failure) => Ok((*id, Err(failure.clone()))),
        };
        self.columns.iter().map(read).collect()
    }
}

impl Memory {
    pub fn new(budget: usize) -> Self {
        Self { budget, shelf: Mutex::default(), moving: Mutex::default() }
    }

    fn spill(&self, key: Key, parcel: &Parcel) -> Result<()> {
        let file = match lock(&self.shelf).files.entry((key.job, key.holds)) {
            Occupied(file) => file.get().clone(),
            Vacant(file) => file.insert(Arc::new(Scratch::new()?)).clone(),
        };
        let write = |(id, column): (&NodeId, &Result<ArrayRef>)| match column {
            Ok(array) => Ok((*id, Ok(file.put(array)?))),
            Err(failure) => Ok((*id, Err(failure.clone()))),
        };
        let mut columns: Vec<_> = parcel.0.iter().map(write).collect::<Result<_>>()?;
        columns.sort_unstable_by_key(|(id, _)| *id);
        lock(&self.shelf).insert(key, Entry::OnDisk(Arc::new(OnDisk { file, columns })), 0);
        Ok(())
    }
}

impl Shelf {
    fn insert(&mut self, key: Key, entry: Entry, bytes: usize) {
        let replaced = self.entries.insert(key, (entry, bytes));
        self.bytes = self.bytes + bytes - replaced.map_or(0, |(_, bytes)| bytes);
    }
}

impl Store for Memory {
    fn put(&self, key: Key, mut parcel: Parcel) -> Result<()> {
        // Text that shares its buffers is counted with all of them, until room is worth a copy.
        if self.spare() < self.budget / 4 * 3 || self.is_crowded() {
            parcel.0.values_mut().flatten().for_each(|array| *array = compact(array));
        }
        let bytes = parcel.0.values().flatten().map(held_bytes).sum();
        let mut shelf = lock(&self.shelf);
        let is_crowded = !shelf.files.is_empty();
        if shelf.bytes + bytes <= self.budget / if is_crowded { CROWDED } else { 1 } {
            shelf.insert(key, Entry::Whole(Arc::new(parcel)), bytes);
            return Ok(());
        }
        drop(shelf);
        self.spill(key, &parcel)?;
        if is_crowded { Ok(()) } else { self.make_room() }
    }

    fn get(&self, key: Key, moved: &AtomicUsize) -> Result<Arc<Parcel>> {
        self.open(key, moved)?.whole()
    }

    fn open(&self, key: Key, _: &AtomicUsize) -> Result<Entry> {
        let entry = lock(&self.shelf).entries.get(&key).map(|(entry, _)| entry.clone());
        entry.ok_or_else(|| Error::new(format!("{key:?} is not in the store")))
    }

    fn free(&self, job: JobId, holds: Holds) -> Result<()> {
        let mut shelf = lock(&self.shelf);
        let freed = shelf.entries.extract_if(Key::all(job, holds), |_, _| true);
        for (entry, bytes) in freed.map(|(_, held)| held).collect::<Vec<_>>() {
            shelf.bytes -= bytes;
            if let Entry::Whole(parcel) = entry {
                let_go(parcel.0.len(), parcel);
            }
        }
        shelf.files.remove(&(job, holds));
        Ok(())
    }

    fn release(&self, key: Key) {
        let mut shelf = lock(&self.shelf);
        shelf.bytes -= shelf.entries.remove(&key).map_or(0, |(_, bytes)| bytes);
    }

    fn spare(&self) -> usize {
        self.budget.saturating_sub(lock(&self.shelf).bytes)
    }

    fn is_crowded(&self) -> bool {
        !lock(&self.shelf).files.is_empty()
    }

    fn make_room(&self) -> Result<()> {
        let _moving = lock(&self.moving);
        let in_memory = |(key, (entry, _)): (&Key, &(Entry, usize))| match entry {
            Entry::Whole(parcel) => Some((*key, parcel.clone())),
            Entry::OnDisk(_) => None,
        };
        let parcels: Vec<_> = lock(&self.shelf).entries.iter().filter_map(in_memory).collect();
        parcels.into_iter().try_for_each(|(key, parcel)| self.spill(key, &parcel))
    }
}
