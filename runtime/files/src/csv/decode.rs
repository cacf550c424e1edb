//! Turns the cells of a piece into Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, BooleanBufferBuilder, NullArray, PrimitiveArray, StringViewBuilder,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float64Type, Int64Type,
    TimestampMicrosecondType, TimestampNanosecondType,
};

use super::Reader;
use super::rows::{Cell, Rows};
use crate::cell::{Kind, Mark, Moment, Number, Short, boolean, is_listed, is_missing};
use crate::error::{Result, shown};
use crate::source::{Block, Blocks, block_sizes};
use crate::text::{Chunk, Fault};

impl Reader {
    pub fn read(&self, file: usize, chunk: Chunk, rows: u64, columns: &[usize]) -> Blocks<'_> {
        let (dialect, positions) = &self.files[file];
        let columns = columns.to_vec();
        let (mut from, mut cells) = (0, Vec::new());
        Box::new(block_sizes(rows).map(move |size| {
            let text = chunk.text.as_str();
            let mut builders: Vec<Result<_>> =
                columns.iter().map(|&at| Ok(builder(self.columns[at].1, size))).collect();
            let mut splitter = Rows::new(text, from, dialect.delimiter, false);
            let mut rows = 0;
            while let batch @ 1.. =
                splitter.batch(dialect, size - rows, &mut cells).map_err(|f| chunk.locate(f))?
            {
                rows += batch;
                for (builder, &column) in builders.iter_mut().zip(&columns) {
                    let (cells, width) = (&cells[positions.0[column]..], dialect.width);
                    let cells = Cells {
                        text,
                        cells,
                        width,
                        nulls: &self.nulls,
                        quotes_all: dialect.quotes_all,
                    };
                    if let Ok(Err(cell)) = builder.as_mut().map(|builder| builder.append(&cells)) {
                        *builder = Err(chunk.locate(self.misfit(column, cell, text)));
                    }
                }
            }
            from = splitter.at;
            Ok(Block {
                rows,
                columns: builders.into_iter().map(|builder| Ok(builder?.finish())).collect(),
            })
        }))
    }

    fn misfit(&self, column: usize, cell: Cell, text: &str) -> Fault {
        let (name, kind) = &self.columns[column];
        let mend = "list it in `null` if it means a missing value, or give the column another type in `types`";
        let cause = format!("{} is not {}; {mend}", shown(cell.trimmed(text)), kind.noun());
        Fault::new(cell.range().start, cause).in_column(name)
    }
}

/// One column of a batch of rows: every `width`th cell.
struct Cells<'a> {
    text: &'a str,
    cells: &'a [Cell],
    width: usize,
    nulls: &'a [String],
    quotes_all: bool,
}

impl Cells<'_> {
    fn iter(&self) -> impl Iterator<Item = Cell> {
        self.cells.iter().copied().step_by(self.width)
    }

    #[inline(always)]
    fn is_listed(&self, cell: Cell) -> bool {
        !self.nulls.is_empty() && is_listed(cell.trimmed(self.text), self.nulls)
    }
}

trait Builder {
    /// The error is the first cell that does not fit.
    fn append(&mut self, cells: &Cells) -> Result<(), Cell>;
    fn finish(self: Box<Self>) -> ArrayRef;
}

