//! The line that shows how far a run has got, and the one that sums it up.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use sheaf_compiler::{Plan, render};
use sheaf_runtime::{Progress, Snapshot};
use sheaf_steps::Registry;

use crate::failure::say;

/// The line is drawn this often, so a shorter run has none.
const TICK: Duration = Duration::from_millis(200);
const BAR_STEPS: u64 = 1000;

pub struct Display {
    pub progress: Arc<Progress>,
    bar: ProgressBar,
    /// Dropping the sender ends the thread that draws.
    drawer: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Display {
    /// `None` unless a person is watching both standard output and standard error.
    pub fn start(registry: &Registry, quiet: bool) -> Option<Self> {
        if quiet || !std::io::stdout().is_terminal() || !std::io::stderr().is_terminal() {
            return None;
        }
        let style = ProgressStyle::with_template("{prefix} {bar:10} {wide_msg}").ok()?;
        let bar = ProgressBar::with_draw_target(Some(BAR_STEPS), ProgressDrawTarget::hidden())
            .with_style(style);
        let progress = Arc::new(Progress::new(registry.clone()));
        let (sender, receiver) = channel();
        let (watched, drawn, start) = (progress.clone(), bar.clone(), Instant::now());
        let draw = move || {
            while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let now = watched.snapshot();
                drawn.update(|state| state.set_pos((now.done * BAR_STEPS as f64) as u64));
                drawn.set_message(message(&now, start.elapsed()));
                drawn.set_prefix(if now.step.is_empty() { "plan".into() } else { now.step });
                if drawn.is_hidden() {
                    drawn.set_draw_target(ProgressDrawTarget::stderr());
                    drawn.tick();
                }
            }
        };
        let drawer = std::thread::Builder::new().spawn(draw).ok()?;
        Some(Self { progress, bar, drawer: Some((sender, drawer)) })
    }

    /// Takes the line away while something else is written.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    /// Ends with what sharing saved in the run's largest plan, if it saved anything.
    pub fn sum_up(self, plans: &[Plan]) {
        let seconds = self.bar.elapsed().as_secs_f64();
        drop(self);
        let sweeps = plans.iter().filter(|plan| plan.unshared_units() > plan.units.len());
        if let Some(largest) = sweeps.max_by_key(|plan| plan.unshared_units()) {
            say(&format!("done in {seconds:.1} s"), &render::headline(largest));
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        if let Some((sender, drawer)) = self.drawer.take() {
            drop(sender);
            drawer.join().ok();
        }
        self.bar.finish_and_clear();
    }
}

/// The least useful part is last, since a narrow terminal cuts the line there.
fn message(now: &Snapshot, elapsed: Duration) -> String {
    let (fitted, all) = now.variants;
    let variants = (all > 0).then(|| format!("{fitted}/{all} variants"));
    let time = match now.left {
        Some(left) => format!("{:#} left", HumanDuration(left.max(Duration::from_secs(1)))),
        None => format!("{:#} so far", HumanDuration(elapsed)),
    };
    let best = now.best.as_ref().map(|best| {
        let (scored, folds) = best.folds;
        let part =
            if scored < folds { format!(" in {scored}/{folds} folds") } else { String::new() };
        format!("best {} {}{part}", best.metric, crate::table::rounded(best.score, 4))
    });
    [variants, Some(time), best].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
