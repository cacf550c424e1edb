//! A file as UTF-8 text that can be read at any offset.
//!
//! A file that is compressed, in another encoding, or a workbook is first unpacked into a temporary file.

mod marks;
mod survey;
mod workbook;

use std::io::{self, BufReader, Read};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, shown};
use crate::recent::Recent;
use crate::storage::{FileId, Handle};
pub(crate) use marks::Marks;
pub(crate) use survey::Examined;

const WINDOW: u64 = 1 << 20;

/// How a file becomes text.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) enum Decoding {
    Encoding(Option<String>),
    Sheet(Option<String>),
}

#[derive(Clone)]
pub(crate) struct Text {
    handle: Handle,
    /// The offsets between which the data lies.
    pub start: u64,
    pub end: u64,
}

/// Whole lines of a text, in memory.
pub(crate) struct Chunk {
    pub text: String,
    offset: u64,
    whole: Text,
}

/// Trouble at an offset into some text, whose line is counted only if it comes to be reported.
#[derive(Debug)]
pub(crate) struct Fault {
    pub at: usize,
    pub column: Option<String>,
    pub cause: String,
}

impl Fault {
    pub fn new(at: usize, cause: impl Into<String>) -> Self {
        Self { at, column: None, cause: cause.into() }
    }

    pub fn in_column(self, name: &str) -> Self {
        Self { column: Some(name.to_owned()), ..self }
    }
}

impl Text {
    pub fn open(file: &FileId, decoding: &Decoding) -> Result<Self> {
        static COPIES: Recent<(FileId, Decoding), Handle> = Recent::new();
        let stored = file.open()?;
        let copy =
            |make: &dyn Fn() -> Result<Handle>| COPIES.get((file.clone(), decoding.clone()), make);
        let (handle, start) = match decoding {
            Decoding::Sheet(name) => {
                refuse_packed(&file.path, &stored.first(8)?)?;
                (copy(&|| workbook::as_csv(&stored, name.as_deref()))?, 0)
            }
            Decoding::Encoding(label) => {
                let encoding = label
                    .as_deref()
                    .map(encoding)
                    .transpose()?
                    .filter(|&encoding| encoding != UTF_8);
                let magic = stored.first(8)?;
                refuse_packed(&file.path, &magic)?;
                match (Compression::of(&magic), Encoding::for_bom(&magic), encoding) {
                    (None, None, None) => (stored, 0),
                    (None, Some((marked, length)), _) if marked == UTF_8 => (stored, length as u64),
                    (compression, ..) => (copy(&|| unpack(&stored, compression, encoding))?, 0),
                }
            }
        };
        Ok(Self { start, end: handle.size, handle })
    }

    pub fn path(&self) -> &str {
        &self.handle.file.path
    }

    pub fn bytes(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.handle.read(range)
    }

    pub fn chunk(&self, range: Range<u64>) -> Result<Chunk> {
        let offset = range.start;
        let text = String::from_utf8(self.bytes(range)?).map_err(|error| {
            self.locate(offset, not_utf8(error.as_bytes(), error.utf8_error().valid_up_to()))
        })?;
        Ok(Chunk { text, offset, whole: self.clone() })
    }

    /// The first lines, which make up at least this many bytes unless the text is shorter.
    pub fn head(&self, bytes: u64) -> Result<Chunk> {
        self.chunk(self.start..self.next_line(self.start + bytes)?)
    }

