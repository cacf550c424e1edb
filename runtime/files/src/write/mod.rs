//! Writes tables. The bytes depend only on the rows, never on the threads or on how the rows were batched.

mod delimited;
mod parquet;
mod regrouped;

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use rayon::prelude::*;

use self::parquet::Parquet;
use crate::columns::{cast_batch, portable};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::storage::Staged;
use delimited::Delimited;
use regrouped::Regrouped;

/// Text is encoded in parallel, in slices of about this many cells.
const SLICE_CELLS: usize = 8192;

#[derive(Clone, Debug)]
pub struct WriteOptions {
    /// Puts a `'` before CSV and TSV text that a spreadsheet would run.
    pub escape_formulas: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { escape_formulas: true }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub rows: u64,
    /// How many cells got a leading `'`.
    pub escaped: u64,
}

pub struct Writer {
    name: String,
    out: Box<dyn Write + Send>,
    staged: Option<Staged>,
    schema: SchemaRef,
    encoder: Encoder,
    written: Written,
}

enum Encoder {
    Delimited(Delimited),
    JsonLines,
    Binary(Regrouped),
}

impl Writer {
    /// Starts a file, in the format of its extension. Until `finish`, whatever was at the path stays there.
    pub fn create(path: &str, schema: SchemaRef, options: &WriteOptions) -> Result<Self> {
        let format = Format::for_output(path)?;
        let (staged, file) = Staged::create(path)?;
        Self::start(path, Box::new(file), Some(staged), format, schema, options)
    }

    /// Starts a stream. In the text formats, each batch is flushed as it is written.
    pub fn to_stream(
        out: Box<dyn Write + Send>,
        format: Format,
        schema: SchemaRef,
        options: &WriteOptions,
    ) -> Result<Self> {
        Self::start("the output", out, None, format, schema, options)
    }

    fn start(
        name: &str,
        out: Box<dyn Write + Send>,
        staged: Option<Staged>,
        format: Format,
        schema: SchemaRef,
        options: &WriteOptions,
    ) -> Result<Self> {
        let fail = |error: ArrowError| Error::writing(name, error);
        let delimited = |delimiter| {
            Encoder::Delimited(Delimited { delimiter, escape_formulas: options.escape_formulas })
        };
        let schema = portable(&schema);
        let encoder = match format {
            Format::Csv => delimited(b','),
            Format::Tsv => delimited(b'\t'),
            Format::JsonLines => Encoder::JsonLines,
            Format::Parquet => {
                Encoder::Binary(Regrouped::new(Parquet::new(&schema).map_err(fail)?, &schema))
            }
            Format::Ipc => Encoder::Binary(Regrouped::new(
                FileWriter::try_new(Vec::new(), &schema).map_err(fail)?,
                &schema,
            )),
            other => return Err(Error::writing(name, format!("sheaf does not write {other}"))),
        };
        let mut writer = Self {
            name: name.to_owned(),
            out,
            staged,
            schema,
            encoder,
            written: Written::default(),
        };
        if let Encoder::Delimited(delimited) = &writer.encoder {
            let header = delimited.header(&writer.schema);
            writer.send(Ok(vec![header]))?;
        }
        Ok(writer)
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (found, expected) = (batch.num_columns(), self.schema.fields().len());
        if found != expected {
            return Err(Error::writing(
                &self.name,
                format!("a batch has {found} columns instead of {expected}"),
            ));
        }
        self.written.rows += batch.num_rows() as u64;
        let step = (SLICE_CELLS / found.max(1)).max(64);
        // A wave at a time, so that the text of a large batch is never all in memory.
        for wave in slices(batch, 64 * step) {
            let parts = slices(&wave, step).collect::<Vec<_>>().into_par_iter();
            let encoded = match &mut self.encoder {
                Encoder::Delimited(delimited) => parts.map(|part| delimited.rows(&part)).collect(),
                Encoder::JsonLines => parts.map(|part| json_lines(&part, &self.schema)).collect(),
                Encoder::Binary(encoder) => encoder.push(&wave),
            };
            self.send(encoded)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Written> {
        let last = match &mut self.encoder {
            Encoder::Delimited(_) | Encoder::JsonLines => Ok(Vec::new()),
            Encoder::Binary(encoder) => encoder.finish(),
        };
        self.send(last)?;
        drop(self.out);
        self.staged.map_or(Ok(()), Staged::commit)?;
        Ok(self.written)
    }

    fn send(&mut self, encoded: Result<Vec<Encoded>, ArrowError>) -> Result<()> {
        let encoded = encoded.map_err(|error| Error::writing(&self.name, error))?;
        self.written.escaped += encoded.iter().map(|part| part.escaped).sum::<u64>();
        let sent = encoded
            .iter()
            .try_for_each(|part| self.out.write_all(&part.bytes))
            .and_then(|()| self.out.flush());
        sent.map_err(|error| Error::writing_bytes(&self.name, error))
    }
}

#[derive(Default)]
struct Encoded {
    bytes: Vec<u8>,
    escaped: u64,
}

fn slices(batch: &RecordBatch, step: usize) -> impl Iterator<Item = RecordBatch> {
    (0..batch.num_rows())
        .step_by(step)
        .map(move |start| batch.slice(start, step.min(batch.num_rows() - start)))
}

fn json_lines(batch: &RecordBatch, schema: &SchemaRef) -> Result<Encoded, ArrowError> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(&cast_batch(batch, schema)?)?;
    writer.finish()?;
    Ok(Encoded { bytes: writer.into_inner(), escaped: 0 })
}
