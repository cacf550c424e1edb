//! Room on disk, for what does not fit in memory.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use super::{Error, Result, batch_of, compact};

/// A temporary file with no name, so that it goes when the process does, however that ends.
pub struct Scratch {
    file: File,
    end: AtomicU64,
}

/// Where an array is in a [`Scratch`].
#[derive(Clone)]
pub struct Spilled {
    offset: u64,
    bytes: usize,
    /// The type of numbers that were written bare. Any other array is written as Arrow IPC.
    bare: Option<DataType>,
}

impl Spilled {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(failed)?, end: 0.into() })
    }

    /// Sets some bytes aside, and gives their offset.
    pub fn reserve(&self, bytes: usize) -> u64 {
        self.end.fetch_add(bytes as u64, Relaxed)
    }

    /// The bytes that have been set aside.
    pub fn size(&self) -> u64 {
        self.end.load(Relaxed)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, offset).map_err(failed)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.file.read_exact_at(into, offset).map_err(failed)
    }

    pub fn put(&self, array: &ArrayRef) -> Result<Spilled> {
        let put = |bytes: &[u8], bare| {
            let offset = self.reserve(bytes.len());
            self.write(offset, bytes).map(|()| Spilled { offset, bytes: bytes.len(), bare })
        };
        if let (Some(width), 0) = (array.data_type().primitive_width(), array.null_count()) {
            let data = array.to_data();
            let numbers = &data.buffers()[0][data.offset() * width..][..data.len() * width];
            return put(numbers, Some(array.data_type().clone()));
        }
        let batch = batch_of(vec![compact(array)], array.len())?;
        let room = Vec::with_capacity(super::held_bytes(batch.column(0)) + 4096);
        let mut writer = StreamWriter::try_new(room, batch.schema_ref())?;
        writer.write(&batch)?;
        put(&writer.into_inner()?, None)
    }

    pub fn get(&self, spilled: &Spilled) -> Result<ArrayRef> {
        let mut bytes = MutableBuffer::from_len_zeroed(spilled.bytes);
        self.read(spilled.offset, &mut bytes)?;
        let mut bytes = Buffer::from(bytes);
        if let Some(data_type) = &spilled.bare {
            let rows = spilled.bytes / data_type.primitive_width().unwrap_or(1);
            let numbers = ArrayData::builder(data_type.clone()).len(rows).add_buffer(bytes);
            return Ok(make_array(numbers.build()?));
        }
        let batch = StreamDecoder::new().decode(&mut bytes)?;
        Ok(batch.ok_or_else(|| Error::new("what was spilled is damaged"))?.column(0).clone())
    }
}

fn failed(error: std::io::Error) -> Error {
    let folder = std::env::temp_dir();
    Error::new(format!(
        "cannot spill to {}: {error}; point TMPDIR at a folder with room, or raise `--memory`",
        folder.display()
    ))
}
