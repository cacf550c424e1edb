//! How far a run has got, for someone who is watching. A run that nobody watches does none of this.
//!
//! All models of a sweep are fitted in one job, and scored in the next. So that a best score shows
//! before the end, a task that has fitted some also **previews** their scores in its fold, as far as
//! a small share of the run's time allows. A preview changes nothing in the run.

mod board;
mod clock;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use itertools::Itertools;
use sheaf_compiler::plan::{Job, JobKind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::Registry;
use sheaf_steps::scores::{first, is_repeatable};

pub use self::board::Best;
use self::board::Board;
use self::clock::Clock;
use crate::Config;
use crate::stage::{Errand, Stage, Task};
use crate::worker::{Worker, lock};

/// No preview starts while they have taken one part in this many of the time that has passed.
const PREVIEW_SHARE: u32 = 50;
/// No shorter run has previews, and a large plan waits until copying it is within their share.
const FIRST_PREVIEW: Duration = Duration::from_millis(500);
const COPYING_A_NODE: Duration = Duration::from_micros(2);
/// The variants that are previewed between two looks at the time.
const PREVIEWED: usize = 8;

pub struct Progress {
    registry: Registry,
    start: Instant,
    state: Mutex<State>,
    previews: Mutex<Previews>,
}

#[derive(Default)]
struct State {
    step: String,
    clock: Option<Clock>,
    board: Board,
}

#[derive(Default)]
struct Previews {
    /// A second worker over the same store, with no cache and no say in the run.
    worker: Option<Arc<Worker>>,
    spent: Duration,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The steps that are running; empty between plans.
    pub step: String,
    /// How much of their work is done, from 0 to 1.
    pub done: f64,
    pub left: Option<Duration>,
    /// The variants that are fitted in every fold, and all that this plan scores.
    pub variants: (usize, usize),
    pub best: Option<Best>,
}

impl Progress {
    pub fn new(registry: Registry) -> Self {
        let (state, previews) = Default::default();
        Self { registry, start: Instant::now(), state, previews }
    }

    pub fn snapshot(&self) -> Snapshot {
        let state = lock(&self.state);
        Snapshot {
            step: state.step.clone(),
            done: state.clock.as_ref().map_or(0.0, Clock::done),
            left: state.clock.as_ref().and_then(Clock::left),
            variants: state.board.fitted(),
            best: state.board.best.clone(),
        }
    }

    pub(crate) fn start_plan(&self, plan: &Plan) {
        // The winner's fit on all rows scores nothing, and the scores that chose it still stand.
        if let Some(board) = Board::of(plan) {
            lock(&self.state).board = board;
        }
    }

    pub(crate) fn start_job(&self, plan: &Plan, job: &Job) {
        let steps = job.units.iter().chain(&job.derives).map(|unit| &plan[*unit].step);
        lock(&self.state).step = match (steps.unique().take(2).join(", "), job.kind) {
            (_, JobKind::Output(_)) => "write".into(),
            (steps, _) if steps.is_empty() => "read".into(),
            (steps, _) => steps,
        };
    }

    pub(crate) fn start_tasks(&self, plan: &Plan, stage: &Stage, tasks: &[Errand], slots: usize) {
        lock(&self.state).clock = Some(Clock::start(plan, stage.job, tasks, slots));
    }

    pub(crate) fn end_task(
        &self,
        worker: &Worker,
        stage: &Arc<Stage>,
        task: &Task,
        took: Duration,
    ) {
        let scores = self.count(&worker.plan, stage, task, took);
        if let (Task::Gather { families, fold, parcel, .. }, false) = (task, scores.is_empty()) {
            let folds = folds_of(&worker.plan, stage, families[0][0]);
            self.preview(worker, stage, &scores, (*fold, *parcel), folds);
        }
    }

    /// For tasks that ran on a cluster. They get no previews, which would fetch their rows.
    pub(crate) fn end_partition(
        &self,
        plan: &Plan,
        stage: &Stage,
        tasks: &[Errand],
        took: Duration,
    ) {
        for (_, task) in tasks {
            self.count(plan, stage, task, took / tasks.len() as u32);
        }
    }

    /// Gives the scores that could now be previewed, unless the job would wait for that.
    fn count(&self, plan: &Plan, stage: &Stage, task: &Task, took: Duration) -> Vec<NodeId> {
        let mut state = lock(&self.state);
        let is_late = state.clock.as_mut().is_none_or(|clock| clock.end_task(plan, task, took));
        let Task::Gather { families, .. } = task else { return Vec::new() };
        let folds = folds_of(plan, stage, families[0][0]);
        let scores = state.board.end_fit(families.iter().flatten(), folds);
        if is_late { Vec::new() } else { scores }
    }

    /// Called before the job's states are freed.
    pub(crate) fn end_job(&self, worker: &Arc<Worker>, stage: &Arc<Stage>) {
        let (plan, mut state) = (&worker.plan, lock(&self.state));
        let job = &plan.jobs[stage.job.0];
        let made = || job.units.iter().chain(&job.derives).flat_map(|unit| plan[*unit].nodes());
        state.board.end_job(made());
        let (run, scores) = (worker.start(stage.clone()), state.board.scores_among(made()));
        let in_folds = |id: NodeId| {
            let (folds, run) = (folds_of(plan, stage, id), &run);
            (0..folds).filter_map(move |at| {
                Some((id, (at, folds), first(&run.state(id, at).ok()?).ok()?))
            })
        };
        state.board.post(scores.into_iter().flat_map(in_folds));
        state.clock = None;
    }

    pub(crate) fn end_plan(&self) {
        lock(&self.previews).worker = None;
        let mut state = lock(&self.state);
        state.step.clear();
        state.board.close();
    }

    fn preview(
        &self,
        real: &Worker,
        stage: &Arc<Stage>,
        scores: &[NodeId],
        (fold, parcel): (usize, usize),
        folds: usize,
    ) {
        let Ok(mut previews) = self.previews.try_lock() else { return };
        let copying = COPYING_A_NODE * real.plan.nodes.len() as u32 * PREVIEW_SHARE;
        if self.start.elapsed() < FIRST_PREVIEW.max(copying) || !is_repeatable(&real.plan) {
            return;
        }
        for scores in scores.chunks(PREVIEWED) {
            if previews.spent * PREVIEW_SHARE > self.start.elapsed() {
                return;
            }
            let start = Instant::now();
            let new = || {
                let config = Config { fail_fast: false, ..real.config };
                Worker::new(real.plan.clone(), &self.registry, real.store.clone(), config).ok()
            };
            previews.worker = previews.worker.take().or_else(|| new().map(Arc::new));
            let Some(worker) = &previews.worker else { return };
            let states = worker.start(stage.clone()).preview(scores, fold, parcel);
            let found =
                states.into_iter().filter_map(|(id, s)| Some((id, (fold, folds), first(&s).ok()?)));
            lock(&self.state).board.post(found);
            previews.spent += start.elapsed();
        }
    }
}

fn folds_of(plan: &Plan, stage: &Stage, id: NodeId) -> usize {
    plan[id].split.and_then(|split| stage.tables.get(&split)).map_or(1, |table| table.folds.count())
}
