//! `filter`: keeps the rows for which a condition is true.

use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

use crate::expr;

pub const STEP: Step = Step::new(
    "filter",
    "Keeps the rows for which a condition is true. After `target`, it only thins the training rows.",
    &[Param::required("condition", Type::Expr, "such as `age >= 18 and city is not null`")],
    lower,
).preparing();

fn lower(cx: &mut Lowering) -> Lowered {
    let atoms = expr::atoms(cx, cx.written("condition"))?;
    let mask = expr::condition(cx, &atoms)?;
    cx.filter(mask, "rows that pass");
    Ok(())
}
