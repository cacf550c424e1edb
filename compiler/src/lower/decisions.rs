//! Decision nodes: what is compiled next may depend on a table that has yet to be worked out.
//!
//! A step that asks for such a table stops, and the table becomes an output of this plan. The next
//! compilation finds the answer by the table's fingerprint, and goes on from there.

use arrow::array::RecordBatch;

use super::{Column, Lowered, Lowering, Stop};
use crate::Rehearsal;
use crate::plan::Destination;

impl Lowering<'_, '_> {
    /// The rows of some columns. `about` says what they decide, for the plan's picture.
    pub fn ask(&mut self, columns: &[Column], about: &str) -> Lowered<RecordBatch> {
        let table = self.list(columns);
        let key = self.compiler.graph.lasting_fingerprint(table).to_hex().to_string();
        if let Some(answer) = self.compiler.options.answers.get(&key) {
            return Ok(answer.clone());
        }
        if self.compiler.asked.insert(key.clone()) {
            let output =
                self.output_of(columns, Destination::Decision { key, about: about.into() });
            self.compiler.outputs.push(output);
        }
        Err(Stop::Wait)
    }

    /// Set when the files are only being checked, with a guess for each decision.
    pub fn rehearsal(&self) -> Option<Rehearsal> {
        self.compiler.options.rehearsal
    }
}
