//! One variant's line searches, and the loop that runs a batch of them on shared passes.

use std::collections::VecDeque;

use faer::Mat;
use rayon::prelude::*;

use super::SAMPLE_TOLERANCE;
use super::curvature::{self, Curvature};
use super::loss::Problem;
use crate::descent::Penalty;
use crate::design::Unfit;
use crate::vector::{add_scaled, largest, long_add_scaled, long_dot};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// A new Hessian at every step.
    Newton,
    /// The same on a sample, only to find where to start.
    Rough,
    /// L-BFGS from the sample's Hessian.
    Guided,
    /// L-BFGS from one matrix for all classes.
    Pooled,
    /// L-BFGS from that matrix's diagonal.
    Diagonal,
}

/// How many steps L-BFGS remembers.
const MEMORY: usize = 8;
const MOST_BACKTRACKS: usize = 50;

/// Where one variant has got to.
pub struct Search {
    pub weights: Vec<f64>,
    pub converged: bool,
    penalty: Penalty,
    iterations_left: usize,
    tol: f64,
}

impl Search {
    pub fn new(weights: Vec<f64>, penalty: Penalty, max_iter: usize, tol: f64) -> Self {
        Self { weights, converged: false, penalty, iterations_left: max_iter, tol }
    }
}

/// Takes the open searches up to `limit` steps down the loss of `rows`, with curvatures from `guide`.
pub fn minimize(
    searches: &mut [Search],
    (rows, guide): (&Problem, &Problem),
    method: Method,
    limit: usize,
) -> Result<(), Unfit> {
    let open = searches.iter_mut().filter(|search| !search.converged && search.iterations_left > 0);
    let mut runs: Vec<_> =
        open.map(|search| Run::new(search, (rows, guide), method, limit)).collect();
    while !runs.is_empty() {
        let (trials, mut gradients): (Vec<_>, Vec<_>) =
            runs.iter_mut().map(|run| (&run.trial[..], &mut run.trial_gradient[..])).unzip();
        let losses = rows.evaluate(&trials, &mut gradients);
        let advanced = runs.par_iter_mut().zip(losses).map(|(run, loss)| run.advance(loss));
        let mut goes_on = advanced.collect::<Result<Vec<_>, _>>()?.into_iter();
        runs.retain(|_| goes_on.next() == Some(true));
    }
    Ok(())
}

/// A search under one method.
struct Run<'a> {
    search: &'a mut Search,
    rows: &'a Problem<'a>,
    guide: &'a Problem<'a>,
    method: Method,
    limit: usize,
    steps: usize,
    /// The objective at the search's weights, and the gradient of its smooth part.
    value: f64,
    gradient: Vec<f64>,
    /// The point on trial is `length` along `direction`, all of which promises a fall of `promise`.
    direction: Vec<f64>,
    promise: f64,
    length: f64,
    backtracks: usize,
    trial: Vec<f64>,
    trial_gradient: Vec<f64>,
    curvature: Option<Curvature>,
    hessian: Mat<f64>,
    history: VecDeque<Step>,
}

/// A past step, the change in the gradient over it, and their product.
struct Step {
    moved: Vec<f64>,
    change: Vec<f64>,
    product: f64,
}

impl<'a> Run<'a> {
    fn new(
        search: &'a mut Search,
        (rows, guide): (&'a Problem, &'a Problem),
        method: Method,
        limit: usize,
    ) -> Self {
        let zeros = || vec![0.0; search.weights.len()];
        Self {
            rows,
            guide,
            method,
            limit: if method == Method::Rough { limit } else { limit.min(search.iterations_left) },
            steps: 0,
            value: f64::INFINITY,
            gradient: zeros(),
            direction: Vec::new(),
            promise: f64::INFINITY,
            length: 1.0,
            backtracks: 0,
            trial: search.weights.clone(),
            trial_gradient: zeros(),
            curvature: None,
            hessian: Mat::new(),
            history: VecDeque::new(),
            search,
        }
    }

