//! The order in which a block's columns are worked out. Variants fan out here, inside one task.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap as NodeMap, HashSet as NodeSet};
use indexmap::IndexMap;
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

type Programs = HashMap<Vec<NodeId>, Arc<Program>>;

impl Run {
    /// A program that leaves the values of `goals`: columns, lists, rows or partial sums.
    pub(super) fn program(&self, goals: &[NodeId]) -> Arc<Program> {
        let mut cache = lock(&self.worker.programs.0);
        if cache.0.replace(self.stage.job) != Some(self.stage.job) {
            cache.1.clear();
        }
        if let Some(program) = cache.1.get(goals) {
            return program.clone();
        }
        let program = Arc::new(self.build(goals));
        cache.1.insert(goals.to_vec(), program.clone());
        program
    }

    fn is_loaded(&self, id: NodeId) -> bool {
        let is_kept = self.worker.facts[id.0].stored_by.is_some_and(|job| job < self.stage.job);
        is_kept || self.plan()[id].kind.is_table() || self.plan().is_in_table(id)
    }

    fn reads(&self, id: NodeId) -> Vec<NodeId> {
        let node = &self.plan()[id];
        if self.is_loaded(id) {
            Vec::new()
        } else {
            node.rows.into_iter().chain(node.columns()).collect()
        }
    }

    fn build(&self, goals: &[NodeId]) -> Program {
        let mut needed: NodeSet<NodeId> = goals.iter().copied().collect();
        let mut open = goals.to_vec();
        while let Some(id) = open.pop() {
            open.extend(self.reads(id).into_iter().filter(|input| needed.insert(*input)));
        }
        let is_call = |id: &NodeId| {
            matches!(self.plan()[*id].kind, Kind::Map | Kind::Sum { .. }) && !self.is_loaded(*id)
        };
        let batches = self.batches(needed.iter().copied().filter(is_call), BATCH);
        let batch_of: NodeMap<NodeId, &Vec<NodeId>> =
            batches.iter().flat_map(|batch| batch.iter().map(move |id| (*id, batch))).collect();

        // Depth first, so that a batch's columns are used up before the next batch's are made.
        let mut steps = Vec::new();
        let mut last_read = NodeMap::default();
        let mut done: NodeSet<NodeId> = NodeSet::default();
        let mut open: Vec<(NodeId, bool)> =
            goals.iter().sorted().rev().map(|id| (*id, false)).collect();
        while let Some((id, is_ready)) = open.pop() {
            if done.contains(&id) {
                continue;
            }
            let together = batch_of.get(&id).map_or(std::slice::from_ref(&id), |batch| batch);
            let reads = together.iter().flat_map(|id| self.reads(*id));
            if !is_ready {
                open.push((id, true));
                open.extend(reads.rev().map(|input| (input, false)));
                continue;
            }
            last_read.extend(reads.map(|input| (input, steps.len())));
            done.extend(together);
            let action = match batch_of.get(&id) {
                Some(batch) => Action::Call(batch.to_vec()),
                None if self.is_loaded(id) => Action::Load(id),
                None => Action::Arrange(id),
            };
            steps.push(Step { action, frees: Vec::new() });
        }
        for goal in goals {
            last_read.remove(goal);
        }
        last_read.into_iter().for_each(|(id, at)| steps[at].frees.push(id));
        Program { steps }
    }

    /// Groups nodes that one call of their operator can serve. A family is never split.
    pub(super) fn batches(
        &self,
        nodes: impl Iterator<Item = NodeId>,
        size: usize,
    ) -> Vec<Vec<NodeId>> {
        let place = |id: &NodeId| self.worker.facts[id.0].unit;
        let mut sets: IndexMap<_, Vec<Vec<NodeId>>> = IndexMap::new();
        for id in nodes.sorted_by_key(|id| (place(id), *id)) {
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
