//! Parquet. A piece is a range of rows: a row group, several small ones, or a part of a large one.

mod coded;
mod footer;
mod pages;
mod ranges;
mod scan;
mod sizes;

use std::collections::HashMap;
use std::ops::Range;

use ::parquet::file::metadata::RowGroupMetaData;
use itertools::Itertools;
use rayon::prelude::*;

use self::footer::Footer;
use self::pages::Pages;
pub(crate) use self::ranges::ranges;
use self::scan::Scan;
use self::sizes::Sizes;
use crate::columns::unite;
use crate::error::Result;
use crate::source::{BLOCK_ROWS, Blocks, Description, Input, Piece, Reader};
use crate::storage::FileId;

/// A larger row group is split. Each part decodes the dictionaries again, so parts are not made small.
const MOST_ROWS: u64 = 32 * BLOCK_ROWS as u64;

/// Row groups are joined until they have this many bytes, or a block's worth of rows.
const LEAST_BYTES: i64 = 4 << 20;

/// Up to this size the asked columns are fetched whole, in a few reads, instead of page by page.
const FETCH_BYTES: usize = 64 << 20;

const FEW_COLUMNS: usize = 8;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let files = input.each(|file| {
        let footer = Footer::of(&file.open()?)?;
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

pub(crate) fn row_bytes(file: &FileId, piece: &Piece, columns: &[usize]) -> Result<usize> {
    let footer = Footer::of(&file.open()?)?;
    Ok(Sizes::of(&footer, &overlapping(&footer, &piece.range), columns).row)
}

pub(crate) fn read(
    file: &FileId,
    piece: &Piece,
    columns: Vec<usize>,
    memory: usize,
) -> Result<Blocks<'static>> {
    let handle = file.open()?;
    let footer = Footer::of(&handle)?;
    let groups = overlapping(&footer, &piece.range);
    let sizes = Sizes::of(&footer, &groups, &columns);
    let pages = Pages::fetch(handle, &footer, &groups, &columns, FETCH_BYTES.min(memory / 2))?;
    let memory = memory - pages.fetched_bytes();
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
        let decoded =
            sorted.par_chunks(FEW_COLUMNS).filter_map(|few| scan.whole(few).ok()).flatten();
        scan.blocks(&columns, decoded.collect())
    })))
}

/// The row groups that hold these rows, each with its own rows.
fn overlapping(footer: &Footer, rows: &Range<u64>) -> Vec<(usize, Range<u64>)> {
    let groups = row_ranges(footer.metadata().row_groups()).enumerate();
    groups.filter(|(_, group)| group.start < rows.end && rows.start < group.end).collect()
}
