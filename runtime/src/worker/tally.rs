//! What a unit did, as its operator measures it.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use sheaf_compiler::plan::UnitId;

use super::{Run, lock};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Only a gather counts these.
    pub tasks: usize,
    pub rows: usize,
    pub bytes: usize,
    pub nanoseconds: usize,
    /// Only a shuffle counts these: the bytes that came from outside the process.
    pub moved: usize,
    /// Those that arose in the unit itself.
    pub failures: usize,
}

impl Tally {
    /// The names of its metrics.
    pub const NAMES: [&str; 6] = ["tasks", "rows", "bytes", "nanoseconds", "moved", "failures"];

    pub fn amounts(self) -> [usize; 6] {
        [self.tasks, self.rows, self.bytes, self.nanoseconds, self.moved, self.failures]
    }

    pub fn from_amounts([tasks, rows, bytes, nanoseconds, moved, failures]: [usize; 6]) -> Self {
        Self { tasks, rows, bytes, nanoseconds, moved, failures }
    }

    pub fn since(start: Instant, rows: usize, bytes: usize) -> Self {
        Self { rows, bytes, nanoseconds: start.elapsed().as_nanos() as usize, ..Self::default() }
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        let (own, more) = (self.amounts(), other.amounts());
        *self = Self::from_amounts(std::array::from_fn(|at| own[at] + more[at]));
    }
}

impl Run {
    pub(super) fn tally(&self, unit: UnitId, tally: Tally) {
        *lock(&self.tallies).entry(unit).or_default() += tally;
    }

    pub fn tallies(&self) -> BTreeMap<UnitId, Tally> {
        std::mem::take(&mut lock(&self.tallies))
    }
}
