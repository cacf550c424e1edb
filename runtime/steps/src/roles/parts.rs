//! What every split does once its folds are known: it stores the rows, once, part by part.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::Split;
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator};

use crate::fail;
use crate::operator::{
    Batch, Derive, Folds, Outputs, Query, QueryInput, Result, Sink, batch_of, in_order,
};

pub const NO_ROWS: &str = "the table has no rows to learn from";

/// Refuses a second split, and one that follows a step that learns.
pub fn require_unsplit(cx: &Lowering) -> Lowered {
    let (model, split) = (&cx.frame.model, cx.step());
    if let Some((step, span)) = model.learned_early {
        let message = format!("`{step}` would learn from the held-out rows");
        return Err(Diagnostic::new(span, message, format!("move `{step}` after `{split}`")).into());
    }
    if model.split.is_some() {
        return Err(cx.error("the rows are already split", "keep one `folds` or `holdout`"));
    }
    Ok(())
}

/// Splits the frame by a [`Folds`] state. `count` is the number of folds, or 0 if it is not known.
pub fn split(cx: &mut Lowering, folds: NodeId, count: usize, name_type: DataType, holds_out: bool) {
    let input = cx.frame.columns.clone();
    cx.frame.model.input.get_or_insert(input);
    cx.split(Arrange, folds, count);
    let position = cx.field(cx.frame.rows, 0, "position", DataType::UInt64).node;
    let fold = cx.field(cx.frame.rows, 1, "fold", name_type);
    cx.frame.model.split = Some(Split { holds_out, position, fold });
}

pub fn split_nothing(cx: &mut Lowering) -> Lowered {
    let folds = cx.derive(Whole, &[]);
    split(cx, folds, 1, DataType::Int64, false);
    Ok(())
}

/// Parts that are called 0, 1 and so on.
pub fn numbered(parts: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..parts as i64))
}

#[derive(Serialize, Deserialize)]
pub struct Whole;

impl Operator for Whole {
    const NAME: &'static str = "one fold";

    fn label(&self) -> String {
        "one fold of all rows".into()
    }
}

impl Derive for Whole {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|_| Ok(Folds::default().into_state(Vec::new(), numbered(1))))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Arrange;

impl Operator for Arrange {
    const NAME: &'static str = "arrange in parts";

    fn label(&self) -> String {
        "store the rows once".into()
    }
}

impl Query for Arrange {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let state = input.states[0][0].clone()?;
        let (parts, names) = (state.numbers::<u32>("parts")?, state.field("names")?);
        let mut first = 0;
        for batch in in_order(input.tables[0].as_ref()) {
            let batch = batch?;
            let part_of = |row: &u32| parts.get(first + *row as usize).copied().unwrap_or(0);
            let rows: Vec<u32> = (0..batch.num_rows() as u32).sorted_by_key(part_of).collect();
            let indices = UInt32Array::from(rows.clone());
            let positions = rows.iter().map(|row| first as u64 + u64::from(*row));
            let mut columns = vec![
                Arc::new(UInt64Array::from_iter_values(positions)),
                take(&names, &UInt32Array::from_iter_values(rows.iter().map(part_of)), None)?,
            ];
            let sorted = batch.columns().par_iter().map(|column| match parts {
                [] => Ok(column.clone()),
                _ => take(column, &indices, None),
            });
            columns.extend(sorted.collect::<Result<Vec<_>, _>>()?);
            let sorted = batch_of(columns, rows.len())?;
            let mut start = 0;
            for run in rows.chunk_by(|a, b| part_of(a) == part_of(b)) {
                out.push_to(part_of(&run[0]) as usize, sorted.slice(start, run.len()))?;
                start += run.len();
            }
            first += batch.num_rows();
        }
        if first == 0 {
            fail!("{NO_ROWS}");
        }
        Ok(())
    }
}
