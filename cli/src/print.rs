//! Tables on standard output.

use std::io::{ErrorKind, IsTerminal, Write};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{Float64Type, SchemaRef};
use arrow::util::display::array_value_to_string;
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use sheaf_compiler::diagnostic::printable;
use sheaf_files::{Format, Stream, WriteOptions, Writer};
use sheaf_runtime::{Batches, ESCAPED, Error, Result};

use crate::arguments::TableFormat;
use crate::failure::say;
use crate::receiver::Tables;

/// A terminal gets the first rows, and a count of the rest.
const TERMINAL_ROWS: usize = 50;

pub struct StandardOutput {
    format: TableFormat,
    most_rows: usize,
    printed: usize,
}

impl StandardOutput {
    pub fn new(format: Option<TableFormat>) -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        let default = if is_terminal { TableFormat::Table } else { TableFormat::Csv };
        let most_rows = if format.is_none() { TERMINAL_ROWS } else { usize::MAX };
        Self { format: format.unwrap_or(default), most_rows, printed: 0 }
    }
}

impl Tables for StandardOutput {
    fn print(&mut self, schema: SchemaRef, batches: Batches) -> Result<()> {
        self.printed += 1;
        if self.printed > 1 && matches!(self.format, TableFormat::Table | TableFormat::Csv) {
            put("\n")?;
        }
        let escaped = match self.format {
            TableFormat::Table => put(&table(&schema, batches, self.most_rows)?).map(|()| 0),
            TableFormat::Csv => stream(Format::Csv, schema, batches),
            TableFormat::Jsonl => stream(Format::JsonLines, schema, batches),
            TableFormat::Arrow => arrow_stream(schema, batches),
        }?;
        if escaped > 0 {
            say("note", &ESCAPED.replace("{}", &escaped.to_string()));
        }
        Ok(())
    }
}

/// A reader that has closed the pipe has seen all that it wants, so that is no error.
pub fn put(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Error::new(error)),
        _ => Ok(()),
    }
}

fn unless_closed(error: sheaf_files::Error) -> Result<u64> {
    if error.is_broken_pipe() { Ok(0) } else { Err(Error::new(error)) }
}

fn arrow_stream(schema: SchemaRef, batches: Batches) -> Result<u64> {
    let mut stream = Stream::new(std::io::stdout(), &schema);
    for batch in batches {
        let batch = batch?;
        stream = stream.and_then(|mut stream| stream.write(&batch).map(|()| stream));
        if stream.is_err() {
            break;
        }
    }
    stream.and_then(Stream::finish).map_or_else(unless_closed, |()| Ok(0))
}

fn stream(format: Format, schema: SchemaRef, batches: Batches) -> Result<u64> {
    let options = WriteOptions { escape_formulas: true };
    let mut writer = match Writer::to_stream(Box::new(std::io::stdout()), format, schema, &options)
    {
        Ok(writer) => writer,
        Err(error) => return unless_closed(error),
    };
    for batch in batches {
        if let Err(error) = writer.write(&batch?) {
            return unless_closed(error);
        }
    }
    writer.finish().map_or_else(unless_closed, |written| Ok(written.escaped))
}

fn table(schema: &SchemaRef, batches: Batches, most_rows: usize) -> Result<String> {
    let mut table = Table::new();
    table
        .load_preset(presets::UTF8_FULL_CONDENSED)
        .set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(schema.fields().iter().map(|field| printable(field.name())));
    let mut rows = 0;
    for batch in batches {
        let batch = batch?;
        for row in 0..batch.num_rows().min(most_rows.saturating_sub(rows)) {
            table.add_row(
                batch
                    .columns()
                    .iter()
                    .map(|column| cell(column, row))
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        rows += batch.num_rows();
    }
    for (column, field) in table.column_iter_mut().zip(schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Ok(match rows.saturating_sub(most_rows) {
        0 => format!("{table}\n"),
        more => format!(
            "{table}\nand {more} more rows; `--format table` or `--format csv` prints them all\n"
        ),
    })
}

/// Floats are cut to six digits, as a table is for reading; CSV has them whole.
fn cell(column: &ArrayRef, row: usize) -> Result<String> {
    match column.as_primitive_opt::<Float64Type>().filter(|floats| floats.is_valid(row)) {
        Some(floats) if floats.value(row).abs() < 1e6 => {
            let value = floats.value(row);
            Ok(format!("{:?}", format!("{value:.5e}").parse().unwrap_or(value)))
        }
        _ => Ok(printable(&array_value_to_string(column, row)?)),
    }
}
