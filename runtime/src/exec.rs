//! The three operators as DataFusion plans. All contact with `ExecutionPlan` is here.
//!
//! A job is `operator <- table of tasks`, with a partition for each task. A task's identity is in
//! its row, since a cluster renumbers partitions, and its failure is a row too, since an error would
//! fail the whole job.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{AsArray, LargeStringArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, collect_partitioned,
};
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sheaf_compiler::bundles::Machine;
use sheaf_compiler::plan::{Contribution, UnitId};
use sheaf_steps::operator::{Error, Result};

use crate::remote::Ticket;
use crate::stage::{Errand, Report, Stage};
use crate::store::Nameless;
use crate::worker::{Tally, Worker};
use crate::{Config, STACK_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Map,
    Sum,
    Gather,
}

/// Somewhere to run a job.
pub trait Executor {
    /// As it is now: a cluster's workers come and go.
    fn machine(&self) -> Machine;

    fn run(&self, job: JobExec, watcher: Option<Watcher>) -> Result<Vec<Done>>;
}

/// Hears of the partitions that end in another process, and how long each took. It may miss the last.
pub type Watcher<'a> = &'a (dyn Fn(usize, Duration) + Sync);

/// What came of some of a job's partitions.
#[derive(Serialize, Deserialize)]
pub struct Done {
    /// One for each task.
    pub reports: Vec<Report>,
    pub tallies: BTreeMap<UnitId, Tally>,
    /// On a cluster, the worker that ran them.
    pub by: Option<(String, Contribution)>,
}

pub struct Local {
    tokio: tokio::runtime::Runtime,
    context: Arc<TaskContext>,
    machine: Machine,
}

impl Local {
    pub fn new(config: Config) -> Result<Self> {
        let tokio = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(config.threads)
            .thread_stack_size(STACK_BYTES)
            .build()
            .map_err(Error::new)?;
        let disk = DiskManagerBuilder::default().with_temp_file_factory(Arc::new(Nameless));
        let memory = RuntimeEnvBuilder::new()
            .with_disk_manager_builder(disk)
            .with_memory_limit(config.memory / 2, 1.0)
            .build_arc()?;
        let session = SessionConfig::new().with_target_partitions(config.threads);
        let context = TaskContext::default().with_session_config(session).with_runtime(memory);
        Ok(Self { tokio, context: Arc::new(context), machine: config.machine() })
    }

    pub fn collect(&self, job: JobExec) -> Result<Done> {
        let metrics = job.metrics.clone();
        let batches =
            self.tokio.block_on(collect_partitioned(Arc::new(job), self.context.clone()))?;
        let reports = batches.iter().flatten().map(from_rows).collect::<Result<Vec<Vec<_>>>>()?;
        let reports = reports.into_iter().flatten().collect();
        Ok(Done { reports, tallies: tallies(&metrics.clone_inner()), by: None })
    }
}

impl Executor for Local {
    fn machine(&self) -> Machine {
        self.machine
    }

    fn run(&self, job: JobExec, _: Option<Watcher>) -> Result<Vec<Done>> {
        Ok(vec![self.collect(job)?])
    }
}

/// Tasks and reports are both one column of JSON.
static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Arc::new(Schema::new(vec![Field::new("task", DataType::LargeUtf8, false)])));

fn to_rows<T: Serialize>(items: &[T]) -> Result<RecordBatch> {
    let rows: Vec<_> =
        items.iter().map(serde_json::to_string).collect::<Result<_, _>>().map_err(Error::new)?;
    Ok(RecordBatch::try_new(SCHEMA.clone(), vec![Arc::new(LargeStringArray::from(rows))])?)
}

fn from_rows<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let rows = batch.column(0).as_string::<i64>().iter().flatten();
    rows.map(|row| serde_json::from_str(row).map_err(Error::new)).collect()
}

#[derive(Clone)]
pub struct JobExec {
    operator: Operator,
    place: Place,
    input: Arc<dyn ExecutionPlan>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone)]
enum Place {
    Here(Arc<Worker>, Arc<Stage>),
    /// On its way to a worker of a cluster.
    InTransit(Ticket),
}

