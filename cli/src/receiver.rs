//! Takes the tables of one run that go to no file, over all of its plans.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use sheaf_compiler::Options;
use sheaf_compiler::plan::{Destination, Output};
use sheaf_runtime::{Batches, Note, Printer, Progress, Result};

use crate::report::Findings;

/// Where printed tables go.
pub trait Tables {
    fn print(&mut self, schema: SchemaRef, batches: Batches) -> Result<()>;

    fn progress(&self) -> Option<Arc<Progress>> {
        None
    }
}

pub struct Receiver<T> {
    pub out: T,
    pub answers: HashMap<String, RecordBatch>,
    pub findings: Findings,
    /// Tables are printed in the order of their statements, so those after this one are held.
    first_waiting: usize,
    held: BTreeMap<usize, RecordBatch>,
    /// The statements that were written before the plan in hand.
    written: HashSet<usize>,
}

impl<T: Tables> Receiver<T> {
    pub fn new(out: T) -> Self {
        Self {
            out,
            answers: HashMap::new(),
            findings: Findings::default(),
            first_waiting: usize::MAX,
            held: BTreeMap::new(),
            written: HashSet::new(),
        }
    }

    /// Gets ready for a plan's outputs, which the next compilation will then leave out. It prints
    /// what no statement of this plan, or of a later one, comes before.
    pub fn expect(
        &mut self,
        outputs: &[Output],
        waiting: &[usize],
        options: &mut Options,
    ) -> Result<Option<Note>> {
        let is_final = |output: &&Output| {
            !matches!(output.to, Destination::Decision { .. } | Destination::Exhibit(..))
        };
        self.written.clone_from(&options.written);
        options.written.extend(outputs.iter().filter(is_final).map(|output| output.statement));
        self.first_waiting = waiting.first().copied().unwrap_or(usize::MAX);
        let printed = outputs.iter().filter(|output| output.to == Destination::Print);
        self.print_before(
            printed.map(|output| output.statement).fold(self.first_waiting, usize::min),
        )?;
        let idle = "there is nothing to run: no pipeline is printed, written or saved";
        Ok(outputs.is_empty().then(|| Note::Count(idle.into(), 1)))
    }

    /// Undoes [`Self::expect`] for a plan that stopped before any of its outputs.
    pub fn retract(&self, options: &mut Options) {
        options.written.clone_from(&self.written);
    }

    pub fn finish(&mut self) -> Result<()> {
        self.print_before(usize::MAX)
    }

    fn print_before(&mut self, statement: usize) -> Result<()> {
        let later = self.held.split_off(&statement);
        for table in std::mem::replace(&mut self.held, later).into_values() {
            self.out.print(table.schema(), &mut std::iter::once(Ok(table)))?;
        }
        Ok(())
    }
}

impl<T: Tables> Printer for Receiver<T> {
    fn progress(&self) -> Option<Arc<Progress>> {
        self.out.progress()
    }

    fn take(&mut self, output: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        if let Destination::Exhibit(..) = output.to {
            return self.findings.take(output, schema, batches);
        }
        if output.to == Destination::Print && output.statement < self.first_waiting {
            self.print_before(output.statement)?;
            return self.out.print(schema, batches);
        }
        let table = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
        match &output.to {
            Destination::Decision { key, .. } => self.answers.insert(key.clone(), table),
            _ => self.held.insert(output.statement, table),
        };
        Ok(())
    }
}
