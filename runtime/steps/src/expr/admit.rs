//! Gets two forms past DataFusion's parser and planner, which refuse them: `-x` of an unsigned
//! number, and `in` with no items, which is written `in ([])`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, UnaryOperator, Value, VisitMut, visit_expressions_mut,
};

use super::chains::take;

/// An operator that no text spells. It negates its right side.
pub(super) fn negation() -> BinaryOperator {
    BinaryOperator::Custom("negate".into())
}

/// The tree can then be planned, but not written out again.
pub fn admit(tree: &mut impl VisitMut) {
    let _ = visit_expressions_mut(tree, |expr| {
        match expr {
            Expr::InList { list, .. } => list.retain(|item| !is_empty_list(item)),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner }
                if !matches!(**inner, Expr::Value(_) | Expr::Interval(_)) =>
            {
                let (left, right) = (Expr::value(Value::Null).into(), take(inner).into());
                *expr = Expr::BinaryOp { left, op: negation(), right };
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
}

fn is_empty_list(item: &Expr) -> bool {
    match item {
        Expr::Nested(inner) => is_empty_list(inner),
        Expr::Array(array) => array.elem.is_empty(),
        _ => false,
    }
}
