//! The windows of `derive`. The table is stored once, with each row's place. A gather works the
//! windows out from only the columns that they read, and a map hands each row its results.

mod quick;
mod sorted;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, col, lit};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Cost, Lowered, Lowering, Operator, Over, Properties, Shape};

use super::pass_through;
use super::sample::Number;
use crate::expr::{self, Atom, Call, Calls, CheckedCall};
use crate::fail;
use crate::operator::{Batch, Block, Gather, Map, Outputs, Result, Rows, Runner, batch_of};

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
    let own = cx.list(&own);
    let results = cx.gather(Windows { calls: calls.clone() }, Over::All, &[own], &[])?;
    let hand_out = |(at, call): (usize, &CheckedCall)| {
        let gives = ("result", call.data_type.clone());
        let column = cx.map(HandOut { call: at }, &[position], &[results], gives);
        Column { name: Call::name(at).into(), ..column }
    };
    Ok(calls.all.iter().enumerate().map(hand_out).collect())
}

/// Its state has two columns for each call: its results in any order, and each row's place in those.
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
        let Expr::WindowFunction(mut call) = whole else { fail!("this is not a window") };
        // Keys are compared by their bits. Adding zero turns the -0.0 that `round` gives into 0.0.
        let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
        for key in order.chain(&mut call.params.partition_by) {
            let of = key.get_type(&schema)?;
            if of.is_floating() {
                *key = key.clone() + lit(ScalarValue::new_zero(&of)?);
            }
        }
        let whole = Expr::WindowFunction(call.clone());
        let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let physical = create_window_expr_with_name(&whole, "call", &schema, &props, &context)?;
        Ok(Self { call: *call, physical, data_type: checked.data_type.clone() })
    }

    fn sorts_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.call.params, &other.call.params);
        ours.partition_by == theirs.partition_by && ours.order_by == theirs.order_by
    }
}

impl Gather for Windows {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let table = sorted::Table::new(rows, batch.task.memory)?;
        let calls = batch.variants.iter().flat_map(|variant| &variant.op.calls.all);
        let windows: Vec<Window> =
            calls.map(|call| Window::new(call, &table.schema())).try_collect()?;

        // Calls with the same partitions and order share one sort, whichever variant they are of.
        let mut results: Vec<[ArrayRef; 2]> = Vec::new();
        let mut places = vec![None; windows.len()];
        while let Some(first) = places.iter().position(Option::is_none) {
            let alike = |at: &usize| *at == first || windows[*at].sorts_like(&windows[first]);
            let alike = (first..windows.len()).filter(alike).collect_vec();
            alike.iter().zip(results.len()..).for_each(|(at, place)| places[*at] = Some(place));
            results.extend(table.evaluate(&alike.iter().map(|at| &windows[*at]).collect_vec())?);
        }
        let mut results = places.into_iter().flatten().map(|place| results[place].clone());
        batch.each(|variant| {
            let own = results.by_ref().take(variant.op.calls.all.len()).flatten().collect_vec();
            let rows = own[0].len();
            Ok(Arc::new(StructArray::from(batch_of(own, rows)?)))
        })
    }
}

#[derive(Serialize, Deserialize)]
struct HandOut {
    call: usize,
}

operator!(HandOut, "window result", "hand out the results");

impl Map for HandOut {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let columns = &variant.states[0].array().as_struct().columns()[2 * variant.op.call..];
            Ok(take(&columns[0], &take(&columns[1], block.array(0), None)?, None)?)
        })
    }
}
