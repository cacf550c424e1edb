//! Submits jobs, and watches for what would keep them from ever finishing.

use std::time::Duration;

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::{ExecuteQueryParams, KeyValuePair};
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use prost::Message;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::connection::Connection;
use crate::engine::cause_of;
use crate::members::{Capacity, Roster};
use crate::{Codec, Job, Result};

/// How long a run waits for a worker that is starting, when there is no other.
const NO_WORKER: Duration = Duration::from_secs(5);

pub struct Client {
    tokio: &'static Runtime,
    connection: Connection,
    codec: Codec,
    /// Each lease holds a receiver.
    interrupted: watch::Sender<bool>,
}

/// A run's place in the cluster. When it is dropped, or its process dies, the scheduler cancels the
/// run's jobs and the workers let go of what they hold for it.
pub struct Lease<'a> {
    client: &'a Client,
    roster: watch::Receiver<Roster>,
    listeners: Vec<AbortHandle>,
    interrupted: watch::Receiver<bool>,
}

impl Client {
    /// The exit status of a process that Ctrl-C ended.
    pub const INTERRUPTED: u8 = 130;

    pub fn new(url: &str, codec: Codec) -> Result<Self> {
        let tokio = crate::network()?;
        let connection = tokio.block_on(async { Connection::new(url) })?;
        let interrupted = watch::Sender::new(false);
        Ok(Self { tokio, connection, codec: crate::with_ballista(codec), interrupted })
    }

    /// From here on Ctrl-C makes a lease's calls fail, so that its run can clean up. A second one,
    /// or one while there is no lease, ends the process.
    pub fn heed_ctrl_c(&self) {
        let flag = self.interrupted.clone();
        self.tokio.spawn(async move {
            while tokio::signal::ctrl_c().await.is_ok() {
                if flag.is_closed() | flag.send_replace(true) {
                    std::process::exit(Self::INTERRUPTED.into());
                }
            }
        });
    }

    /// Makes the calls of the lease in hand fail.
    pub fn interrupt(&self) {
        self.interrupted.send_replace(true);
    }

    pub fn is_interrupted(&self) -> bool {
        *self.interrupted.borrow()
    }

    /// Starts a run, once there is a worker.
    pub fn lease(&self) -> Result<Lease<'_>> {
        self.interrupted.send_replace(false);
        let joined = self.tokio.block_on(self.connection.join(Capacity::default()));
        let (first, mut rosters) = joined.map_err(|status| self.connection.not_joined(&status))?;
        let (latest, roster) = watch::channel(first);
        let listener = self.tokio.spawn(async move {
            while let Ok(Some(roster)) = rosters.message().await {
                latest.send_replace(roster);
            }
        });
        let (listeners, interrupted) =
            (vec![listener.abort_handle()], self.interrupted.subscribe());
        let lease = Lease { client: self, roster, listeners, interrupted };
        let mut roster = lease.roster.clone();
        lease.unless_hopeless(async {
            let staffed = roster.wait_for(|roster| roster.capacity.slots > 0).await;
            staffed.map(drop).map_err(|_| self.connection.lost())
        })?;
        Ok(lease)
    }
}

impl Lease<'_> {
    /// The number by which rosters know this run.
    pub fn number(&self) -> u64 {
        self.roster.borrow().own
    }

    /// That of the workers that are there now.
    pub fn capacity(&self) -> Capacity {
        self.roster.borrow().capacity
    }

    /// Has the workers run each of a job's partitions at least once.
    pub fn run(&self, job: Job) -> Result<()> {
        let Client { connection, codec, .. } = self.client;
        let plan = PhysicalPlanNode::try_from_physical_plan(job, codec.as_ref());
        let name = self.number().to_string();
        let query = ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan.map_err(|e| e.to_string())?.encode_to_vec())),
            session_id: name.clone(),
            settings: vec![KeyValuePair { key: BALLISTA_JOB_NAME.into(), value: Some(name) }],
            operation_id: String::new(),
        };
        self.unless_hopeless(async {
            let submitted = connection.ballista().execute_query_push(query).await;
            let mut updates = submitted
                .map_err(|status| format!("{}: {}", connection.lost(), status.message()))?
                .into_inner();
            while let Ok(Some(update)) = updates.message().await {
                match update.status.and_then(|job| job.status) {
                    Some(Status::Successful(_)) => return Ok(()),
                    Some(Status::Failed(failed)) => return Err(cause_of(&failed.error)),
                    _ => {}
                }
            }
            Err(connection.lost())
        })
    }

    /// For stopping what the client does between jobs.
    pub fn on_interruption(&mut self, stop: Box<dyn FnOnce(String) + Send>) {
        let interruption = self.interruption();
        let listener = self.client.tokio.spawn(async { stop(interruption.await) });
        self.listeners.push(listener.abort_handle());
    }

    /// Completes when Ctrl-C is pressed, even if that was earlier.
    fn interruption(&self) -> impl Future<Output = String> + Send + use<> {
        let mut interrupted = self.interrupted.clone();
        async move {
            interrupted.wait_for(|is| *is).await.ok();
            "cancelled".into()
        }
    }

    fn unless_hopeless(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        self.client.tokio.block_on(async {
            tokio::select! {
                biased;
                why = self.interruption() => Err(why),
                why = self.desertion() => Err(why),
                done = work => done,
            }
        })
    }

    /// Completes when the scheduler is gone, or has had no worker for a while.
    async fn desertion(&self) -> String {
        let (connection, mut roster) = (&self.client.connection, self.roster.clone());
        while roster.wait_for(|roster| roster.capacity.slots == 0).await.is_ok() {
            let staffed = roster.wait_for(|roster| roster.capacity.slots > 0);
            match tokio::time::timeout(NO_WORKER, staffed).await {
                Ok(Ok(_)) => {}
                Ok(Err(_)) => break,
                Err(_) => {
                    let url = &connection.url;
                    return format!(
                        "the scheduler at {url} has no workers; start one with \
                         `sheaf worker --scheduler {url}`"
                    );
                }
            }
        }
        connection.lost()
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.listeners.iter().for_each(AbortHandle::abort);
    }
}
