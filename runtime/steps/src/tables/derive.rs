//! `derive`: works out new columns, from left to right.

use std::collections::HashSet;

use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::{Diagnostic, Lowered, Lowering, Param, Step, Type, loosely};

use super::window;
use crate::expr::{self, Atom, Call, Place};
use crate::saved::overwritten;

pub const STEP: Step = Step::new(
    "derive",
    "Adds or replaces columns. Each expression sees the columns before it.",
    &[Param::required("columns", Type::NamedExprs, "such as `total: price * quantity`")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let named = expr::named_atoms(cx, "columns")?;
    let mut rest = &named[..];
    while !rest.is_empty() {
        let (stage, windows) = next_stage(rest, cx.frame.model.has_started());
        rest = &rest[stage.len()..];
        let results = window::lower(cx, &windows)?;
        for (name, atoms) in stage {
            let mut scope = cx.frame.clone();
            if !results.is_empty() {
                scope.columns_mut().extend(results.iter().cloned());
            }
            let checked = expr::check(cx, &scope, &atoms, Place::Row)?;
            drop(scope);
            protect_roles(cx, name, &atoms, &checked.inputs)?;
            let column = expr::emit(cx, checked, name);
            overwritten::note(cx, &column, expr::span_of(&atoms));
            let columns = cx.frame.columns_mut();
            match columns.iter_mut().find(|old| old.name == column.name) {
                Some(old) => *old = Column { role: old.role, ..column },
                None => columns.push(column),
            }
        }
    }
    Ok(())
}

type Stage<'a> = Vec<(&'a str, Vec<Atom>)>;

/// The leading expressions whose windows can share one query, with those windows taken out. Inside
/// a model they are left in, and refused when they are checked.
fn next_stage(named: &[(String, Vec<Atom>)], in_model: bool) -> (Stage<'_>, Vec<Vec<Atom>>) {
    let (mut stage, mut windows, mut made) = (Vec::new(), Vec::new(), HashSet::new());
    for (name, atoms) in named {
        let before = windows.len();
        let rest = match in_model {
            true => atoms.clone(),
            false => expr::lift_calls(atoms, Call::Window, &mut windows),
        };
        let mut read = windows[before..].iter().flatten().filter_map(Atom::name);
        if read.any(|name| made.contains(&loosely(name))) {
            windows.truncate(before);
            break;
        }
        made.insert(loosely(name));
        stage.push((name.as_str(), rest));
    }
    (stage, windows)
}

/// Whether the column has a role in the model that forbids changing it.
pub fn is_fixed(cx: &Lowering, name: &str) -> bool {
    let has_role = |column: &Column| column.role.is_some_and(|role| role != Role::Kept);
    cx.frame.columns.iter().any(|column| &*column.name == name && has_role(column))
}

fn protect_roles(cx: &Lowering, name: &str, atoms: &[Atom], inputs: &[Column]) -> Lowered {
    let model = &cx.frame.model;
    if !model.has_started() {
        return Ok(());
    }

    let (message, help) = match inputs.iter().find(|column| column.role == Some(Role::Target)) {
        _ if is_fixed(cx, name) => (
            format!("`{name}` has a role in the model, so it cannot change here"),
            "move this `derive` before `target` and the split",
        ),
        Some(target) => (
            format!("`{name}` would be a feature derived from the target, `{}`", target.name),
            "remove it; or derive it before `target`, and `keep` it so that no model reads it",
        ),
        None => return Ok(()),
    };
    Err(Diagnostic::new(expr::span_of(atoms), message, help).into())
}
