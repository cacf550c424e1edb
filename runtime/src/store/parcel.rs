//! One entry of the store, and its form as Arrow IPC.

use std::collections::HashMap;
use std::io::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use sheaf_compiler::NodeId;
use sheaf_steps::operator::{Error, Record, Result, compact};

/// Some nodes' columns or states, or why they failed.
#[derive(Default)]
pub struct Parcel(pub foldhash::HashMap<NodeId, Result<ArrayRef>>);

const FAILURES: &str = "failures";

impl Parcel {
    pub fn get(&self, id: NodeId) -> Result<ArrayRef> {
        self.0.get(&id).cloned().unwrap_or_else(|| Err(missing(id)))
    }

    pub fn bytes(&self) -> usize {
        self.0.values().flatten().map(bytes_of).sum()
    }

    /// One row, with a list for each node. Failures go in the schema's metadata.
    pub fn write(&self, out: impl Write) -> Result<()> {
        let mut record = Record::new().number(FAILURES, 0u8);
        let mut failures = Vec::new();
        for (id, entry) in &self.0 {
            match entry {
                Ok(array) => record = record.field(&id.0.to_string(), compact(array)),
                Err(error) => failures.push((id, error)),
            }
        }
        let mut batch = RecordBatch::from(record.finish().as_struct());
        let failures = serde_json::to_string(&failures).map_err(Error::new)?;
        batch.schema_metadata_mut().insert(FAILURES.into(), failures);
        let mut writer = StreamWriter::try_new(out, &batch.schema())?;
        writer.write(&batch)?;
        writer.finish()?;
        Ok(writer.flush()?)
    }

    /// The arrays point into the bytes.
    pub fn read(bytes: Bytes) -> Result<Self> {
        let damaged = || Error::new("an entry of the store is damaged");
        let batch = StreamDecoder::new().decode(&mut bytes.into())?.ok_or_else(damaged)?;
        let schema = batch.schema();
        let failures = schema.metadata().get(FAILURES).ok_or_else(damaged)?;
        let failures: Vec<(NodeId, Error)> =
            serde_json::from_str(failures).map_err(|_| damaged())?;
        let mut entries: HashMap<_, _, _> =
            failures.into_iter().map(|(id, e)| (id, Err(e))).collect();
        for (field, list) in schema.fields().iter().zip(batch.columns()).skip(1) {
            let id = NodeId(field.name().parse().map_err(|_| damaged())?);
            entries.insert(id, Ok(list.as_list_opt::<i64>().ok_or_else(damaged)?.value(0)));
        }
        Ok(Self(entries))
    }
}

impl FromIterator<(NodeId, Result<ArrayRef>)> for Parcel {
    fn from_iter<I: IntoIterator<Item = (NodeId, Result<ArrayRef>)>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

pub fn missing(id: NodeId) -> Error {
    Error::new(format!("node {} is not in the store", id.0))
}

/// The bytes of an array's own rows, though it may be a slice of something larger.
pub fn bytes_of(array: &ArrayRef) -> usize {
    if let Some(width) = array.data_type().primitive_width() {
        return width * array.len();
    }
    if let Some(text) = array.as_string_view_opt() {
        let is_inline = text.data_buffers().is_empty();
        return 16 * text.len() + if is_inline { 0 } else { text.total_buffer_bytes_used() };
    }
    array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size())
}
