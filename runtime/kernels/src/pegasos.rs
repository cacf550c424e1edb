//! Linear support vector machines, trained by Pegasos, many at once.
//!
//! A *lane* is one class of one variant against the rest. It minimises
//! `alpha / 2 * |w|^2 + mean(weight * hinge(y * (w.x + b)))` by stochastic steps, with three
//! additions that make it safe at any `alpha` and any scale of the features:
//!
//! - The rate is `1 / (alpha * t)` but never more than a multiple of `1 / (|x|^2 * sqrt(t))`.
//! - A step stops where the row's loss reaches zero (it is a proximal step).
//! - The model is an average of the iterates, in which the late ones count most.

mod lanes;

use self::lanes::{Lane, Lanes, PANEL};
use crate::matrix::Matrix;
use crate::predictor::LinearModel;
use crate::random::Random;
use crate::simd::{Aligned, LINE};

/// What every variant of a batch trains on.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// Best centred, which changes no solution and speeds the steps.
    pub matrix: &'a Matrix,
    /// The matrix's squared norms, all finite.
    pub norms: &'a [f32],
    pub labels: &'a [u32],
    pub classes: usize,
    pub row_weights: Option<&'a [f64]>,
    pub random: &'a Random,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub alpha: f64,
    /// At least 1. Variants that differ only in this share one run.
    pub epochs: usize,
}

/// A group of lanes trains together. Its dense weights stay in the second-level cache.
const GROUP_DENSE_BYTES: usize = 800 << 10;
const GROUP_SPARSE_BYTES: usize = 64 << 20;
const GROUP_LANES: usize = 256;

/// A model per variant.
pub fn train(problem: Problem, variants: &[Variant]) -> Vec<LinearModel> {
    let (matrix, per_model) = (problem.matrix, lanes_per_model(problem.classes));
    let mut runs: Vec<Vec<usize>> = Vec::new();
    for (number, variant) in variants.iter().enumerate() {
        match runs.iter_mut().find(|run| variants[run[0]].alpha == variant.alpha) {
            Some(run) => run.push(number),
            None => runs.push(vec![number]),
        }
    }
    let last_epoch = |run: &[usize]| run.iter().map(|&v| variants[v].epochs).max().unwrap_or(0);
    runs.sort_by_key(|run| last_epoch(run));
    let places: Vec<(&[usize], usize)> =
        runs.iter().flat_map(|run| (0..per_model).map(|lane| (&run[..], lane))).collect();

    let blank = |_| LinearModel {
        weights: vec![0.0; per_model * matrix.width()],
        intercepts: vec![0.0; per_model],
    };
    let mut models: Vec<_> = variants.iter().map(blank).collect();
    for group in places.chunks(group_size(matrix, places.len())) {
        // The one lane of two classes is the second's.
        let describe = |&(run, lane): &(&[usize], usize)| Lane {
            alpha: variants[run[0]].alpha,
            class: problem.classes - per_model + lane,
        };
        let mut lanes = Lanes::new(problem, group.iter().map(describe).collect());
        for epoch in 1..=group.last().map_or(0, |(run, _)| last_epoch(run)) {
            run_epoch(problem, epoch, &mut lanes);
            for (place, &(run, lane)) in group.iter().enumerate() {
                for &variant in run.iter().filter(|&&v| variants[v].epochs == epoch) {
                    let LinearModel { weights, intercepts } = &mut models[variant];
                    let weights = &mut weights[lane * matrix.width()..][..matrix.width()];
                    intercepts[lane] = lanes.write_average(place, weights);
                }
            }
        }
    }
    models
}

fn lanes_per_model(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

/// The size that splits `lanes` most evenly into groups that are within the limits.
fn group_size(matrix: &Matrix, lanes: usize) -> usize {
    let fit = |bytes: usize, width: usize| bytes / (width.max(1) * size_of::<f32>());
    let most = fit(GROUP_DENSE_BYTES, matrix.dense_width())
        .max(4 * LINE)
        .min(fit(GROUP_SPARSE_BYTES, matrix.width() - matrix.dense_width()))
        .clamp(LINE, GROUP_LANES);
    lanes.div_ceil(lanes.div_ceil(most).max(1)).max(1).next_multiple_of(LINE)
}

/// One pass over the rows, in an order that depends only on the seed and the epoch.
fn run_epoch(problem: Problem, epoch: usize, lanes: &mut Lanes) {
    let matrix = problem.matrix;
    let mut order: Vec<usize> = (0..matrix.rows()).collect();
    problem.random.keyed(epoch as u64).shuffle(&mut order);
    // Adding an iterate to the average touches every weight, so it is done seldom enough to cost
    // little beside the steps.
    let entries = matrix.rows() * matrix.dense_width() + matrix.sparse_entries();
    let samples = (entries / (8 * matrix.width()).max(1)).clamp(4, 64);
    let panels = order.len().div_ceil(PANEL);
    let mut buffer = Aligned::default();
    for (panel, chosen) in order.chunks(PANEL).enumerate() {
        lanes.step(chosen, &matrix.read(chosen.iter().copied(), &mut buffer));
        if (panel + 1) * samples / panels > panel * samples / panels {
            lanes.add_to_average();
        }
    }
}
