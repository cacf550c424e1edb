//! Takes a plan's jobs in order, and keeps track of what each leaves behind.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sheaf_compiler::bundles::Choice;
use sheaf_compiler::plan::{Contribution, Job, JobId, JobKind, Kind, Stats, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::{Error, Notes, Result};

use crate::exec::{Executor, JobExec, Operator};
use crate::stage::{Stage, Table, Task};
use crate::store::Holds;
use crate::worker::{Tally, Worker};
use crate::{Outcome, Printer, output, tasks};

/// Past this many partitions for each slot, tasks share partitions.
const PARTITIONS_PER_SLOT: usize = 64;
/// The same for maps and sums on a cluster, where a partition costs a round trip. Gathers differ too
/// much in cost to share that early.
const REMOTE_PARTITIONS_PER_SLOT: usize = 8;

pub struct Driver<'a> {
    worker: Arc<Worker>,
    executor: &'a dyn Executor,
    /// Tasks share it while they run. Between jobs it is changed in place.
    stage: Arc<Stage>,
    /// By node: the last job that reads that table.
    last_read: Vec<JobId>,
    tallies: BTreeMap<UnitId, Tally>,
    stats: Vec<Stats>,
    choices: HashMap<UnitId, Choice>,
    workers: BTreeMap<String, Contribution>,
    folds: usize,
    notes: Notes,
    errors: Vec<Error>,
}

impl<'a> Driver<'a> {
    pub fn new(worker: Arc<Worker>, executor: &'a dyn Executor) -> Self {
        let recalled = worker.keeper().and_then(|keeper| keeper.first_stage.clone());
        Self {
            stats: vec![Stats::default(); worker.plan.units.len()],
            last_read: last_reads(&worker.plan),
            worker,
            executor,
            stage: Arc::new(recalled.unwrap_or_default()),
            tallies: BTreeMap::new(),
            choices: HashMap::new(),
            workers: BTreeMap::new(),
            folds: 0,
            notes: Notes::default(),
            errors: Vec::new(),
        }
    }

    pub fn run(mut self, printer: &mut dyn Printer) -> Result<Outcome> {
        let worker = self.worker.clone();
        let progress = printer.progress().map(|progress| worker.progress.get_or_init(|| progress));
        progress.inspect(|progress| progress.start_plan(&worker.plan));
        let running = Arc::downgrade(&worker);
        printer.started(Box::new(move || {
            running.upgrade().inspect(|worker| worker.stop(Error::new("cancelled")));
        }));
        for (at, job) in worker.plan.jobs.iter().enumerate() {
            self.stage().job = JobId(at);
            progress.inspect(|progress| progress.start_job(&worker.plan, job));
            self.job(job, printer)?;
            progress.inspect(|progress| progress.end_job(&worker, &self.stage));
            self.record();
            self.free(job)?;
        }
        progress.inspect(|progress| progress.end_plan());
        let mut plan = worker.plan.clone();
        plan.folds = self.folds;
        plan.slots = self.executor.machine().slots;
        plan.workers = self.workers;
        for (unit, stats) in plan.units.iter_mut().zip(self.stats) {
            unit.stats = Some(stats);
            unit.choice = self.choices.get(&unit.id).copied();
        }
        Ok(worker.conclude(Outcome { plan, notes: self.notes.take(), errors: self.errors }))
    }

