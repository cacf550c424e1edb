//! One plan for several runs, each of which was lowered alone with its own settings and seed.

use std::collections::HashMap;

use itertools::Itertools;

use crate::Options;
use crate::graph::{Graph, Owner};
use crate::plan::{self, NodeId, Output, Plan, Sweep};
use crate::rules::{self, Rooted};

/// Some of a plan's runs: a bit for each.
pub type Audience = u64;

/// The most runs that one plan serves.
pub const MAX_RUNS: usize = Audience::BITS as usize;

/// The nodes of one run, before the rules.
pub struct Unplanned {
    pub(crate) rooted: Rooted,
    pub(crate) axes: Vec<String>,
    /// See [`Plan::waiting`].
    pub waiting: Vec<usize>,
    /// The paths that this plan or a later one writes.
    pub writes: Vec<String>,
}

impl Unplanned {
    pub fn outputs(&self) -> &[Output] {
        &self.rooted.outputs
    }

    pub fn nodes(&self) -> usize {
        self.rooted.live().len()
    }

    /// The names of the parameters that its nodes read.
    pub fn params(&self) -> Vec<String> {
        let read = self.rooted.live().into_iter().flat_map(|id| &self.rooted.graph[id].params);
        read.unique().map(|name| name.to_string()).collect()
    }

    pub fn plan(self, options: &Options) -> Plan {
        let Self { mut rooted, axes, waiting, .. } = self;
        rules::apply(&mut rooted, &options.disabled);
        Plan { axes, waiting, ..plan::build(rooted, options) }
    }
}

/// Plans at most [`MAX_RUNS`] runs as one. What waits in each is for the caller to keep track of.
pub fn merge(runs: Vec<Unplanned>, options: &Options) -> Plan {
    assert!(runs.len() <= MAX_RUNS);
    let (outputs, sweeps) = (Vec::new(), Vec::new());
    let mut all = Rooted { graph: Graph::keeping_names(), outputs, sweeps };
    let (mut firsts, mut first, mut axes) = (Vec::new(), 0, Vec::new());
    for (index, run) in runs.into_iter().enumerate() {
        let mut new: HashMap<NodeId, NodeId> = HashMap::new();
        for id in run.rooted.live() {
            let mut draft = run.rooted.graph[id].clone();
            draft.node.split = None;
            draft.node.renumber(|other| new[&other]);
            // Its fingerprint only keeps it apart from its twins in its own run.
            if draft.origin.as_ref().is_some_and(|origin| !origin.is_pure) {
                draft.owner = Owner(usize::MAX - index);
            }
            new.insert(id, all.graph.add(draft));
        }
        let moved = |c: &Sweep| Some(Sweep { query: *new.get(&c.query)?, ..c.clone() });
        all.sweeps.extend(run.rooted.sweeps.iter().filter_map(moved));
        let statements = run.outputs().iter().map(|output| output.statement + 1).max();
        for output in run.rooted.outputs {
            let (table, statement) = (new[&output.table], first + output.statement);
            all.outputs.push(Output { table, statement, ..output });
        }
        firsts.push(first);
        first += statements.unwrap_or(1);
        axes.extend(run.axes);
    }
    let axes = axes.into_iter().unique().collect();
    let merged = Unplanned { rooted: all, axes, waiting: Vec::new(), writes: Vec::new() };
    Plan { runs: Runs(firsts), ..merged.plan(options) }
}

/// The first statement of each run that a plan serves. It is empty unless the plan was merged.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Runs(Vec<usize>);

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The run that asks for an output, and its statement there.
    pub fn place(&self, output: &Output) -> Option<(usize, usize)> {
        let run = self.0.iter().rposition(|first| *first <= output.statement)?;
        Some((run, output.statement - self.0[run]))
    }
}

impl Plan {
    /// For each node of a merged plan, the runs that need it.
    pub fn audiences(&self) -> Option<Vec<Audience>> {
        if self.runs.is_empty() {
            return None;
        }
        let mut audiences = vec![0; self.nodes.len()];
        for output in &self.outputs {
            audiences[output.table.0] |= 1 << self.runs.place(output)?.0;
        }
        for (id, node) in self.nodes.iter().enumerate().rev() {
            node.references().for_each(|input| audiences[input.0] |= audiences[id]);
        }
        Some(audiences)
    }
}
