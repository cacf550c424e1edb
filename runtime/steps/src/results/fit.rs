//! `fit` and `best`: one model, fitted on all rows.

use sheaf_compiler::lower::{Assignment, Effort, Hint, Stop, Upstream};
use sheaf_compiler::plan::Exhibit;
use sheaf_compiler::{Lowered, Lowering, Rehearsal, Step};

use super::score::Candidates;
use crate::load;

pub const FIT: Step =
    Step::new("fit", "After a model: fits it on all rows, without scoring it.", &[], fit);

pub const BEST: Step = Step::new(
    "best",
    "Fits the variant in the first row of the scores on all rows. The scores may be filtered or sorted first.",
    &[],
    best,
);

/// The values that a fitted variant has on its axes.
pub struct Chosen(pub Vec<(String, String)>);

fn fit(cx: &mut Lowering) -> Lowered {
    super::fitted(cx)?;
    if let Some(split) = cx.frame.model.split.as_ref().filter(|split| split.holds_out) {
        return Err(Stop::Again(split.span, Hint::Effort(Effort::Refit)));
    }
    cx.frame.model.is_final = true;
    cx.frame.attach(Chosen(cx.choices(None)));
    Ok(())
}

fn best(cx: &mut Lowering) -> Lowered {
    let Some(candidates) = cx.frame.attached::<Candidates>().filter(|c| cx.reaches(c.index.node))
    else {
        let help = "put it after `score`, with only steps such as `filter` and `sort` between them";
        return Err(cx.error("`best` needs a table of scores", help));
    };
    let winner = match cx.rehearsal() {
        Some(Rehearsal::First) => Some(0),
        Some(Rehearsal::Last) => Some(candidates.variants.len() - 1),
        None => {
            let index = std::slice::from_ref(&candidates.index);
            cx.exhibit(candidates.sweep, Exhibit::Choice, index);
            let rows = cx.ask(index, "the winner")?;
            load::indices(rows.column(0)).first().map(|winner| *winner as usize)
        }
    };
    let Some(winner) = winner.and_then(|winner| candidates.variants.get(winner)) else {
        return Err(cx.error("no row of the scores is left", "loosen the `filter` before `best`"));
    };
    refit(cx, &candidates.upstream, winner)
}

/// Takes on the frame of one variant, fitted on all rows.
pub fn refit(cx: &mut Lowering, upstream: &Upstream, winner: &Assignment) -> Lowered {
    cx.replay(upstream, winner)?;
    if let Some(split) = cx.frame.model.split.as_ref().filter(|split| split.holds_out) {
        let refit = winner.clone().with_hint(split.span, Hint::Effort(Effort::Refit));
        cx.replay(upstream, &refit)?;
    }
    if cx.frame.model.fitted.is_none() {
        let help = "`best` fits the variants of a model, and these scores are of predictions";
        return Err(cx.error("there is no model to fit here", help));
    }
    cx.frame.model.is_final = true;
    cx.frame.attach(Chosen(cx.choices(Some(winner))));
    Ok(())
}
