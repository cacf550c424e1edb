//! Chooses what to keep: that which is much cheaper to write and load than it was to compute.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::{ArrayRef, UInt8Array};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use sheaf_compiler::plan::{JobId, Kind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::{bytes_of, compact};

use super::keeper::Keeper;
use super::record::Address;
use super::results::Results;
use super::slot::Slot;
use crate::exec::Done;
use crate::stage::{Errand, Stage, Table, Task};
use crate::store::{Entry, Holds, Key, Store};
use crate::worker::lock;

// What writing costs, in nanoseconds.
const BYTE_COST: usize = 2;
const ARRAY_COST: usize = 1500;
/// Keeping a result may add this share to the time that it took.
const SHARE: u32 = 20;
/// What a plan may spend beyond that, so that a small one is kept whole.
const ALLOWANCE: usize = 600_000;
/// States up to this many bytes that a query reads, such as scores, are always kept: they stand for
/// all the work before them.
const SMALL_BYTES: usize = 256;
/// A quicker call of a map is not worth weighing, unless an earlier call has left it some credit.
const SLOW_MAP: Duration = Duration::from_millis(1);

pub struct Ledger {
    allowance: usize,
    /// How long the tasks of each pass took.
    passes: HashMap<JobId, Duration>,
    /// The states that queries read.
    last_states: HashSet<NodeId>,
    /// A map under a split is worked out by every task that reads it, but is kept once.
    maps: HashSet<Address>,
}

impl Ledger {
    pub fn of(plan: &Plan) -> Self {
        let queries = plan.nodes.iter().filter(|node| matches!(node.kind, Kind::Query { .. }));
        Self {
            allowance: ALLOWANCE,
            passes: HashMap::default(),
            last_states: queries.flat_map(|node| &node.states).copied().collect(),
            maps: HashSet::default(),
        }
    }

    /// Pays a cost out of what some work has earned, or else out of the allowance.
    fn pay(&mut self, cost: usize, earned: &mut usize) -> Option<()> {
        let purse = if cost <= *earned { earned } else { &mut self.allowance };
        *purse = purse.checked_sub(cost)?;
        Some(())
    }
}

fn earned(work: Duration) -> usize {
    (work / SHARE).as_nanos() as usize
}

/// Whether some work has earned the keeping of so many bytes.
pub fn is_worth_keeping(bytes: usize, work: Duration) -> bool {
    BYTE_COST * bytes <= earned(work).max(ALLOWANCE)
}

/// `None` if that is more than `most`.
fn cost<'a>(mut arrays: impl ExactSizeIterator<Item = &'a ArrayRef>, most: usize) -> Option<usize> {
    let fixed = Some(ARRAY_COST * arrays.len()).filter(|cost| *cost <= most)?;
    arrays.try_fold(fixed, |cost, array| {
        Some(cost + BYTE_COST * bytes_of(array)).filter(|cost| *cost <= most)
    })
}

impl Keeper {
    /// Keeps what a task has left in the store. `table` is what it reported.
    pub fn keep(
        &self,
        (stage, store): (&Stage, &dyn Store),
        (job, task): (JobId, &Task),
        table: Option<&Table>,
        mut work: Duration,
    ) {
        match (task, table) {
            (Task::Pass { .. }, _) => *lock(&self.ledger).passes.entry(job).or_default() += work,
            (Task::Reduce { fold }, _) => {
                let units = &self.plan.jobs[job.0].units;
                let first = units.iter().flat_map(|unit| self.plan[*unit].nodes()).next();
                let split = first.and_then(|id| stage.tables.get(&self.plan[id].split?));
                let pass = lock(&self.ledger).passes.get(&job).copied().unwrap_or_default();
                work += pass / split.map_or(1, |table| table.folds.count() as u32);
                self.keep_states(store, job, (*fold, 0), work);
            }
            (Task::Gather { fold, parcel, .. }, _) => {
                self.keep_states(store, job, (*fold, *parcel), work);
            }
            (Task::Query(id), Some(table)) => {
                self.keep_table(store, job, *id, table, work);
            }
            (Task::Query(_), None) => {}
        }
        lock(&self.journal).worked(work);
    }

    /// The same for one partition that a cluster ran. Fetching what it left would slow the run, unless
    /// that is little.
    pub fn keep_remote(&self, place: (&Stage, &dyn Store), tasks: &[Errand], done: &Done) {
        let Some((_, effort)) = done.by.as_ref().filter(|_| !tasks.is_empty()) else { return };
        let work = Duration::from_secs_f64(effort.seconds);
        let is_little = is_worth_keeping(effort.stored as usize, work);
        for ((job, task), report) in tasks.iter().zip(&done.reports) {
            report.remarks.iter().for_each(|remark| self.hear(remark.clone()));
            // A query's blocks are fetched only once they are known to be worth it.
            if is_little || matches!(task, Task::Pass { .. } | Task::Query(_)) {
                let table = report.table.as_ref().map(|(_, table)| table);
                self.keep(place, (*job, task), table, work / tasks.len() as u32);
            }
        }
    }

