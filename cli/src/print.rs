//! Tables on standard output.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use sheaf_files::{Format, Stream, WriteOptions, Writer};
use sheaf_runtime::{Batches, ESCAPED, Error, Progress, Result};

use crate::arguments::TableFormat;
use crate::failure::say;
use crate::progress::Display;
use crate::receiver::Tables;
use crate::table;

pub struct StandardOutput {
    format: TableFormat,
    /// No format was asked for, so a table may leave out what does not fit.
    is_glance: bool,
    printed: usize,
    pub display: Option<Display>,
}

impl StandardOutput {
    pub fn new(format: Option<TableFormat>) -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        let default = if is_terminal { TableFormat::Table } else { TableFormat::Csv };
        Self {
            format: format.unwrap_or(default),
            is_glance: format.is_none(),
            printed: 0,
            display: None,
        }
    }

    fn write(&self, schema: SchemaRef, batches: Batches) -> Result<()> {
        if self.printed > 1 && matches!(self.format, TableFormat::Table | TableFormat::Csv) {
            put("\n")?;
        }
        let escaped = match self.format {
            TableFormat::Table => {
                put(&table::render(&schema, batches, self.is_glance)?).map(|()| 0)
            }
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

impl Tables for StandardOutput {
    fn print(&mut self, schema: SchemaRef, batches: Batches) -> Result<()> {
        self.printed += 1;
        match &self.display {
            Some(display) => display.aside(|| self.write(schema, batches)),
            None => self.write(schema, batches),
        }
    }

    fn progress(&self) -> Option<Arc<Progress>> {
        Some(self.display.as_ref()?.progress.clone())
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
