//! Decimals and text whose pages are all codes into a dictionary.
//!
//! The library looks each code up, and then widens the value to Arrow's 16 bytes. Widening the
//! dictionary instead, once, reads such a column about twice as fast.

use std::collections::VecDeque;
use std::sync::Arc;

use ::parquet::basic::{Encoding, Type};
use ::parquet::column::page::{Page, PageReader};
use ::parquet::errors::Result;
use ::parquet::file::metadata::ColumnChunkMetaData;
use arrow::array::{Array, ArrayRef, Decimal128Array, StringViewBuilder, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;

use super::pages::{Pages, damaged};

/// One column of some whole row groups.
pub(super) struct Coded {
    data_type: DataType,
    chunks: VecDeque<Chunk>,
}

struct Chunk {
    pages: Box<dyn PageReader>,
    stored: Type,
    /// The bytes of a value, if all have as many.
    width: usize,
    is_optional: bool,
    /// The rows in the pages that are yet to be read.
    rows: usize,
    dictionary: Option<ArrayRef>,
    /// What is left of the current page.
    codes: UInt32Array,
}

impl Coded {
    /// Each chunk comes with its rows. `None` if this cannot read one of them.
    pub fn new<'a>(
        pages: &Pages,
        chunks: impl Iterator<Item = (&'a ColumnChunkMetaData, usize)>,
        data_type: &DataType,
    ) -> Option<Self> {
        let chunk = |(chunk, rows): (&ColumnChunkMetaData, usize)| {
            let (column, encodings) = (chunk.column_descr(), chunk.page_encoding_stats_mask()?);
            let width = match (data_type, chunk.column_type()) {
                (DataType::Utf8View, Type::BYTE_ARRAY) => 0,
                (DataType::Decimal128(..), Type::INT32) => 4,
                (DataType::Decimal128(..), Type::INT64) => 8,
                (DataType::Decimal128(..), Type::FIXED_LEN_BYTE_ARRAY) => {
                    usize::try_from(column.type_length()).ok().filter(|n| (1..=16).contains(n))?
                }
                _ => return None,
            };
            let is_flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
            (is_flat && encodings.is_only(Encoding::RLE_DICTIONARY)).then_some(())?;
            Some(Chunk {
                pages: pages.of(chunk, rows).ok()?,
                stored: chunk.column_type(),
                width,
                is_optional: column.max_def_level() == 1,
                rows,
                dictionary: None,
                codes: UInt32Array::new_null(0),
            })
        };
        Some(Self {
            data_type: data_type.clone(),
            chunks: chunks.map(chunk).collect::<Option<_>>()?,
        })
    }

    pub fn next(&mut self, mut rows: usize) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while rows > 0 {
            let chunk = self.chunks.front_mut().ok_or_else(damaged)?;
            if chunk.rows + chunk.codes.len() == 0 {
                self.chunks.pop_front();
                continue;
            }
            let length = rows.min(chunk.rows + chunk.codes.len());
            parts.push(chunk.next(length, &self.data_type)?);
            rows -= length;
        }
        Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}

impl Chunk {
    fn next(&mut self, mut rows: usize, data_type: &DataType) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while rows > 0 {
            if self.codes.is_empty() {
                self.turn_page(data_type)?;
            }
            let length = rows.min(self.codes.len());
            parts.push(self.codes.slice(0, length));
            self.codes = self.codes.slice(length, self.codes.len() - length);
            rows -= length;
        }
        let codes = concat(&parts.iter().map(|part| part as &dyn Array).collect::<Vec<_>>())?;
        // A code past the dictionary's end panics, which the caller reports as damage.
        Ok(take(self.dictionary.as_ref().ok_or_else(damaged)?, &codes, None)?)
    }

    fn turn_page(&mut self, data_type: &DataType) -> Result<()> {
        let page = self.pages.get_next_page()?.ok_or_else(damaged)?;
        let (bytes, count) = (&page.buffer()[..], page.num_values() as usize);
        let parts = match page {
            Page::DictionaryPage { .. } => {
                self.dictionary = Some(self.values(bytes, count, data_type).ok_or_else(damaged)?);
                return Ok(());
            }
            _ if page.encoding() != Encoding::RLE_DICTIONARY => None,
            Page::DataPage { .. } if !self.is_optional => Some((&[][..], bytes)),
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => split_sized(bytes),
            Page::DataPage { .. } => None,
            Page::DataPageV2 { def_levels_byte_len: def, rep_levels_byte_len: rep, .. } => {
                bytes.get(rep as usize..).and_then(|rest| rest.split_at_checked(def as usize))
            }
        };
        let (levels, codes) = parts.ok_or_else(damaged)?;
        self.rows = self.rows.checked_sub(count).ok_or_else(damaged)?;
        let levels = Some(levels).filter(|_| self.is_optional);
        self.codes = page_codes(levels, codes, count).ok_or_else(damaged)?;
        Ok(())
    }

    fn values(&self, mut bytes: &[u8], count: usize, data_type: &DataType) -> Option<ArrayRef> {
        if self.stored == Type::BYTE_ARRAY {
            let mut texts = StringViewBuilder::new();
            for _ in 0..count {
                let text;
                (text, bytes) = split_sized(bytes)?;
                texts.append_value(simdutf8::basic::from_utf8(text).ok()?);
            }
            return Some(Arc::new(texts.finish()));
        }
        let bytes = bytes.get(..count.checked_mul(self.width)?)?;
        let big_endian = |value: &[u8]| {
            value[1..]
                .iter()
                .fold(i128::from(value[0] as i8), |all, byte| all << 8 | i128::from(*byte))
        };
        let values: Vec<i128> = match self.stored {
            Type::INT32 => {
                bytes.as_chunks().0.iter().map(|v| i32::from_le_bytes(*v).into()).collect()
            }
            Type::INT64 => {
                bytes.as_chunks().0.iter().map(|v| i64::from_le_bytes(*v).into()).collect()
            }
            _ => bytes.chunks_exact(self.width).map(big_endian).collect(),
        };
        Some(Arc::new(Decimal128Array::from(values).with_data_type(data_type.clone())))
    }
}

