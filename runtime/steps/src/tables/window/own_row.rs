//! Which of a row's own values a window sees. `avg(y) over (partition by store)` gives `y` away, and
//! `lag(y) over (order by day)` does not.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, WindowFrameBound, col};
use itertools::{Itertools, chain};

use crate::expr::CheckedCall;

/// Their places among the operator's inputs.
pub fn columns(checked: &CheckedCall) -> Vec<usize> {
    let inputs = checked.inputs.iter().map(|at| col(format!("c{at}"))).collect_vec();
    let Ok(Expr::WindowFunction(call)) = checked.program.over(&inputs) else { return Vec::new() };
    let params = &call.params;
    let values = chain!(&params.args, params.filter.as_deref()).filter(|_| reads_own_row(&call));
    let seen = chain!(values, &params.partition_by, params.order_by.iter().map(|key| &key.expr));
    let seen = seen.flat_map(Expr::column_refs).collect_vec();
    let is_seen = |at: &usize| seen.iter().any(|column| column.name == format!("c{at}"));
    checked.inputs.iter().copied().filter(is_seen).collect()
}

fn reads_own_row(call: &WindowFunction) -> bool {
    let is_zero =
        |by: &ScalarValue| ScalarValue::new_zero(&by.data_type()).is_ok_and(|zero| zero == *by);
    if matches!(call.fun.name(), "lag" | "lead") {
        return call.params.args.get(1).and_then(Expr::as_literal).is_some_and(is_zero);
    }
    match (&call.params.window_frame.start_bound, &call.params.window_frame.end_bound) {
        (WindowFrameBound::Following(by), _) | (_, WindowFrameBound::Preceding(by)) => is_zero(by),
        _ => true,
    }
}
