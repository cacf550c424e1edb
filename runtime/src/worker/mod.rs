//! Runs tasks. A worker has the plan and the store, and learns the rest from each task's stage, so
//! it need not be in the driver's process.

mod audience;
mod budget;
mod caching;
mod call;
mod evaluate;
mod gather;
mod group;
mod needs;
mod pending;
mod preview;
mod program;
mod query;
mod resident;
mod sink;
mod source;
mod sum;
mod tally;
mod tap;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use arrow::array::ArrayRef;
use datafusion::execution::TaskContext;
use serde::Deserialize;
use sheaf_compiler::merge::Audience;
use sheaf_compiler::plan::{Job, JobId, Kind, UnitId};
use sheaf_compiler::{NodeId, Plan};
use sheaf_files::Source;
use sheaf_steps::Registry;
use sheaf_steps::operator::{Error, Notes, Result, Runner, Settings, State};
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::call::guarded;
pub use self::query::View;
pub use self::resident::Resident;
pub use self::sum::is_summed;
pub use self::tally::Tally;
pub use self::tap::Tap;
use crate::cache::Remark;
use crate::stage::{Errand, Report, Stage, Task};
use crate::store::{Entry, Holds, Key, Parcel, Store, let_go};
use crate::{Config, Progress};

type States = foldhash::HashMap<NodeId, Result<State>>;

pub struct Worker {
    pub plan: Plan,
    pub store: Arc<dyn Store>,
    pub config: Config,
    /// By node.
    facts: Vec<Facts>,
    audiences: Option<Vec<Audience>>,
    table_columns: Vec<Vec<NodeId>>,
    sources: HashMap<NodeId, Source>,
    slots: Semaphore,
    budget: budget::Budget,
    /// The states of each job and fold that have been fetched, with what was prepared from them.
    states: Mutex<foldhash::HashMap<(JobId, usize), Arc<States>>>,
    programs: program::Cache,
    caching: caching::Caching,
    tap: Mutex<Option<Tap>>,
    /// Set if someone is watching the run.
    pub progress: OnceLock<Arc<Progress>>,
    /// Why no further task should start.
    stopped: OnceLock<Error>,
}

/// What the plan says about a node, indexed.
#[derive(Default)]
struct Facts {
    /// Its unit, and its family in that unit.
    unit: Option<(UnitId, usize)>,
    /// The job that leaves it in the store.
    stored_by: Option<JobId>,
    runner: Option<Runner>,
    settings: OnceLock<Result<Settings>>,
    /// For a scan: the rows of its longest piece, and the bytes of a row.
    piece: OnceLock<(usize, usize)>,
}

/// Some tasks of one stage, being run.
pub struct Run {
    worker: Arc<Worker>,
    stage: Arc<Stage>,
    pub notes: Notes,
    remarks: Mutex<Vec<Remark>>,
    tallies: Mutex<BTreeMap<UnitId, Tally>>,
    /// The bytes that the task in hand has had to fetch from outside this process.
    moved: AtomicUsize,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Worker {
    pub fn new(
        plan: Plan,
        registry: &Registry,
        store: Arc<dyn Store>,
        config: Config,
    ) -> Result<Self> {
        let mut facts: Vec<Facts> = plan.nodes.iter().map(|_| Facts::default()).collect();
        let mut sources = HashMap::new();
        for (at, (node, facts)) in plan.nodes.iter().zip(&mut facts).enumerate() {
            match (node.kind, &node.operator) {
                (Kind::Filter, _) | (_, None) => {}
                // Its state is in the plan, or its rows will be handed over.
                (kind, Some(op))
                    if op.payload.is_some() || (kind == Kind::Scan && op.settings.is_null()) => {}
                (Kind::Scan, Some(op)) => {
                    sources
                        .insert(NodeId(at), Source::deserialize(&op.settings).map_err(Error::new)?);
                }
                (_, Some(op)) => {
                    let unknown = || Error::new(format!("there is no operator `{}`", op.name));
                    facts.runner = Some(registry.runner(&op.name).ok_or_else(unknown)?);
                }
            }
        }
        for unit in &plan.units {
            for (family, nodes) in unit.families.iter().enumerate() {
                nodes.iter().for_each(|id| facts[id.0].unit = Some((unit.id, family)));
            }
        }
        let table_columns = plan.table_columns();
        for (at, job) in plan.jobs.iter().enumerate() {
            let made = job.units.iter().chain(&job.derives).flat_map(|unit| plan[*unit].nodes());
            let made = made.flat_map(|id| table_columns[id.0].iter().copied().chain([id]));
            made.chain(job.keeps.iter().copied())
                .for_each(|id| facts[id.0].stored_by = Some(JobId(at)));
        }
        Ok(Self {
            audiences: plan.audiences(),
            budget: budget::Budget::new(config.memory, store.clone()),
            plan,
            store,
            config,
            facts,
            table_columns,
            sources,
            slots: Semaphore::new(config.threads),
            states: Mutex::default(),
            programs: program::Cache::default(),
            caching: caching::Caching::Off,
            tap: Mutex::default(),
            progress: OnceLock::new(),
            stopped: OnceLock::new(),
        })
    }

    /// For a plan that was compiled with another current folder.
    pub fn reading_from(mut self, folder: &Path) -> Self {
        self.sources.values_mut().for_each(|source| source.start_in(folder));
        self
    }

    /// Waits for a thread to run some tasks on.
    pub async fn slot(&self) -> Result<SemaphorePermit<'_>> {
        self.slots.acquire().await.map_err(Error::new)
    }

