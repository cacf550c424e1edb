//! Applies a scaling where rows are loaded anyway, or to their sums, so no scaled copy is made.
//!
//! ```text
//! scale -> learner      becomes      learner, given the raw columns and their scalers
//! scale -> sum          becomes      sum of the raw columns -> rescale
//! ```
//!
//! It must not cross anything nonlinear, so it only fires where the scaled column itself is read.
//! The second form lets `fold-stats` fire, because raw columns are the same in every fold.

use std::collections::HashMap;

use super::{Rooted, Rule, adjusted};
use crate::graph::Graph;
use crate::plan::{Kind, NodeId};

pub(super) fn apply(rooted: &mut Rooted) {
    let mut lists = HashMap::new();
    rooted.rewrite(|graph, _, id| {
        let properties = graph[id].properties();
        match (graph[id].node.kind, properties.rescaled_by) {
            (Kind::Sum { .. }, Some(rescale)) => rescale_the_sum(graph, id, rescale),
            _ if properties.takes_affine => scale_on_loading(graph, id, &mut lists),
            _ => id,
        }
    });
}

fn scale_on_loading(graph: &mut Graph, id: NodeId, lists: &mut HashMap<NodeId, NodeId>) -> NodeId {
    let mut reader = graph[id].clone();
    for input in &mut reader.node.inputs {
        if graph[*input].node.kind != Kind::List {
            continue;
        }
        *input = *lists.entry(*input).or_insert_with(|| {
            let mut list = graph[*input].clone();
            for column in &mut list.node.inputs {
                if let Some((raw, scaler)) = unscaled(graph, *column) {
                    let rows = graph[raw].node.rows.unwrap_or(raw);
                    let mut scaled = graph[raw].alias(Kind::Scaled, list.owner, rows, raw);
                    scaled.node.states.push(scaler);
                    *column = graph.add(scaled);
                }
            }
            graph.add(list)
        });
    }
    if reader.node.inputs == graph[id].node.inputs {
        id
    } else {
        graph.add(reader.by_rule(Rule::Affine))
    }
}

fn rescale_the_sum(graph: &mut Graph, id: NodeId, rescale: &str) -> NodeId {
    let mut sum = graph[id].clone().by_rule(Rule::Affine);
    let mut list = graph[sum.node.inputs[0]].clone();
    let (mut places, mut scalers) = (Vec::new(), Vec::new());
    for (place, column) in list.node.inputs.iter_mut().enumerate() {
        if let Some((raw, scaler)) = unscaled(graph, *column) {
            *column = raw;
            places.push(place);
            scalers.push(scaler);
        }
    }
    if places.is_empty() {
        return id;
    }
    sum.node.inputs[0] = graph.add(list);
    let states = [vec![graph.add(sum.clone())], scalers].concat();
    graph.add(adjusted(&sum, (rescale, "scale the sums"), states, places).by_rule(Rule::Affine))
}

/// For a scaled column: the column before scaling, over the same rows, and its scaler.
fn unscaled(graph: &mut Graph, column: NodeId) -> Option<(NodeId, NodeId)> {
    let (rows, owner) = (graph[column].node.rows?, graph[column].owner);
    let mut made = &graph[column];
    while matches!(made.node.kind, Kind::Carry(_))
        && graph[made.node.rows?].node.kind == Kind::Filter
    {
        made = &graph[made.node.inputs[0]];
    }
    if !made.properties().is_affine {
        return None;
    }
    let (raw, scaler) = (made.node.inputs[0], made.node.states[0]);
    Some((graph.carry(raw, rows, owner), scaler))
}
