//! A submission's printed tables, as Arrow IPC in a nameless file. The client formats them with the
//! code that `run` uses, for its own terminal.

use std::io::{BufWriter, Read, Seek};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};
use sheaf_runtime::{Batches, Error, Result};
use tempfile::SpooledTempFile;

use crate::receiver::Tables;

/// More than this goes to disk.
pub const IN_MEMORY: usize = 256 << 10;

pub struct Spool {
    pub file: SpooledTempFile,
    pub tables: Vec<Spooled>,
    limit: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Spooled {
    bytes: u64,
    /// If not, it holds the rows that came before an error.
    is_whole: bool,
}

impl Spool {
    pub fn new(limit: u64) -> Self {
        Self { file: SpooledTempFile::new(IN_MEMORY), tables: Vec::new(), limit }
    }

    fn write(&mut self, schema: SchemaRef, batches: Batches, mut bytes: u64) -> Result<()> {
        let mut writer = StreamWriter::try_new(BufWriter::new(&mut self.file), &schema)?;
        for batch in batches {
            if bytes > self.limit {
                return Err(Error::new(format!(
                    "this prints more than the server's `--max-output` of {} MB; `write` it to a file",
                    self.limit / 1_000_000
                )));
            }
            writer.write(&compact(batch?)?)?;
            bytes = writer.get_mut().stream_position().map_err(Error::new)?;
        }
        writer.finish()?;
        Ok(writer.flush()?)
    }
}

impl Tables for Spool {
    fn print(&mut self, schema: SchemaRef, batches: Batches) -> Result<()> {
        let start = self.file.stream_position().map_err(Error::new)?;
        let outcome = self.write(schema, batches, start);
        let bytes = self.file.stream_position().map_err(Error::new)? - start;
        self.tables.push(Spooled { bytes, is_whole: outcome.is_ok() });
        outcome
    }
}

impl Spooled {
    /// Prints the table that comes next in a spool. Why one is not whole is the server's to say.
    pub fn replay(&self, spool: impl Read, out: &mut impl Tables) -> Result<()> {
        let mut own = spool.take(self.bytes);
        let outcome = StreamReader::try_new(&mut own, None).map_err(Error::from).and_then(|read| {
            let (schema, cut) = (read.schema(), Error::new("the table is cut short"));
            let end = (!self.is_whole).then_some(Err(cut));
            out.print(schema, &mut read.map(|batch| Ok(batch?)).chain(end))
        });
        std::io::copy(&mut own, &mut std::io::sink()).map_err(Error::new)?;
        if self.is_whole { outcome } else { Ok(()) }
    }
}

/// Text that points into a larger buffer would take all of that buffer along.
fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    let (schema, columns, rows) = batch.into_parts();
    let own = |column: ArrayRef| match column.as_string_view_opt() {
        Some(text) => Arc::new(text.gc()),
        None => column,
    };
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns.into_iter().map(own).collect(), &options)?)
}
