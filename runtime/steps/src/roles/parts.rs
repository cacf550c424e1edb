//! What every split does once its folds are known: it stores the rows, once, part by part.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::{Effort, Hint, Split};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator};

use crate::fail;
use crate::operator::{
    Batch, Derive, Folds, Outputs, Query, QueryInput, Result, Sink, batch_of, in_order,
};
use crate::tables::sample;

pub const NO_ROWS: &str = "the table has no rows to learn from";

/// Refuses a file with only a header, whose columns' types would otherwise be blamed.
pub fn require_rows(cx: &Lowering) -> Lowered {
    match cx.size(cx.frame.rows) {
        0.0 => Err(cx.error(NO_ROWS, "check the path, and `read`'s `skip` and `header`")),
        _ => Ok(()),
    }
}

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

/// Splits the frame by a [`Folds`] state, as far as a later step wants. `count` is the number of
/// folds, or 0 if it is not known.
pub fn split(cx: &mut Lowering, all: NodeId, count: usize, name_type: DataType) -> Lowered {
    let effort =
        if let Some(Hint::Effort(effort)) = cx.hint() { effort } else { Effort::EveryFold };
    let (folds, count) = match effort {
        Effort::Refit => return split_nothing(cx),
        Effort::EveryFold => (all, count),
        Effort::FirstFold(_) => (cx.derive(Narrow::First, &[all]), 1),
        Effort::OtherFolds => (cx.derive(Narrow::Others, &[all]), count.saturating_sub(1)),
    };
    let position = arrange(cx, folds, count, name_type, true);
    if let Effort::FirstFold(every @ 2..) = effort {
        sample::draw(cx, position, 1.0 / f64::from(every));
    }
    Ok(())
}

pub fn split_nothing(cx: &mut Lowering) -> Lowered {
    let folds = cx.derive(Whole, &[]);
    arrange(cx, folds, 1, DataType::Int64, false);
    Ok(())
}

/// Gives the rows' positions.
fn arrange(
    cx: &mut Lowering,
    folds: NodeId,
    count: usize,
    name_type: DataType,
    holds_out: bool,
) -> NodeId {
    let input = cx.frame.columns.clone();
    cx.frame.model.input.get_or_insert(input);
    cx.split(Arrange, folds, count);
    let position = cx.field(cx.frame.rows, 0, "position", DataType::UInt64).node;
    let fold = cx.field(cx.frame.rows, 1, "fold", name_type);
    cx.frame.model.split = Some(Split { span: cx.span(), folds, count, holds_out, position, fold });
    position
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
        batch.each(|_| Ok(Folds::default().into_state((Vec::new(), 1), numbered(1))))
    }
}

/// Some of a split's folds.
#[derive(Serialize, Deserialize)]
pub enum Narrow {
    First,
    Others,
}

impl Operator for Narrow {
    const NAME: &'static str = "some folds";

    fn label(&self) -> String {
        if let Narrow::First = self { "the first fold" } else { "the other folds" }.into()
    }
}

impl Derive for Narrow {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let all = &variant.states[0];
            let mut first = Folds::from_state(all)?;
            let others = Folds(first.0.split_off(1));
            let parts = (all.numbers("parts")?.to_vec(), all.number::<u32>("copies")? as usize);
            Ok(if let Narrow::First = variant.op { first } else { others }
                .into_state(parts, all.field("names")?))
        })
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
        let copies = state.number::<u32>("copies")? as usize;
        let mut first = 0;
        for batch in in_order(input.tables[0].as_ref()) {
            let batch = batch?;
            for copy in 0..copies {
                let own = parts.get(copy * parts.len() / copies + first..).unwrap_or_default();
                route(&batch, first as u64, own, &names, out)?;
            }
            first += batch.num_rows();
        }
        if first == 0 {
            fail!("{NO_ROWS}");
        }
        Ok(())
    }
}

/// Sends each row of a batch to its part, with its position and its fold's name. With no `parts`,
/// there is only one.
fn route(
    batch: &RecordBatch,
    first: u64,
    parts: &[u32],
    names: &ArrayRef,
    out: &mut dyn Sink,
) -> Result<()> {
    let part_of = |row: &u32| parts.get(*row as usize).copied().unwrap_or(0);
    let rows: Vec<u32> = (0..batch.num_rows() as u32).sorted_by_key(part_of).collect();
    let indices = UInt32Array::from(rows.clone());
    let mut columns = vec![
        Arc::new(UInt64Array::from_iter_values(rows.iter().map(|row| first + u64::from(*row)))),
        take(names, &UInt32Array::from_iter_values(rows.iter().map(part_of)), None)?,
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
    Ok(())
}
