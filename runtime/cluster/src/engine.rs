//! Hands each of Ballista's tasks to the host, in place of writing shuffle files.

use std::fmt;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::prelude::SessionConfig;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::{Host, Job};

#[derive(Clone)]
pub struct Engine {
    pub host: Arc<dyn Host>,
    /// Makes the executor poll at once.
    pub wake: Arc<Notify>,
    pub tokio: Handle,
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        _: JobId,
        _: usize,
        _: usize,
        partitions: Vec<usize>,
        writer: Job,
        _: &str,
        _: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        match (&writer.children()[..], &partitions[..]) {
            (&[job], &[partition]) => {
                Ok(Arc::new(Task { engine: self.clone(), job: job.clone(), partition }))
            }
            _ => Err(failure("a task must be one partition of one job")),
        }
    }
}

struct Task {
    engine: Engine,
    job: Job,
    partition: usize,
}

#[async_trait::async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        _: usize,
        _: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let (host, job, partition) = (self.engine.host.clone(), self.job.clone(), self.partition);
        // Ballista lowers this thread's priority, and a thread started from it would inherit that.
        let run =
            async move { tokio::task::spawn_blocking(move || host.run(job, partition)).await };
        let done = self.engine.tokio.spawn(run).await.flatten().map_err(failure)?;
        done.map(|()| Vec::new()).map_err(failure)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        Vec::new()
    }
}

/// By now the task's status is queued. An executor with other slots free would sit on it until its
/// next idle poll.
impl Drop for Task {
    fn drop(&mut self) {
        self.engine.wake.notify_one();
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "partition {} of {}", self.partition, self.job.name())
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}")
    }
}

fn failure(cause: impl ToString) -> DataFusionError {
    DataFusionError::Execution(cause.to_string())
}

/// The host's own words, from a failed job's error, which quotes them in `Debug` form.
pub fn cause_of(error: &str) -> String {
    let quoted = error.split_once("Execution(").map(|(_, rest)| rest);
    let words = quoted.and_then(|rest| serde_json::Deserializer::from_str(rest).into_iter().next());
    words.and_then(|words| words.ok()).unwrap_or_else(|| error.trim_end().to_owned())
}
