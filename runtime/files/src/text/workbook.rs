//! An Excel sheet as CSV, a line per row, so that titles, headers and types are found as in any other table.

use std::error::Error;
use std::io::{self, BufReader, BufWriter, Write};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use itertools::Itertools;

use crate::error::{guarded, shown};
use crate::storage::{Cursor, Handle};

type Workbook = Xlsx<BufReader<Cursor>>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(super) fn as_csv(stored: &Handle, sheet: Option<&str>) -> crate::error::Result<Handle> {
    let convert = |out: &mut dyn Write| -> Result<()> {
        let mut workbook =
            Xlsx::new(BufReader::with_capacity(1 << 16, stored.cursor(0))).map_err(|error| {
                format!(
                    "it is not a whole .xlsx workbook ({error}); unpack any other archive first"
                )
            })?;
        let sheet = choose(&mut workbook, sheet)?;
        write(&mut workbook, &sheet, BufWriter::new(out))
    };
    Handle::copy_of(&stored.file, |copy| guarded(|| convert(copy)).map_err(io::Error::other))
}

/// A sheet, with how many cells it fills and the first and last column that they are in.
struct Sheet {
    name: String,
    cells: u64,
    first: u32,
    last: u32,
}

/// The named sheet, else the first that is not empty, unless a later one holds more.
fn choose(workbook: &mut Workbook, wanted: Option<&str>) -> Result<Sheet> {
    let all = workbook
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet)
        .cloned()
        .collect_vec();
    let names = all.iter().map(|sheet| sheet.name.clone()).collect_vec();
    let listed = names.iter().map(|name| shown(name)).join(", ");
    if let Some(wanted) = wanted {
        let at = crate::columns::find(&names, wanted);
        return measure(
            workbook,
            &names[at.ok_or(format!("it has no sheet {}, only {listed}", shown(wanted)))?],
        );
    }
    let visible = all.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let sheets: Vec<_> = visible.map(|sheet| measure(workbook, &sheet.name)).try_collect()?;
    let mut filled = sheets.into_iter().filter(|sheet| sheet.cells > 0);
    let first = filled.next().ok_or("the workbook is empty")?;
    match filled.any(|later| later.cells > first.cells) {
        true => {
            Err(format!("its first sheet is not its largest; set `sheet` to one of {listed}")
                .into())
        }
        false => Ok(first),
    }
}

fn measure(workbook: &mut Workbook, name: &str) -> Result<Sheet> {
    let mut sheet = Sheet { name: name.to_owned(), cells: 0, first: u32::MAX, last: 0 };
    each_cell(workbook, name, |(_, column), _| {
        (sheet.cells, sheet.first, sheet.last) =
            (sheet.cells + 1, sheet.first.min(column), sheet.last.max(column));
        Ok(())
    })?;
    Ok(sheet)
}

fn each_cell(
    workbook: &mut Workbook,
    name: &str,
    mut visit: impl FnMut((u32, u32), &DataRef) -> Result<()>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell()? {
        if !matches!(cell.get_value(), DataRef::Empty) {
            visit(cell.get_position(), cell.get_value())?;
        }
    }
    Ok(())
}

fn write(workbook: &mut Workbook, sheet: &Sheet, mut out: impl Write) -> Result<()> {
    let repeat = |byte, count: u32| vec![byte; count as usize];
    let mut last: Option<(u32, u32)> = None;
    each_cell(workbook, &sheet.name, |(row, column), value| {
        match last.replace((row, column)) {
            Some(last) if last >= (row, column) => return Err("its cells are out of order".into()),
            Some((last_row, last_column)) if last_row == row => {
                out.write_all(&repeat(b',', column - last_column))?
            }
            last => {
                let (last_row, last_column) = last.unwrap_or((0, sheet.last));
                out.write_all(&repeat(b',', sheet.last - last_column))?;
                out.write_all(&repeat(b'\n', row - last_row))?;
                out.write_all(&repeat(b',', column - sheet.first))?;
            }
        }
        Ok(out.write_all(text(value).as_bytes())?)
    })?;
    out.write_all(&repeat(b',', last.map_or(0, |(_, column)| sheet.last - column)))?;
    Ok(out.flush()?)
}

fn text(value: &DataRef) -> String {
    let quoted = |text: &str| match text.trim() {
        text if text.contains([',', '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        text => text.to_owned(),
    };
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(integer) => integer.to_string(),
        DataRef::Float(float) if float.abs() < 9e15 => float.to_string(),
        DataRef::Float(float) => format!("{float:e}"),
        DataRef::Bool(boolean) => boolean.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::SharedString(text) => quoted(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            quoted(text)
        }
        DataRef::DateTime(moment) if moment.is_duration() || moment.as_f64() < 1.0 => {
            let seconds = (moment.as_f64().abs() * 86_400.0).round() as u64;
            let sign = if moment.as_f64() < 0.0 { "-" } else { "" };
            format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        DataRef::DateTime(moment) => match moment.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                format!(
                    "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}"
                )
            }
        },
    }
}
