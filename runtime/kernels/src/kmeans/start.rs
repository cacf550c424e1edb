//! Chooses the rows that runs start from.

use rayon::prelude::*;

use super::assign::piece_rows;
use super::{Centres, Init, Rows, Source, Variant, weight_of};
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
                closest: vec![f32::INFINITY; rows.norms.len()],
            }),
        }
    }
    while seedings.iter().any(Seeding::is_active) {
        add_centres(rows, seedings.iter_mut().filter(|seeding| seeding.is_active()).collect())?;
    }
    let rows_of = |start: &(&Variant, usize)| {
        let Variant { clusters, init, .. } = *start.0;
        match init {
            Init::First => first(rows.positions, clusters),
            Init::Random => at_random(rows, clusters, random.keyed(start.1 as u64)),
            Init::PlusPlus => {
                let own = seedings.iter().filter(|seeding| seeding.key == key(start));
                own.flat_map(|seeding| seeding.chosen[..clusters].to_vec()).collect()
            }
        }
    };
    Ok(starts.iter().map(rows_of).collect())
}

fn first(positions: &[u64], count: usize) -> Vec<usize> {
    let mut rows: Vec<usize> = (0..positions.len()).collect();
    // A stable sort is quick on the runs, already in order, that a split leaves.
    rows.sort_by_key(|&row| positions[row]);
    rows[..count].to_vec()
}

/// Distinct rows, each drawn with a chance that follows its weight.
fn at_random<S>(rows: &Rows<S>, count: usize, mut random: Random) -> Vec<usize> {
    let wait = |row| (-(1.0 - random.fraction()).ln() / weight_of(rows.weights, row), row);
    let mut waits: Vec<(f64, usize)> = (0..rows.norms.len()).map(wait).collect();
    waits.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0));
    let mut chosen: Vec<usize> = waits[..count].iter().map(|&(_, row)| row).collect();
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
    closest: Vec<f32>,
}

impl Seeding {
    fn is_active(&self) -> bool {
        self.chosen.len() < self.wanted
    }

    /// Draws rows with chances that follow their weights times their squared distances.
    fn draw(&mut self, weights: Option<&[f64]>) -> Vec<usize> {
        let (is_first, mut total) = (self.chosen.is_empty(), 0.0);
        let running = self.closest.iter().enumerate().map(|(row, &distance)| {
            total += weight_of(weights, row) * if is_first { 1.0 } else { f64::from(distance) };
            total
        });
        let running: Vec<f64> = running.collect();
        let draw = |_| {
            let point = self.random.fraction() * total;
            running.partition_point(|&sum| sum <= point).min(running.len() - 1)
        };
        (0..if is_first { 1 } else { self.key.0 }).map(draw).collect()
    }

    /// Takes the candidate that leaves the least inertia. `distances` has a number per row and candidate.
    fn take_best(&mut self, candidates: &[usize], distances: &[f32], weights: Option<&[f64]>) {
        let mut inertias = vec![0.0; candidates.len()];
        for (row, distances) in distances.chunks_exact(candidates.len()).enumerate() {
            for (inertia, distance) in inertias.iter_mut().zip(distances) {
                *inertia += weight_of(weights, row) * f64::from(distance.min(self.closest[row]));
            }
        }
        let best =
            (0..candidates.len()).min_by(|&a, &b| inertias[a].total_cmp(&inertias[b])).unwrap_or(0);
        for (closest, distances) in
            self.closest.iter_mut().zip(distances.chunks_exact(candidates.len()))
        {
            *closest = closest.min(distances[best]);
        }
        self.chosen.push(candidates[best]);
    }
}

/// Adds a centre to each seeding, with one product for the candidates of all.
fn add_centres<S: Source>(rows: &Rows<S>, mut seedings: Vec<&mut Seeding>) -> Result<(), S::Error> {
    let weights = rows.weights;
    let drawn: Vec<_> = seedings.par_iter_mut().map(|seeding| seeding.draw(weights)).collect();
    let all = drawn.concat();
    let candidates = Centres::new(rows.fetch(&all)?, all.len(), rows.dense_width);
    let vectors: Vec<_> = (0..all.len() as u32).map(|c| candidates.centre(c)).collect();
    let panels = &Panels::new(&vectors);
    let candidate_norms: Vec<f32> = all.iter().map(|&row| rows.norms[row]).collect();
    let mut distances: Vec<Vec<f32>> =
        drawn.iter().map(|own| vec![0.0; own.len() * rows.norms.len()]).collect();
    rows.pass(|matrix, first, norms| {
        let size = piece_rows(matrix);
        let mut pieces: Vec<_> = norms.chunks(size).map(|norms| (norms, Vec::new())).collect();
        for (distances, own) in distances.iter_mut().zip(&drawn) {
            let parts = distances[first * own.len()..][..norms.len() * own.len()]
                .chunks_mut(size * own.len());
            pieces.iter_mut().zip(parts).for_each(|(piece, part)| piece.1.push(part));
        }
        let buffers = <(Aligned, Aligned)>::default;
        pieces.into_par_iter().enumerate().for_each_init(
            buffers,
            |(buffer, products), (p, (norms, parts))| {
                let piece = matrix.read(p * size..p * size + norms.len(), buffer);
                multiply(&piece, panels, 0..panels.count(), products);
                let mut before = 0;
                for part in parts {
                    let count = part.len() / norms.len();
                    for (i, out) in part.chunks_exact_mut(count).enumerate() {
                        for (c, out) in (before..).zip(out) {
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
    let tried = drawn.par_iter().zip(&distances);
    seedings
        .into_par_iter()
        .zip(tried)
        .for_each(|(seeding, (own, distances))| seeding.take_best(own, distances, weights));
    Ok(())
}
