//! A table for people to read, which fits the terminal if there is one.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, SchemaRef};
use arrow::util::display::array_value_to_string;
use comfy_table::{CellAlignment, Table, presets};
use sheaf_compiler::diagnostic::printable;
use sheaf_runtime::{Batches, Result};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// A glance shows the first rows, and a count of the rest.
const GLANCE_ROWS: usize = 50;
/// Text is cut to no less than this before columns are left out.
const NARROWEST: usize = 24;
/// What a column takes besides its cells: two spaces and a rule.
const FRAME: usize = 3;
const MORE: &str = "…";

struct Column {
    /// The name comes first.
    cells: Vec<String>,
    width: usize,
    is_number: bool,
}

/// The terminal's columns, if standard output is one. Some say that they have none.
pub fn terminal_width() -> Option<usize> {
    Table::new().width().map(|width| if width == 0 { 80 } else { width.into() })
}

/// A glance leaves out the rows and columns that do not fit. Otherwise all are shown, and columns
/// that do not fit go on below.
pub fn render(schema: &SchemaRef, batches: Batches, is_glance: bool) -> Result<String> {
    let most_rows = if is_glance { GLANCE_ROWS } else { usize::MAX };
    let (mut columns, rows) = read(schema, batches, most_rows)?;
    let room = terminal_width().unwrap_or(usize::MAX).saturating_sub(1);
    narrow(&mut columns, room, if is_glance { NARROWEST } else { usize::MAX });
    if !is_glance {
        let parts = parts(&columns, room).into_iter().map(|part| draw(&columns[part]));
        return Ok(parts.collect::<Vec<_>>().join("\n"));
    }
    let hidden = middle(&columns, room);
    let left_out = [(rows.saturating_sub(most_rows), "row"), (hidden.len(), "column")];
    if !hidden.is_empty() {
        let cells = vec![MORE.into(); columns[0].cells.len()];
        columns.splice(hidden, [Column { cells, width: 1, is_number: false }]);
    }
    let left_out: Vec<String> = (left_out.iter().filter(|(count, _)| *count > 0))
        .map(|(count, noun)| format!("{count} more {noun}{}", if *count == 1 { "" } else { "s" }))
        .collect();
    Ok(match left_out.is_empty() {
        true => draw(&columns),
        false => {
            format!("{}{}; `--format table` shows all\n", draw(&columns), left_out.join(" and "))
        }
    })
}

/// The first rows as text, and how many rows there are in all.
fn read(schema: &SchemaRef, batches: Batches, most_rows: usize) -> Result<(Vec<Column>, usize)> {
    let fields = schema.fields().iter();
    let mut cells: Vec<Vec<String>> = fields.map(|field| vec![printable(field.name())]).collect();
    let mut rows = 0;
    for batch in batches {
        let batch = batch?;
        for (cells, array) in cells.iter_mut().zip(batch.columns()) {
            for row in 0..batch.num_rows().min(most_rows.saturating_sub(rows)) {
                cells.push(cell(array, row)?);
            }
        }
        rows += batch.num_rows();
    }
    let columns = cells.into_iter().zip(schema.fields()).map(|(cells, field)| Column {
        width: cells.iter().map(|cell| cell.width()).max().unwrap_or(0).max(1),
        is_number: field.data_type().is_numeric(),
        cells,
    });
    Ok((columns.collect(), rows))
}

/// Floats are cut to six digits, as a table is for reading; CSV has them whole.
fn cell(column: &ArrayRef, row: usize) -> Result<String> {
    match column.as_primitive_opt::<Float64Type>().filter(|floats| floats.is_valid(row)) {
        Some(floats) if floats.value(row).abs() < 1e6 => Ok(rounded(floats.value(row), 6)),
        _ => Ok(printable(&array_value_to_string(column, row)?)),
    }
}

pub fn rounded(value: f64, digits: usize) -> String {
    format!("{:?}", format!("{value:.*e}", digits - 1).parse().unwrap_or(value))
}

/// Cuts the widest columns until all fit, but to no less than `least` unless one alone is too wide.
fn narrow(columns: &mut [Column], room: usize, least: usize) {
    let fits = |most| columns.iter().map(|c| c.width.min(most) + FRAME).sum::<usize>() <= room;
    if fits(usize::MAX) {
        return;
    }
    let alone = room.saturating_sub(2 * FRAME + 1).max(1);
    let most = (least..=room).rev().find(|most| fits(*most)).unwrap_or(least.min(alone));
    for column in columns.iter_mut().filter(|column| column.width > most) {
        column.width = most;
        for cell in column.cells.iter_mut().filter(|cell| cell.width() > most) {
            let mut used = 0;
            let end = cell.find(|c: char| {
                used += c.width().unwrap_or(0);
                used >= most
            });
            cell.replace_range(end.unwrap_or(cell.len()).., MORE);
        }
    }
}

/// The columns to leave out. Both ends stay, since axes lead a table and results end it.
fn middle(columns: &[Column], room: usize) -> Range<usize> {
    let mut hidden = 0..columns.len();
    if columns.len() < 2 || parts(columns, room).len() == 1 {
        return 0..0;
    }
    let mut left = room.saturating_sub(1 + FRAME);
    let mut take = |at: usize| left.checked_sub(columns[at].width + FRAME).map(|rest| left = rest);
    loop {
        let before = hidden.clone();
        hidden.start += usize::from(hidden.len() > 1 && take(hidden.start).is_some());
        hidden.end -= usize::from(hidden.len() > 1 && take(hidden.end - 1).is_some());
        if hidden == before {
            return hidden;
        }
    }
}

/// Runs of columns that each fit. There is at least one.
fn parts(columns: &[Column], room: usize) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut used) = (Vec::new(), 0, 0);
    for (at, column) in columns.iter().enumerate() {
        if at > start && used + column.width + FRAME > room {
            parts.push(start..at);
            (start, used) = (at, 0);
        }
        used += column.width + FRAME;
    }
    parts.push(start..columns.len());
    parts
}

fn draw(columns: &[Column]) -> String {
    let row = |row: usize| columns.iter().map(move |column| &column.cells[row]);
    let mut table = Table::new();
    table.load_preset(presets::UTF8_FULL_CONDENSED).set_header(row(0));
    table.add_rows((1..columns.first().map_or(0, |first| first.cells.len())).map(row));
    for (drawn, _) in table.column_iter_mut().zip(columns).filter(|(_, column)| column.is_number) {
        drawn.set_cell_alignment(CellAlignment::Right);
    }
    format!("{table}\n")
}