    pub fn skip_lines(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            if self.start == self.end {
                return Err(Error::in_file(
                    self.path(),
                    format!("`skip` is {count}, but there are fewer lines"),
                ));
            }
            self.start = self.next_line(self.start)?;
        }
        Ok(())
    }

    /// Leaves out the last lines, of which those that hold only spaces and delimiters do not count.
    pub fn skip_last_lines(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            if self.start == self.end {
                return Err(Error::in_file(
                    self.path(),
                    format!("`skip_footer` is {count}, but there are fewer lines"),
                ));
            }
            self.end = self.last_line(b" \t\r\n,;|")?.start;
        }
        Ok(())
    }

    /// The last line that holds more than `filler`, without the filler at its end.
    pub fn last_line(&self, filler: &[u8]) -> Result<Range<u64>> {
        let end = self.after_last(self.end, |byte| !filler.contains(byte))?;
        Ok(self.after_last(end, |byte| b"\r\n".contains(byte))?..end)
    }

    fn after_last(&self, mut end: u64, wanted: impl Fn(&u8) -> bool) -> Result<u64> {
        while end > self.start {
            let start = end.saturating_sub(4096).max(self.start);
            if let Some(at) = self.bytes(start..end)?.iter().rposition(&wanted) {
                return Ok(start + at as u64 + 1);
            }
            end = start;
        }
        Ok(self.start)
    }

    /// Where the line after the one that holds this offset starts.
    fn next_line(&self, from: u64) -> Result<u64> {
        let (mut at, mut window) = (from, 4096);
        while at < self.end {
            // One byte more shows whether a line feed follows a carriage return.
            let bytes = self.bytes(at..self.end.min(at + window + 1))?;
            if let Some(found) =
                memchr::memchr2(b'\n', b'\r', &bytes).filter(|&found| (found as u64) < window)
            {
                return Ok(at + after_line_end(&bytes, found) as u64);
            }
            at += window;
            window = WINDOW.min(window * 4);
            if at - from > survey::LONGEST_ROW {
                return Err(self.locate(from, Fault::new(0, "the line is longer than 64 MB")));
            }
        }
        Ok(self.end)
    }

    /// The error for a fault in the text that starts at `offset`.
    pub fn locate(&self, offset: u64, fault: Fault) -> Error {
        let column = fault
            .column
            .map(|name| format!(", column `{}`", name.escape_debug()))
            .unwrap_or_default();
        match self.line_of(offset + fault.at as u64) {
            Ok(line) => {
                Error::new(format!("{}, line {line}{column}: {}", self.path(), fault.cause))
            }
            Err(error) => error,
        }
    }

    fn line_of(&self, offset: u64) -> Result<usize> {
        let mut line = 1;
        for start in (0..offset).step_by(WINDOW as usize) {
            let length = WINDOW.min(offset - start);
            let bytes = self.bytes(start..self.handle.size.min(start + length + 1))?;
            let ends = memchr::memchr2_iter(b'\n', b'\r', &bytes[..length as usize]);
            line += ends.filter(|&at| after_line_end(&bytes, at) == at + 1).count();
        }
        Ok(line)
    }
}

impl Chunk {
    pub fn locate(&self, fault: Fault) -> Error {
        self.whole.locate(self.offset, fault)
    }
}

/// The lines from `from` on, each after its offset. LF, CRLF and CR all end a line.
pub(crate) fn lines(text: &str, mut from: usize) -> impl Iterator<Item = (usize, &str)> {
    std::iter::from_fn(move || {
        let (start, rest) = (from, text.get(from..).filter(|rest| !rest.is_empty())?);
        let length = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        from += after_line_end(rest.as_bytes(), length);
        Some((start, &rest[..length]))
    })
}

/// The offset after the line end at `at`.
pub(crate) fn after_line_end(bytes: &[u8], at: usize) -> usize {
    bytes.len().min(at + if bytes[at..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// These would otherwise be taken for text in an unknown encoding.
fn refuse_packed(path: &str, magic: &[u8]) -> Result<()> {
    let cause = match magic {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            "it is an .xls workbook, or has a password; save it as a plain .xlsx"
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "it is packed with bzip2 or xz; unpack it, or use gzip or Zstandard"
        }
        _ => return Ok(()),
    };
    Err(Error::reading(path, cause))
}

fn not_utf8(bytes: &[u8], at: usize) -> Fault {
    let cause = format!("the byte 0x{:02X} is not UTF-8", bytes[at]);
    Fault::new(at, format!("{cause}; name the file's encoding, as in `encoding: \"windows-1252\"`"))
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    let spellings = [label.to_owned(), label.replace(['-', '_'], ""), label.replace("-16-", "-16")];
    spellings
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            let some = r#""utf-8", "utf-16le", "windows-1252" or "shift_jis""#;
            Error::new(format!("`encoding` must be a label such as {some}, not {}", shown(label)))
        })
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    fn of(magic: &[u8]) -> Option<Self> {
        match magic {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

fn unpack(
    stored: &Handle,
    compression: Option<Compression>,
    encoding: Option<&'static Encoding>,
) -> Result<Handle> {
    Handle::copy_of(&stored.file, |copy| {
        let bytes = BufReader::with_capacity(WINDOW as usize, stored.cursor(0));
        let bytes: Box<dyn Read> = match compression {
            Some(Compression::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(bytes)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::with_buffer(bytes)?),
            None => Box::new(bytes),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        io::copy(&mut BufReader::with_capacity(1 << 18, text), copy).map(drop)
    })
}
