//! `intersect all` and `except all` pair equal rows off one by one. DataFusion only asks whether the
//! other side has such a row, so the copies of each row are numbered, and the numbers must match too.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result as Planned;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Expr, ExprFunctionExt, JoinType, LogicalPlan, LogicalPlanBuilder, ident,
};

/// Before the optimizer, only those two and their `distinct` forms make a join that matches nulls.
pub(super) fn count_copies(node: LogicalPlan) -> Planned<Transformed<LogicalPlan>> {
    let mut join = match node {
        LogicalPlan::Join(join)
            if join.null_equality == NullEquality::NullEqualsNull
                && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && !matches!(*join.left, LogicalPlan::Distinct(_)) =>
        {
            join
        }
        other => return Ok(Transformed::no(other)),
    };
    let columns = |plan: &LogicalPlan| plan.schema().columns().into_iter().map(Expr::Column);
    let kept = columns(&join.left);
    let number = |side: &mut Arc<LogicalPlan>, name: &str| -> Planned<Expr> {
        let copy = row_number().partition_by(columns(side).collect()).build()?.alias(name);
        *side = LogicalPlanBuilder::from(side.clone()).window([copy])?.build()?.into();
        Ok(ident(name))
    };
    let copies = (number(&mut join.left, "\0left copy")?, number(&mut join.right, "\0right copy")?);
    join.on.push(copies);
    let joined = LogicalPlanBuilder::from(LogicalPlan::Join(join).recompute_schema()?);
    Ok(Transformed::yes(joined.project(kept)?.build()?))
}
