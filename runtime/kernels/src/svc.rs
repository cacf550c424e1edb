//! Kernel support vector classifiers, one class against one, many variants at once.
//!
//! Every kernel is a function of one measure of two rows, their product or their distance. So for a
//! pair of classes one table of measures serves all variants, and one cache of kernel rows serves all
//! `C`. The table and the caches change only the time, never a bit of the result.

mod cache;
mod decide;
mod kernel;
mod smo;

use std::sync::Arc;

use rayon::prelude::*;

use self::cache::RowCache;
pub use self::decide::{Decider, class_scores, vote};
pub use self::kernel::{Kernel, variance};
use crate::matrix::Matrix;
use crate::pairwise::{Measure, Targets};
use crate::simd::Aligned;
use crate::transpose::transpose;

#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    pub matrix: &'a Arc<Matrix>,
    /// Every class has a row.
    pub labels: &'a [u32],
    pub classes: usize,
    pub row_weights: Option<&'a [f64]>,
    /// The bytes that tables and caches may take.
    pub memory: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub kernel: Kernel,
    /// `C`, which a row's weight multiplies.
    pub cost: f64,
    pub tolerance: f64,
    pub max_steps: usize,
}

/// Tells two classes apart: `bias + sum(coefficient * kernel(row, x))` is positive for the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// Training rows, and their coefficients.
    pub support: Vec<(u32, f64)>,
    pub bias: f64,
    pub converged: bool,
}

/// The pairs of classes, in the order of a model's machines.
pub fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |a| (a + 1..classes).map(move |b| (a, b)))
}

/// With fewer numbers in a row than this, a measure costs about as much to work out as to look up.
const TABLE_ENTRIES: usize = 32;

/// For each variant, a machine per pair of classes. The kernels all have the same measure.
pub fn train(problem: Problem, variants: &[Variant]) -> Vec<Vec<Machine>> {
    let Some(first) = variants.first() else { return Vec::new() };
    let measure = first.kernel.measure();
    let mut members = vec![Vec::new(); problem.classes];
    problem.labels.iter().enumerate().for_each(|(row, &label)| members[label as usize].push(row));

    let threads = rayon::current_num_threads();
    let pairs: Vec<_> = pairs(problem.classes).collect();
    let largest = |size: fn(usize, usize) -> usize| {
        pairs.iter().map(|&(a, b)| size(members[a].len(), members[b].len())).max().unwrap_or(0)
    };
    let own: usize = members.iter().map(|rows| rows.len().pow(2)).sum();
    let tables = size_of::<f32>() * (own + threads.min(pairs.len()) * largest(|a, b| 2 * a * b));
    let has_tables =
        problem.matrix.entries_per_row() >= TABLE_ENTRIES && tables <= problem.memory / 4 * 3;
    let cache_bytes = (problem.memory - if has_tables { tables } else { 0 }) / threads;

    let class = |rows: Vec<usize>| {
        let targets = Targets::new(problem.matrix.clone(), rows.clone());
        let own = has_tables.then(|| table(problem.matrix, &rows, &targets, measure));
        Class { rows, targets, own }
    };
    let classes: Vec<Class> = members.into_par_iter().map(class).collect();
    let batches = batches(variants, threads.div_ceil(pairs.len().max(1)));
    let mut models = vec![Vec::with_capacity(pairs.len()); variants.len()];
    // In waves, so that no more tables exist than were allowed for.
    for wave in
        pairs.chunks(if has_tables && tables * 8 > problem.memory { threads } else { usize::MAX })
    {
        let solve = |&(a, b): &(usize, usize)| {
            let pair = Pair::new(problem, measure, [a, b], [&classes[a], &classes[b]]);
            batches
                .par_iter()
                .flat_map_iter(|batch| pair.solve(batch, cache_bytes))
                .collect::<Vec<_>>()
        };
        for (variant, machine) in
            wave.par_iter().with_max_len(1).flat_map_iter(solve).collect::<Vec<_>>()
        {
            models[variant].push(machine);
        }
    }
    models
}

/// Numbered variants that have one kernel and take turns with one cache.
type Batch<'a> = Vec<(usize, &'a Variant)>;

/// A batch per kernel, or more where that gives fewer than `wanted`.
fn batches(variants: &[Variant], wanted: usize) -> Vec<Batch<'_>> {
    let mut by_kernel: Vec<Batch> = Vec::new();
    for (number, variant) in variants.iter().enumerate() {
        match by_kernel.iter_mut().find(|batch| batch[0].1.kernel == variant.kernel) {
            Some(batch) => batch.push((number, variant)),
            None => by_kernel.push(vec![(number, variant)]),
        }
    }
    let parts = wanted.div_ceil(by_kernel.len());
    by_kernel
        .iter()
        .flat_map(|batch| batch.chunks(batch.len().div_ceil(parts)).map(<[_]>::to_vec))
        .collect()
}

