//! Gaussian naive Bayes, from a table of moments.
//!
//! A row is scored as if it were all zeros, and each of its entries then corrects that. Where a
//! class's mean is very many deviations from zero, the correction would cancel most of its digits;
//! such a steep cell is scored directly, in every row.

use super::{best_class, log_priors, push_probabilities};
use crate::entries::Entries;
use crate::tally::Table;

/// A cell is steep if its squared mean is more than this many variances.
const STEEP: f64 = 1e4;

/// What one smoothing adds to the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Smoothed {
    /// Added to every variance.
    pub epsilon: f64,
    /// Each class's score for a row of zeros, apart from its steep cells' deviations.
    pub bias: Vec<f64>,
    /// The steep cells, rising.
    pub steep: Vec<u32>,
}

impl Smoothed {
    /// Adds to each variance a `share` of the largest in `unweighted`, which tallies the same rows
    /// as `table`.
    pub fn new(table: &Table, unweighted: &Table, share: f64) -> Self {
        let rows = unweighted.weights.iter().sum();
        let variances = unweighted.spans().map(|(_, span)| unweighted.pooled(span, rows)[2] / rows);
        // If nothing varies, any variance leaves the priors to decide.
        let epsilon =
            variances.reduce(f64::max).filter(|most| *most > 0.0).map_or(1.0, |v| share * v);
        let (mut bias, mut steep) = (log_priors(table, true), Vec::new());
        for (cell, (&class, moments)) in (0..).zip(table.classes.iter().zip(table.moments())) {
            let (mean, variance) = (moments[1], variance(moments) + epsilon);
            bias[class as usize] -= 0.5 * (variance / epsilon).ln();
            if mean * mean > STEEP * variance {
                steep.push(cell);
            } else {
                bias[class as usize] -= 0.5 * mean * mean / variance;
            }
        }
        Self { epsilon, bias, steep }
    }

    pub fn classes(&self, table: &Table, entries: &Entries) -> Vec<u32> {
        let mut classes = Vec::with_capacity(entries.rows());
        self.for_each_row(table, entries, |row| {
            classes.push(best_class(row.iter().copied(), table))
        });
        classes
    }

    /// Row after row, a probability for each of the `classes`.
    pub fn probabilities(&self, table: &Table, entries: &Entries, classes: usize) -> Vec<f64> {
        let mut out = Vec::with_capacity(entries.rows() * classes);
        self.for_each_row(table, entries, |row| {
            push_probabilities(row.iter().copied(), classes, &mut out);
        });
        out
    }

    fn for_each_row(&self, table: &Table, entries: &Entries, mut visit: impl FnMut(&[f64])) {
        let (classes, moments) = (&*table.classes, table.moments());
        let mut scores = self.bias.clone();
        let mut steep_values = vec![0.0; self.steep.len()];
        for row in 0..entries.rows() {
            scores.copy_from_slice(&self.bias);
            for (key, x) in entries.row(row) {
                // A key with no cells costs all classes alike.
                let mut cells = table.span(key);
                if cells.is_empty() {
                    continue;
                }
                let unmet = 0.5 * x * x / self.epsilon;
                for (class, score) in (0..).zip(&mut scores) {
                    let cell = cells.start;
                    if cells.is_empty() || classes[cell] != class {
                        *score -= unmet;
                        continue;
                    }
                    cells.start += 1;
                    let (mean, variance) =
                        (moments[cell][1], variance(&moments[cell]) + self.epsilon);
                    if mean * mean > STEEP * variance {
                        steep_values[self.steep.partition_point(|&at| (at as usize) < cell)] = x;
                    } else {
                        *score -= x * (0.5 * x - mean) / variance;
                    }
                }
            }
            for (&cell, x) in self.steep.iter().zip(&mut steep_values) {
                let moments = &moments[cell as usize];
                let gap = std::mem::take(x) - moments[1];
                scores[classes[cell as usize] as usize] -=
                    0.5 * gap * gap / (variance(moments) + self.epsilon);
            }
            visit(&scores);
        }
    }
}

#[inline]
fn variance(&[weight, _, squares]: &[f64; 3]) -> f64 {
    if weight > 0.0 { squares / weight } else { 0.0 }
}
