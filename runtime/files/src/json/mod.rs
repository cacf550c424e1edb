//! JSON Lines: an object per line. The columns are all the keys, in the order in which they first appear.

mod cursor;
mod decode;
mod shape;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use itertools::Itertools;
use jiter::{Jiter, JsonErrorType};

use self::cursor::{Cursor, Stop};
use self::decode::Objects;
use self::shape::Shape;
use crate::cell::Declared;
use crate::columns::{ascending, convert};
use crate::error::{Error, Result, shown};
use crate::lines::in_blocks;
use crate::source::{Blocks, Description, Input, Reader};
use crate::text::{Chunk, Examined, Fault, lines};

const PIECE_BYTES: u64 = 2 << 20;

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let files = input.each(|file| {
        let mut shape = Shape::Null;
        let merge = |_, found| {
            shape.merge(found).map_err(|cause| Fault::new(0, format!("from here on, {cause}")))
        };
        Ok((input.text(file)?.survey(PIECE_BYTES, examine, merge)?, shape))
    })?;
    let (mut all, mut pieces) = (Shape::Null, Vec::new());
    for (file, (found, shape)) in input.files.iter().zip(files) {
        all.merge(shape).map_err(|cause| Error::in_file(&file.path, cause))?;
        pieces.push(found);
    }
    let columns = match all {
        Shape::Object(columns) if !columns.by_key.is_empty() => columns.by_key,
        _ => return Err(Error::reading(input.path, "the file is empty")),
    };
    let names = columns.keys().cloned().collect_vec();
    let declared = input.options.declared(input.path, &names)?;
    // A number that is declared to be text keeps its own spelling.
    let stored = columns.values().zip(&declared).map(|(shape, declared)| match shape {
        Shape::Null => DataType::Null,
        Shape::Number(_) if *declared == Some(Declared::Text) => DataType::Utf8View,
        shape => shape.stored(),
    });
    let stored = Schema::new(
        names.iter().zip(stored).map(|(name, stored)| Field::new(name, stored, true)).collect_vec(),
    );
    let types = columns.values().map(Shape::data_type).collect();
    Ok(Description { names, types, pieces, reader: Reader::Json(stored.into()) })
}

pub(crate) fn read(
    chunk: Chunk,
    rows: u64,
    (stored, wanted): (&Schema, &Schema),
    columns: &[usize],
) -> Blocks<'static> {
    let fields = columns.iter().map(|&column| wanted.field(column).clone()).collect_vec();
    let (distinct, places) = ascending(columns);
    let stored: Fields = distinct.iter().map(|&column| stored.field(column).clone()).collect();
    in_blocks(chunk, rows, is_row, move |chunk, lines| match decode(&stored, lines) {
        Ok(arrays) => {
            let column = |(&at, field): (&usize, &Field)| {
                convert(&arrays[at], field.data_type()).map_err(|(row, cause)| {
                    chunk.locate(Fault::new(lines[row].0, cause).in_column(field.name()))
                })
            };
            places.iter().zip(&fields).map(column).collect()
        }
        Err(fault) => vec![Err(chunk.locate(fault)); places.len()],
    })
}

fn decode(fields: &Fields, lines: &[(usize, &str)]) -> Result<Vec<ArrayRef>, Fault> {
    let mut objects = Objects::new(fields, lines.len());
    for &(at, line) in lines {
        objects.append(&mut Cursor(line.as_bytes())).map_err(|stop| fault(at, line, *stop))?;
    }
    let first = lines.first().map_or(0, |(at, _)| *at);
    objects.finish().map_err(|error| Fault::new(first, error.to_string()))
}

fn is_row(line: &str) -> bool {
    !line.trim_ascii().is_empty()
}

fn examine(text: &str) -> Result<Examined<Shape>, Fault> {
    let (mut shape, mut rows) = (Shape::Null, 0);
    for (at, line) in lines(text, 0).filter(|(_, line)| is_row(line)) {
        if !line.trim_ascii_start().starts_with('{') {
            let mend = match line.trim_ascii_start().starts_with('[') {
                true => "with no array around them, as `jq -c '.[]'` writes it",
                false => "but this line is not one",
            };
            let cause = format!("JSON Lines has one object on each line, {mend}");
            return Err(fault(at, line, Stop::Other(cause)));
        }
        let mut cursor = Cursor(line.as_bytes());
        let observed = shape.observe("", &mut cursor, 0).and_then(|()| cursor.step(Jiter::finish));
        observed.map_err(|stop| fault(at, line, *stop))?;
        rows += 1;
    }
    Ok(Examined { rows, unfinished: None, found: shape })
}

fn fault(at: usize, line: &str, stop: Stop) -> Fault {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    let cause = match stop {
        Stop::Other(cause) => cause,
        Stop::Syntax(
            EofWhileParsingList
            | EofWhileParsingObject
            | EofWhileParsingString
            | EofWhileParsingValue,
            _,
        ) => "JSON Lines has one whole object on each line, but this one does not end".into(),
        Stop::Syntax(cause, left) => {
            let (before, rest) = line.split_at(line.floor_char_boundary(line.len() - left));
            match rest.starts_with("NaN") || rest.starts_with("Infinity") {
                true => "JSON has no NaN or Infinity; write null instead".into(),
                false => format!("{cause} at character {}", before.chars().count() + 1),
            }
        }
    };
    Fault::new(at, format!("{cause}: {}", shown(line)))
}
