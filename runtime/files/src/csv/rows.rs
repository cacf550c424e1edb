//! Splits delimited text into cells, without copying it.
//!
//! A quote opens a cell only at its start, and only if the matching quote ends the cell. Any other quote is
//! an ordinary character, as in `5" nail` or `"Stop" she said`.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::shown;
use crate::text::{Fault, Marks, after_line_end, lines};

const QUOTED: u32 = 1 << 31;

/// Cells that are split at a time. They are then walked column by column, so they should stay in cache.
const BATCH_CELLS: usize = 4096;

/// Where a cell is in a chunk, inside its quotes if it has any.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    start: u32,
    end_and_quoted: u32,
}

impl Cell {
    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..(self.end_and_quoted & !QUOTED) as usize
    }

    pub fn is_quoted(self) -> bool {
        self.end_and_quoted & QUOTED != 0
    }

    /// The cell without spaces around it, for reading as anything but text.
    #[inline]
    pub fn trimmed(self, text: &str) -> &str {
        let cell = &text[self.range()];
        let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
        if is_plain(cell.as_bytes().first()) && is_plain(cell.as_bytes().last()) {
            cell
        } else {
            cell.trim()
        }
    }

    /// The cell as text. Quotes keep the spaces inside them.
    #[inline]
    pub fn text(self, text: &str) -> Cow<'_, str> {
        match self.is_quoted().then(|| &text[self.range()]) {
            None => Cow::Borrowed(self.trimmed(text)),
            Some(cell) if memchr::memchr(b'"', cell.as_bytes()).is_none() => Cow::Borrowed(cell),
            Some(cell) => Cow::Owned(cell.replace("\"\"", "\"")),
        }
    }

    /// Whether it is null even in a column of text.
    #[inline]
    pub fn is_null(self, text: &str, quotes_all: bool) -> bool {
        self.is_blank(text) || (quotes_all && self.range().is_empty())
    }

    pub fn is_blank(self, text: &str) -> bool {
        !self.is_quoted() && self.trimmed(text).is_empty()
    }
}

/// What every row of a file looks like.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub width: usize,
    /// A row needs this many cells. The columns after them have no names, as after a trailing delimiter.
    pub least: usize,
    /// Every cell is quoted, so `""` is the only way to write a null.
    pub quotes_all: bool,
}

pub(super) struct Rows<'a> {
    text: &'a str,
    delimiter: u8,
    marks: Marks<'a, 4>,
    /// Where the next row starts.
    pub at: usize,
    /// More text may follow, so an open quote stops the splitting at its row.
    partial: bool,
}

enum Quote {
    /// The offsets of the closing quote, and of what ends the cell.
    Closed(usize, usize),
    Ordinary,
    Open,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, at: usize, delimiter: u8, partial: bool) -> Self {
        let mut marks = Marks::new(text.as_bytes(), [delimiter, b'\n', b'\r', b'"']);
        marks.seek(at);
        Self { text, delimiter, marks, at, partial }
    }

    /// Replaces `cells` with those of the next few rows, at most `most`, and returns how many rows that is.
    /// An empty row is passed over, except that in a single column it is a null.
    pub fn batch(
        &mut self,
        dialect: &Dialect,
        most: usize,
        cells: &mut Vec<Cell>,
    ) -> Result<usize, Fault> {
        let (width, text) = (dialect.width, self.text);
        let most = most.min((BATCH_CELLS / width).max(32));
        cells.clear();
        let mut rows = 0;
        while rows < most {
            let at = self.at;
            if !self.push_row(cells) {
                break;
            }
            let row = &cells[rows * width..];
            if width > 1 && row.iter().all(|cell| cell.is_blank(text)) {
                cells.truncate(rows * width);
                continue;
            }
            rows += 1;
            if row.len() != width {
                if row.len() < dialect.least
                    || !row.iter().skip(width).all(|cell| cell.trimmed(text).is_empty())
                {
                    return Err(ragged(text, at, row.len(), dialect));
                }
                cells.resize(rows * width, Cell::default());
            }
        }
        Ok(rows)
    }

    /// Appends the cells of one row, if there is a whole one left.
    #[inline(always)]
    pub fn push_row(&mut self, cells: &mut Vec<Cell>) -> bool {
        let (bytes, before) = (self.text.as_bytes(), cells.len());
        let (mut start, mut marks) = (self.at, self.marks);
        if start >= bytes.len() {
            return false;
        }
        let line_end = loop {
            let mut end = marks.next();
            let mut cell = Cell { start: start as u32, end_and_quoted: end as u32 };
            let mut byte = bytes.get(end);
            if byte == Some(&b'"') {
                match self.quote(start, end) {
                    Quote::Closed(close, after) => {
                        cell =
                            Cell { start: end as u32 + 1, end_and_quoted: close as u32 | QUOTED };
                        (end, byte) = (after, bytes.get(after));
                        marks.seek(after + 1);
                    }
                    Quote::Open if self.partial => {
                        cells.truncate(before);
                        return false;
                    }
                    Quote::Open | Quote::Ordinary => continue,
                }
            }
            cells.push(cell);
            if byte != Some(&self.delimiter) {
                break end;
            }
            start = end + 1;
        };
        self.at = after_line_end(bytes, line_end);
        if self.at > line_end + 1 {
            marks.seek(self.at);
        }
        self.marks = marks;
        true
    }

    /// What the quote at `open` means, in the cell that starts at `start`.
    fn quote(&self, start: usize, open: usize) -> Quote {
        let bytes = self.text.as_bytes();
        let is_padding = |byte: &&u8| matches!(byte, b' ' | b'\t') && **byte != self.delimiter;
        if !bytes[start..open].iter().rev().all(|byte| is_padding(&byte)) {
            return Quote::Ordinary;
        }
        let mut from = open + 1;
        while let Some(found) = memchr::memchr(b'"', &bytes[from..]) {
            let close = from + found;
            if bytes.get(close + 1) == Some(&b'"') {
                from = close + 2;
                continue;
            }
            let after = close + 1 + bytes[close + 1..].iter().take_while(is_padding).count();
            let ends_cell =
                bytes.get(after).is_none_or(|byte| [self.delimiter, b'\n', b'\r'].contains(byte));
            return if ends_cell { Quote::Closed(close, after) } else { Quote::Ordinary };
        }
        Quote::Open
    }
}

#[cold]
fn ragged(text: &str, at: usize, found: usize, dialect: &Dialect) -> Fault {
    let line = shown(lines(text, at).next().map_or("", |(_, line)| line));
    let cells = if found == 1 { "cell" } else { "cells" };
    let (least, delimiter) = (dialect.least, dialect.delimiter as char);
    Fault::new(
        at,
        format!(
            "the row has {found} {cells} but the table has {least}, split at {delimiter:?}: {line}; \
             mend the row, or set `delimiter`, or leave out lines around the table with `skip` or `skip_footer`"
        ),
    )
}
