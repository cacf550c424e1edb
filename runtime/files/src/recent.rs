//! A small cache for what is costly to open, so that the pieces of one file share it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use crate::error::Result;

const KEPT: usize = 32;

type Slot<V> = Arc<Mutex<Option<V>>>;

/// The values that were last asked for.
pub(crate) struct Recent<K, V>(Mutex<VecDeque<(K, Slot<V>)>>);

impl<K: PartialEq, V: Clone> Recent<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(VecDeque::new()))
    }

    /// Threads that ask for one key wait while the first makes its value, so `make` must not use rayon.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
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
