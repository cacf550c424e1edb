//! Decision nodes: what is compiled next may depend on a table that has yet to be worked out.
//!
//! A step that asks for such a table stops, and the table becomes an output of this plan. The next
//! compilation finds the answer by the table's fingerprint, and goes on from there.

use arrow::array::RecordBatch;

use super::{Column, Lowered, Lowering, Stop};
use crate::Rehearsal;
use crate::plan::{Destination, Kind, NodeId, Output};

impl Lowering<'_, '_> {
    /// The rows of some columns. `about` says what they decide, for the plan's picture.
    pub fn ask(&mut self, columns: &[Column], about: &str) -> Lowered<RecordBatch> {
        let table = self.list(columns);
        let key = self.compiler.graph.lasting_fingerprint(table).to_hex().to_string();
        if let Some(answer) = self.compiler.options.answers.get(&key) {
            return Ok(answer.clone());
        }
        if self.compiler.asked.insert(key.clone()) {
            let names = columns.iter().map(|column| column.name.to_string()).collect();
            let to = Destination::Decision { key, about: about.into() };
            self.compiler.outputs.push(Output { table, names, to, statement: self.call.statement });
        }
        Err(Stop::Wait)
    }

    /// Set when the files are only being checked, with a guess for each decision.
    pub fn rehearsal(&self) -> Option<Rehearsal> {
        self.compiler.options.rehearsal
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
