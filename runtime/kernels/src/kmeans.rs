//! Lloyd's k-means for many variants at once, as scikit-learn's `KMeans` defines it.
//!
//! A *run* is one start of one variant. Each round is one pass over the rows for all runs that have
//! not converged. Bounds spare most distances (see [`assign`]), and only the rows that changed
//! cluster touch the sums. Nothing depends on how the source cuts its rows into parts.

mod assign;
mod centres;
mod least;
mod per_row;
mod run;
mod screen;
mod start;

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use self::assign::{Bounds, Goal, UNASSIGNED, assign};
pub use self::centres::Centres;
pub use self::least::Least;
pub use self::per_row::{PerRow, Tape};
use self::run::Run;
use crate::matrix::Matrix;
use crate::random::Random;

/// Rows that can be gone over again and again, in the columns of one layout, best centred.
pub trait Source: Sync {
    type Error;

    /// Calls `visit` with each part of the rows and the number of its first row, in order. It may
    /// leave out the parts whose rows are not `wanted`.
    fn pass(
        &self,
        wanted: &dyn Fn(Range<usize>) -> bool,
        visit: &mut dyn FnMut(&Matrix, usize),
    ) -> Result<(), Self::Error>;

    /// Room for figures about the rows, if they are not to be held in memory.
    fn tape(&self, bytes: usize) -> Option<Box<dyn Tape>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Init {
    PlusPlus,
    Random,
    First,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    /// From 1 to the number of rows.
    pub clusters: usize,
    pub init: Init,
    /// At least 1. The start that ends with the least inertia is kept.
    pub starts: usize,
    pub max_rounds: usize,
    /// A run stops when its centres' squared moves add up to no more than this times the rows' total
    /// variance.
    pub tolerance: f64,
}

/// The rows, and what is worked out once about them.
pub struct Rows<'a, S> {
    source: &'a S,
    count: usize,
    firsts: &'a [usize],
    weights: Option<&'a PerRow<f64>>,
    width: usize,
    dense_width: usize,
    norms: PerRow<f32>,
    largest_norm: f32,
    variance: f64,
}

impl<'a, S: Source> Rows<'a, S> {
    /// Of the `count` rows, `firsts` come first in their table: enough for any [`Init::First`].
    pub fn new(
        source: &'a S,
        count: usize,
        firsts: &'a [usize],
        weights: Option<&'a PerRow<f64>>,
    ) -> Result<Self, S::Error> {
        let (mut norms, mut sums) = (PerRow::new(source, count, 1, 0.0), Vec::new());
        let (mut dense_width, mut total, mut largest_norm) = (0, 0.0, 0.0);
        source.pass(&|_| true, &mut |matrix, first| {
            dense_width = matrix.dense_width();
            sums.resize(matrix.width(), 0.0);
            let own = rayon::join(|| matrix.squared_norms(), || matrix.add_to(&mut sums)).0;
            for &norm in &own {
                total += f64::from(norm);
                largest_norm = if norm.is_nan() { f32::INFINITY } else { norm.max(largest_norm) };
            }
            norms.edit(first..first + own.len()).copy_from_slice(&own);
        })?;
        let squared_mean: f64 = sums.iter().map(|sum| (sum / count as f64).powi(2)).sum();
        let (width, variance) = (sums.len(), (total / count as f64 - squared_mean).max(0.0));
        Ok(Self {
            source,
            count,
            firsts,
            weights,
            width,
            dense_width,
            norms,
            largest_norm,
            variance,
        })
    }

    pub fn largest_squared_norm(&self) -> f32 {
        self.largest_norm
    }

    /// Calls `visit` with each part and the numbers of its rows.
    fn pass(&self, mut visit: impl FnMut(&Matrix, Range<usize>)) -> Result<(), S::Error> {
        self.source
            .pass(&|_| true, &mut |matrix, first| visit(matrix, first..first + matrix.rows()))
    }

    fn weights(&self, rows: Range<usize>) -> Weights<'_> {
        Weights(self.weights.map(|weights| weights.get(rows)))
    }

    /// The `wanted` rows, one after another, with a number for every column.
    fn fetch(&self, wanted: &[usize]) -> Result<Vec<f32>, S::Error> {
        let (mut out, mut buffer) = (vec![0.0; wanted.len() * self.width], Default::default());
        let has_any = |part: Range<usize>| wanted.iter().any(|row| part.contains(row));
        self.source.pass(&has_any, &mut |matrix, first| {
            for (place, row) in wanted.iter().enumerate() {
                if let Some(row) = row.checked_sub(first).filter(|&row| row < matrix.rows()) {
                    matrix.read(row..row + 1, &mut buffer)[0]
                        .spread(&mut out[place * self.width..]);
                }
            }
        })?;
        Ok(out)
    }

    /// For each set of centres, calls `visit` with its number, and each row's number, weight and
    /// nearest centre.
    fn for_each_nearest(
        &self,
        sets: &[&Centres],
        mut visit: impl FnMut(usize, usize, f64, Nearest),
    ) -> Result<(), S::Error> {
        self.pass(|matrix, part| {
            let weights = self.weights(part.clone());
            for (set, centres) in sets.iter().enumerate() {
                for (at, nearest) in nearest(matrix, &[centres]).into_iter().flatten().enumerate() {
                    visit(set, part.start + at, weights.of(at), nearest);
                }
            }
        })
    }
}

