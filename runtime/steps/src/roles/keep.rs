//! `keep`: columns that go along with their rows and are never features.

use sheaf_compiler::lower::Role;
use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

pub const STEP: Step = Step::new(
    "keep",
    "Carries columns along without learning from them.",
    &[Param::required("cols", Type::Columns, "such as IDs")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = cx.columns("cols")?;
    super::assign(cx, "cols", &columns, Role::Kept)
}
