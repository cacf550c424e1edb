//! A fitted ensemble, as flat arrays.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// How the trees' sums become a prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// The mean over the trees: of a number, or of each class's share.
    Mean,
    /// The sum is the prediction.
    Sum,
    /// The sum is the log-odds of the second of two classes.
    Logistic,
    /// A round has a tree per class, and the sums are log-probabilities up to a constant.
    Softmax,
}

/// A smaller model within a larger one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    pub rounds: usize,
    /// A boosted model has values only in its leaves, so its depth must be `usize::MAX`.
    pub depth: usize,
}

impl Cut {
    pub const WHOLE: Self = Self { rounds: usize::MAX, depth: usize::MAX };
}

/// Trees, one after another. The arrays from `lefts` to `value_ends` have an element per node.
#[derive(Clone, Debug, PartialEq)]
pub struct Model<'a> {
    pub link: Link,
    /// How many features each input column holds.
    pub widths: Cow<'a, [u32]>,
    /// What each output's sum starts from.
    pub base: Cow<'a, [f64]>,
    /// Each tree's first node.
    pub roots: Cow<'a, [u32]>,
    /// The left child, which the right child follows. It comes after its parent; a leaf has 0.
    pub lefts: Cow<'a, [u32]>,
    pub features: Cow<'a, [u32]>,
    /// 0 or 1: values up to the threshold go left, and with 1 so do nulls. 2: the threshold is
    /// where the set of categories that go left starts in `categories`.
    pub rules: Cow<'a, [u8]>,
    pub thresholds: Cow<'a, [f64]>,
    /// By how much the split lowered the training loss.
    pub gains: Cow<'a, [f64]>,
    /// Where the node's entries in `outputs` and `values` end.
    pub value_ends: Cow<'a, [u32]>,
    /// A row that ends at a node has each of its values added to that value's output.
    pub outputs: Cow<'a, [u32]>,
    pub values: Cow<'a, [f64]>,
    /// Bit sets of category codes, each led by its length and ending in an empty word.
    pub categories: Cow<'a, [u32]>,
}

pub(super) const NULLS_LEFT: u8 = 1;
pub(super) const CATEGORIES: u8 = 2;

/// Which rows go left.
#[derive(Clone, Debug)]
pub(super) enum Rule {
    UpTo { threshold: f64, nulls: bool },
    Among(Vec<u32>),
}

#[derive(Clone, Debug)]
pub(super) struct Fork {
    pub left: usize,
    pub feature: u32,
    pub rule: Rule,
    pub gain: f64,
}

/// A tree as it grows, with the root first.
pub(super) struct Tree {
    nodes: Vec<(Option<Fork>, std::ops::Range<usize>)>,
    values: Vec<(u32, f64)>,
}

impl Tree {
    pub fn new() -> Self {
        Self { nodes: vec![(None, 0..0)], values: Vec::new() }
    }

    /// Gives the node two children, and returns the left one.
    pub fn split(&mut self, node: usize, feature: u32, rule: Rule, gain: f64) -> usize {
        let left = self.nodes.len();
        self.nodes[node].0 = Some(Fork { left, feature, rule, gain });
        self.nodes.extend([(None, 0..0), (None, 0..0)]);
        left
    }

    pub fn scale_gains(&mut self, factor: f64) {
        self.nodes.iter_mut().filter_map(|node| node.0.as_mut()).for_each(|f| f.gain *= factor);
    }

    pub fn set_values(&mut self, node: usize, values: impl IntoIterator<Item = (u32, f64)>) {
        let start = self.values.len();
        self.values.extend(values);
        self.nodes[node].1 = start..self.values.len();
    }
}

