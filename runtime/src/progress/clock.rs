//! The time that a job's tasks have left, from how long the finished ones took.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sheaf_compiler::Plan;
use sheaf_compiler::bundles::{Counts, task_seconds};
use sheaf_compiler::plan::{JobId, UnitId};

use crate::stage::{Errand, Task};

pub struct Clock {
    start: Instant,
    slots: usize,
    unfinished: usize,
    /// Each learner's estimates are off by a factor of its own.
    work: BTreeMap<Option<UnitId>, Work>,
    /// The plan's estimate for the fits of later jobs, in seconds.
    later: f64,
}

/// `all` and `done` are in the cost model's terms.
#[derive(Clone, Copy, Default)]
struct Work {
    all: f64,
    done: f64,
    seconds: f64,
}

impl Clock {
    pub fn start(plan: &Plan, job: JobId, tasks: &[Errand], slots: usize) -> Self {
        let mut work: BTreeMap<_, Work> = BTreeMap::new();
        for (unit, weight) in tasks.iter().map(|(_, task)| weigh(plan, task)) {
            work.entry(unit).or_default().all += weight;
        }
        let later = plan.jobs[job.0 + 1..].iter().flat_map(|job| &job.units);
        let shuffles = later.filter_map(|unit| plan[*plan[*unit].inputs.first()?].choice);
        let later = shuffles.map(|choice| choice.estimates.chosen).sum();
        let slots = slots.min(tasks.len());
        Self { start: Instant::now(), slots, unfinished: tasks.len(), work, later }
    }

    /// Whether every task has now started, so that the job would wait for more work in this one.
    pub fn end_task(&mut self, plan: &Plan, task: &Task, took: Duration) -> bool {
        let (unit, weight) = weigh(plan, task);
        let work = self.work.entry(unit).or_default();
        work.done += weight;
        work.seconds += took.as_secs_f64();
        self.unfinished = self.unfinished.saturating_sub(1);
        self.unfinished < self.slots
    }

    pub fn done(&self) -> f64 {
        self.seconds().map_or(0.0, |(done, all)| done / all)
    }

    /// `None` before the first task ends, and once the estimate has run out.
    pub fn left(&self) -> Option<Duration> {
        let left = self.seconds()?.1 / self.slots as f64 - self.start.elapsed().as_secs_f64();
        Duration::try_from_secs_f64(left + self.later).ok().filter(|_| left > 0.0)
    }

    /// What the finished tasks took, and what all will at that rate.
    fn seconds(&self) -> Option<(f64, f64)> {
        let sum = |part: fn(&Work) -> f64| self.work.values().map(part).sum::<f64>();
        let (seconds, done) = (sum(|work| work.seconds), sum(|work| work.done));
        let rate =
            |work: &Work| if work.done > 0.0 { work.seconds / work.done } else { seconds / done };
        (seconds > 0.0)
            .then(|| (seconds, self.work.values().map(|work| work.all * rate(work)).sum()))
    }
}

fn weigh(plan: &Plan, task: &Task) -> (Option<UnitId>, f64) {
    /// Only ratios matter, but a gather with no estimate must still count.
    const COUNTS: Counts = Counts { folds: 1, keys: 1, classes: 2, rows: 1.0, row_bytes: 0.0 };
    const LEAST: f64 = 1e-9;
    let Task::Gather { unit, families, .. } = task else { return (None, 1.0) };
    let bundle: Vec<&[_]> = families.iter().map(Vec::as_slice).collect();
    (Some(*unit), task_seconds(plan, &bundle, COUNTS).max(LEAST))
}
