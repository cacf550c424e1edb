//! One start of one variant: its centres, and the sums of the rows assigned to each.

use std::ops::Range;

use super::assign::{Bounds, UNASSIGNED};
use super::per_row::{Edit, PerRow};
use super::{Centres, Nearest, Refill, Rows, Source, Variant, Weights};
use crate::matrix::{Matrix, Row};
use crate::simd::Aligned;
use crate::vectorized;

pub struct Run {
    pub centres: Centres,
    /// For its [`Bounds`].
    nearest: PerRow<Nearest>,
    lower: PerRow<f32>,
    /// The cluster in whose sum each row is.
    summed: PerRow<u32>,
    clusters: Vec<Cluster>,
    any_moved: bool,
    rounds_left: usize,
    least_shift: f64,
}

#[derive(Clone)]
struct Cluster {
    sum: Vec<f64>,
    weight: f64,
    /// The rows that have a weight. Unlike `weight`, this returns to exactly zero.
    rows: i64,
}

impl Cluster {
    /// A negative weight takes the row out again.
    #[inline(always)]
    fn add(&mut self, row: &Row, weight: f64) {
        row.add_to(weight, &mut self.sum);
        self.weight += weight;
        self.rows += i64::from(weight > 0.0) - i64::from(weight < 0.0);
        if self.rows == 0 {
            self.sum.fill(0.0);
            self.weight = 0.0;
        }
    }
}

impl Run {
    pub fn new(centres: Centres, rows: &Rows<impl Source>, variant: &Variant) -> Self {
        let empty = Cluster { sum: vec![0.0; centres.width()], weight: 0.0, rows: 0 };
        Self {
            nearest: PerRow::new(rows.source, rows.count, 1, Nearest::NONE),
            lower: PerRow::new(rows.source, rows.count, centres.groups.len(), 0.0),
            summed: PerRow::new(rows.source, rows.count, 1, UNASSIGNED),
            clusters: vec![empty; centres.count()],
            centres,
            any_moved: false,
            rounds_left: variant.max_rounds,
            least_shift: variant.tolerance * rows.variance,
        }
    }

    pub fn is_active(&self) -> bool {
        self.rounds_left > 0
    }

    pub fn empty_clusters(&self) -> impl Iterator<Item = usize> {
        (0..self.clusters.len()).filter(|&c| self.clusters[c].rows == 0)
    }

    pub fn part(&mut self, rows: Range<usize>) -> Part<'_> {
        Part {
            centres: &self.centres,
            nearest: self.nearest.edit(rows.clone()),
            lower: self.lower.edit(rows.clone()),
            summed: self.summed.edit(rows),
            clusters: &mut self.clusters,
            any_moved: &mut self.any_moved,
        }
    }

    /// Ends a round: each centre goes to the mean of its rows. One with no rows stays where it is.
    pub fn move_centres(&mut self, refills: &[Refill]) {
        let mut refilled = if refills.is_empty() { Vec::new() } else { self.clusters.clone() };
        for (empty, refill) in self.empty_clusters().zip(refills) {
            let row = Row::from_dense(&refill.numbers);
            refilled[self.summed.of(refill.row) as usize].add(&row, -refill.weight);
            refilled[empty].add(&row, refill.weight);
        }
        let clusters = if refills.is_empty() { &self.clusters } else { &refilled };
        let mut numbers = Vec::with_capacity(clusters.len() * self.centres.width());
        for (c, cluster) in (0..).zip(clusters) {
            match cluster.rows {
                0 => numbers.extend_from_slice(self.centres.centre(c)),
                _ => numbers.extend(cluster.sum.iter().map(|sum| (sum / cluster.weight) as f32)),
            }
        }
        let shift = self.centres.move_to(numbers);
        let has_converged = !std::mem::take(&mut self.any_moved) || shift <= self.least_shift;
        self.rounds_left = if has_converged { 0 } else { self.rounds_left - 1 };
        if !self.is_active() {
            (self.nearest, self.lower, self.summed, self.clusters) = Default::default();
        }
    }
}

/// A run, at one part of the rows.
pub struct Part<'a> {
    centres: &'a Centres,
    nearest: Edit<'a, Nearest>,
    lower: Edit<'a, f32>,
    summed: Edit<'a, u32>,
    clusters: &'a mut [Cluster],
    any_moved: &'a mut bool,
}

impl Part<'_> {
    pub fn bounds(&mut self) -> Bounds<'_> {
        Bounds { centres: self.centres, nearest: &mut self.nearest, lower: &mut self.lower }
    }

    /// Moves the rows that have a new centre between the sums.
    pub fn follow_moves(mut self, matrix: &Matrix, weights: &Weights) {
        let (summed, nearest) = (&mut *self.summed, &*self.nearest);
        let has_moved = |&row: &usize| summed[row] != nearest[row].centre;
        let moved: Vec<usize> = (0..matrix.rows()).filter(has_moved).collect();
        *self.any_moved |= !moved.is_empty();
        let mut buffer = Aligned::default();
        for moved in moved.chunks(32) {
            let rows = matrix.read(moved.iter().copied(), &mut buffer);
            vectorized!(for (&at, row) in moved.iter().zip(&rows) {
                let (to, weight) = (nearest[at].centre, weights.of(at));
                let from = std::mem::replace(&mut summed[at], to);
                if from != UNASSIGNED {
                    self.clusters[from as usize].add(row, -weight);
                }
                self.clusters[to as usize].add(row, weight);
            });
        }
    }
}
