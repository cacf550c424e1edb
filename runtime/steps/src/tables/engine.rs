//! Runs a DataFusion plan over a query's tables.
//!
//! DataFusion keeps no order between partitions, so a plan runs in one, and repeats.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray, UInt64Array, new_null_array,
};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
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
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::stream::{
    EmptyRecordBatchStream, RecordBatchReceiverStream, RecordBatchStreamAdapter,
};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use itertools::Itertools;

use super::in_turn::OnePartition;
use super::stable_sorts::StableSorts;
use crate::fail;
use crate::operator::{QueryInput, Result, Table, in_order};

/// A column that rises with a row's place in its table.
pub(super) const ROW: &str = "row";

/// Planning takes time in the square of the columns. Past this many, those that are only handed on go
/// as structs, whose names start with [`PACK`].
pub(super) const MOST_LOOSE: usize = 128;
pub(super) const PACK: &str = "\0pack ";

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
    /// For a pack, this is its first column.
    Column(usize),
    Row,
    /// The query names it, but nothing depends on its values.
    Unread,
}

impl Source {
    /// A table with its users' names. `read` lists the fields that the table's columns are.
    pub fn named(schema: SchemaRef, read: &[usize], table: Option<Arc<dyn Table>>) -> Self {
        let (mut origins, mut next) = (vec![Origin::Unread; schema.fields().len()], 0);
        for &at in read {
            origins[at] = Origin::Column(next);
            next += members(&schema.fields()[at]).len();
        }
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
    if fields.len() - table.own() > MOST_LOOSE {
        let carried = fields.split_off(table.own());
        fields.push(Field::new_struct(PACK, carried, true).into());
    }
    let mut origins: Vec<_> = (0..fields.len()).map(Origin::Column).collect();
    let mut own: Vec<_> = fields.iter().map(|field| column(alias, field.name())).collect();
    let carried = own.split_off(table.own());
    fields.push(Field::new(ROW, DataType::UInt64, false).into());
    origins.push(Origin::Row);
    let source =
        Source { schema: Arc::new(Schema::new(fields)), origins, table: Some(table.clone()) };
    let plan = LogicalPlanBuilder::scan(alias, provider_as_source(Arc::new(source)), None)?;
    Ok(Scanned { plan, own, carried })
}

fn as_pack(field: &Field) -> Option<&Fields> {
    match field.data_type() {
        DataType::Struct(members) if field.name().starts_with(PACK) => Some(members),
        _ => None,
    }
}

/// A pack's columns, or else the one column.
pub(super) fn members(field: &FieldRef) -> &[FieldRef] {
    as_pack(field).map_or(std::slice::from_ref(field), |members| members)
}

/// A batch's columns, with each pack's as they were in their table.
pub(super) fn unpacked(batch: &RecordBatch) -> impl Iterator<Item = ArrayRef> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.flat_map(|(field, column)| match as_pack(field) {
        Some(_) => column.as_struct().columns(),
        None => std::slice::from_ref(column),
    });
    columns.cloned()
}

pub(super) fn column(alias: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(alias), name))
}

pub(super) fn session() -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(1);
    config.options_mut().optimizer.enable_round_robin_repartition = false;
    // The optimizer looks it up by name for `distinct on`.
    let builder = SessionStateBuilder::new().with_aggregate_functions(vec![first_value_udaf()]);
    let mut rules = PhysicalOptimizer::new().rules;
    rules.insert(0, Arc::new(OnePartition));
    rules.push(Arc::new(StableSorts));
    let mut state = builder.with_physical_optimizer_rules(rules).with_config(config).build();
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
                Origin::Column(at) => match as_pack(field) {
                    Some(members) => {
                        let columns = batch.columns()[*at..][..members.len()].to_vec();
                        Arc::new(StructArray::new(members.clone(), columns, None))
                    }
                    None => batch.column(*at).clone(),
                },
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

    /// Gives the table's batches, in their order, the form that the plan expects.
    fn numbered(
        self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> impl Iterator<Item = Planned<RecordBatch>> {
        let mut row = 0;
        batches.filter_ok(|batch| batch.num_rows() > 0).map(move |batch| {
            let batch = self.shaped(&batch?, row)?;
            row += batch.num_rows() as u64;
            Ok(batch)
        })
    }
}

impl PartitionStream for Source {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        const BATCHES_AHEAD: usize = 16;
        let (source, schema) = (self.clone(), self.schema.clone());
        let Some(table) = self.table.clone() else {
            return Box::pin(EmptyRecordBatchStream::new(schema));
        };
        if table.pieces_ahead() == 0 {
            let batches = (0..table.pieces()).flat_map(move |at| table.batches(at).collect_vec());
            let batches = futures::stream::iter(source.numbered(batches));
            return Box::pin(RecordBatchStreamAdapter::new(schema, batches));
        }
        let mut stream = RecordBatchReceiverStream::builder(schema, BATCHES_AHEAD);
        let sender = stream.tx();
        stream.spawn_blocking(move || {
            for batch in source.numbered(in_order(&*table)) {
                if sender.blocking_send(Ok(batch?)).is_err() {
                    break;
                }
            }
            Ok(())
        });
        stream.build()
    }
}