    /// Takes the loss at the trial point. Returns whether there is another point to try.
    fn advance(&mut self, loss: f64) -> Result<bool, Unfit> {
        let value = loss + self.penalize();
        let is_first = self.direction.is_empty();
        let enough = self.value * (1.0 + 1e-14) - 1e-4 * self.length * self.promise;
        if !(is_first || value <= enough) {
            // The least of the parabola through what is known, within safe bounds.
            let promised = self.length * self.promise;
            let share = 0.5 * promised / (value - self.value + promised);
            self.length *= if share > 0.1 { share.min(0.5) } else { 0.1 };
            self.backtracks += 1;
            return Ok(if self.backtracks > MOST_BACKTRACKS {
                self.end(false)
            } else {
                self.propose()
            });
        }
        if !is_first {
            self.remember();
            self.steps += 1;
        }
        std::mem::swap(&mut self.search.weights, &mut self.trial);
        std::mem::swap(&mut self.gradient, &mut self.trial_gradient);
        self.value = value;

        // A promise is twice the distance to the least objective, whatever the columns' scales.
        let total = self.rows.design.total_weight;
        let tol = if self.method == Method::Rough { SAMPLE_TOLERANCE } else { self.search.tol };
        let least_promise = (tol * tol * total).max(1e-15 * value);
        if self.promise <= least_promise {
            return Ok(self.end(true));
        }
        let is_misguided = self.method == Method::Guided && self.length < 0.05;
        if self.steps == self.limit || is_misguided {
            return Ok(self.end(false));
        }
        self.aim()?;
        if self.promise.is_nan() {
            return Err(Unfit::Overflow);
        }
        // Newton's last step doubles the digits, so it is worth its pass.
        let is_done = match self.method {
            Method::Newton => self.promise <= 0.0,
            _ => self.promise <= least_promise,
        };
        (self.length, self.backtracks) = (1.0, 0);
        Ok(if is_done { self.end(true) } else { self.propose() })
    }

    fn propose(&mut self) -> bool {
        self.trial.copy_from_slice(&self.search.weights);
        long_add_scaled(&mut self.trial, self.length, &self.direction);
        true
    }

    /// A search that is cut short has still converged if it passes scikit-learn's test.
    fn end(&mut self, converged: bool) -> bool {
        if self.method != Method::Rough {
            self.search.iterations_left -= self.steps;
            let is_last = self.method != Method::Guided || self.search.iterations_left == 0;
            self.search.converged = converged || (is_last && self.steepest() <= self.search.tol);
        }
        false
    }

    /// The steepest way down the mean objective along any one weight.
    fn steepest(&self) -> f64 {
        let (lane, l1) = (self.lane(), self.search.penalty.l1);
        let slope = |(j, (&weight, slope)): (usize, (&f64, &f64))| match weight {
            _ if (j + 1) % lane == 0 => *slope,
            0.0 => (slope.abs() - l1).max(0.0),
            _ => slope + l1.copysign(weight),
        };
        let slopes: Vec<_> =
            self.search.weights.iter().zip(&self.gradient).enumerate().map(slope).collect();
        largest(&slopes) / self.rows.design.total_weight
    }

    fn lane(&self) -> usize {
        self.rows.design.width() + 1
    }

    /// The trial point's penalty. The gradient of its smooth part joins the loss's.
    fn penalize(&mut self) -> f64 {
        let (lane, Penalty { l1, l2 }, mut squares) = (self.lane(), self.search.penalty, 0.0);
        for (weights, to) in self.trial.chunks(lane).zip(self.trial_gradient.chunks_mut(lane)) {
            let weights = &weights[..lane - 1];
            long_add_scaled(&mut to[..lane - 1], l2, weights);
            squares += long_dot(weights, weights);
        }
        0.5 * l2 * squares + if l1 > 0.0 { l1 * absolute(&self.trial, lane) } else { 0.0 }
    }

    fn is_newton(&self) -> bool {
        matches!(self.method, Method::Newton | Method::Rough)
    }