    fn job(&mut self, job: &Job, printer: &mut dyn Printer) -> Result<()> {
        let worker = self.worker.clone();
        let plan = &worker.plan;
        match job.kind {
            JobKind::Pass(table) => {
                let operator = if job.units.is_empty() { Operator::Map } else { Operator::Sum };
                self.in_turn(operator, tasks::pass(&worker, &self.stage, job, table))?;
                self.reduce(job, Operator::Sum)
            }
            JobKind::Derive => self.reduce(job, Operator::Gather),
            JobKind::Gather(table) => {
                let gather =
                    tasks::gather(&worker, &self.stage, job, table, self.executor.machine())?;
                self.choices.extend(gather.choices);
                self.in_turn(Operator::Gather, gather.tasks)?;
                self.left_parcels(gather.parcels);
                Ok(())
            }
            JobKind::Query => {
                let queries: Vec<_> =
                    job.units.iter().flat_map(|unit| plan[*unit].nodes()).collect();
                if !self.executor.machine().is_cluster {
                    worker.set_tap(output::tap(plan, self.stage.job, &queries));
                }
                self.execute(Operator::Gather, queries.into_iter().map(Task::Query).collect())
            }
            JobKind::Output(index) => {
                let (run, output) = (worker.start(self.stage.clone()), &plan.outputs[index]);
                let written = match worker.set_tap(None) {
                    Some(tap) => output::finish_tapped(&run, &self.stage, output, tap),
                    None => output::write(&run, output, printer),
                };
                let written = written.inspect_err(|error| printer.failed(output, error));
                self.add(run.tallies());
                run.notes.take().into_iter().for_each(|note| self.notes.add(note));
                match written {
                    Err(error) if worker.config.fail_fast || error.missed().is_some() => {
                        return Err(error);
                    }
                    Err(error) if !self.errors.contains(&error) => self.errors.push(error),
                    _ => {}
                }
                Ok(())
            }
        }
    }

    fn stage(&mut self) -> &mut Stage {
        Arc::make_mut(&mut self.stage)
    }

    fn left_parcels(&mut self, in_each_fold: usize) {
        let stage = self.stage();
        stage.parcels.insert(stage.job, in_each_fold);
    }

    /// When memory is short, the folds take turns, so that only one fold's states are loaded.
    fn in_turn(&mut self, operator: Operator, mut tasks: Vec<Task>) -> Result<()> {
        if !self.worker.store.is_crowded() {
            return self.execute(operator, tasks);
        }
        let fold_of = |task: &Task| match task {
            Task::Pass { fold, .. } => *fold,
            Task::Reduce { fold } | Task::Gather { fold, .. } => Some(*fold),
            Task::Query(_) => None,
        };
        tasks.sort_by_key(fold_of);
        tasks.chunk_by(|a, b| fold_of(a) == fold_of(b)).try_for_each(|tasks| {
            self.worker.forget_states();
            // What is prepared from a model is then built once, and not by every thread at once.
            let (first, rest) = tasks.split_at(usize::from(fold_of(&tasks[0]).is_some()));
            self.execute(operator, first.to_vec())?;
            self.execute(operator, rest.to_vec())
        })
    }

    fn reduce(&mut self, job: &Job, operator: Operator) -> Result<()> {
        let Some(unit) = job.units.iter().chain(&job.derives).next() else { return Ok(()) };
        let folds = self.folds_of(*unit);
        self.in_turn(operator, (0..folds).map(|fold| Task::Reduce { fold }).collect())?;
        self.left_parcels(1);
        self.worker.store.free(self.stage.job, Holds::Partials)
    }

