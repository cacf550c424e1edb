//! The lasso and the elastic net, by coordinate descent on a Gram matrix or on the columns.
//!
//! The objective is scikit-learn's: half the mean squared error, plus
//! `alpha * (l1_ratio |w| + (1 - l1_ratio) w^2 / 2)` for each weight.

use faer::prelude::Solve;
use faer::{Col, Mat, Side};
use rayon::prelude::*;

use crate::descent::{OnColumns, OnMatrix, Penalty, Progress, Quadratic, round};
use crate::design::columns::Columns;
use crate::design::{Design, Linear, Unfit};
use crate::gram::Gram;
use crate::vector::{add_scaled, dot, largest};

/// The rounds after which a descent counts as slow, and tries a [`leap`].
const FIRST_LEAP: usize = 5;
/// A leap solves at most this many systems.
const MOST_SOLVES: usize = 8;
/// A column that the earlier ones explain to within this share makes a system too unsure to use.
const LEAST_PIVOT: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub alpha: f64,
    pub l1_ratio: f64,
    pub max_iter: usize,
    pub tol: f64,
}

/// A model per variant. The last feature of `gram` is the target. Unless [`Gram::is_tall`],
/// [`from_rows`] is the better way.
pub fn from_gram(gram: &Gram, variants: &[Variant]) -> Result<Vec<Linear>, Unfit> {
    let (matrix, (side, squares)) = (gram.square(gram.width() - 1)?, gram.target());
    let fit = |variant: &Variant| {
        let mut quadratic = OnMatrix { matrix: &matrix, slopes: side.iter().map(|x| -x).collect() };
        // Sweeps cost so little here that it is worth going well past the tolerance.
        let (mut waited, mut patience) = (0, FIRST_LEAP + side.len() / 200);
        let now_and_then = |quadratic: &mut OnMatrix, weights: &mut [f64], penalty| {
            waited += 1;
            if waited == patience {
                let is_better = leap(quadratic, weights, side, penalty).is_some();
                (waited, patience) = (0, if is_better { 1 } else { 2 * patience + FIRST_LEAP });
            }
        };
        let sums = (side, squares, gram.weight);
        let (slopes, converged) = descend(&mut quadratic, sums, variant, 1e-3, now_and_then);
        gram.model(slopes, converged)
    };
    variants.par_iter().with_max_len(1).map(fit).collect()
}

pub fn from_rows(
    design: &Design,
    target: &[f64],
    variants: &[Variant],
) -> Result<Vec<Linear>, Unfit> {
    let (mean, target) = design.centre(target);
    let (columns, spread) = (Columns::new(design), design.spread(&design.weights)?);
    let slopes: Vec<_> =
        target.iter().zip(&design.weights).map(|(y, weight)| -y * weight).collect();
    let start = || OnColumns::new(&columns, &design.weights, &spread, slopes.clone());
    let origin = start();
    let side: Vec<_> = (0..design.width()).map(|j| -origin.slope(j)).collect();
    let fit = |variant: &Variant| {
        let (mut quadratic, sums) = (start(), (&side[..], -dot(&slopes, &target), spread.weight));
        let (mut weights, converged) = descend(&mut quadratic, sums, variant, 0.5, |_, _, _| {});
        weights.push(mean + quadratic.intercept());
        design.model(weights, converged)
    };
    variants.par_iter().with_max_len(1).map(fit).collect()
}

