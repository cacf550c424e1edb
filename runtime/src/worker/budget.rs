//! Shares out the memory that the store is not using. Tasks that do not fit together take turns.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use sheaf_steps::operator::Result;

use super::lock;
use crate::store::Store;

pub struct Budget {
    /// The bytes of `--memory`, of which the store may use half.
    pub limit: usize,
    store: Arc<dyn Store>,
    granted: Mutex<usize>,
    returned: Condvar,
}

/// Bytes that one task may hold.
pub struct Grant<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize, store: Arc<dyn Store>) -> Self {
        Self { limit, store, granted: Mutex::new(0), returned: Condvar::new() }
    }

    fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.limit / 2 + self.store.spare()
    }

    /// Waits for room. A task that has none even alone takes the store's.
    ///
    /// It must not be called on the rayon pool, whose threads the other tasks need in order to end.
    pub fn take(&self, bytes: usize) -> Result<Grant<'_>> {
        let bytes = bytes.min(self.limit);
        let must_wait = |granted: &mut usize| *granted > 0 && !self.has_room(*granted + bytes);
        let waited = self.returned.wait_while(lock(&self.granted), must_wait);
        let mut granted = waited.unwrap_or_else(PoisonError::into_inner);
        if !self.has_room(bytes) {
            self.store.make_room()?;
        }
        *granted += bytes;
        Ok(Grant { budget: self, bytes })
    }
}

impl Grant<'_> {
    /// Whether it could grow to this many bytes without waiting.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let (more, mut granted) = (bytes.saturating_sub(self.bytes), lock(&self.budget.granted));
        let has_room = more == 0 || self.budget.has_room(*granted + more);
        if has_room {
            (*granted, self.bytes) = (*granted + more, self.bytes + more);
        }
        has_room
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        *lock(&self.budget.granted) -= self.bytes;
        self.budget.returned.notify_all();
    }
}
