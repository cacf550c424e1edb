//! Works out some scores ahead of their jobs, from the models that one task has just fitted.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use itertools::Itertools;
use sheaf_compiler::plan::Kind;
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{Result, State};

use super::call::Call;
use super::source::Source;
use super::{Run, lock};
use crate::store::Holds;

type Made = Vec<(NodeId, Result<ArrayRef>)>;

impl Run {
    /// Those of the states that need nothing but the fold's `parcel`, earlier jobs and held-out rows.
    /// It leaves nothing in the store, but the worker must be one that runs no task of the plan.
    pub fn preview(&self, wanted: &[NodeId], fold: usize, parcel: usize) -> Vec<(NodeId, State)> {
        let Ok(fitted) = self
            .open(self.stage.job, Holds::States, (fold, parcel))
            .and_then(|entry| entry.whole())
        else {
            return Vec::new();
        };
        self.assume(fitted.0.iter().map(|(id, state)| (*id, state.clone())).collect(), fold);
        for (_, nodes) in &self.yet_to_make(wanted).into_iter().chunk_by(|id| self.unit_of(*id)) {
            self.assume(self.make(&nodes.collect_vec(), fold), fold);
        }
        let found = wanted.iter().filter_map(|id| Some((*id, self.state(*id, fold).ok()?)));
        let found = found.collect();
        self.worker.forget_states();
        found
    }

    /// The derives and the held-out sums and gathers that lead to these, unit by unit.
    fn yet_to_make(&self, wanted: &[NodeId]) -> Vec<NodeId> {
        let (plan, mut seen, mut open) = (self.plan(), BTreeSet::new(), wanted.to_vec());
        let mut states = Vec::new();
        while let Some(id) = open.pop() {
            let (node, job) = (&plan[id], self.worker.facts[id.0].stored_by);
            if job.is_some_and(|job| self.stage.parcels.contains_key(&job)) || !seen.insert(id) {
                continue;
            }
            match node.kind {
                Kind::Derive
                | Kind::Gather(Over::HeldOut)
                | Kind::Sum { over: Over::HeldOut, .. }
                    if job > Some(self.stage.job) && node.operator.is_some() =>
                {
                    states.push(id)
                }
                Kind::Map | Kind::List | Kind::Scaled | Kind::Filter | Kind::Carry(_) => {}
                _ => continue,
            }
            open.extend(node.references());
        }
        states.sort_by_key(|id| (self.unit_of(*id), *id));
        states
    }

    /// Some states of one unit.
    fn make(&self, nodes: &[NodeId], fold: usize) -> Made {
        let (plan, state) = (self.plan(), |id| self.state(id, fold));
        if let Kind::Sum { .. } = plan[nodes[0]].kind {
            let table = plan.table_of(nodes[0]).and_then(|table| self.stage.tables.get(&table));
            let program = self.program(nodes);
            let partials = |block| {
                let values = self.evaluate(&program, Source::stored(block), fold);
                nodes.iter().map(|id| values.array(*id)).collect_vec()
            };
            let blocks = table.into_iter().flat_map(|table| table.seen(fold, Over::HeldOut));
            let blocks = blocks.map(partials).collect_vec();
            let merge = |(at, id): (usize, &NodeId)| {
                (*id, self.merge(*id, blocks.iter().map(|partials| partials[at].clone())))
            };
            return nodes.iter().enumerate().map(merge).collect();
        }
        let derive = |call: &Call| (call.runner.derive)(call.members, &call.task);
        let made = self.batches(nodes.iter().copied(), usize::MAX).into_iter().map(|batch| {
            let states = match plan[batch[0]].kind {
                Kind::Derive => self.call(&batch, fold, &state, &derive),
                _ => self
                    .gathered(self.unit_of(batch[0]), std::slice::from_ref(&batch), fold)
                    .unwrap_or_default(),
            };
            batch.into_iter().zip(states)
        });
        made.flatten().collect()
    }

    /// Has [`Self::state`] find these, as if their jobs had run.
    fn assume(&self, made: Made, fold: usize) {
        let mut known = lock(&self.worker.states);
        for (id, state) in made {
            if let Some(job) = self.worker.facts[id.0].stored_by {
                Arc::make_mut(known.entry((job, fold)).or_default())
                    .insert(id, state.map(State::new));
            }
        }
    }
}
