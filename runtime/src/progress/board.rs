//! Which variants are fitted, and how they have scored so far.

use std::collections::BTreeMap;

use foldhash::HashMap;
use sheaf_compiler::plan::Kind;
use sheaf_compiler::{NodeId, Over, Plan};
use sheaf_steps::scores::{Lead, contests};

#[derive(Clone, Debug)]
pub struct Best {
    pub metric: String,
    /// The mean over the folds that it has been scored in.
    pub score: f64,
    /// How many those are, and how many it will have.
    pub folds: (usize, usize),
}

#[derive(Default)]
pub struct Board {
    leads: Vec<Lead>,
    /// By their scores' nodes.
    variants: HashMap<NodeId, Variant>,
    /// By the last node that each variant learns, which is its model.
    fits: HashMap<NodeId, Fit>,
    all: usize,
    unfitted: usize,
    pub best: Option<Best>,
}

#[derive(Default)]
struct Variant {
    contest: usize,
    /// By fold.
    scores: BTreeMap<usize, f64>,
    folds: usize,
}

#[derive(Default)]
struct Fit {
    scores: Vec<NodeId>,
    folds_done: usize,
}

impl Board {
    /// `None` if the plan scores nothing.
    pub fn of(plan: &Plan) -> Option<Self> {
        let mut last_fit: Vec<Option<NodeId>> = Vec::with_capacity(plan.nodes.len());
        for (at, node) in plan.nodes.iter().enumerate() {
            let learns = matches!(node.kind, Kind::Gather(over) | Kind::Sum { over, .. } if over == Over::Training);
            let before = || node.references().filter_map(|id| last_fit[id.0]).max();
            // What the cache holds has lost its operator, and needs no fit.
            let is_recalled = node.operator.is_none()
                && matches!(node.kind, Kind::Gather(_) | Kind::Sum { .. } | Kind::Derive);
            last_fit.push(if is_recalled {
                None
            } else {
                learns.then_some(NodeId(at)).or_else(before)
            });
        }
        let mut board = Self::default();
        for (contest, found) in contests(plan).into_iter().enumerate() {
            board.leads.push(found.lead);
            board.all += found.scores.len();
            for score in found.scores {
                board.variants.insert(score, Variant { contest, ..Variant::default() });
                if let Some(fit) = last_fit[score.0] {
                    board.fits.entry(fit).or_default().scores.push(score);
                    board.unfitted += 1;
                }
            }
        }
        (board.all > 0).then_some(board)
    }

    pub fn fitted(&self) -> (usize, usize) {
        (self.all - self.unfitted, self.all)
    }

    /// Counts one fold of these nodes. It gives the scores that could now be worked out in that
    /// fold, the most promising first.
    pub fn end_fit<'a>(
        &mut self,
        nodes: impl Iterator<Item = &'a NodeId>,
        folds: usize,
    ) -> Vec<NodeId> {
        let mut scores = Vec::new();
        for id in nodes {
            let Some(fit) = self.fits.get_mut(id) else { continue };
            scores.extend(&fit.scores);
            fit.folds_done += 1;
            if fit.folds_done == folds {
                self.end_job(std::iter::once(*id));
            }
        }
        scores.sort_by(|a, b| self.compare(&self.variants[b], &self.variants[a]));
        scores
    }

    /// Counts these nodes as made in every fold.
    pub fn end_job(&mut self, made: impl Iterator<Item = NodeId>) {
        let fitted = made.filter_map(|id| self.fits.remove(&id));
        self.unfitted -= fitted.map(|fit| fit.scores.len()).sum::<usize>();
    }

    pub fn scores_among(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        nodes.filter(|id| self.variants.contains_key(id)).collect()
    }

    /// Takes in scores, each with its fold and the number of folds. The best is then that of the
    /// last one's contest.
    pub fn post(&mut self, scores: impl Iterator<Item = (NodeId, (usize, usize), f64)>) {
        let mut latest = None;
        for (id, (fold, folds), score) in scores {
            let Some(variant) = self.variants.get_mut(&id) else { continue };
            variant.scores.insert(fold, score);
            (variant.folds, latest) = (folds, Some(variant.contest));
        }
        let rivals = self.variants.values().filter(|variant| Some(variant.contest) == latest);
        if let Some(best) = rivals.max_by(|a, b| self.compare(a, b)) {
            let metric = self.leads[best.contest].name.clone();
            self.best =
                Some(Best { metric, score: best.mean(), folds: (best.scores.len(), best.folds) });
        }
    }

    /// Keeps only the totals, since the next plan numbers its nodes afresh.
    pub fn close(&mut self) {
        (self.variants, self.fits) = Default::default();
    }

    /// The greater is the better. A mean over more folds goes first, as one over fewer may be luck.
    fn compare(&self, a: &Variant, b: &Variant) -> std::cmp::Ordering {
        let merit = |variant: &Variant| match self.leads[variant.contest].higher_is_better {
            true => variant.mean(),
            false => -variant.mean(),
        };
        a.scores.len().cmp(&b.scores.len()).then(merit(a).total_cmp(&merit(b)))
    }
}

impl Variant {
    fn mean(&self) -> f64 {
        self.scores.values().sum::<f64>() / self.scores.len().max(1) as f64
    }
}
