//! Which format a file has.

use std::fmt;

use crate::error::{Error, Result, shown};
use crate::options::ReadOptions;
use crate::storage::{FileId, is_device};
use crate::text::Text;

/// A file format. The first five can also be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Csv,
    Tsv,
    Parquet,
    JsonLines,
    Ipc,
    Xlsx,
    Libsvm,
    Lines,
}

impl Format {
    /// The format that `write` gives this path. A device, such as `/dev/stdout`, gets CSV.
    pub fn for_output(path: &str) -> Result<Self> {
        match extension(path).as_deref().and_then(Self::named) {
            Some(
                format @ (Self::Csv | Self::Tsv | Self::Parquet | Self::JsonLines | Self::Ipc),
            ) => Ok(format),
            None if is_device(path) => Ok(Self::Csv),
            _ => Err(Error::writing(
                path,
                "its name must end in .csv, .tsv, .parquet, .jsonl or .arrow",
            )),
        }
    }

    /// The `format` option if it is set, else the one format that all the files have.
    pub(crate) fn for_input(files: &[FileId], options: &ReadOptions) -> Result<Self> {
        if let Some(name) = &options.format {
            let known = r#""csv", "tsv", "parquet", "jsonl", "arrow", "xlsx", "libsvm" or "lines""#;
            return Self::named(&name.to_lowercase()).ok_or_else(|| {
                Error::new(format!("`format` must be {known}, not {}", shown(name)))
            });
        }
        let of = |file: &FileId| {
            Self::of_name(&file.path).map_or_else(|| Self::of_content(file, options), Ok)
        };
        let first = of(&files[0])?;
        for file in &files[1..] {
            match (first, of(file)?) {
                (Self::Csv, Self::Tsv) | (Self::Tsv, Self::Csv) => {}
                (_, other) if other == first => {}
                (_, other) => {
                    return Err(Error::new(format!(
                        "{} is {first} but {} is {other}; pick one kind with a pattern such as \"*.csv\"",
                        files[0].path, file.path
                    )));
                }
            }
        }
        Ok(first)
    }

    /// The format that a file's extension gives, looking through `.gz` and `.zst`.
    pub(crate) fn of_name(path: &str) -> Option<Self> {
        match extension(path)?.as_str() {
            "gz" | "zst" => Self::of_name(path.rsplit_once('.')?.0),
            other => Self::named(other),
        }
    }

    fn of_content(file: &FileId, options: &ReadOptions) -> Result<Self> {
        let text = Text::open(file, &options.decoding(Self::Csv))?;
        let start = text.bytes(text.start..text.end.min(text.start + 4096))?;
        Ok(match start.trim_ascii_start() {
            [b'P', b'A', b'R', b'1', 0x15, ..] => Self::Parquet,
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..] => Self::Ipc,
            [b'P', b'K', 3, 4, ..] => Self::Xlsx,
            [b'{', rest @ ..] if rest.trim_ascii_start().starts_with(b"\"") => Self::JsonLines,
            _ if crate::libsvm::resembles(&String::from_utf8_lossy(&start)) => Self::Libsvm,
            _ => Self::Csv,
        })
    }

    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "parquet" | "pq" => Self::Parquet,
            "jsonl" | "ndjson" | "json" => Self::JsonLines,
            "arrow" | "ipc" | "feather" => Self::Ipc,
            "xlsx" | "xlsm" => Self::Xlsx,
            "libsvm" | "svm" | "svmlight" => Self::Libsvm,
            "lines" => Self::Lines,
            _ => return None,
        })
    }
}

fn extension(path: &str) -> Option<String> {
    Some(std::path::Path::new(path).extension()?.to_str()?.to_lowercase())
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Csv => "CSV",
            Self::Tsv => "TSV",
            Self::Parquet => "Parquet",
            Self::JsonLines => "JSON Lines",
            Self::Ipc => "Arrow IPC",
            Self::Xlsx => "an Excel workbook",
            Self::Libsvm => "LIBSVM",
            Self::Lines => "lines of text",
        })
    }
}
