//! Parquet and Arrow IPC, which store rows in groups. The groups' bounds follow from the rows alone.

use std::mem::take;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::writer::FileWriter;
use itertools::Itertools;
use rayon::prelude::*;

use super::Encoded;
use crate::columns::cast;
use crate::source::BLOCK_ROWS;

pub(super) type Result<T> = std::result::Result<T, ArrowError>;

/// A group ends at the first whole block that reaches either limit.
const GROUP_ROWS: usize = 16 * BLOCK_ROWS;
const GROUP_VALUES: usize = 4 << 20;

/// A format that encodes a group of rows at a time, into memory.
pub(super) trait Groups: Send {
    /// Takes a group's blocks, in the types that they came in. Gives the bytes that are ready.
    fn encode(&mut self, blocks: Vec<RecordBatch>, schema: &SchemaRef) -> Result<Vec<u8>>;
    fn close(&mut self) -> Result<Vec<u8>>;
}

pub(super) struct Regrouped {
    format: Box<dyn Groups>,
    schema: SchemaRef,
    /// The group so far: its whole blocks, and the parts of the next.
    blocks: Vec<RecordBatch>,
    parts: Vec<RecordBatch>,
    rows: usize,
    values: usize,
}

impl Regrouped {
    pub fn new(format: impl Groups + 'static, schema: &SchemaRef) -> Self {
        let (format, schema) = (Box::new(format), schema.clone());
        Self { format, schema, blocks: Vec::new(), parts: Vec::new(), rows: 0, values: 0 }
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<Vec<Encoded>> {
        let (mut encoded, mut start) = (Vec::new(), 0);
        while start < batch.num_rows() {
            let room = BLOCK_ROWS - self.rows % BLOCK_ROWS;
            let part = batch.slice(start, room.min(batch.num_rows() - start));
            start += part.num_rows();
            self.rows += part.num_rows();
            self.values += part.columns().iter().map(values).sum::<usize>();
            self.parts.push(part);
            if self.rows.is_multiple_of(BLOCK_ROWS) {
                self.end_block()?;
                if self.rows >= GROUP_ROWS || self.values >= GROUP_VALUES {
                    encoded.push(self.end_group()?);
                }
            }
        }
        Ok(encoded)
    }

    pub fn finish(&mut self) -> Result<Vec<Encoded>> {
        self.end_block()?;
        let last = if self.rows > 0 { self.end_group()? } else { Encoded::default() };
        Ok(vec![last, Encoded { bytes: self.format.close()?, escaped: 0 }])
    }

    fn end_block(&mut self) -> Result<()> {
        let parts = take(&mut self.parts);
        if let Some(first) = parts.first() {
            self.blocks.push(concat_batches(first.schema_ref(), &parts)?);
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result<Encoded> {
        (self.rows, self.values) = (0, 0);
        Ok(Encoded { bytes: self.format.encode(take(&mut self.blocks), &self.schema)?, escaped: 0 })
    }
}

/// A measure of size that adds up over slices, as the bytes of their shared buffers do not.
fn values(array: &ArrayRef) -> usize {
    match array.data_type() {
        DataType::List(_) => array.as_list::<i32>().iter().flatten().map(|items| items.len()).sum(),
        DataType::FixedSizeList(_, size) => array.len() * *size as usize,
        DataType::Utf8View if array.null_count() == 0 => {
            array.as_string_view().lengths().map(|length| 1 + length as usize / 8).sum()
        }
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
    fn encode(&mut self, blocks: Vec<RecordBatch>, schema: &SchemaRef) -> Result<Vec<u8>> {
        let columns = schema.fields().par_iter().enumerate().map(|(at, field)| {
            let parts = blocks.par_iter().map(|block| cast(block.column(at), field.data_type()));
            let parts: Vec<_> = parts.collect::<Result<_>>()?;
            concat(&parts.iter().map(AsRef::as_ref).collect_vec())
        });
        let columns = columns.collect::<Result<_>>()?;
        let rows = blocks.into_iter().map(|block| block.num_rows()).sum();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let group = RecordBatch::try_new_with_options(schema.clone(), columns, &options)?;
        self.get_mut().reserve(group.get_array_memory_size());
        self.write(&group).map(|()| take(self.get_mut()))
    }

    fn close(&mut self) -> Result<Vec<u8>> {
        self.finish().map(|()| take(self.get_mut()))
    }
}
