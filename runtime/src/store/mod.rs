//! Where jobs leave what later jobs read.

mod loans;
mod memory;
mod parcel;
mod relational;
mod shared;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::JobId;
use sheaf_steps::operator::Result;

pub use self::memory::Memory;
pub use self::parcel::Parcel;
pub use self::relational::Nameless;
pub use self::shared::{Room, Shared};

pub trait Store: Send + Sync {
    fn put(&self, key: Key, parcel: Parcel) -> Result<()>;

    /// Adds to `moved` the bytes that had to come from outside this process.
    fn get(&self, key: Key, moved: &AtomicUsize) -> Result<Arc<Parcel>>;

    /// The same, for a reader that may want only some of the columns.
    fn open(&self, key: Key, moved: &AtomicUsize) -> Result<Entry> {
        self.get(key, moved).map(Entry::Whole)
    }

    /// Drops all that a job left of one kind.
    fn free(&self, job: JobId, holds: Holds) -> Result<()>;

    /// Hears that an entry will not be read again, unless its task is run again.
    fn release(&self, key: Key);

    /// The bytes of its budget that it is not using.
    fn spare(&self) -> usize;

    /// Whether it has had to give up memory.
    fn is_crowded(&self) -> bool;

    /// Gives up all the memory that it holds.
    fn make_room(&self) -> Result<()>;
}

#[derive(Clone)]
pub enum Entry {
    Whole(Arc<Parcel>),
    OnDisk(Arc<memory::OnDisk>),
}

impl Entry {
    pub fn bytes_on_disk(&self) -> usize {
        if let Self::OnDisk(parcel) = self { parcel.bytes() } else { 0 }
    }

    pub fn whole(self) -> Result<Arc<Parcel>> {
        match self {
            Self::Whole(parcel) => Ok(parcel),
            Self::OnDisk(parcel) => parcel.whole().map(Arc::new),
        }
    }

    pub fn get(&self, id: NodeId) -> Result<ArrayRef> {
        match self {
            Self::Whole(parcel) => parcel.get(id),
            Self::OnDisk(parcel) => parcel.get(id),
        }
    }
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

/// Drops something that holds this many arrays. Thousands take a while, so an idle thread does it.
pub fn let_go(arrays: usize, holder: impl Send + 'static) {
    const MANY: usize = 2048;
    if arrays >= MANY {
        rayon::spawn(|| drop(holder));
    }
}
