//! Scores each feature by itself against the target, and keeps the best.
//!
//! A score only has to order the features, so factors that they all share are left out. A feature
//! that never varies has no score, and comes last.

use std::ops::Range;

use crate::block::SparseRows;
use crate::entries::{Entries, Keys, Ranks};
use crate::tally::Table;

/// The chi-squared statistic, from a table of sums.
pub fn chi_squared(table: &Table) -> Vec<u32> {
    let rows: f64 = table.weights.iter().sum();
    ranked(table, |_, span| {
        let total: f64 = table.cells[span.clone()].iter().sum();
        let (mut statistic, mut unmet) = (0.0, rows);
        for cell in span {
            let weight = table.weights[table.classes[cell] as usize];
            let expected = total * weight / rows;
            statistic += (table.cells[cell] - expected).powi(2) / expected;
            unmet -= weight;
        }
        statistic + total * unmet / rows
    })
}

/// The variance between classes over that within them, from a table of moments.
pub fn f_of_classes(table: &Table) -> Vec<u32> {
    let rows: f64 = table.weights.iter().sum();
    ranked(table, |_, span| {
        let mean = table.pooled(span.clone(), rows)[1];
        let (mut between, mut within, mut unmet) = (0.0, 0.0, rows);
        for &[weight, own, squares] in &table.moments()[span] {
            between += weight * (own - mean).powi(2);
            within += squares;
            unmet -= weight;
        }
        (between + unmet * mean * mean) / within
    })
}

/// The correlation with a numeric target. Both tables have one class; `products` holds sums in which
/// each row weighs its target, less about the target's mean.
pub fn f_of_values(moments: &Table, products: &Table) -> Vec<u32> {
    let (rows, target): (f64, f64) = (moments.weights.iter().sum(), products.weights.iter().sum());
    ranked(moments, |key, span| {
        let [_, mean, squares] = moments.pooled(span, rows);
        let product: f64 = products.cells[products.span(key)].iter().sum();
        if squares > 0.0 { (product - mean * target).powi(2) / squares } else { f64::NAN }
    })
}

/// The keys that have a score, best first. As in scikit-learn, a tie goes to the later feature.
fn ranked(table: &Table, score: impl Fn(u32, Range<usize>) -> f64) -> Vec<u32> {
    let scored = table.spans().map(|(key, span)| (score(key, span), key));
    let mut scored: Vec<_> = scored.filter(|(score, _)| !score.is_nan()).collect();
    let order = |key: u32| (table.space.origin(key), key);
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| order(b.1).cmp(&order(a.1))));
    scored.into_iter().map(|(_, key)| key).collect()
}

/// The first `k` of the `ranked` keys, made up to `k` with features that have no score, in the
/// features' order: the dense ones, then each sparse one.
pub fn best(ranked: &[u32], space: &Keys, k: usize) -> Vec<u32> {
    let mut kept = ranked[..k.min(ranked.len())].to_vec();
    if kept.len() < k {
        let scored: hashbrown::HashSet<&u32> = ranked.iter().collect();
        let turns = space.sparse.len() as u32;
        let sparse = (0..turns).flat_map(|at| {
            (0..space.sparse[at as usize]).map(move |index| space.dense + index * turns + at)
        });
        let others = (0..space.dense).chain(sparse).rev().filter(|key| !scored.contains(key));
        kept.extend(others.take(k - ranked.len()));
    }
    kept.sort_unstable_by_key(|&key| (space.origin(key), key));
    kept
}

/// Takes some features out of rows.
pub struct Selection {
    ranks: Ranks<'static>,
    /// For each of the ranks, the feature's new index.
    indices: Vec<Option<u32>>,
    width: usize,
}

impl Selection {
    pub fn new(kept: &[u32]) -> Self {
        let ranks = Ranks::new(&[kept], 256);
        let mut indices = vec![None; ranks.len];
        (0..).zip(kept).for_each(|(index, &key)| indices[ranks.place(key)] = Some(index));
        Self { ranks, indices, width: kept.len() }
    }

    fn row(&self, entries: &Entries, row: usize) -> impl Iterator<Item = (u32, f64)> {
        let index = |key| *self.indices.get(self.ranks.place(key))?;
        entries.row(row).filter_map(move |(key, x)| Some((index(key)?, x)))
    }

    /// Row after row, written out in full.
    pub fn dense(&self, entries: &Entries) -> Vec<f64> {
        let mut out = vec![0.0; entries.rows() * self.width];
        for row in 0..entries.rows() {
            self.row(entries, row).for_each(|(at, x)| out[row * self.width + at as usize] = x);
        }
        out
    }

    pub fn sparse(&self, entries: &Entries) -> SparseRows {
        let (mut offsets, mut kept) = (vec![0], Vec::new());
        for row in 0..entries.rows() {
            let start = kept.len();
            kept.extend(self.row(entries, row));
            kept[start..].sort_unstable_by_key(|(index, _)| *index);
            offsets.push(kept.len() as i32);
        }
        let (indices, values) = kept.into_iter().unzip();
        SparseRows { offsets, indices, values }
    }
}
