//! Finds each row's nearest centre, with Yinyang k-means' bounds.
//!
//! A row keeps an upper bound on the distance to its own centre, and for each group of centres a
//! lower bound on the distance to the others in it. Moves of the centres loosen both. A group is
//! looked at only when its bound no longer rules it out: a [`Screen`](super::screen::Screen)
//! then estimates its distances, and centres that it cannot tell apart are measured from differences.

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::screen::Screened;
use super::{Centres, Nearest};
use crate::matrix::{Matrix, Row};
use crate::simd::{Aligned, LINE, at_most, dispatch, least, set_bits};

/// The centre of a row that has none yet.
pub const UNASSIGNED: u32 = u32::MAX;

/// What is known of some rows' distances to one set of centres.
pub struct Bounds<'a> {
    pub centres: &'a Centres,
    /// The distance is an upper bound, unless it was the goal.
    pub nearest: &'a mut [Nearest],
    /// Row by row, a distance (not squared) per group.
    pub lower: &'a mut [f32],
}

/// How many rows of `matrix` stay in the second-level cache together.
pub fn piece_rows(matrix: &Matrix) -> usize {
    (150_000 / matrix.entries_per_row().max(1)).clamp(48, 960).next_multiple_of(24)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Centre,
    /// The centre, and the distance to it.
    Distance,
}

/// Brings each set's bounds on the rows of `matrix` up to date.
pub fn assign(matrix: &Matrix, sets: Vec<Bounds>, goal: Goal) {
    let size = piece_rows(matrix);
    let mut pieces: Vec<_> =
        (0..matrix.rows()).step_by(size).map(|start| (start, Vec::new())).collect();
    for Bounds { centres, nearest, lower } in sets {
        let parts = nearest.chunks_mut(size).zip(lower.chunks_mut(size * centres.groups.len()));
        pieces.iter_mut().zip(parts).for_each(|(piece, part)| piece.1.push((centres, part)));
    }
    let buffers = <[Aligned; 4]>::default;
    pieces.into_par_iter().for_each_init(
        buffers,
        |[floats, bytes, products, estimates], (start, sets)| {
            let rows = &matrix.read(start..matrix.rows().min(start + size), floats);
            let screened = &Screened::new(matrix, rows, bytes);
            for (centres, (nearest, lower)) in sets {
                estimates.grow(lower.len() * LINE);
                let upper = vec![f32::INFINITY; rows.len()];
                dispatch(Piece {
                    rows,
                    screened,
                    centres,
                    goal,
                    nearest,
                    lower,
                    upper,
                    products,
                    estimates,
                });
            }
        },
    );
}

/// Some rows and one set of centres.
struct Piece<'a> {
    rows: &'a [Row<'a>],
    screened: &'a Screened<'a>,
    centres: &'a Centres,
    goal: Goal,
    nearest: &'a mut [Nearest],
    /// From when a group is looked at until the row is settled, this counts the row's own centre too.
    lower: &'a mut [f32],
    /// A bound on each row's distance to the nearest centre that has been looked at.
    upper: Vec<f32>,
    products: &'a mut Aligned,
    /// A line for each row and group that has been looked at.
    estimates: &'a mut Aligned,
}

impl WithSimd for Piece<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let groups = self.centres.groups.len();
        let open;
        if self.nearest[0].centre == UNASSIGNED {
            open = (0..self.rows.len()).collect::<Vec<_>>();
            self.look(simd, &open, 0..groups);
        } else {
            open = self.loosen();
            // A row's own group goes first, and gives the bound that rules out most others.
            let own: Vec<_> = open
                .iter()
                .map(|&i| self.centres.group_of[self.nearest[i].centre as usize])
                .collect();
            let mut chosen = vec![0; open.len()];
            for (is_first, group) in
                [true, false].into_iter().flat_map(|first| (0..groups).map(move |g| (first, g)))
            {
                let mut count = 0;
                for (&i, &own) in open.iter().zip(&own) {
                    chosen[count] = i;
                    count += usize::from(
                        ((own == group) == is_first)
                            & (self.lower[i * groups + group] <= self.upper[i]),
                    );
                }
                self.look(simd, &chosen[..count], group..group + 1);
            }
        }
        let mut rivals = Vec::new();
        for i in open {
            self.settle(simd, i, &mut rivals);
        }
    }
}

