//! Gradient boosting of trees that grow best leaf first, after LightGBM.
//!
//! Gradients are rounded to integers, so a histogram is exact in any order of summing, and a
//! child's histogram is exactly its parent's less its sibling's.

mod grow;
mod histogram;
mod loss;
mod split;

use rayon::prelude::*;

use super::{Cut, Model, Training};
use crate::random::Random;
use grow::Grower;
use histogram::Layout;
use loss::Loss;

/// Scores are f32s, and so are sums of gradients over many rows.
const LARGEST_STEP: f64 = 1e24;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub rounds: usize,
    pub learning_rate: f64,
    pub leaves: usize,
    pub depth: usize,
    pub least_rows: usize,
    pub lambda: f64,
    /// The share of rows that each round learns from.
    pub row_share: f64,
    /// The share of features that each tree may use.
    pub column_share: f64,
}

/// Fits on [`Bins::coarse`](super::Bins::coarse). Draws are keyed by round, so fewer rounds give
/// a prefix of the model. If the scores diverge, the model ends before the round in which they did.
pub fn fit(training: Training, settings: &Settings, random: &Random) -> Model<'static> {
    let rows = training.bins.rows;
    let layout = Layout::new(training.bins, settings.least_rows);
    let mut loss = Loss::new(training);
    let mut model = Model::empty(loss.link, &training.bins.widths, loss.base.clone());
    let mut scores = loss.first_scores();
    // Classes share a few growers, whose room is the bulk of the memory.
    let classes_each = scores.len().div_ceil(rayon::current_num_threads());
    let growers = scores.chunks(classes_each).map(|_| Grower::new(&layout, settings, rows));
    let mut growers: Vec<Grower> = growers.collect();
    let (mut order, mut bagged) = ((0..rows as u32).collect::<Vec<_>>(), rows);

    for round in 0..settings.rounds {
        let random = random.keyed(round as u64);
        if settings.row_share < 1.0 {
            bagged = draw_bag(&mut order, settings.row_share, random.clone());
        }
        loss.start_round(&scores);
        let shares = scores.par_chunks_mut(classes_each).zip(&mut growers).enumerate();
        let trees = shares.flat_map_iter(|(share, (scores, grower))| {
            let (loss, layout, order, random) = (&loss, &layout, &order, &random);
            scores.iter_mut().zip(share * classes_each..).map(move |(scores, output)| {
                let units = loss.gradients(output, scores, &mut grower.pairs);
                let columns = draw_columns(layout, settings, random.keyed(output as u64));
                let leaves = grower.grow(order, bagged, columns, units);
                grower.finish(leaves, output as u32, loss.scale, scores)
            })
        });
        let known = model.values.len();
        trees.collect::<Vec<_>>().into_iter().for_each(|tree| model.push(tree));
        if !model.values[known..].iter().all(|value| (value / loss.scale).abs() < LARGEST_STEP) {
            return model.cut(Cut { rounds: round, ..Cut::WHOLE });
        }
    }
    model
}

/// Puts the drawn rows first, in order, and gives their number.
fn draw_bag(order: &mut [u32], share: f64, mut random: Random) -> usize {
    let (mut front, mut back) = (0, order.len());
    for row in 0..order.len() as u32 {
        let drawn = random.fraction() < share;
        order[front] = row;
        order[back - 1] = row;
        front += usize::from(drawn);
        back -= usize::from(!drawn);
    }
    order[front..].reverse();
    front
}

fn draw_columns(layout: &Layout, settings: &Settings, mut random: Random) -> Vec<u32> {
    let mut columns: Vec<u32> = (0..layout.slots.len() as u32).collect();
    if settings.column_share < 1.0 {
        random.shuffle(&mut columns);
        columns.truncate(((columns.len() as f64 * settings.column_share).round() as usize).max(1));
        columns.sort_unstable();
    }
    columns
}
