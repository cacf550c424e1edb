//! Runs a row-by-row step once, before the split, instead of once per fold.
//!
//! ```text
//! folds -> tokenize -> tfidf      becomes      tokenize -> folds -> tfidf
//! ```
//!
//! It must not cross a step that learns: after `impute`, a row's values depend on its fold. So a
//! node moves only if every column that it reads was carried through the split unchanged, and no
//! state that it reads lies under the split. A hoisted column is stored, so a map that only
//! multiplies its inputs stays where it is, and so does a long sweep of arithmetic on the same
//! numbers.

use super::{Rooted, Rule};
use crate::graph::Graph;
use crate::plan::{Kind, NodeId, Over};

/// Past this many numbers from the same numbers, working them out again is quicker than storing.
const MOST_FROM_NUMBERS: usize = 32;

pub(super) fn apply(rooted: &mut Rooted) {
    rooted.rewrite(|graph, _, id| hoisted(graph, id).unwrap_or(id));
}

fn hoisted(graph: &mut Graph, id: NodeId) -> Option<NodeId> {
    let node = &graph[id].node;
    let split = node.split.filter(|split| node.rows == Some(*split))?;
    let learns_nothing = matches!(
        node.kind,
        Kind::Map | Kind::Sum { over: Over::All, .. } | Kind::Gather(Over::All)
    );
    if !learns_nothing
        || node.by.is_some()
        || graph[id].properties().multiplies
        || is_one_of_many(graph, id)
        || node.all_states().any(|s| graph[s].node.split.is_some())
    {
        return None;
    }
    let mut moved = graph[id].clone().by_rule(Rule::Hoist);
    let (before, owner) = (graph.parent(split)?, moved.owner);
    moved.node.rows = Some(before);
    for input in &mut moved.node.inputs {
        *input = match graph[*input].node.kind {
            Kind::List => {
                let columns = graph[*input].node.inputs.iter().map(|c| before_split(graph, *c));
                graph.list(columns.collect::<Option<_>>()?, before, owner)
            }
            _ => before_split(graph, *input)?,
        };
    }
    let is_column = moved.node.kind == Kind::Map;
    let moved = graph.add(moved);
    Some(if is_column { graph.carry(moved, split, owner) } else { moved })
}

fn is_one_of_many(graph: &Graph, id: NodeId) -> bool {
    let is_number =
        |id: &NodeId| graph[*id].node.data_type.as_ref().is_some_and(|of| of.is_numeric());
    let [list] = graph[id].node.inputs[..] else { return false };
    is_number(&id)
        && !graph[id].properties().is_opaque
        && graph[list].node.inputs.iter().all(is_number)
        && graph.readers(list).nth(MOST_FROM_NUMBERS).is_some()
}

fn before_split(graph: &Graph, column: NodeId) -> Option<NodeId> {
    let node = &graph[column].node;
    matches!(node.kind, Kind::Carry(_)).then(|| node.inputs[0])
}
