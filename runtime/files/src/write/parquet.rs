//! Encodes Parquet's row groups on the pool, column by column, while the caller fetches the next rows.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::mpsc::{Receiver, TryRecvError, channel};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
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
use crate::source::BLOCK_ROWS;

/// The groups that may be under way while the caller goes on. Each holds its rows.
const AHEAD: usize = 2;

type Chunks = std::result::Result<Vec<ArrowColumnChunk>, String>;

pub(super) struct Parquet {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
    started: usize,
    under_way: VecDeque<Receiver<Chunks>>,
}

impl Parquet {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Self::suited_to(&RecordBatch::new_empty(schema.clone()), schema)
    }

    /// A dictionary of values that never repeat costs time, and makes the file larger.
    fn suited_to(block: &RecordBatch, schema: &SchemaRef) -> Result<Self> {
        let columns = schema.fields().par_iter().zip(block.columns());
        let plain = columns.filter(|(_, column)| hardly_repeats(column).unwrap_or(false));
        let plain: Vec<_> = plain.map(|(field, _)| field.name().clone()).collect();
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = plain.into_iter().fold(properties, |properties, name| {
            properties.set_column_dictionary_enabled(name.into(), false)
        });
        let writer = ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self { file, factory, started: 0, under_way: VecDeque::new() })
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
        if self.started == 0 {
            *self = Self::suited_to(&blocks[0], schema)?;
        }
        let leaves = self.factory.create_column_writers(self.started)?.into_iter().enumerate();
        let stored = self.file.schema_descr();
        let columns = leaves.chunk_by(|(leaf, _)| stored.get_column_root_idx(*leaf));
        let columns = columns.into_iter().map(|(at, own)| (at, own.map(|(_, w)| w).collect_vec()));
        let (columns, schema, (sender, receiver)) =
            (columns.collect_vec(), schema.clone(), channel());
        rayon::spawn_fifo(move || {
            let chunks = columns.into_par_iter().with_max_len(1).map(|(at, writers)| {
                encode_column(
                    schema.field(at),
                    blocks.iter().map(|block| block.column(at)),
                    writers,
                )
            });
            let chunks = guarded(|| chunks.collect::<Result<Vec<_>>>());
            sender.send(chunks.map(|chunks| chunks.into_iter().flatten().collect())).ok();
        });
        self.started += 1;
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

/// `writers` has one for each of the column's leaves.
fn encode_column<'a>(
    field: &Field,
    blocks: impl Iterator<Item = &'a ArrayRef>,
    mut writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    for block in blocks {
        let block = match block.data_type() {
            // The library takes views for text, which saves copying it.
            DataType::Utf8View => block.clone(),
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

/// Judged by a run of rows, in which sorted values would repeat too.
fn hardly_repeats(column: &ArrayRef) -> Result<bool> {
    const SAMPLE: usize = 1024;
    let of = column.data_type();
    if column.len() < BLOCK_ROWS || of.is_nested() || of.primitive_width().is_some_and(|n| n < 4) {
        return Ok(false);
    }
    let converter = RowConverter::new(vec![SortField::new(of.clone())])?;
    let sample = converter.convert_columns(&[column.slice(0, SAMPLE)])?;
    Ok(sample.iter().unique().count() > SAMPLE / 100 * 99)
}
