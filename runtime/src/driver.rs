//! Takes a plan's jobs in order, and keeps track of what each leaves behind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use sheaf_compiler::bundles::Choice;
use sheaf_compiler::plan::{Contribution, Job, JobId, JobKind, Kind, Stats, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::{Error, Notes, Result};

use crate::exec::{Executor, JobExec, Operator, Watcher};
use crate::stage::{Errand, Stage, Table, Task};
use crate::store::Holds;
use crate::worker::{Tally, Worker};
use crate::{Outcome, Printer, output, rounds, tasks};

/// Past this many partitions for each slot, tasks share partitions.
const PARTITIONS_PER_SLOT: usize = 64;
/// The same where a partition costs about as much as a task: for a sweep's queries, and for maps and
/// sums on a cluster. Gathers differ too much in cost to share that early.
const FEW_PARTITIONS_PER_SLOT: usize = 8;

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
        let (jobs, mut has_run) = (&worker.plan.jobs, HashSet::new());
        while self.stage.job.0 < jobs.len() {
            let rounds = match self.executor.machine().is_cluster {
                true => rounds::from(&worker.plan, &self.stage),
                false => vec![vec![self.stage.job]],
            };
            for round in rounds {
                progress.inspect(|progress| progress.start_job(&worker.plan, &jobs[round[0].0]));
                self.round(&round, printer)?;
                self.record();
                has_run.extend(round);
                // What a job frees may be read by any job before it.
                while has_run.remove(&self.stage.job) {
                    progress.inspect(|progress| progress.end_job(&worker, &self.stage));
                    self.free(&jobs[self.stage.job.0])?;
                    self.stage().job.0 += 1;
                }
            }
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

    /// A gather or an output is alone in its round.
    fn round(&mut self, round: &[JobId], printer: &mut dyn Printer) -> Result<()> {
        let (worker, first) = (self.worker.clone(), self.stage.job);
        let (plan, job) = (&worker.plan, &worker.plan.jobs[first.0]);
        match job.kind {
            JobKind::Pass(_) | JobKind::Derive | JobKind::Query => {
                let tasks: Vec<_> = round.iter().flat_map(|job| self.first_tasks(*job)).collect();
                if job.kind == JobKind::Query && !self.executor.machine().is_cluster {
                    let queries = job.units.iter().flat_map(|unit| plan[*unit].nodes());
                    worker.set_tap(output::tap(plan, first, &queries.collect::<Vec<_>>()));
                }
                let operator = match (job.kind, round) {
                    (JobKind::Pass(_), [_]) if job.units.is_empty() => Operator::Map,
                    (JobKind::Derive | JobKind::Query, [_]) => Operator::Gather,
                    _ => Operator::Sum,
                };
                self.in_turn(operator, tasks)?;
                self.reduce(round, operator)
            }
            JobKind::Gather(table) => {
                let gather =
                    tasks::gather(&worker, &self.stage, job, table, self.executor.machine())?;
                self.choices.extend(gather.choices);
                let tasks = gather.tasks.into_iter().map(|task| (first, task));
                self.in_turn(Operator::Gather, tasks.collect())?;
                self.stage().parcels.insert(first, gather.parcels);
                Ok(())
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

    /// Those that come before a job's sums are merged.
    fn first_tasks(&self, id: JobId) -> Vec<Errand> {
        let (plan, job) = (&self.worker.plan, &self.worker.plan.jobs[id.0]);
        let tasks = match job.kind {
            JobKind::Pass(table) => tasks::pass(&self.worker, &self.stage, job, table),
            _ => job.units.iter().flat_map(|unit| plan[*unit].nodes()).map(Task::Query).collect(),
        };
        tasks.into_iter().map(|task| (id, task)).collect()
    }

    /// When memory is short, the folds take turns, so that only one fold's states are loaded.
    fn in_turn(&mut self, operator: Operator, mut tasks: Vec<Errand>) -> Result<()> {
        if !self.worker.store.is_crowded() {
            return self.execute(operator, tasks);
        }
        let fold_of = |(_, task): &Errand| match task {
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

    fn reduce(&mut self, round: &[JobId], operator: Operator) -> Result<()> {
        let folds = |id: &JobId| {
            let job =
                Some(&self.worker.plan.jobs[id.0]).filter(|job| job.kind != JobKind::Query)?;
            Some((*id, self.folds_of(*job.units.iter().chain(&job.derives).next()?)))
        };
        let jobs: Vec<_> = round.iter().filter_map(folds).collect();
        let tasks = |&(job, folds)| (0..folds).map(move |fold| (job, Task::Reduce { fold }));
        self.in_turn(operator, jobs.iter().flat_map(tasks).collect())?;
        jobs.into_iter().try_for_each(|(job, _)| {
            self.stage().parcels.insert(job, 1);
            self.worker.store.free(job, Holds::Partials)
        })
    }

    fn execute(&mut self, operator: Operator, tasks: Vec<Errand>) -> Result<()> {
        let machine = self.executor.machine();
        let are_queries = tasks.iter().all(|(_, task)| matches!(task, Task::Query(_)));
        let per_slot = match are_queries || (machine.is_cluster && operator != Operator::Gather) {
            true => FEW_PARTITIONS_PER_SLOT,
            false => PARTITIONS_PER_SLOT,
        };
        let each = tasks.len().div_ceil(per_slot * machine.slots).max(1);
        let partitions: Vec<&[Errand]> = tasks.chunks(each).collect();
        if partitions.is_empty() {
            return Ok(());
        }
        let progress = self.worker.progress.get();
        if let Some(progress) = progress {
            progress.start_tasks(&self.worker.plan, &self.stage, &tasks, machine.slots);
        }
        let job = JobExec::new(operator, self.stage.clone(), &partitions, self.worker.clone())?;
        let mut reports = Vec::new();
        let watcher = progress.map(|progress| {
            |at: usize, took| {
                progress.end_partition(&self.worker.plan, &self.stage, partitions[at], took)
            }
        });
        let done = self.executor.run(job, watcher.as_ref().map(|watcher| watcher as Watcher))?;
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
