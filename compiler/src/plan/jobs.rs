//! Orders the units into jobs.
//!
//! Everything that is ready to read one table goes into one job, so the table is passed over once.
//! The newest table goes first, so that it can be dropped before the next one is made: memory then
//! does not grow with a sweep that makes many tables.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::units::Sources;
use super::{Job, JobId, JobKind, Kind, NodeId, Plan, UnitId, keeps};

/// Something that a job is run for, in order of urgency: sums wait, so that more can share a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Goal {
    Derive(UnitId),
    Gather(UnitId),
    Sum(UnitId),
    Output(usize),
    Query(UnitId),
}

/// If the `outputs_wait`, none is begun until all the rows of all of them have been worked out.
pub(super) fn schedule(plan: &mut Plan, sources: &Sources, is_cluster: bool, outputs_wait: bool) {
    let goals: Vec<Option<Goal>> = plan.units.iter().map(|unit| goal(plan, unit.id)).collect();
    // For each unit, the goals that it reads, directly or through maps.
    let mut needs: Vec<Vec<UnitId>> = Vec::new();
    let through = |needs: &Vec<Vec<UnitId>>, inputs: &[UnitId]| -> Vec<UnitId> {
        let of =
            |unit: &UnitId| goals[unit.0].map_or_else(|| needs[unit.0].clone(), |_| vec![*unit]);
        inputs.iter().flat_map(of).sorted().dedup().collect()
    };
    for unit in &plan.units {
        needs.push(through(&needs, &unit.inputs));
    }
    let outputs: Vec<_> =
        plan.outputs.iter().map(|o| through(&needs, &sources[o.table.0])).collect();

    let mut queue = Queue::new(plan);
    for unit in &plan.units {
        if let Some(goal) = goals[unit.id.0] {
            queue.add(goal, needs[unit.id.0].iter().filter_map(|need| goals[need.0]).collect());
        }
    }
    let mut printed = None;
    for (index, needs) in outputs.iter().enumerate() {
        // Standard output gets its tables in the order of the statements.
        let is_printed = plan.outputs[index].to == super::Destination::Print;
        let before = if is_printed { printed.replace(Goal::Output(index)) } else { None };
        queue.add(
            Goal::Output(index),
            needs.iter().filter_map(|n| goals[n.0]).chain(before).collect(),
        );
    }
    plan.jobs = std::iter::from_fn(|| queue.next_job()).collect();
    plan.jobs.sort_by_key(|job| outputs_wait && matches!(job.kind, JobKind::Output(_)));

    keeps::choose(plan, is_cluster, outputs_wait);
    free_states(plan, &needs, &outputs);
    number_by_job(plan, sources);
}

fn goal(plan: &Plan, unit: UnitId) -> Option<Goal> {
    match plan[plan[unit].nodes().next()?].kind {
        Kind::Derive => Some(Goal::Derive(unit)),
        Kind::Gather(_) => Some(Goal::Gather(unit)),
        Kind::Sum { .. } => Some(Goal::Sum(unit)),
        Kind::Query { .. } => Some(Goal::Query(unit)),
        _ => None,
    }
}

impl Job {
    pub fn new(kind: JobKind, units: Vec<UnitId>) -> Self {
        let (keeps, derives) = (Vec::new(), Vec::new());
        Self { kind, units, keeps, derives, frees_blocks: Vec::new(), frees_states: Vec::new() }
    }
}

struct Queue<'a> {
    plan: &'a Plan,
    missing: BTreeMap<Goal, usize>,
    waiters: BTreeMap<Goal, Vec<Goal>>,
    /// The goals that can run, by their table's age and their table. Those with none come last.
    ready: BTreeMap<(isize, Option<NodeId>), BTreeSet<Goal>>,
    /// When each table was made or first read. A scan that is yet to be read has no entry.
    ages: HashMap<NodeId, isize>,
}

impl<'a> Queue<'a> {
    fn new(plan: &'a Plan) -> Self {
        let (missing, waiters, ready) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        Self { plan, missing, waiters, ready, ages: HashMap::new() }
    }

    fn add(&mut self, goal: Goal, needs: Vec<Goal>) {
        self.missing.insert(goal, needs.len());
        needs.iter().for_each(|need| self.waiters.entry(*need).or_default().push(goal));
        if needs.is_empty() {
            self.release(goal);
        }
    }

    fn release(&mut self, goal: Goal) {
        let plan = self.plan;
        let first = |unit: UnitId| plan[unit].families[0][0];
        let table = match goal {
            Goal::Derive(unit) => plan[first(unit)].split,
            Goal::Gather(unit) | Goal::Sum(unit) => plan.table_of(first(unit)),
            Goal::Output(index) => plan.table_of(plan.outputs[index].table),
            Goal::Query(unit) => {
                // A loop over a state waits as if it read the table that the state was made from.
                let node = &plan[first(unit)];
                let state = node.states.first().filter(|_| plan[unit].loops);
                node.inputs.first().or(state).and_then(|read| plan.table_of(*read))
            }
        };
        self.ready.entry(self.key(table)).or_default().insert(goal);
    }

