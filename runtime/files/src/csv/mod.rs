//! CSV and its kin. Describing a file looks at every cell, so a type holds from the first row to the last.

mod decode;
mod head;
mod rows;

use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};

use crate::cell::{Conventions, DateOrder, Evidence, Kind, Short, is_listed};
use crate::columns::{Positions, distinct};
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::source::{self, Description, Input, Piece};
use crate::storage::FileId;
use crate::text::{Examined, Fault, Text};
use head::Head;
use rows::{Cell, Dialect, Rows};

const PIECE_BYTES: u64 = 2 << 20;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub(crate) struct Reader {
    columns: Vec<(String, Kind)>,
    nulls: Vec<String>,
    files: Vec<(Dialect, Positions)>,
}

pub(crate) fn describe(input: &Input) -> Result<Description> {
    let tables = input.each(|file| Table::survey(input, file))?;
    let names = tables[0].names.clone();
    let mut evidence = vec![Evidence::default(); names.len()];
    let mut files = Vec::new();
    for (file, table) in input.files.iter().zip(&tables) {
        let named = Positions::matching((&input.files[0], &names), (file, &table.names))?;
        let positions = Positions(table.kept.of(&named.0));
        evidence
            .iter_mut()
            .zip(&positions.0)
            .for_each(|(all, &at)| all.merge(table.columns[at].evidence));
        files.push((table.dialect, positions));
    }

    let options = input.options;
    let semicolons = tables.iter().any(|table| table.dialect.delimiter == b';');
    let conventions = Conventions::new(options.mark()?, options.order()?, semicolons, &evidence);
    let conventions =
        if input.format == Format::Xlsx { conventions.in_workbook() } else { conventions };
    let doubt = |column: usize, doubt: &str| {
        let mut examples =
            izip!(input.files, &tables, &files).filter_map(|(file, table, (_, positions))| {
                Some((file, table.columns[positions.0[column]].example.as_ref()?))
            });
        let Some((file, (at, cell))) = examples.next() else {
            return Error::in_file(input.path, doubt);
        };
        let fault = Fault::new(0, format!("{} {doubt}", shown(cell))).in_column(&names[column]);
        input.text(file).map_or_else(|error| error, |text| text.locate(*at, fault))
    };
    let kinds = (evidence.iter().zip(options.declared(input.path, &names)?).enumerate())
        .map(|(column, (evidence, declared))| {
            evidence.kind(declared, &conventions).map_err(|why| doubt(column, why))
        })
        .collect::<Result<Vec<_>>>()?;

    let types = kinds.iter().map(|kind| kind.data_type()).collect();
    let columns = names.iter().cloned().zip(kinds).collect();
    let reader = source::Reader::Csv(Reader {
        columns,
        nulls: options.null.clone().unwrap_or_default(),
        files,
    });
    Ok(Description {
        names,
        types,
        pieces: tables.into_iter().map(|table| table.pieces).collect(),
        reader,
    })
}

/// What one file holds.
struct Table {
    dialect: Dialect,
    /// One for each cell of a row.
    columns: Vec<Column>,
    /// The columns that have a name or a value, and their names.
    kept: Positions,
    names: Vec<String>,
    pieces: Vec<Piece>,
}

#[derive(Clone, Default)]
struct Column {
    evidence: Evidence,
    /// The first cell that can be read in two ways, after its offset.
    example: Option<(u64, String)>,
}

impl Table {
    fn survey(input: &Input, file: &FileId) -> Result<Self> {
        let mut text = input.text(file)?;
        let format = Format::of_name(&file.path)
            .filter(|_| input.options.format.is_none())
            .unwrap_or(input.format);
        let head = head::read(&mut text, format, input.options)?;
        let dialect = head.dialect;
        if dialect.width == 1 {
            // Empty lines are nulls here, but not those that an editor leaves at the end.
            text.end = text.last_line(b" \t\r\n")?.end;
        }
        if input.options.skip_footer.is_none() {
            refuse_totals(&text, &head)?;
        }

        let examiner = Examiner {
            head: &head,
            nulls: input.options.null.as_deref().unwrap_or_default(),
            order: input.options.order()?,
        };
        let mut columns = vec![Column::default(); dialect.width];
        let merge = |offset, found: Vec<Column>| {
            for (column, found) in columns.iter_mut().zip(found) {
                column.evidence.merge(found.evidence);
                column.example =
                    column.example.take().or(found.example.map(|(at, cell)| (offset + at, cell)));
            }
            Ok(())
        };
        // Wide rows get larger pieces, so that a block is not just a few of them.
        let piece_bytes = if dialect.width > 128 { 4 * PIECE_BYTES } else { PIECE_BYTES };
        let pieces = text.survey(piece_bytes, |text| examiner.examine(text), merge)?;

        let has_header = head.names.iter().any(|name| !name.is_empty());
        let last_filled =
            columns.iter().rposition(|column| !column.evidence.is_empty()).unwrap_or(0);
        let is_kept = |&at: &usize| match has_header {
            true => !head.names[at].is_empty() || !columns[at].evidence.is_empty(),
            false => at <= last_filled,
        };
        let kept = (0..dialect.width).filter(is_kept).collect_vec();
        let names = distinct(&kept.iter().map(|&at| head.names[at].clone()).collect_vec());
        Ok(Self { dialect, columns, kept: Positions(kept), names, pieces })
    }
}

