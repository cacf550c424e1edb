//! The three operators as DataFusion plans. All contact with `ExecutionPlan` is here.
//!
//! A job is `operator <- table of tasks`, with a partition for each task. A task's identity is in
//! its row, since a cluster renumbers partitions, and its failure is a row too, since an error would
//! fail the whole job.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, LargeStringArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, collect_partitioned,
};
use futures::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sheaf_compiler::plan::UnitId;
use sheaf_steps::operator::{Error, Result};

use crate::stage::{Report, Stage, Task};
use crate::worker::{Tally, Worker};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Map,
    Sum,
    Gather,
}

/// Somewhere to run a job.
pub trait Executor {
    /// Gives each task's report, in no set order, and what the operator measured for each unit.
    fn run(&self, job: Arc<JobExec>) -> Result<(Vec<Report>, BTreeMap<UnitId, Tally>)>;
}

pub struct Local {
    pub tokio: tokio::runtime::Runtime,
    pub context: Arc<TaskContext>,
}

impl Executor for Local {
    fn run(&self, job: Arc<JobExec>) -> Result<(Vec<Report>, BTreeMap<UnitId, Tally>)> {
        let batches =
            self.tokio.block_on(collect_partitioned(job.clone(), self.context.clone()))?;
        let reports = batches.iter().flatten().map(from_rows).collect::<Result<Vec<Vec<_>>>>()?;
        Ok((reports.into_iter().flatten().collect(), tallies(&job.metrics.clone_inner())))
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
    stage: Arc<Stage>,
    worker: Arc<Worker>,
    input: Arc<dyn ExecutionPlan>,
    metrics: ExecutionPlanMetricsSet,
}

impl JobExec {
    /// The tasks of one partition run one after another.
    pub fn new(
        operator: Operator,
        stage: Stage,
        partitions: &[&[Task]],
        worker: Arc<Worker>,
    ) -> Result<Self> {
        let rows: Vec<_> =
            partitions.iter().map(|tasks| Ok(vec![to_rows(tasks)?])).collect::<Result<_>>()?;
        let input = MemorySourceConfig::try_new_exec(&rows, SCHEMA.clone(), None)?;
        Ok(Self {
            operator,
            stage: Arc::new(stage),
            worker,
            input,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    async fn run(
        self,
        tasks: RecordBatch,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        let tasks: Vec<Task> = from_rows(&tasks)?;
        let _slots = self.worker.reserve(&tasks).await?;
        let (worker, stage) = (self.worker.clone(), self.stage.clone());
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
        write!(f, "{}: job={}", self.name(), self.stage.job.0)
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
