//! A plan as it is shown: stacks of units, in sections, with what became of the variants.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graph::NodeIndex;

use super::folding::{fold, stack_graph};
use super::sections::{Section, section_of, sections};
use super::stack::Stack;
use super::words::{counted, decimal, setting};
use crate::diagnostic::printable;
use crate::plan::{JobId, NodeId, Output, Paths, Plan, Standing, Unit, UnitId};

pub struct Outline<'a> {
    pub plan: &'a Plan,
    pub sections: Vec<Section>,
    /// In order of section and job, and each after its inputs.
    pub stacks: Vec<Stack<'a>>,
    /// For each unit, its place in `stacks`.
    places: Vec<usize>,
    runners: Vec<Option<UnitId>>,
    /// Those of tables with a sweep: one variant alone wins nothing.
    standings: Vec<(&'a Standing, Paths)>,
}

impl<'a> Outline<'a> {
    pub fn new(plan: &'a Plan, expand: bool) -> Self {
        let sections = sections(plan);
        let folding = if expand { (0..plan.units.len()).collect() } else { fold(plan, &sections) };
        let graph = stack_graph(plan, &folding);
        let mut stacks: Vec<Stack> = (0..graph.node_count())
            .map(|_| Stack { plan, units: Vec::new(), job: JobId(usize::MAX) })
            .collect();
        for unit in &plan.units {
            let stack = &mut stacks[folding[unit.id.0]];
            stack.units.push(unit);
            let first = plan.units[plan.leg_of(unit.id).units.start].job;
            stack.job = stack.job.min(JobId(unit.job.0.saturating_sub(first.0)));
        }
        // A stack's turn is its first unit's, unless it has to wait for an input.
        let mut turns: Vec<_> = stacks.iter().map(|stack| (stack.units[0].id, 0)).collect();
        for index in toposort(&graph, None).unwrap_or_default() {
            let (job, (id, waits)) = (stacks[index.index()].job, turns[index.index()]);
            for reader in graph.neighbors(index).map(NodeIndex::index) {
                stacks[reader].job = stacks[reader].job.max(job);
                turns[reader] = turns[reader].max((id, waits + 1));
            }
        }
        let in_turn = stacks.into_iter().zip(turns).sorted_by_key(|(stack, turn)| {
            (section_of(&sections, stack.units[0]), stack.job, *turn)
        });
        let stacks: Vec<Stack> = in_turn.map(|(stack, _)| stack).collect();
        let mut places = vec![0; plan.units.len()];
        for (place, stack) in stacks.iter().enumerate() {
            stack.units.iter().for_each(|unit| places[unit.id.0] = place);
        }
        let standings =
            plan.standings.iter().map(|standing| (standing, plan.paths(standing.sweep)));
        let standings = standings.filter(|(_, paths)| paths.places.len() > 1).collect();
        Self { plan, sections, stacks, places, runners: plan.runners(), standings }
    }

    /// The places of a section's stacks.
    pub fn within(&self, section: usize) -> Range<usize> {
        let before = |section: usize| {
            self.stacks
                .partition_point(|stack| section_of(&self.sections, stack.units[0]) < section)
        };
        before(section)..before(section + 1)
    }

    /// The places of the other stacks that a stack reads.
    pub fn inputs(&self, stack: &Stack) -> Vec<usize> {
        let inputs = stack.units.iter().flat_map(|unit| &unit.inputs);
        let places = inputs.map(|input| self.places[input.0]).sorted().dedup();
        places.filter(|place| *place != self.places[stack.id().0]).collect()
    }

    /// The places of the stacks that make an output's columns.
    pub fn sources(&self, output: &Output) -> Vec<usize> {
        let (mut places, mut seen) = (Vec::new(), HashSet::<NodeId>::new());
        let mut open = vec![output.table];
        while let Some(node) = open.pop() {
            match self.runners[node.0] {
                Some(unit) => places.push(self.places[unit.0]),
                None => open.extend(self.plan[node].references().filter(|id| seen.insert(*id))),
            }
        }
        places.into_iter().sorted().dedup().collect()
    }

    pub fn has_winner(&self) -> bool {
        !self.standings.is_empty()
    }

    /// For each table of scores: `alpha = 0.001, method = maxabs: accuracy 0.961`.
    pub fn winners(&self) -> Vec<String> {
        let line = |(standing, _): &(&Standing, Paths)| {
            let mut values =
                standing.values.iter().map(|(axis, value)| format!("{axis} = {}", setting(value)));
            let score = decimal(standing.score);
            printable(&format!("{}: {} {score}", values.join(", "), standing.metric))
        };
        self.standings.iter().map(line).collect()
    }

    /// The table whose winner needs a unit of the stack.
    pub fn won_through(&self, stack: &Stack) -> Option<&Standing> {
        let passes = |(standing, paths): &&(&Standing, Paths)| {
            let path = paths.of(standing.winner);
            path.is_some_and(|path| stack.units.iter().any(|unit| path.contains(&unit.id)))
        };
        self.standings.iter().find(passes).map(|(standing, _)| *standing)
    }

    /// What went wrong in a stack itself, rather than in its inputs.
    pub fn failure(&self, stack: &Stack) -> Option<String> {
        let has_failed = |unit: &Unit| unit.stats.as_ref().is_some_and(|stats| stats.failed);
        stack.units.iter().find(|unit| has_failed(unit))?;
        let is_culprit = |unit: &&UnitId| {
            self.places[unit.0] == self.places[stack.id().0] && has_failed(&self.plan[**unit])
        };
        // An error starts with the name of the step that it arose in.
        let reasons = self.standings.iter().flat_map(|(standing, paths)| {
            standing.failures.iter().filter_map(|(variant, error)| {
                let mut culprits = paths.of(*variant)?.iter().filter(is_culprit);
                culprits
                    .find_map(|unit| error.strip_prefix(&self.plan[*unit].step)?.strip_prefix(": "))
            })
        });
        Some(match reasons.collect_vec()[..] {
            [] => "failed".into(),
            ref all => format!("{} failed: {}", counted(all.len(), "variant"), printable(all[0])),
        })
    }
}
