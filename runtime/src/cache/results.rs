//! The body of a record of results: some arrays, and the notes that were made on the way to them.
//!
//! ```text
//! body = arrays, where each starts, JSON of their types and the notes, the JSON's length
//! ```

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::arrays::{self, Encoder};
use super::record::{self, Address, Shelf};
use super::remarks::Said;

pub struct Results {
    body: Buffer,
    /// Where the arrays' starts are.
    starts: usize,
    types: Vec<DataType>,
    pub notes: Vec<Said>,
}

impl Results {
    /// A whole record, unless the arrays take more than `most` bytes.
    pub fn seal(
        shelf: Shelf,
        items: &[(Address, ArrayRef)],
        notes: &[Arc<Said>],
        most: usize,
    ) -> Option<Vec<u8>> {
        let mut encoder = Encoder::default();
        let start = |(_, array): &(_, _)| Some((encoder.add(array, most)? as u64).to_le_bytes());
        let starts: Vec<_> = items.iter().map(start).collect::<Option<_>>()?;
        let about = serde_json::to_vec(&(&encoder.types, notes)).ok()?;
        let length = (about.len() as u64).to_le_bytes();
        let addresses = items.iter().map(|(address, _)| *address).collect_vec();
        let body = [&encoder.bytes, starts.as_flattened(), &about, &length];
        Some(record::seal(shelf, &addresses, &body))
    }

    pub fn open(body: Buffer, arrays: usize) -> Option<Self> {
        let (rest, length) = body.split_last_chunk()?;
        let about = rest.len().checked_sub(u64::from_le_bytes(*length) as usize)?;
        let (types, notes) = serde_json::from_slice(&rest[about..]).ok()?;
        Some(Self { starts: about.checked_sub(8 * arrays)?, body, types, notes })
    }

    pub fn array(&self, index: usize) -> Option<ArrayRef> {
        let start = record::number(&mut self.body.get(self.starts + 8 * index..)?).ok()?;
        arrays::decode(&self.body, &self.types, start as usize)
    }
}
