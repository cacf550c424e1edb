//! Successive halving: every variant gets a little data, and the best few get more.
//!
//! The first rounds use one fold, with ever more of its training rows. The last runs only the other
//! folds, and adds them to the scores that the finalists already have.

use sheaf_compiler::lower::{Effort, Upstream, Variant, Variants};
use sheaf_compiler::{Lowered, Lowering};

use super::ranking::{Tried, ranked};
use super::trials;

/// Each round has this many times the rows of the last.
const FACTOR: usize = 4;
/// One variant in this many goes on. The best tend to be the dearest and to share the least, so
/// fewer go on than the rows grow by.
const KEPT: usize = 6;
const LEAST_KEPT: usize = 3;
/// Fewer training rows than this say too little about a variant.
const LEAST_ROWS: f64 = 500.0;

pub fn search(
    cx: &mut Lowering,
    upstream: &Upstream,
    variants: Variants,
) -> Lowered<(Variants, Vec<Tried>)> {
    let efforts = efforts(cx, &variants)?;
    let higher_is_better = cx.frame.model.scores[0].higher_is_better;
    let mut tried = vec![Tried::default(); variants.all.len()];
    let mut alive: Vec<usize> = (0..tried.len()).collect();
    for (round, &effort) in efforts.iter().enumerate() {
        trials::run(cx, (upstream, &variants), (&alive, effort), &mut tried)?;
        alive.iter().for_each(|at| tried[*at].rounds_short = efforts.len() - 1 - round);
        let mut best = ranked(&tried, higher_is_better);
        best.truncate(alive.len().div_ceil(KEPT).max(LEAST_KEPT));
        // One that failed on a sample of the rows may only have had too few, so it goes on.
        let is_sample = matches!(effort, Effort::FirstFold(2..));
        best.sort_unstable();
        alive.retain(|at| {
            if tried[*at].scores.is_ok() { best.binary_search(at).is_ok() } else { is_sample }
        });
        if alive.is_empty() {
            break;
        }
    }
    Ok((variants, tried))
}

fn efforts(cx: &Lowering, variants: &Variants) -> Lowered<Vec<Effort>> {
    let holds_out =
        |variant: &Variant| variant.frame.model.split.as_ref().is_some_and(|split| split.holds_out);
    if !variants.all.iter().all(holds_out) {
        let help = "put `folds(5)` or `holdout(0.2)` before the model";
        return Err(cx.error_at("search", "halving needs rows that are held out", help));
    }
    let rounds = (variants.all.len().max(2) - 1).ilog(FACTOR).max(1) as usize;
    let mut efforts = match trials::can_sift(variants) && rounds > 1 {
        true => vec![Effort::FirstFold(1), Effort::OtherFolds],
        false => vec![Effort::EveryFold],
    };
    let rows = cx.size(variants.all[0].frame.rows);
    let thinnings =
        std::iter::successors(Some(FACTOR as u32), |every| every.checked_mul(FACTOR as u32));
    for every in thinnings
        .take(rounds - efforts.len())
        .take_while(|every| rows / f64::from(*every) >= LEAST_ROWS)
    {
        efforts.insert(0, Effort::FirstFold(every));
    }
    Ok(efforts)
}
