//! What a lowering can find out about the nodes that are already there.

use arrow_schema::DataType;

use super::{Column, Lowering};
use crate::plan::{Kind, NodeId, Op};

impl Lowering<'_, '_> {
    /// The estimate of a table's rows, a column's numbers per row, or a state's length.
    pub fn size(&self, node: NodeId) -> f64 {
        self.compiler.graph[node].size
    }

    pub fn set_size(&mut self, node: NodeId, size: f64) {
        self.compiler.graph[node].size = size;
    }

    /// About how many different values a column holds, if that is known before the run.
    pub fn distinct(&self, column: &Column) -> Option<usize> {
        if column.data_type == DataType::Boolean {
            return Some(2);
        }
        let graph = &self.compiler.graph;
        let node = &graph[graph.uncarried(column.node)].node;
        let table = &graph[node.rows?].node;
        match (node.kind, table.kind) {
            (Kind::Field(index), Kind::Scan) => {
                self.compiler.catalog.distinct(&table.operator.as_ref()?.settings, index)
            }
            _ => None,
        }
    }

    /// Whether two columns are one, though perhaps taken along to other rows.
    pub fn is_same(&self, a: &Column, b: &Column) -> bool {
        self.compiler.graph.uncarried(a.node) == self.compiler.graph.uncarried(b.node)
    }

    /// Whether a node is worked out apart for each `by:` key.
    pub fn is_by_key(&self, node: NodeId) -> bool {
        self.compiler.graph[node].node.by.is_some()
    }

    /// A node that gives a column, under a name.
    pub fn column_of(&self, node: NodeId, name: &str) -> Column {
        Column::new(
            name,
            node,
            self.compiler.graph[node].node.data_type.clone().unwrap_or(DataType::Null),
        )
    }

    /// The operator that makes a node, and the columns that it reads.
    pub fn maker(&self, node: NodeId) -> Option<(&Op, &[NodeId])> {
        let node = &self.compiler.graph[node].node;
        Some((node.operator.as_deref()?, &node.inputs))
    }

    /// Whether a column of earlier rows can be carried to the frame's: every step between them keeps
    /// or drops whole rows.
    pub fn reaches(&self, column: NodeId) -> bool {
        let graph = &self.compiler.graph;
        let passes_rows = |rows: NodeId| {
            graph[rows].node.kind == Kind::Filter
                || graph.readers(rows).any(|id| graph[id].node.kind == Kind::Carry(0))
        };
        let parent = |rows: &NodeId| graph.parent(*rows).filter(|_| passes_rows(*rows));
        std::iter::successors(Some(self.frame.rows), parent)
            .any(|rows| graph[column].node.rows == Some(rows))
    }
}
