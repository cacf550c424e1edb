//! `-0.0`, which `round` gives, equals `0.0`. DataFusion agrees in comparisons, groups and joins, but
//! elsewhere it goes by a float's bits. There a zero is added first, which drops the sign.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, lit};
use itertools::chain;

/// For the values that one expression orders or matches.
pub(super) fn unsign_operands(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let values: Vec<&mut Expr> = match &mut expr {
        Expr::WindowFunction(call) => {
            let call = &mut call.params;
            let distinct = call.args.iter_mut().filter(|_| call.distinct);
            chain!(distinct, &mut call.partition_by, keys(&mut call.order_by)).collect()
        }
        Expr::AggregateFunction(call) => {
            let call = &mut call.params;
            let distinct = call.args.iter_mut().filter(|_| call.distinct);
            chain!(distinct, keys(&mut call.order_by)).collect()
        }
        Expr::InList(test) => chain!([&mut *test.expr], &mut test.list).collect(),
        Expr::Case(case) if case.expr.is_some() => {
            let whens = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            chain!(case.expr.as_deref_mut(), whens).collect()
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => call.args.iter_mut().collect(),
        _ => Vec::new(),
    };
    let is_changed = unsign(values, schema);
    Transformed::new_transformed(expr, is_changed)
}

/// For the keys of a query's `order by`. `schema` is that of the node's inputs.
pub fn unsign_order(mut node: LogicalPlan, schema: &DFSchema) -> Transformed<LogicalPlan> {
    let values: Vec<&mut Expr> = match &mut node {
        LogicalPlan::Sort(sort) => keys(&mut sort.expr).collect(),
        LogicalPlan::Distinct(Distinct::On(on)) => {
            chain!(&mut on.on_expr, keys(on.sort_expr.as_deref_mut().unwrap_or_default())).collect()
        }
        _ => Vec::new(),
    };
    let is_changed = unsign(values, schema);
    Transformed::new_transformed(node, is_changed)
}

fn keys(order: &mut [Sort]) -> impl Iterator<Item = &mut Expr> {
    order.iter_mut().map(|key| &mut key.expr)
}

/// Whether any of them is a float.
fn unsign(values: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    let mut is_changed = false;
    for value in values {
        let float = value.get_type(schema).ok().filter(|of| of.is_floating());
        if let Some(zero) = float.and_then(|of| ScalarValue::new_zero(&of).ok()) {
            (*value, is_changed) = (std::mem::take(value) + lit(zero), true);
        }
    }
    is_changed
}
