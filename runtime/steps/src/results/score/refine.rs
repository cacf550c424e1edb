//! Finer grids around the winner: each round tries the values halfway to its neighbours on every
//! axis of numbers, and none lies outside the ranges that were swept.
//!
//! The coarse grid is scored in full. New variants first meet its winner on one fold, and only the
//! best of those that beat it there go on to the other folds.

use itertools::Itertools;
use sheaf_compiler::lower::{Assignment, Effort, Upstream, Variants, Wanted};
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering};

use super::ranking::{Tried, ranked};
use super::trials;

/// Without a budget. With one, rounds go on until it is spent.
const ROUNDS: usize = 2;
const MOST_ROUNDS: usize = 8;
const FINALISTS: usize = 2;
/// With more axes than this, a round moves along one at a time.
const CROSSED_AXES: usize = 2;

pub fn search(
    cx: &mut Lowering,
    upstream: &Upstream,
    coarse: Variants,
    budget: Option<usize>,
) -> Lowered<(Variants, Vec<Tried>)> {
    let higher_is_better = cx.frame.model.scores[0].higher_is_better;
    let scales: Vec<_> = (0..coarse.axes.len()).map(|axis| Scale::of(&coarse, axis)).collect();
    let (sifts, known) = (trials::can_sift(&coarse), coarse.all.len());
    let effort = if sifts { Effort::FirstFold(1) } else { Effort::EveryFold };
    let (mut all, mut tried) = (coarse, vec![Tried::default(); known]);
    trials::run(cx, (upstream, &all), (&(0..known).collect_vec(), Effort::EveryFold), &mut tried)?;

    // The coarse winner and the new variants, best first by the first fold.
    let winner = ranked(&tried, higher_is_better)[0];
    let contest = |tried: &[Tried]| {
        let entrants = [winner].into_iter().chain(known..tried.len()).collect_vec();
        let first_fold = |at: &usize| Tried {
            scores: tried[*at].scores.clone().map(|scores| vec![vec![scores[0][0]]]),
            rounds_short: 0,
        };
        let order = ranked(&entrants.iter().map(first_fold).collect_vec(), higher_is_better);
        order.into_iter().map(|at| entrants[at]).collect_vec()
    };
    for _ in 0..budget.map_or(ROUNDS, |_| MOST_ROUNDS) {
        let mut next = around(cx, &all, contest(&tried)[0], &scales);
        next.truncate(budget.map_or(usize::MAX, |budget| budget.saturating_sub(tried.len())));
        if next.is_empty() {
            break;
        }
        let assignments = all.all.into_iter().map(|variant| variant.assignment).chain(next);
        all = cx.variants(upstream, Wanted::These(assignments.collect()))?;
        let new = (tried.len()..all.all.len()).collect_vec();
        tried.resize(all.all.len(), Tried { rounds_short: usize::from(sifts), ..Tried::default() });
        trials::run(cx, (upstream, &all), (&new, effort), &mut tried)?;
    }
    let ahead = contest(&tried).into_iter().take_while(|at| *at != winner);
    let finalists = ahead.filter(|at| tried[*at].scores.is_ok()).take(FINALISTS).collect_vec();
    if sifts && !finalists.is_empty() {
        trials::run(cx, (upstream, &all), (&finalists, Effort::OtherFolds), &mut tried)?;
        finalists.iter().for_each(|at| tried[*at].rounds_short = 0);
    }
    Ok((all, tried))
}

/// The untried variants halfway between the winner and its neighbours.
fn around(
    cx: &Lowering,
    all: &Variants,
    winner: usize,
    scales: &[Option<Scale>],
) -> Vec<Assignment> {
    let winner = &all.all[winner];
    let moves = scales.iter().enumerate().filter_map(|(axis, scale)| {
        let (scale, own) = ((*scale)?, &winner.values[axis]);
        let (at, tried) = (own.number()?, numbers(all, axis));
        let neighbours = [tried.iter().rfind(|x| **x < at), tried.iter().find(|x| **x > at)];
        let between =
            neighbours.into_iter().flatten().filter_map(|other| scale.between(at, *other));
        Some(between.map(|kind| (axis, Value::new(kind, own.span))).collect_vec())
    });
    let moves = moves.filter(|moves| !moves.is_empty()).collect_vec();
    let combinations: Vec<Vec<&(usize, Value)>> = if moves.len() <= CROSSED_AXES {
        let or_stay = moves.iter().map(|moves| [None].into_iter().chain(moves.iter().map(Some)));
        or_stay
            .multi_cartesian_product()
            .skip(1)
            .map(|picks| picks.into_iter().flatten().collect())
            .collect()
    } else {
        moves.iter().flatten().map(|one| vec![one]).collect()
    };
    let apply = |variant: Assignment, (axis, value): &(usize, Value)| {
        cx.vary(all, &variant, *axis, value.clone())
    };
    combinations
        .into_iter()
        .map(|moves| moves.into_iter().fold(winner.assignment.clone(), apply))
        .collect()
}

/// The numbers on an axis, in order.
fn numbers(variants: &Variants, axis: usize) -> Vec<f64> {
    variants
        .all
        .iter()
        .filter_map(|v| v.values[axis].number())
        .sorted_by(f64::total_cmp)
        .dedup()
        .collect()
}

#[derive(Clone, Copy)]
struct Scale {
    is_whole: bool,
    is_geometric: bool,
}

impl Scale {
    fn of(variants: &Variants, axis: usize) -> Option<Self> {
        let numbers = numbers(variants, axis);
        let [low, .., high] = numbers[..] else { return None };
        let middle = numbers[numbers.len() / 2].midpoint(numbers[(numbers.len() - 1) / 2]);
        let is_geometric = low > 0.0
            && match numbers.len() {
                2 => high / low >= 10.0,
                _ => (middle - (low * high).sqrt()).abs() < (middle - low.midpoint(high)).abs(),
            };
        // Whole numbers stay whole, as they may be counts.
        Some(Self { is_whole: numbers.iter().all(|x| x.fract() == 0.0), is_geometric })
    }

    fn between(self, a: f64, b: f64) -> Option<ValueKind> {
        let middle = if self.is_geometric { (a * b).sqrt() } else { a.midpoint(b) };
        // Four digits read well, and are closer than any score can tell.
        let middle =
            if self.is_whole { middle.round() } else { format!("{middle:.3e}").parse().ok()? };
        let kind =
            if self.is_whole { ValueKind::Int(middle as i64) } else { ValueKind::Float(middle) };
        (a.min(b) < middle && middle < a.max(b)).then_some(kind)
    }
}
