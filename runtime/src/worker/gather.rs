//! The task of a gather: one bundle of variants over all the rows of one fold.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use arrow::array::{ArrayRef, NullArray};
use sheaf_compiler::plan::{Kind, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{Error, Keys, Notes, Outputs, Result, Task, bytes_of};

use super::call::Call;
use super::group::{Blocks, Group};
use super::needs::Claim;
use super::{Run, Tally};
use crate::cache::Slot;
use crate::stage::Block;
use crate::store::Holds;

/// A task is measured unless this many times its estimate would fit its share of memory.
const MARGIN: f64 = 16.0;

impl Run {
    pub(super) fn gather(
        &self,
        unit: UnitId,
        families: &[Vec<NodeId>],
        fold: usize,
        parcel: usize,
    ) -> Result<()> {
        let states = families.concat().into_iter().zip(self.gathered(unit, families, fold)?);
        self.leave(Holds::States, (fold, parcel), states.collect())
    }

    pub(super) fn gathered(&self, unit: UnitId, families: &[Vec<NodeId>], fold: usize) -> Outputs {
        let (plan, nodes) = (self.plan(), families.concat());
        let table = plan.table_of(nodes[0]).and_then(|table| self.stage.tables.get(&table));
        let table = table.ok_or_else(|| Error::new("a table is missing"))?;
        let stored: Vec<_> = table.seen(fold, self.over(nodes[0])).collect();
        let shuffle = plan[unit].inputs.first().copied();
        let shuffle = shuffle.filter(|input| plan[*input].kind == UnitKind::Shuffle);
        let are_few =
            MARGIN * self.estimate(families, &stored) < self.worker.config.machine().task_memory;
        let blocks =
            Blocks { run: self, stored, fold, shuffle, are_few, measured: Default::default() };

        Ok(self.recalling(&nodes, Slot::State(fold), |nodes| {
            let (states, start) = self.in_turn(nodes, &blocks);
            let tasks = self.by_inputs(nodes).count();
            let rows = tasks * blocks.stored.iter().map(|block| block.rows).sum::<usize>();
            let bytes = states.iter().flatten().map(bytes_of).sum();
            self.tally(unit, Tally { tasks, ..Tally::since(start, rows, bytes) });
            let moved = self.moved.swap(0, Ordering::Relaxed);
            shuffle.inspect(|id| self.tally(*id, Tally { tasks, moved, ..Tally::default() }));
            states
        }))
    }

    /// Tiny bundles may share a task. This parts them again.
    fn by_inputs<'a>(&self, nodes: &'a [NodeId]) -> impl Iterator<Item = &'a [NodeId]> {
        nodes.chunk_by(|a, b| self.plan()[*a].batch_key() == self.plan()[*b].batch_key())
    }

    fn over(&self, id: NodeId) -> Over {
        if let Kind::Gather(over) = self.plan()[id].kind { over } else { Over::All }
    }

    /// The bytes of the blocks, and those that the compiler expected the task to take.
    fn estimate(&self, families: &[Vec<NodeId>], blocks: &[&Block]) -> f64 {
        let plan = self.plan();
        let classes = self.length(plan[families[0][0]].classes);
        let costs = families.iter().flatten().filter_map(|id| plan[*id].cost);
        let (once, each) = costs.fold((0.0, 0.0), |(once, each), cost| {
            (cost.bytes.max(once), each + cost.bytes_each * cost.lanes(classes))
        });
        blocks.iter().map(|block| block.bytes as f64 + block.rows as f64 * (once + each)).sum()
    }

    /// Fits some nodes once there is memory for them, and says when that was.
    ///
    /// A call that needs more than the limit fails, and so is halved until it fits or is one variant.
    /// One that needs what other tasks hold cannot wait inside the pool, so it is started again.
    fn in_turn(&self, nodes: &[NodeId], blocks: &Blocks) -> (Vec<Result<ArrayRef>>, Instant) {
        let budget = &self.worker.budget;
        let mut bytes = self.worker.config.machine().task_memory as usize;
        loop {
            let claim = match budget.take(bytes) {
                Ok(grant) => Claim::new(grant, budget.limit),
                Err(error) => return (vec![Err(error); nodes.len()], Instant::now()),
            };
            let gather = |call: &Call| {
                let states = self.fit(call, blocks, &claim);
                let unused = || Ok(Arc::new(NullArray::new(0)) as ArrayRef);
                claim.awaited().map_or(states, |_| Ok(vec![unused(); call.members.len()]))
            };
            let (start, fold) = (Instant::now(), blocks.fold);
            let call = |batch| self.call(batch, fold, &|id| self.state(id, fold), &gather);
            let states = rayon::scope(|_| self.by_inputs(nodes).flat_map(call).collect());
            match claim.awaited() {
                Some(more) => bytes = more,
                None => return (states, start),
            }
        }
    }

    fn fit(&self, call: &Call, blocks: &Blocks, claim: &Claim) -> Outputs {
        let rows = Group::new(blocks, call, claim)?;
        let Some(by) = self.plan()[call.first].by else {
            return (call.runner.gather)(call.members, &rows, &call.task);
        };
        // A group with no score in some fold has not failed to be fitted.
        let unsaid = Notes::default();
        let notes = if self.over(call.first) == Over::HeldOut { &unsaid } else { call.task.notes };
        let keys = Keys(self.state(by.keys, blocks.fold)?);
        keys.gather(&call.runner, call.members, &rows, &Task { notes, ..call.task })
    }
}
