//! Finds the table in a file from its first lines: the delimiter, any title above it, and the header.

use std::borrow::Cow;

use itertools::Itertools;

use super::rows::{Cell, Dialect, Rows};
use crate::cell::Family;
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::options::ReadOptions;
use crate::text::{Fault, Text, lines};

const SAMPLE_BYTES: u64 = 32 << 10;
const SAMPLE_ROWS: usize = 100;

/// The rows that show what sort of values a column holds.
const BODY_ROWS: usize = 20;

/// In order of preference: with decimal commas, both commas and semicolons split a file evenly.
const DELIMITERS: [u8; 4] = *b"\t;|,";

pub(super) struct Head {
    pub dialect: Dialect,
    /// A name per cell, empty where there is none.
    pub names: Vec<String>,
    /// Whether the first column holds something other than text.
    pub starts_typed: bool,
}

/// Also narrows `text` to the rows of data.
pub(super) fn read(text: &mut Text, format: Format, options: &ReadOptions) -> Result<Head> {
    let mut given = options.delimiter()?.or((format == Format::Xlsx).then_some(b','));
    let mut size = SAMPLE_BYTES;
    loop {
        let chunk = text.head(size)?;
        let sample = chunk.text.as_str();
        if sample.bytes().take(64).filter(|&byte| byte == 0).count() > sample.len().min(64) / 4 {
            let cause =
                r#"it holds NUL bytes; if it is text, set `encoding: "utf-16le"` or `"utf-16be"`"#;
            return Err(Error::reading(text.path(), cause));
        }
        if let Some(&[b's', b'e', b'p', b'=', delimiter @ (b'\t' | b' '..)]) =
            lines(sample, 0).next().map(|(_, line)| line.as_bytes())
        {
            given = given.or(Some(delimiter));
            text.skip_lines(1)?;
            continue;
        }
        let delimiter = given.unwrap_or_else(|| delimiter(sample, format));
        let rows = split(sample, delimiter);
        let is_whole = text.start + sample.len() as u64 == text.end;
        if rows.iter().filter(|row| row.reach > 0).count() < BODY_ROWS
            && rows.len() < SAMPLE_ROWS
            && !is_whole
            && size < 16 << 20
        {
            size *= 8;
            continue;
        }
        if rows.iter().all(|row| row.reach == 0) {
            return Err(
                match lines(sample, 0).find(|(_, line)| line.matches('"').count() % 2 == 1) {
                    Some((at, _)) => chunk
                        .locate(Fault::new(at, "a quote opens in this row and is never closed")),
                    None => Error::reading(text.path(), "the file is empty"),
                },
            );
        }
        let (head, start) =
            interpret(&rows, delimiter, options).map_err(|fault| chunk.locate(fault))?;
        text.start += start as u64;
        return Ok(head);
    }
}

struct Row<'a> {
    start: usize,
    end: usize,
    cells: Vec<Cow<'a, str>>,
    /// How many cells there are up to the last one that is not empty.
    reach: usize,
    all_quoted: bool,
}

impl Row<'_> {
    fn family(&self, column: usize) -> Option<Family> {
        Family::of(self.cells.get(column)?.trim())
    }
}

fn split(sample: &str, delimiter: u8) -> Vec<Row<'_>> {
    let mut rows = Rows::new(sample, 0, delimiter, true);
    let next = || {
        let (start, mut cells) = (rows.at, Vec::<Cell>::new());
        rows.push_row(&mut cells).then(|| Row {
            start,
            end: rows.at,
            reach: cells
                .iter()
                .rposition(|cell| !cell.trimmed(sample).is_empty())
                .map_or(0, |last| last + 1),
            all_quoted: cells.iter().all(|cell| cell.is_quoted()),
            cells: cells.iter().map(|cell| cell.text(sample)).collect(),
        })
    };
    std::iter::from_fn(next).take(SAMPLE_ROWS).collect()
}

/// The most frequent value and its count. A tie goes to the greater value.
fn commonest<T: Ord + std::hash::Hash>(values: impl Iterator<Item = T>) -> Option<(usize, T)> {
    values.counts().into_iter().map(|(value, count)| (count, value)).max()
}