    fn key(&self, table: Option<NodeId>) -> (isize, Option<NodeId>) {
        let age = |table: NodeId| self.ages.get(&table).copied().unwrap_or(-1 - table.0 as isize);
        (table.map_or(isize::MAX, age), table)
    }

    fn finish(&mut self, goal: Goal) {
        for waiter in self.waiters.remove(&goal).unwrap_or_default() {
            let missing = self.missing.entry(waiter).or_insert(1);
            *missing -= 1;
            if *missing == 0 {
                self.release(waiter);
            }
        }
    }

    /// Takes the ready goals on a table that `pick` gives a unit for, and counts them as done.
    fn take(&mut self, table: Option<NodeId>, pick: fn(Goal) -> Option<UnitId>) -> Vec<UnitId> {
        let ready = self.ready.entry(self.key(table)).or_default();
        let goals: Vec<Goal> = ready.extract_if(.., |goal| pick(*goal).is_some()).collect();
        goals.iter().for_each(|goal| self.finish(*goal));
        goals.into_iter().filter_map(pick).collect()
    }

    fn next_job(&mut self) -> Option<Job> {
        let ((_, table), mut goals) =
            std::iter::from_fn(|| self.ready.pop_last()).find(|(_, g)| !g.is_empty())?;
        if let Some(table) = table {
            let age = self.ages.len() as isize;
            self.ages.entry(table).or_insert(age);
        }
        let first = *goals.first()?;
        if matches!(first, Goal::Output(_) | Goal::Query(_)) {
            goals.remove(&first);
        }
        self.ready.insert(self.key(table), goals);
        let mut job = match (first, table) {
            (Goal::Output(index), _) => Job::new(JobKind::Output(index), Vec::new()),
            (Goal::Query(unit), _) => {
                for made in self.plan[unit].nodes() {
                    self.ages.insert(made, self.ages.len() as isize);
                }
                Job::new(JobKind::Query, vec![unit])
            }
            (Goal::Gather(_), Some(rows)) => {
                let pick = |goal| if let Goal::Gather(unit) = goal { Some(unit) } else { None };
                return Some(Job::new(JobKind::Gather(rows), self.take(table, pick)));
            }
            (Goal::Sum(_), Some(rows)) => {
                let pick = |goal| if let Goal::Sum(unit) = goal { Some(unit) } else { None };
                Job::new(JobKind::Pass(rows), self.take(table, pick))
            }
            _ => Job::new(JobKind::Derive, Vec::new()),
        };
        if matches!(job.kind, JobKind::Output(_) | JobKind::Query) {
            self.finish(first);
            return Some(job);
        }
        let split = table.and_then(|table| self.plan[table].split);
        loop {
            let pick = |goal| if let Goal::Derive(unit) = goal { Some(unit) } else { None };
            match self.take(split, pick) {
                derives if derives.is_empty() => return Some(job),
                derives => job.derives.extend(derives),
            }
        }
    }
}

fn free_states(plan: &mut Plan, needs: &[Vec<UnitId>], outputs: &[Vec<UnitId>]) {
    let mut made_in = HashMap::new();
    let mut last_read = BTreeMap::new();
    for (at, job) in plan.jobs.iter().enumerate() {
        let units = || job.units.iter().chain(&job.derives);
        if job.kind != JobKind::Query {
            made_in.extend(units().map(|unit| (*unit, JobId(at))));
        }
        let output = if let JobKind::Output(index) = job.kind { &outputs[index][..] } else { &[] };
        let read = units().flat_map(|unit| &needs[unit.0]).chain(output);
        last_read.extend(read.filter_map(|unit| Some((*made_in.get(unit)?, at))));
    }
    for (made, at) in last_read {
        plan.jobs[at].frees_states.push(made);
    }
}

/// Gives each unit the first job in which it runs, and renumbers the units in that order.
fn number_by_job(plan: &mut Plan, sources: &Sources) {
    let mut first = vec![usize::MAX; plan.units.len()];
    for (at, job) in plan.jobs.iter().enumerate().rev() {
        let output = if let JobKind::Output(index) = job.kind {
            Some(plan.outputs[index].table)
        } else {
            None
        };
        let columns = job.keeps.iter().chain(&output).flat_map(|node| &sources[node.0]);
        columns.chain(&job.units).chain(&job.derives).for_each(|unit| first[unit.0] = at);
    }
    for unit in plan.units.iter().rev() {
        unit.inputs.iter().for_each(|input| first[input.0] = first[input.0].min(first[unit.id.0]));
    }
    plan.units.sort_by_key(|unit| first[unit.id.0]);
    let mut new = vec![UnitId(0); plan.units.len()];
    plan.units.iter().enumerate().for_each(|(at, unit)| new[unit.id.0] = UnitId(at));
    for unit in &mut plan.units {
        (unit.job, unit.id) = (JobId(first[unit.id.0]), new[unit.id.0]);
        unit.inputs = unit.inputs.iter().map(|input| new[input.0]).sorted().collect();
    }
    for id in plan.jobs.iter_mut().flat_map(|job| job.units.iter_mut().chain(&mut job.derives)) {
        *id = new[id.0];
    }
}