    fn execute(&mut self, operator: Operator, tasks: Vec<Task>) -> Result<()> {
        let machine = self.executor.machine();
        let per_slot = match machine.is_cluster && operator != Operator::Gather {
            true => REMOTE_PARTITIONS_PER_SLOT,
            false => PARTITIONS_PER_SLOT,
        };
        let each = tasks.len().div_ceil(per_slot * machine.slots).max(1);
        let partitions: Vec<&[Task]> = tasks.chunks(each).collect();
        if partitions.is_empty() {
            return Ok(());
        }
        if let Some(progress) = self.worker.progress.get() {
            progress.start_tasks(&self.worker.plan, &self.stage, &tasks, machine.slots);
        }
        let job = JobExec::new(operator, self.stage.clone(), &partitions, self.worker.clone())?;
        let mut reports = Vec::new();
        let done = self.executor.run(job)?;
        self.worker.keep_remote(&self.stage, &partitions, &done);
        for done in done {
            if let Some((worker, effort)) = done.by {
                for unit in done.tallies.keys() {
                    self.stats[unit.0].workers.insert(worker.clone());
                }
                *self.workers.entry(worker).or_default() += effort;
            }
            self.add(done.tallies);
            reports.extend(done.reports);
        }
        let mut made = Vec::new();
        for report in reports {
            report.fatal.map_or(Ok(()), Err)?;
            report.notes.into_iter().for_each(|note| self.notes.add(note));
            made.extend(report.table);
        }
        made.sort_by_key(|(id, table)| (*id, table.blocks[0].place));
        for (id, table) in made {
            self.folds = self.folds.max(table.folds.0.len());
            if self.worker.plan[id].kind == Kind::Scan {
                let scan: &mut Table = Arc::make_mut(self.stage().tables.entry(id).or_default());
                scan.append(table.blocks);
            } else {
                self.stage().tables.insert(id, Arc::new(table));
            }
        }
        Ok(())
    }

    fn add(&mut self, tallies: BTreeMap<UnitId, Tally>) {
        tallies
            .into_iter()
            .for_each(|(unit, tally)| *self.tallies.entry(unit).or_default() += tally);
    }

    fn folds_of(&self, unit: UnitId) -> usize {
        let plan = &self.worker.plan;
        let split = plan[unit].nodes().next().and_then(|node| plan[node].split);
        split.and_then(|split| self.stage.tables.get(&split)).map_or(1, |table| table.folds.count())
    }

    /// Adds what the job's operators measured to its units' statistics.
    fn record(&mut self) {
        for (id, tally) in std::mem::take(&mut self.tallies) {
            let unit = &self.worker.plan[id];
            let is_once = unit.rules.contains(&sheaf_compiler::Rule::FoldStats) || !unit.per_fold;
            let runs = match tally.tasks {
                1.. => tally.tasks,
                _ if is_once => 1,
                _ => self.folds_of(id),
            };
            let stats = &mut self.stats[id.0];
            stats.runs += runs as u64;
            stats.failed |= tally.failures > 0;
            stats.rows += tally.rows as u64;
            stats.bytes += tally.bytes as u64;
            stats.seconds += tally.nanoseconds as f64 / 1e9;
            if unit.kind == UnitKind::Shuffle && !stats.workers.is_empty() {
                *stats.moved.get_or_insert(0) += tally.moved as u64;
            }
        }
    }

    fn free(&mut self, job: &Job) -> Result<()> {
        let (store, stage) = (&self.worker.store, Arc::make_mut(&mut self.stage));
        job.frees_blocks.iter().try_for_each(|made| store.free(*made, Holds::Blocks))?;
        for made in &job.frees_states {
            stage.parcels.remove(made);
            store.free(*made, Holds::States)?;
        }
        let is_read_later = |table: &NodeId| self.last_read[table.0] > stage.job;
        stage.tables.retain(|table, _| is_read_later(table));
        Ok(())
    }
}

/// The last job that needs to know each table's blocks, or its folds.
fn last_reads(plan: &Plan) -> Vec<JobId> {
    let mut last = vec![JobId(0); plan.nodes.len()];
    for (at, job) in plan.jobs.iter().enumerate() {
        let nodes = job.units.iter().chain(&job.derives).flat_map(|unit| plan[*unit].nodes());
        let own = match job.kind {
            JobKind::Pass(table) => Some(table),
            JobKind::Output(index) => Some(plan.outputs[index].table),
            _ => None,
        };
        let read = nodes.flat_map(|id| plan[id].references()).chain(own);
        let tables = read.flat_map(|id| [plan.table_of(id), plan[id].split]).flatten();
        tables.for_each(|table| last[table.0] = JobId(at));
    }
    last
}
