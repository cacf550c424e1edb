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
use crate::matrix::Matrix;
use crate::simd::{Aligned, LINE, at_most, dispatch, least, set_bits};
use crate::vectorized;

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

impl Bounds<'_> {
    /// Allows for the centres' last move. Returns the rows whose centre is now in doubt.
    #[inline(always)]
    fn loosen(&mut self) -> Vec<usize> {
        // Covers the rounding of the bounds themselves.
        const SLACK: f32 = 1.0 + 4.0 * f32::EPSILON;
        if self.nearest[0].centre == UNASSIGNED {
            return (0..self.nearest.len()).collect();
        }
        let centres = self.centres;
        let (mut open, mut count) = (vec![0; self.nearest.len()], 0);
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
        for ((_, sets), (nearest, lower)) in pieces.iter_mut().zip(parts) {
            sets.push(Bounds { centres, nearest, lower });
        }
    }
    pieces.into_par_iter().for_each_init(Default::default, |buffers, (start, sets)| {
        assign_piece(matrix, start..matrix.rows().min(start + size), sets, goal, buffers);
    });
}

fn assign_piece(
    matrix: &Matrix,
    piece: Range<usize>,
    mut sets: Vec<Bounds>,
    goal: Goal,
    [floats, bytes, products, estimates]: &mut [Aligned; 4],
) {
    let opens: Vec<_> = sets.iter_mut().map(|bounds| vectorized!(bounds.loosen())).collect();
    let wanted = match &opens[..] {
        [only] => only.clone(),
        _ => {
            let mut is_open = vec![false; piece.len()];
            opens.iter().flatten().for_each(|&i| is_open[i] = true);
            (0..piece.len()).filter(|&i| is_open[i]).collect()
        }
    };
    let rows = &matrix.read(wanted.iter().map(|i| piece.start + i), floats);
    let screened = &Screened::new(matrix, (rows, &wanted), bytes);
    for (Bounds { centres, nearest, lower }, open) in sets.into_iter().zip(&opens) {
        estimates.grow(lower.len() * LINE);
        let upper = vec![f32::INFINITY; piece.len()];
        dispatch(Piece {
            screened,
            open,
            centres,
            goal,
            nearest,
            lower,
            upper,
            products,
            estimates,
        });
    }
}

/// Some rows and one set of centres.
struct Piece<'a> {
    screened: &'a Screened<'a>,
    /// The rows whose centre is in doubt.
    open: &'a [usize],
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
        let (groups, open) = (self.centres.groups.len(), self.open);
        if self.nearest[0].centre == UNASSIGNED {
            self.look(simd, open, 0..groups);
        } else {
            // A row's own group goes first, and gives the bound that rules out most others.
            let own_group = |&i: &usize| self.centres.group_of[self.nearest[i].centre as usize];
            let own: Vec<_> = open.iter().map(own_group).collect();
            let mut members = vec![Vec::new(); groups];
            open.iter().zip(&own).for_each(|(&i, &group)| members[group].push(i));
            for (group, members) in members.iter().enumerate() {
                self.look(simd, members, group..group + 1);
            }
            let mut chosen = vec![0; open.len()];
            for group in 0..groups {
                let (mut count, lower, upper) = (0, &self.lower[group..], &self.upper[..]);
                for (&i, &own) in open.iter().zip(&own) {
                    chosen[count] = i;
                    count += usize::from((own != group) & (lower[i * groups] <= upper[i]));
                }
                self.look(simd, &chosen[..count], group..group + 1);
            }
        }
        let rivals = self.rivals(simd);
        self.settle(rivals);
    }
}

/// A row, and a centre that its estimates leave in the running.
type Rival = (usize, Nearest);

impl Piece<'_> {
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

    /// The rivals of the open rows, row after row. The lower bounds then leave them out.
    #[inline(always)]
    fn rivals<S: Simd>(&mut self, simd: S) -> Vec<Rival> {
        let (centres, groups, open) = (self.centres, self.centres.groups.len(), self.open);
        // Listed first, since a branch on each would be hard to predict.
        let (mut near, mut count) = (vec![(0, 0); open.len() * groups], 0);
        for &i in open {
            // Only a row too large for its distances to be numbers has no rival.
            self.nearest[i] = Nearest { centre: 0, squared_distance: f32::INFINITY };
            for (group, &lower) in self.lower[i * groups..][..groups].iter().enumerate() {
                near[count] = (i, group);
                count += usize::from(lower <= self.upper[i]);
            }
        }
        let mut places = vec![0; count];
        for (&(i, group), places) in near.iter().zip(&mut places) {
            let doubt = centres.screen.doubt(self.screened, i, group);
            let mut estimates = self.estimates.lines()[i * groups + group].0;
            let limit = doubt.limit(self.upper[i]);
            *places = at_most(&estimates, limit);
            for estimate in &mut estimates {
                *estimate = if *estimate <= limit { f32::INFINITY } else { *estimate };
            }
            self.lower[i * groups + group] = doubt.range(least(simd, &estimates)).0;
        }
        let mut rivals = Vec::with_capacity(2 * count);
        for (&(i, group), places) in near.iter().zip(places) {
            let squared_distance = self.upper[i] * self.upper[i];
            for &centre in set_bits(places.into()).filter_map(|at| centres.groups[group].get(at)) {
                rivals.push((i, Nearest { centre, squared_distance }));
            }
        }
        rivals
    }

    /// Picks each row's centre among its rivals.
    #[inline(always)]
    fn settle(&mut self, mut rivals: Vec<Rival>) {
        let (centres, groups) = (self.centres, self.centres.groups.len());
        for rivals in rivals.chunk_by_mut(|a, b| a.0 == b.0) {
            let (i, mut best) = rivals[0];
            if rivals.len() > 1 || self.goal == Goal::Distance {
                for (_, rival) in rivals.iter_mut() {
                    rival.squared_distance =
                        centres.squared_distance(self.screened.row(i), rival.centre);
                }
                let order = |rival: &Nearest| (rival.squared_distance.to_bits(), rival.centre);
                best = rivals.iter().map(|rival| rival.1).min_by_key(order).unwrap_or(best);
                for (_, loser) in rivals.iter().filter(|rival| rival.1.centre != best.centre) {
                    let lower =
                        &mut self.lower[i * groups + centres.group_of[loser.centre as usize]];
                    *lower = lower.min(loser.squared_distance.sqrt());
                }
            }
            self.nearest[i] = best;
        }
    }
}