    fn remember(&mut self) {
        if self.is_newton() || self.search.penalty.l1 > 0.0 {
            return;
        }
        let oldest = if self.history.len() == MEMORY { self.history.pop_front() } else { None };
        let (spare, mut change) =
            oldest.map_or_else(Default::default, |old| (old.moved, old.change));
        let mut moved = std::mem::replace(&mut self.direction, spare);
        if self.length != 1.0 {
            moved.iter_mut().for_each(|x| *x *= self.length);
        }
        change.clear();
        change.extend(self.trial_gradient.iter().zip(&self.gradient).map(|(new, old)| new - old));
        let product = long_dot(&moved, &change);
        if product > 0.0 {
            self.history.push_back(Step { moved, change, product });
        }
    }

    /// Sets the next direction and its promise.
    fn aim(&mut self) -> Result<(), Unfit> {
        let (lane, penalty, weights) = (self.lane(), self.search.penalty, &self.search.weights);
        // Curvature changes most in the first steps.
        let is_stale = match self.method {
            Method::Newton | Method::Rough => true,
            Method::Guided => self.steps.is_multiple_of(4),
            Method::Pooled | Method::Diagonal => {
                self.steps == 0 || (self.steps > 2 && self.steps.is_power_of_two())
            }
        };
        let has_hessian = self.is_newton() || self.method == Method::Guided;
        if penalty.l1 > 0.0 {
            if has_hessian && is_stale {
                self.hessian = curvature::hessian(self.guide, weights)?;
            }
            self.direction = if has_hessian {
                let mut slopes = self.gradient.clone();
                for (slopes, weights) in slopes.chunks_mut(lane).zip(weights.chunks(lane)) {
                    add_scaled(slopes, -penalty.l2, &weights[..lane - 1]);
                }
                curvature::descend_on_hessian(&self.hessian, (weights, lane), slopes, penalty)
            } else {
                curvature::descend_on_columns(self.rows, weights, penalty)?
            };
            let saved = penalty.l1 * (absolute(weights, lane) - absolute(&self.direction, lane));
            add_scaled(&mut self.direction, -1.0, weights);
            self.promise = saved - long_dot(&self.gradient, &self.direction);
            return Ok(());
        }
        let factor = |hessian: Result<_, _>| Curvature::factor(hessian?, lane, penalty.l2);
        let curvature = match (self.curvature.take(), self.method) {
            (Some(curvature), _) if !is_stale => curvature,
            (_, Method::Diagonal) => Curvature::diagonal(self.guide, weights, penalty.l2)?,
            (_, Method::Pooled) => factor(curvature::pooled_hessian(self.guide, weights))?,
            _ => factor(curvature::hessian(self.guide, weights))?,
        };
        self.quasi_newton(&curvature);
        self.curvature = Some(curvature);
        Ok(())
    }

    /// The two loops of L-BFGS. With no history this is Newton's step.
    fn quasi_newton(&mut self, curvature: &Curvature) {
        let direction = &mut self.direction;
        direction.clear();
        direction.extend(self.gradient.iter().map(|slope| -slope));
        let mut shares = Vec::new();
        for step in self.history.iter().rev() {
            shares.push(long_dot(&step.moved, direction) / step.product);
            long_add_scaled(direction, -shares[shares.len() - 1], &step.change);
        }
        curvature.divide(direction);
        if let Some(last) = self.history.back().filter(|_| self.method != Method::Guided) {
            // The trial point is free until the next one is proposed.
            self.trial.copy_from_slice(&last.change);
            curvature.divide(&mut self.trial);
            let scale = last.product / long_dot(&self.trial, &last.change);
            direction.iter_mut().for_each(|x| *x *= scale);
        }
        for (step, share) in self.history.iter().zip(shares.iter().rev()) {
            let rest = share - long_dot(&step.change, direction) / step.product;
            long_add_scaled(direction, rest, &step.moved);
        }
        self.promise = -long_dot(&self.gradient, direction);
    }
}

/// The sum of the absolute weights, without the intercepts.
fn absolute(weights: &[f64], lane: usize) -> f64 {
    weights.chunks(lane).flat_map(|lane| &lane[..lane.len() - 1]).map(|x| x.abs()).sum()
}
