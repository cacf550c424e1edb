//! Sequential minimal optimization, with the second-order choice of pairs of Fan, Chen and Lin.
//!
//! In terms of the signed coefficients `c = y * alpha`, it maximises `y.c - c.K.c / 2`, where each
//! lies between zero and its limit and they add up to zero. `slopes` is the gradient `y - K.c`. A step
//! raises one coefficient and lowers another.

use super::cache::RowCache;
use crate::simd::sortable;
use crate::vectorized;

pub struct Solution {
    pub coefficients: Vec<f64>,
    pub bias: f64,
    pub converged: bool,
}

/// `limits` holds each row's cost, with the sign of its class.
pub fn solve(
    kernel: &mut RowCache,
    diagonal: &[f32],
    limits: &[f64],
    tolerance: f64,
    max_steps: usize,
) -> Solution {
    let slopes = limits.iter().map(|limit| limit.signum()).collect();
    let mut dual = Dual::new(diagonal.to_vec(), limits.to_vec(), vec![0.0; limits.len()], slopes);
    let converged = dual.improve(kernel, tolerance, &mut { max_steps });
    Solution { bias: dual.bias(), coefficients: dual.coefficients, converged }
}

/// The curvature assumed along a direction that has none, or a negative one.
const LEAST_CURVATURE: f32 = 1e-12;

struct Dual {
    diagonal: Vec<f32>,
    limits: Vec<f64>,
    coefficients: Vec<f64>,
    slopes: Vec<f64>,
    /// Added to a slope: 0 if the coefficient can rise, else minus infinity.
    rise: Vec<f32>,
    /// Added to a slope: 0 if the coefficient can fall, else infinity.
    fall: Vec<f32>,
}

/// The steepest coefficient that can rise, its slope, and the least slope of one that can fall.
#[derive(Clone, Copy)]
struct Extremes {
    riser: usize,
    highest: f64,
    lowest: f64,
}

impl Dual {
    fn new(diagonal: Vec<f32>, limits: Vec<f64>, coefficients: Vec<f64>, slopes: Vec<f64>) -> Self {
        let (rise, fall) = (vec![0.0; limits.len()], vec![0.0; limits.len()]);
        let mut dual = Self { diagonal, limits, coefficients, slopes, rise, fall };
        (0..dual.limits.len()).for_each(|i| dual.set(i, dual.coefficients[i]));
        dual
    }

    fn set(&mut self, i: usize, coefficient: f64) {
        self.coefficients[i] = coefficient;
        self.rise[i] = if coefficient < self.limits[i].max(0.0) { 0.0 } else { f32::NEG_INFINITY };
        self.fall[i] = if coefficient > self.limits[i].min(0.0) { 0.0 } else { f32::INFINITY };
    }

    /// Steps until no pair's slopes differ by `tolerance`. Returns false if the steps ran out first.
    fn improve(&mut self, kernel: &mut RowCache, tolerance: f64, steps: &mut usize) -> bool {
        let mut extremes = self.shift(0.0, None);
        let period = self.limits.len().clamp(100, 1000);
        for step in 1.. {
            let gap = extremes.highest - extremes.lowest;
            if gap < tolerance || gap.is_nan() || *steps == 0 {
                return gap < tolerance;
            }
            *steps -= 1;
            extremes = self.step(kernel, extremes);
            if step % period == 0 {
                extremes = self.improve_contested(kernel, extremes, tolerance, steps);
            }
        }
        false
    }

    fn step(&mut self, kernel: &mut RowCache, extremes: Extremes) -> Extremes {
        let i = extremes.riser;
        let j = self.best_partner(i, kernel.row(i));
        let (row_i, row_j) = kernel.two_rows(i, j);
        // From the rows themselves, so that it agrees with how the slopes will change.
        let curvature = f64::from(row_i[i]) + f64::from(row_j[j]) - 2.0 * f64::from(row_i[j]);
        let (top, bottom) = (self.limits[i].max(0.0), self.limits[j].min(0.0));
        let (above, below) = (top - self.coefficients[i], self.coefficients[j] - bottom);
        let best = (self.slopes[i] - self.slopes[j]) / curvature.max(LEAST_CURVATURE.into());
        let size = best.min(above).min(below);
        self.set(i, if size == above { top } else { self.coefficients[i] + size });
        self.set(j, if size == below { bottom } else { self.coefficients[j] - size });
        self.shift(size, Some((row_i, row_j)))
    }

