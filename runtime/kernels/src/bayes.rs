//! Naive Bayes, from a [`Table`] of class sums that no smoothing has touched.
//!
//! A class's score is its log-likelihood, less whatever is the same for all classes. A class with no
//! training rows scores minus infinity.

pub mod counts;
mod gains;
pub mod gaussian;
mod real;

use crate::tally::Table;
use crate::vector::softmax;

/// The log of each class's share of the rows, or of an equal share, but for a constant.
fn log_priors(table: &Table, is_fitted: bool) -> Vec<f64> {
    let prior = |&weight: &f64| if is_fitted || weight == 0.0 { weight.ln() } else { 0.0 };
    table.weights.iter().map(prior).collect()
}

/// The class with the highest score. A tie goes to the lowest.
fn best_class(scores: impl Iterator<Item = f64>, table: &Table) -> u32 {
    let trained = (0..).zip(scores).zip(&*table.weights).filter(|(_, weight)| **weight > 0.0);
    let best = trained.map(|(class, _)| class).reduce(|a, b| if b.1 > a.1 { b } else { a });
    best.map_or(0, |(class, _)| class)
}

/// Appends a row's probabilities, with zeros for the `classes` that have no score.
fn push_probabilities(scores: impl Iterator<Item = f64>, classes: usize, out: &mut Vec<f64>) {
    let start = out.len();
    out.extend(scores);
    softmax(&mut out[start..]);
    out.resize(start + classes, 0.0);
}
