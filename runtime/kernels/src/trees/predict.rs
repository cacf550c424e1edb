//! Sends a block's rows down each tree together, so a node is read once for all that reach it.

use std::cell::OnceCell;

use hashbrown::HashMap;

use super::input::{Entries, read_dense, transpose};
use super::model::{CATEGORIES, Cut, Link, Model, NULLS_LEFT};
use super::partition::Partition;
use crate::block::{Block, Values};
use crate::vector::softmax;

impl Model<'_> {
    /// For each cut, row after row: the predicted number, or each class's probability.
    pub fn predict(&self, block: &Block, cuts: &[Cut]) -> Vec<Vec<f64>> {
        if block.rows == 0 {
            return vec![Vec::new(); cuts.len()];
        }
        let per_round = self.trees_per_round();
        let rounds_of = |cut: &Cut| cut.rounds.min(self.rounds());
        let mut sums: Vec<Sums> = Vec::new();
        for cut in cuts {
            match sums.iter_mut().find(|sums| sums.depth == cut.depth) {
                Some(sums) => sums.rounds = sums.rounds.max(rounds_of(cut)),
                None => {
                    let by_row = self.base.repeat(block.rows);
                    sums.push(Sums { depth: cut.depth, rounds: rounds_of(cut), by_row });
                }
            }
        }
        let mut walk = Walk::new(self, block);
        let mut results = vec![Vec::new(); cuts.len()];
        for round in 0.. {
            for (cut, result) in cuts.iter().zip(&mut results) {
                if rounds_of(cut) == round
                    && let Some(sums) = sums.iter().find(|sums| sums.depth == cut.depth)
                {
                    *result = self.linked(&sums.by_row, round);
                }
            }
            sums.retain(|sums| sums.rounds > round);
            if sums.is_empty() {
                break;
            }
            for &root in &self.roots[round * per_round..][..per_round] {
                walk.add_tree(root as usize, &mut sums);
            }
        }
        results
    }

    fn linked(&self, sums: &[f64], rounds: usize) -> Vec<f64> {
        let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
        match self.link {
            Link::Mean => sums.iter().map(|sum| sum / rounds as f64).collect(),
            Link::Sum => sums.to_vec(),
            Link::Logistic => {
                sums.iter().map(|&x| logistic(x)).flat_map(|p| [1.0 - p, p]).collect()
            }
            Link::Softmax => {
                let mut all = sums.to_vec();
                all.chunks_exact_mut(self.base.len()).for_each(softmax);
                all
            }
        }
    }
}

/// The running sums of all cuts that have one depth.
struct Sums {
    depth: usize,
    rounds: usize,
    by_row: Vec<f64>,
}

/// An input column, by feature. A dense feature is read when a node first asks for it.
enum Input {
    Dense(Vec<OnceCell<Vec<f64>>>),
    Sparse(HashMap<u32, Entries>),
}

struct Walk<'a> {
    model: &'a Model<'a>,
    block: &'a Block<'a>,
    /// Each input column's first feature.
    firsts: Vec<u32>,
    inputs: Vec<Input>,
    rows: Vec<u32>,
    partition: Partition<u32>,
}

impl<'a> Walk<'a> {
    fn new(model: &'a Model, block: &'a Block) -> Self {
        let firsts = model.widths.iter().scan(0, |end, w| Some(std::mem::replace(end, *end + w)));
        let inputs = block.features.iter().enumerate().map(|(at, input)| match input.values {
            Values::Dense { width, .. } => Input::Dense(vec![OnceCell::new(); width]),
            Values::Sparse { .. } => Input::Sparse(transpose(std::slice::from_ref(block), at)),
        });
        let (firsts, inputs) = (firsts.collect(), inputs.collect());
        Self {
            model,
            block,
            firsts,
            inputs,
            rows: Vec::new(),
            partition: Partition::new(block.rows),
        }
    }

    fn add_tree(&mut self, root: usize, sums: &mut [Sums]) {
        let (model, outputs) = (self.model, self.model.base.len());
        let deepest = sums.iter().map(|sums| sums.depth).max().unwrap_or(0);
        self.rows.clear();
        self.rows.extend(0..self.block.rows as u32);
        let mut pending = vec![(root, 0, 0..self.rows.len())];
        while let Some((node, depth, span)) = pending.pop() {
            let left = model.left_of(node).filter(|_| depth < deepest);
            let ends_here = |limit: usize| limit == depth || limit > depth && left.is_none();
            for sums in sums.iter_mut().filter(|sums| ends_here(sums.depth)) {
                for (output, value) in model.values_of(node) {
                    let column = &mut sums.by_row[output as usize..];
                    for &row in &self.rows[span.clone()] {
                        column[row as usize * outputs] += value;
                    }
                }
            }
            let Some(left) = left else { continue };
            let middle = span.start + self.split(node, span.clone());
            for (child, span) in [(left + 1, middle..span.end), (left, span.start..middle)] {
                if !span.is_empty() {
                    pending.push((child, depth + 1, span));
                }
            }
        }
    }

    fn split(&mut self, node: usize, span: std::ops::Range<usize>) -> usize {
        let (feature, threshold) = (self.model.features[node], self.model.thresholds[node]);
        match self.model.rules[node] {
            CATEGORIES => {
                let set = self.model.categories_of(node);
                self.split_by(feature, span, move |x| {
                    // The sum's low bits are the code, and the bits of a null are past any set.
                    let code = (x + TWO_TO_52).to_bits().wrapping_sub(TWO_TO_52.to_bits());
                    let word = set[(code as usize / 32).min(set.len() - 1)];
                    word >> (code % 32) & 1 == 1
                })
            }
            NULLS_LEFT => self.split_by(feature, span, move |x| x <= threshold || x.is_nan()),
            _ => self.split_by(feature, span, move |x| x <= threshold),
        }
    }

    #[inline(always)]
    fn split_by(
        &mut self,
        feature: u32,
        span: std::ops::Range<usize>,
        goes_left: impl Fn(f64) -> bool,
    ) -> usize {
        let input = self.firsts.partition_point(|&first| first <= feature) - 1;
        let (place, rows) = (feature - self.firsts[input], &mut self.rows[span]);
        match &self.inputs[input] {
            Input::Dense(places) => {
                let values: &[f64] = places[place as usize].get_or_init(|| {
                    let mut values = Vec::new();
                    read_dense(self.block, input, place as usize, &mut values);
                    values
                });
                self.partition.by_row(rows, move |row| goes_left(values[row]))
            }
            Input::Sparse(places) => match places.get(&place) {
                Some(Entries { rows: listed, values }) => self.partition.by_entry(
                    rows,
                    listed,
                    |at| goes_left(values[at]),
                    goes_left(0.0),
                ),
                None if goes_left(0.0) => rows.len(),
                None => 0,
            },
        }
    }
}

const TWO_TO_52: f64 = (1u64 << 52) as f64;
