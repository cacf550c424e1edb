//! Arrays as bytes, buffer for buffer.
//!
//! Arrow IPC spends microseconds on the schema of each array, and a wide sweep has a hundred
//! thousand of a few bytes each. This also gives back the very layout that it was given, so not even
//! an output in Arrow's own format shows where an array came from.

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::DataType;
use indexmap::IndexSet;

use super::record::ALIGNMENT;

#[derive(Default)]
pub struct Encoder {
    /// An array names its type by its place here.
    pub types: IndexSet<DataType, foldhash::fast::RandomState>,
    pub bytes: Vec<u8>,
}

impl Encoder {
    /// Gives where the array starts. It gives up once there would be more than `most` bytes, since a
    /// slice takes all of its parent's values along.
    pub fn add(&mut self, array: &ArrayRef, most: usize) -> Option<usize> {
        let start = self.bytes.len();
        self.data(&array.to_data(), most).map(|()| start)
    }

    fn data(&mut self, data: &ArrayData, most: usize) -> Option<()> {
        let known = self.types.get_index_of(data.data_type());
        let data_type = known.unwrap_or_else(|| self.types.insert_full(data.data_type().clone()).0);
        let nulls = data.nulls().map(|nulls| nulls.inner().sliced());
        let (buffers, children) = (data.buffers(), data.child_data());
        let has_nulls = usize::from(nulls.is_some());
        for number in
            [data_type, data.len(), data.offset(), has_nulls, buffers.len(), children.len()]
        {
            self.number(number);
        }
        for buffer in nulls.iter().chain(buffers) {
            if self.bytes.len() + buffer.len() > most {
                return None;
            }
            self.number(buffer.len());
            self.bytes.resize(self.bytes.len().next_multiple_of(ALIGNMENT), 0);
            self.bytes.extend_from_slice(buffer);
        }
        children.iter().try_for_each(|child| self.data(child, most))
    }

    fn number(&mut self, number: usize) {
        self.bytes.extend_from_slice(&(number as u64).to_le_bytes());
    }
}

/// The array that starts at `at`. It points into the bytes.
pub fn decode(bytes: &Buffer, types: &[DataType], at: usize) -> Option<ArrayRef> {
    Decoder { bytes, types, at }.data().map(make_array)
}

struct Decoder<'a> {
    bytes: &'a Buffer,
    types: &'a [DataType],
    at: usize,
}

impl Decoder<'_> {
    fn data(&mut self) -> Option<ArrayData> {
        let data_type = self.types.get(self.number()?)?.clone();
        let [length, offset, has_nulls, buffers, children] = [(); 5].map(|()| self.number());
        let (length, mut nulls) = (length?, None);
        if has_nulls? == 1 {
            let bits = self.buffer().filter(|bits| bits.len() >= length.div_ceil(8))?;
            nulls = Some(NullBuffer::new(BooleanBuffer::new(bits, 0, length)));
        }
        let buffers = (0..buffers?).map(|_| self.buffer()).collect::<Option<_>>()?;
        let children = (0..children?).map(|_| self.data()).collect::<Option<_>>()?;
        let data = ArrayData::builder(data_type).len(length).offset(offset?).nulls(nulls);
        data.buffers(buffers).child_data(children).align_buffers(true).build().ok()
    }

    fn buffer(&mut self) -> Option<Buffer> {
        let length = self.number()?;
        let start = self.at.next_multiple_of(ALIGNMENT);
        self.at = start.checked_add(length).filter(|end| *end <= self.bytes.len())?;
        Some(self.bytes.slice_with_length(start, length))
    }

    fn number(&mut self) -> Option<usize> {
        let number = u64::from_le_bytes(*self.bytes.get(self.at..)?.first_chunk()?);
        self.at += 8;
        number.try_into().ok()
    }
}
