//! What was expected of a unit, and what was measured.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The planner's estimate of a scan, of a split, or of each group of a shuffle.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub rows: f64,
    pub row_bytes: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    /// How many times it went over its input: once in a job, or once for each fold and bundle.
    pub runs: u64,
    pub rows: u64,
    /// What it gave; for a shuffle, what its tasks asked for.
    pub bytes: u64,
    /// Summed over tasks.
    pub seconds: f64,
    /// The cache spared all of its work.
    pub cached: bool,
    /// How many of the results that its `width` counts the cache spared, in every fold.
    #[serde(default)]
    pub spared: usize,
    /// Some of its results are failures that arose in it, and not in its inputs.
    #[serde(default)]
    pub failed: bool,
    /// For a shuffle on a cluster: the bytes that its tasks had to fetch, as no copy was at hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<u64>,
    /// The workers that ran it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub workers: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contribution {
    pub tasks: u64,
    /// How many times the scheduler handed it some of those.
    pub trips: u64,
    pub seconds: f64,
    /// Bytes, from the store and to it.
    pub fetched: u64,
    pub stored: u64,
}

impl std::ops::AddAssign for Contribution {
    fn add_assign(&mut self, other: Self) {
        self.tasks += other.tasks;
        self.trips += other.trips;
        self.seconds += other.seconds;
        self.fetched += other.fetched;
        self.stored += other.stored;
    }
}
