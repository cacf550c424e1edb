//! The log loss and its gradient, for a batch of models in one pass.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};
use std::ops::Range;
use std::sync::OnceLock;

use crate::design::Design;
use crate::design::columns::Columns;
use crate::design::panel::Panel;
use crate::vector::sum_pairs;
use crate::vectorized;

/// No tile has more rows.
const ROWS: usize = 256;

pub struct Problem<'a> {
    pub design: &'a Design<'a>,
    pub labels: &'a [u32],
    /// Lanes per model: one for two classes, else one per class.
    pub outputs: usize,
    pub columns: OnceLock<Columns>,
}

impl Problem<'_> {
    /// Each model's summed loss. Its gradient goes to the same place of `gradients`.
    pub fn evaluate(&self, models: &[&[f64]], gradients: &mut [&mut [f64]]) -> Vec<f64> {
        let lane = self.design.width() + 1;
        let lanes: Vec<_> = models.iter().flat_map(|model| model.chunks_exact(lane)).collect();
        let mut sums: Vec<_> =
            gradients.iter_mut().flat_map(|to| to.chunks_exact_mut(lane)).collect();
        let totals = self.design.pass(&lanes, &mut sums, |rows, margins, totals| {
            let (labels, weights) = (&self.labels[rows.clone()], &self.design.weights[rows]);
            for first in (0..totals.len()).step_by(self.outputs) {
                totals[first] += match self.outputs {
                    1 => two_classes(margins.column_mut(first, labels.len()), labels, weights),
                    outputs => many_classes(margins, first..first + outputs, labels, weights),
                };
            }
        });
        totals.into_iter().step_by(self.outputs).collect()
    }

    /// For each of the model's outputs, the probability of its class in each row.
    pub fn probabilities(&self, model: &[f64]) -> Vec<Vec<f64>> {
        let lanes: Vec<_> = model.chunks_exact(self.design.width() + 1).collect();
        let mut margins = self.design.margins(&lanes);
        probabilities(&mut margins);
        margins
    }
}

/// Turns a model's margins, output by output, into the probabilities of those outputs' classes.
pub fn probabilities(outputs: &mut [Vec<f64>]) {
    vectorized!(if let [margins] = outputs {
        for margin in margins {
            let small = exp(-margin.abs());
            *margin = if *margin > 0.0 { 1.0 } else { small } / (1.0 + small);
        }
    } else if let Some(mut most) = outputs.first().cloned() {
        let mut sums = vec![0.0; most.len()];
        outputs.iter().for_each(|margins| raise(&mut most, margins));
        for margins in outputs.iter_mut() {
            exponentiate(margins, &most, &mut sums);
        }
        for odds in outputs {
            odds.iter_mut().zip(&sums).for_each(|(odds, sum)| *odds /= sum);
        }
    })
}

/// Returns the rows' loss, and turns each margin into the loss's derivative by it.
fn two_classes(margins: &mut [f64], labels: &[u32], weights: &[f64]) -> f64 {
    let (mut excesses, mut sums) = ([0.0; ROWS], [1.0; ROWS]);
    vectorized!({
        // Two short loops overlap more of their rows than one long one.
        for (small, margin) in sums.iter_mut().zip(&*margins) {
            *small = exp(-margin.abs());
        }
        let rows = margins.iter_mut().zip(labels).zip(weights);
        for (((margin, &label), weight), (excess, sum)) in
            rows.zip(excesses.iter_mut().zip(&mut sums))
        {
            let against = if label == 0 { 1.0 } else { -1.0 };
            let wrong = *margin * against;
            let odds;
            (*excess, odds) = if wrong > 0.0 { (wrong, 1.0) } else { (0.0, *sum) };
            *sum += 1.0;
            *margin = against * weight * odds / *sum;
        }
        sum_pairs(weights, &excesses, |weight, excess| weight * excess)
            + sum_of_logs(&sums, weights)
    })
}

/// The weighted sum of the logarithms of `sums`, which lie from 1 to 2, and are 1 past the weights.
#[inline(always)]
fn sum_of_logs(sums: &[f64; ROWS], weights: &[f64]) -> f64 {
    if !weights.iter().fold(true, |same, weight| same & (*weight == weights[0])) {
        return sum_pairs(weights, sums, |weight, sum| weight * ln(sum));
    }
    let mut products = [1.0; 16];
    for run in sums.as_chunks::<16>().0 {
        products = std::array::from_fn(|k| products[k] * run[k]);
    }
    weights[0] * ln(std::hint::black_box(products).iter().product())
}