struct Examiner<'a> {
    head: &'a Head,
    nulls: &'a [String],
    order: Option<DateOrder>,
}

impl Examiner<'_> {
    fn examine(&self, text: &str) -> Result<Examined<Vec<Column>>, Fault> {
        let dialect = &self.head.dialect;
        let mut columns = vec![Column::default(); dialect.width];
        let mut rows = Rows::new(text, 0, dialect.delimiter, true);
        let (mut cells, mut count) = (Vec::new(), 0);
        loop {
            let batch = rows.batch(dialect, usize::MAX, &mut cells)?;
            if batch == 0 {
                let unfinished = (rows.at < text.len()).then_some(rows.at);
                return Ok(Examined { rows: count, unfinished, found: columns });
            }
            count += batch as u64;
            for (at, column) in
                columns.iter_mut().enumerate().filter(|(_, column)| !column.evidence.is_text())
            {
                self.observe(text, &cells, at, column)?;
            }
        }
    }

    fn observe(
        &self,
        text: &str,
        cells: &[Cell],
        at: usize,
        column: &mut Column,
    ) -> Result<(), Fault> {
        let mut settled = column.evidence.settled();
        for row in cells.chunks_exact(self.head.dialect.width) {
            let range = row[at].range();
            if let Some((mark, fractions)) = settled
                && Short::at(text.as_bytes(), range.clone(), mark)
                    .is_some_and(|short| fractions | (short.scale == 0))
            {
                continue;
            }
            let cell = row[at].trimmed(text);
            if is_listed(cell, self.nulls) {
                continue;
            }
            if cell.is_empty() && !row[at].is_null(text, self.head.dialect.quotes_all) {
                column.evidence.observe_empty_text();
            }
            let had_values = column.evidence.has_values();
            column.evidence.observe(cell, self.order);
            if column.evidence.is_text() {
                if had_values
                    && row.len() > 1
                    && row
                        .iter()
                        .zip(&self.head.names)
                        .all(|(cell, name)| cell.trimmed(text) == name)
                {
                    let cause = "the header is repeated here; remove it, or read the separate files with a pattern";
                    return Err(Fault::new(range.start, cause));
                }
                break;
            }
            if column.evidence.depends() && column.example.is_none() {
                column.example = Some((range.start as u64, cell.to_owned()));
            }
            settled = column.evidence.settled();
        }
        Ok(())
    }
}

/// A spreadsheet's row of totals is not data, but leaving it out is the user's choice.
fn refuse_totals(text: &Text, head: &Head) -> Result<()> {
    let delimiter = head.dialect.delimiter;
    let last = text.last_line(&[b' ', b'\r', b'\n', delimiter])?;
    let line = text.bytes(last.clone())?;
    let line = String::from_utf8_lossy(&line);
    let mut cells = Vec::new();
    Rows::new(&line, 0, delimiter, false).push_row(&mut cells);
    let label = cells.first().map_or("", |cell| cell.trimmed(&line)).trim_end_matches(':');
    let is_total =
        ["total", "totals", "grand total"].iter().any(|word| label.eq_ignore_ascii_case(word));
    let has_gaps =
        cells.iter().filter(|cell| !cell.trimmed(&line).is_empty()).count() < head.dialect.least;
    if is_total && cells.len() > 1 && (head.starts_typed || has_gaps) {
        let mend = "set `skip_footer: 1` to leave it out, or `skip_footer: 0` to read it as data";
        return Err(text.locate(
            last.start,
            Fault::new(0, format!("{} looks like a row of totals; {mend}", shown(&line))),
        ));
    }
    Ok(())
}
