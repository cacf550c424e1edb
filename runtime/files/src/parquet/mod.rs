//! Parquet. A piece is a range of rows: a row group, several small ones, or a part of a large one.

mod coded;
mod ranges;
mod sizes;

use std::collections::{HashMap, HashSet};
use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use ::parquet::arrow::ProjectionMask;
use ::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder, RowSelectionPolicy,
};
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::{ParquetStatisticsPolicy, RowGroupMetaData};
use ::parquet::file::reader::{ChunkReader, Length};
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::{Buf, Bytes};
use itertools::{Either, Itertools};
use rayon::prelude::*;

use self::coded::Coded;
pub(crate) use self::ranges::ranges;
use self::sizes::Sizes;
use crate::columns::unite;
use crate::error::{Error, Result, guarded};
use crate::recent::Recent;
use crate::source::{BLOCK_ROWS, Block, Blocks, Description, Input, Piece, Reader, block_sizes};
use crate::storage::{FileId, Handle};

/// A larger row group is split. Each part decodes the dictionaries again, so parts are not made small.
const MOST_ROWS: u64 = 32 * BLOCK_ROWS as u64;

/// Row groups are joined until they have this many bytes, or a block's worth of rows.
const LEAST_BYTES: i64 = 4 << 20;

/// Up to this size the asked columns are fetched whole, in a few reads, instead of page by page.
const FETCH_BYTES: usize = 64 << 20;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let files = input.each(|file| {
        let footer = footer(&file.open()?)?;
        Ok((footer.schema().clone(), pieces(footer.metadata().row_groups())))
    })?;
    unite(input, files, Reader::Parquet)
}

fn pieces(groups: &[RowGroupMetaData]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let (mut start, mut bytes) = (0, 0i64);
    for (index, (group, rows)) in groups.iter().zip(row_ranges(groups)).enumerate() {
        bytes = bytes.saturating_add(group.total_byte_size());
        if rows.end - start >= BLOCK_ROWS as u64
            || bytes >= LEAST_BYTES
            || index + 1 == groups.len()
        {
            for from in (start..rows.end).step_by(MOST_ROWS as usize) {
                let end = rows.end.min(from + MOST_ROWS);
                pieces.push(Piece { range: from..end, rows: end - from });
            }
            (start, bytes) = (rows.end, 0);
        }
    }
    pieces
}

fn row_ranges(groups: &[RowGroupMetaData]) -> impl Iterator<Item = Range<u64>> {
    groups.iter().scan(0, |end, group| {
        let start = *end;
        *end += group.num_rows() as u64;
        Some(start..*end)
    })
}

fn footer(handle: &Handle) -> Result<ArrowReaderMetadata> {
    static FOOTERS: Recent<FileId, ArrowReaderMetadata> = Recent::new();
    let load = || {
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let stored = ArrowReaderMetadata::load(
            &Pages { handle: handle.clone(), fetched: Arc::new([]) },
            options.clone(),
        )?;
        if stored
            .metadata()
            .row_groups()
            .iter()
            .any(|group| !(0..=i32::MAX.into()).contains(&group.num_rows()))
        {
            return Err(ParquetError::General(
                "a row group has an impossible number of rows".into(),
            ));
        }
        let fields = stored
            .schema()
            .fields()
            .iter()
            .map(|field| Field::clone(field).with_data_type(decoded(field.data_type())));
        let wanted = options.with_schema(Arc::new(Schema::new(fields.collect_vec())));
        Ok(ArrowReaderMetadata::try_new(stored.metadata().clone(), wanted).unwrap_or(stored))
    };
    let path = &handle.file.path;
    FOOTERS.get(handle.file.clone(), || {
        guarded(load).map_err(|cause| Error::new(format!("cannot read {path} as Parquet: {cause}")))
    })
}

/// Text is decoded straight into views, which saves copying it.
fn decoded(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Dictionary(_, values) => decoded(values),
        other => other.clone(),
    }
}

