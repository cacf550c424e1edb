//! The order in which a block's columns are worked out. Variants fan out here, inside one task.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::{JobId, Kind};

use super::{Run, lock};

/// At most about this many variants' columns are alive at once.
const BATCH: usize = 128;

pub struct Program {
    pub steps: Vec<Step>,
}

pub struct Step {
    pub action: Action,
    /// What no later step reads.
    pub frees: Vec<NodeId>,
}

pub enum Action {
    /// A table's rows, or a column that is in the file or in the store.
    Load(NodeId),
    /// A filter, a carry, a list or a scaled column.
    Arrange(NodeId),
    /// A batch of maps, or of partial sums.
    Call(Vec<NodeId>),
}

/// The programs of the job that asked last, by their goals.
#[derive(Default)]
pub struct Cache(Mutex<(Option<JobId>, Programs)>);

type Programs = HashMap<Vec<NodeId>, Arc<OnceLock<Arc<Program>>>>;

impl Run {
    /// A program that leaves the values of `goals`: columns, lists, rows or partial sums.
    pub(super) fn program(&self, goals: &[NodeId]) -> Arc<Program> {
        let mut cache = lock(&self.worker.programs.0);
        if cache.0.replace(self.stage.job) != Some(self.stage.job) {
            cache.1.clear();
        }
        let slot = match cache.1.get(goals) {
            Some(slot) => slot.clone(),
            None => cache.1.entry(goals.to_vec()).or_default().clone(),
        };
        drop(cache);
        slot.get_or_init(|| Arc::new(self.build(goals))).clone()
    }

    fn is_loaded(&self, id: NodeId) -> bool {
        let is_kept = self.worker.facts[id.0].stored_by.is_some_and(|job| job < self.stage.job);
        is_kept || self.plan()[id].kind.is_table() || self.plan().is_in_table(id)
    }

    fn build(&self, goals: &[NodeId]) -> Program {
        // Here a node goes by its place among those that are needed.
        let mut needed: IndexSet<NodeId, RandomState> = goals.iter().copied().sorted().collect();
        let goals = needed.len();
        let (mut all_reads, mut starts) = (Vec::new(), vec![0]);
        let (mut actions, mut calls) = (Vec::new(), Vec::new());
        while let Some(&id) = needed.get_index(actions.len()) {
            let (node, is_loaded) = (&self.plan()[id], self.is_loaded(id));
            if !is_loaded {
                let reads = node.rows.into_iter().chain(node.columns());
                all_reads.extend(reads.map(|input| needed.insert_full(input).0));
                calls.extend(matches!(node.kind, Kind::Map | Kind::Sum { .. }).then_some(id));
            }
            starts.push(all_reads.len());
            actions.push(Some(if is_loaded { Action::Load(id) } else { Action::Arrange(id) }));
        }
        // A batch has the action of its first node, which the others wait for.
        let mut firsts: Vec<usize> = (0..needed.len()).collect();
        for batch in self.batches(calls.into_iter(), BATCH) {
            let places = batch.iter().filter_map(|id| needed.get_index_of(id)).collect_vec();
            places.iter().for_each(|place| firsts[*place] = places[0]);
            actions[places[0]] = Some(Action::Call(batch));
        }

        // Depth first, so that a batch's columns are used up before the next batch's are made.
        let (mut steps, mut last_read) = (Vec::new(), vec![None; needed.len()]);
        let mut open: Vec<(usize, bool)> = (0..goals).rev().map(|at| (firsts[at], false)).collect();
        while let Some((place, is_ready)) = open.pop() {
            let together = match &actions[place] {
                Some(Action::Call(batch)) => &batch[..],
                Some(Action::Load(id) | Action::Arrange(id)) => std::slice::from_ref(id),
                None => continue,
            };
            let places = together.iter().filter_map(|id| needed.get_index_of(id));
            let reads = places.flat_map(|at| &all_reads[starts[at]..starts[at + 1]]);
            if is_ready {
                reads.for_each(|input| last_read[*input] = Some(steps.len()));
                steps
                    .extend(actions[place].take().map(|action| Step { action, frees: Vec::new() }));
            } else {
                open.push((place, true));
                open.extend(reads.rev().map(|input| (firsts[*input], false)));
            }
        }
        for (id, at) in needed.into_iter().zip(last_read).skip(goals) {
            at.inspect(|at| steps[*at].frees.push(id));
        }
        Program { steps }
    }

    /// Groups nodes that one call of their operator can serve. A family is never split.
    pub(super) fn batches(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        size: usize,
    ) -> Vec<Vec<NodeId>> {
        let place = |id: &NodeId| self.worker.facts[id.0].unit;
        let mut sets: IndexMap<_, Vec<Vec<NodeId>>, RandomState> = IndexMap::default();
        for id in nodes.sorted_by_cached_key(|id| (place(id), *id)) {
            let batches = sets.entry((self.unit_of(id), self.plan()[id].batch_key())).or_default();
            match batches.last_mut() {
                Some(last) if last.len() < size || last.last().map(place) == Some(place(&id)) => {
                    last.push(id)
                }
                _ => batches.push(vec![id]),
            }
        }
        sets.into_values().flatten().collect()
    }
}
