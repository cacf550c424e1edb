//! Chooses the rows that runs start from.

use std::ops::Range;

use rayon::prelude::*;

use super::assign::piece_rows;
use super::per_row::{PerRow, windows};
use super::{Centres, Init, Least, Rows, Source, Variant};
use crate::distance::CANCELLED;
use crate::product::{Panels, multiply};
use crate::random::Random;
use crate::simd::{Aligned, LINE};

/// A row per cluster for each (variant, start).
pub fn choose<S: Source>(
    rows: &Rows<S>,
    starts: &[(&Variant, usize)],
    random: &Random,
) -> Result<Vec<Vec<usize>>, S::Error> {
    // Greedy k-means++ tries more candidates for more clusters. Among variants that try equally many,
    // the centres for fewer clusters are the first of those for more.
    let key = |&(variant, start): &(&Variant, usize)| {
        (2 + (variant.clusters as f64).ln() as usize, start)
    };
    let mut seedings: Vec<Seeding> = Vec::new();
    for start in starts.iter().filter(|(variant, _)| variant.init == Init::PlusPlus) {
        match seedings.iter_mut().find(|seeding| seeding.key == key(start)) {
            Some(seeding) => seeding.wanted = seeding.wanted.max(start.0.clusters),
            None => seedings.push(Seeding {
                key: key(start),
                wanted: start.0.clusters,
                random: random.keyed(start.1 as u64),
                chosen: Vec::new(),
                closest: PerRow::new(rows.source, rows.count, 1, f32::INFINITY),
                distances: PerRow::new(rows.source, rows.count, key(start).0, 0.0),
            }),
        }
    }
    while seedings.iter().any(Seeding::is_active) {
        add_centres(rows, seedings.iter_mut().filter(|seeding| seeding.is_active()).collect())?;
    }
    let rows_of = |start: &(&Variant, usize)| {
        let Variant { clusters, init, .. } = *start.0;
        match init {
            Init::First => rows.firsts[..clusters].to_vec(),
            Init::Random => at_random(rows, clusters, random.keyed(start.1 as u64)),
            Init::PlusPlus => {
                let own = seedings.iter().filter(|seeding| seeding.key == key(start));
                own.flat_map(|seeding| seeding.chosen[..clusters].to_vec()).collect()
            }
        }
    };
    Ok(starts.iter().map(rows_of).collect())
}

/// Distinct rows, each drawn with a chance that follows its weight.
fn at_random(rows: &Rows<impl Source>, count: usize, mut random: Random) -> Vec<usize> {
    let mut waits = Least::new(count);
    for window in windows(rows.count) {
        let weights = rows.weights(window.clone());
        for (at, row) in window.enumerate() {
            waits.offer(-(1.0 - random.fraction()).ln() / weights.of(at), row);
        }
    }
    let mut chosen = waits.rows();
    chosen.sort_unstable();
    chosen
}

struct Seeding {
    /// The candidates tried for each centre, and the number of the start.
    key: (usize, usize),
    wanted: usize,
    random: Random,
    chosen: Vec<usize>,
    /// Each row's squared distance to the nearest chosen row.
    closest: PerRow<f32>,
    /// And to each candidate.
    distances: PerRow<f32>,
}

impl Seeding {
    fn is_active(&self) -> bool {
        self.chosen.len() < self.wanted
    }

    /// Adds the chances of a window's rows to `total`, and tells `visit` each row and its running sum.
    fn add_chances(
        &self,
        rows: &Rows<impl Source>,
        (window, mut total): (Range<usize>, f64),
        mut visit: impl FnMut(usize, f64),
    ) -> f64 {
        let (weights, is_first) = (rows.weights(window.clone()), self.chosen.is_empty());
        for (at, &distance) in self.closest.get(window.clone()).iter().enumerate() {
            total += weights.of(at) * if is_first { 1.0 } else { f64::from(distance) };
            visit(window.start + at, total);
        }
        total
    }

