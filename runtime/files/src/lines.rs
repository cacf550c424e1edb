//! Plain text, a row per line. An empty line is empty text.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::DataType;

use crate::error::Result;
use crate::source::{Block, Blocks, Description, Input, Reader, block_sizes};
use crate::text::{Chunk, Examined, lines};

const PIECE_BYTES: u64 = 2 << 20;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let count = |text: &str| {
        Ok(Examined { rows: lines(text, 0).count() as u64, unfinished: None, found: () })
    };
    let pieces = input.each(|file| input.text(file)?.survey(PIECE_BYTES, count, |_, ()| Ok(())))?;
    Ok(Description {
        names: vec!["line".into()],
        types: vec![DataType::Utf8View],
        pieces,
        reader: Reader::Lines,
    })
}

pub(crate) fn read(chunk: Chunk, rows: u64, copies: usize) -> Blocks<'static> {
    in_blocks(
        chunk,
        rows,
        |_| true,
        move |_, lines| {
            let array: ArrayRef =
                Arc::new(StringViewArray::from_iter_values(lines.iter().map(|(_, line)| line)));
            vec![Ok(array); copies]
        },
    )
}

/// The blocks of a format that has a row on each line that `is_row` accepts.
pub(crate) fn in_blocks<'a>(
    chunk: Chunk,
    rows: u64,
    is_row: fn(&str) -> bool,
    decode: impl Fn(&Chunk, &[(usize, &str)]) -> Vec<Result<ArrayRef>> + Send + 'a,
) -> Blocks<'a> {
    let mut from = 0;
    Box::new(block_sizes(rows).map(move |rows| {
        let mut rest = lines(&chunk.text, from).filter(|(_, line)| is_row(line));
        let block: Vec<_> = rest.by_ref().take(rows).collect();
        from = rest.next().map_or(chunk.text.len(), |(at, _)| at);
        Ok(Block { rows: block.len(), columns: decode(&chunk, &block) })
    }))
}
