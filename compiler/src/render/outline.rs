//! Folds sibling units into stacks, so that what is shown grows with the pipeline, not the sweep.

use std::collections::HashSet;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};

use super::words::{self, common_label, counted, number};
use crate::diagnostic::printable;
use crate::plan::{JobId, NodeId, Output, Plan, Stats, Unit, UnitId, UnitKind};

pub struct Outline<'a> {
    pub plan: &'a Plan,
    /// In order of job, and each after its inputs.
    pub stacks: Vec<Stack<'a>>,
    /// For each unit, its place in `stacks`.
    places: Vec<usize>,
    /// For each node, the unit that runs it.
    runners: Vec<Option<UnitId>>,
}

/// One unit, or several that are shown as one.
pub struct Stack<'a> {
    plan: &'a Plan,
    pub units: Vec<&'a Unit>,
    /// The job that it is shown under: its units' first, unless an input is shown later.
    pub job: JobId,
}

/// For each unit, the number of its stack. Numbers are given out in order from 0.
type Folding = Vec<usize>;

impl<'a> Outline<'a> {
    pub fn new(plan: &'a Plan, expand: bool) -> Self {
        let folding = if expand { (0..plan.units.len()).collect() } else { fold(plan) };
        let graph = stack_graph(plan, &folding);
        let mut stacks: Vec<Stack> = (0..graph.node_count())
            .map(|_| Stack { plan, units: Vec::new(), job: JobId(usize::MAX) })
            .collect();
        let mut runners = vec![None; plan.nodes.len()];
        for unit in &plan.units {
            let stack = &mut stacks[folding[unit.id.0]];
            stack.units.push(unit);
            stack.job = stack.job.min(unit.job);
            unit.nodes().for_each(|node| runners[node.0] = Some(unit.id));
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
        let in_turn =
            stacks.into_iter().zip(turns).sorted_by_key(|(stack, turn)| (stack.job, *turn));
        let stacks: Vec<Stack> = in_turn.map(|(stack, _)| stack).collect();
        let mut places = vec![0; plan.units.len()];
        for (place, stack) in stacks.iter().enumerate() {
            stack.units.iter().for_each(|unit| places[unit.id.0] = place);
        }
        Self { plan, stacks, places, runners }
    }

    /// The places of the stacks that a stack reads.
    pub fn inputs(&self, stack: &Stack) -> Vec<usize> {
        let inputs = stack.units.iter().flat_map(|unit| &unit.inputs);
        inputs.map(|input| self.places[input.0]).sorted().dedup().collect()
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
}

/// Takes the finest folding that is small enough to be read.
fn fold(plan: &Plan) -> Folding {
    const AT_A_GLANCE: usize = 20;
    // With few variants it is the pipeline that is long, and its steps are worth their room.
    let most = if plan.variants > 100 { 38 } else { 80 };
    let fits = |folding: &Folding, most: usize| {
        count(folding) <= most && toposort(&stack_graph(plan, folding), None).is_ok()
    };
    // A label that no parameter shaped is the user's text, and is kept if there is room.
    let worded = number_by(plan, |unit, _| {
        (operator(plan, unit), unit.params.is_empty().then_some(&unit.label))
    });
    let plain = number_by(plan, |unit, _| operator(plan, unit));
    for operators in [worded, plain].iter().filter(|operators| count(operators) <= most) {
        let siblings = number_by(plan, |unit, inputs| (operators[unit.id.0], inputs));
        if count(&siblings) <= AT_A_GLANCE {
            return siblings;
        }
        if let Some(folding) =
            [by_use(plan, operators), siblings].into_iter().find(|f| fits(f, most))
        {
            return folding;
        }
    }
    by_depth(plan)
}

fn count(folding: &Folding) -> usize {
    folding.iter().max().map_or(0, |last| last + 1)
}

/// Chains that have once parted have no more siblings. This joins the first uses of an operator in
/// all of them, the second uses, and so on.
fn by_use(plan: &Plan, operators: &Folding) -> Folding {
    let count = count(operators);
    let mut uses: Vec<Vec<u32>> = Vec::new();
    number_by(plan, |unit, _| {
        let mut so_far = vec![0; count];
        for input in &unit.inputs {
            so_far.iter_mut().zip(&uses[input.0]).for_each(|(n, other)| *n = *other.max(n));
        }
        let operator = operators[unit.id.0];
        so_far[operator] += 1;
        let key = (operator, so_far[operator]);
        uses.push(so_far);
        key
    })
}

/// The last resort: a stack for each link of the longest chain.
fn by_depth(plan: &Plan) -> Folding {
    let mut depths: Vec<usize> = Vec::new();
    number_by(plan, |unit, _| {
        depths.push(unit.inputs.iter().map(|input| depths[input.0] + 1).max().unwrap_or(0));
        depths[unit.id.0]
    })
}

/// Gives equal keys one number. `key` gets each unit in turn, with its inputs' numbers.
fn number_by<'a, K: Hash + Eq>(
    plan: &'a Plan,
    mut key: impl FnMut(&'a Unit, Vec<usize>) -> K,
) -> Folding {
    let (mut keys, mut folding) = (IndexSet::new(), Folding::new());
    for unit in &plan.units {
        let inputs = unit.inputs.iter().map(|input| folding[input.0]).sorted().dedup().collect();
        folding.push(keys.insert_full(key(unit, inputs)).0);
    }
    folding
}

fn operator<'a>(plan: &'a Plan, unit: &'a Unit) -> (UnitKind, &'a str, Option<&'a str>) {
    let operator = unit.nodes().next().and_then(|node| plan[node].operator.as_ref());
    (unit.kind, &unit.step, operator.map(|operator| operator.name.as_str()))
}

fn stack_graph(plan: &Plan, folding: &Folding) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    for _ in 0..count(folding) {
        graph.add_node(());
    }
    let edges = plan.units.iter().flat_map(|unit| {
        unit.inputs.iter().map(|input| (folding[input.0] as u32, folding[unit.id.0] as u32))
    });
    graph.extend_with_edges(edges.unique());
    graph
}

