//! Lloyd's k-means for many variants at once, as scikit-learn's `KMeans` defines it.
//!
//! A *run* is one start of one variant. Each round is one pass over the rows for all runs that have
//! not converged. Bounds spare most distances (see [`assign`]), and only the rows that changed
//! cluster touch the sums. Nothing depends on how the source cuts its rows into parts.

mod assign;
mod centres;
mod run;
mod screen;
mod start;

use rayon::prelude::*;

use self::assign::{Bounds, Goal, assign};
pub use self::centres::Centres;
use self::run::Run;
use crate::matrix::Matrix;
use crate::random::Random;

/// Rows that can be gone over again and again, in the columns of one layout, best centred.
pub trait Source {
    type Error;

    /// Calls `visit` with each part of the rows, in order.
    fn pass(&self, visit: &mut dyn FnMut(&Matrix)) -> Result<(), Self::Error>;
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
    positions: &'a [u64],
    weights: Option<&'a [f64]>,
    width: usize,
    dense_width: usize,
    norms: Vec<f32>,
    variance: f64,
}

impl<'a, S: Source> Rows<'a, S> {
    /// `positions` has each row's place in its table, which says which rows are the first.
    pub fn new(
        source: &'a S,
        positions: &'a [u64],
        weights: Option<&'a [f64]>,
    ) -> Result<Self, S::Error> {
        let (mut norms, mut sums, mut dense_width) = (Vec::new(), Vec::new(), 0);
        source.pass(&mut |matrix| {
            dense_width = matrix.dense_width();
            sums.resize(matrix.width(), 0.0);
            norms.extend(rayon::join(|| matrix.squared_norms(), || matrix.add_to(&mut sums)).0);
        })?;
        let count = norms.len() as f64;
        let mean_norm = norms.iter().map(|&norm| f64::from(norm)).sum::<f64>() / count;
        let variance = mean_norm - sums.iter().map(|sum| (sum / count).powi(2)).sum::<f64>();
        Ok(Self {
            source,
            positions,
            weights,
            width: sums.len(),
            dense_width,
            norms,
            variance: variance.max(0.0),
        })
    }

    pub fn squared_norms(&self) -> &[f32] {
        &self.norms
    }

    /// Calls `visit` with each part, the number of its first row, and its rows' squared norms.
    fn pass(&self, mut visit: impl FnMut(&Matrix, usize, &[f32])) -> Result<(), S::Error> {
        let mut first = 0;
        self.source.pass(&mut |matrix| {
            visit(matrix, first, &self.norms[first..first + matrix.rows()]);
            first += matrix.rows();
        })
    }

    /// The `wanted` rows, one after another, with a number for every column.
    fn fetch(&self, wanted: &[usize]) -> Result<Vec<f32>, S::Error> {
        let (mut out, mut buffer) = (vec![0.0; wanted.len() * self.width], Default::default());
        self.pass(|matrix, first, _| {
            for (place, row) in wanted.iter().enumerate() {
                if let Some(row) = row.checked_sub(first).filter(|&row| row < matrix.rows()) {
                    matrix.read(row..row + 1, &mut buffer)[0]
                        .spread(&mut out[place * self.width..]);
                }
            }
        })?;
        Ok(out)
    }

    /// For each set of centres, calls `visit` with its number, and each row's number and nearest centre.
    fn for_each_nearest(
        &self,
        sets: &[&Centres],
        mut visit: impl FnMut(usize, usize, Nearest),
    ) -> Result<(), S::Error> {
        self.pass(|matrix, first, _| {
            for (set, centres) in sets.iter().enumerate() {
                let found = nearest(matrix, &[centres]).into_iter().flatten();
                (first..).zip(found).for_each(|(row, nearest)| visit(set, row, nearest));
            }
        })
    }
}

fn weight_of(weights: Option<&[f64]>, row: usize) -> f64 {
    weights.map_or(1.0, |weights| weights[row])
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
        runs.push(Run::new(
            centres,
            rows.norms.len(),
            variant.max_rounds,
            variant.tolerance * rows.variance,
        ));
    }
    while runs.iter().any(Run::is_active) {
        round(rows, runs.iter_mut().filter(|run| run.is_active()).collect())?;
    }

    let contested = |&run: &usize| starts_of(starts[run].0) > 1;
    let rivals: Vec<usize> = (0..runs.len()).filter(contested).collect();
    let mut inertias = vec![0.0; runs.len()];
    if !rivals.is_empty() {
        let sets: Vec<_> = rivals.iter().map(|&run| &runs[run].centres).collect();
        rows.for_each_nearest(&sets, |set, row, nearest| {
            inertias[rivals[set]] +=
                weight_of(rows.weights, row) * f64::from(nearest.squared_distance);
        })?;
    }
    let mut ends = runs.into_iter().zip(inertias);
    let best = |variant| ends.by_ref().take(starts_of(variant)).min_by(|a, b| a.1.total_cmp(&b.1));
    Ok(variants.iter().filter_map(best).map(|(run, _)| run.centres.into_numbers()).collect())
}

fn round<S: Source>(rows: &Rows<S>, mut runs: Vec<&mut Run>) -> Result<(), S::Error> {
    let weights = rows.weights;
    rows.pass(|matrix, first, _| {
        let sets = runs.iter_mut().map(|run| (&run.centres, &mut run.bounds)).collect();
        assign(matrix, first, sets, Goal::Centre);
        runs.par_iter_mut()
            .with_max_len(1)
            .for_each(|run| run.follow_moves(matrix, first, weights));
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
    let mut far = Vec::new();
    rows.for_each_nearest(&[&run.centres], |_, row, nearest| {
        if nearest.squared_distance > 0.0 && weight_of(rows.weights, row) > 0.0 {
            far.push((nearest.squared_distance, row));
        }
    })?;
    far.sort_by(|a, b| b.0.total_cmp(&a.0));
    let far: Vec<usize> = far.iter().take(empty).map(|&(_, row)| row).collect();
    let numbers = rows.fetch(&far)?;
    let refill = |(&row, numbers): (&usize, &[f32])| Refill {
        row,
        weight: weight_of(rows.weights, row),
        numbers: numbers.to_vec(),
    };
    Ok(far.iter().zip(numbers.chunks(rows.width.max(1))).map(refill).collect())
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nearest {
    /// A tie goes to the lowest.
    pub centre: u32,
    pub squared_distance: f32,
}

/// For each set of centres, the one nearest to each row.
pub fn nearest(matrix: &Matrix, sets: &[&Centres]) -> Vec<Vec<Nearest>> {
    let mut bounds: Vec<_> =
        sets.iter().map(|centres| Bounds::new(matrix.rows(), centres)).collect();
    assign(matrix, 0, sets.iter().copied().zip(&mut bounds).collect(), Goal::Distance);
    bounds.into_iter().map(|bounds| bounds.nearest).collect()
}
