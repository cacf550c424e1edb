//! Products and squared distances between rows and a fixed set of target rows.
//!
//! A pair's result is the same bits whichever of its rows is the target, and whatever the others.

use std::ops::Range;
use std::sync::Arc;

use crate::distance::{CANCELLED, Norm};
use crate::lists::Lists;
use crate::matrix::{Matrix, Row};
use crate::product::{Panels, multiply};
use crate::simd::{Aligned, LINE};
use crate::transpose::transpose;
use crate::vectorized;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Product,
    SquaredDistance,
}

/// How many rows [`Targets::measure_tile`] takes.
pub const TILE: usize = 4 * LINE;

/// How many targets are packed together, and meet a run of rows while they are in the cache.
const PACK: usize = 16 * LINE;

#[derive(Debug)]
pub struct Targets {
    matrix: Arc<Matrix>,
    chosen: Vec<usize>,
    /// Padded to whole lines.
    norms: Vec<f32>,
    /// The dense columns, or all columns if the matrix is mostly dense.
    packs: Vec<Panels>,
    /// Otherwise the sparse entries as (target, value), by column.
    postings: Lists<(u32, f32)>,
}

impl Targets {
    /// The `chosen` rows of a training matrix, in that order.
    pub fn new(matrix: Arc<Matrix>, chosen: Vec<usize>) -> Self {
        let spread = matrix.is_mostly_dense() && matrix.width() > matrix.dense_width();
        let (mut norms, mut packs, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        let mut buffer = Aligned::default();
        for part in chosen.chunks(PACK) {
            let rows = matrix.read(part.iter().copied(), &mut buffer);
            let mut full = vec![vec![0.0; if spread { matrix.width() } else { 0 }]; rows.len()];
            for (row, full) in rows.iter().zip(&mut full) {
                if spread {
                    row.spread(full);
                } else {
                    entries.extend(row.entries().map(|(j, x)| (j, (norms.len() as u32, x))));
                }
                norms.push(row.squared_norm());
            }
            let vectors =
                rows.iter().zip(&full).map(|(row, full)| if spread { full } else { row.dense });
            packs.push(Panels::new(&vectors.collect::<Vec<_>>()));
        }
        norms.resize(chosen.len().next_multiple_of(LINE), 0.0);
        let postings =
            Lists::collect(if entries.is_empty() { 0 } else { matrix.width() }, |emit| {
                entries.iter().for_each(|&(column, posting)| emit(column, posting));
            });
        Self { matrix, chosen, norms, packs, postings }
    }

    pub fn count(&self) -> usize {
        self.chosen.len()
    }

    pub fn squared_norms(&self) -> &[f32] {
        &self.norms[..self.count()]
    }

    /// The count, rounded up to whole lines.
    pub fn stride(&self) -> usize {
        self.norms.len()
    }

    /// Writes each row's measure with every target, [`Self::stride`] numbers per row.
    pub fn measure(&self, measure: Measure, rows: &[Row], out: &mut [f32]) {
        let stride = self.stride();
        if stride == 0 {
            return;
        }
        let dense: Vec<_> = rows.iter().map(|row| Row::from_dense(row.dense)).collect();
        let is_spread = self.matrix.is_mostly_dense();
        let mut products = Aligned::default();
        for (p, pack) in self.packs.iter().enumerate() {
            multiply(if is_spread { rows } else { &dense }, pack, 0..pack.count(), &mut products);
            let parts = products.chunks(pack.count() * LINE).take(rows.len());
            for (out, part) in out.chunks_mut(stride).zip(parts) {
                out[p * PACK..][..part.len()].copy_from_slice(part);
            }
        }
        for (row, out) in rows.iter().zip(out.chunks_mut(stride)) {
            for (column, x) in row.entries().filter(|_| self.postings.total() > 0) {
                for &(target, y) in self.postings.of(column) {
                    out[target as usize] += x * y;
                }
            }
            if measure == Measure::SquaredDistance {
                self.turn_into_distances(row, out);
            }
        }
    }

    /// The measures of at most [`TILE`] rows, target by target.
    pub fn measure_tile(&self, measure: Measure, rows: &[Row]) -> Vec<[f32; TILE]> {
        let mut by_row = vec![0.0; rows.len() * self.stride()];
        self.measure(measure, rows, &mut by_row);
        let by_row: Vec<_> =
            by_row.chunks(self.stride().max(1)).map(|row| &row[..self.count()]).collect();
        let mut tile = vec![[0.0; TILE]; self.count()];
        transpose(&by_row, tile.as_flattened_mut(), TILE);
        tile
    }

    fn turn_into_distances(&self, row: &Row, products: &mut [f32]) {
        let norm = row.squared_norm();
        let mut doubtful: Vec<Range<usize>> = Vec::new();
        vectorized!({
            let parts = products.chunks_mut(TILE).zip(self.norms.chunks(TILE));
            for (part, (products, norms)) in parts.enumerate() {
                let mut cancelled = 0;
                for (out, other) in products.iter_mut().zip(norms) {
                    *out = (norm + other) - 2.0 * *out;
                    cancelled |= u32::from(*out < CANCELLED * (norm + other));
                }
                if cancelled != 0 {
                    doubtful.push(part * TILE..self.count().min((part + 1) * TILE));
                }
            }
        });
        let is_cancelled = |&t: &usize| products[t] < CANCELLED * (norm + self.norms[t]);
        let close: Vec<usize> = doubtful.into_iter().flatten().filter(is_cancelled).collect();
        let mut buffer = Aligned::default();
        for close in close.chunks(TILE) {
            let known = self.matrix.read(close.iter().map(|&t| self.chosen[t]), &mut buffer);
            for (&target, known) in close.iter().zip(&known) {
                products[target] = Norm::Squares.between(row, known);
            }
        }
    }
}

/// Adds `factor` times a tile's numbers for one target to `sums`.
#[inline(always)]
pub fn add_tile(sums: &mut [f64; TILE], factor: f64, numbers: &[f32; TILE]) {
    for (sum, &x) in sums.iter_mut().zip(numbers) {
        *sum += factor * f64::from(x);
    }
}
