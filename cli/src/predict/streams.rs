//! `sheaf predict MODEL - --format arrow`: each Arrow IPC stream on standard input is answered with
//! a stream of the new columns, or with one that has no columns and an `error` in its metadata.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use rayon::prelude::*;
use sheaf_compiler::Plan;
use sheaf_files::{BLOCK_ROWS, Stream, as_read, cast_batch};
use sheaf_runtime::{Error, Resident, Result, guarded};

use super::{Piped, session};
use crate::arguments::Predict;
use crate::commands::Session;
use crate::failure::Failure;

type Table = (SchemaRef, Vec<RecordBatch>);

/// The model, compiled for tables of one schema.
struct Compiled {
    given: SchemaRef,
    added: SchemaRef,
    resident: Resident,
}

pub fn stay_resident(arguments: &Predict) -> Result<(), Failure> {
    let (session, mut piped) = (session(arguments, "-")?, Piped::new(&arguments.model));
    // With the model's own columns, so that a bad model ends the process before any table comes.
    let mut compiled = Compiled::new(session.compile(&piped)?, &session, &piped)?;
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin().lock());
    while !input.fill_buf().map_err(Failure::run)?.is_empty() {
        // All of it is read first: a caller may write all of it before it reads anything.
        let (schema, batches) = guarded(|| read(&mut input)).map_err(|error| {
            Failure::run(format!("standard input is not a whole Arrow IPC stream: {error}"))
        })?;
        piped.schema = as_read(&schema);
        let mut answer = || {
            if piped.schema != compiled.given {
                let Session { input, registry, options, .. } = &session;
                // The pipeline that an error points into is not one that the caller wrote.
                let plan = sheaf_compiler::compile(input, &registry.language, &piped, options)
                    .map_err(|errors| Error::new(&errors[0]))?;
                compiled = Compiled::new(plan, &session, &piped)?;
            }
            compiled.answer(&batches)
        };
        let answer = answer().unwrap_or_else(|error| {
            let metadata = [("error".to_string(), error.to_string())];
            (Arc::new(Schema::empty().with_metadata(metadata.into())), Vec::new())
        });
        match write(&answer) {
            Err(error) if error.is_broken_pipe() => break,
            written => written.map_err(Failure::run)?,
        }
    }
    Ok(())
}

impl Compiled {
    fn new(plan: Plan, session: &Session, piped: &Piped) -> Result<Self> {
        let output = &plan.outputs[0];
        let columns = output.names.iter().zip(&plan[output.table].inputs);
        let added = columns.skip(piped.schema.fields().len()).map(|(name, id)| {
            Field::new(name, plan[*id].data_type.clone().unwrap_or(DataType::Null), true)
        });
        let added = Arc::new(Schema::new(added.collect::<Vec<_>>()));
        let resident = Resident::new(plan, &session.registry, session.config)?;
        Ok(Self { given: piped.schema.clone(), added, resident })
    }

    fn answer(&self, batches: &[RecordBatch]) -> Result<Table> {
        let blocks = batches.iter().flat_map(|batch| {
            let block = |start| batch.slice(start, BLOCK_ROWS.min(batch.num_rows() - start));
            (0..batch.num_rows()).step_by(BLOCK_ROWS).map(block)
        });
        let one = |block: RecordBatch| {
            let mut columns = self.resident.answer(&cast_batch(&block, &self.given)?)?;
            let added = columns.split_off(self.given.fields().len());
            Ok(RecordBatch::try_new(self.added.clone(), added)?)
        };
        // The error is that of the first block that has one, whatever the threads.
        let answers: Vec<_> = blocks.collect::<Vec<_>>().into_par_iter().map(one).collect();
        Ok((self.added.clone(), answers.into_iter().collect::<Result<_>>()?))
    }
}

fn read(input: impl BufRead) -> Result<Table> {
    let stream = StreamReader::try_new(input, None)?;
    Ok((stream.schema(), stream.collect::<Result<_, _>>()?))
}

fn write((schema, batches): &Table) -> Result<(), sheaf_files::Error> {
    let mut stream = Stream::new(std::io::stdout().lock(), schema)?;
    batches.iter().try_for_each(|batch| stream.write(batch))?;
    stream.finish()
}
