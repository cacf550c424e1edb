//! Runs a DataFusion plan over a query's tables.
//!
//! DataFusion keeps no order between partitions, so a plan runs in one, and repeats.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray, UInt64Array, new_null_array,
};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Column;
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::error::{DataFusionError, Result as Planned};
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr, expressions};
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;

use crate::fail;
use crate::operator::{QueryInput, Result, Table, batch_of, in_order};

/// A column that rises with a row's place in its table.
pub(super) const ROW: &str = "row";

const CARRIED: &str = "carried";
/// Planning takes time in the square of the columns, so more carried ones than this go as one.
const MOST_LOOSE: usize = 128;

/// One table as DataFusion sees it.
#[derive(Clone)]
pub(super) struct Source {
    schema: SchemaRef,
    origins: Vec<Origin>,
    /// There is none while a query is only being checked.
    table: Option<Arc<dyn Table>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Column(usize),
    /// All the carried columns, as one struct.
    Carried,
    Row,
    /// The query names it, but nothing depends on its values.
    Unread,
}

impl Source {
    /// A table with its users' names. `read` lists the fields that the table's columns are.
    pub fn named(schema: SchemaRef, read: &[usize], table: Option<Arc<dyn Table>>) -> Self {
        let origin = |at| read.binary_search(&at).map_or(Origin::Unread, Origin::Column);
        let origins = (0..schema.fields().len()).map(origin).collect();
        Self { schema, origins, table }
    }
}

/// A table in a plan that passes its carried columns on.
pub(super) struct Scanned {
    /// It reads the table's columns and [`ROW`].
    pub plan: LogicalPlanBuilder,
    pub own: Vec<Expr>,
    pub carried: Vec<Expr>,
}

pub(super) fn scan(table: &Arc<dyn Table>, alias: &str) -> Result<Scanned> {
    let mut fields = table.schema().fields().to_vec();
    let mut origins: Vec<_> = (0..fields.len()).map(Origin::Column).collect();
    if fields.len() - table.own() > MOST_LOOSE {
        let carried = fields.split_off(table.own());
        fields.push(Field::new_struct(CARRIED, carried, true).into());
        origins.splice(table.own().., [Origin::Carried]);
    }
    let mut own: Vec<_> = fields.iter().map(|field| column(alias, field.name())).collect();
    let carried = own.split_off(table.own());
    fields.push(Field::new(ROW, DataType::UInt64, false).into());
    origins.push(Origin::Row);
    let source =
        Source { schema: Arc::new(Schema::new(fields)), origins, table: Some(table.clone()) };
    let plan = LogicalPlanBuilder::scan(alias, provider_as_source(Arc::new(source)), None)?;
    Ok(Scanned { plan, own, carried })
}

/// A batch of [`Scanned::carried`] columns, with each as it was in its table.
pub(super) fn unpacked(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.flat_map(|(field, column)| match field.name() == CARRIED {
        true => column.as_struct().columns(),
        false => std::slice::from_ref(column),
    });
    batch_of(columns.cloned().collect(), batch.num_rows())
}

pub(super) fn column(alias: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(alias), name))
}

pub(super) fn session() -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(1);
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    // The optimizer looks it up by name for `distinct on`.
    let builder = SessionStateBuilder::new().with_aggregate_functions(vec![first_value_udaf()]);
    let mut state = builder.with_config(config).build();
    state.mark_start_execution();
    state
}

/// Hands a plan's batches to `take`, in order.
pub(super) fn run(
    plan: &LogicalPlan,
    input: &QueryInput,
    mut take: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let outcome = tokio::runtime::Handle::current().block_on(async {
        let physical = session().create_physical_plan(plan).await?;
        let mut batches = execute_stream(physical, input.context.clone())?;
        while let Some(batch) = batches.next().await {
            take(batch?)?;
        }
        Ok::<_, DataFusionError>(())
    });
    match outcome {
        Err(error) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
            fail!("this needs more memory than `--memory` allows")
        }
        outcome => Ok(outcome?),
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("table")
    }
}

#[async_trait]
impl TableProvider for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let mut source = self.clone();
        if let Some(projection) = projection {
            source.schema = Arc::new(self.schema.project(projection)?);
            source.origins = projection.iter().map(|at| self.origins[*at]).collect();
        }
        let ordering =
            source.origins.iter().position(|origin| *origin == Origin::Row).and_then(|at| {
                let row = Arc::new(expressions::Column::new(ROW, at));
                LexOrdering::new([PhysicalSortExpr::new(row, SortOptions::default().nulls_last())])
            });
        let schema = source.schema.clone();
        let partitions = vec![Arc::new(source) as _];
        Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, ordering, false, limit)?))
    }
}

impl Source {
    fn shaped(&self, batch: &RecordBatch, first_row: u64) -> Planned<RecordBatch> {
        let Source { schema, origins, .. } = self;
        let rows = batch.num_rows();
        let array = |(origin, field): (&Origin, &Arc<Field>)| -> ArrayRef {
            match origin {
                Origin::Column(at) => batch.column(*at).clone(),
                Origin::Carried => {
                    let DataType::Struct(fields) = field.data_type() else {
                        unreachable!("`scan` made it")
                    };
                    let carried = batch.columns()[batch.num_columns() - fields.len()..].to_vec();
                    Arc::new(StructArray::new(fields.clone(), carried, None))
                }
                Origin::Row => {
                    Arc::new(UInt64Array::from_iter_values(first_row..first_row + rows as u64))
                }
                Origin::Unread => new_null_array(field.data_type(), rows),
            }
        };
        let arrays = origins.iter().zip(schema.fields()).map(array).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
    }

    /// Stops when `send` gives false.
    fn read(&self, send: impl Fn(RecordBatch) -> bool) -> Planned<()> {
        let Some(table) = &self.table else { return Ok(()) };
        let mut row = 0;
        for batch in in_order(&**table) {
            let batch = self.shaped(&batch?, row)?;
            row += batch.num_rows() as u64;
            if batch.num_rows() > 0 && !send(batch) {
                break;
            }
        }
        Ok(())
    }
}

impl PartitionStream for Source {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        const BATCHES_AHEAD: usize = 16;
        let mut stream = RecordBatchReceiverStream::builder(self.schema.clone(), BATCHES_AHEAD);
        let (source, sender) = (self.clone(), stream.tx());
        stream.spawn_blocking(move || source.read(|batch| sender.blocking_send(Ok(batch)).is_ok()));
        stream.build()
    }
}
