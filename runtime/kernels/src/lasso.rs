//! The lasso and the elastic net, by coordinate descent on a Gram matrix or on the columns.
//!
//! The objective is scikit-learn's: half the mean squared error, plus
//! `alpha * (l1_ratio |w| + (1 - l1_ratio) w^2 / 2)` for each weight.

use rayon::prelude::*;

use crate::descent::{OnColumns, OnMatrix, Penalty, Progress, Quadratic, round};
use crate::design::columns::Columns;
use crate::design::vector::{dot, largest};
use crate::design::{Design, Linear, Unfit};
use crate::gram::{Gram, is_short};

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub alpha: f64,
    pub l1_ratio: f64,
    pub max_iter: usize,
    pub tol: f64,
}

/// Whether [`from_gram`] is the better way. If not, use [`from_rows`].
pub fn suits_gram(gram: &Gram) -> bool {
    gram.is_held() && !is_short(gram.rows, gram.width())
}

/// A model per variant. The last feature of `gram` is the target.
pub fn from_gram(gram: &Gram, variants: &[Variant]) -> Result<Vec<Linear>, Unfit> {
    let (matrix, (side, squares)) = (gram.square(gram.width() - 1)?, gram.target());
    let fit = |variant: &Variant| {
        let mut quadratic = OnMatrix { matrix: &matrix, slopes: side.iter().map(|x| -x).collect() };
        // Sweeps cost so little here that it is worth going well past the tolerance.
        let (slopes, converged) =
            descend(&mut quadratic, (side, squares, gram.weight), variant, 1e-3);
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
        let (mut weights, converged) = descend(&mut quadratic, sums, variant, 0.5);
        weights.push(mean + quadratic.intercept());
        design.model(weights, converged)
    };
    variants.par_iter().with_max_len(1).map(fit).collect()
}

/// Descends until the weights move by less than `margin` times the tolerance, and the duality gap
/// is within the tolerance. `side` and `squares` are the target's products.
fn descend(
    quadratic: &mut impl Quadratic,
    (side, squares, total_weight): (&[f64], f64, f64),
    variant: &Variant,
    margin: f64,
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
        }
    }
    let converged = gap(quadratic, &weights, (side, squares), penalty) <= most_gap;
    (weights, converged)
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
