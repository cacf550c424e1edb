//! An input whose every question is settled, and the reading of its pieces.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::columns::{self, Positions};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::options::ReadOptions;
use crate::storage::{FileId, Listing};
use crate::text::{Decoding, Text};
use crate::{csv, ipc, json, libsvm, lines, parquet};

/// The most rows that a block holds.
pub const BLOCK_ROWS: usize = 8192;

/// Settles the dialect, the types and the pieces of a file, a folder, a glob or an `s3://` URL.
pub fn describe(path: &str, options: &ReadOptions) -> Result<Source> {
    Listing::of(path)?.describe(options)
}

impl Listing {
    /// The same as [`describe`]. It is an error if the files are no longer as they were listed.
    pub fn describe(&self, options: &ReadOptions) -> Result<Source> {
        let (path, files) = (self.path.as_str(), self.files.clone());
        let format = Format::for_input(&files, options)?;
        options.check(path, format)?;
        let input = Input { path, files: &files, format, options };
        let Description { names, types, pieces, reader } = match format {
            Format::Csv | Format::Tsv | Format::Xlsx => csv::describe(&input),
            Format::Parquet => parquet::describe(&input),
            Format::JsonLines => json::describe(&input),
            Format::Ipc => ipc::describe(&input),
            Format::Libsvm => libsvm::describe(&input),
            Format::Lines => lines::describe(&input),
        }?;
        let declared = options.declared(path, &names)?;
        let fields = itertools::izip!(names, types, declared)
            .map(|(name, found, declared)| {
                Ok(Field::new(&name, columns::declare(&name, found, declared)?, true))
            })
            .collect::<Result<Vec<_>>>()?;
        let pieces = (pieces.into_iter().enumerate())
            .flat_map(|(file, pieces)| {
                pieces.into_iter().filter(|piece| piece.rows > 0).map(move |piece| (file, piece))
            })
            .collect();
        Ok(Source {
            schema: Arc::new(Schema::new(fields)),
            files,
            pieces,
            decoding: options.decoding(format),
            reader,
        })
    }
}

/// A described input. It holds each file's identity, so it differs whenever the files do.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Source {
    #[serde(with = "briefly")]
    schema: SchemaRef,
    files: Vec<FileId>,
    /// Each piece, after the index of its file.
    pieces: Vec<(usize, Piece)>,
    decoding: Decoding,
    reader: Reader,
}

/// Some rows of the asked columns. A column that cannot be decoded holds its own error.
#[derive(Debug)]
pub struct Block {
    pub rows: usize,
    pub columns: Vec<Result<ArrayRef>>,
}

pub(crate) type Blocks<'a> = Box<dyn Iterator<Item = Result<Block>> + Send + 'a>;

impl Source {
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Looks for relative paths in another process's current folder. Messages still name them as written.
    pub fn start_in(&mut self, folder: &Path) {
        self.files.iter_mut().for_each(|file| file.start = folder.into());
    }

    pub fn rows(&self) -> u64 {
        self.pieces.iter().map(|(_, piece)| piece.rows).sum()
    }

