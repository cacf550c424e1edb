//! The windows of `derive`: a query that gives their results beside the rows, in the rows' order.

use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, cast, col};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering, Operator};

use super::engine::{self, ROW};
use super::pass_through;
use crate::expr::{Atom, Call, Calls};
use crate::operator::{Query, QueryInput, Result, Sink};

/// Moves the frame to rows that also have the windows' results, and gives those.
pub(super) fn lower(cx: &mut Lowering, windows: &[Vec<Atom>]) -> Lowered<Vec<Column>> {
    if windows.is_empty() {
        return Ok(Vec::new());
    }
    let mut own = Vec::new();
    let calls = Calls::check(cx, windows, Call::Window, &mut own)?;
    let query = pass_through(cx, Windows { calls: calls.clone() }, &own);
    Ok(calls.results(cx, query, 0))
}

#[derive(Serialize, Deserialize)]
pub struct Windows {
    calls: Calls,
}

impl Operator for Windows {
    const NAME: &'static str = "windows";

    fn label(&self) -> String {
        self.calls.label.clone()
    }

    fn is_pure(&self) -> bool {
        self.calls.is_pure()
    }
}

impl Query for Windows {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let (table, threads) = (&input.tables[0], rayon::current_num_threads());
        let (own, carried) = engine::columns(table, "t");
        let row = engine::column("t", ROW);
        let (mut windows, mut results, mut is_repeatable) = (Vec::new(), Vec::new(), true);
        for (at, call) in self.calls.all.iter().enumerate() {
            let inputs = call.inputs.iter().map(|input| own[*input].clone()).collect_vec();
            let mut window = call.program.over(&inputs)?;
            if let Expr::WindowFunction(window) = &mut window {
                is_repeatable &= break_ties(window, &row);
            }
            windows.push(window.alias(format!("w{at}")));
            results.push(cast(col(format!("w{at}")), call.data_type.clone()));
        }
        results.extend(carried);
        let plan = |partitions| {
            let scan = engine::scan(table, "t", partitions)?;
            let plan =
                windows.iter().try_fold(scan, |plan, window| plan.window([window.clone()]))?;
            Ok(plan.sort([row.clone().sort(true, false)])?.project(results.clone())?.build()?)
        };
        engine::run(if is_repeatable { threads } else { 1 }, input, plan, |batch| out.push(batch))
    }
}

/// Makes rows that the window's order leaves tied come in the table's order, unless being tied
/// means something to it. Gives whether its result then depends on nothing but the table.
fn break_ties(window: &mut WindowFunction, row: &Expr) -> bool {
    let (name, params) = (window.fun.name(), &mut window.params);
    let frame = &params.window_frame;
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_running =
        frame.start_bound.is_unbounded() && frame.end_bound == WindowFrameBound::CurrentRow;
    let ignores_order = matches!(name, "count" | "min" | "max");
    match name {
        "rank" | "dense_rank" | "percent_rank" | "cume_dist" => return true,
        "row_number" | "lag" | "lead" | "ntile" => {
            params.window_frame = WindowFrame::new(Some(true))
        }
        _ if ignores_order && is_whole => return true,
        _ if frame.units == WindowFrameUnits::Rows || is_whole => {}
        "first_value" if is_running => {}
        _ => return ignores_order,
    }
    params.order_by.push(row.clone().sort(true, false));
    true
}
