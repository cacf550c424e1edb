//! `sheaf cache`, and whether a command uses the cache.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, TimestampSecondArray, UInt64Array};
use clap::Subcommand;
use indicatif::DecimalBytes;
use sheaf_compiler::Share;
use sheaf_runtime::{Cache, Listed};

use crate::arguments::{Compile, TableFormat};
use crate::failure::{Failure, say};
use crate::print::StandardOutput;
use crate::receiver::Tables;

#[derive(Subcommand)]
pub enum Action {
    /// Show what is kept for each input, the latest used first
    List {
        /// For standard output [default: a table on a terminal, else CSV]
        #[arg(long)]
        format: Option<TableFormat>,
    },
    /// Delete what sheaf has kept, and nothing else
    Clear,
}

pub fn run(action: &Action) -> Result<(), Failure> {
    let cache = Cache::open()?;
    let path = cache.path().display();
    match action {
        Action::List { format } => {
            let listed = cache.list()?;
            let table = table(&listed).map_err(Failure::run)?;
            StandardOutput::new(*format).print(table.schema(), &mut std::iter::once(Ok(table)))?;
            let used = DecimalBytes(listed.iter().map(|row| row.bytes).sum());
            say("note", &format!("{path} holds {used} of at most {}", DecimalBytes(cache.limit())));
        }
        Action::Clear => {
            say("note", &format!("deleted {} from {path}", DecimalBytes(cache.clear()?)))
        }
    }
    Ok(())
}

/// `--share none` is what other runs are checked against, so it takes nothing from them.
pub fn wanted(arguments: &Compile) -> Option<Cache> {
    if arguments.no_cache || arguments.share == Share::None {
        return None;
    }
    let cache = Cache::open();
    if let Err(error) = &cache
        && !arguments.quiet
    {
        say("note", &format!("the cache is not used: {error}"));
    }
    cache.ok()
}

fn table(listed: &[Listed]) -> Result<RecordBatch, arrow::error::ArrowError> {
    let counts =
        |of: fn(&Listed) -> u64| Arc::new(UInt64Array::from_iter_values(listed.iter().map(of)));
    let seconds = |row: &Listed| row.used.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let used = TimestampSecondArray::from_iter_values(listed.iter().map(|row| seconds(row) as i64));
    let inputs = StringViewArray::from_iter_values(listed.iter().map(|row| &row.input));
    RecordBatch::try_from_iter([
        ("input", Arc::new(inputs) as ArrayRef),
        ("files", counts(|row| row.files)),
        ("bytes", counts(|row| row.bytes)),
        ("last_used", Arc::new(used.with_timezone_utc())),
    ])
}
