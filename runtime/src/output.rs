//! Hands a finished table to a file or to the caller.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use sheaf_compiler::plan::{Destination, JobId, JobKind, Output};
use sheaf_compiler::{NodeId, Plan};
use sheaf_files::{WriteOptions, Writer, is_device, write_whole};
use sheaf_steps::operator::{Error, Note, Result, batch_with, in_order};

use crate::Progress;
use crate::stage::Stage;
use crate::worker::{Run, Tap, View};

pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

pub type Stop = Box<dyn FnOnce() + Send>;

pub const ESCAPED: &str = "a leading ' keeps a spreadsheet from running {} of the text cells; \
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
    let (schema, view) =
        (schema(run.plan(), output), View::new(run.clone(), output.table, Vec::new()));
    let named = |batch: Result<RecordBatch>| {
        let (_, columns, rows) = batch?.into_parts();
        batch_with(schema.clone(), columns, rows)
    };
    let mut batches = in_order(&view).map(named).peekable();
    // Most failures show at once, and then not even a header is printed.
    if let Some(Err(error)) = batches.peek() {
        return Err(Error::clone(error));
    }
    match (create(output, &schema), &output.to) {
        (Some(writer), _) => {
            let mut writer = writer?;
            batches.try_for_each(|batch| writer.write(&batch?).map_err(Error::new))?;
            finish(run, output, writer)
        }
        (_, Destination::Bytes { path }) => batches.try_for_each(|batch| {
            write_whole(path, batch?.column(0).as_binary::<i64>().value(0)).map_err(Error::new)
        }),
        _ => printer.take(output, schema.clone(), &mut batches),
    }
}

/// A tap for a job of one query, if the next job only writes that query's columns to a file, and is
/// the last to read them.
pub fn tap(plan: &Plan, job: JobId, queries: &[NodeId]) -> Option<Tap> {
    let next = plan.jobs.get(job.0 + 1).filter(|next| next.frees_blocks.contains(&job))?;
    let (JobKind::Output(index), [query]) = (next.kind, queries) else { return None };
    let output = &plan.outputs[index];
    let list = &plan[output.table];
    // What is sent down a pipe cannot be taken back, if the query then fails.
    let is_staged = matches!(&output.to, Destination::Table { path, .. } if !is_device(path));
    let is_plain = list.split.is_none() && list.inputs.iter().all(|id| plan.is_in_table(*id));
    (is_staged && is_plain && list.rows == Some(*query)).then_some(())?;
    let schema = schema(plan, output);
    Some(Tap { columns: list.inputs.clone(), writer: create(output, &schema)?, schema })
}

/// Ends a file that a tap has written, unless its query or one of its columns failed.
pub fn finish_tapped(run: &Run, stage: &Stage, output: &Output, tap: Tap) -> Result<()> {
    let table = run.plan().table_of(output.table).and_then(|id| stage.tables.get(&id));
    let table = table.ok_or_else(|| Error::new("a table is missing"))?;
    let of_column = |id: &NodeId| table.failed.iter().find(|(own, _)| own == id).map(|(_, e)| e);
    match table.blocks[0].error.as_ref().or_else(|| tap.columns.iter().find_map(of_column)) {
        Some(error) => Err(error.clone()),
        None => finish(run, output, tap.writer?),
    }
}

fn schema(plan: &Plan, output: &Output) -> SchemaRef {
    let field = |(name, id): (&String, &NodeId)| {
        Field::new(name, plan[*id].data_type.clone().unwrap_or(DataType::Null), true)
    };
    let fields = output.names.iter().zip(&plan[output.table].inputs).map(field);
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// `None` unless the output is a table in a file.
fn create(output: &Output, schema: &SchemaRef) -> Option<Result<Writer>> {
    let Destination::Table { path, escape_formulas } = &output.to else { return None };
    let options = WriteOptions { escape_formulas: *escape_formulas };
    Some(Writer::create(path, schema.clone(), &options).map_err(Error::new))
}

fn finish(run: &Run, output: &Output, writer: Writer) -> Result<()> {
    let escaped = writer.finish().map_err(Error::new)?.escaped;
    if escaped > 0 {
        run.tell_of(output, Note::Count(ESCAPED.into(), escaped as usize));
    }
    Ok(())
}
