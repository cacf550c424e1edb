//! The columns that a model reads, and whether one of them gives the target away.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Column, Lowering};
use crate::plan::{Kind, NodeId};
use crate::types;

/// All the columns that have no role, but those of only nulls.
#[derive(Clone, Debug)]
pub struct Features {
    pub list: NodeId,
    pub columns: Rc<[Column]>,
    /// The first of them that holds neither numbers, booleans nor vectors.
    pub first_other: Option<Column>,
    /// The first of them that is worked out, row by row, from the target.
    pub leak: Option<Column>,
}

impl Lowering<'_, '_> {
    /// The columns with no role, apart from `except`. Variants that reach a model with the same
    /// columns get the same list without working it out again.
    pub fn features(&mut self, except: &[Column]) -> Features {
        let names = except.iter().map(|column| column.name.clone()).collect();
        let key = (Rc::as_ptr(&self.frame.columns), self.frame.rows, names);
        if let Some((_, features)) = self.compiler.features.get(&key) {
            return features.clone();
        }
        let is_feature = |column: &&Column| {
            column.role.is_none() && !column.data_type.is_null() && !key.2.contains(&column.name)
        };
        let columns: Rc<[Column]> = self.frame.columns.iter().filter(is_feature).cloned().collect();
        let first_other = columns.iter().find(|c| !types::is_feature(&c.data_type)).cloned();
        let leak = self.first_from_target(&columns);
        let features = Features { list: self.list(&columns), columns, first_other, leak };
        self.compiler.features.insert(key, (self.frame.columns.clone(), features.clone()));
        features
    }

    /// Says that a query's column is these columns of its tables, one after another.
    pub fn stacks(&mut self, column: NodeId, parts: Vec<Option<NodeId>>) {
        self.compiler.stacked.insert(column, parts);
    }

    /// The first column that is worked out, row by row, from the target.
    ///
    /// States do not count: a lag of the target is a fair feature, as is what is learned in folds.
    pub fn first_from_target(&self, columns: &[Column]) -> Option<Column> {
        let (graph, stacked) = (&self.compiler.graph, &self.compiler.stacked);
        let target = self.frame.model.target.as_ref()?.column.node;
        let mut seen = HashSet::new();
        let mut reads_target = |column: &&Column| {
            let mut open = vec![(column.node, target)];
            while let Some((id, target)) = open.pop() {
                let (id, target) = (graph.uncarried(id), graph.uncarried(target));
                if id == target {
                    return true;
                }
                let node = &graph[id].node;
                let is_plain = matches!(node.kind, Kind::Map | Kind::List)
                    && !graph[id].properties().is_opaque;
                match (stacked.get(&id), stacked.get(&target)) {
                    _ if !seen.insert((id, target)) => {}
                    _ if is_plain => open.extend(node.inputs.iter().map(|input| (*input, target))),
                    // In each table by itself: one's target may well be a feature of another.
                    (Some(parts), Some(targets)) if node.rows == graph[target].node.rows => {
                        open.extend(parts.iter().zip(targets).filter_map(|(a, b)| a.zip(*b)));
                    }
                    _ => {}
                }
            }
            false
        };
        columns.iter().find(&mut reads_target).cloned()
    }
}
