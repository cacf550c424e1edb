//! What every split does once its folds are known: it stores the rows, once, part by part.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::{Effort, Hint, Split};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator};

use crate::fail;
use crate::operator::{
    BLOCK_ROWS, Batch, Derive, Folds, Outputs, Query, QueryInput, Result, Runner, Sink, batch_of,
    held_bytes, in_order,
};
use crate::tables::sample;

pub const NO_ROWS: &str = "the table has no rows to learn from";

pub fn operators() -> [Runner; 3] {
    [Runner::derive::<Whole>(), Runner::derive::<Narrow>(), Runner::query::<Arrange>()]
}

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
struct Whole;

operator!(Whole, "one fold", "one fold of all rows");

impl Derive for Whole {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|_| Ok(Folds::default().into_state((Vec::new(), 1), numbered(1))))
    }
}

/// Some of a split's folds.
#[derive(Serialize, Deserialize)]
enum Narrow {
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
struct Arrange;

operator!(Arrange, "arrange in parts", "store the rows once");

impl Query for Arrange {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let state = input.states[0][0].clone()?;
        let (parts, names) = (state.numbers::<u32>("parts")?, state.field("names")?);
        let copies = state.number::<u32>("copies")? as usize;
        let mut waiting: Vec<Waiting> = (0..names.len()).map(|_| Waiting::default()).collect();
        let mut first = 0;
        input.tables[0].drop_as_read();
        for (at, batch) in in_order(input.tables[0].as_ref()).enumerate() {
            let batch = Arc::new(batch?);
            for start in (0..copies).map(|copy| copy * parts.len() / copies + first) {
                for row in 0..batch.num_rows() {
                    let part = parts.get(start + row).map_or(0, |part| *part as usize);
                    waiting[part].add((at, &batch), row, first + row);
                    if waiting[part].picks.len() == BLOCK_ROWS {
                        std::mem::take(&mut waiting[part]).send(part, &names, out)?;
                    }
                }
            }
            first += batch.num_rows();
            // A part that fills slowly would keep the whole table in memory.
            let bytes: usize = batch.columns().iter().map(held_bytes).sum();
            let most = input.task.memory / 4 / bytes.max(1);
            for (part, rows) in waiting.iter_mut().enumerate() {
                if rows.since.is_some_and(|since| at - since >= most) {
                    std::mem::take(rows).send(part, &names, out)?;
                }
            }
        }
        if first == 0 {
            fail!("{NO_ROWS}");
        }
        let mut rest = waiting.into_iter().enumerate().filter(|(_, rows)| !rows.picks.is_empty());
        rest.try_for_each(|(part, rows)| rows.send(part, &names, out))
    }
}

/// One part's next block. Its rows stay where they are until it is full, so each is copied once.
#[derive(Default)]
struct Waiting {
    /// The number of its first batch.
    since: Option<usize>,
    batches: Vec<Arc<RecordBatch>>,
    picks: Vec<(usize, usize)>,
    positions: Vec<u64>,
}

impl Waiting {
    fn add(&mut self, (at, batch): (usize, &Arc<RecordBatch>), row: usize, position: usize) {
        if !self.batches.last().is_some_and(|last| Arc::ptr_eq(last, batch)) {
            self.since.get_or_insert(at);
            self.batches.push(batch.clone());
        }
        self.picks.push((self.batches.len() - 1, row));
        self.positions.push(position as u64);
    }

    /// Each row goes with its position and its fold's name.
    fn send(self, part: usize, names: &ArrayRef, out: &mut dyn Sink) -> Result<()> {
        let rows = self.picks.len();
        let name = take(names, &UInt32Array::from_value(part as u32, rows), None)?;
        let mut columns = vec![Arc::new(UInt64Array::from(self.positions)), name];
        let picked =
            (0..self.batches[0].num_columns()).into_par_iter().map(|at| match &self.batches[..] {
                [whole] if whole.num_rows() == rows => Ok(whole.column(at).clone()),
                batches => interleave(
                    &batches.iter().map(|batch| batch.column(at).as_ref()).collect_vec(),
                    &self.picks,
                ),
            });
        columns.extend(picked.collect::<Result<Vec<_>, _>>()?);
        out.push_to(part, batch_of(columns, rows)?)
    }
}
