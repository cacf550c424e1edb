//! Exact nearest neighbours. One search serves every `k` up to its own, every weighting, and several
//! prefixes of the columns.

mod scan;
mod tree;

use std::sync::Arc;

use rayon::prelude::*;

use self::tree::Tree;
use crate::distance::Norm;
use crate::matrix::{Matrix, Row};
use crate::pairwise::{Measure, Targets};
use crate::simd::Aligned;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Euclidean,
    Manhattan,
    Chebyshev,
    /// Its rows must not be centred.
    Cosine,
}

impl Metric {
    /// Cosine distance is half the squared distance between rows of length one.
    fn norm(self) -> Norm {
        match self {
            Metric::Euclidean | Metric::Cosine => Norm::Squares,
            Metric::Manhattan => Norm::Sizes,
            Metric::Chebyshev => Norm::Largest,
        }
    }

    fn distance(self, total: f32) -> f32 {
        match self {
            Metric::Euclidean => total.sqrt(),
            Metric::Cosine => total / 2.0,
            Metric::Manhattan | Metric::Chebyshev => total,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Neighbour {
    pub row: u32,
    pub distance: f32,
}

/// Training rows, ready to be searched.
#[derive(Debug)]
pub struct Index {
    metric: Metric,
    method: Method,
}

#[derive(Debug)]
enum Method {
    Tree(Tree),
    /// With each row's length.
    Products(Targets, Vec<f32>),
    Differences(Arc<Matrix>),
}

impl Index {
    pub fn new(matrix: Arc<Matrix>, metric: Metric) -> Self {
        let method = if matrix.is_mostly_dense() {
            let points = Points::new(&matrix, metric, 0);
            Method::Tree(Tree::new(&points))
        } else if metric.norm() == Norm::Squares {
            let lengths = matrix.squared_norms().into_iter().map(f32::sqrt).collect();
            Method::Products(Targets::new(matrix.clone(), (0..matrix.rows()).collect()), lengths)
        } else {
            Method::Differences(matrix)
        };
        Self { metric, method }
    }

    /// For each prefix and then for the whole width: each query's `k` nearest rows, nearest first. A
    /// tie goes to the earlier row. `k` is from 1 to the number of training rows.
    ///
    /// `prefixes` are rising numbers of columns, each short of the whole. Only dense rows may have
    /// any, and not under the cosine.
    pub fn search(&self, queries: &Matrix, prefixes: &[usize], k: usize) -> Vec<Vec<Neighbour>> {
        let found = match &self.method {
            Method::Tree(tree) => {
                tree.search(&Points::new(queries, self.metric, 1), self.metric.norm(), prefixes, k)
            }
            Method::Products(targets, lengths) => {
                vec![by_runs(queries, k, |rows, best| {
                    self.by_products(targets, lengths, rows, best)
                })]
            }
            Method::Differences(matrix) => vec![by_runs(queries, k, |rows, best| {
                matrix.for_each_run(0..matrix.rows(), |first, known| {
                    for (row, best) in rows.iter().zip(best.chunks_mut(k)) {
                        for (number, known) in (first as u32..).zip(known) {
                            offer(
                                best,
                                Candidate::new(self.metric.norm().between(row, known), number),
                            );
                        }
                    }
                });
            })],
        };
        let neighbour =
            |c: Candidate| Neighbour { row: c.0 as u32, distance: self.metric.distance(c.total()) };
        found.into_iter().map(|found| found.into_iter().map(neighbour).collect()).collect()
    }

    fn by_products(
        &self,
        targets: &Targets,
        lengths: &[f32],
        rows: &[Row],
        best: &mut [Candidate],
    ) {
        let is_cosine = self.metric == Metric::Cosine;
        let mut measures = vec![0.0; rows.len() * targets.stride()];
        targets.measure(
            if is_cosine { Measure::Product } else { Measure::SquaredDistance },
            rows,
            &mut measures,
        );
        let lists = best.chunks_mut(best.len() / rows.len());
        for ((row, measures), best) in
            rows.iter().zip(measures.chunks_mut(targets.stride())).zip(lists)
        {
            if is_cosine {
                let length = row.squared_norm().sqrt();
                for (product, other) in measures.iter_mut().zip(lengths) {
                    *product =
                        (2.0 - 2.0 * *product / (length * other).max(f32::MIN_POSITIVE)).max(0.0);
                }
            }
            for (number, &total) in (0..).zip(&measures[..targets.count()]) {
                offer(best, Candidate::new(total, number));
            }
        }
    }
}

/// Lets `search` fill `k` candidates per query, for a few queries at a time.
fn by_runs(
    queries: &Matrix,
    k: usize,
    search: impl Fn(&[Row], &mut [Candidate]) + Sync,
) -> Vec<Candidate> {
    const RUN: usize = 8;
    let mut best = vec![Candidate::NONE; queries.rows() * k];
    best.par_chunks_mut(RUN * k).enumerate().for_each(|(run, best)| {
        search(&queries.read(run * RUN..run * RUN + best.len() / k, &mut Aligned::default()), best);
    });
    best
}

/// A total that is not negative and a row, in one number that sorts by both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

impl Candidate {
    const NONE: Self = Self::new(f32::INFINITY, u32::MAX);

    const fn new(total: f32, row: u32) -> Self {
        Self((total.abs().to_bits() as u64) << 32 | row as u64)
    }

    fn total(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }
}

/// Puts `candidate` into the sorted list `best` if it beats the last.
#[inline(always)]
fn offer(best: &mut [Candidate], candidate: Candidate) {
    let mut place = best.len() - 1;
    if candidate < best[place] {
        while place > 0 && candidate < best[place - 1] {
            best[place] = best[place - 1];
            place -= 1;
        }
        best[place] = candidate;
    }
}

/// Rows written out in full, of length one under the cosine.
struct Points {
    width: usize,
    numbers: Vec<f32>,
    /// What each row's unseen values add to all its distances.
    unseen: Vec<f32>,
}

impl Points {
    /// A row of zeros is at a right angle to every other. So under the cosine there are two more
    /// columns, and such a row is 1 in the one that `side` picks: 0 in training, 1 in queries.
    fn new(matrix: &Matrix, metric: Metric, side: usize) -> Self {
        let width = (matrix.width() + if metric == Metric::Cosine { 2 } else { 0 }).max(1);
        let (mut numbers, mut unseen) = (vec![0.0; matrix.rows() * width], Vec::new());
        matrix.for_each_run(0..matrix.rows(), |first, rows| {
            for (row, out) in rows.iter().zip(numbers[first * width..].chunks_mut(width)) {
                row.spread(out);
                let mut rest = metric.norm().of_unseen(row);
                if metric == Metric::Cosine {
                    let norm = row.squared_norm();
                    if norm > 0.0 {
                        out.iter_mut().for_each(|x| *x /= norm.sqrt());
                        rest /= norm;
                    } else {
                        out[matrix.width() + side] = 1.0;
                    }
                }
                unseen.push(rest);
            }
        });
        Self { width, numbers, unseen }
    }

    fn count(&self) -> usize {
        self.unseen.len()
    }

    #[inline(always)]
    fn point(&self, row: u32) -> &[f32] {
        &self.numbers[row as usize * self.width..][..self.width]
    }
}

/// Each neighbour's row and the weight of its vote: 1, or the inverse of its distance. Then rows at
/// no distance, if there are any, have the only votes. `row_weights` multiply the weights, unless
/// that leaves no vote at all.
pub fn votes<'a>(
    neighbours: &'a [Neighbour],
    by_distance: bool,
    row_weights: Option<&'a [f64]>,
) -> impl Iterator<Item = (usize, f64)> {
    let has_twin = neighbours.first().is_some_and(|nearest| nearest.distance == 0.0);
    let closeness = move |neighbour: &Neighbour| match (by_distance, has_twin) {
        (false, _) => 1.0,
        (true, true) => f64::from(neighbour.distance == 0.0),
        (true, false) => 1.0 / f64::from(neighbour.distance),
    };
    let row_weights = row_weights
        .filter(|weights| neighbours.iter().any(|n| closeness(n) * weights[n.row as usize] > 0.0));
    let weight = move |n: &Neighbour| {
        closeness(n) * row_weights.map_or(1.0, |weights| weights[n.row as usize])
    };
    neighbours.iter().map(move |neighbour| (neighbour.row as usize, weight(neighbour)))
}
