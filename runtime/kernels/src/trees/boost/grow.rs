//! Grows one tree, always splitting the leaf that gains most.

use std::ops::Range;

use super::Settings;
use super::histogram::Layout;
use super::loss::{Pair, Units, gradient, hessian};
use super::split::{Search, Side, Split};
use crate::trees::bins::Column;
use crate::trees::model::{Rule, Tree};
use crate::trees::partition::Partition;

pub struct Leaf {
    node: usize,
    depth: usize,
    /// Where its rows lie: those that the tree learns from, and those left out of the bag.
    spans: [Range<usize>; 2],
    total: Pair,
    lambda: f64,
    slots: Vec<u32>,
    /// Kept for as long as the leaf has a split to make.
    histogram: Vec<Pair>,
    split: Option<Split>,
}

pub struct Grower<'a> {
    /// The gradients to learn from, by row.
    pub pairs: Vec<Pair>,
    layout: &'a Layout<'a>,
    settings: &'a Settings,
    units: Units,
    tree: Tree,
    rows: Vec<u32>,
    partition: Partition<u32>,
    spare_histograms: Vec<Vec<Pair>>,
}

impl<'a> Grower<'a> {
    pub fn new(layout: &'a Layout, settings: &'a Settings, rows: usize) -> Self {
        Self {
            pairs: vec![0; rows],
            layout,
            settings,
            units: Units { gradient: 1.0, hessian: 1.0 },
            tree: Tree::new(),
            rows: vec![0; rows],
            partition: Partition::new(rows),
            spare_histograms: Vec::new(),
        }
    }

    /// Learns from the first `bagged` rows of `order`.
    pub fn grow(
        &mut self,
        order: &[u32],
        bagged: usize,
        slots: Vec<u32>,
        units: Units,
    ) -> Vec<Leaf> {
        self.units = units;
        self.rows.copy_from_slice(order);
        let left_out: Pair = order[bagged..].iter().map(|&row| self.pairs[row as usize]).sum();
        let mut root = Leaf {
            node: 0,
            depth: 0,
            spans: [0..bagged, bagged..order.len()],
            total: self.pairs.iter().sum::<Pair>() - left_out,
            lambda: self.settings.lambda,
            slots,
            histogram: Vec::new(),
            split: None,
        };
        root.histogram = self.histogram(&root);
        self.search(&mut root);
        let mut leaves = vec![root];
        while leaves.len() < self.settings.leaves {
            let gains = leaves.iter().enumerate().rev();
            let gains = gains.filter_map(|(at, leaf)| Some((at, leaf.split.as_ref()?.gain)));
            let Some((at, _)) = gains.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            let is_last = leaves.len() + 1 == self.settings.leaves;
            let children = self.divide(leaves.swap_remove(at), is_last);
            leaves.extend(children.into_iter().flatten());
        }
        leaves
    }

    /// Sets the leaves' values and adds them to `scores`, in which 1 stands for `scale`.
    pub fn finish(
        &mut self,
        leaves: Vec<Leaf>,
        output: u32,
        scale: f64,
        scores: &mut [f32],
    ) -> Tree {
        let (units, is_stump) = (self.units, leaves.len() == 1);
        for mut leaf in leaves {
            let curvature = f64::from(hessian(leaf.total)) * units.hessian + leaf.lambda;
            let step = -gradient(leaf.total) * units.gradient / curvature;
            let value = if is_stump { 0.0 } else { self.settings.learning_rate * step };
            self.tree.set_values(leaf.node, [(output, value * scale)]);
            for span in leaf.spans.clone() {
                self.rows[span].iter().for_each(|&row| scores[row as usize] += value as f32);
            }
            self.release(&mut leaf);
        }
        self.tree.scale_gains((units.gradient * scale).powi(2) / units.hessian);
        std::mem::replace(&mut self.tree, Tree::new())
    }

    fn divide(&mut self, mut parent: Leaf, is_last: bool) -> Option<[Leaf; 2]> {
        let split = parent.split.take()?;
        let column = self.layout.slots[split.slot].column;
        let (rule, goes_left) = rule(column, &split.side);
        let node = self.tree.split(parent.node, column.feature, rule, split.gain);
        let [bag, out] = parent.spans.clone().map(|span| {
            let left = self.partition.by_set(&mut self.rows[span.clone()], column, &goes_left);
            [span.start..span.start + left, span.start + left..span.end]
        });
        let mut children = [0, 1].map(|side| Leaf {
            node: node + side,
            depth: parent.depth + 1,
            spans: [bag[side].clone(), out[side].clone()],
            total: [split.left, parent.total - split.left][side],
            lambda: split.lambda,
            slots: Vec::new(),
            histogram: Vec::new(),
            split: None,
        });
        children.sort_by_key(|child| child.spans[0].len());
        let [small, large] = &mut children;
        if is_last || !self.may_split(large) {
            self.release(&mut parent);
            return Some(children);
        }
        small.histogram = self.histogram(small);
        large.histogram = parent.histogram;
        large.histogram.iter_mut().zip(&small.histogram).for_each(|(cell, part)| *cell -= part);
        (small.slots, large.slots) = (parent.slots.clone(), parent.slots);
        if self.layout.cells > 1 << 14 {
            rayon::join(|| self.search(small), || self.search(large));
        } else {
            self.search(small);
            self.search(large);
        }
        children.iter_mut().filter(|child| child.split.is_none()).for_each(|c| self.release(c));
        Some(children)
    }

    fn may_split(&self, leaf: &Leaf) -> bool {
        let least_rows = self.settings.least_rows.max(1);
        leaf.depth < self.settings.depth && leaf.spans[0].len() / 2 >= least_rows
    }

    fn search(&self, leaf: &mut Leaf) {
        if self.may_split(leaf) {
            let Settings { lambda, least_rows, .. } = *self.settings;
            let search =
                Search::new(leaf.total, leaf.spans[0].len(), self.units, lambda, least_rows);
            leaf.split = search.best(self.layout, &mut leaf.histogram, &mut leaf.slots);
        }
    }

    fn histogram(&mut self, leaf: &Leaf) -> Vec<Pair> {
        let mut cells = self.spare_histograms.pop().unwrap_or_else(|| vec![0; self.layout.cells]);
        self.layout.sum(&self.rows[leaf.spans[0].clone()], &self.pairs, &mut cells);
        cells
    }

    fn release(&mut self, leaf: &mut Leaf) {
        if !leaf.histogram.is_empty() {
            self.spare_histograms.push(std::mem::take(&mut leaf.histogram));
        }
    }
}

/// The rule over values, and the set of codes that go left.
fn rule(column: &Column, side: &Side) -> (Rule, Vec<u32>) {
    let null = usize::from(column.null());
    match *side {
        Side::UpTo { code, nulls } => (
            Rule::UpTo { threshold: column.threshold(code, code + 1), nulls },
            bit_set((0..=code.into()).chain(nulls.then_some(null)), null),
        ),
        Side::Among(ref codes) => {
            let codes = codes.iter().map(|&code| usize::from(code));
            let categories = codes.clone().map(|code| column.ranges[code][0] as usize);
            let past = categories.clone().max().unwrap_or(0) + 32;
            (Rule::Among(bit_set(categories, past)), bit_set(codes, null))
        }
    }
}

/// It has room for the numbers up to and with `last`.
fn bit_set(members: impl Iterator<Item = usize>, last: usize) -> Vec<u32> {
    let mut set = vec![0; last / 32 + 1];
    members.for_each(|member| set[member / 32] |= 1 << (member % 32));
    set
}
