//! The half of `columns` that lets a scan skip the pieces in which no variant has a row.
//!
//! ```text
//! scan -> filter[day < 9], filter[day > 50]      becomes      scan[day < 9 or day > 50] -> the same
//! ```
//!
//! It must not fire if anything reads the rows before a filter does: a sum, a query, an output, or
//! a map that could fail, which would then fail or not according to the other variants.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Rooted, Rule};
use crate::graph::{Graph, unite};
use crate::plan::{Kind, NodeId, Within};

pub(super) fn apply(rooted: &mut Rooted) {
    let (live, graph) = (rooted.live(), &rooted.graph);
    // `None` once something is known to need every row.
    let mut needs: HashMap<NodeId, Option<Vec<Vec<Within>>>> =
        live.iter().filter(|id| graph[**id].has_ranges).map(|id| (*id, Some(Vec::new()))).collect();
    let mut need = |rows: Option<NodeId>, ranges: Vec<Within>| match rows
        .and_then(|rows| needs.get_mut(&rows))
    {
        Some(Some(known)) if !ranges.is_empty() => known.push(ranges),
        Some(known) => *known = None,
        None => {}
    };
    for reader in live.iter().map(|id| &graph[*id]) {
        let node = &reader.node;
        match node.kind {
            Kind::Field(_) | Kind::List => {}
            Kind::Map if reader.properties().never_fails => {}
            Kind::Filter => need(node.rows, ranges(graph, node.inputs[0])),
            Kind::Query { .. } => {
                node.inputs.iter().for_each(|l| need(graph[*l].node.rows, Vec::new()))
            }
            _ => need(node.rows, Vec::new()),
        }
    }
    rooted.outputs.iter().for_each(|output| need(graph[output.table].node.rows, Vec::new()));
    for (scan, ranges) in needs.into_iter().filter_map(|(scan, ranges)| Some((scan, ranges?))) {
        rooted.graph[scan].node.needs = ranges.into_iter().unique().collect();
        unite(&mut rooted.graph[scan].rules, &[Rule::Columns]);
    }
}

/// Ranges that all hold wherever a mask is true.
fn ranges(graph: &Graph, mask: NodeId) -> Vec<Within> {
    let mask = &graph[mask];
    let inputs = mask.node.inputs.first().map_or(&[][..], |list| &graph[*list].node.inputs);
    match (mask.bounds, inputs.first().map(|input| graph[*input].node.kind)) {
        _ if mask.properties().conjoins => {
            inputs.iter().flat_map(|part| ranges(graph, *part)).collect()
        }
        (Some((low, high)), Some(Kind::Field(column))) => vec![Within { column, low, high }],
        _ => Vec::new(),
    }
}
