//! `collect`: the variants as one table.

use sheaf_compiler::lower::{Frame, Upstream, Wanted};
use sheaf_compiler::{Lowered, Lowering, Step};

use super::axes::Axes;
use super::unite::unite;
use crate::results::predictions::held_out_rows;

pub const STEP: Step = Step {
    collect: Some(collect),
    ..Step::new(
        "collect",
        "Turns the variants into one table, with a leading column for each axis. \
         After a split, it gives the held-out rows as the steps so far have changed them.",
        &[],
        lower,
    )
};

fn lower(cx: &mut Lowering) -> Lowered {
    let model = &cx.frame.model;
    match model.split.clone().filter(|split| split.holds_out && model.fitted.is_none()) {
        Some(split) => held_out_rows(cx, split, cx.frame.columns.to_vec(), None),
        None => require_table(cx),
    }
}

/// Refuses what is not yet a table, but a model or a set of folds.
pub fn require_table(cx: &mut Lowering) -> Lowered {
    let model = &cx.frame.model;
    if let Some(fitted) = &model.fitted {
        let help = "follow it with `score(..)` or `predictions`, or with `fit` and then `save`";
        return Err(cx.error(format!("this ends in a model, `{}`, not a table", fitted.step), help));
    }
    if model.split.as_ref().is_some_and(|split| split.holds_out) || !model.thinning.is_empty() {
        let help = "add a model, then `score(..)` or `predictions`";
        return Err(
            cx.error("these rows are set up for training, but nothing trains on them", help)
        );
    }
    if cx.frame.columns.is_empty() {
        return Err(cx.error("this table has no columns left", "keep at least one"));
    }
    Ok(())
}

pub fn collect(cx: &mut Lowering, upstream: &Upstream) -> Lowered {
    let variants = &cx.variants(upstream, Wanted::All)?;
    if variants.axes.is_empty() {
        return Ok(());
    }
    let frames: Vec<&Frame> = variants.all.iter().map(|variant| &*variant.frame).collect();
    unite(cx, &frames, Axes::of(variants), true)?;
    cx.joins(cx.frame.rows, frames.len());
    cx.frame.columns_mut().iter_mut().for_each(|column| column.role = None);
    Ok(())
}