struct Class {
    rows: Vec<usize>,
    targets: Targets,
    /// The measures of its rows with each other.
    own: Option<Vec<f32>>,
}

/// The measure of each of `rows` with each target.
fn table(matrix: &Matrix, rows: &[usize], targets: &Targets, measure: Measure) -> Vec<f32> {
    const RUN: usize = 96;
    let mut table = vec![0.0; rows.len() * targets.stride()];
    let runs = table.par_chunks_mut(RUN * targets.stride()).zip(rows.par_chunks(RUN));
    runs.for_each_init(Aligned::default, |buffer, (out, rows)| {
        targets.measure(measure, &matrix.read(rows.iter().copied(), buffer), out);
    });
    table
}

/// The rows of two classes, those of the first class first.
struct Pair<'a> {
    problem: Problem<'a>,
    measure: Measure,
    labels: [usize; 2],
    classes: [&'a Class; 2],
    rows: Vec<usize>,
    /// The measures of each class's rows with the other's.
    across: Option<[Vec<f32>; 2]>,
    /// Each row's measure with itself.
    diagonal: Vec<f32>,
}

impl<'a> Pair<'a> {
    fn new(
        problem: Problem<'a>,
        measure: Measure,
        labels: [usize; 2],
        classes: [&'a Class; 2],
    ) -> Self {
        let [a, b] = classes;
        let across = a.own.as_ref().map(|_| {
            let there = table(problem.matrix, &a.rows, &b.targets, measure);
            let mut back = vec![0.0; b.rows.len() * a.targets.stride()];
            let rows: Vec<_> =
                there.chunks(b.targets.stride()).map(|row| &row[..b.rows.len()]).collect();
            transpose(&rows, &mut back, a.targets.stride());
            [there, back]
        });
        let rows = [&a.rows[..], &b.rows].concat();
        let diagonal = match measure {
            Measure::SquaredDistance => vec![0.0; rows.len()],
            Measure::Product => [a.targets.squared_norms(), b.targets.squared_norms()].concat(),
        };
        Self { problem, measure, labels, classes, rows, across, diagonal }
    }

    /// Writes row `i`'s measure with every row.
    fn measures(&self, i: usize, out: &mut [f32]) {
        let first = self.classes[0].rows.len();
        let (side, place) = if i < first { (0, i) } else { (1, i - first) };
        for (other, out) in <[_; 2]>::from(out.split_at_mut(first)).into_iter().enumerate() {
            let Class { targets, own, .. } = self.classes[other];
            let table = if other == side {
                own.as_ref()
            } else {
                self.across.as_ref().map(|both| &both[side])
            };
            if let Some(table) = table {
                out.copy_from_slice(&table[place * targets.stride()..][..out.len()]);
            } else {
                let (mut padded, mut buffer) = (vec![0.0; targets.stride()], Aligned::default());
                let row = self.problem.matrix.read(self.rows[i]..self.rows[i] + 1, &mut buffer);
                targets.measure(self.measure, &row, &mut padded);
                out.copy_from_slice(&padded[..out.len()]);
            }
        }
    }

    fn solve(&self, batch: &Batch, cache_bytes: usize) -> Vec<(usize, Machine)> {
        let kernel = batch[0].1.kernel;
        let mut fill = |i: usize, out: &mut [f32]| {
            self.measures(i, out);
            kernel.apply(out);
        };
        let mut cache = RowCache::new(self.rows.len(), cache_bytes, &mut fill);
        let mut diagonal = self.diagonal.clone();
        kernel.apply(&mut diagonal);
        let solve = |&(number, variant): &(usize, &Variant)| {
            let limit = |&row: &usize| {
                let label = self.problem.labels[row] as usize;
                let cost =
                    variant.cost * self.problem.row_weights.map_or(1.0, |weights| weights[row]);
                if label == self.labels[0] { cost } else { -cost }
            };
            let limits: Vec<f64> = self.rows.iter().map(limit).collect();
            let solution =
                smo::solve(&mut cache, &diagonal, &limits, variant.tolerance, variant.max_steps);
            let all = self.rows.iter().map(|&row| row as u32).zip(solution.coefficients);
            let support = all.filter(|&(_, coefficient)| coefficient != 0.0).collect();
            (number, Machine { support, bias: solution.bias, converged: solution.converged })
        };
        batch.iter().map(solve).collect()
    }
}
