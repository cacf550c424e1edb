//! `select` and `drop`. They only change which columns have a name, so they run nothing.

use std::collections::HashSet;

use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

pub const SELECT: Step = Step::new(
    "select",
    "Keeps these columns, in this order. Columns with a role, such as the target, stay too.",
    &[Param::required("cols", Type::Columns, "the columns to keep")],
    select,
);

pub const DROP: Step = Step::new(
    "drop",
    "Removes columns.",
    &[Param::required("cols", Type::Columns, "the columns to remove")],
    drop,
);

fn select(cx: &mut Lowering) -> Lowered {
    let mut picked = cx.columns("cols")?;
    // A selector that picks nothing does nothing; an empty list does mean no columns.
    if picked.is_empty() && !cx.arg::<sheaf_compiler::value::Value>("cols")?.leaves().is_empty() {
        return Ok(());
    }
    let names: HashSet<_> = picked.iter().map(|column| column.name.clone()).collect();
    let with_roles =
        cx.frame.columns.iter().filter(|c| c.role.is_some() && !names.contains(&c.name));
    picked.extend(with_roles.cloned());
    cx.frame.columns = picked.into();
    Ok(())
}

fn drop(cx: &mut Lowering) -> Lowered {
    let picked = cx.columns("cols")?;
    cx.frame.replace(&picked, Vec::new());
    Ok(())
}
