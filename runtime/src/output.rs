//! Hands a finished table to a file or to the caller.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use sheaf_compiler::plan::{Destination, Output};
use sheaf_files::{WriteOptions, Writer, write_whole};
use sheaf_steps::operator::{Error, Note, Result, Table, in_order};

use crate::Progress;
use crate::worker::{Run, View};

pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

pub type Stop = Box<dyn FnOnce() + Send>;

pub const ESCAPED: &str = "{} text cells got a leading ' so that a spreadsheet will not run them; \
                           `write(.., escape_formulas: false)` leaves them as they are";

/// Takes the tables that go to no file: those for standard output, and those for decisions.
pub trait Printer {
    fn take(&mut self, output: &Output, schema: SchemaRef, batches: Batches) -> Result<()>;

    /// What to keep up to date, if someone is watching the run.
    fn progress(&self) -> Option<Arc<Progress>> {
        None
    }

    /// Hears which output an error of [`crate::Outcome::errors`] belongs to.
    fn failed(&mut self, _output: &Output, _error: &Error) {}

    /// Is given the means to stop the run from another thread, as the run starts.
    fn started(&mut self, _stop: Stop) {}
}

pub fn write(run: &Arc<Run>, output: &Output, printer: &mut dyn Printer) -> Result<()> {
    hand_over(run, output, printer).inspect_err(|error| printer.failed(output, error))
}

fn hand_over(run: &Arc<Run>, output: &Output, printer: &mut dyn Printer) -> Result<()> {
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
    match &output.to {
        Destination::Table { path, escape_formulas } => {
            let options = WriteOptions { escape_formulas: *escape_formulas };
            let mut writer = Writer::create(path, schema.clone(), &options).map_err(Error::new)?;
            batches.try_for_each(|batch| writer.write(&batch?).map_err(Error::new))?;
            let escaped = writer.finish().map_err(Error::new)?.escaped;
            if escaped > 0 {
                run.tell_of(output, Note::Count(ESCAPED.into(), escaped as usize));
            }
            Ok(())
        }
        Destination::Bytes { path } => batches.try_for_each(|batch| {
            write_whole(path, batch?.column(0).as_binary::<i64>().value(0)).map_err(Error::new)
        }),
        _ => printer.take(output, schema.clone(), &mut batches),
    }
}