pub(crate) fn row_bytes(file: &FileId, piece: &Piece, columns: &[usize]) -> Result<usize> {
    let footer = footer(&file.open()?)?;
    Ok(Sizes::of(&footer, &overlapping(&footer, &piece.range), columns).row)
}

pub(crate) fn read(
    file: &FileId,
    piece: &Piece,
    columns: Vec<usize>,
    memory: usize,
) -> Result<Blocks<'static>> {
    let handle = file.open()?;
    let footer = footer(&handle)?;
    let groups = overlapping(&footer, &piece.range);
    let sizes = Sizes::of(&footer, &groups, &columns);
    let pages = Pages::fetch(handle, &footer, &groups, &columns, FETCH_BYTES.min(memory / 2))?;
    let memory = memory - pages.fetched.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
    // A decoder holds a decompressor of some hundred kilobytes, which is more than a column of a short piece
    // takes. So a short piece is decoded whole, a few columns at a time. So is each strip of a piece whose
    // decoders do not fit together.
    let strip = (memory / sizes.row.max(1) / BLOCK_ROWS).clamp(1, 32) * BLOCK_ROWS;
    let is_short = piece.rows <= strip.min(4 * BLOCK_ROWS) as u64;
    let rows = piece.range.clone();
    if !is_short && sizes.decoders <= memory.max(strip * sizes.row) {
        return Ok(Scan { pages, footer, groups, rows }.blocks(&columns, HashMap::new()));
    }
    let sorted = columns.iter().copied().sorted().dedup().collect_vec();
    Ok(Box::new(rows.clone().step_by(strip).flat_map(move |start| {
        let rows = start..rows.end.min(start + strip as u64);
        let groups = overlapping(&footer, &rows);
        let scan = Scan { pages: pages.clone(), footer: footer.clone(), groups, rows };
        // Starting a decoder takes a look at every column of the file.
        let few = sorted.len().div_ceil(128).max(8);
        let decoded = sorted.par_chunks(few).filter_map(|few| scan.whole(few).ok()).flatten();
        scan.blocks(&columns, decoded.collect())
    })))
}

/// Some rows of a file, and the row groups that hold them.
struct Scan {
    pages: Pages,
    footer: ArrowReaderMetadata,
    groups: Vec<(usize, Range<u64>)>,
    rows: Range<u64>,
}

