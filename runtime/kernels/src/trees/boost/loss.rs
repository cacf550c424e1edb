//! The losses, and their gradients as pairs of integers.

use rayon::prelude::*;

use crate::trees::{Link, Target, Training};
use crate::vectorized;

/// A gradient in the high half and a hessian in the low half, so that one addition sums both.
pub type Pair = i64;

/// What 1 stands for in each half of a [`Pair`].
#[derive(Clone, Copy, Debug)]
pub struct Units {
    pub gradient: f64,
    pub hessian: f64,
}

#[inline(always)]
pub fn gradient(pair: Pair) -> f64 {
    (pair >> 32) as f64
}

#[inline(always)]
pub fn hessian(pair: Pair) -> u32 {
    pair as u32
}

pub struct Loss {
    pub link: Link,
    pub base: Vec<f64>,
    /// What a score of 1 stands for. Numbers are centred and scaled so that they fit in an f32.
    pub scale: f64,
    /// The class, or the scaled number.
    targets: Vec<f32>,
    /// Relative to `mean_weight`.
    weights: Option<Vec<f32>>,
    mean_weight: f64,
    /// With many classes, the logarithm of each row's softmax denominator.
    normalizers: Vec<f32>,
}

const CHUNK: usize = 1 << 15;
const LANES: usize = 16;
/// The rounded sizes of all rows sum to about this, which leaves room for 2^30 roundings.
const BUDGET: f64 = (1 << 30) as f64;

impl Loss {
    pub fn new(training: Training) -> Self {
        let (rows, whole) = (training.bins.rows, training.total_weight());
        let share = |row| training.weight(row) / whole;
        let (link, base, scale, targets) = match training.target {
            Target::Numbers(numbers) => {
                let offset = |(row, y): (usize, &f64)| share(row) * (y - numbers[0]);
                let mean = numbers[0] + numbers.iter().enumerate().map(offset).sum::<f64>();
                let scale = numbers.iter().map(|y| (y - mean).abs()).fold(1e-300, f64::max);
                let targets = numbers.iter().map(|y| ((y - mean) / scale) as f32);
                (Link::Sum, vec![mean], scale, targets.collect())
            }
            Target::Classes { labels, classes } => {
                let mut priors = vec![0.0; classes];
                labels.iter().enumerate().for_each(|(row, &y)| priors[y as usize] += share(row));
                let logs: Vec<f64> = priors.iter().map(|prior| prior.max(1e-15).ln()).collect();
                let targets = labels.iter().map(|&label| label as f32).collect();
                match logs[..] {
                    [first, second] => (Link::Logistic, vec![second - first], 1.0, targets),
                    _ => (Link::Softmax, logs, 1.0, targets),
                }
            }
        };
        let mean_weight = whole / rows as f64;
        let relative = |weights: &[f64]| weights.iter().map(|w| (w / mean_weight) as f32).collect();
        let weights = training.weights.map(relative);
        let normalizers = vec![0.0; if link == Link::Softmax { rows } else { 0 }];
        Self { link, base, scale, targets, weights, mean_weight, normalizers }
    }

    /// Each output's score for each row, before any tree.
    pub fn first_scores(&self) -> Vec<Vec<f32>> {
        let first = |base: f64| if self.link == Link::Sum { 0.0 } else { base as f32 };
        self.base.iter().map(|&base| vec![first(base); self.targets.len()]).collect()
    }

    pub fn start_round(&mut self, scores: &[Vec<f32>]) {
        const ROWS: usize = 2048;
        self.normalizers.par_chunks_mut(ROWS).enumerate().for_each(|(chunk, normalizers)| {
            vectorized!({
                let of_chunk = || scores.iter().map(|scores| &scores[chunk * ROWS..]);
                let mut sums = [0.0f32; ROWS];
                normalizers.fill(f32::MIN);
                for scores in of_chunk() {
                    for (most, score) in normalizers.iter_mut().zip(scores) {
                        *most = most.max(*score);
                    }
                }
                for scores in of_chunk() {
                    for ((sum, most), score) in sums.iter_mut().zip(&*normalizers).zip(scores) {
                        *sum += exp(score - most);
                    }
                }
                normalizers.iter_mut().zip(sums).for_each(|(most, sum)| *most += sum.ln());
            });
        });
    }