/// As [`two_classes`], with a lane per class.
fn many_classes(margins: &mut Panel, lanes: Range<usize>, labels: &[u32], weights: &[f64]) -> f64 {
    let rows = labels.len();
    let (mut most, mut sums, mut losses) = ([f64::MIN; ROWS], [0.0; ROWS], [0.0; ROWS]);
    vectorized!({
        for lane in lanes.clone() {
            raise(&mut most, margins.column(lane, rows));
        }
        for (class, lane) in (0..).zip(lanes.clone()) {
            let margins = margins.column_mut(lane, rows);
            for ((loss, &margin), &label) in losses.iter_mut().zip(&*margins).zip(labels) {
                *loss -= if label == class { margin } else { 0.0 };
            }
            exponentiate(margins, &most, &mut sums);
        }
        for ((loss, sum), most) in losses[..rows].iter_mut().zip(&mut sums).zip(&most) {
            (*loss, *sum) = (*loss + most + ln(*sum), sum.recip());
        }
        for (class, lane) in (0..).zip(lanes) {
            let odds = margins.column_mut(lane, rows).iter_mut().zip(&sums);
            for ((odds, inverse), (&label, weight)) in odds.zip(labels.iter().zip(weights)) {
                *odds = weight * (*odds * inverse - if label == class { 1.0 } else { 0.0 });
            }
        }
        sum_pairs(weights, &losses, |weight, loss| weight * loss)
    })
}

#[inline(always)]
fn raise(most: &mut [f64], margins: &[f64]) {
    for (most, &margin) in most.iter_mut().zip(margins) {
        *most = if margin > *most { margin } else { *most };
    }
}

#[inline(always)]
fn exponentiate(margins: &mut [f64], most: &[f64], sums: &mut [f64]) {
    for ((margin, most), sum) in margins.iter_mut().zip(most).zip(sums) {
        *margin = exp(*margin - most);
        *sum += *margin;
    }
}

/// The polynomial with these coefficients, lowest first, as two chains that run side by side.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, pairs: [[f64; 2]; N]) -> f64 {
    let (square, [mut even, mut odd]) = (x * x, pairs[N - 1]);
    for k in (0..N - 1).rev() {
        (even, odd) = (even * square + pairs[k][0], odd * square + pairs[k][1]);
    }
    even + odd * x
}

/// Adding this to a small number leaves its nearest integer in the low bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// `e^x` for `x <= 0`, to 14 digits, in arithmetic that vectorizes. It stops at `e^-200`, so that
/// products of probabilities never become subnormal, which is slow.
#[inline(always)]
fn exp(x: f64) -> f64 {
    const TAYLOR: [[f64; 2]; 6] = {
        let (mut terms, mut k) = ([[1.0; 2]; 6], 2);
        while k < 12 {
            terms[k / 2][k % 2] = terms[(k - 1) / 2][(k - 1) % 2] / k as f64;
            k += 1;
        }
        terms
    };
    let x = if x < -200.0 { -200.0 } else { x };
    let rounded = x * LOG2_E + ROUNDER;
    let power = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    polynomial(x - (rounded - ROUNDER) * LN_2, TAYLOR) * power
}

/// `ln x` for `x >= 1`, likewise, by the series of the inverse hyperbolic tangent.
#[inline(always)]
fn ln(x: f64) -> f64 {
    const SERIES: [[f64; 2]; 4] = [
        [2.0, 2.0 / 3.0],
        [2.0 / 5.0, 2.0 / 7.0],
        [2.0 / 9.0, 2.0 / 11.0],
        [2.0 / 13.0, 2.0 / 15.0],
    ];
    let exponent = ((x * SQRT_2).to_bits() >> 52).wrapping_sub(1023);
    let near_one = f64::from_bits(x.to_bits().wrapping_sub(exponent << 52));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let exponent = f64::from_bits(ROUNDER.to_bits().wrapping_add(exponent)) - ROUNDER;
    exponent * LN_2 + ratio * polynomial(ratio * ratio, SERIES)
}
