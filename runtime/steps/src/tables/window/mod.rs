//! The windows of `derive`. The table is stored once, with each row's place. A gather works the
//! windows out from only the columns that they read, and a map hands each row its results.

mod own_row;
mod quick;
mod sorted;
mod whole;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, col};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Cost, Lowered, Lowering, Operator, Over, Properties, Shape};

use super::pass_through;
use super::sample::Number;
use crate::expr::{self, Atom, Call, Calls, CheckedCall};
use crate::fail;
use crate::operator::{Batch, Block, Gather, Map, Outputs, Record, Result, Rows, Runner, batch_of};

pub fn operators() -> [Runner; 2] {
    [Runner::gather::<Windows>(), Runner::map::<HandOut>()]
}

/// Moves the frame to rows that know their places, and gives the windows' results.
pub(super) fn lower(cx: &mut Lowering, windows: &[Vec<Atom>]) -> Lowered<Vec<Column>> {
    if windows.is_empty() {
        return Ok(Vec::new());
    }
    let numbered = pass_through(cx, Number {}, &[]);
    let position = cx.field(numbered, 0, "position", DataType::UInt64).node;
    let mut own = Vec::new();
    let calls = Calls::check(cx, windows, Call::Window, &mut own)?;
    let list = cx.list(&own);
    let results = cx.gather(Windows { calls: calls.clone() }, Over::All, &[list], &[])?;
    let hand_out = |(at, call): (usize, &CheckedCall)| {
        let seen = own_row::columns(call).into_iter().map(|at| own[at].node);
        let inputs = [position].into_iter().chain(seen).collect_vec();
        let gives = ("result", call.data_type.clone());
        let column = cx.map(HandOut { call: at }, &inputs, &[results], gives);
        Column { name: Call::name(at).into(), ..column }
    };
    Ok(calls.all.iter().enumerate().map(hand_out).collect())
}

/// Its state has two fields for each call: its results in any order, and each row's place in those.
#[derive(Serialize, Deserialize)]
struct Windows {
    calls: Calls,
}

impl Operator for Windows {
    const NAME: &'static str = "windows";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        self.calls.label.clone()
    }

    fn cost(&self, shape: Shape) -> Cost {
        let results = shape.rows * self.calls.all.len() as f64;
        let (shared, each) = (1e-7 * shape.rows, 2e-8 * results);
        Cost { shared, each, bytes_each: 20.0 * results, spreads: true, ..Cost::default() }
    }

    fn is_pure(&self) -> bool {
        self.calls.is_pure()
    }
}

/// A call, over the gather's columns.
struct Window {
    call: WindowFunction,
    physical: Arc<dyn WindowExpr>,
    data_type: DataType,
}

impl Window {
    fn new(checked: &CheckedCall, schema: &SchemaRef) -> Result<Self> {
        let inputs = checked.inputs.iter().map(|at| col(schema.field(*at).name())).collect_vec();
        let schema = Arc::new(DFSchema::try_from(schema.clone())?);
        let simplified = |part| Ok(Transformed::yes(expr::simplify(part, &schema)?));
        let whole = checked.program.over(&inputs)?.map_children(simplified)?.data;
        let Expr::WindowFunction(call) = whole else { fail!("this is not a window") };
        let whole = Expr::WindowFunction(call.clone());
        let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let physical = create_window_expr_with_name(&whole, "call", &schema, &props, &context)?;
        Ok(Self { call: *call, physical, data_type: checked.data_type.clone() })
    }

    /// Whether it takes every row of its frame as it is.
    fn is_plain(&self) -> bool {
        let params = &self.call.params;
        !params.distinct && params.filter.is_none() && params.null_treatment.is_none()
    }

    fn partition_keys(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.physical
            .partition_by()
            .iter()
            .map(|key| Ok(expr::evaluate(key, rows, None)?))
            .collect()
    }

    fn sorts_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.call.params, &other.call.params);
        ours.partition_by == theirs.partition_by && ours.order_by == theirs.order_by
    }
}

fn block(rows: &dyn Rows, index: usize) -> Result<RecordBatch> {
    let block = rows.block(index)?;
    batch_of(block.list(0).iter().map(|column| column.array.clone()).collect(), block.rows)
}

fn fields(call: usize) -> [String; 2] {
    [format!("results {call}"), format!("places {call}")]
}

impl Gather for Windows {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let table = sorted::Table::new(rows, batch.task.memory)?;
        let calls = batch.variants.iter().flat_map(|variant| &variant.op.calls.all);
        let windows: Vec<Window> =
            calls.map(|call| Window::new(call, &table.schema())).try_collect()?;

        let of_whole = |window| {
            whole::aggregate(window).map(|it| whole::evaluate(window, it, rows)).transpose()
        };
        let results: Vec<Result<_>> = windows.par_iter().map(of_whole).collect();
        let mut results: Vec<Option<[ArrayRef; 2]>> = results.into_iter().try_collect()?;
        // Calls with the same partitions and order share one sort, whichever variant they are of.
        while let Some(first) = results.iter().position(Option::is_none) {
            let alike = |at: &usize| *at == first || windows[*at].sorts_like(&windows[first]);
            let alike = results.iter().positions(Option::is_none).filter(alike).collect_vec();
            let made = table.evaluate(&alike.iter().map(|at| &windows[*at]).collect_vec())?;
            alike.into_iter().zip(made).for_each(|(at, made)| results[at] = Some(made));
        }
        let mut results = results.into_iter().flatten();
        batch.each(|variant| {
            let calls = variant.op.calls.all.len();
            let own = (0..calls).flat_map(fields).zip(results.by_ref().take(calls).flatten());
            Ok(own.fold(Record::new(), |all, (name, array)| all.field(&name, array)).finish())
        })
    }
}

/// It reads only the position. Its other inputs are the columns in which a row's own value counts
/// towards its result, by which a model knows a feature that is made from its target.
#[derive(Serialize, Deserialize)]
struct HandOut {
    call: usize,
}

operator!(HandOut, "window result", "hand out the results");

impl Map for HandOut {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let [results, places] =
                fields(variant.op.call).map(|name| variant.states[0].field(&name));
            Ok(take(&results?, &take(&places?, block.array(0), None)?, None)?)
        })
    }
}
