//! The columns that say which variant a row is from.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringViewArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Variants;
use sheaf_compiler::value::{Value, ValueKind};

use crate::operator::{Error, Note, Result, Task};

/// Each axis' name, and its value in every variant.
#[derive(Default, Serialize, Deserialize)]
pub struct Axes(Vec<(String, Cells)>);

#[derive(Serialize, Deserialize)]
enum Cells {
    Bool(Vec<Option<bool>>),
    Int(Vec<Option<i64>>),
    Float(Vec<Option<f64>>),
    Text(Vec<Option<String>>),
}

impl Axes {
    pub fn of(variants: &Variants) -> Self {
        let cells = |axis: usize| {
            let values: Vec<&Value> = variants.all.iter().map(|v| &v.values[axis]).collect();
            let int = |v: &Value| if let ValueKind::Int(int) = v.kind { Some(int) } else { None };
            let bool =
                |v: &Value| if let ValueKind::Bool(bool) = v.kind { Some(bool) } else { None };
            (all(&values, int).map(Cells::Int))
                .or_else(|| all(&values, Value::number).map(Cells::Float))
                .or_else(|| all(&values, bool).map(Cells::Bool))
                .unwrap_or_else(|| {
                    Cells::Text(all(&values, |v| Some(v.to_string())).unwrap_or_default())
                })
        };
        Self(variants.axes.iter().cloned().zip((0..).map(cells)).collect())
    }

    /// An axis that says which of two tables a row is from.
    pub fn second_table() -> Self {
        Self(vec![("second".into(), Cells::Bool(vec![Some(false), Some(true)]))])
    }

    /// The columns' names and types. An axis gives way to a column that already has its name.
    pub fn fields(&self, taken: &[&str]) -> Vec<(String, DataType)> {
        let mut fields: Vec<(String, DataType)> = Vec::new();
        for ((name, _), array) in self.0.iter().zip(self.arrays()) {
            let is_taken = |name: &str| taken.contains(&name) || fields.iter().any(|f| f.0 == name);
            fields.push((sheaf_compiler::unique_name(name, is_taken), array.data_type().clone()));
        }
        fields
    }

    /// A row for each variant.
    pub fn arrays(&self) -> Vec<ArrayRef> {
        let array = |(_, cells): &(String, Cells)| -> ArrayRef {
            match cells {
                Cells::Bool(cells) => Arc::new(BooleanArray::from_iter(cells)),
                Cells::Int(cells) => Arc::new(Int64Array::from_iter(cells)),
                Cells::Float(cells) => Arc::new(Float64Array::from_iter(cells)),
                Cells::Text(cells) => {
                    Arc::new(StringViewArray::from_iter(cells.iter().map(Option::as_deref)))
                }
            }
        };
        self.0.iter().map(array).collect()
    }

    /// Tells the user which variants failed. If all did, so does the table.
    pub fn report(&self, failures: &[(usize, Error)], variants: usize, task: &Task) -> Result<()> {
        if let Some((_, error)) = failures.first().filter(|_| failures.len() == variants) {
            return Err(error.clone());
        }
        let arrays = self.arrays();
        for (variant, error) in failures {
            let read = self.0.iter().zip(&arrays).filter(|(_, array)| array.is_valid(*variant));
            let mut values = read.map(|((name, _), array)| {
                format!("{name} = {}", array_value_to_string(array, *variant).unwrap_or_default())
            });
            let values = Some(values.join(", ")).filter(|values| !values.is_empty());
            task.notes.add(Note::Failed(values.unwrap_or("null".into()), error.to_string()));
        }
        Ok(())
    }
}

/// The values, if `read` takes every one that is not null.
fn all<T>(values: &[&Value], read: impl Fn(&Value) -> Option<T>) -> Option<Vec<Option<T>>> {
    values
        .iter()
        .map(|value| if value.is_null() { Some(None) } else { read(value).map(Some) })
        .collect()
}