/// Those of a run of rows.
struct Weights<'a>(Option<Cow<'a, [f64]>>);

impl Weights<'_> {
    #[inline(always)]
    fn of(&self, at: usize) -> f64 {
        self.0.as_ref().map_or(1.0, |weights| weights[at])
    }
}

/// Each variant's centres, one after another, with a number for every column.
pub fn fit<S: Source>(
    rows: &Rows<S>,
    variants: &[Variant],
    random: &Random,
) -> Result<Vec<Vec<f32>>, S::Error> {
    let starts_of =
        |variant: &Variant| if variant.init == Init::First { 1 } else { variant.starts };
    let starts: Vec<(&Variant, usize)> =
        variants.iter().flat_map(|v| (0..starts_of(v)).map(move |start| (v, start))).collect();
    let chosen = start::choose(rows, &starts, random)?;
    let (numbers, mut taken) = (rows.fetch(&chosen.concat())?, 0);
    let mut runs = Vec::new();
    for (variant, _) in &starts {
        let own = numbers[taken..taken + variant.clusters * rows.width].to_vec();
        taken += own.len();
        let centres = Centres::new(own, variant.clusters, rows.dense_width);
        runs.push(Run::new(centres, rows, variant));
    }
    while runs.iter().any(Run::is_active) {
        round(rows, runs.iter_mut().filter(|run| run.is_active()).collect())?;
    }

    let contested = |&run: &usize| starts_of(starts[run].0) > 1;
    let rivals: Vec<usize> = (0..runs.len()).filter(contested).collect();
    let mut inertias = vec![0.0; runs.len()];
    if !rivals.is_empty() {
        let sets: Vec<_> = rivals.iter().map(|&run| &runs[run].centres).collect();
        rows.for_each_nearest(&sets, |set, _, weight, nearest| {
            inertias[rivals[set]] += weight * f64::from(nearest.squared_distance);
        })?;
    }
    let mut ends = runs.into_iter().zip(inertias);
    let best = |variant| ends.by_ref().take(starts_of(variant)).min_by(|a, b| a.1.total_cmp(&b.1));
    Ok(variants.iter().filter_map(best).map(|(run, _)| run.centres.into_numbers()).collect())
}

fn round<S: Source>(rows: &Rows<S>, mut runs: Vec<&mut Run>) -> Result<(), S::Error> {
    rows.pass(|matrix, part| {
        let weights = rows.weights(part.clone());
        let mut parts: Vec<_> = runs.iter_mut().map(|run| run.part(part.clone())).collect();
        assign(matrix, parts.iter_mut().map(|part| part.bounds()).collect(), Goal::Centre);
        parts.into_par_iter().with_max_len(1).for_each(|part| part.follow_moves(matrix, &weights));
    })?;
    let refills = runs.iter().map(|run| refills(rows, run)).collect::<Result<Vec<_>, _>>()?;
    runs.into_par_iter().zip(refills).for_each(|(run, refills)| run.move_centres(&refills));
    Ok(())
}

/// A row that stands in for a cluster that has none, for one round.
struct Refill {
    row: usize,
    weight: f64,
    numbers: Vec<f32>,
}

/// For each empty cluster of a run, one of the rows that are farthest from their centres.
fn refills<S: Source>(rows: &Rows<S>, run: &Run) -> Result<Vec<Refill>, S::Error> {
    let empty = run.empty_clusters().count();
    if empty == 0 {
        return Ok(Vec::new());
    }
    let mut far = Least::new(empty);
    rows.for_each_nearest(&[&run.centres], |_, row, weight, nearest| {
        if nearest.squared_distance > 0.0 && weight > 0.0 {
            far.offer(-f64::from(nearest.squared_distance), row);
        }
    })?;
    let far = far.rows();
    let numbers = rows.fetch(&far)?;
    let refill = |(&row, numbers): (&usize, &[f32])| Refill {
        row,
        weight: rows.weights(row..row + 1).of(0),
        numbers: numbers.to_vec(),
    };
    Ok(far.iter().zip(numbers.chunks(rows.width.max(1))).map(refill).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Nearest {
    /// A tie goes to the lowest.
    pub centre: u32,
    pub squared_distance: f32,
}

// SAFETY: it is two plain numbers of one size, with no padding.
unsafe impl Zeroable for Nearest {}
unsafe impl Pod for Nearest {}

impl Nearest {
    const NONE: Self = Self { centre: UNASSIGNED, squared_distance: f32::INFINITY };
}

/// For each set of centres, the one nearest to each row.
pub fn nearest(matrix: &Matrix, sets: &[&Centres]) -> Vec<Vec<Nearest>> {
    let mut found = vec![vec![Nearest::NONE; matrix.rows()]; sets.len()];
    let mut lower: Vec<_> =
        sets.iter().map(|centres| vec![0.0; matrix.rows() * centres.groups.len()]).collect();
    let bounds = sets.iter().zip(&mut found).zip(&mut lower);
    let bounds = bounds.map(|((centres, nearest), lower)| Bounds { centres, nearest, lower });
    assign(matrix, bounds.collect(), Goal::Distance);
    found
}
