//! The options of `read`, and what each may be.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cell::{DateOrder, Declared, Mark};
use crate::columns::find;
use crate::error::{Error, Result, shown};
use crate::format::Format;
use crate::text::Decoding;

/// The options of `read`. What is left unset is worked out from the files.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct ReadOptions {
    /// `"csv"`, `"tsv"`, `"parquet"`, `"jsonl"`, `"arrow"`, `"xlsx"`, `"libsvm"` or `"lines"`.
    pub format: Option<String>,
    /// One ASCII character, or `"tab"`.
    pub delimiter: Option<String>,
    /// Whether the table's first row names its columns.
    pub header: Option<bool>,
    /// How many lines lie above the table.
    pub skip: Option<usize>,
    /// Cells that mean null, in any column.
    pub null: Option<Vec<String>>,
    /// Columns with their types: `"text"`, `"integer"`, `"float"`, `"boolean"`, `"date"` or `"timestamp"`.
    pub types: Vec<(String, String)>,
    /// A label such as `"windows-1252"`, for text that is not UTF-8 and has no byte-order mark.
    pub encoding: Option<String>,
    /// The decimal mark: `"."` or `","`.
    pub decimal: Option<String>,
    /// How to read 03/04/2020: `"dmy"` or `"mdy"`.
    pub date_order: Option<String>,
    /// How many lines lie below the table, not counting empty ones.
    pub skip_footer: Option<usize>,
    /// The name of a workbook's sheet.
    pub sheet: Option<String>,
}

impl ReadOptions {
    /// Refuses an option that would have no effect on this format.
    pub(crate) fn check(&self, path: &str, format: Format) -> Result<()> {
        let delimited = matches!(format, Format::Csv | Format::Tsv);
        let cells = delimited || format == Format::Xlsx;
        let text =
            delimited || matches!(format, Format::JsonLines | Format::Libsvm | Format::Lines);
        let options = [
            ("delimiter", self.delimiter.is_some(), delimited),
            ("header", self.header.is_some(), cells),
            ("skip", self.skip.is_some(), cells || text),
            ("null", self.null.is_some(), cells),
            ("encoding", self.encoding.is_some(), text),
            ("decimal", self.decimal.is_some(), delimited),
            ("date_order", self.date_order.is_some(), cells),
            ("skip_footer", self.skip_footer.is_some(), cells || text),
            ("sheet", self.sheet.is_some(), format == Format::Xlsx),
        ];
        match options.iter().find(|(_, set, applies)| *set && !applies) {
            Some((name, ..)) => {
                Err(Error::new(format!("`{name}` does not apply to {path}, which is {format}")))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn decoding(&self, format: Format) -> Decoding {
        match format {
            Format::Xlsx => Decoding::Sheet(self.sheet.clone()),
            _ => Decoding::Encoding(self.encoding.clone()),
        }
    }

    pub(crate) fn delimiter(&self) -> Result<Option<u8>> {
        parsed("delimiter", &self.delimiter, r#"one ASCII character, or "tab""#, |text| match text
            .as_bytes()
        {
            // A pipeline's strings have no escapes, so a typed `\t` arrives as two characters.
            b"tab" | b"\\t" => Some(b'\t'),
            &[byte] if !b"\"\r\n\0".contains(&byte) => Some(byte),
            _ => None,
        })
    }

    pub(crate) fn mark(&self) -> Result<Option<Mark>> {
        parsed("decimal", &self.decimal, r#""." or ",""#, |text| match text {
            "." => Some(Mark::Point),
            "," => Some(Mark::Comma),
            _ => None,
        })
    }

    pub(crate) fn order(&self) -> Result<Option<DateOrder>> {
        parsed("date_order", &self.date_order, r#""dmy" or "mdy""#, |text| match text {
            "dmy" => Some(DateOrder::DayFirst),
            "mdy" => Some(DateOrder::MonthFirst),
            _ => None,
        })
    }

    /// What `types` says of each of these columns.
    pub(crate) fn declared(&self, path: &str, names: &[String]) -> Result<Vec<Option<Declared>>> {
        let mut declared = vec![None; names.len()];
        for (name, type_name) in &self.types {
            let column = find(names, name).ok_or_else(|| {
                let known = names.iter().take(20).map(|name| name.escape_debug()).join(", ");
                Error::new(format!(
                    "`types` names `{name}`, but {path} has no such column; it has {known}"
                ))
            })?;
            let known = r#""text", "integer", "float", "boolean", "date" or "timestamp""#;
            declared[column] = Some(Declared::named(type_name).ok_or_else(|| {
                Error::new(format!(
                    "the type of `{name}` must be {known}, not {}",
                    shown(type_name)
                ))
            })?);
        }
        Ok(declared)
    }
}

fn parsed<T>(
    name: &str,
    value: &Option<String>,
    allowed: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let refuse = |value| Error::new(format!("`{name}` must be {allowed}, not {}", shown(value)));
    value.as_deref().map(|value| parse(value).ok_or_else(|| refuse(value))).transpose()
}
