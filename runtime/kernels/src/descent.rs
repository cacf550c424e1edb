//! Coordinate descent on a quadratic with penalties on the absolute and the squared weights.

use faer::Mat;

use crate::design::Spread;
use crate::design::columns::Columns;
use crate::vector::add_scaled;

/// A convex quadratic, seen from a point that moves one coordinate at a time.
pub trait Quadratic {
    fn slope(&self, j: usize) -> f64;
    fn curvature(&self, j: usize) -> f64;
    fn shift(&mut self, j: usize, by: f64);
}

pub struct OnMatrix<'a> {
    pub matrix: &'a Mat<f64>,
    pub slopes: Vec<f64>,
}

impl Quadratic for OnMatrix<'_> {
    fn slope(&self, j: usize) -> f64 {
        self.slopes[j]
    }

    fn curvature(&self, j: usize) -> f64 {
        self.matrix[(j, j)]
    }

    fn shift(&mut self, j: usize, by: f64) {
        add_scaled(&mut self.slopes, by, self.matrix.col_as_slice(j));
    }
}

/// A sum of quadratics in the rows' margins, whose intercept is always at its best.
pub struct OnColumns<'a> {
    columns: &'a Columns,
    /// Each row's second and first derivative, before the intercept has moved.
    weights: &'a [f64],
    slopes: Vec<f64>,
    total_slope: f64,
    spread: &'a Spread,
    curvatures: Vec<f64>,
}

impl<'a> OnColumns<'a> {
    /// `spread` is that of the columns under `weights`.
    pub fn new(
        columns: &'a Columns,
        weights: &'a [f64],
        spread: &'a Spread,
        slopes: Vec<f64>,
    ) -> Self {
        let (total_slope, curvatures) = (slopes.iter().sum(), spread.centred_squares());
        Self { columns, weights, slopes, total_slope, spread, curvatures }
    }

    /// How far the intercept has moved.
    pub fn intercept(&self) -> f64 {
        -self.total_slope / self.spread.weight
    }
}

impl Quadratic for OnColumns<'_> {
    fn slope(&self, j: usize) -> f64 {
        self.columns.get(j).dot(&self.slopes) - self.spread.means[j] * self.total_slope
    }

    fn curvature(&self, j: usize) -> f64 {
        self.curvatures[j]
    }

    fn shift(&mut self, j: usize, by: f64) {
        self.columns.get(j).add_weighted(&mut self.slopes, by, self.weights);
        self.total_slope += by * self.spread.means[j] * self.spread.weight;
    }
}

/// `l1 |w| + l2 w^2 / 2` for each weight.
#[derive(Clone, Copy, Debug, Default)]
pub struct Penalty {
    pub l1: f64,
    pub l2: f64,
}

impl Penalty {
    pub fn mixed(strength: f64, l1_ratio: f64) -> Self {
        Self { l1: strength * l1_ratio, l2: strength * (1.0 - l1_ratio) }
    }
}

/// What a sweep over some coordinates did.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// A lower bound on the fall in the objective.
    pub gain: f64,
    pub largest_move: f64,
    pub largest_weight: f64,
}

/// Between two sweeps over all the coordinates come at most so many over the nonzero ones.
const ACTIVE_SWEEPS: usize = 10;

/// Sweeps all the coordinates. Returns whether that sweep was `settled`; if not, it goes on to
/// polish the nonzero ones, where most of the work is left.
pub fn round(
    quadratic: &mut impl Quadratic,
    weights: &mut [f64],
    penalty: impl Fn(usize) -> Penalty,
    mut settled: impl FnMut(Progress) -> bool,
) -> bool {
    if settled(sweep(quadratic, 0..weights.len(), weights, &penalty)) {
        return true;
    }
    let active: Vec<_> = (0..weights.len()).filter(|&j| weights[j] != 0.0).collect();
    let mut halfway = Vec::new();
    for done in 0..ACTIVE_SWEEPS {
        if done == ACTIVE_SWEEPS / 2 {
            halfway.extend(active.iter().map(|&j| (j, weights[j], quadratic.slope(j))));
        }
        if settled(sweep(quadratic, active.iter().copied(), weights, &penalty)) {
            return false;
        }
    }
    extrapolate(quadratic, &halfway, weights, penalty);
    false
}

/// Sweeps creep along a valley, such as dependent columns make. This goes on to the least point on
/// the line from `earlier`, which has each coordinate's weight and slope a few sweeps ago.
fn extrapolate(
    quadratic: &mut impl Quadratic,
    earlier: &[(usize, f64, f64)],
    weights: &mut [f64],
    penalty: impl Fn(usize) -> Penalty,
) {
    let (mut slope, mut curvature, mut kinks) = (0.0, 0.0, Vec::new());
    for &(j, old_weight, old_slope) in earlier {
        let (Penalty { l1, l2 }, now, step) =
            (penalty(j), quadratic.slope(j), weights[j] - old_weight);
        let shrinks = weights[j] * step < 0.0;
        slope += step * (now + l2 * weights[j]) + if shrinks { -l1 } else { l1 } * step.abs();
        curvature += step * (now - old_slope + l2 * step);
        if shrinks && l1 > 0.0 {
            kinks.push((-weights[j] / step, 2.0 * l1 * step.abs()));
        }
    }
    kinks.sort_by(|a, b| a.0.total_cmp(&b.0));
    // A curvature that is only rounding must not send the weights far away.
    let least =
        |slope: f64| if slope < 0.0 { (-slope / curvature.max(0.0)).abs().min(1e3) } else { 0.0 };
    let mut length = least(slope);
    for (at, jump) in kinks {
        if at > length {
            break;
        }
        slope += jump;
        length = least(slope).max(at);
    }
    for &(j, old_weight, _) in earlier.iter().filter(|_| length > 0.0) {
        let change = length * (weights[j] - old_weight);
        weights[j] += change;
        quadratic.shift(j, change);
    }
}

fn sweep(
    quadratic: &mut impl Quadratic,
    coordinates: impl Iterator<Item = usize>,
    weights: &mut [f64],
    penalty: impl Fn(usize) -> Penalty,
) -> Progress {
    let mut progress = Progress::default();
    for j in coordinates {
        let (curvature, Penalty { l1, l2 }) = (quadratic.curvature(j), penalty(j));
        if curvature <= 0.0 {
            continue;
        }
        let pull = weights[j] * curvature - quadratic.slope(j);
        let best =
            if pull.abs() > l1 { (pull - l1.copysign(pull)) / (curvature + l2) } else { 0.0 };
        let change = best - std::mem::replace(&mut weights[j], best);
        if change != 0.0 {
            quadratic.shift(j, change);
        }
        progress.gain += 0.5 * (curvature + l2) * change * change;
        progress.largest_move = progress.largest_move.max(change.abs());
        progress.largest_weight = progress.largest_weight.max(best.abs());
    }
    progress
}
