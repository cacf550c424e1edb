//! Arrow IPC, as a file or a stream. A piece is a run of record batches.

use std::io::{self, BufReader};

use arrow::ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow::ipc::writer::FileWriter;
use arrow::ipc::{root_as_footer, root_as_message};
use itertools::Either;

use crate::columns::{ascending, cast_batch, portable, unite};
use crate::error::{Error, Result, guarded};
use crate::recent::Recent;
use crate::source::{BLOCK_ROWS, Block, Blocks, Description, Input, Piece, Reader};
use crate::storage::{Cursor, FileId, Handle};

const PIECE_BYTES: i64 = 4 << 20;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let files = input.each(|file| {
        let handle = open(file)?;
        let pieces = guarded(|| pieces(&handle)).map_err(|cause| damaged(file, cause))?;
        Ok((reader(&handle, None)?.schema(), pieces))
    })?;
    unite(input, files, Reader::Ipc)
}

pub(crate) fn read(file: &FileId, piece: &Piece, columns: Vec<usize>) -> Result<Blocks<'static>> {
    let (sorted, places) = ascending(&columns);
    let mut batches = reader(&open(file)?, Some(sorted))?;
    batches.set_index(piece.range.start as usize).map_err(|cause| damaged(file, cause))?;
    let file = file.clone();
    Ok(Box::new(piece.range.clone().flat_map(move |_| {
        let batch = guarded(|| batches.next().transpose())
            .and_then(|batch| batch.ok_or("a batch is missing".into()));
        let batch = match batch {
            Ok(batch) => batch,
            Err(cause) => return Either::Left(std::iter::once(Err(damaged(&file, cause)))),
        };
        let places = places.clone();
        Either::Right((0..batch.num_rows()).step_by(BLOCK_ROWS).map(move |start| {
            let rows = BLOCK_ROWS.min(batch.num_rows() - start);
            Ok(Block {
                rows,
                columns: places.iter().map(|&at| Ok(batch.column(at).slice(start, rows))).collect(),
            })
        }))
    })))
}

/// A stream has no index of its batches, so it is copied to a file that has.
fn open(file: &FileId) -> Result<Handle> {
    static COPIES: Recent<FileId, Handle> = Recent::new();
    let handle = file.open()?;
    if handle.first(4)? != [0xff; 4] {
        return Ok(handle);
    }
    let copy = |out: &mut std::fs::File| {
        let stream =
            StreamReader::try_new(BufReader::with_capacity(1 << 20, handle.cursor(0)), None)?;
        // A stream may replace a dictionary, which a file cannot.
        let schema = portable(&stream.schema());
        let mut writer = FileWriter::try_new_buffered(out, &schema)?;
        for batch in stream {
            writer.write(&cast_batch(&batch?, &schema)?)?;
        }
        writer.finish()
    };
    COPIES.get(file.clone(), || {
        Handle::copy_of(file, |out| guarded(|| copy(out)).map_err(io::Error::other))
    })
}

fn reader(handle: &Handle, columns: Option<Vec<usize>>) -> Result<FileReader<Cursor>> {
    guarded(|| FileReader::try_new(handle.cursor(0), columns))
        .map_err(|cause| damaged(&handle.file, cause))
}

/// Counts rows from the batches' headers, without reading their bodies.
fn pieces(handle: &Handle) -> Result<Vec<Piece>, Box<dyn std::error::Error>> {
    let end = handle.size.checked_sub(10).ok_or("it is too short")?;
    let length = read_footer_length(handle.read(end..handle.size)?.as_slice().try_into()?)?;
    let footer = handle.read(end.saturating_sub(length as u64)..end)?;
    let footer = root_as_footer(&footer).map_err(|_| "its footer is damaged")?;
    let mut pieces: Vec<Piece> = Vec::new();
    let mut bytes = PIECE_BYTES;
    for (index, block) in (0..).zip(footer.recordBatches().iter().flatten()) {
        let start = u64::try_from(block.offset())?;
        let body = start + u64::try_from(block.metaDataLength())?;
        if body.saturating_add(u64::try_from(block.bodyLength())?) > handle.size {
            return Err("it is cut short".into());
        }
        let header = handle.read(start..body)?;
        let message =
            header.get(if header.starts_with(&[0xff; 4]) { 8 } else { 4 }..).unwrap_or_default();
        let batch =
            root_as_message(message).ok().and_then(|message| message.header_as_record_batch());
        let rows = u64::from(u32::try_from(batch.ok_or("a batch's header is damaged")?.length())?);
        match pieces.last_mut().filter(|_| bytes < PIECE_BYTES) {
            Some(piece) => (piece.range.end, piece.rows) = (index + 1, piece.rows + rows),
            None => {
                pieces.push(Piece { range: index..index + 1, rows });
                bytes = 0;
            }
        }
        bytes += block.bodyLength();
    }
    Ok(pieces)
}

fn damaged(file: &FileId, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read {} as Arrow IPC: {cause}", file.path))
}