impl JobExec {
    /// The tasks of one partition run one after another.
    pub fn new(
        operator: Operator,
        stage: Arc<Stage>,
        partitions: &[&[Errand]],
        worker: Arc<Worker>,
    ) -> Result<Self> {
        let rows: Vec<_> =
            partitions.iter().map(|tasks| Ok(vec![to_rows(tasks)?])).collect::<Result<_>>()?;
        let input = MemorySourceConfig::try_new_exec(&rows, SCHEMA.clone(), None)?;
        let place = Place::Here(worker, stage);
        Ok(Self { operator, place, input, metrics: ExecutionPlanMetricsSet::new() })
    }

    pub fn partitions(&self) -> usize {
        self.properties().partitioning.partition_count()
    }

    pub fn stage(&self) -> Result<&Arc<Stage>> {
        Ok(self.parts()?.1)
    }

    pub fn for_export(self, ticket: Ticket) -> sheaf_cluster::Job {
        Arc::new(Self { place: Place::InTransit(ticket), ..self })
    }

    pub fn import(job: &sheaf_cluster::Job) -> Result<(Self, Ticket)> {
        match job.downcast_ref() {
            Some(job @ Self { place: Place::InTransit(ticket), .. }) => {
                Ok((job.clone(), ticket.clone()))
            }
            _ => Err(Error::new(format!("{} is not one of sheaf's jobs", job.name()))),
        }
    }

    pub fn here(self, worker: Arc<Worker>, stage: Arc<Stage>) -> Self {
        Self { place: Place::Here(worker, stage), ..self }
    }

    fn parts(&self) -> Result<(&Arc<Worker>, &Arc<Stage>)> {
        match &self.place {
            Place::Here(worker, stage) => Ok((worker, stage)),
            Place::InTransit(_) => Err(Error::new("the job has not reached a worker")),
        }
    }

    async fn run(
        self,
        tasks: RecordBatch,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        let tasks: Vec<Errand> = from_rows(&tasks)?;
        let (worker, stage) = self.parts()?;
        let _slot = worker.slot().await?;
        let (worker, stage) = (worker.clone(), stage.clone());
        let work = move || worker.run(&stage, &tasks, &context);
        let (reports, tallies) = tokio::task::spawn_blocking(work).await.map_err(Error::new)?;
        for (unit, tally) in tallies {
            for (name, amount) in Tally::NAMES.into_iter().zip(tally.amounts()) {
                let metric =
                    MetricBuilder::new(&self.metrics).with_new_label("unit", unit.0.to_string());
                metric.counter(name, partition).add(amount);
            }
        }
        to_rows(&reports)
    }
}

/// Carries a job across a cluster, as its operator and its ticket.
#[derive(Debug)]
pub struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<()> {
        let (job, ticket) = JobExec::import(&node)?;
        Ok(serde_json::to_writer(bytes, &(job.operator, ticket)).map_err(Error::new)?)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let (operator, ticket) = serde_json::from_slice(bytes).map_err(Error::new)?;
        let input = inputs.first().ok_or_else(|| Error::new("a job has no tasks"))?.clone();
        let (place, metrics) = (Place::InTransit(ticket), ExecutionPlanMetricsSet::new());
        Ok(Arc::new(JobExec { operator, place, input, metrics }))
    }
}

fn tallies(metrics: &MetricsSet) -> BTreeMap<UnitId, Tally> {
    let mut tallies: BTreeMap<UnitId, Tally> = BTreeMap::new();
    for metric in metrics.iter() {
        if let Some(unit) = metric.labels().first().and_then(|label| label.value().parse().ok()) {
            let (name, amount) = (metric.value().name(), metric.value().as_usize());
            let amounts = Tally::NAMES.map(|known| if known == name { amount } else { 0 });
            *tallies.entry(UnitId(unit)).or_default() += Tally::from_amounts(amounts);
        }
    }
    tallies
}

impl fmt::Debug for JobExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: partitions={}", self.name(), self.partitions())
    }
}

impl DisplayAs for JobExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for JobExec {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Map => "MapExec",
            Operator::Sum => "SumExec",
            Operator::Gather => "GatherExec",
        }
    }

    /// A report for each task, in the tasks' partitions.
    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    /// The partitions are the tasks, and must be left as they are.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children[0].clone(), ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let job = self.clone();
        let reports = self.input.execute(partition, context.clone())?.and_then(move |tasks| {
            let (job, context) = (job.clone(), context.clone());
            async move { Ok(job.run(tasks, partition, context).await?) }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), reports)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
