//! `union`: this table's rows, then another's.

use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

use super::axes::Axes;
use super::unite::unite;

pub const STEP: Step = Step::new(
    "union",
    "Appends another table's rows. Columns are united by name, and missing ones are null.",
    &[Param::required("table", Type::Table, "a named pipeline, or a `read(..)`")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let (first, second) = (cx.frame.clone(), cx.table("table")?);
    unite(cx, &[&first, &second], Axes::default(), false)
}
