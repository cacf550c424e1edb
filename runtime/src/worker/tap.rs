//! Writes a query's rows to a file as they are made, when nothing else reads them. They then need
//! not be stored, and the writing overlaps the query.

use arrow::datatypes::SchemaRef;
use sheaf_compiler::NodeId;
use sheaf_files::Writer;
use sheaf_steps::operator::{Error, Result, batch_with};

use super::{Worker, lock};
use crate::store::Parcel;

pub struct Tap {
    /// The query's columns, in the file's order.
    pub columns: Vec<NodeId>,
    pub schema: SchemaRef,
    /// A failure is the output's, and waits for that job.
    pub writer: Result<Writer>,
}

impl Worker {
    /// Puts a tap on the query that runs next, or takes it off. Gives the one that was there.
    pub fn set_tap(&self, tap: Option<Tap>) -> Option<Tap> {
        std::mem::replace(&mut lock(&self.tap), tap)
    }
}

impl Tap {
    pub(super) fn write(&mut self, block: &Parcel, rows: usize) {
        let Ok(writer) = &mut self.writer else { return };
        let mut write = || {
            let columns = self.columns.iter().map(|id| block.get(*id)).collect::<Result<_>>()?;
            let batch = batch_with(self.schema.clone(), columns, rows)?;
            writer.write(&batch).map_err(Error::new)
        };
        if let Err(error) = write() {
            self.writer = Err(error);
        }
    }
}
