//! Names each node's results for the cache.
//!
//! A key hashes a node's identity, but is the same whatever else is in the plan: it has no owner, and where
//! a rule has made one sum of several variants' sums, each variant's share has its own sum's key.

use std::fmt::Write;

use super::{Kind, NodeId};
use crate::Options;
use crate::graph::Graph;
use crate::rules::Rule;

/// The key of each of `live`. What is not pure has none, nor has anything that reads it.
pub(super) fn keys(graph: &Graph, live: &[NodeId], options: &Options) -> Vec<Option<u128>> {
    // A cluster's workers may have another kind of CPU than this process.
    let disabled = Rule::ALL.map(|rule| options.disabled.contains(&rule));
    let run = format!("{} {disabled:?} {}", options.seed, options.machine.is_cluster);

    let mut nodes = live.to_vec();
    let own_sums = |nodes: &[NodeId]| {
        nodes.iter().filter_map(|id| graph[*id].stands_for).collect::<Vec<NodeId>>()
    };
    while own_sums(&nodes).iter().any(|id| nodes.binary_search(id).is_err()) {
        nodes = graph.live(&[own_sums(&nodes), nodes].concat());
    }

    let mut keys: Vec<Option<u128>> = vec![None; nodes.last().map_or(0, |id| id.0 + 1)];
    let (mut text, mut bytes) = (String::new(), Vec::new());
    for id in nodes {
        let (draft, node) = (&graph[id], &graph[id].node);
        let mut key = || {
            let kind = match node.kind {
                // `fold-stats` comes after the rule that may need the sum's key.
                Kind::Sum { over, .. } => Kind::Sum { over, per_part: false },
                kind => kind,
            };
            // A note may name a column.
            let (name, by) = (node.name.as_deref().unwrap_or_default(), node.by.is_some());
            let run = if kind == Kind::Scan { run.as_str() } else { "" };
            let lengths = [node.inputs.len(), node.states.len(), usize::from(by), name.len()];
            text.clear();
            write!(text, "{kind:?} {run} {name}").ok()?;
            bytes.clear();
            lengths.iter().for_each(|length| bytes.extend((*length as u32).to_le_bytes()));
            bytes.extend_from_slice(text.as_bytes());
            if let Some(origin) = &draft.origin {
                bytes.extend_from_slice(origin.is_pure.then_some(origin.fingerprint.as_bytes())?);
            }
            for other in node.references() {
                bytes.extend(keys[other.0]?.to_le_bytes());
            }
            Some(u128::from_le_bytes(*blake3::hash(&bytes).as_bytes().first_chunk()?))
        };
        keys[id.0] = draft.stands_for.map_or_else(&mut key, |sum| keys[sum.0]);
    }
    live.iter().map(|id| keys[id.0]).collect()
}
