//! `run --report`: one HTML file. This side gathers the figures, and the scripts in `page/` draw them.

mod board;
mod features;
mod predictions;
mod write;

use std::collections::BTreeMap;

use arrow::array::{Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use serde::Serialize;
use sheaf_compiler::Input;
use sheaf_compiler::plan::{Destination, Exhibit, Output, Standing, SweepId};
use sheaf_compiler::render::{self, Format, Spent, View};
use sheaf_runtime::{Batches, Error, Printer, Result};

use self::board::Board;
pub use self::write::{Account, write};

const STYLE: &str = concat!(
    include_str!("page/leaderboard.css"),
    include_str!("page/charts.css"),
    include_str!("page/page.css"),
);
const SCRIPT: &str = concat!(
    include_str!("page/dom.js"),
    include_str!("page/scales.js"),
    include_str!("page/summary.js"),
    include_str!("page/leaderboard.js"),
    include_str!("page/axes.js"),
    include_str!("page/heat.js"),
    include_str!("page/winner.js"),
    include_str!("page/run.js"),
    include_str!("page/main.js"),
);

/// The exhibits that a run's plans gave.
#[derive(Default)]
pub struct Findings {
    tables: BTreeMap<(SweepId, Exhibit), RecordBatch>,
}

impl Printer for Findings {
    fn take(&mut self, output: &Output, schema: SchemaRef, batches: Batches) -> Result<()> {
        if let Destination::Exhibit(sweep, exhibit) = output.to {
            let table = concat_batches(&schema, &batches.collect::<Result<Vec<_>>>()?)?;
            self.tables.entry((sweep, exhibit)).or_insert(table);
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Data<'a> {
    title: &'a str,
    headline: String,
    seconds: f64,
    slots: usize,
    errors: &'a [String],
    is_cut_short: bool,
    missing: &'a [String],
    boards: Vec<Board>,
    spent: Vec<Spent>,
    sources: Vec<(&'a str, &'a str)>,
}

impl Findings {
    fn get(&self, sweep: SweepId, exhibit: Exhibit) -> Option<&RecordBatch> {
        self.tables.get(&(sweep, exhibit))
    }

    /// The tables of scores, in the order of the text.
    fn boards(&self) -> Result<Vec<Board>> {
        let scores = self.tables.iter().filter(|((_, exhibit), _)| *exhibit == Exhibit::Scores);
        scores
            .map(|(&(id, _), table)| Board::read(id, table, self.get(id, Exhibit::Choice)))
            .collect()
    }

    pub fn standings(&self) -> Result<Vec<Standing>> {
        Ok(self.boards()?.iter().filter_map(Board::standing).collect())
    }

    /// `missing` says why a winner's predictions or features are not there.
    fn page(&self, account: &Account, input: &Input, missing: &[String]) -> Result<String> {
        let Account { plan, took, errors, is_cut_short } = *account;
        let (sources, mut boards) = (input.sources(), self.boards()?);
        for board in &mut boards {
            board.place_in(plan, sources);
            board.predictions = predictions::summarize(|exhibit| self.get(board.id, exhibit))?;
            board.features =
                self.get(board.id, Exhibit::Features).map(features::pick).transpose()?;
        }
        let title = input.files().iter().map(|source| &source.name).join(", ");
        let data = Data {
            title: &title,
            headline: render::headline(plan),
            seconds: took.as_secs_f64(),
            slots: plan.slots,
            errors,
            is_cut_short,
            missing,
            boards,
            spent: render::spent(plan),
            sources: sources.iter().map(|source| (&*source.name, &*source.text)).collect(),
        };
        // `<` only occurs within JSON's strings, and without it no text can end the script element.
        let data = serde_json::to_string(&data).map_err(Error::new)?.replace('<', "\\u003c");
        Ok(format!(
            include_str!("page/page.html"),
            title = render::escaped(&title),
            style = STYLE,
            plan = render::render(plan, Format::Svg, View::default()),
            data = data,
            script = SCRIPT,
        ))
    }
}

/// Each row of a column as the table of results would print it. A null is `None`.
fn texts(column: &dyn Array) -> Result<impl Iterator<Item = Option<String>>> {
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
    let text = move |row| column.is_valid(row).then(|| formatter.value(row).to_string());
    Ok((0..column.len()).map(text))
}
