//! Encodes Parquet's row groups on the pool, column by column, while the caller fetches the next rows.

use std::collections::VecDeque;
use std::io::{Write, sink};
use std::mem::take;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError, channel};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::regrouped::{Groups, Result};
use crate::columns::cast;
use crate::error::guarded;

/// The groups that may be under way while the caller goes on. Each holds its rows.
const AHEAD: usize = 2;

type Chunks = std::result::Result<Vec<ArrowColumnChunk>, String>;

pub(super) struct Parquet {
    file: SerializedFileWriter<Vec<u8>>,
    under_way: VecDeque<Receiver<Chunks>>,
}

fn start<W: Write + Send>(
    out: W,
    schema: SchemaRef,
    has_dictionary: bool,
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let properties = properties.set_dictionary_enabled(has_dictionary).build();
    Ok(ArrowWriter::try_new(out, schema, Some(properties))?.into_serialized_writer()?)
}

impl Parquet {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Ok(Self { file: start(Vec::new(), schema.clone(), true)?.0, under_way: VecDeque::new() })
    }

    /// Adds the oldest groups to the file, until only so many are under way.
    fn catch_up(&mut self, left: usize) -> Result<()> {
        for group in self.under_way.drain(..self.under_way.len().saturating_sub(left)) {
            let chunks = wait_for(&group).map_err(ArrowError::ParquetError)?;
            let bytes = chunks.iter().map(|chunk| chunk.close().bytes_written as usize).sum();
            self.file.inner_mut().reserve(bytes);
            let mut row_group = self.file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
            row_group.close()?;
        }
        Ok(())
    }
}

impl Groups for Parquet {
    fn encode(&mut self, blocks: Vec<RecordBatch>, schema: &SchemaRef) -> Result<Vec<u8>> {
        let (schema, (sender, receiver)) = (schema.clone(), channel());
        rayon::spawn_fifo(move || {
            let chunks =
                schema.fields().par_iter().enumerate().with_max_len(1).map(|(at, field)| {
                    encode_column(field, &blocks.iter().map(|block| block.column(at)).collect_vec())
                });
            let chunks = guarded(|| chunks.collect::<Result<Vec<_>>>());
            sender.send(chunks.map(|chunks| chunks.into_iter().flatten().collect())).ok();
        });
        self.under_way.push_back(receiver);
        self.catch_up(AHEAD)?;
        Ok(take(self.file.inner_mut()))
    }

    fn close(&mut self) -> Result<Vec<u8>> {
        self.catch_up(0)?;
        self.file.finish()?;
        Ok(take(self.file.inner_mut()))
    }
}

/// A chunk for each of the column's leaves. A writer takes about 100 kB, so those of a wide table are
/// not all made at once: each column is encoded as if it were a file's only one.
fn encode_column(field: &FieldRef, blocks: &[&ArrayRef]) -> Result<Vec<ArrowColumnChunk>> {
    let alone = Arc::new(Schema::new([field.clone()]));
    let has_dictionary = !hardly_repeats(blocks[0]).unwrap_or(false);
    let mut writers = start(sink(), alone, has_dictionary)?.1.create_column_writers(0)?;
    for block in blocks {
        let block = match block.data_type() {
            // The library takes views for text, which saves copying it.
            DataType::Utf8View => Arc::clone(block),
            _ => cast(block, field.data_type())?,
        };
        let leaves = compute_leaves(field, &block)?;
        writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?;
    }
    Ok(writers.into_iter().map(ArrowColumnWriter::close).try_collect()?)
}

/// A thread of the pool does the pool's work meanwhile, as the group may be waiting for it.
fn wait_for(group: &Receiver<Chunks>) -> Chunks {
    loop {
        match group.try_recv() {
            Ok(chunks) => return chunks,
            Err(TryRecvError::Empty) if rayon::yield_now() == Some(rayon::Yield::Executed) => {}
            Err(_) => return group.recv().map_err(|error| error.to_string())?,
        }
    }
}

/// A dictionary of such values costs time, and makes the file larger. They are judged by a run of
/// rows, in which sorted values would repeat too.
fn hardly_repeats(column: &ArrayRef) -> Result<bool> {
    let (of, rows) = (column.data_type(), column.len().min(1024));
    if of.is_nested() || of.primitive_width().is_some_and(|bytes| bytes < 4) {
        return Ok(false);
    }
    let converter = RowConverter::new(vec![SortField::new(of.clone())])?;
    let sample = converter.convert_columns(&[column.slice(0, rows)])?;
    Ok(sample.iter().unique().count() >= rows - rows / 32)
}
