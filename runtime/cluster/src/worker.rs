//! Ballista's executor, pulling tasks from the scheduler.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::ExecutorRegistration;
use ballista_core::serde::scheduler::{
    ExecutorOperatingSystemSpecification, ExecutorSpecification,
};
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::execution_loop::poll_loop;
use ballista_executor::executor::Executor;
use ballista_executor::health::ExecutorHealth;
use ballista_executor::metrics::LoggingMetricsCollector;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tonic::Code;

use crate::connection::Connection;
use crate::engine::Engine;
use crate::members::{Capacity, Roster};
use crate::{Codec, Job, Result};

/// How long a worker waits for a scheduler that is still starting, and how often it tries.
const STARTING: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(50);

/// What runs a worker's tasks.
pub trait Host: Send + Sync {
    /// Runs a job of which only one partition is left, on a thread of its own. An error fails the
    /// whole job.
    fn run(&self, job: Job, partition: usize) -> Result<()>;

    /// Hears of each roster. It must not block.
    fn hear(&self, roster: &Roster);
}

/// Works until the scheduler is lost.
pub fn work(
    url: &str,
    capacity: Capacity,
    codec: Codec,
    host: Arc<dyn Host>,
    joined: &dyn Fn(),
) -> Result<()> {
    crate::network()?.block_on(async {
        let (connection, start) = (Connection::new(url)?, Instant::now());
        let (first, mut rosters) = loop {
            match connection.join(capacity).await {
                Err(status) if status.code() == Code::Unavailable && start.elapsed() < STARTING => {
                    tokio::time::sleep(RETRY).await
                }
                joined => break joined.map_err(|status| connection.not_joined(&status))?,
            }
        };
        host.hear(&first);
        let wake = Arc::new(Notify::new());
        let engine = Engine { host: host.clone(), wake: wake.clone(), tokio: Handle::current() };
        let logical = Arc::new(BallistaLogicalExtensionCodec::default());
        let codec: BallistaCodec = BallistaCodec::new(logical, crate::with_ballista(codec));
        tokio::spawn(poll_loop(
            connection.ballista(),
            Arc::new(executor(first.own, capacity.slots, engine)),
            codec,
            Some(wake.clone()),
            None,
            ExecutorHealth::new(),
        ));
        joined();
        while let Ok(Some(roster)) = rosters.message().await {
            host.hear(&roster);
            wake.notify_one();
        }
        Err(connection.lost())
    })
}

/// It has no address, no work folder and no functions: the host has all that a task needs.
fn executor(number: u64, slots: u32, engine: Engine) -> Executor {
    let registration = ExecutorRegistration {
        id: number.to_string(),
        host: Some("worker.invalid".into()),
        port: 0,
        grpc_port: 0,
        specification: Some(ExecutorSpecification::default().with_vcores(slots).into()),
        os_info: Some(ExecutorOperatingSystemSpecification::default().into()),
        ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
    };
    let functions = BallistaFunctionRegistry {
        scalar_functions: Default::default(),
        aggregate_functions: Default::default(),
        window_functions: Default::default(),
        higher_order_functions: Default::default(),
    };
    let (runtime, session) = (Arc::new(RuntimeEnv::default()), SessionConfig::new());
    Executor::new(
        registration,
        "",
        Arc::new(move |_| Ok(runtime.clone())),
        Arc::new(move || session.clone()),
        Arc::new(functions),
        Arc::new(LoggingMetricsCollector::default()),
        slots as usize,
        Arc::new(engine),
    )
}
