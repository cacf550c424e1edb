//! A small cache for what is costly to open, so that the pieces of one file share it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Once, PoisonError};

use crate::error::Result;

const KEPT: usize = 32;

type Slot<V> = Arc<Mutex<Option<V>>>;

/// The values that were last asked for.
pub(crate) struct Recent<K, V>(Mutex<VecDeque<(K, Slot<V>)>>, Once);

/// What empties each cache that has been used.
static CLEARERS: Mutex<Vec<Box<dyn Fn() + Send>>> = Mutex::new(Vec::new());

/// For a process that outlives its runs: lets go of every footer and temporary copy. A file that is
/// written twice within one tick of the clock keeps its identity, and would otherwise be read stale.
pub fn forget_opened() {
    CLEARERS.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(|clear| clear());
}

impl<K: PartialEq + Send, V: Clone + Send> Recent<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()), Once::new())
    }

    /// Threads that ask for one key wait while the first makes its value, so `make` must not use rayon.
    pub fn get(&'static self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        self.1.call_once(|| {
            let clear = || self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
            CLEARERS.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(clear));
        });
        let slot = self.slot(key);
        let mut value = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match &*value {
            Some(value) => Ok(value.clone()),
            None => Ok(value.insert(make()?).clone()),
        }
    }

    fn slot(&self, key: K) -> Slot<V> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known =
            slots.iter().position(|(other, _)| *other == key).and_then(|at| slots.remove(at));
        let slot = known.map(|(_, slot)| slot).unwrap_or_default();
        slots.push_front((key, slot.clone()));
        slots.truncate(KEPT);
        slot
    }
}
