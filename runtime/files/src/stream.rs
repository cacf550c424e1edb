//! Tables that pass through a pipe as Arrow IPC streams, one after another.

use std::io::{BufWriter, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;

use crate::columns::{cast_batch, distinct, portable, typed_as_read};
use crate::error::{Error, Result};

const NAME: &str = "the output";

/// Writes one table in the types that every Arrow library reads.
pub struct Stream<W: Write> {
    writer: StreamWriter<BufWriter<W>>,
    schema: SchemaRef,
}

impl<W: Write> Stream<W> {
    pub fn new(out: W, schema: &Schema) -> Result<Self> {
        let fields = portable(schema).fields().clone();
        let schema = SchemaRef::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        Ok(Self { writer: StreamWriter::try_new_buffered(out, &schema).map_err(failed)?, schema })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        cast_batch(batch, &self.schema).and_then(|batch| self.writer.write(&batch)).map_err(failed)
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.finish().and_then(|()| self.writer.flush()).map_err(failed)
    }
}

fn failed(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, cause) => Error::writing_bytes(NAME, cause),
        other => Error::writing(NAME, other),
    }
}

/// The columns that `read` would give for a file with this schema.
pub fn as_read(stored: &Schema) -> SchemaRef {
    let names: Vec<_> = stored.fields().iter().map(|field| field.name().clone()).collect();
    let fields = distinct(&names).into_iter().zip(stored.fields());
    let field = |(name, field): (String, &FieldRef)| {
        Field::new(name, typed_as_read(field.data_type()), true)
    };
    SchemaRef::new(Schema::new(fields.map(field).collect::<Vec<_>>()))
}
