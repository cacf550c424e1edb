//! Grows one tree, depth first.

use super::criterion::{Criterion, weight};
use super::search::{Search, Table};
use super::{Settings, median};
use crate::random::Random;
use crate::trees::Target;
use crate::trees::model::{Rule, Tree};
use crate::trees::partition::{Partition, Row};

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub row: u32,
    pub weight: u32,
    /// Its class's place among the node's classes; or its number in the node's fixed point, times
    /// its weight unless the criterion is absolute error.
    pub label: u64,
}

impl Sample {
    #[inline(always)]
    pub fn tally(&self) -> u64 {
        u64::from(self.weight) << 32 | 1
    }
}

impl Row for Sample {
    #[inline(always)]
    fn row(&self) -> usize {
        self.row as usize
    }
}

/// What the search needs to know of the node in hand.
pub struct Node {
    pub criterion: Criterion,
    pub least_rows: u32,
    /// The cells of all its samples.
    pub totals: Vec<u64>,
}

pub struct Grower<'a> {
    table: &'a Table<'a>,
    target: Target<'a>,
    settings: &'a Settings,
    node: Node,
    /// What the node would predict, by output.
    values: Vec<(u32, f64)>,
    /// What a merit of 1 stands for.
    unit: f64,
    /// By class: its place in the node plus 1, or 0 between nodes.
    places: Vec<u32>,
}

impl<'a> Grower<'a> {
    pub fn new(table: &'a Table, target: Target<'a>, settings: &'a Settings) -> Self {
        let least_rows = settings.least_rows.clamp(1, u32::MAX as usize) as u32;
        let node = Node { criterion: settings.criterion, least_rows, totals: Vec::new() };
        Self { table, target, settings, node, values: Vec::new(), unit: 1.0, places: Vec::new() }
    }

    pub fn grow(mut self, mut samples: Vec<Sample>, deepest: usize, random: &Random) -> Tree {
        let (table, settings) = (self.table, self.settings);
        let mut search = Search::new(table, settings.features);
        let mut partition = Partition::new(table.bins.rows);
        let mut tree = Tree::new();
        let mut pending = vec![(0, 0, 0..samples.len(), random.clone())];
        while let Some((node, depth, span, random)) = pending.pop() {
            let samples = &mut samples[span.clone()];
            let mixed = self.summarize(samples);
            let open =
                mixed && depth < deepest && samples.len() / 2 >= self.node.least_rows as usize;
            let found = if open { search.best(&self.node, samples, &random) } else { None };
            tree.set_values(node, self.values.iter().copied());
            let Some((column, boundary)) = found else { continue };

            let gain = ((boundary.merit - self.own_merit(samples)) * self.unit).max(0.0);
            let (last, nulls) = (boundary.left, boundary.nulls_left);
            let rule = Rule::UpTo { threshold: column.threshold(last, boundary.right), nulls };
            let left = tree.split(node, column.feature, rule, gain);
            let also = if nulls { column.null() } else { last };
            let goes_left = move |code| (code <= last) | (code == also);
            let middle = span.start + partition.by_code(samples, column, goes_left);
            pending.push((left + 1, depth + 1, middle..span.end, random.keyed(1)));
            pending.push((left, depth + 1, span.start..middle, random.keyed(0)));
        }
        tree
    }

    fn own_merit(&self, samples: &[Sample]) -> f64 {
        match self.node.criterion {
            Criterion::AbsoluteError => {
                -(median::prefix_errors(samples.iter()).pop().unwrap_or(0) as f64)
            }
            criterion => criterion.judge(self.node.totals.iter().copied()).1,
        }
    }

    /// Sets the node's totals and values and the samples' labels. Says whether their targets differ.
    fn summarize(&mut self, samples: &mut [Sample]) -> bool {
        self.node.totals.clear();
        self.values.clear();
        match self.target {
            Target::Numbers(numbers) => return self.summarize_numbers(samples, numbers),
            Target::Classes { classes: 2, .. } => {
                let (mut all, mut second) = (0, 0);
                for sample in &*samples {
                    all += sample.tally();
                    second += sample.tally() & sample.label.wrapping_neg();
                }
                self.node.totals.extend([all - second, second]);
                self.values.extend([(0, 0.0), (1, 0.0)]);
            }
            // Classes are numbered afresh, because a deep node has few and each costs a cell.
            Target::Classes { labels, classes } => {
                self.places.resize(classes, 0);
                for sample in samples {
                    let class = labels[sample.row()];
                    let place = &mut self.places[class as usize];
                    if *place == 0 {
                        self.values.push((class, 0.0));
                        self.node.totals.push(0);
                        *place = self.values.len() as u32;
                    }
                    sample.label = u64::from(*place - 1);
                    self.node.totals[sample.label as usize] += sample.tally();
                }
                self.values.iter().for_each(|&(class, _)| self.places[class as usize] = 0);
            }
        }
        let whole = weight(self.node.totals.iter().sum()) as f64;
        for ((_, share), &tally) in self.values.iter_mut().zip(&self.node.totals) {
            *share = weight(tally) as f64 / whole;
        }
        self.values.retain(|(_, share)| *share > 0.0);
        self.values.len() > 1
    }

    /// Each node has its own fixed point, so the targets' precision does not fall with depth.
    fn summarize_numbers(&mut self, samples: &mut [Sample], numbers: &[f64]) -> bool {
        let first = numbers[samples[0].row()];
        let (mut tally, mut sum, mut reach) = (0, 0.0, 0.0);
        for sample in &*samples {
            let offset = numbers[sample.row()] - first;
            tally += sample.tally();
            sum += f64::from(sample.weight) * offset;
            reach = if offset.abs() > reach { offset.abs() } else { reach };
        }
        let (criterion, whole) = (self.node.criterion, weight(tally) as f64);
        let value = match criterion {
            Criterion::AbsoluteError => median::median(samples, numbers),
            _ => first + sum / whole,
        };
        self.values.push((0, value));
        if reach == 0.0 {
            return false;
        }
        let (centre, reach) = match criterion {
            Criterion::Poisson => (0.0, first + reach),
            _ => (value, 2.0 * reach),
        };
        let factor = (1u64 << 60) as f64 / whole / reach;
        let mut sum = 0u64;
        for sample in samples {
            let fixed = ((numbers[sample.row()] - centre) * factor) as i64;
            let times = if criterion == Criterion::AbsoluteError { 1 } else { sample.weight };
            sample.label = fixed.wrapping_mul(times.into()) as u64;
            sum = sum.wrapping_add(sample.label);
        }
        self.node.totals.extend([tally, sum]);
        self.unit = factor.powi(if criterion == Criterion::SquaredError { -2 } else { -1 });
        true
    }
}