impl Piece<'_> {
    /// Allows for the centres' last move. Returns the rows whose centre is now in doubt.
    #[inline(always)]
    fn loosen(&mut self) -> Vec<usize> {
        // Covers the rounding of the bounds themselves.
        const SLACK: f32 = 1.0 + 4.0 * f32::EPSILON;
        let centres = self.centres;
        let (mut open, mut count) = (vec![0; self.rows.len()], 0);
        let lower = self.lower.chunks_exact_mut(centres.groups.len());
        for (i, (nearest, lower)) in self.nearest.iter_mut().zip(lower).enumerate() {
            let upper =
                (nearest.squared_distance.sqrt() + centres.drifts[nearest.centre as usize]) * SLACK;
            let mut in_doubt = false;
            for (lower, drift) in lower.iter_mut().zip(&centres.group_drifts) {
                *lower = *lower * (1.0 / SLACK) - drift;
                in_doubt |= *lower <= upper;
            }
            nearest.squared_distance = upper * upper;
            open[count] = i;
            count += usize::from(in_doubt);
        }
        open.truncate(count);
        open
    }

    /// Estimates the distances from the `chosen` rows to `groups`, and renews their bounds.
    #[inline(always)]
    fn look<S: Simd>(&mut self, simd: S, chosen: &[usize], groups: Range<usize>) {
        let screen = &self.centres.screen;
        screen.multiply(self.screened, chosen, groups.clone(), self.products);
        for (&i, products) in chosen.iter().zip(self.products.lines().chunks_exact(groups.len())) {
            for (group, products) in groups.clone().zip(products) {
                let at = i * self.centres.groups.len() + group;
                let estimates = screen.estimates(self.screened, i, group, products);
                let (low, high) =
                    screen.doubt(self.screened, i, group).range(least(simd, &estimates.0));
                self.estimates.lines_mut()[at] = estimates;
                self.lower[at] = low;
                self.upper[i] = self.upper[i].min(high);
            }
        }
    }

    /// Picks row `i`'s centre among those that its estimates leave in the running.
    #[inline(always)]
    fn settle<S: Simd>(&mut self, simd: S, i: usize, rivals: &mut Vec<Nearest>) {
        let (centres, groups, upper) = (self.centres, self.centres.groups.len(), self.upper[i]);
        let lower = &mut self.lower[i * groups..][..groups];
        rivals.clear();
        for (group, lower) in lower.iter_mut().enumerate() {
            if *lower > upper {
                continue;
            }
            let doubt = centres.screen.doubt(self.screened, i, group);
            let (mut estimates, limit) =
                (self.estimates.lines()[i * groups + group].0, doubt.limit(upper));
            for place in set_bits(at_most(&estimates, limit).into()) {
                let centre = centres.groups[group].get(place);
                rivals.extend(
                    centre.map(|&centre| Nearest { centre, squared_distance: upper * upper }),
                );
            }
            for estimate in &mut estimates {
                *estimate = if *estimate <= limit { f32::INFINITY } else { *estimate };
            }
            *lower = doubt.range(least(simd, &estimates)).0;
        }
        if let ([only], Goal::Centre) = (&rivals[..], self.goal) {
            self.nearest[i] = *only;
            return;
        }
        for rival in rivals.iter_mut() {
            rival.squared_distance = centres.squared_distance(&self.rows[i], rival.centre);
        }
        let best = rivals
            .iter()
            .copied()
            .min_by_key(|rival| (rival.squared_distance.to_bits(), rival.centre));
        // Only a row too large for its distances to be numbers has no rival.
        self.nearest[i] = best.unwrap_or(Nearest { centre: 0, squared_distance: f32::INFINITY });
        for loser in rivals.iter().filter(|rival| rival.centre != self.nearest[i].centre) {
            let group = centres.group_of[loser.centre as usize];
            lower[group] = lower[group].min(loser.squared_distance.sqrt());
        }
    }
}
