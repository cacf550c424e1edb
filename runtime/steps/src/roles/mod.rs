//! Steps that say what columns are for, and which rows are held out.

mod deal;
mod folds;
mod holdout;
mod keep;
pub mod parts;
mod split;
pub mod target;

use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::{Lowered, Lowering};

use crate::Registry;
use crate::operator::Runner;

pub fn register(r: &mut Registry) {
    r.add(target::STEP, &target::operators());
    r.add(keep::STEP, &[]);
    r.add(folds::STEP, &[Runner::gather::<deal::Deal>(), Runner::gather::<folds::ByValue>()]);
    r.add(split::STEP, &[Runner::query::<split::Part>()]);
    r.add(holdout::STEP, &[Runner::gather::<holdout::Flagged>()]);
    r.add_operators(&parts::operators());
}

/// Gives columns a role, unless one already has another.
fn assign(cx: &mut Lowering, arg: &str, columns: &[Column], role: Role) -> Lowered {
    let is_taken =
        |column: &&Column| column.role.is_some_and(|old| old != role && old != Role::Kept);
    if let Some(column) = columns.iter().find(is_taken).filter(|_| role != Role::Kept) {
        let message = format!("`{}` already has another role", column.name);
        return Err(cx.error_at(arg, message, "`derive` a copy of it first"));
    }
    let free = columns.iter().filter(|column| !is_taken(column));
    cx.frame.put(free.map(|column| Column { role: Some(role), ..column.clone() }).collect());
    Ok(())
}