    /// Fills `pairs`. The units are as fine as they can be without a sum overflowing its half.
    pub fn gradients(&self, output: usize, scores: &[f32], pairs: &mut [Pair]) -> Units {
        let sizes = pairs.par_chunks_mut(CHUNK).enumerate().map(|(chunk, pairs)| {
            let floats = bytemuck::cast_slice_mut(pairs);
            vectorized!(self.derive(output, chunk * CHUNK, scores, floats))
        });
        let sizes: Vec<[f64; 2]> = sizes.collect();
        let factors = [0, 1].map(|half| {
            let size: f64 = sizes.iter().map(|size| size[half]).sum();
            (0.99 * BUDGET / size.max(1e-25)) as f32
        });
        pairs.par_chunks_mut(CHUNK).for_each(|pairs| {
            vectorized!(round(pairs, factors));
        });
        let [gradient, hessian] = factors.map(|factor| self.mean_weight / f64::from(factor));
        Units { gradient, hessian }
    }

    /// Writes gradient and hessian for the rows from `first`, and sums the size of each.
    #[inline(always)]
    fn derive(
        &self,
        output: usize,
        first: usize,
        scores: &[f32],
        out: &mut [[f32; 2]],
    ) -> [f64; 2] {
        let rows = out.iter_mut().zip(scores[first..].iter().zip(&self.targets[first..]));
        match self.link {
            Link::Logistic => {
                for (out, (score, target)) in rows {
                    // The chance of the wrong class keeps its precision as it nears zero.
                    let sign = 1.0 - 2.0 * target;
                    let wrong = 1.0 / (1.0 + exp(-sign * score));
                    *out = [sign * wrong, wrong * (1.0 - wrong)];
                }
            }
            Link::Softmax => {
                let classes = self.base.len() as f32;
                let factor = classes / (classes - 1.0).max(1.0);
                for ((out, (score, &target)), normalizer) in rows.zip(&self.normalizers[first..]) {
                    let chance = exp(score - normalizer).min(1.0);
                    let truth = if target == output as f32 { 1.0 } else { 0.0 };
                    *out = [chance - truth, factor * chance * (1.0 - chance)];
                }
            }
            Link::Sum | Link::Mean => {
                for (out, (score, target)) in rows {
                    *out = [score - target, 1.0];
                }
            }
        }
        if let Some(weights) = &self.weights {
            for (out, weight) in out.iter_mut().zip(&weights[first..]) {
                *out = [out[0] * weight, out[1] * weight];
            }
        }
        let mut lanes = [0.0f32; 2 * LANES];
        let (whole, rest) = out.as_flattened().as_chunks::<{ 2 * LANES }>();
        for chunk in whole {
            for lane in 0..2 * LANES {
                lanes[lane] += chunk[lane].abs();
            }
        }
        let mut sizes = [0.0; 2];
        lanes
            .iter()
            .chain(rest)
            .enumerate()
            .for_each(|(at, x)| sizes[at % 2] += f64::from(x.abs()));
        sizes
    }
}

/// Turns the two floats that each pair's bytes hold into the pair.
#[inline(always)]
fn round(pairs: &mut [Pair], factors: [f32; 2]) {
    const LIMIT: f32 = BUDGET as f32;
    for pair in pairs {
        let floats: [f32; 2] = bytemuck::cast(*pair);
        let half = |at: usize| {
            let x = floats[at] * factors[at];
            let x = if x.abs() <= LIMIT { x } else { 0.0 };
            // SAFETY: `x` is within 2^30 of zero. A checked cast would not be vectorized.
            i64::from(unsafe { x.round_ties_even().to_int_unchecked::<i32>() })
        };
        *pair = (half(0) << 32) + half(1);
    }
}

/// `e^x` to f32's precision, in operations that vectorize. `x` is held to what cannot overflow.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
    let x = x.clamp(-60.0, 60.0) * std::f32::consts::LOG2_E;
    let shifted = x + ROUNDER;
    let r = (x - (shifted - ROUNDER)) * std::f32::consts::LN_2;
    let series = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * series)));
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}
