//! Who is in the cluster. Each worker and each run holds a stream open to the scheduler, and is a
//! member for as long as it does: a process that dies is noticed when its connection closes.
//!
//! The stream carries the roster, whenever that changes and whenever there is new work. So nobody
//! has to poll.

use std::collections::BTreeMap;

/// The one call that Ballista's protocol lacks.
pub const JOIN: &str = "/sheaf.Cluster/Join";

/// What a worker offers, or all of them together. A run joins with none.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Capacity {
    #[prost(uint32, tag = "1")]
    pub slots: u32,
    /// The bytes that a task may hold in any slot.
    #[prost(uint64, tag = "2")]
    pub task_memory: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Roster {
    /// The number of the member who is told. Numbers only grow.
    #[prost(uint64, tag = "1")]
    pub(crate) own: u64,
    #[prost(uint64, tag = "2")]
    newest: u64,
    #[prost(uint64, repeated, tag = "3")]
    runs: Vec<u64>,
    #[prost(message, required, tag = "4")]
    pub(crate) capacity: Capacity,
}

impl Roster {
    /// A run's first task may arrive before the roster that lists it.
    pub fn has_ended(&self, run: u64) -> bool {
        run <= self.newest && !self.runs.contains(&run)
    }
}

/// The scheduler's own list.
#[derive(Default)]
pub struct Members {
    newest: u64,
    all: BTreeMap<u64, Capacity>,
    roster: Roster,
}

impl Members {
    pub fn add(&mut self, capacity: Capacity) -> u64 {
        self.newest += 1;
        self.all.insert(self.newest, capacity);
        self.count();
        self.newest
    }

    pub fn remove(&mut self, number: u64) {
        self.all.remove(&number);
        self.count();
    }

    pub fn roster_for(&self, own: u64) -> Roster {
        Roster { own, ..self.roster.clone() }
    }

    fn count(&mut self) {
        let workers = || self.all.values().filter(|member| member.slots > 0);
        let runs = self.all.iter().filter(|(_, member)| member.slots == 0);
        self.roster = Roster {
            own: 0,
            newest: self.newest,
            runs: runs.map(|(number, _)| *number).collect(),
            capacity: Capacity {
                slots: workers().fold(0, |sum, worker| worker.slots.saturating_add(sum)),
                task_memory: workers().map(|worker| worker.task_memory).min().unwrap_or(0),
            },
        };
    }
}
