//! Reads and sums the union of the columns that variants need, once.
//!
//! ```text
//! scan(all columns)             becomes      scan(the columns that something reads)
//! sum(a, b), sum(a, c)          becomes      sum(a, b, c) -> slice(a, b), slice(a, c)
//! ```
//!
//! A bad column must fail only the variants that read it, so failures travel column by column. A
//! sum over pairs of columns grows with the square of their number, so lists that have little in
//! common are left apart.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::{Rooted, Rule, adjusted};
use crate::graph::{Graph, unite};
use crate::plan::{Kind, NodeId};

/// How many of the latest unions a list is tried against, which keeps planning linear.
const TRIED: usize = 8;

pub(super) fn apply(rooted: &mut Rooted) {
    slice_sums(rooted);
    super::columns_rows::apply(rooted);
    let live = rooted.live();
    let graph = &mut rooted.graph;
    for &id in &live {
        let is_unread = |other| {
            matches!(graph[other].node.kind, Kind::Field(_)) && live.binary_search(&other).is_err()
        };
        if graph[id].node.kind == Kind::Scan && graph.readers(id).any(is_unread) {
            unite(&mut graph[id].rules, &[Rule::Columns]);
        }
    }
}

#[derive(Default)]
struct Union {
    columns: IndexSet<NodeId>,
    sums: Vec<NodeId>,
}

fn slice_sums(rooted: &mut Rooted) {
    let mut alike: IndexMap<_, Vec<Union>> = IndexMap::new();
    for id in rooted.live() {
        let sum = &rooted.graph[id];
        let (Kind::Sum { .. }, Some(origin)) = (sum.node.kind, &sum.origin) else { continue };
        if origin.properties.sliced_by.is_none() {
            continue;
        }
        let list = sum.node.inputs[0];
        let others: Vec<NodeId> = sum.node.references().filter(|other| *other != list).collect();
        let unions =
            alike.entry((sum.owner, sum.node.kind, origin.fingerprint, others)).or_default();
        let columns = &rooted.graph[list].node.inputs;
        let at = (0..unions.len())
            .rev()
            .take(TRIED)
            .find(|at| pays(&rooted.graph, &unions[*at].columns, columns));
        let at = at.unwrap_or_else(|| {
            unions.push(Union::default());
            unions.len() - 1
        });
        unions[at].columns.extend(columns);
        unions[at].sums.push(id);
    }

    let mut slices = HashMap::new();
    let graph = &mut rooted.graph;
    for union in alike.into_values().flatten().filter(|union| union.sums.len() > 1) {
        let mut whole = graph[union.sums[0]].clone().by_rule(Rule::Columns);
        let mut list = graph[whole.node.inputs[0]].clone();
        list.node.inputs = union.columns.iter().copied().collect();
        whole.node.inputs[0] = graph.add(list);
        whole.params.clear();
        let state = graph.add(whole.clone());
        for id in union.sums {
            let own = &graph[graph[id].node.inputs[0]].node.inputs;
            let places =
                own.iter().filter_map(|column| union.columns.get_index_of(column)).collect();
            let operator = whole.properties().sliced_by.unwrap_or_default();
            let mut slice = adjusted(&whole, (operator, "slice the sums"), vec![state], places);
            slice.params.clone_from(&graph[id].params);
            slice.stands_for = Some(id);
            slices.insert(id, graph.add(slice.by_rule(Rule::Columns)));
        }
    }
    // A sum that reads what another sum learned has new inputs by now, and is left as it is.
    rooted.rewrite(|_, old, id| slices.get(&old).copied().filter(|_| old == id).unwrap_or(id));
}

/// Whether one sum over both sets of columns is cheaper than two.
fn pays(graph: &Graph, union: &IndexSet<NodeId>, columns: &[NodeId]) -> bool {
    // Two more numbers stand for the target, and for what a pass costs in any case.
    let cost = |columns: &mut dyn Iterator<Item = &NodeId>| {
        (columns.map(|column| graph[*column].size).sum::<f64>() + 2.0).powi(2)
    };
    let new = columns.iter().filter(|column| !union.contains(*column));
    cost(&mut union.iter().chain(new)) <= cost(&mut union.iter()) + cost(&mut columns.iter())
}
