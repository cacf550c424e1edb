//! Calls an operator for a batch of nodes, so that a variant fails alone.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::ArrayRef;
use itertools::Itertools;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::UnitId;
use sheaf_steps::operator::{Error, Member, Notes, Outputs, Result, Runner, Settings, State, Task};

use super::Run;

/// Some nodes of one unit whose states are at hand, ready for their operator.
pub struct Call<'a> {
    pub runner: Runner,
    pub first: NodeId,
    pub members: &'a [Member<'a>],
    /// The columns and lists that make the block, with the `by:` keys last.
    pub inputs: &'a [NodeId],
    pub task: Task<'a>,
}

impl Run {
    pub(super) fn unit_of(&self, id: NodeId) -> UnitId {
        self.worker.facts[id.0].unit.expect("every operator's node is in a unit").0
    }

    pub(super) fn operator(&self, id: NodeId) -> Result<(Runner, &Settings)> {
        let facts = &self.worker.facts[id.0];
        let (Some(runner), Some(op)) = (facts.runner, &self.plan()[id].operator) else {
            return Err(Error::new(format!("node {} has no operator", id.0)));
        };
        let settings = facts.settings.get_or_init(|| (runner.parse)(&op.settings));
        Ok((runner, settings.as_ref().map_err(Error::clone)?))
    }

    pub(super) fn task<'a>(
        &self,
        split: Option<NodeId>,
        fold: usize,
        notes: &'a Notes,
    ) -> Task<'a> {
        let table = split.and_then(|split| self.stage.tables.get(&split));
        let memory = self.worker.config.machine().task_memory as usize;
        Task { group: table.map_or(0, |table| table.folds.id(fold)), memory, notes }
    }

    /// An operator's own failure, with the name of its step.
    pub(super) fn failure(&self, id: NodeId, error: Error) -> Error {
        let failures = usize::from(!error.is_placed());
        self.tally(self.unit_of(id), super::Tally { failures, ..Default::default() });
        let error = error.in_step(&self.plan()[self.unit_of(id)].step);
        if self.worker.config.fail_fast || error.missed().is_some() {
            self.worker.stop(error.clone());
        }
        error
    }

    /// Each node's result. A node whose state failed takes on that failure, and is not run.
    pub(super) fn call(
        &self,
        nodes: &[NodeId],
        fold: usize,
        state: &dyn Fn(NodeId) -> Result<State>,
        operator: &dyn Fn(&Call) -> Outputs,
    ) -> Vec<Result<ArrayRef>> {
        let states = |id: &NodeId| self.plan()[*id].states.iter().map(|id| state(*id)).collect();
        let states: Vec<Result<Vec<State>>> = nodes.iter().map(states).collect();
        let ready = nodes
            .iter()
            .zip(&states)
            .filter_map(|(id, states)| Some((*id, &states.as_ref().ok()?[..])));
        let mut results = self.halving(&ready.collect::<Vec<_>>(), fold, operator).into_iter();
        let mut next = || results.next().unwrap_or_else(|| Err(Error::new("a result is missing")));
        states
            .iter()
            .map(|states| states.as_ref().map_or_else(|e| Err(e.clone()), |_| next()))
            .collect()
    }

    fn halving(
        &self,
        nodes: &[(NodeId, &[State])],
        fold: usize,
        operator: &dyn Fn(&Call) -> Outputs,
    ) -> Vec<Result<ArrayRef>> {
        let Some((first, _)) = nodes.first() else { return Vec::new() };
        let outputs = self.heard(nodes, fold, |nodes, notes| {
            guarded(|| self.attempt(nodes, fold, notes, operator))
        });
        let mixes = self.plan()[*first].operator.as_ref().is_some_and(|op| op.mixes_inputs);
        match outputs {
            Ok(outputs) => {
                outputs.into_iter().map(|o| o.map_err(|e| self.failure(*first, e))).collect()
            }
            // An earlier step's failure is the same for all who read the same inputs.
            Err(error) if nodes.len() == 1 || (error.is_placed() && !mixes) => {
                vec![Err(self.failure(*first, error)); nodes.len()]
            }
            Err(_) => {
                let (left, right) = nodes.split_at(nodes.len() / 2);
                [left, right]
                    .into_iter()
                    .flat_map(|half| self.halving(half, fold, operator))
                    .collect()
            }
        }
    }

    fn attempt(
        &self,
        nodes: &[(NodeId, &[State])],
        fold: usize,
        notes: &Notes,
        operator: &dyn Fn(&Call) -> Outputs,
    ) -> Outputs {
        let (plan, first) = (self.plan(), nodes[0].0);
        let mixes = plan[first].operator.as_ref().is_some_and(|op| op.mixes_inputs);
        let mut inputs = indexmap::IndexSet::<_, foldhash::fast::RandomState>::default();
        let places: Vec<Vec<usize>> = match mixes {
            true => nodes
                .iter()
                .map(|(id, _)| plan[*id].inputs.iter().map(|i| inputs.insert_full(*i).0).collect())
                .collect(),
            false => vec![(0..plan[first].inputs.len()).collect()],
        };
        let mut inputs =
            if mixes { inputs.into_iter().collect() } else { plan[first].inputs.clone() };
        inputs.extend(plan[first].by.and_then(|by| by.ids));

        let member = |((id, states), inputs): (&(NodeId, &[State]), _)| {
            let family = self.worker.facts[id.0].unit.map_or(0, |(_, family)| family);
            Ok::<_, Error>(Member {
                settings: self.operator(*id)?.1,
                states: states.to_vec(),
                inputs,
                family,
            })
        };
        let members: Vec<Member> =
            nodes.iter().zip(places.iter().map(Vec::as_slice).cycle()).map(member).try_collect()?;
        let (runner, task) = (self.operator(first)?.0, self.task(plan[first].split, fold, notes));
        let outputs = operator(&Call { runner, first, members: &members, inputs: &inputs, task })?;
        if outputs.len() != nodes.len() {
            return Err(Error::new(format!(
                "{} results for {} variants",
                outputs.len(),
                nodes.len()
            )));
        }
        Ok(outputs)
    }
}

/// Turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(format!("internal error: {}", text.unwrap_or("a panic"))))
    })
}
