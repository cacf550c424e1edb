//! The client's side: it plans, submits each stage, and collects the outputs.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use rayon::prelude::*;
use sheaf_cluster::{Client, Lease};
use sheaf_compiler::Plan;
use sheaf_compiler::bundles::Machine;
use sheaf_steps::Registry;
use sheaf_steps::operator::{Error, Result};

use super::space::{Address, Space};
use super::{Brief, Ticket};
use crate::driver::Driver;
use crate::exec::{Codec, Done, Executor, JobExec, Watcher};
use crate::store::{Room, Shared};
use crate::worker::Worker;
use crate::{Config, Outcome, Printer};

/// How often a run that someone watches looks for the partitions that have ended.
const LOOK: Duration = Duration::from_millis(200);

pub struct Cluster {
    client: Client,
    store: String,
}

impl Cluster {
    /// The exit status of a run that Ctrl-C cancelled.
    pub const INTERRUPTED: u8 = Client::INTERRUPTED;

    /// `store` is a folder or an `s3://` URL that every worker can reach.
    pub fn new(url: &str, store: &str) -> Result<Self> {
        Self::for_server(url, store).inspect(|cluster| cluster.client.heed_ctrl_c())
    }

    /// The same, but Ctrl-C is left to the caller.
    pub fn for_server(url: &str, store: &str) -> Result<Self> {
        Ok(Self {
            client: Client::new(url, Arc::new(Codec)).map_err(Error::new)?,
            store: match store.contains("://") {
                true => store.into(),
                false => std::path::absolute(store).map_err(Error::new)?.to_string_lossy().into(),
            },
        })
    }

    /// Cancels the run in hand, as Ctrl-C would.
    pub fn interrupt(&self) {
        self.client.interrupt();
    }

    pub fn is_interrupted(&self) -> bool {
        self.client.is_interrupted()
    }

    /// Runs a plan that was compiled for a cluster.
    pub fn run(
        &self,
        plan: Plan,
        registry: &Registry,
        config: Config,
        printer: &mut dyn Printer,
    ) -> Result<Outcome> {
        config.start_threads();
        let mut lease = self.client.lease().map_err(Error::new)?;
        let address = Address::new(&self.store);
        let space = Space::create(&address)?;
        let folder = std::env::current_dir().map_err(Error::new)?;
        let store = Arc::new(Shared::new(space.folder.clone(), Room::new(0)));
        let worker = Arc::new(Worker::resume(plan, registry, store, config)?);
        let (plan, is_cached) = (worker.plan.clone(), worker.keeper().is_some());
        space.put(Brief::NAME, &Brief { plan, folder, fail_fast: config.fail_fast, is_cached })?;

        let writer = Arc::downgrade(&worker);
        lease.on_interruption(Box::new(move |why| {
            writer.upgrade().inspect(|writer| writer.stop(Error::new(why)));
        }));
        let remote = Remote { lease, space, address, stages: Cell::new(0) };
        Driver::new(worker, &remote).run(printer)
    }
}

struct Remote<'a> {
    /// It is dropped first, so that the workers stop writing to the space.
    lease: Lease<'a>,
    space: Space,
    address: Address,
    stages: Cell<usize>,
}

impl Executor for Remote<'_> {
    fn machine(&self) -> Machine {
        let capacity = self.lease.capacity();
        // Between the loss of the last worker and the coming of another, nothing is known.
        let task_memory = if capacity.slots > 0 { capacity.task_memory as f64 } else { f64::MAX };
        Machine { slots: capacity.slots.max(1) as usize, task_memory, is_cluster: true }
    }

    fn run(&self, job: JobExec, watcher: Option<Watcher>) -> Result<Vec<Done>> {
        let stage = self.stages.replace(self.stages.get() + 1);
        let ticket = Ticket { address: self.address.clone(), run: self.lease.number(), stage };
        let (space, partitions) = (&self.space, job.partitions());
        space.put(&ticket.stage_name(), job.stage()?)?;
        let (running, ended) = channel::<()>();
        std::thread::scope(|scope| {
            if let Some(watcher) = watcher {
                let (ticket, slots) = (&ticket, self.machine().slots);
                scope.spawn(move || watch((space, ticket), (partitions, slots), watcher, &ended));
            }
            let _running = running;
            self.lease.run(job.for_export(ticket.clone())).map_err(Error::new)
        })?;
        (0..partitions).into_par_iter().map(|at| space.get(&ticket.report_name(at))).collect()
    }
}

/// The scheduler tells only of a whole stage, so this looks for reports in the store. Partitions start
/// in order, so none has ended past as many unfinished ones as there are slots.
fn watch(
    (space, ticket): (&Space, &Ticket),
    (partitions, slots): (usize, usize),
    watcher: Watcher,
    ended: &Receiver<()>,
) {
    let mut left: Vec<usize> = (0..partitions).collect();
    while ended.recv_timeout(LOOK) == Err(RecvTimeoutError::Timeout) {
        let mut unfinished = 0;
        left.retain(|at| {
            let done = (unfinished <= slots).then(|| space.get::<Done>(&ticket.report_name(*at)));
            let took =
                done.and_then(|done| Duration::try_from_secs_f64(done.ok()?.by?.1.seconds).ok());
            unfinished += usize::from(took.is_none());
            took.inspect(|took| watcher(*at, *took)).is_none()
        });
    }
}
