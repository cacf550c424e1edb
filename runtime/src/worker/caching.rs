//! Where tasks meet the cache.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::ArrayRef;
use itertools::Itertools;
use rayon::prelude::*;
use sheaf_compiler::plan::Kind;
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::Registry;
use sheaf_steps::operator::{Error, Note, Result, State};

use super::{Run, Worker, lock};
use crate::cache::{Keeper, Remark, Slot};
use crate::exec::Done;
use crate::stage::{Errand, Stage, Table, Task};
use crate::store::Store;
use crate::{Config, Outcome};

pub enum Caching {
    Off,
    Here(Box<Keeper>),
    /// The cache is a client's, which reads this worker's reports.
    Afar,
}

type Made = Vec<Result<ArrayRef>>;

impl Worker {
    /// A worker for as much of a plan as the cache does not hold. A plan that was compiled without
    /// keys does not use the cache.
    pub fn resume(
        plan: Plan,
        registry: &Registry,
        store: Arc<dyn Store>,
        config: Config,
    ) -> Result<Self> {
        if plan.nodes.iter().all(|node| node.key.is_none()) {
            return Self::new(plan, registry, store, config);
        }
        let audiences = plan.audiences();
        let (keeper, rest) = Keeper::resume(plan, &*store, config)?;
        let caching = Caching::Here(Box::new(keeper));
        Ok(Self { audiences, caching, ..Self::new(rest, registry, store, config)? })
    }

    pub fn for_client(self, is_cached: bool) -> Self {
        Self { caching: if is_cached { Caching::Afar } else { Caching::Off }, ..self }
    }

    pub fn keeper(&self) -> Option<&Keeper> {
        if let Caching::Here(keeper) = &self.caching { Some(keeper) } else { None }
    }

    /// Keeps what a cluster made of a job. A local task has seen to that itself.
    pub fn keep_remote(&self, stage: &Stage, partitions: &[&[Errand]], done: &[Done]) {
        let is_remote = done.iter().any(|done| done.by.is_some());
        if let Some(keeper) = self.keeper().filter(|_| is_remote) {
            let each = partitions.par_iter().zip(done);
            each.for_each(|(tasks, done)| keeper.keep_remote((stage, &*self.store), tasks, done));
        }
    }

    pub fn conclude(&self, outcome: Outcome) -> Outcome {
        match self.keeper() {
            Some(keeper) => keeper.conclude(outcome),
            None => outcome,
        }
    }
}

impl Run {
    pub(super) fn remark(&self, remark: Remark) {
        match &self.worker.caching {
            Caching::Off => {}
            Caching::Here(keeper) => keeper.hear(remark),
            Caching::Afar => lock(&self.remarks).push(remark),
        }
    }

    pub(super) fn noted(&self, nodes: Vec<NodeId>, fold: usize, note: &Note) {
        match note.clone() {
            Note::Count(text, count) => self.remark(Remark::Noted { nodes, fold, text, count }),
            _ => nodes.into_iter().for_each(|id| self.remark(Remark::Spoiled(id))),
        }
    }

    pub(super) fn queried(&self, id: NodeId, states: &[Vec<Result<State>>], error: Option<&Error>) {
        if states.iter().flatten().any(Result::is_err) {
            self.remark(Remark::Spoiled(id));
        }
        // Recalled states are counted in this split's folds, and a split that failed has none.
        if let Some(error) = error.filter(|_| self.stage.tables.contains_key(&id)) {
            self.worker.stop(self.failure(id, error.clone()));
        }
    }

    /// One slot of each node: from the cache, or else from `make`, which is given those that are left.
    pub(super) fn recalling(
        &self,
        nodes: &[NodeId],
        slot: Slot,
        make: impl FnOnce(&[NodeId]) -> Made,
    ) -> Made {
        let Some(found) = self.worker.keeper().and_then(|keeper| keeper.recall(nodes, slot)) else {
            return make(nodes);
        };
        let left = found.iter().positions(Option::is_none).map(|at| nodes[at]).collect_vec();
        let mut made = if left.is_empty() { Vec::new() } else { make(&left) }.into_iter();
        found.into_iter().filter_map(|found| found.map(Ok).or_else(|| made.next())).collect()
    }

    /// The same for one call over one block. Only a map's columns are kept, and only if it is slow.
    pub(super) fn recalling_columns(
        &self,
        nodes: &[NodeId],
        (fold, place, rows): (usize, (usize, usize), usize),
        make: impl FnOnce(&[NodeId]) -> Made,
    ) -> Made {
        // A piece that this plan's scan skips stands as a block of no rows.
        let is_map = self.plan()[nodes[0]].kind == Kind::Map && rows > 0;
        let Some(keeper) = self.worker.keeper().filter(|_| is_map) else { return make(nodes) };
        let slot = Slot::Block { fold, place };
        self.recalling(nodes, slot, |nodes| {
            let (start, made) = (Instant::now(), make(nodes));
            let columns =
                nodes.iter().zip(&made).filter_map(|(id, c)| Some((*id, c.as_ref().ok()?)));
            keeper.keep_columns((nodes[0], columns), slot, start.elapsed());
            made
        })
    }

    /// Keeps what a task has made, or gives what a client needs to know to do so.
    pub(super) fn finished(
        &self,
        task: &Task,
        table: Option<&Table>,
        start: Instant,
    ) -> Vec<Remark> {
        if let Some(keeper) = self.worker.keeper().filter(|_| self.check_not_stopped().is_ok()) {
            let place = (&*self.stage, &*self.worker.store);
            keeper.keep(place, (self.stage.job, task), table, start.elapsed());
        }
        std::mem::take(&mut lock(&self.remarks))
    }
}