impl Model<'_> {
    pub(super) fn empty(link: Link, widths: &[u32], base: Vec<f64>) -> Model<'static> {
        Model {
            link,
            widths: widths.to_vec().into(),
            base: base.into(),
            roots: Cow::default(),
            lefts: Cow::default(),
            features: Cow::default(),
            rules: Cow::default(),
            thresholds: Cow::default(),
            gains: Cow::default(),
            value_ends: Cow::default(),
            outputs: Cow::default(),
            values: Cow::default(),
            categories: Cow::default(),
        }
    }

    pub(super) fn push(&mut self, tree: Tree) {
        let root = self.lefts.len();
        self.roots.to_mut().push(root as u32);
        for (fork, values) in tree.nodes {
            let fork = fork.map(|fork| Fork { left: root + fork.left, ..fork });
            self.push_node(fork, tree.values[values].iter().copied());
        }
    }

    fn push_node(&mut self, fork: Option<Fork>, values: impl Iterator<Item = (u32, f64)>) {
        let rule = Rule::UpTo { threshold: 0.0, nulls: false };
        let fork = fork.unwrap_or(Fork { left: 0, feature: 0, rule, gain: 0.0 });
        let (rule, threshold) = match fork.rule {
            Rule::UpTo { threshold, nulls } => (u8::from(nulls), threshold),
            Rule::Among(set) => {
                let start = self.categories.len();
                self.categories.to_mut().push(set.len() as u32);
                self.categories.to_mut().extend(set);
                (CATEGORIES, start as f64)
            }
        };
        self.lefts.to_mut().push(fork.left as u32);
        self.features.to_mut().push(fork.feature);
        self.rules.to_mut().push(rule);
        self.thresholds.to_mut().push(threshold);
        self.gains.to_mut().push(fork.gain);
        for (output, value) in values {
            self.outputs.to_mut().push(output);
            self.values.to_mut().push(value);
        }
        self.value_ends.to_mut().push(self.values.len() as u32);
    }

    pub(super) fn trees_per_round(&self) -> usize {
        if self.link == Link::Softmax { self.base.len() } else { 1 }
    }

    pub fn rounds(&self) -> usize {
        self.roots.len() / self.trees_per_round()
    }

    fn nodes_of(&self, tree: usize) -> std::ops::Range<usize> {
        let end = self.roots.get(tree + 1).map_or(self.lefts.len(), |&next| next as usize);
        self.roots[tree] as usize..end
    }

    pub(super) fn left_of(&self, node: usize) -> Option<usize> {
        Some(self.lefts[node] as usize).filter(|&left| left > node)
    }

    pub(super) fn values_of(&self, node: usize) -> impl Iterator<Item = (u32, f64)> {
        let start = node.checked_sub(1).map_or(0, |before| self.value_ends[before]);
        (start as usize..self.value_ends[node] as usize)
            .map(|at| (self.outputs[at], self.values[at]))
    }

    pub(super) fn categories_of(&self, node: usize) -> &[u32] {
        let start = self.thresholds[node] as usize;
        &self.categories[start + 1..][..self.categories[start] as usize]
    }

    /// The first rounds. Each of their arrays is a prefix of this model's.
    pub fn first(&self, rounds: usize) -> Model<'_> {
        let trees = rounds.saturating_mul(self.trees_per_round()).min(self.roots.len());
        let nodes = self.roots.get(trees).map_or(self.lefts.len(), |&next| next as usize);
        let values = self.value_ends[..nodes].last().map_or(0, |&end| end as usize);
        let next_set = self.rules[nodes..].iter().position(|&rule| rule == CATEGORIES);
        let words =
            next_set.map_or(self.categories.len(), |at| self.thresholds[nodes + at] as usize);
        Model {
            link: self.link,
            widths: self.widths[..].into(),
            base: self.base[..].into(),
            roots: self.roots[..trees].into(),
            lefts: self.lefts[..nodes].into(),
            features: self.features[..nodes].into(),
            rules: self.rules[..nodes].into(),
            thresholds: self.thresholds[..nodes].into(),
            gains: self.gains[..nodes].into(),
            value_ends: self.value_ends[..nodes].into(),
            outputs: self.outputs[..values].into(),
            values: self.values[..values].into(),
            categories: self.categories[..words].into(),
        }
    }

    /// The model that a fit with the cut's settings would have given.
    pub fn cut(&self, cut: Cut) -> Model<'static> {
        let mut model = Model::empty(self.link, &self.widths, self.base.to_vec());
        for nodes in (0..self.first(cut.rounds).roots.len()).map(|tree| self.nodes_of(tree)) {
            let root = nodes.start;
            let mut depths = vec![usize::MAX; nodes.len()];
            let mut places = Vec::with_capacity(nodes.len());
            let mut next = model.lefts.len();
            depths[0] = 0;
            for node in nodes.clone() {
                let depth = depths[node - root];
                places.push(next);
                next += usize::from(depth != usize::MAX);
                if let Some(left) = self.left_of(node).filter(|_| depth < cut.depth) {
                    depths[left - root..][..2].fill(depth + 1);
                }
            }
            model.roots.to_mut().push(places[0] as u32);
            for node in nodes.filter(|node| depths[node - root] != usize::MAX) {
                let left = self.left_of(node).filter(|_| depths[node - root] < cut.depth);
                let fork = left.map(|left| self.fork(node, places[left - root]));
                model.push_node(fork, self.values_of(node));
            }
        }
        model
    }

    fn fork(&self, node: usize, left: usize) -> Fork {
        let rule = match self.rules[node] {
            CATEGORIES => Rule::Among(self.categories_of(node).to_vec()),
            rule => Rule::UpTo { threshold: self.thresholds[node], nulls: rule == NULLS_LEFT },
        };
        Fork { left, feature: self.features[node], rule, gain: self.gains[node] }
    }

    /// Features, as an input column and a place in it, and each one's share of the gain. Trees that
    /// are averaged have an equal say. A column as wide as hashed ones are lists only the places
    /// that gain.
    pub fn importances(&self) -> (Vec<(usize, usize)>, Vec<f64>) {
        const WIDEST_IN_FULL: u32 = 1 << 22;
        let mut gains = BTreeMap::<u32, f64>::new();
        for nodes in (0..self.roots.len()).map(|tree| self.nodes_of(tree)) {
            let whole = match self.link {
                Link::Mean => self.gains[nodes.clone()].iter().sum(),
                _ => 1.0,
            };
            for node in nodes.filter(|&node| self.gains[node] > 0.0) {
                *gains.entry(self.features[node]).or_default() += self.gains[node] / whole;
            }
        }
        let whole = gains.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let (mut features, mut shares, mut first) = (Vec::new(), Vec::new(), 0);
        for (input, &width) in self.widths.iter().enumerate() {
            let listed: Vec<u32> = match first..first + width {
                all if width <= WIDEST_IN_FULL => all.collect(),
                all => gains.range(all).map(|(&feature, _)| feature).collect(),
            };
            features.extend(listed.iter().map(|feature| (input, (feature - first) as usize)));
            shares.extend(listed.iter().map(|feature| gains.get(feature).unwrap_or(&0.0) / whole));
            first += width;
        }
        (features, shares)
    }
}
