//! Parquet and Arrow IPC, which store rows in groups. The groups' bounds follow from the rows alone.

use std::mem::take;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::concat;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::Encoded;
use crate::columns::cast;
use crate::source::BLOCK_ROWS;

type Result<T> = std::result::Result<T, ArrowError>;

/// A group ends at the first whole block that reaches either limit.
const GROUP_ROWS: usize = 16 * BLOCK_ROWS;
const GROUP_VALUES: usize = 4 << 20;

/// A format that encodes a group of rows at a time, into memory.
pub(super) trait Groups: Send {
    fn encode(&mut self, group: &RecordBatch) -> Result<Vec<u8>>;
    fn close(&mut self) -> Result<Vec<u8>>;
}

pub(super) struct Regrouped {
    format: Box<dyn Groups>,
    schema: SchemaRef,
    pending: Vec<RecordBatch>,
    rows: usize,
    values: usize,
}

impl Regrouped {
    pub fn new(format: impl Groups + 'static, schema: &SchemaRef) -> Self {
        Self {
            format: Box::new(format),
            schema: schema.clone(),
            pending: Vec::new(),
            rows: 0,
            values: 0,
        }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Encoded>> {
        let (mut encoded, mut start) = (Vec::new(), 0);
        while start < batch.num_rows() {
            let part = batch
                .slice(start, (BLOCK_ROWS - self.rows % BLOCK_ROWS).min(batch.num_rows() - start));
            start += part.num_rows();
            self.rows += part.num_rows();
            self.values += part.columns().iter().map(values).sum::<usize>();
            self.pending.push(part);
            if self.rows.is_multiple_of(BLOCK_ROWS)
                && (self.rows >= GROUP_ROWS || self.values >= GROUP_VALUES)
            {
                encoded.push(self.flush()?);
            }
        }
        Ok(encoded)
    }

    pub fn finish(&mut self) -> Result<Vec<Encoded>> {
        let last = if self.rows > 0 { self.flush()? } else { Encoded::default() };
        Ok(vec![last, Encoded { bytes: self.format.close()?, escaped: 0 }])
    }

    fn flush(&mut self) -> Result<Encoded> {
        let pending = take(&mut self.pending);
        let columns = self.schema.fields().par_iter().enumerate().map(|(column, field)| {
            let parts: Vec<_> = pending
                .iter()
                .map(|part| cast(part.column(column), field.data_type()))
                .try_collect()?;
            concat(&parts.iter().map(AsRef::as_ref).collect_vec())
        });
        let options = RecordBatchOptions::new().with_row_count(Some(take(&mut self.rows)));
        let group = RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_>>()?,
            &options,
        )?;
        drop(pending);
        self.values = 0;
        Ok(Encoded { bytes: self.format.encode(&group)?, escaped: 0 })
    }
}

/// A measure of size that adds up over slices, as the bytes of their shared buffers do not.
fn values(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().iter().flatten().map(|items| items.len()).sum(),
        DataType::FixedSizeList(_, size) => array.len() * *size as usize,
        DataType::Utf8View => {
            array.as_string_view().iter().map(|text| 1 + text.map_or(0, str::len) / 8).sum()
        }
        DataType::Utf8 => {
            array.as_string::<i32>().iter().map(|text| 1 + text.map_or(0, str::len) / 8).sum()
        }
        _ => array.len(),
    }
}

impl Groups for FileWriter<Vec<u8>> {
    fn encode(&mut self, group: &RecordBatch) -> Result<Vec<u8>> {
        self.write(group).map(|()| take(self.get_mut()))
    }

    fn close(&mut self) -> Result<Vec<u8>> {
        self.finish().map(|()| take(self.get_mut()))
    }
}

/// Encodes the columns of a row group in parallel.
pub(super) struct Parquet {
    file: SerializedFileWriter<Vec<u8>>,
    factory: ArrowRowGroupWriterFactory,
}

impl Parquet {
    pub fn new(schema: &SchemaRef) -> Result<Self> {
        Self::suited_to(&RecordBatch::new_empty(schema.clone()))
    }

    /// A dictionary of values that never repeat costs time, and makes the file larger.
    fn suited_to(group: &RecordBatch) -> Result<Self> {
        let columns = group.schema_ref().fields().par_iter().zip(group.columns());
        let plain = columns.filter(|(_, column)| hardly_repeats(column).unwrap_or(false));
        let plain: Vec<_> = plain.map(|(field, _)| field.name().clone()).collect();
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        let properties = plain.into_iter().fold(properties, |properties, name| {
            properties.set_column_dictionary_enabled(name.into(), false)
        });
        let writer = ArrowWriter::try_new(Vec::new(), group.schema(), Some(properties.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self { file, factory })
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

impl Groups for Parquet {
    fn encode(&mut self, group: &RecordBatch) -> Result<Vec<u8>> {
        type Parts<T> = std::result::Result<Vec<T>, ParquetError>;
        if self.file.flushed_row_groups().is_empty() {
            *self = Self::suited_to(group)?;
        }
        let columns = group.schema_ref().fields().par_iter().zip(group.columns());
        let leaves =
            columns.map(|(field, array)| compute_leaves(field, array)).collect::<Parts<_>>()?;
        let writers = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        let jobs =
            writers.into_par_iter().zip(leaves.into_iter().flatten().collect_vec()).with_max_len(1);
        let chunks = jobs
            .map(|(mut writer, leaf)| writer.write(&leaf).and_then(|()| writer.close()))
            .collect::<Parts<_>>()?;
        let mut row_group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut row_group))?;
        row_group.close()?;
        Ok(take(self.file.inner_mut()))
    }

    fn close(&mut self) -> Result<Vec<u8>> {
        self.file.finish()?;
        Ok(take(self.file.inner_mut()))
    }
}
