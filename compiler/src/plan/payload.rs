//! A state that is part of a plan, as a loaded model's are. In JSON it is Arrow IPC, in base64.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

#[derive(Clone, Debug)]
pub struct Payload(pub ArrayRef);

impl Payload {
    /// An Arrow IPC stream of one column.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ArrowError> {
        let batch = RecordBatch::try_from_iter([("state", self.0.clone())])?;
        let mut writer = StreamWriter::try_new(Vec::new(), &batch.schema())?;
        writer.write(&batch)?;
        writer.into_inner()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ArrowError> {
        // Unlike a reader, a decoder never allocates what a damaged length asks for; but it may panic.
        let decode = || StreamDecoder::new().decode(&mut Buffer::from(bytes));
        let damaged = |_| Err(ArrowError::IpcError("the state is damaged".into()));
        let batch = std::panic::catch_unwind(decode).unwrap_or_else(damaged)?;
        let column = batch.and_then(|batch| batch.columns().first().cloned());
        column.map(Self).ok_or_else(|| ArrowError::IpcError("there is no state".into()))
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .serialize_str(&BASE64_STANDARD.encode(self.to_bytes().map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map_err(de::Error::custom)?;
        Self::from_bytes(&bytes).map_err(de::Error::custom)
    }
}