    /// Drops the states that have been fetched. Those that are read again are fetched again.
    pub fn forget_states(&self) {
        lock(&self.states).clear();
    }

    pub fn start(self: &Arc<Self>, stage: Arc<Stage>) -> Arc<Run> {
        let is_freed = |(job, _): &(JobId, usize), _: &mut _| !stage.parcels.contains_key(job);
        for (_, states) in lock(&self.states).extract_if(is_freed) {
            let_go(states.len(), states);
        }
        Arc::new(Run {
            worker: self.clone(),
            stage,
            notes: Notes::default(),
            remarks: Mutex::default(),
            tallies: Mutex::default(),
            moved: AtomicUsize::new(0),
        })
    }

    /// Blocks until the tasks are done.
    pub fn run(
        self: &Arc<Self>,
        stage: &Arc<Stage>,
        tasks: &[Errand],
        context: &Arc<TaskContext>,
    ) -> (Vec<Report>, Vec<(UnitId, Tally)>) {
        let one = |run: &Arc<Run>, task: &Task| {
            let start = Instant::now();
            let table = run.check_not_stopped().and_then(|()| match task {
                // A query may wait for DataFusion, which must not hold up a thread of the pool.
                Task::Query(id) => run.query(*id, context).map(|table| Some((*id, table))),
                Task::Pass { span, fold } => {
                    let _memory = self.budget.take(run.pass_bytes(*span))?;
                    rayon::scope(|_| run.pass(*span, *fold))
                }
                Task::Reduce { fold } => rayon::scope(|_| run.reduce(*fold)).map(|()| None),
                Task::Gather { unit, families, fold, parcel } => {
                    run.gather(*unit, families, *fold, *parcel).map(|()| None)
                }
            });
            let table = table.unwrap_or_else(|error| {
                self.stop(error);
                None
            });
            let remarks = run.finished(task, table.as_ref().map(|(_, table)| table), start);
            if let Some(progress) = self.progress.get().filter(|_| self.stopped.get().is_none()) {
                progress.end_task(self, &run.stage, task, start.elapsed());
            }
            Report { table, remarks, notes: run.notes.take(), fatal: self.stopped.get().cloned() }
        };
        let (mut reports, mut tallies) = (Vec::new(), Vec::new());
        for tasks in tasks.chunk_by(|(a, _), (b, _)| a == b) {
            let run = self.start(stage.of_job(tasks[0].0));
            reports.extend(tasks.iter().map(|(_, task)| one(&run, task)));
            tallies.extend(run.tallies());
        }
        (reports, tallies)
    }

    /// No further task starts, and those that are running fail at their next block.
    pub fn stop(&self, error: Error) {
        self.stopped.get_or_init(|| error);
    }

    /// A scan has at least one piece, though it may be empty.
    pub fn pieces(&self, scan: NodeId) -> usize {
        self.sources[&scan].pieces().max(1)
    }
}

impl Run {
    pub fn plan(&self) -> &Plan {
        &self.worker.plan
    }

    fn job(&self) -> &Job {
        &self.plan().jobs[self.stage.job.0]
    }

    /// The job's sums, gathers or queries.
    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.job().units.iter().flat_map(|unit| self.plan()[*unit].nodes())
    }

    fn check_not_stopped(&self) -> Result<()> {
        self.worker.stopped.get().cloned().map_or(Ok(()), Err)
    }

    /// A parcel of the store. If it cannot be had, the run stops: that is no variant's fault.
    fn open(&self, job: JobId, holds: Holds, place: (usize, usize)) -> Result<Entry> {
        let entry = self.worker.store.open(Key { job, holds, place }, &self.moved);
        entry.inspect_err(|error| self.worker.stop(error.clone()))
    }

    fn leave(&self, holds: Holds, place: (usize, usize), parcel: Parcel) -> Result<()> {
        let key = Key { job: self.stage.job, holds, place };
        self.worker.store.put(key, parcel).inspect_err(|error| self.worker.stop(error.clone()))
    }

    /// How many classes or keys a state lists.
    pub fn length(&self, state: Option<NodeId>) -> usize {
        state.and_then(|id| self.state(id, 0).ok()).map_or(1, |state| state.array().len())
    }

    /// A state that an earlier job left.
    pub fn state(&self, id: NodeId, fold: usize) -> Result<State> {
        let missing = || Error::new(format!("state {} was never made", id.0));
        let job = self.worker.facts[id.0].stored_by.ok_or_else(missing)?;
        let fold = if self.plan()[id].split.is_some() { fold } else { 0 };
        let known = lock(&self.worker.states).get(&(job, fold)).cloned();
        let states = match known {
            Some(states) => states,
            None => {
                let mut states = States::default();
                for task in 0..*self.stage.parcels.get(&job).ok_or_else(missing)? {
                    let parcel = self.open(job, Holds::States, (fold, task))?.whole()?;
                    let state = |array: &Result<ArrayRef>| array.clone().map(State::new);
                    states.extend(parcel.0.iter().map(|(id, array)| (*id, state(array))));
                }
                lock(&self.worker.states).entry((job, fold)).or_insert(Arc::new(states)).clone()
            }
        };
        states.get(&id).ok_or_else(missing)?.clone()
    }
}
