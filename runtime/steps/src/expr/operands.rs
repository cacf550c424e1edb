//! Finds the floats that an expression or a query orders or matches, and makes them [`Comparable`].

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, WindowFunctionDefinition,
};
use itertools::chain;

use super::extreme::Extreme;
use super::floats::Comparable;
use super::strict::is_comparison;

/// For the values that one expression orders or matches.
pub(super) fn unsign_operands(mut expr: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let has_floats = |values: &[Expr]| values.iter().any(|value| is_float(value, schema));
    let values: Vec<&mut Expr> = match &mut expr {
        Expr::WindowFunction(call) => {
            let (function, call) = (&mut call.fun, &mut call.params);
            let is_extreme = match function {
                WindowFunctionDefinition::AggregateUDF(function) if has_floats(&call.args) => {
                    Extreme::replace(function)
                }
                _ => false,
            };
            let compared = call.args.iter_mut().filter(|_| call.distinct || is_extreme);
            chain!(compared, &mut call.partition_by, keys(&mut call.order_by)).collect()
        }
        Expr::AggregateFunction(call) => {
            let (function, call) = (&mut call.func, &mut call.params);
            let is_ordered =
                function.name() == "median" || has_floats(&call.args) && Extreme::replace(function);
            let compared = call.args.iter_mut().filter(|_| call.distinct || is_ordered);
            chain!(compared, keys(&mut call.order_by)).collect()
        }
        // A subquery can only be made a join by a bare column.
        Expr::BinaryExpr(test) if test.left.contains_outer() || test.right.contains_outer() => {
            Vec::new()
        }
        Expr::BinaryExpr(test) if is_comparison(test.op) => vec![&mut test.left, &mut test.right],
        Expr::Between(test) => vec![&mut test.expr, &mut test.low, &mut test.high],
        Expr::InList(test) => chain!([&mut *test.expr], &mut test.list).collect(),
        Expr::Case(case) if case.expr.is_some() => {
            let whens = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            chain!(case.expr.as_deref_mut(), whens).collect()
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "nullif" | "greatest" | "least") => {
            call.args.iter_mut().collect()
        }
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

fn is_float(value: &Expr, schema: &DFSchema) -> bool {
    value.get_type(schema).is_ok_and(|of| of.is_floating())
}

/// Whether any of them is a float.
fn unsign(mut values: Vec<&mut Expr>, schema: &DFSchema) -> bool {
    values.retain(|value| is_float(value, schema));
    values.iter_mut().for_each(|value| **value = Comparable::call(std::mem::take(*value)));
    !values.is_empty()
}
