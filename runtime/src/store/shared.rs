//! The store of a cluster: a folder that every process reaches, with what this process has fetched
//! or made kept in memory.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use sheaf_compiler::plan::JobId;
use sheaf_files::Folder;
use sheaf_steps::operator::{Error, Result};

use super::{Holds, Key, Parcel, Store};
use crate::worker::lock;

pub struct Shared {
    folder: Folder,
    room: Room,
    /// An entry is locked while it is fetched, so that tasks that want it together fetch it once.
    kept: Mutex<BTreeMap<Key, Arc<Mutex<Option<Kept>>>>>,
    /// A task has needed the room, so nothing more is kept.
    is_crowded: AtomicBool,
    fetched: AtomicU64,
    stored: AtomicU64,
}

/// The bytes that are left for keeping parcels, over all the runs of a process.
///
/// Nothing is evicted to make room: a loop over more blocks than fit would then miss every one.
#[derive(Clone)]
pub struct Room(Arc<AtomicUsize>);

struct Kept {
    parcel: Arc<Parcel>,
    bytes: usize,
    room: Room,
}

impl Room {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    fn keep(&self, parcel: &Arc<Parcel>, bytes: usize) -> Option<Kept> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok()?;
        Some(Kept { parcel: parcel.clone(), bytes, room: self.clone() })
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.room.0.fetch_add(self.bytes, Relaxed);
    }
}

impl Shared {
    pub fn new(folder: Folder, room: Room) -> Self {
        let (kept, is_crowded) = Default::default();
        Self { folder, room, kept, is_crowded, fetched: 0.into(), stored: 0.into() }
    }

    /// Drops this process's copies of what another has freed.
    pub fn forget(&self, job: JobId, holds: Holds) {
        lock(&self.kept).extract_if(Key::all(job, holds), |_, _| true).for_each(drop);
    }

    /// The bytes fetched and stored since the last call.
    pub fn take_traffic(&self) -> (u64, u64) {
        (self.fetched.swap(0, Relaxed), self.stored.swap(0, Relaxed))
    }

    fn keep(&self, parcel: &Arc<Parcel>, bytes: usize) -> Option<Kept> {
        (!self.is_crowded()).then(|| self.room.keep(parcel, bytes))?
    }

    fn entry(&self, key: Key) -> Arc<Mutex<Option<Kept>>> {
        lock(&self.kept).entry(key).or_default().clone()
    }
}

impl Store for Shared {
    /// A task that runs again replaces what it left, whole.
    fn put(&self, key: Key, parcel: Parcel) -> Result<()> {
        // States that share their numbers count them many times.
        let mut bytes = Vec::with_capacity(parcel.bytes().min(64 << 20) / 8 * 9);
        parcel.write(&mut bytes)?;
        let length = bytes.len();
        self.folder.put(&name(key), bytes).map_err(Error::new)?;
        self.stored.fetch_add(length as u64, Relaxed);
        *lock(&self.entry(key)) = self.keep(&Arc::new(parcel), length);
        Ok(())
    }

    fn get(&self, key: Key, moved: &AtomicUsize) -> Result<Arc<Parcel>> {
        let entry = self.entry(key);
        let mut entry = lock(&entry);
        if let Some(kept) = &*entry {
            return Ok(kept.parcel.clone());
        }
        let bytes = self.folder.get(&name(key)).map_err(Error::new)?;
        let length = bytes.len();
        moved.fetch_add(length, Relaxed);
        self.fetched.fetch_add(length as u64, Relaxed);
        let parcel = Arc::new(Parcel::read(bytes)?);
        *entry = self.keep(&parcel, length);
        Ok(parcel)
    }

    fn free(&self, job: JobId, holds: Holds) -> Result<()> {
        self.forget(job, holds);
        self.folder.delete_prefix(&prefix(job, holds)).map_err(Error::new)
    }

    fn release(&self, key: Key) {
        lock(&self.kept).remove(&key);
    }

    fn spare(&self) -> usize {
        self.room.0.load(Relaxed)
    }

    fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    fn make_room(&self) -> Result<()> {
        self.is_crowded.store(true, Relaxed);
        lock(&self.kept).clear();
        Ok(())
    }
}

fn prefix(job: JobId, holds: Holds) -> String {
    format!("{holds:?}-{}", job.0).to_lowercase()
}

fn name(Key { job, holds, place }: Key) -> String {
    format!("{}/{}-{}.arrows", prefix(job, holds), place.0, place.1)
}
