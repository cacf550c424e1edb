//! LIBSVM: a label, then `index:value` pairs. Indices stay as they are written, and no width is declared.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, ListArray, StructArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use crate::cell::{Mark, Short};
use crate::error::{Error, Result, shown};
use crate::lines::in_blocks;
use crate::source::{Blocks, Description, Input, Reader};
use crate::text::{Chunk, Examined, Fault, Marks, lines};

const PIECE_BYTES: u64 = 4 << 20;

/// Looks only at the labels. A bad pair fails the `features` column when it is read.
pub(crate) fn describe(input: &Input) -> Result<Description> {
    let examine = |text: &str| {
        let (mut rows, mut integral) = (0, true);
        for line in lines(text, 0).filter(|(_, line)| is_row(line)) {
            integral &= integer_label(line)?.is_some();
            rows += 1;
        }
        Ok(Examined { rows, unfinished: None, found: integral })
    };
    let files = input.each(|file| {
        let mut integral = true;
        let pieces = input.text(file)?.survey(PIECE_BYTES, examine, |_, found| {
            integral &= found;
            Ok(())
        })?;
        Ok((pieces, integral))
    })?;
    if files.iter().flat_map(|(pieces, _)| pieces).all(|piece| piece.rows == 0) {
        return Err(Error::reading(input.path, "the file is empty"));
    }
    let integral = files.iter().all(|(_, integral)| *integral);
    let label = if integral { DataType::Int64 } else { DataType::Float64 };
    Ok(Description {
        names: vec!["label".into(), "features".into()],
        types: vec![label, DataType::new_list(DataType::Struct(entry()), true)],
        pieces: files.into_iter().map(|(pieces, _)| pieces).collect(),
        reader: Reader::Libsvm { integral },
    })
}

pub(crate) fn read(chunk: Chunk, rows: u64, integral: bool, columns: &[usize]) -> Blocks<'static> {
    let columns = columns.to_vec();
    in_blocks(chunk, rows, is_row, move |chunk, lines| {
        let decode = |column| if column == 0 { labels(lines, integral) } else { features(lines) };
        columns.iter().map(|&column| decode(column).map_err(|fault| chunk.locate(fault))).collect()
    })
}

/// Whether a file whose name gives no format starts like this one.
pub(crate) fn resembles(start: &str) -> bool {
    lines(start, 0).find(|(_, line)| is_row(line)).is_some_and(|line| {
        let second = line
            .1
            .split_ascii_whitespace()
            .find(|word| word.contains(':') && !word.starts_with("qid:"));
        label(line).is_ok() && second.is_some_and(|word| pair(word).is_some())
    })
}

pub(crate) fn entry() -> Fields {
    Fields::from(vec![
        Field::new("index", DataType::UInt32, false),
        Field::new("value", DataType::Float64, false),
    ])
}

fn is_row(line: &str) -> bool {
    line.trim_ascii_start().bytes().next().is_some_and(|first| first != b'#')
}

/// A line's first word, and the rest.
fn split(line: &str) -> (&str, &str) {
    let line = line.trim_ascii_start();
    line.split_at(
        line.bytes()
            .position(|byte| byte.is_ascii_whitespace() || byte == b'#')
            .unwrap_or(line.len()),
    )
}

fn label((at, line): (usize, &str)) -> Result<f64, Fault> {
    let word = split(line).0;
    let cause = || {
        format!(
            "{} is not a number; a LIBSVM row is one label, then index:value pairs",
            shown(word)
        )
    };
    word.parse().map_err(|_| Fault::new(at, cause()).in_column("label"))
}

fn integer_label(line: (usize, &str)) -> Result<Option<i64>, Fault> {
    if let Ok(integer) = split(line.1).0.parse() {
        return Ok(Some(integer));
    }
    let float = label(line)?;
    Ok((float.fract() == 0.0 && float.abs() < 9e15).then_some(float as i64))
}

fn labels(lines: &[(usize, &str)], integral: bool) -> Result<ArrayRef, Fault> {
    Ok(match integral {
        true => Arc::new(
            lines.iter().map(|&line| integer_label(line)).collect::<Result<Int64Array, _>>()?,
        ),
        false => Arc::new(
            lines.iter().map(|&line| label(line).map(Some)).collect::<Result<Float64Array, _>>()?,
        ),
    })
}

fn features(lines: &[(usize, &str)]) -> Result<ArrayRef, Fault> {
    let pairs =
        lines.iter().map(|(_, line)| memchr::memchr_iter(b':', line.as_bytes()).count()).sum();
    let (mut indices, mut values) = (Vec::with_capacity(pairs), Vec::with_capacity(pairs));
    let mut lengths = Vec::with_capacity(lines.len());
    for &(at, line) in lines {
        let start = indices.len();
        push_pairs(split(line).1, &mut indices, &mut values)
            .and_then(|()| sort(&mut indices[start..], &mut values[start..]))
            .map_err(|cause| Fault::new(at, cause).in_column("features"))?;
        lengths.push(indices.len() - start);
    }
    let members: Vec<ArrayRef> =
        vec![Arc::new(UInt32Array::from(indices)), Arc::new(Float64Array::from(values))];
    let item = Arc::new(Field::new_list_field(DataType::Struct(entry()), true));
    let entries = Arc::new(StructArray::new(entry(), members, None));
    Ok(Arc::new(ListArray::new(item, OffsetBuffer::from_lengths(lengths), entries, None)))
}

fn push_pairs(text: &str, indices: &mut Vec<u32>, values: &mut Vec<f64>) -> Result<(), String> {
    let text = &text[..memchr::memchr(b'#', text.as_bytes()).unwrap_or(text.len())];
    let bytes = text.as_bytes();
    let mut marks = Marks::new(bytes, [b' ', b'\t', b':']);
    let (mut start, mut colon) = (0, 0);
    while start < bytes.len() {
        let end = marks.next();
        if bytes.get(end) == Some(&b':') {
            colon = end;
            continue;
        }
        let short = |range| Short::at(bytes, range, Mark::Point);
        let quick = (colon > start)
            .then(|| Some((short(start..colon)?.index()?, short(colon + 1..end)?.float())));
        let word = || &text[start..end];
        match quick.flatten().or_else(|| pair(word())) {
            Some((index, value)) => {
                indices.push(index);
                values.push(value);
            }
            None if word().is_empty() || word().starts_with("qid:") => {}
            None => return Err(format!("{} is not an index:value pair", shown(word()))),
        }
        start = end + 1;
    }
    Ok(())
}

fn pair(word: &str) -> Option<(u32, f64)> {
    let (index, value) = word.split_once(':')?;
    Some((index.parse().ok()?, value.parse().ok()?))
}

fn sort(indices: &mut [u32], values: &mut [f64]) -> Result<(), String> {
    // Folding, unlike stopping at the first descent, compiles to vector instructions.
    if indices.windows(2).fold(true, |rising, pair| rising & (pair[0] < pair[1])) {
        return Ok(());
    }
    let mut pairs: Vec<_> = indices.iter().copied().zip(values.iter().copied()).collect();
    pairs.sort_unstable_by_key(|&(index, _)| index);
    for (at, pair) in pairs.into_iter().enumerate() {
        (indices[at], values[at]) = pair;
    }
    match indices.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("the index {} appears twice", pair[0])),
        None => Ok(()),
    }
}
