//! Logistic regression, for two classes or many, fused across penalties.
//!
//! The objective is scikit-learn's: the weighted mean of the log loss, plus the penalty over
//! `C` times the total weight. Every variant starts from the model with intercepts alone, and takes
//! its own steps; what the variants share is each pass over the rows.
//!
//! - Narrow rows take Newton's method. If they are many, it runs on a sample, whose Hessian then
//!   guides a few quasi-Newton steps over all the rows.
//! - Other rows take L-BFGS, preconditioned by one matrix for all classes, or by its diagonal.
//! - With an L1 penalty a step is found by coordinate descent, on the Hessian or on the columns.

mod curvature;
mod loss;
mod search;

use std::sync::OnceLock;

use loss::Problem;
pub use loss::probabilities;
use search::{Method, Search, minimize};

use crate::descent::Penalty;
use crate::design::sample::Sample;
use crate::design::{Design, Linear, Unfit};
use crate::gram;

#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub c: f64,
    pub l1_ratio: f64,
    pub max_iter: usize,
    pub tol: f64,
}

pub struct Fitted {
    /// The classes that had any weight, rising.
    pub classes: Vec<u32>,
    /// A model per variant, with an output per class, or with one for the second of two.
    pub models: Vec<Linear>,
}

/// A sample is not worth solving more closely than it resembles the rows.
const SAMPLE_TOLERANCE: f64 = 0.05;
const SAMPLE_ITERATIONS: usize = 30;
/// A sample that has not led to the answer in so many steps is a poor guide.
const GUIDED_ITERATIONS: usize = 12;

/// `labels` has a class per row. Class weights are to be multiplied into the design's weights.
pub fn fit(design: &Design, labels: &[u32], variants: &[Variant]) -> Result<Fitted, Unfit> {
    let (classes, class_weights, labels) = present_classes(labels, &design.weights);
    if classes.len() < 2 {
        return Err(Unfit::OneClass);
    }
    let outputs = if classes.len() == 2 { 1 } else { classes.len() };
    let sample = Sample::draw(design, &labels, &class_weights);
    let blocks = sample.as_ref().map_or_else(Vec::new, |sample| sample.blocks(design));
    let sampled = sample.as_ref().map(|sample| {
        let (layout, centres) = (design.layout.clone(), design.centres.clone());
        let labels: Vec<_> = sample.rows.iter().map(|&row| labels[row]).collect();
        (Design::centred(&blocks, sample.weights.clone(), layout, centres), labels)
    });
    let problem = |design, labels| Problem { design, labels, outputs, columns: OnceLock::new() };
    let all = problem(design, &labels[..]);
    let few = sampled.as_ref().map(|(design, labels)| problem(design, labels));
    let method = choose(&all, few.as_ref().unwrap_or(&all));

    let start = intercepts_alone(&class_weights, outputs, design.width());
    let mut models = Vec::new();
    for wave in variants.chunks((design.lanes_per_pass() / outputs).max(1)) {
        let search = |variant: &Variant| {
            let penalty = Penalty::mixed(variant.c.recip(), variant.l1_ratio);
            Search::new(start.clone(), penalty, variant.max_iter, variant.tol)
        };
        let mut searches: Vec<_> = wave.iter().map(search).collect();
        match (&few, method) {
            (Some(few), Method::Newton) => {
                minimize(&mut searches, (few, few), Method::Rough, SAMPLE_ITERATIONS)?;
                minimize(&mut searches, (&all, few), Method::Guided, GUIDED_ITERATIONS)?;
                minimize(&mut searches, (&all, &all), Method::Newton, usize::MAX)?;
            }
            (Some(few), Method::Pooled) => {
                minimize(&mut searches, (&all, few), method, usize::MAX)?
            }
            _ => minimize(&mut searches, (&all, &all), method, usize::MAX)?,
        }
        for search in searches {
            let mut model = design.model(search.weights, search.converged)?;
            centre_intercepts(&mut model.weights, outputs);
            models.push(model);
        }
    }
    Ok(Fitted { classes, models })
}

/// The classes that have weight, their weights, and the labels as places among them.
fn present_classes(labels: &[u32], weights: &[f64]) -> (Vec<u32>, Vec<f64>, Vec<u32>) {
    let mut totals = vec![0.0; labels.iter().copied().max().map_or(0, |last| last as usize + 1)];
    labels.iter().zip(weights).for_each(|(&label, weight)| totals[label as usize] += weight);
    let mut places = vec![0; totals.len()];
    let (classes, totals): (Vec<u32>, _) = (0..).zip(totals).filter(|class| class.1 > 0.0).unzip();
    (0..).zip(&classes).for_each(|(place, &class)| places[class as usize] = place);
    (classes, totals, labels.iter().map(|&label| places[label as usize]).collect())
}

/// The best method whose matrix costs no more than a few passes over the rows.
fn choose(all: &Problem, few: &Problem) -> Method {
    let layout = &all.design.layout;
    if !gram::is_narrow(&[layout.dense.len(), layout.sparse_width()], &[false, true]) {
        return Method::Diagonal;
    }
    // In multiplications and additions, of which the sparse ones are far slower.
    let (width, outputs) = (layout.width() as f64, all.outputs as f64);
    let row_cost = |design: &Design| {
        let (rows, dense) = (design.rows() as f64, layout.dense.len() as f64);
        (rows, dense, design.entries as f64 / rows - (dense - 1.0))
    };
    let (rows, dense, sparse) = row_cost(few.design);
    let gram = rows * (dense * (dense / 2.0 + 4.0 * sparse + 30.0) + 20.0 * sparse * sparse)
        + few.design.blocks.len() as f64 * 30.0 * width * width;
    let (rows, dense, sparse) = row_cost(all.design);
    let pass =
        rows * (dense * (30.0 + 2.0 * outputs) + (40.0 + 10.0 * outputs) * sparse + 60.0 * outputs);
    let pairs = (outputs * (outputs - 1.0) / 2.0).max(1.0);
    let affordable = |cost: f64, passes: f64| cost < passes * pass + 1e8;
    if affordable(pairs * gram + (outputs * width).powi(3) / 4.0, 3.0) {
        Method::Newton
    } else if affordable(gram + width.powi(3) / 4.0, 25.0) {
        Method::Pooled
    } else {
        Method::Diagonal
    }
}

fn intercepts_alone(class_weights: &[f64], outputs: usize, width: usize) -> Vec<f64> {
    let mut weights = vec![0.0; outputs * (width + 1)];
    for (lane, weight) in weights.chunks_exact_mut(width + 1).rev().zip(class_weights.iter().rev())
    {
        lane[width] = (weight / class_weights[0]).ln();
    }
    weights
}

/// Adding one number to every class's intercept changes nothing, so make their sum zero.
fn centre_intercepts(weights: &mut [f64], outputs: usize) {
    if outputs > 1 {
        let lane = weights.len() / outputs;
        let mean = weights[lane - 1..].iter().step_by(lane).sum::<f64>() / outputs as f64;
        weights[lane - 1..].iter_mut().step_by(lane).for_each(|intercept| *intercept -= mean);
    }
}
