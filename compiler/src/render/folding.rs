//! Folds units into stacks, so that what is shown grows with the pipeline and not with the sweep.

use std::hash::Hash;

use indexmap::IndexSet;
use itertools::Itertools;
use petgraph::algo::is_cyclic_directed;
use petgraph::graph::DiGraph;

use super::sections::{Section, section_of};
use crate::plan::{Plan, Unit, UnitKind};

/// For each unit, the number of its stack. Numbers are given out in order from 0.
pub type Folding = Vec<usize>;

/// The most boxes, outputs included, for a large sweep.
const MOST_BOXES: usize = 40;
/// With few variants it is the pipeline that is long, and its steps are worth their room.
const MOST_BOXES_FOR_FEW: usize = 80;
const FEW_VARIANTS: usize = 100;
const AT_A_GLANCE: usize = 20;
/// More stacks than this in a section will not become few by joining each step's.
const WORTH_JOINING: usize = 100;

/// Takes the finest folding that is small enough to be read.
pub fn fold(plan: &Plan, sections: &[Section]) -> Folding {
    let boxes = if plan.variants > FEW_VARIANTS { MOST_BOXES } else { MOST_BOXES_FOR_FEW };
    let ends = sections.iter().map(|s| s.outputs(plan).unique_by(|o| o.statement).count() + 1);
    let most = boxes - ends.sum::<usize>().min(boxes / 2);
    let is_small = |folding: &Folding| count(folding) <= WORTH_JOINING * sections.len();
    let what = |unit| (section_of(sections, unit), operator(plan, unit));

    // A label that no parameter shaped is the user's text, and is kept if there is room.
    let worded =
        number_by(plan, |unit, _| (what(unit), unit.params.is_empty().then_some(&unit.label)));
    let plain = number_by(plan, |unit, _| what(unit));
    let mut joinable = Vec::new();
    for operators in [worded, plain].into_iter().filter(is_small) {
        let siblings = number_by(plan, |unit, inputs| (operators[unit.id.0], inputs));
        let is_short = count(&siblings) <= AT_A_GLANCE;
        let by_use = (!is_short).then(|| by_use(plan, &operators));
        for folding in by_use.into_iter().chain([siblings]).filter(is_small) {
            if is_cyclic_directed(&stack_graph(plan, &folding)) {
                continue;
            }
            // What follows a decision shares nothing, and a box for each step says enough.
            let is_sequel = |unit: &Unit| sections[section_of(sections, unit)].is_sequel;
            let folding = by_step(plan, &folding, is_sequel);
            if count(&folding) <= most {
                return folding;
            }
            joinable.push(folding);
        }
    }
    let mut joined = joinable.iter().map(|folding| by_step(plan, folding, |_| true));
    joined.find(|folding| count(folding) <= most).unwrap_or_else(|| by_depth(plan, sections, most))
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

/// Joins stacks of one step, where one reads the other and no other step lies between them.
fn by_step(plan: &Plan, folding: &Folding, may_join: impl Fn(&Unit) -> bool) -> Folding {
    let graph = stack_graph(plan, folding);
    let edges = graph.raw_edges().iter().map(|edge| (edge.source().index(), edge.target().index()));
    let firsts = plan.units.iter().unique_by(|unit| folding[unit.id.0]).collect_vec();
    let mut joined: Vec<usize> = (0..firsts.len()).collect();
    for (a, b) in edges.clone() {
        if firsts[a].step != firsts[b].step || !may_join(firsts[a]) {
            continue;
        }
        let tried = joined.iter().map(|own| if *own == joined[b] { joined[a] } else { *own });
        let tried = tried.collect_vec();
        let between = edges.clone().map(|(a, b)| (tried[a] as u32, tried[b] as u32));
        if !is_cyclic_directed(&DiGraph::<(), ()>::from_edges(between.filter(|(a, b)| a != b))) {
            joined = tried;
        }
    }
    number_by(plan, |unit, _| joined[folding[unit.id.0]])
}

/// The last resort: a stack for each link of the longest chain, or for each few links.
fn by_depth(plan: &Plan, sections: &[Section], most: usize) -> Folding {
    let mut depths: Vec<usize> = Vec::new();
    for unit in &plan.units {
        depths.push(unit.inputs.iter().map(|input| depths[input.0] + 1).max().unwrap_or(0));
    }
    let chain = |section: &Section| depths[section.units.clone()].iter().max().map_or(0, |d| d + 1);
    let links = sections.iter().map(chain).sum::<usize>();
    let each = links.div_ceil(most.saturating_sub(sections.len() - 1).max(1));
    number_by(plan, |unit, _| (section_of(sections, unit), depths[unit.id.0] / each))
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

pub fn operator<'a>(plan: &'a Plan, unit: &'a Unit) -> (UnitKind, &'a str, Option<&'a str>) {
    // A shuffle has no operator, and goes by that of the reduce that it feeds.
    let fed = plan.units.get(unit.id.0 + 1).filter(|_| unit.kind == UnitKind::Shuffle);
    let operator = fed.unwrap_or(unit).nodes().next().and_then(|node| plan[node].operator.as_ref());
    (unit.kind, &unit.step, operator.map(|operator| operator.name.as_str()))
}

pub fn stack_graph(plan: &Plan, folding: &Folding) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    for _ in 0..count(folding) {
        graph.add_node(());
    }
    let edges = plan.units.iter().flat_map(|unit| {
        unit.inputs.iter().map(|input| (folding[input.0] as u32, folding[unit.id.0] as u32))
    });
    graph.extend_with_edges(edges.filter(|(from, to)| from != to).unique());
    graph
}