/// The delimiter that gives the most rows the same width.
fn delimiter(sample: &str, format: Format) -> u8 {
    let score = |delimiter: u8| {
        memchr::memchr(delimiter, sample.as_bytes())?;
        let rows = split(sample, delimiter);
        let filled =
            rows.iter().filter(|row| row.reach > 0 && !row.cells[0].starts_with('#')).collect_vec();
        let (count, _) =
            commonest(filled.iter().map(|row| row.cells.len()).filter(|&width| width > 1))?;
        // The last rows of the sample are data, whatever lies above them.
        let is_plausible =
            2 * count >= filled.len() || filled.iter().rev().take(2).all(|row| row.cells.len() > 1);
        is_plausible.then_some(count)
    };
    let best = || {
        DELIMITERS
            .into_iter()
            .rev()
            .filter_map(|each| Some((score(each)?, each)))
            .max_by_key(|best| best.0)
    };
    match format {
        Format::Tsv if sample.contains('\t') => b'\t',
        // A single column of text in a .tsv file may well hold commas.
        Format::Tsv
            if lines(sample, 0)
                .next()
                .is_some_and(|(_, first)| !first.contains([',', ';', '|'])) =>
        {
            b'\t'
        }
        _ => best().map_or(b',', |(_, delimiter)| delimiter),
    }
}

/// The head, and the offset of the first row of data. Some row is not empty.
fn interpret(rows: &[Row], delimiter: u8, options: &ReadOptions) -> Result<(Head, usize), Fault> {
    let rows = &rows[rows.iter().position(|row| row.reach > 0).unwrap_or(0)..];
    let rows = if options.skip.is_some() { rows } else { &rows[title_rows(rows, delimiter)?..] };
    let (first, body) = (&rows[0], &rows[1..]);
    let has_header = match options.header {
        Some(has_header) => has_header,
        None => is_header(first, body)?,
    };
    if has_header && options.header.is_none() {
        refuse_second_header(first, body, options)?;
    }
    let width = first.cells.len();
    let name = |cell: &Cow<str>| if has_header { cell.trim().to_owned() } else { String::new() };
    let needless_quotes =
        first.cells.iter().any(|cell| cell.chars().all(|c| c.is_alphanumeric() || c == '_'));
    let quotes_all = needless_quotes && rows.iter().all(|row| row.all_quoted || row.reach == 0);
    let least = if has_header { first.reach } else { width };
    let head = Head {
        dialect: Dialect { delimiter, width, least, quotes_all },
        names: first.cells.iter().map(name).collect(),
        starts_typed: typed(body, 0).is_some(),
    };
    Ok((head, if has_header { first.end } else { first.start }))
}

fn filled<'a, 'b>(rows: &'a [Row<'b>]) -> impl Iterator<Item = &'a Row<'b>> + Clone {
    rows.iter().filter(|row| row.reach > 0)
}

/// What most of a column's cells are, unless that is text.
fn typed(body: &[Row], column: usize) -> Option<Family> {
    let families = filled(body).take(BODY_ROWS).filter_map(|row| row.family(column));
    commonest(families).map(|(_, family)| family).filter(|&family| family != Family::Text)
}

/// Each typed column in which `row` has a value, and whether that value is unlike those below it.
fn contrasts<'a>(row: &'a Row, body: &'a [Row]) -> impl Iterator<Item = (usize, bool)> + 'a {
    (0..row.reach).filter_map(|column| Some((column, row.family(column)? != typed(body, column)?)))
}

/// Whether a row is a header beyond doubt: it is unlike every typed column below it.
fn stands_out(row: &Row, body: &[Row]) -> bool {
    let mut contrasts = contrasts(row, body).peekable();
    contrasts.peek().is_some() && contrasts.all(|(_, unlike)| unlike)
}

/// How many rows lie above the table. Rows that might be data are never counted among them.
fn title_rows(rows: &[Row], delimiter: u8) -> Result<usize, Fault> {
    let is_comment = |row: &Row| row.cells[0].starts_with('#');
    let reach = commonest(filled(rows).filter(|row| !is_comment(row)).map(|row| row.reach))
        .map_or(0, |(_, reach)| reach);
    let are_words = |above: &[Row]| {
        filled(above).all(|row| row.family(0).is_none_or(|family| family == Family::Text))
    };
    let starts_table = |at: usize| stands_out(&rows[at], &rows[at + 1..]);

    let doubt = |at: usize| {
        let cause = format!(
            "{} could be a title or a part of the table; set `skip: {at}` if it is a title, \
             else `skip: 0`, with another `delimiter` if the file is a single column",
            shown(&rows[0].cells.join(", "))
        );
        Fault::new(rows[0].start, cause)
    };

    // A few lines, an empty one, and then a header.
    let after_gap = (1..rows.len().min(12)).find(|&at| {
        rows[at - 1].reach == 0
            && rows[at].reach >= reach.max(1)
            && starts_table(at)
            && are_words(&rows[..at])
    });
    if let Some(at) =
        after_gap.filter(|&at| !stands_out(&rows[0], &rows[1..at]) || rows[0].reach < reach)
    {
        let is_header_too = reach > 1
            && rows[0].reach == reach
            && filled(&rows[..at]).count() == 1
            && stands_out(&rows[0], &rows[at + 1..]);
        return if is_header_too { Err(doubt(at)) } else { Ok(at) };
    }

    // Lines that are shorter than the table's.
    let at = rows.iter().position(|row| row.reach >= reach.max(1)).unwrap_or(0);
    let (above, table) = rows.split_at(at);
    if above.is_empty() || !are_words(above) {
        return Ok(0);
    }
    if filled(above).all(is_comment) || rows[at - 1].reach == 0 || starts_table(at) {
        return Ok(at);
    }
    if filled(above).any(|row| row.reach > 1) {
        return Ok(0);
    }
    // One cell above rows of several: a title, or the name of one column whose values hold the delimiter.
    let is_digits =
        |cell: &Cow<str>| cell.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let decimals = delimiter == b','
        && filled(table).all(|row| row.reach <= 2 && row.cells.iter().all(is_digits));
    let is_title = match rows[0].cells.len() {
        1 => reach > 2 || (0..reach).any(|column| typed(table, column).is_some()),
        _ => typed(table, 0).is_some(),
    };
    if is_title && (!decimals || rows[0].cells[0].contains(' ')) {
        return Ok(at);
    }
    Err(doubt(at))
}

