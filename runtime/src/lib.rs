//! Runs a plan. The driver takes its jobs in order, and hands each to DataFusion as a table of
//! tasks under one of three operators; a worker runs the tasks, and leaves its results in the store.

mod cache;
mod catalog;
mod driver;
mod exec;
mod output;
mod probes;
mod progress;
mod remote;
mod rounds;
mod stage;
mod store;
mod tasks;
mod worker;

use std::sync::Arc;

pub use sheaf_cluster::Credentials;
use sheaf_compiler::Plan;
use sheaf_compiler::bundles::Machine;
use sheaf_steps::Registry;
pub use sheaf_steps::operator::{Error, Note, Notes, Result};

pub use self::cache::{Cache, Listed};
pub use self::catalog::Files;
pub use self::output::{Batches, ESCAPED, Printer, Stop};
pub use self::progress::{Best, Progress, Snapshot};
pub use self::remote::{Cluster, schedule, work};
pub use self::worker::{Resident, guarded};

// Readers and operators know nothing of each other, but must agree on this.
const _: () = assert!(sheaf_files::BLOCK_ROWS == sheaf_steps::operator::BLOCK_ROWS);

/// Deep enough for the longest expression that the compiler lets through.
pub const STACK_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub threads: usize,
    /// Bytes. Half is for the store, which spills past that, and half for the tasks in flight.
    pub memory: usize,
    pub fail_fast: bool,
}

impl Default for Config {
    /// All cores, and 70% of the machine's or the container's memory.
    fn default() -> Self {
        let mut system = sysinfo::System::new();
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            memory: (system.total_memory().min(limit) / 10 * 7) as usize,
            fail_fast: false,
        }
    }
}

impl Config {
    pub fn machine(&self) -> Machine {
        let task_memory = (self.memory / 2 / self.threads) as f64;
        Machine { slots: self.threads, task_memory, is_cluster: false }
    }

    /// The bytes that one reader of a file may hold, and those of the rows that are read ahead.
    fn reader_memory(&self) -> usize {
        self.memory / 8
    }

    /// Sizes the process's one pool of CPU threads. Only the first call has an effect.
    pub fn start_threads(&self) {
        let pool =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads).stack_size(STACK_BYTES);
        pool.build_global().ok();
    }
}

/// What a run did.
#[derive(Debug)]
pub struct Outcome {
    /// The plan, with what was measured and the choices that were made.
    pub plan: Plan,
    pub notes: Vec<Note>,
    /// Why some outputs could not be made. The others were.
    pub errors: Vec<Error>,
}

/// Runs a plan on this machine.
pub fn run(
    plan: Plan,
    registry: &Registry,
    config: Config,
    printer: &mut dyn Printer,
) -> Result<Outcome> {
    config.start_threads();
    let store = Arc::new(store::Memory::new(config.memory / 2));
    let worker = Arc::new(worker::Worker::resume(plan, registry, store, config)?);
    driver::Driver::new(worker, &exec::Local::new(config)?).run(printer)
}
