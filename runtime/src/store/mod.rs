//! Where jobs leave what later jobs read.

mod parcel;
mod shared;

use std::collections::BTreeMap;
use std::io::BufWriter;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sheaf_compiler::plan::JobId;
use sheaf_steps::operator::{Error, Result};
use tempfile::TempPath;

pub use self::parcel::{Parcel, bytes_of};
pub use self::shared::{Room, Shared};

pub trait Store: Send + Sync {
    fn put(&self, key: Key, parcel: Parcel) -> Result<()>;

    /// Adds to `moved` the bytes that had to come from outside this process.
    fn get(&self, key: Key, moved: &AtomicUsize) -> Result<Arc<Parcel>>;

    /// Drops all that a job left of one kind.
    fn free(&self, job: JobId, holds: Holds) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub job: JobId,
    pub holds: Holds,
    pub place: (usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Holds {
    /// Columns of one block, at the block's place.
    Blocks,
    /// Sums over one span, at (span, fold + 1); at (span, 0) if they serve every fold.
    Partials,
    /// States of one fold, at (fold, task).
    States,
}

impl Key {
    fn all(job: JobId, holds: Holds) -> RangeInclusive<Key> {
        let at = |place| Key { job, holds, place: (place, place) };
        at(0)..=at(usize::MAX)
    }
}

/// References in memory, and temporary files for what is over its budget.
pub struct Memory {
    budget: usize,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    parcels: BTreeMap<Key, Held>,
    bytes: usize,
}

#[derive(Clone)]
enum Held {
    InMemory(Arc<Parcel>, usize),
    Spilled(Arc<TempPath>),
}

impl Memory {
    pub fn new(budget: usize) -> Self {
        Self { budget, shelf: Mutex::default() }
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for Memory {
    fn put(&self, key: Key, parcel: Parcel) -> Result<()> {
        let bytes = parcel.bytes();
        let mut shelf = self.shelf();
        if shelf.bytes + bytes <= self.budget {
            shelf.bytes += bytes;
            shelf.parcels.insert(key, Held::InMemory(Arc::new(parcel), bytes));
            return Ok(());
        }
        drop(shelf);
        let failed =
            |error: &dyn std::fmt::Display| Error::new(format!("cannot spill to disk: {error}"));
        let (file, path) = tempfile::NamedTempFile::new().map_err(|e| failed(&e))?.into_parts();
        parcel.write(BufWriter::new(file)).map_err(|e| failed(&e))?;
        self.shelf().parcels.insert(key, Held::Spilled(Arc::new(path)));
        Ok(())
    }

    fn get(&self, key: Key, _: &AtomicUsize) -> Result<Arc<Parcel>> {
        let held = self.shelf().parcels.get(&key).cloned();
        match held.ok_or_else(|| Error::new(format!("{key:?} is not in the store")))? {
            Held::InMemory(parcel, _) => Ok(parcel),
            Held::Spilled(path) => {
                let bytes = std::fs::read(&*path).map_err(Error::new)?;
                Ok(Arc::new(Parcel::read(bytes.into())?))
            }
        }
    }

    fn free(&self, job: JobId, holds: Holds) -> Result<()> {
        let mut shelf = self.shelf();
        let freed = shelf.parcels.extract_if(Key::all(job, holds), |_, _| true);
        let bytes = |held| if let Held::InMemory(_, bytes) = held { bytes } else { 0 };
        let freed: usize = freed.map(|(_, held)| bytes(held)).sum();
        shelf.bytes -= freed;
        Ok(())
    }
}