    /// A unit's states are kept together or not at all, the cheapest unit's first.
    fn keep_states(&self, store: &dyn Store, job: JobId, place: (usize, usize), work: Duration) {
        let key = Key { job, holds: Holds::States, place };
        let entry = store.open(key, &Default::default()).ok();
        let entry = entry.filter(|entry| entry.bytes_on_disk() <= self.most_bytes);
        let Some(Ok(parcel)) = entry.map(Entry::whole) else { return };
        let slot = Slot::State(place.0);
        let states = parcel.0.iter().filter_map(|(id, state)| Some((*id, state.as_ref().ok()?)));
        let states = states.filter(|(id, _)| self.is_wanted(*id, slot));
        let units = states.into_group_map_by(|(id, _)| self.units[id.0]);

        let mut earned = earned(work);
        let most = earned.max(lock(&self.ledger).allowance).min(BYTE_COST * self.most_bytes);
        let priced = units.into_values().filter_map(|states| {
            let is_last = lock(&self.ledger).last_states.contains(&states[0].0);
            let is_free = is_last && states.iter().all(|(_, state)| bytes_of(state) <= SMALL_BYTES);
            Some((
                if is_free { 0 } else { cost(states.iter().map(|(_, state)| *state), most)? },
                states,
            ))
        });
        for (cost, states) in priced.sorted_by_key(|(cost, _)| *cost) {
            if lock(&self.ledger).pay(cost, &mut earned).is_some() {
                self.write(states.into_iter().map(|(id, state)| (id, slot, state.clone())), cost);
            }
        }
    }

    /// A split's outline is kept even if its rows are not, as it says how many folds there are.
    fn keep_table(
        &self,
        store: &dyn Store,
        job: JobId,
        id: NodeId,
        table: &Table,
        work: Duration,
    ) -> Option<()> {
        self.plan[id].key.filter(|_| table.blocks.iter().all(|block| block.error.is_none()))?;
        let columns = self.widths[id.0];
        let cost =
            table.blocks.iter().map(|block| ARRAY_COST * columns + BYTE_COST * block.bytes).sum();
        let is_worth =
            table.failed.is_empty() && lock(&self.ledger).pay(cost, &mut earned(work)).is_some();
        for block in table.blocks.iter().filter(|block| is_worth && block.rows > 0) {
            let key = Key { job, holds: Holds::Blocks, place: block.place };
            let parcel = store.get(key, &Default::default()).ok()?;
            let slot = Slot::Block { fold: 0, place: block.lasting_place() };
            let columns =
                parcel.0.iter().filter_map(|(id, column)| Some((*id, column.as_ref().ok()?)));
            let columns = columns.filter(|(id, _)| self.is_wanted(*id, slot));
            self.write(columns.map(|(id, column)| (id, slot, compact(column))), block.bytes);
        }
        let is_split = self.plan[id].split.is_some();
        ((is_worth || is_split) && self.is_wanted(id, Slot::Outline)).then_some(())?;
        let outline = Table { failed: Vec::new(), ..table.clone() };
        let json = UInt8Array::from(serde_json::to_vec(&outline).ok()?);
        let bytes = json.len();
        self.write(std::iter::once((id, Slot::Outline, Arc::new(json) as ArrayRef)), bytes)
    }

    /// Keeps the columns that one call of a map gave for one block, if the map is a slow one.
    /// What a call does not spend goes to the next, since a program's first call pays for its start.
    pub fn keep_columns<'a>(
        &self,
        (first, columns): (NodeId, impl Iterator<Item = (NodeId, &'a ArrayRef)>),
        slot: Slot,
        work: Duration,
    ) -> Option<()> {
        let credit = &self.credits[self.units[first.0]?.0];
        (work >= SLOW_MAP || credit.load(Relaxed) > 0).then_some(())?;
        let mut columns = columns.filter(|(id, _)| self.is_wanted(*id, slot)).collect_vec();
        let purse = earned(work) + credit.swap(0, Relaxed);
        let cost = cost(columns.iter().map(|(_, column)| *column), purse)?;
        credit.fetch_add(purse - cost, Relaxed);
        let mut ledger = lock(&self.ledger);
        columns.retain(|(id, _)| slot.of(&self.plan[*id]).is_some_and(|at| ledger.maps.insert(at)));
        drop(ledger);
        self.write(columns.into_iter().map(|(id, column)| (id, slot, compact(column))), cost)?;
        lock(&self.journal).worked(work);
        Some(())
    }

    fn is_wanted(&self, id: NodeId, slot: Slot) -> bool {
        self.scans[id.0].is_some()
            && slot.of(&self.plan[id]).is_some_and(|address| !self.index.was_read(address))
    }

    /// Adds one record, unless it takes far more than the bytes that were expected.
    fn write(
        &self,
        arrays: impl Iterator<Item = (NodeId, Slot, ArrayRef)>,
        expected: usize,
    ) -> Option<()> {
        let mut arrays = arrays.collect_vec();
        let remarks = lock(&self.remarks);
        arrays.retain(|(id, ..)| !remarks.is_spoiled(*id));
        let notes = remarks.reaching(arrays.iter().map(|(id, ..)| *id));
        drop(remarks);
        let (shelf, input) = self.shelves.get(&self.scans[arrays.first()?.0.0]?)?;
        let most = 4 * (expected + ARRAY_COST * arrays.len());
        let item = |(id, slot, array): (NodeId, Slot, _)| Some((slot.of(&self.plan[id])?, array));
        let items = arrays.into_iter().filter_map(item).collect_vec();
        let record = Results::seal(*shelf, &items, &notes, most)?;
        lock(&self.journal).add((*shelf, input), record);
        Some(())
    }
}