/// The bytes that a leading length covers, and the rest.
fn split_sized(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

/// A page stores no code for a null. `levels` say which rows have one.
fn page_codes(levels: Option<&[u8]>, codes: &[u8], rows: usize) -> Option<UInt32Array> {
    let (width, codes) = codes.split_first().unwrap_or((&0, &[]));
    let levels = levels.map_or(Some(Vec::new()), |levels| unpack(levels, 1, rows))?;
    let missing = levels.iter().filter(|level| **level == 0).count();
    let present = unpack(codes, usize::from(*width), rows - missing)?;
    if missing == 0 {
        return Some(present.into());
    }
    let valid: NullBuffer = levels.iter().map(|level| *level != 0).collect();
    let mut spread = vec![0; rows];
    valid.valid_indices().zip(present).for_each(|(row, code)| spread[row] = code);
    Some(UInt32Array::new(spread.into(), Some(valid)))
}

/// Parquet's hybrid of runs and bit-packing: a header says how often one number repeats, or how
/// many groups of eight follow.
fn unpack(mut bytes: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
    macro_rules! by_width {
        ($($width:literal)*) => { [$(groups_of::<$width>),*] };
    }
    let all = by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    let unpack_groups = *all.get(width)?;
    let mut numbers: Vec<u32> = Vec::with_capacity(count + 8);
    while numbers.len() < count {
        let length = 1 + bytes.iter().take(5).position(|byte| *byte < 0x80)?;
        let header =
            bytes[..length].iter().rfold(0, |all, byte| all << 7 | usize::from(byte & 0x7f));
        let left = count - numbers.len();
        bytes = &bytes[length..];
        if header & 1 == 0 {
            let value;
            (value, bytes) = bytes.split_at_checked(width.div_ceil(8))?;
            let value = value.iter().rfold(0, |all, byte| all << 8 | u32::from(*byte));
            numbers.extend(std::iter::repeat_n(value, left.min(header >> 1)));
            continue;
        }
        let groups = (header >> 1).min(left.div_ceil(8));
        // Some writers leave out the padding of the last group.
        (bytes.len() * 8 >= left.min(8 * groups) * width).then_some(())?;
        unpack_groups(bytes, groups, &mut numbers);
        bytes = &bytes[bytes.len().min(groups * width)..];
    }
    numbers.truncate(count);
    Some(numbers)
}

/// Appends some groups of eight numbers. With the width known, each is a load, a shift and a mask.
fn groups_of<const WIDTH: usize>(bytes: &[u8], groups: usize, numbers: &mut Vec<u32>) {
    const SLACK: usize = 40;
    let start = numbers.len();
    numbers.resize(start + 8 * groups, 0);
    let mut last = [0; SLACK];
    for (index, eight) in numbers[start..].as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let rest = &bytes[index * WIDTH..];
        let group = rest.first_chunk::<SLACK>().unwrap_or_else(|| {
            last[..rest.len()].copy_from_slice(rest);
            &last
        });
        for (at, number) in eight.iter_mut().enumerate() {
            let word =
                group[at * WIDTH / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
            *number = (word >> (at * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
}