fn builder(kind: Kind, rows: usize) -> Box<dyn Builder> {
    fn primitive<T: ArrowPrimitiveType>(
        kind: Kind,
        rows: usize,
        quick: impl Fn(&[u8], Cell) -> Option<T::Native> + 'static,
        parse: impl Fn(&str) -> Option<T::Native> + 'static,
    ) -> Box<dyn Builder> {
        let array = move |values: Vec<_>, nulls| -> ArrayRef {
            Arc::new(
                PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.data_type()),
            )
        };
        Box::new(Values {
            values: Vec::with_capacity(rows),
            nulls: Vec::new(),
            quick,
            parse,
            array,
        })
    }
    fn never<T>(_: &[u8], _: Cell) -> Option<T> {
        None
    }
    match kind {
        Kind::Empty => Box::new(Values {
            values: Vec::new(),
            nulls: Vec::new(),
            quick: never::<()>,
            parse: |_: &str| None,
            array: |values: Vec<()>, _| -> ArrayRef { Arc::new(NullArray::new(values.len())) },
        }),
        Kind::Text => Box::new(StringViewBuilder::with_capacity(rows)),
        Kind::Boolean => Box::new(Values {
            values: Vec::with_capacity(rows),
            nulls: Vec::new(),
            quick: never,
            parse: |cell: &str| boolean(cell).or_else(|| declared_boolean(cell)),
            array: |values: Vec<bool>, nulls| -> ArrayRef {
                Arc::new(BooleanArray::new(values.into(), nulls))
            },
        }),
        Kind::Integer(mark) => primitive::<Int64Type>(
            kind,
            rows,
            move |bytes, cell| Short::at(bytes, cell.range(), mark)?.integer(),
            move |cell| {
                cell.parse().ok().or_else(|| Number::parse(cell, mark)?.integer()?.try_into().ok())
            },
        ),
        Kind::Long(mark) => primitive::<Decimal128Type>(kind, rows, never, move |cell| {
            Number::parse(cell, mark)?.integer()
        }),
        Kind::Float(mark) => primitive::<Float64Type>(
            kind,
            rows,
            move |bytes, cell| Short::at(bytes, cell.range(), mark).map(Short::float),
            move |cell| {
                let plain = (mark == Mark::Point).then(|| cell.parse().ok()).flatten();
                plain
                    .or_else(|| Number::parse(cell, mark)?.float())
                    .filter(|float: &f64| !float.is_nan())
            },
        ),
        Kind::Date(order) => primitive::<Date32Type>(kind, rows, never, move |cell| {
            Moment::parse(cell, order)?.days(order)
        }),
        Kind::Timestamp { order, nanos, .. } => {
            let parse = move |cell: &str| Moment::parse(cell, order)?.ticks(order, nanos);
            match nanos {
                true => primitive::<TimestampNanosecondType>(kind, rows, never, parse),
                false => primitive::<TimestampMicrosecondType>(kind, rows, never, parse),
            }
        }
    }
}

/// Spellings that do not make a column boolean, but are read once `types` says that it is.
fn declared_boolean(cell: &str) -> Option<bool> {
    match cell.to_ascii_lowercase().as_str() {
        "1" | "t" | "y" | "yes" => Some(true),
        "0" | "f" | "n" | "no" => Some(false),
        _ => None,
    }
}

/// A column of anything but text. `quick` reads the common spellings in place, and `parse` the rest.
struct Values<T, Q, P, A> {
    values: Vec<T>,
    /// The rows that are null.
    nulls: Vec<usize>,
    quick: Q,
    parse: P,
    array: A,
}

impl<T: Default, Q, P, A> Builder for Values<T, Q, P, A>
where
    Q: Fn(&[u8], Cell) -> Option<T>,
    P: Fn(&str) -> Option<T>,
    A: Fn(Vec<T>, Option<NullBuffer>) -> ArrayRef,
{
    fn append(&mut self, cells: &Cells) -> Result<(), Cell> {
        let start = self.values.len();
        self.values.resize_with(start + cells.cells.len().div_ceil(cells.width), T::default);
        for (row, (value, cell)) in self.values[start..].iter_mut().zip(cells.iter()).enumerate() {
            if cells.is_listed(cell) {
                self.nulls.push(start + row);
            } else if let Some(quick) = (self.quick)(cells.text.as_bytes(), cell) {
                *value = quick;
            } else {
                let text = cell.trimmed(cells.text);
                match (!text.is_empty()).then(|| (self.parse)(text)).flatten() {
                    Some(parsed) => *value = parsed,
                    None if text.is_empty() || is_missing(text) => self.nulls.push(start + row),
                    None => return Err(cell),
                }
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> ArrayRef {
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.values.len());
            valid.append_n(self.values.len(), true);
            self.nulls.iter().for_each(|&row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        (self.array)(self.values, nulls)
    }
}

impl Builder for StringViewBuilder {
    fn append(&mut self, cells: &Cells) -> Result<(), Cell> {
        for cell in cells.iter() {
            if cell.is_null(cells.text, cells.quotes_all) || cells.is_listed(cell) {
                self.append_null();
            } else {
                self.append_value(cell.text(cells.text));
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> ArrayRef {
        Arc::new(StringViewBuilder::finish(&mut self))
    }
}