    /// Draws rows with chances that follow their weights times their squared distances.
    fn draw(&mut self, rows: &Rows<impl Source>) -> Vec<usize> {
        let (mut starts, mut total) = (Vec::new(), 0.0);
        for window in windows(rows.count) {
            starts.push((window.clone(), total));
            total = self.add_chances(rows, (window, total), |_, _| {});
        }
        let count = if self.chosen.is_empty() { 1 } else { self.key.0 };
        let points: Vec<f64> = (0..count).map(|_| self.random.fraction() * total).collect();
        let row_at = |point: f64| {
            let window = starts.partition_point(|(_, before)| *before <= point).max(1) - 1;
            let mut passed = starts[window].0.start;
            self.add_chances(rows, starts[window].clone(), |row, sum| {
                passed = if sum <= point { row + 1 } else { passed };
            });
            passed.min(rows.count - 1)
        };
        points.into_iter().map(row_at).collect()
    }

    /// Takes the candidate that leaves the least inertia.
    fn take_best(&mut self, rows: &Rows<impl Source>, candidates: &[usize]) {
        let (mut inertias, width) = (vec![0.0; candidates.len()], self.key.0);
        for window in windows(rows.count) {
            let (weights, closest) =
                (rows.weights(window.clone()), self.closest.get(window.clone()));
            let distances = self.distances.get(window);
            for (at, (distances, &closest)) in distances.chunks(width).zip(&*closest).enumerate() {
                for (inertia, distance) in inertias.iter_mut().zip(distances) {
                    *inertia += weights.of(at) * f64::from(distance.min(closest));
                }
            }
        }
        let best =
            (0..candidates.len()).min_by(|&a, &b| inertias[a].total_cmp(&inertias[b])).unwrap_or(0);
        for window in windows(rows.count) {
            let (distances, mut closest) =
                (self.distances.get(window.clone()), self.closest.edit(window));
            for (closest, distances) in closest.iter_mut().zip(distances.chunks(width)) {
                *closest = closest.min(distances[best]);
            }
        }
        self.chosen.push(candidates[best]);
    }
}

/// Adds a centre to each seeding, with one product for the candidates of all.
fn add_centres<S: Source>(rows: &Rows<S>, mut seedings: Vec<&mut Seeding>) -> Result<(), S::Error> {
    let drawn: Vec<_> = seedings.par_iter_mut().map(|seeding| seeding.draw(rows)).collect();
    let all = drawn.concat();
    let candidates = Centres::new(rows.fetch(&all)?, all.len(), rows.dense_width);
    let vectors: Vec<_> = (0..all.len() as u32).map(|c| candidates.centre(c)).collect();
    let panels = &Panels::new(&vectors);
    let candidate_norms: Vec<f32> = all.iter().map(|&row| rows.norms.of(row)).collect();
    rows.pass(|matrix, part| {
        let (size, norms) = (piece_rows(matrix), rows.norms.get(part.clone()));
        let mut distances: Vec<_> =
            seedings.iter_mut().map(|own| (own.key.0, own.distances.edit(part.clone()))).collect();
        let mut pieces: Vec<_> = norms.chunks(size).map(|norms| (norms, Vec::new())).collect();
        for (width, distances) in &mut distances {
            let parts = distances.chunks_mut(size * *width);
            pieces.iter_mut().zip(parts).for_each(|(piece, part)| piece.1.push(part));
        }
        let buffers = <(Aligned, Aligned)>::default;
        pieces.into_par_iter().enumerate().for_each_init(
            buffers,
            |(buffer, products), (p, (norms, parts))| {
                let piece = matrix.read(p * size..p * size + norms.len(), buffer);
                multiply(&piece, panels, 0..panels.count(), products);
                let mut before = 0;
                for (part, own) in parts.into_iter().zip(&drawn) {
                    let (count, width) = (own.len(), part.len() / norms.len());
                    for (i, out) in part.chunks_exact_mut(width).enumerate() {
                        for (c, out) in (before..before + count).zip(out) {
                            let both = norms[i] + candidate_norms[c];
                            *out = both - 2.0 * products[i * panels.count() * LINE + c];
                            if *out < CANCELLED * both {
                                *out = candidates.squared_distance(&piece[i], c as u32);
                            }
                        }
                    }
                    before += count;
                }
            },
        );
    })?;
    seedings.into_par_iter().zip(&drawn).for_each(|(seeding, own)| seeding.take_best(rows, own));
    Ok(())
}