    /// The size of the files as they are stored.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// How many pieces there are. They are in row order and depend only on the files. None is empty.
    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    /// How many rows each piece has, from which a row's position follows without reading earlier pieces.
    pub fn piece_rows(&self) -> impl Iterator<Item = u64> + '_ {
        self.pieces.iter().map(|(_, piece)| piece.rows)
    }

    /// About the bytes that a row of these columns takes in memory, judged by the first piece.
    pub fn row_bytes(&self, columns: &[usize]) -> usize {
        let Some((index, piece)) = self.pieces.first() else { return 0 };
        let width = |at: &usize| self.schema.field(*at).data_type().primitive_width().unwrap_or(16);
        let (file, own) = (&self.files[*index], columns.iter().map(width).sum::<usize>());
        match &self.reader {
            Reader::Parquet(positions) => {
                parquet::row_bytes(file, piece, &positions[*index].of(columns)).unwrap_or(own)
            }
            Reader::Ipc(_) => own.max((self.bytes() / self.rows()) as usize),
            _ => own + ((piece.range.end - piece.range.start) / piece.rows) as usize,
        }
    }

    /// Whether [`Self::ranges`] can know anything.
    pub fn has_ranges(&self) -> bool {
        matches!(self.reader, Reader::Parquet(_))
    }

    /// The least and greatest value of each column in a piece, where the file says so. Only integers,
    /// dates and decimals have them, as the integers that they are stored as.
    pub fn ranges(&self, piece: usize, columns: &[usize]) -> Option<Vec<Option<(i64, i64)>>> {
        let (Reader::Parquet(positions), (index, piece)) = (&self.reader, self.pieces.get(piece)?)
        else {
            return None;
        };
        let column =
            |at: &usize| Some((*positions[*index].0.get(*at)?, self.schema.field(*at).data_type()));
        let columns: Vec<_> = columns.iter().map(column).collect::<Option<_>>()?;
        parquet::ranges(&self.files[*index], piece, &columns)
    }

    /// Reads one piece, as blocks of the asked columns in the asked order. Their bounds do not depend on the
    /// columns. It is an error if the file has changed since it was described.
    pub fn read(&self, piece: usize, columns: &[usize]) -> Result<Blocks<'_>> {
        self.read_within(piece, columns, usize::MAX)
    }

    /// The same blocks. A piece of Parquet that would take more than `memory` bytes is read more slowly.
    pub fn read_within(
        &self,
        piece: usize,
        columns: &[usize],
        memory: usize,
    ) -> Result<Blocks<'_>> {
        let (index, piece) = (self.pieces.get(piece))
            .filter(|_| columns.iter().all(|&column| column < self.schema.fields().len()))
            .ok_or_else(|| {
                Error::new(format!("the input has no piece {piece} with the columns {columns:?}"))
            })?;
        let file = &self.files[*index];
        file.open()?.verify()?;
        if columns.is_empty() && !matches!(self.reader, Reader::Ipc(_)) {
            return Ok(Box::new(
                block_sizes(piece.rows).map(|rows| Ok(Block { rows, columns: Vec::new() })),
            ));
        }
        let chunk = || Text::open(file, &self.decoding)?.chunk(piece.range.clone());
        let blocks = match &self.reader {
            Reader::Csv(reader) => reader.read(*index, chunk()?, piece.rows, columns),
            Reader::Parquet(positions) => {
                parquet::read(file, piece, positions[*index].of(columns), memory)?
            }
            Reader::Ipc(positions) => ipc::read(file, piece, positions[*index].of(columns))?,
            Reader::Json(stored) => {
                json::read(chunk()?, piece.rows, (stored, &self.schema), columns)
            }
            Reader::Libsvm { integral } => libsvm::read(chunk()?, piece.rows, *integral, columns),
            Reader::Lines => lines::read(chunk()?, piece.rows, columns.len()),
        };
        let fields = columns.iter().map(|&column| self.schema.field(column)).collect_vec();
        Ok(Box::new(blocks.map_ok(move |Block { rows, columns }| {
            let conform = |(array, field): (Result<ArrayRef>, &&Field)| {
                columns::conform(&file.path, array?, field)
            };
            Block { rows, columns: columns.into_iter().zip(&fields).map(conform).collect() }
        })))
    }
}

/// The sizes of the blocks that hold this many rows.
pub(crate) fn block_sizes(rows: u64) -> impl Iterator<Item = usize> + Send {
    (0..rows).step_by(BLOCK_ROWS).map(move |start| (rows - start).min(BLOCK_ROWS as u64) as usize)
}

/// What a format is asked to describe. There is at least one file.
pub(crate) struct Input<'a> {
    pub path: &'a str,
    pub files: &'a [FileId],
    pub format: Format,
    pub options: &'a ReadOptions,
}

impl Input<'_> {
    /// Looks at the files in parallel. The error is that of the first file that has one.
    pub fn each<T: Send>(
        &self,
        look: impl Fn(&FileId) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        self.files.par_iter().map(look).collect::<Vec<_>>().into_iter().collect()
    }

    /// A file's text, without the lines that the options skip.
    pub fn text(&self, file: &FileId) -> Result<Text> {
        let mut text = Text::open(file, &self.options.decoding(self.format))?;
        text.skip_lines(self.options.skip.unwrap_or(0))?;
        text.skip_last_lines(self.options.skip_footer.unwrap_or(0))?;
        Ok(text)
    }
}

/// What a format finds.
pub(crate) struct Description {
    pub names: Vec<String>,
    pub types: Vec<DataType>,
    /// The pieces of each file.
    pub pieces: Vec<Vec<Piece>>,
    pub reader: Reader,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct Piece {
    /// Bytes of text, rows of Parquet, or batches of Arrow IPC.
    pub range: Range<u64>,
    pub rows: u64,
}

/// What each format must remember in order to read a piece.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) enum Reader {
    Csv(csv::Reader),
    Parquet(Vec<Positions>),
    Ipc(Vec<Positions>),
    /// The types of the values as JSON holds them, where a date is text.
    Json(#[serde(with = "briefly")] SchemaRef),
    Libsvm {
        integral: bool,
    },
    Lines,
}

/// A schema as only its names and its types, which in JSON takes a fraction of the time and memory.
mod briefly {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(schema: &SchemaRef, to: S) -> Result<S::Ok, S::Error> {
        let columns = schema.fields().iter().map(|field| (field.name(), field.data_type()));
        columns.collect::<(Vec<_>, Vec<_>)>().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<SchemaRef, D::Error> {
        let (names, types) = <(Vec<String>, Vec<DataType>)>::deserialize(from)?;
        let fields = names.into_iter().zip(types).map(|(name, of)| Field::new(name, of, true));
        Ok(Arc::new(Schema::new(fields.collect_vec())))
    }
}
