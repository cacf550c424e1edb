//! `holdout`: one split, by a share of the rows or by a second table.

use std::ops::Bound;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::value::Value;
use sheaf_compiler::{Diagnostic, Lowered, Lowering, NodeId, Over, Param, Step, Type};

use super::deal::{self, Shares};
use super::{parts, target};
use crate::fail;
use crate::operator::{Batch, Folds, Gather, Outputs, Rows};
use crate::saved::overwritten;
use crate::tables::axes::Axes;
use crate::tables::unite::unite;

pub const FRACTION: Type = Type::Number(Bound::Excluded(0.0), Bound::Excluded(1.0));

pub const STEP: Step = Step::new(
    "holdout",
    "Makes one split: trains on some rows, and scores on the others.",
    &[Param::required(
        "fraction",
        Type::Either(&[FRACTION, Type::Table]),
        "the share of the rows to hold out, or a table to score on",
    )],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    parts::require_unsplit(cx)?;
    let folds = match cx.arg::<Value>("fraction")?.number() {
        Some(share) => deal::deal(cx, Shares::HoldOut(share), deal::classes(cx), None)?,
        None => append_table(cx)?,
    };
    parts::split(cx, folds, 1, DataType::Int64)
}

/// Puts the held-out table's rows after the frame's.
fn append_table(cx: &mut Lowering) -> Lowered<NodeId> {
    let (own, mut other) = (cx.frame.clone(), cx.table("fraction")?);
    let is_as_read = |column: &Column| {
        own.model.input.as_ref().is_none_or(|input| {
            input.iter().any(|c| c.node == column.node && c.name == column.name)
        })
    };
    let has_lost_weight = own.model.target.as_ref().is_some_and(|target| target.weight.is_some())
        && !own.columns.iter().any(|column| column.role == Some(Role::Weight));
    if has_lost_weight || !own.model.thinning.is_empty() || !own.columns.iter().all(is_as_read) {
        let help =
            "put `holdout` straight after `target`, so that later steps apply to both tables";
        return Err(cx.error("the steps since `target` would not reach the held-out table", help));
    }
    if other.model.split.as_ref().is_some_and(|split| split.holds_out)
        || other.model.fitted.is_some()
    {
        return Err(cx.error_at("fraction", "this is a model, not a table", "give only its rows"));
    }
    cx.frame.model.learned_early = other.model.learned_early;
    parts::require_unsplit(cx)?;
    let [changed, other_changed] = [&own, &other].map(overwritten::places);
    let names: Vec<&str> = own.columns.iter().map(|column| &*column.name).collect();
    let mut matched = Vec::new();
    for (column, found) in own.columns.iter().zip(other.counterparts(&names, cx.span())) {
        match found {
            Some(found) => {
                if let Some(span) = changed.get(&column.name)
                    && matches!(column.role, None | Some(Role::Target))
                    && !other_changed.contains_key(&found.name)
                {
                    let message =
                        format!("this overwrites `{}`, but not in the held-out table", column.name);
                    let help = "do the same there, or give the result a new name";
                    return Err(Diagnostic::new(*span, message, help).into());
                }
                matched.push(Column { name: column.name.clone(), ..found });
            }
            None if column.role == Some(Role::Kept) => {}
            None => {
                let message = format!("the held-out table has no column `{}`", column.name);
                let help = match column.role {
                    Some(Role::Weight) => {
                        "`best` also trains on its rows, so `derive` their weight"
                    }
                    _ => "it needs the target and every feature",
                };
                return Err(cx.error_at("fraction", message, help));
            }
        }
    }
    other.columns = matched.into();
    unite(cx, &[&own, &other], Axes::second_table(), false)?;
    let is_held_out = cx.frame.columns_mut().remove(0);
    if let Some(target) = &own.model.target {
        target::encode(
            cx,
            target.task,
            target.guessed_at,
            target.positive.clone(),
            target.transform.map(|(how, _)| how),
        )?;
    }
    cx.gather(Flagged, Over::All, &[is_held_out.node], &[])
}

#[derive(Serialize, Deserialize)]
pub struct Flagged;

operator!(Flagged, "flagged fold", "hold out the second table");

impl Gather for Flagged {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        let is_held_out = all.array(0).as_boolean();
        match is_held_out.true_count() {
            held if held == all.rows => fail!("{}", parts::NO_ROWS),
            0 => fail!("the held-out table has no rows"),
            _ => batch.each(|_| {
                let parts = is_held_out.values().iter().map(|held| u32::from(!held)).collect();
                Ok(Folds::one().into_state((parts, 1), parts::numbered(2)))
            }),
        }
    }
}
