//! Hands a finished table to a file or to the caller.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use sheaf_compiler::plan::Output;
use sheaf_files::{WriteOptions, Writer};
use sheaf_steps::operator::{Error, Note, Result, Table, in_order};

use crate::worker::{Run, View};

pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

/// Takes the tables that go to standard output.
pub trait Printer {
    /// Gives how many cells it escaped.
    fn print(&mut self, schema: SchemaRef, batches: Batches) -> Result<u64>;
}

pub fn write(run: &Arc<Run>, output: &Output, printer: &mut dyn Printer) -> Result<()> {
    let view = View::new(run.clone(), output.table, Vec::new());
    let types = view.schema();
    let fields = output.names.iter().zip(types.fields());
    let fields = fields.map(|(name, field)| Field::new(name, field.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let named = |batch: Result<RecordBatch>| {
        let (_, columns, rows) = batch?.into_parts();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    };
    let mut batches = in_order(&view).map(named).peekable();
    // Most failures show at once, and then not even a header is printed.
    if let Some(Err(error)) = batches.peek() {
        return Err(Error::clone(error));
    }
    let escaped = match &output.path {
        None => printer.print(schema.clone(), &mut batches)?,
        Some(path) => {
            let options = WriteOptions { escape_formulas: output.escape_formulas };
            let mut writer = Writer::create(path, schema.clone(), &options).map_err(Error::new)?;
            batches.try_for_each(|batch| writer.write(&batch?).map_err(Error::new))?;
            writer.finish().map_err(Error::new)?.escaped
        }
    };
    if escaped > 0 {
        let text = "{} text cells got a leading ' so that a spreadsheet will not run them; \
                    `write(.., escape_formulas: false)` leaves them as they are";
        run.notes.add(Note::Count(text.into(), escaped as usize));
    }
    Ok(())
}
