//! CSV and TSV. A null is an empty cell, empty text is `""`, and a list or a struct is JSON.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::Encoded;

pub(super) struct Delimited {
    pub delimiter: u8,
    pub escape_formulas: bool,
}

enum Column<'a> {
    /// Numbers, booleans and dates, which never need quotes.
    Plain(ArrayFormatter<'a>),
    Text(ArrayFormatter<'a>),
    Nested(NullableEncoder<'a>),
}

impl Delimited {
    pub fn header(&self, schema: &Schema) -> Encoded {
        let mut out = Encoded::default();
        for (index, field) in schema.fields().iter().enumerate() {
            out.bytes.extend((index > 0).then_some(self.delimiter));
            self.push_text(field.name(), &mut out);
        }
        out.bytes.push(b'\n');
        out
    }

    pub fn rows(&self, batch: &RecordBatch) -> Result<Encoded, ArrowError> {
        let (format, json) = (
            FormatOptions::new().with_display_error(false),
            EncoderOptions::default().with_explicit_nulls(true),
        );
        let fields = batch.schema_ref().fields().iter();
        let mut columns: Vec<_> = fields
            .zip(batch.columns())
            .map(|(field, array)| column(field, array, &format, &json))
            .try_collect()?;
        let nulls = batch.columns().iter().map(|array| array.logical_nulls()).collect_vec();
        // Readers pass over a row of bare delimiters, so a row of nulls gets one `""`, outside text if it can.
        let anchor =
            columns.iter().position(|column| matches!(column, Column::Plain(_))).unwrap_or(0);

        let mut out =
            Encoded { bytes: Vec::with_capacity(8 * batch.num_rows() * columns.len()), escaped: 0 };
        let (mut text, mut nested) = (String::new(), Vec::new());
        for row in 0..batch.num_rows() {
            let start = out.bytes.len();
            for (index, (column, nulls)) in columns.iter_mut().zip(&nulls).enumerate() {
                out.bytes.extend((index > 0).then_some(self.delimiter));
                text.clear();
                match column {
                    _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {}
                    Column::Plain(formatter) => {
                        formatter.value(row).write(&mut text)?;
                        out.bytes.extend_from_slice(text.as_bytes());
                    }
                    Column::Text(formatter) => {
                        formatter.value(row).write(&mut text)?;
                        self.push_text(&text, &mut out);
                    }
                    Column::Nested(encoder) => {
                        nested.clear();
                        encoder.encode(row, &mut nested);
                        self.push_text(&String::from_utf8_lossy(&nested), &mut out);
                    }
                }
            }
            if out.bytes.len() - start + 1 == columns.len() {
                out.bytes.splice(start + anchor..start + anchor, *b"\"\"");
            }
            out.bytes.push(b'\n');
        }
        Ok(out)
    }

    fn push_text(&self, text: &str, out: &mut Encoded) {
        let is_formula = text.starts_with('=')
            || (text.starts_with(['+', '-', '@']) && text.contains(['(', '|']));
        let escape = is_formula && self.escape_formulas;
        out.escaped += u64::from(escape);
        // Quotes keep outer spaces, and keep a reader that guesses the delimiter from guessing another.
        let is_special = |byte: u8| {
            (byte == self.delimiter) | matches!(byte, b'"' | b'\n' | b'\r' | b'\t' | b';' | b'|')
        };
        let quote = text.is_empty()
            || text.trim().len() < text.len()
            || text.bytes().fold(false, |any, byte| any | is_special(byte));
        out.bytes.extend(quote.then_some(b'"'));
        out.bytes.extend(escape.then_some(b'\''));
        match quote && text.contains('"') {
            true => out.bytes.extend_from_slice(text.replace('"', "\"\"").as_bytes()),
            false => out.bytes.extend_from_slice(text.as_bytes()),
        }
        out.bytes.extend(quote.then_some(b'"'));
    }
}

fn column<'a>(
    field: &'a Arc<Field>,
    array: &'a ArrayRef,
    format: &'a FormatOptions,
    json: &'a EncoderOptions,
) -> Result<Column<'a>, ArrowError> {
    Ok(match array.data_type() {
        nested if nested.is_nested() => Column::Nested(make_encoder(field, array, json)?),
        plain if plain.is_primitive() || *plain == DataType::Boolean => {
            Column::Plain(ArrayFormatter::try_new(array, format)?)
        }
        _ => Column::Text(ArrayFormatter::try_new(array, format)?),
    })
}