    /// The coefficient whose fall, with a rise of `i`, gains the most.
    fn best_partner(&self, i: usize, row: &[f32]) -> usize {
        let (slope, own, size) = (self.slopes[i], self.diagonal[i], self.slopes.len());
        let (slopes, fall, diagonal, row) =
            (&self.slopes[..size], &self.fall[..size], &self.diagonal[..size], &row[..size]);
        let best = vectorized!({
            let mut best = i64::MIN;
            for t in 0..size {
                let gap = (slope - slopes[t]) as f32 - fall[t];
                let curvature = own + diagonal[t] - 2.0 * row[t];
                let curvature =
                    if curvature > LEAST_CURVATURE { curvature } else { LEAST_CURVATURE };
                // The bits of positive gains sort as they do, and above those of negative ones.
                let gain = (gap * gap.abs() / curvature).to_bits() as i32;
                best = best.max(i64::from(gain) << 32 | i64::from(!(t as u32)));
            }
            best
        });
        !(best as u32) as usize
    }

    /// Updates the slopes for a step of `size` between two kernel rows, and finds their extremes.
    fn shift(&mut self, size: f64, rows: Option<(&[f32], &[f32])>) -> Extremes {
        let count = self.slopes.len();
        let (up, down) = rows.unwrap_or((&self.diagonal, &self.diagonal));
        let (slopes, rise, fall) =
            (&mut self.slopes[..count], &self.rise[..count], &self.fall[..count]);
        let (up, down) = (&up[..count], &down[..count]);
        // A key is a slope as an integer that sorts as it does, with its place in its lowest bits.
        let mask = count.next_power_of_two() as i64 - 1;
        let (highest, lowest) = vectorized!({
            let (mut highest, mut lowest) = (i64::MIN, i64::MAX);
            for t in 0..count {
                slopes[t] -= size * (f64::from(up[t]) - f64::from(down[t]));
                let key = |bar: f32| sortable((slopes[t] + f64::from(bar)).to_bits() as i64);
                highest = highest.max((key(rise[t]) | mask) - t as i64);
                lowest = lowest.min(key(fall[t]));
            }
            (highest, lowest)
        });
        let riser = (!highest & mask) as usize;
        let lowest = f64::from_bits(sortable(lowest) as u64);
        Extremes { riser, highest: self.slopes[riser] + f64::from(self.rise[riser]), lowest }
    }

    /// If most coefficients rest at a bound with no pull away from it, works on the others alone for
    /// a while, as a smaller problem whose steps are cheaper.
    fn improve_contested(
        &mut self,
        kernel: &mut RowCache,
        extremes: Extremes,
        tolerance: f64,
        steps: &mut usize,
    ) -> Extremes {
        let is_contested = |&t: &usize| {
            self.slopes[t] + f64::from(self.rise[t]) >= extremes.lowest
                || self.slopes[t] + f64::from(self.fall[t]) <= extremes.highest
        };
        let chosen: Vec<usize> = (0..self.slopes.len()).filter(is_contested).collect();
        if chosen.len() < 2 || chosen.len() > self.slopes.len() / 3 {
            return extremes;
        }
        let pick = |all: &[f64]| chosen.iter().map(|&t| all[t]).collect();
        let diagonal = chosen.iter().map(|&t| self.diagonal[t]).collect();
        let mut part =
            Dual::new(diagonal, pick(&self.limits), pick(&self.coefficients), pick(&self.slopes));
        let bytes = kernel.bytes() / 8;
        let mut fill = |i: usize, out: &mut [f32]| {
            let row = kernel.row(chosen[i]);
            out.iter_mut().zip(&chosen).for_each(|(out, &t)| *out = row[t]);
        };
        let tolerance = tolerance.max((extremes.highest - extremes.lowest) / 8.0);
        part.improve(&mut RowCache::new(chosen.len(), bytes, &mut fill), tolerance, steps);
        for (&i, &coefficient) in chosen.iter().zip(&part.coefficients) {
            let change = coefficient - self.coefficients[i];
            if change != 0.0 {
                self.set(i, coefficient);
                let terms = self.slopes.iter_mut().zip(kernel.row(i));
                vectorized!(terms.for_each(|(slope, &k)| *slope -= change * f64::from(k)));
            }
        }
        self.shift(0.0, None)
    }

    /// The slope that the coefficients within their bounds share, or else the middle of its range.
    fn bias(&mut self) -> f64 {
        let is_free = |&t: &usize| self.rise[t] == 0.0 && self.fall[t] == 0.0;
        let free: Vec<f64> =
            (0..self.slopes.len()).filter(is_free).map(|t| self.slopes[t]).collect();
        if !free.is_empty() {
            return free.iter().sum::<f64>() / free.len() as f64;
        }
        let Extremes { highest, lowest, .. } = self.shift(0.0, None);
        // A class whose rows have no weight leaves one end open.
        let ends: Vec<f64> = [highest, lowest].into_iter().filter(|end| end.is_finite()).collect();
        ends.iter().sum::<f64>() / ends.len().max(1) as f64
    }
}
