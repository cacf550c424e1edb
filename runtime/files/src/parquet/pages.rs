//! Fetches and unpacks the pages of a file.

use std::cell::RefCell;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use ::parquet::basic::CompressionCodec;
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::ColumnChunkMetaData;
use ::parquet::file::reader::{ChunkReader, Length};
use ::parquet::file::serialized_reader::SerializedPageReader;
use bytes::{Buf, Bytes};
use itertools::Itertools;
use zstd::Decoder;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{Footer, MOST_ROWS};
use crate::error::Result;
use crate::storage::Handle;

/// Up to this size, a column of a row group takes no longer to unpack than Zstandard takes to start.
const SMALL_BYTES: i64 = 128 << 10;

/// The format has no room for a larger size.
const MOST_PAGE_BYTES: u64 = i32::MAX as u64;

/// A file, some ranges of which are in memory.
#[derive(Clone)]
pub(super) struct Pages {
    pub handle: Handle,
    /// Bytes after their offsets, in order.
    fetched: Arc<[(u64, Bytes)]>,
}

impl Pages {
    pub fn unfetched(handle: Handle) -> Self {
        Self { handle, fetched: Arc::new([]) }
    }

    pub fn fetch(
        handle: Handle,
        footer: &Footer,
        groups: &[(usize, Range<u64>)],
        columns: &[usize],
        most: usize,
    ) -> Result<Self> {
        let leaves = columns.iter().flat_map(|column| footer.leaves(*column)).collect_vec();
        let chunks = groups.iter().flat_map(|(group, _)| {
            leaves.iter().map(|leaf| footer.metadata().row_group(*group).column(*leaf))
        });
        let ranges = chunks.filter_map(|chunk| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()))
                    .ok()?;
            Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
                .filter(|range| range.end <= handle.size)
        });
        let join = |a: Range<u64>, b: Range<u64>| {
            if b.start <= a.end + 4096 { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
        };
        let mut ranges = ranges.sorted_by_key(|range| range.start).coalesce(join).collect_vec();
        let is_split = groups.iter().any(|(_, group)| group.end - group.start > 2 * MOST_ROWS);
        if is_split || ranges.iter().map(|range| range.end - range.start).sum::<u64>() > most as u64
        {
            ranges.clear();
        }
        let fetched = ranges
            .into_iter()
            .map(|range| Ok((range.start, handle.read(range)?.into())))
            .collect::<Result<_>>()?;
        Ok(Self { handle, fetched })
    }

    pub fn fetched_bytes(&self) -> usize {
        self.fetched.iter().map(|(_, bytes)| bytes.len()).sum()
    }

    /// Those of one column of a row group.
    pub fn of(
        &self,
        chunk: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Box<dyn PageReader>, ParquetError> {
        let open = |chunk| SerializedPageReader::new(Arc::new(self.clone()), chunk, rows, None);
        if chunk.compression_codec() != CompressionCodec::ZSTD
            || chunk.uncompressed_size() > SMALL_BYTES
        {
            return Ok(Box::new(open(chunk)?));
        }
        let packed =
            chunk.clone().into_builder().set_compression_codec(CompressionCodec::UNCOMPRESSED);
        Ok(Box::new(Unpacked(open(&packed.build()?)?)))
    }

    /// The fetched bytes from this offset on.
    fn from(&self, start: u64) -> Option<Bytes> {
        let (offset, bytes) =
            self.fetched[..self.fetched.partition_point(|(offset, _)| *offset <= start)].last()?;
        (start - offset < bytes.len() as u64).then(|| bytes.slice((start - offset) as usize..))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.handle.size
    }
}

impl ChunkReader for Pages {
    type T = Box<dyn Read + Send>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(match self.from(start) {
            Some(bytes) => Box::new(bytes.reader()),
            None => Box::new(BufReader::with_capacity(1024, self.handle.cursor(start))),
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if let Some(bytes) = self.from(start).filter(|bytes| bytes.len() >= length) {
            return Ok(bytes.slice(..length));
        }
        let bytes = self.handle.read(start..start.saturating_add(length as u64));
        bytes.map(Bytes::from).map_err(|error| ParquetError::External(error.into()))
    }
}

/// Pages in Zstandard. The library starts a compressor and a decompressor for each column of each
/// row group; these share their thread's.
struct Unpacked(SerializedPageReader<Pages>);

impl PageReader for Unpacked {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        thread_local!(static ZSTD: RefCell<DCtx<'static>> = RefCell::default());
        let Some(mut page) = self.0.get_next_page()? else { return Ok(None) };
        let (buffer, levels) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 {
                buf, def_levels_byte_len: def, rep_levels_byte_len: rep, ..
            } => (buf, *def as usize + *rep as usize),
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, packed) = buffer.split_at_checked(levels).ok_or_else(damaged)?;
        if !packed.is_empty() {
            let mut whole = Vec::with_capacity(2 * buffer.len());
            whole.extend_from_slice(levels);
            ZSTD.with_borrow_mut(|zstd| {
                zstd.reset(ResetDirective::SessionOnly).map_err(|_| damaged())?;
                let mut unpacked = Decoder::with_context(packed, zstd).take(MOST_PAGE_BYTES);
                Ok::<_, ParquetError>(unpacked.read_to_end(&mut whole)?)
            })?;
            *buffer = whole.into();
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.0.skip_next_page()
    }
}

impl Iterator for Unpacked {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

pub(super) fn damaged() -> ParquetError {
    ParquetError::General("a page is damaged".into())
}