/// What is said of a stack. Users' text comes out printable.
impl Stack<'_> {
    pub fn id(&self) -> UnitId {
        self.units[0].id
    }

    pub fn kind(&self) -> String {
        self.units.iter().map(|unit| unit.kind).unique().map(words::unit_kind).join("/")
    }

    pub fn step(&self) -> String {
        common_label(self.units.iter().map(|unit| unit.step.as_str()))
    }

    /// Empty if it would only repeat the step.
    pub fn label(&self) -> String {
        let label = common_label(self.units.iter().map(|unit| unit.label.as_str()));
        if label == self.step() { String::new() } else { label }
    }

    pub fn params(&self) -> Vec<String> {
        self.units.iter().flat_map(|unit| &unit.params).unique().map(|p| printable(p)).collect()
    }

    /// The swept parameters that it reads: variants that differ in them part here.
    pub fn axes(&self) -> Vec<String> {
        let params = self.units.iter().flat_map(|unit| &unit.params).unique();
        params.filter(|param| self.plan.axes.contains(param)).map(|p| printable(p)).collect()
    }

    pub fn rules(&self) -> Vec<&'static str> {
        self.units.iter().flat_map(|unit| &unit.rules).map(|rule| rule.name()).unique().collect()
    }

    pub fn loops(&self) -> bool {
        self.units.iter().any(|unit| unit.loops)
    }

    /// How many units it would be if every variant and fold ran alone.
    pub fn copies(&self) -> usize {
        self.units.iter().map(|unit| self.plan.copies(unit)).sum()
    }

    /// `20 variants, 2 results, per fold`, or `20 units of 1 variant`.
    pub fn service(&self) -> String {
        let mut service = self.span(|unit| unit.variants, "variant");
        if self.units.len() > 1 {
            service = format!("{} of {service}", counted(self.units.len(), "unit"));
        }
        if self.units.iter().any(|unit| unit.width > 1) {
            service += &format!(", {}", self.span(|unit| unit.width, "result"));
        }
        if self.plan.folds > 1 && self.units.iter().any(|unit| unit.per_fold) {
            service += ", per fold";
        }
        service
    }

    fn span(&self, count: fn(&Unit) -> usize, noun: &str) -> String {
        let counts = self.units.iter().map(|unit| count(unit));
        match counts.minmax().into_option().unwrap_or_default() {
            (least, most) if least == most => counted(most, noun),
            (least, most) => format!("{} to {}", number(least), counted(most, noun)),
        }
    }

    /// What its shuffles chose: of several choices, the dearest.
    pub fn choice(&self) -> Option<String> {
        let choices = || self.units.iter().filter_map(|unit| unit.choice.as_ref());
        let dearest = choices().max_by(|a, b| a.estimates.chosen.total_cmp(&b.estimates.chosen))?;
        let which = match choices().all_equal() {
            _ if self.units.len() == 1 => "",
            true => "each ",
            false => "up to ",
        };
        Some(format!("{which}{}", words::choice(dearest)))
    }

    /// What was measured, over all its units.
    pub fn stats(&self) -> Option<Stats> {
        self.units.iter().filter_map(|unit| unit.stats.clone()).reduce(|a, b| Stats {
            runs: a.runs + b.runs,
            rows: a.rows + b.rows,
            bytes: a.bytes + b.bytes,
            seconds: a.seconds + b.seconds,
            cached: a.cached && b.cached,
            moved: a.moved.zip(b.moved).map(|(a, b)| a + b),
            workers: &a.workers | &b.workers,
        })
    }
}

/// The name and the kind of the jobs that some stacks are shown under: `job 3` or `20 jobs`.
pub fn job_title(stacks: &[Stack]) -> (String, String) {
    let jobs: IndexMap<JobId, &str> = stacks
        .iter()
        .flat_map(|stack| stack.units.iter().map(|unit| (unit.job, stack.plan)))
        .map(|(job, plan)| (job, words::job_kind(plan.jobs[job.0].kind)))
        .collect();
    let name = match jobs.keys().sorted().collect_vec()[..] {
        [job] => format!("job {}", job.0),
        [first, second] => format!("jobs {}, {}", first.0, second.0),
        _ => counted(jobs.len(), "job"),
    };
    (name, jobs.values().all_equal_value().map_or("mixed", |kind| kind).into())
}
