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
use crate::failure::Failure;
use crate::session::Session;

type Table = (SchemaRef, Vec<RecordBatch>);

/// The model, compiled for tables of one schema.
struct Compiled {
    given: SchemaRef,
    added: SchemaRef,
    resident: Resident,
}

pub fn stay_resident(arguments: &Predict) -> Result<(), Failure> {
    let (session, mut piped) = (session(arguments, "-"), Piped::new(&arguments.model));
    // With the model's own columns, so that a bad model ends the process before any table comes.
    let mut compiled = Compiled::new(session.compile(&piped)?, &session, &piped)?;
    let mut input = BufReader::with_capacity(1 << 16, std::io::stdin());
    while !input.fill_buf().map_err(Failure::run)?.is_empty() {
        let mut stream =
            guarded(|| Ok(StreamReader::try_new(&mut input, None)?)).map_err(damaged)?;
        piped.schema = as_read(&stream.schema());
        let mut broken = None;
        let next =
            || guarded(|| Ok(stream.next().transpose()?)).map_err(|e| broken = Some(e)).ok()?;
        let mut batches = std::iter::from_fn(next).fuse();
        let mut answer = || {
            if piped.schema != compiled.given {
                let Session { input, registry, options, .. } = &session;
                // The pipeline that an error points into is not one that the caller wrote.
                let plan = sheaf_compiler::compile(input, &registry.language, &piped, options)
                    .map_err(|errors| Error::new(&errors[0]))?;
                compiled = Compiled::new(plan, &session, &piped)?;
            }
            compiled.answer(&mut batches)
        };
        let answer = answer().unwrap_or_else(|error| {
            let metadata = [("error".to_string(), error.to_string())];
            (Arc::new(Schema::empty().with_metadata(metadata.into())), Vec::new())
        });
        // All of it is read first: a caller may write all of it before it reads anything.
        batches.for_each(drop);
        broken.map_or(Ok(()), Err).map_err(damaged)?;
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

    /// Blocks are worked on while later ones are still being read.
    fn answer(&self, batches: impl Iterator<Item = RecordBatch> + Send) -> Result<Table> {
        let blocks = batches.flat_map(|batch| {
            let rows = batch.num_rows();
            (0..rows).step_by(BLOCK_ROWS).map(move |at| batch.slice(at, BLOCK_ROWS.min(rows - at)))
        });
        let one = |block: RecordBatch| {
            let mut columns = self.resident.answer(&cast_batch(&block, &self.given)?)?;
            let added = columns.split_off(self.given.fields().len());
            Ok(RecordBatch::try_new(self.added.clone(), added)?)
        };
        let mut answers: Vec<_> =
            blocks.enumerate().par_bridge().map(|(at, block)| (at, one(block))).collect();
        answers.sort_by_key(|(at, _)| *at);
        let answers = answers.into_iter().map(|(_, answer)| answer);
        Ok((self.added.clone(), answers.collect::<Result<_>>()?))
    }
}

fn damaged(error: Error) -> Failure {
    Failure::run(format!("standard input is not a whole Arrow IPC stream: {error}"))
}

fn write((schema, batches): &Table) -> Result<(), sheaf_files::Error> {
    let mut stream = Stream::new(std::io::stdout().lock(), schema)?;
    batches.iter().try_for_each(|batch| stream.write(batch))?;
    stream.finish()
}
