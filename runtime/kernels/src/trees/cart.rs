//! Decision trees that grow until they are pure, alone or as a random forest.
//!
//! A node's draws are keyed by its tree and its path from the root, and nothing that it decides
//! depends on the limit on depth. So a shallow tree is the top of a deep one.

mod criterion;
mod grow;
mod histogram;
mod median;
mod search;

use rayon::prelude::*;

use super::{Cut, Link, Model, Target, Training};
use crate::random::Random;
pub use criterion::Criterion;
use grow::{Grower, Sample};
use search::Table;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// It must suit the target.
    pub criterion: Criterion,
    pub least_rows: usize,
    /// How many features each node draws.
    pub features: usize,
}

/// One tree over all rows of [`Bins::fine`](super::Bins::fine).
pub fn tree(
    training: Training,
    settings: &Settings,
    depth: usize,
    random: &Random,
) -> Model<'static> {
    // Weights become integers that sum to under 2^31. None that is positive becomes zero.
    let factor = training.weights.map_or(1.0, |_| f64::from(1u32 << 30) / training.total_weight());
    let weight = |row| (training.weight(row) * factor).ceil() as u32;
    let table = Table::new(training.bins);
    let samples = samples(training.target, (0..training.bins.rows).map(weight));
    let mut model = empty(training);
    model.push(Grower::new(&table, training.target, settings).grow(samples, depth, random));
    model
}

/// Trees over bootstrap samples of [`Bins::fine`](super::Bins::fine), in which a row's weight is
/// its chance of being drawn. Each tree is as deep as the cuts that take it need.
pub fn forest(
    training: Training,
    settings: &Settings,
    cuts: &[Cut],
    random: &Random,
) -> Model<'static> {
    let (table, rows) = (Table::new(training.bins), training.bins.rows);
    let lottery = training.weights.map(Lottery::new);
    let grow = |tree: usize| {
        let depth = cuts.iter().filter(|cut| cut.rounds > tree).map(|cut| cut.depth).max();
        let random = random.keyed(tree as u64);
        let (mut draws, mut counts) = (random.keyed(0), vec![0u32; rows]);
        for _ in 0..rows {
            let row = match &lottery {
                Some(lottery) => lottery.draw(&mut draws),
                None => draws.below(rows),
            };
            counts[row] += 1;
        }
        let samples = samples(training.target, counts.into_iter());
        Grower::new(&table, training.target, settings).grow(
            samples,
            depth.unwrap_or(0),
            &random.keyed(1),
        )
    };
    let mut model = empty(training);
    let trees = cuts.iter().map(|cut| cut.rounds).max().unwrap_or(0);
    // A growing tree takes twice the room of a stored one, so only a wave of them is kept.
    let wave = 16 * rayon::current_num_threads();
    for first in (0..trees).step_by(wave) {
        let grown = (first..trees.min(first + wave)).into_par_iter().with_max_len(1).map(grow);
        grown.collect::<Vec<_>>().into_iter().for_each(|tree| model.push(tree));
    }
    model
}

fn empty(training: Training) -> Model<'static> {
    let outputs = match training.target {
        Target::Classes { classes, .. } => classes,
        Target::Numbers(_) => 1,
    };
    Model::empty(Link::Mean, &training.bins.widths, vec![0.0; outputs])
}

/// The rows that have a weight.
fn samples(target: Target, weights: impl ExactSizeIterator<Item = u32>) -> Vec<Sample> {
    let (mut samples, mut kept) = (vec![Sample::default(); weights.len()], 0);
    for (row, weight) in weights.enumerate() {
        let label = match target {
            Target::Classes { labels, .. } => labels[row].into(),
            Target::Numbers(_) => 0,
        };
        samples[kept] = Sample { row: row as u32, weight, label };
        kept += usize::from(weight > 0);
    }
    samples.truncate(kept);
    samples
}

/// Draws rows in proportion to their weights, in constant expected time.
struct Lottery {
    /// The share of the weight up to and with each row.
    ends: Vec<f64>,
    /// For each of as many equal parts of `[0, 1)` as there are rows, the row that it starts in.
    starts: Vec<u32>,
}

impl Lottery {
    fn new(weights: &[f64]) -> Self {
        let mut sum = 0.0;
        let mut ends = weights.to_vec();
        for end in &mut ends {
            sum += *end;
            *end = sum;
        }
        ends.iter_mut().for_each(|end| *end /= sum);
        let start = |part| ends.partition_point(|&end| end <= part as f64 / ends.len() as f64);
        Self { starts: (0..ends.len()).map(|part| start(part) as u32).collect(), ends }
    }

    fn draw(&self, random: &mut Random) -> usize {
        let point = random.fraction();
        let part = ((point * self.ends.len() as f64) as usize).min(self.ends.len() - 1);
        let mut row = self.starts[part] as usize;
        while self.ends[row] <= point {
            row += 1;
        }
        row
    }
}
