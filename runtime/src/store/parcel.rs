//! One entry of the store, and its form as Arrow IPC.

use std::io::Write;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sheaf_compiler::NodeId;
use sheaf_steps::operator::{Error, Record, Result, bytes_of, compact};

use super::loans::Loan;

/// Some nodes' columns or states, or why they failed.
#[derive(Default)]
pub struct Parcel(pub foldhash::HashMap<NodeId, Result<ArrayRef>>);

const ABOUT: &str = "about";

#[derive(Serialize, Deserialize)]
struct About {
    failures: Vec<(NodeId, Error)>,
    lenders: usize,
    loans: Vec<Loan>,
}

impl Parcel {
    pub fn get(&self, id: NodeId) -> Result<ArrayRef> {
        self.0.get(&id).cloned().unwrap_or_else(|| Err(missing(id)))
    }

    pub fn bytes(&self) -> usize {
        self.0.values().flatten().map(bytes_of).sum()
    }

    /// One row, with a list for each lender and each node. The rest goes in the schema's metadata.
    pub fn write(&self, out: impl Write) -> Result<()> {
        let (rest, lenders, loans) = self.without_loans();
        let mut about = About { failures: Vec::new(), lenders: lenders.len(), loans };
        let mut record = Record::new().number(ABOUT, 0u8);
        for (at, lender) in lenders.into_iter().enumerate() {
            record = record.field(&format!("lender {at}"), lender);
        }
        for (id, entry) in rest.0 {
            match entry {
                Ok(array) => record = record.field(&id.0.to_string(), compact(&array)),
                Err(error) => about.failures.push((id, error)),
            }
        }
        let mut batch = RecordBatch::from(record.finish().as_struct());
        let about = serde_json::to_string(&about).map_err(Error::new)?;
        batch.schema_metadata_mut().insert(ABOUT.into(), about);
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
        let about = schema.metadata().get(ABOUT).ok_or_else(damaged)?;
        let about: About = serde_json::from_str(about).map_err(|_| damaged())?;
        let lists = batch.columns().iter().skip(1);
        let arrays = lists.map(|list| Some(list.as_list_opt::<i64>()?.value(0)));
        let arrays: Vec<_> = arrays.collect::<Option<_>>().ok_or_else(damaged)?;
        let (lenders, own) = arrays.split_at_checked(about.lenders).ok_or_else(damaged)?;
        let mut parcel: Self = about.failures.into_iter().map(|(id, e)| (id, Err(e))).collect();
        for (field, array) in schema.fields().iter().skip(1 + lenders.len()).zip(own) {
            let id = NodeId(field.name().parse().map_err(|_| damaged())?);
            parcel.0.insert(id, Ok(array.clone()));
        }
        parcel.with_loans(lenders, about.loans).ok_or_else(damaged)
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
