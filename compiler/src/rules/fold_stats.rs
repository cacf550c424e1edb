//! Takes a sum once per fold, and merges those for each training set.
//!
//! ```text
//! sum(2, 3), sum(1, 3), sum(1, 2)      becomes      sum(1), sum(2), sum(3) -> merge
//! ```
//!
//! It must not fire where a row's values differ between training sets, as they do after anything
//! that learns. A training set's state is merged from its own folds and never subtracted from the
//! whole, so the held-out rows leave no trace in it, not even in the last bit.

use super::{Rooted, Rule};
use crate::plan::{Kind, Over};

pub(super) fn apply(rooted: &mut Rooted) {
    rooted.rewrite(|graph, _, id| {
        let node = &graph[id].node;
        let fires = matches!(node.kind, Kind::Sum { over: Over::Training, .. })
            && node.split.is_some_and(|split| graph.folds(split) != 1)
            && !node.references().any(|other| graph[other].is_learned);
        if !fires {
            return id;
        }
        let mut sum = graph[id].clone().by_rule(Rule::FoldStats);
        sum.node.kind = Kind::Sum { over: Over::Training, per_part: true };
        graph.add(sum)
    });
}
