//! A worker process: it keeps a [`Worker`] and the fetched blocks of each run, until that run ends.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use sheaf_cluster::{Capacity, Job, Roster};
use sheaf_compiler::plan::{Contribution, JobId};
use sheaf_steps::Registry;
use sheaf_steps::operator::{Error, Result};

use super::space::Space;
use super::{Brief, Ticket};
use crate::Config;
use crate::exec::{Codec, JobExec, Local};
use crate::stage::Stage;
use crate::store::{Holds, Room, Shared};
use crate::worker::{Worker, lock};

/// How long the tasks of a run that has ended get to notice.
const NOTICE: Duration = Duration::from_secs(2);

/// Works for a scheduler until that is lost. `joined` is given the worker's name.
pub fn work(url: &str, registry: Registry, config: Config, joined: &dyn Fn(&str)) -> Result<()> {
    config.start_threads();
    let machine = sysinfo::System::host_name().unwrap_or_else(|| "worker".into());
    let name = format!("{machine}:{}", std::process::id());
    let task_memory = config.machine().task_memory as u64;
    let host = Host {
        name: name.clone(),
        local: Local::new(config)?,
        room: Room::new(config.memory / 2),
        registry,
        config,
        runs: Arc::default(),
    };
    let capacity = Capacity { slots: config.threads as u32, task_memory };
    sheaf_cluster::work(url, capacity, Arc::new(Codec), Arc::new(host), &|| joined(&name))
        .map_err(Error::new)
}

struct Host {
    name: String,
    registry: Registry,
    config: Config,
    local: Local,
    room: Room,
    runs: Arc<Mutex<Runs>>,
}

#[derive(Default)]
struct Runs {
    roster: Roster,
    /// A task holds its run while it works, so any other reference means that one is working.
    live: HashMap<u64, Arc<Run>>,
}

struct Run {
    space: Space,
    store: Arc<Shared>,
    worker: OnceLock<Result<Arc<Worker>>>,
    /// The latest stage, after its number.
    stage: Mutex<Option<(usize, Arc<Stage>)>>,
}

impl sheaf_cluster::Host for Host {
    fn run(&self, job: Job, partition: usize) -> Result<(), String> {
        self.run_partition(&job, partition).map_err(|error| error.to_string())
    }

    fn hear(&self, roster: &Roster) {
        let mut runs = lock(&self.runs);
        runs.roster = roster.clone();
        for (_, run) in runs.live.extract_if(|number, _| roster.has_ended(*number)) {
            let runs = self.runs.clone();
            std::thread::spawn(move || end(run, &runs));
        }
    }
}

impl Host {
    fn run_partition(&self, job: &Job, partition: usize) -> Result<()> {
        let (start, (job, ticket)) = (Instant::now(), JobExec::import(job)?);
        let run = self.run_of(&ticket)?;
        let worker = run.worker.get_or_init(|| self.start(&run)).clone()?;
        let stage = run.stage(&ticket, &worker)?;
        let mut done = self.local.collect(job.here(worker, stage))?;
        // The client must be told what its plan missed, and a task that fails has only its message.
        let mut fatal = done.reports.iter().filter_map(|report| report.fatal.clone());
        fatal.find(|error| error.missed().is_none()).map_or(Ok(()), Err)?;
        let (fetched, stored) = run.store.take_traffic();
        let (tasks, seconds) = (done.reports.len() as u64, start.elapsed().as_secs_f64());
        let effort = Contribution { tasks, trips: 1, seconds, fetched, stored };
        done.by = Some((self.name.clone(), effort));
        run.space.put(&ticket.report_name(partition), &done)
    }

    fn run_of(&self, ticket: &Ticket) -> Result<Arc<Run>> {
        let mut runs = lock(&self.runs);
        if runs.roster.has_ended(ticket.run) {
            return Err(ended());
        }
        if let Some(run) = runs.live.get(&ticket.run) {
            return Ok(run.clone());
        }
        let space = Space::open(&ticket.address)?;
        let store = Arc::new(Shared::new(space.folder.clone(), self.room.clone()));
        let run = Arc::new(Run { space, store, worker: OnceLock::new(), stage: Mutex::default() });
        runs.live.insert(ticket.run, run.clone());
        Ok(run)
    }

    fn start(&self, run: &Run) -> Result<Arc<Worker>> {
        let Brief { plan, folder, fail_fast, is_cached } =
            run.space.get(Brief::NAME).map_err(|error| {
                let name = &self.name;
                Error::new(format!("every worker must reach `--store`, but on {name}: {error}"))
            })?;
        let config = Config { fail_fast, ..self.config };
        let worker = Worker::new(plan, &self.registry, run.store.clone(), config)?;
        Ok(Arc::new(worker.reading_from(&folder).for_client(is_cached)))
    }
}

impl Run {
    /// Moving on to a later job also forgets what the jobs in between have freed.
    fn stage(&self, ticket: &Ticket, worker: &Worker) -> Result<Arc<Stage>> {
        let mut latest = lock(&self.stage);
        if let Some((_, stage)) = latest.as_ref().filter(|(number, _)| *number == ticket.stage) {
            return Ok(stage.clone());
        }
        let stage: Arc<Stage> = self.space.get(&ticket.stage_name())?;
        let before = latest.replace((ticket.stage, stage.clone()));
        if let Some((_, before)) = before.filter(|(_, before)| before.job < stage.job) {
            for at in before.job.0..stage.job.0 {
                let Some(job) = worker.plan.jobs.get(at) else { break };
                self.store.forget(JobId(at), Holds::Partials);
                job.frees_blocks.iter().for_each(|made| self.store.forget(*made, Holds::Blocks));
                job.frees_states.iter().for_each(|made| self.store.forget(*made, Holds::States));
            }
        }
        Ok(stage)
    }
}

fn ended() -> Error {
    Error::new("the run has ended")
}

/// Stops a run's tasks at their next block. A kernel that has loaded its rows cannot be
/// interrupted, so then the process starts afresh, as soon as that costs no other run anything.
fn end(run: Arc<Run>, runs: &Mutex<Runs>) {
    if let Some(Ok(worker)) = run.worker.get() {
        worker.stop(ended());
    }
    let weak: Weak<Run> = Arc::downgrade(&run);
    drop(run);
    while weak.strong_count() > 0 {
        std::thread::sleep(NOTICE);
        if let Some(stuck) = weak.upgrade() {
            stuck.space.folder.delete_all().ok();
            let runs = lock(runs);
            if runs.live.values().all(|other| Arc::strong_count(other) == 1) {
                return restart();
            }
        }
    }
}

/// Returns only if that cannot be done, and then the task runs to its end.
fn restart() {
    if let Ok(executable) = sheaf_cluster::executable() {
        let mut arguments = std::env::args_os();
        let name = arguments.next().unwrap_or_default();
        drop(std::process::Command::new(executable).arg0(name).args(arguments).exec());
    }
}