impl Scan {
    /// A damaged column fails alone: each that is not `decoded` is given a decoder of its own.
    fn blocks(&self, columns: &[usize], decoded: HashMap<usize, Vec<ArrayRef>>) -> Blocks<'static> {
        let start = |column| match decoded.get(column) {
            Some(arrays) => Either::Left(Vec::clone(arrays).into_iter().map(Ok)),
            None => Either::Right(self.arrays(*column)),
        };
        let mut columns = columns.iter().map(start).collect_vec();
        Box::new(block_sizes(self.rows.end - self.rows.start).map(move |rows| {
            Ok(Block { rows, columns: columns.iter_mut().filter_map(Iterator::next).collect() })
        }))
    }

    /// One array for each block. After an error, every later one is that error.
    fn arrays(&self, column: usize) -> impl Iterator<Item = Result<ArrayRef>> + Send + use<> {
        let mut decoder = guarded(|| match self.coded(column) {
            Some(coded) => Ok(Either::Left(coded)),
            None => self.decoder(&[column]).map(Either::Right),
        });
        let path = self.pages.handle.file.path.clone();
        let field = self.footer.schema().fields()[column].clone();
        block_sizes(self.rows.end - self.rows.start).map(move |rows| {
            let array = match &mut decoder {
                Ok(Either::Left(coded)) => guarded(|| coded.next(rows)),
                Ok(Either::Right(any)) => next(any, 1, rows).map(|batch| batch.column(0).clone()),
                Err(cause) => Err(cause.clone()),
            };
            array.map_err(|cause| {
                let name = field.name().escape_debug();
                let error =
                    Error::new(format!("{path}, column `{name}`: cannot decode it: {cause}"));
                decoder = Err(cause);
                error
            })
        })
    }

    fn coded(&self, column: usize) -> Option<Coded> {
        let Self { pages, footer, groups, rows } = self;
        (*rows == (groups.first()?.1.start..groups.last()?.1.end)).then_some(())?;
        let leaf = leaf(footer, column)?;
        let chunks = groups.iter().map(|(group, rows)| {
            (footer.metadata().row_group(*group).column(leaf), (rows.end - rows.start) as usize)
        });
        Coded::new(pages, chunks, footer.schema().field(column).data_type())
    }

    /// Every block of each of these columns, which are in the file's order.
    fn whole(&self, columns: &[usize]) -> Result<Vec<(usize, Vec<ArrayRef>)>, String> {
        let mut decoder = guarded(|| self.decoder(columns))?;
        let sizes = block_sizes(self.rows.end - self.rows.start);
        let batches: Vec<_> =
            sizes.map(|rows| next(&mut decoder, columns.len(), rows)).try_collect()?;
        let arrays = |at| batches.iter().map(|batch| batch.column(at).clone()).collect();
        Ok(columns.iter().enumerate().map(|(at, &column)| (column, arrays(at))).collect())
    }

    fn decoder(&self, columns: &[usize]) -> Result<ParquetRecordBatchReader, ParquetError> {
        let Self { pages, footer, groups, rows } = self;
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), footer.clone())
                .with_projection(ProjectionMask::roots(
                    footer.parquet_schema(),
                    columns.iter().copied(),
                ))
                .with_row_groups(groups.iter().map(|(group, _)| *group).collect())
                .with_batch_size(BLOCK_ROWS);
        if let (Some((_, first)), Some((_, last))) = (groups.first(), groups.last())
            && (first.start..last.end) != *rows
        {
            builder = (builder.with_row_selection_policy(RowSelectionPolicy::Selectors))
                .with_offset((rows.start - first.start) as usize)
                .with_limit((rows.end - rows.start) as usize);
        }
        builder.build()
    }
}

fn next(
    decoder: &mut ParquetRecordBatchReader,
    columns: usize,
    rows: usize,
) -> Result<RecordBatch, String> {
    let batch = guarded(|| decoder.next().transpose())?;
    let batch = batch.filter(|batch| (batch.num_columns(), batch.num_rows()) == (columns, rows));
    batch.ok_or_else(|| "it has other rows than the footer says".into())
}

/// The first of the stored columns that make up a column.
fn leaf(footer: &ArrowReaderMetadata, column: usize) -> Option<usize> {
    let schema = footer.parquet_schema();
    (0..schema.num_columns()).find(|leaf| schema.get_column_root_idx(*leaf) == column)
}

/// The row groups that hold these rows, each with its own rows.
fn overlapping(footer: &ArrowReaderMetadata, rows: &Range<u64>) -> Vec<(usize, Range<u64>)> {
    let groups = row_ranges(footer.metadata().row_groups()).enumerate();
    groups.filter(|(_, group)| group.start < rows.end && rows.start < group.end).collect()
}

/// A file, some ranges of which are in memory.
#[derive(Clone)]
struct Pages {
    handle: Handle,
    /// Bytes after their offsets, in order.
    fetched: Arc<[(u64, Bytes)]>,
}

impl Pages {
    fn fetch(
        handle: Handle,
        footer: &ArrowReaderMetadata,
        groups: &[(usize, Range<u64>)],
        columns: &[usize],
        most: usize,
    ) -> Result<Self> {
        let columns: HashSet<_> = columns.iter().collect();
        let is_asked = |leaf| columns.contains(&footer.parquet_schema().get_column_root_idx(leaf));
        let chunks = groups.iter().flat_map(|(group, _)| {
            footer.metadata().row_group(*group).columns().iter().enumerate()
        });
        let ranges = chunks.filter(|(leaf, _)| is_asked(*leaf)).filter_map(|(_, chunk)| {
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
