//! The resident processes of every program, and the queue for them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::process::{Event, Process};
use crate::{Launch, Result, stamp};

/// Idle processes are kept for this long, and no more than this many beyond two for each core.
const IDLE_TIME: Duration = Duration::from_secs(600);
const IDLE_COUNT: usize = 16;
/// How long programs get to end by themselves once their input is closed.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Pools {
    /// The longest idle comes first.
    idle: VecDeque<Idle>,
    leased: HashMap<Launch, usize>,
}

struct Idle {
    launch: Launch,
    /// The executable's stamp.
    identity: String,
    since: Instant,
    process: Process,
}

static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Mutex::default);
static RETURNED: Condvar = Condvar::new();
static MOST_IDLE: LazyLock<usize> =
    LazyLock::new(|| IDLE_COUNT + 2 * std::thread::available_parallelism().map_or(1, usize::from));

fn pools() -> MutexGuard<'static, Pools> {
    POOLS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The right to one of a program's processes. A process goes back to the pool only through
/// [`Lease::keep`], so one that was left in the middle of a reply is never used again.
pub struct Lease {
    launch: Launch,
    identity: String,
    process: Option<Process>,
}

impl Lease {
    /// Waits until fewer than `cap` of the program's processes are in use, then takes up to `wanted`.
    pub fn take(launch: &Launch, cap: usize, wanted: usize) -> Result<Vec<Lease>> {
        let identity = stamp(&launch.executable()?);
        let is_full =
            |pools: &mut Pools| pools.leased.get(launch).is_some_and(|count| *count >= cap);
        let mut pools =
            RETURNED.wait_while(pools(), is_full).unwrap_or_else(PoisonError::into_inner);
        let leased = pools.leased.entry(launch.clone()).or_default();
        let count = wanted.min(cap.saturating_sub(*leased)).max(1);
        *leased += count;
        pools.idle.retain(|idle| idle.launch != *launch || idle.identity == identity);
        let lease = |_| {
            let at = pools.idle.iter().rposition(|idle| idle.launch == *launch);
            let process = at.and_then(|at| pools.idle.remove(at)).map(|idle| idle.process);
            Lease { launch: launch.clone(), identity: identity.clone(), process }
        };
        Ok((0..count).map(lease).collect())
    }

    /// The process that was kept, unless it has died since; or else a new one.
    pub fn process(&mut self) -> Result<Process> {
        let mut kept = self.process.take();
        kept.take_if(|process| process.pump(&mut &[][..], Some(Instant::now())) == Event::End);
        kept.map_or_else(|| Process::start(&self.launch), Ok)
    }

    pub fn keep(&mut self, mut process: Process) {
        process.is_used = true;
        process.received.shrink_to(1 << 16);
        self.process = Some(process);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (launch, identity) = (std::mem::take(&mut self.launch), self.identity.clone());
        let mut pools = pools();
        match pools.leased.get_mut(&launch) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(pools.leased.remove(&launch)),
        }
        let idle = |process| Idle { launch, identity, since: Instant::now(), process };
        pools.idle.extend(self.process.take().map(idle));
        let expired = pools.idle.partition_point(|idle| idle.since.elapsed() > IDLE_TIME);
        let surplus = pools.idle.len().saturating_sub(*MOST_IDLE);
        let evicted: Vec<Idle> = pools.idle.drain(..expired.max(surplus)).collect();
        drop(pools);
        RETURNED.notify_all();
        drop(evicted);
    }
}

/// Lets every idle process end by itself, and kills what does not. It fails if one has more to say,
/// since then an earlier reply may have been taken for the wrong row.
pub fn shut_down() -> Result<()> {
    let mut all: Vec<Process> = pools().idle.drain(..).map(|idle| idle.process).collect();
    all.iter_mut().for_each(Process::close_input);
    let deadline = Instant::now() + GRACE;
    for process in &mut all {
        process.finish(deadline);
    }
    match all.iter_mut().find(|process| !process.received.is_empty()) {
        Some(process) => {
            let error = crate::lines::surplus(process);
            Err(format!("{error}. It came after the run, so do not trust this run's results"))
        }
        None => Ok(()),
    }
}