/// A first row is the header unless its values are like those below it.
fn is_header(first: &Row, body: &[Row]) -> Result<bool, Fault> {
    if filled(body).next().is_none() {
        return Ok((0..first.reach)
            .all(|column| first.family(column).is_none_or(|family| family == Family::Text)));
    }
    let (unlike, alike): (Vec<_>, Vec<_>) = contrasts(first, body).partition(|&(_, unlike)| unlike);
    if alike.is_empty() || unlike.len() > alike.len() {
        return Ok(true);
    }
    // Numbers can be names too: years, wavelengths, or the 0, 1, 2 of a frame that had none.
    let number = |row: &Row, column: usize| row.cells.get(column)?.trim().parse::<f64>().ok();
    let values: Option<Vec<f64>> = alike.iter().map(|&(column, _)| number(first, column)).collect();
    let values = values.unwrap_or_default();
    let has_below = |column, test: fn(f64) -> bool| {
        filled(body).filter_map(|row| number(row, column)).any(test)
    };
    let is_year = |value: f64| value.fract() == 0.0 && (1900.0..2100.0).contains(&value);
    let years = !values.is_empty()
        && values.iter().all(|&value| is_year(value))
        && !alike.iter().any(|&(column, _)| has_below(column, is_year));
    let counts = !values.is_empty()
        && values.iter().enumerate().all(|(count, &value)| value == count as f64);
    let over_fractions =
        alike.iter().all(|&(column, _)| has_below(column, |value| value.fract() != 0.0));
    let rising = values.len() > 1 && values.is_sorted_by(|a, b| a < b);
    match unlike.is_empty() {
        false if years || counts || rising => Ok(true),
        true if values.len() > 1 && (years || (counts && over_fractions)) => Ok(true),
        true if !years && (!counts || values.len() < 3) => Ok(false),
        _ => {
            let cause = "this row could be the columns' names or data; set `header: true` or `header: false`";
            Err(Fault::new(first.start, cause))
        }
    }
}

/// A second row of names, or a row of units, would quietly turn every column into text.
fn refuse_second_header(first: &Row, body: &[Row], options: &ReadOptions) -> Result<(), Fault> {
    let Some(at) = body.iter().position(|row| row.reach > 0) else { return Ok(()) };
    let (row, below) = (&body[at], &body[at + 1..]);
    let is_null = |cell: &Cow<str>| options.null.iter().flatten().any(|null| null == cell);
    let numbers = (0..row.cells.len()).filter_map(|column| typed(below, column)).count();
    // A merged cell above several names leaves gaps in its row.
    let has_gaps =
        |row: &Row| row.cells.iter().take(first.reach).skip(1).any(|cell| cell.is_empty());
    let is_names = stands_out(row, below) && (numbers >= 2 || (has_gaps(first) && !has_gaps(row)));
    let is_dashes =
        row.cells.len() > 1 && row.cells.iter().all(|cell| cell.trim_matches('-').is_empty());
    if (is_names || is_dashes) && filled(below).count() >= 2 && !row.cells.iter().any(is_null) {
        let cause = format!(
            "{} looks like a second header or a row of units, above numbers; remove it, \
             or set `skip` to start at this line, or set `header: true` to read it as data",
            shown(&row.cells.join(", "))
        );
        return Err(Fault::new(row.start, cause));
    }
    Ok(())
}