/// Descends until the weights move by less than `margin` times the tolerance, and the duality gap
/// is within the tolerance. `side` and `squares` are the target's products.
fn descend<Q: Quadratic>(
    quadratic: &mut Q,
    (side, squares, total_weight): (&[f64], f64, f64),
    variant: &Variant,
    margin: f64,
    mut after_round: impl FnMut(&mut Q, &mut [f64], Penalty),
) -> (Vec<f64>, bool) {
    let penalty = Penalty::mixed(variant.alpha * total_weight, variant.l1_ratio);
    let (mut weights, most_gap) = (vec![0.0; side.len()], variant.tol.max(1e-14) * squares);
    let mut least_move = variant.tol * margin;
    for _ in 0..variant.max_iter {
        let settled = |sweep: Progress| sweep.largest_move <= least_move * sweep.largest_weight;
        if round(quadratic, &mut weights, |_| penalty, settled) {
            if gap(quadratic, &weights, (side, squares), penalty) <= most_gap {
                return (weights, true);
            }
            least_move /= 4.0;
        } else {
            after_round(quadratic, &mut weights, penalty);
        }
    }
    let converged = gap(quadratic, &weights, (side, squares), penalty) <= most_gap;
    (weights, converged)
}

/// Sweeps creep where columns are closely correlated. If the weights' signs are right, the best
/// weights solve a linear system; any that would change sign are dropped, and it is solved again.
/// None, and nothing changes, unless that lowers the objective.
fn leap(
    quadratic: &mut OnMatrix,
    weights: &mut [f64],
    side: &[f64],
    Penalty { l1, l2 }: Penalty,
) -> Option<()> {
    let matrix = quadratic.matrix;
    let mut active: Vec<usize> = (0..weights.len()).filter(|&j| weights[j] != 0.0).collect();
    let mut new = vec![0.0; weights.len()];
    for _ in 0..MOST_SOLVES {
        let count = active.len();
        let entry = |i, j| matrix[(active[i], active[j])] + if i == j { l2 } else { 0.0 };
        let llt = Mat::from_fn(count, count, entry).llt(Side::Lower).ok()?;
        (0..count).all(|j| llt.L()[(j, j)].powi(2) > LEAST_PIVOT * entry(j, j)).then_some(())?;
        let pulls = Col::from_fn(count, |at| side[active[at]] - l1.copysign(weights[active[at]]));
        new.fill(0.0);
        active.iter().zip(llt.solve(&pulls).iter()).for_each(|(&j, weight)| new[j] = *weight);
        active.retain(|&j| l1 == 0.0 || new[j] * weights[j] > 0.0);
        if active.len() == count {
            break;
        }
    }
    let mut slopes: Vec<f64> = side.iter().map(|x| -x).collect();
    for (j, weight) in new.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
        add_scaled(&mut slopes, *weight, matrix.col_as_slice(j));
    }
    let objective = |weights: &[f64], slopes: &[f64]| {
        let absolute: f64 = weights.iter().map(|weight| weight.abs()).sum();
        0.5 * (dot(weights, slopes) - dot(weights, side) + l2 * dot(weights, weights))
            + l1 * absolute
    };
    (objective(&new, &slopes) < objective(weights, &quadratic.slopes)).then(|| {
        weights.copy_from_slice(&new);
        quadratic.slopes = slopes;
    })
}

/// A bound on how far the objective is above its least, from a multiple of the residuals as a dual
/// point.
fn gap(
    quadratic: &impl Quadratic,
    weights: &[f64],
    (side, squares): (&[f64], f64),
    Penalty { l1, l2 }: Penalty,
) -> f64 {
    let slope = |(j, weight): (usize, &f64)| quadratic.slope(j) + l2 * weight;
    let slopes: Vec<_> = weights.iter().enumerate().map(slope).collect();
    if l1 == 0.0 {
        // With no bound on the slopes there is no such point, but they must vanish.
        let fall = |(j, slope): (usize, &f64)| {
            let curvature = quadratic.curvature(j) + l2;
            if curvature > 0.0 { slope * slope / curvature } else { 0.0 }
        };
        return slopes.iter().enumerate().map(fall).sum();
    }
    // The squared penalty counts as further residuals.
    let with_target = squares - dot(weights, side);
    let residual = with_target + dot(weights, &slopes);
    let shrink = (l1 / largest(&slopes)).min(1.0);
    let absolute: f64 = weights.iter().map(|weight| weight.abs()).sum();
    0.5 * residual * (1.0 + shrink * shrink) + l1 * absolute - shrink * with_target
}
