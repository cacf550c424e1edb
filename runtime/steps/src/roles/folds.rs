//! `folds`: cross-validation.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::{
    Cost, Lowered, Lowering, NodeId, Operator, Over, Param, Shape, Step, Type, types,
};

use super::deal::{self, Shares};
use super::parts::{self, NO_ROWS};
use crate::operator::{Batch, Fold, Folds, Gather, Outputs, Result, Rows, State};
use crate::{fail, load, values};

/// Far more is a mistake, such as folds by an ID, and the work grows with its square.
const MAX_FOLDS: usize = 2000;

pub const STEP: Step = Step::new(
    "folds",
    "Cross-validates: each fold is held out once, while the others are trained on.",
    &[
        Param::optional(
            "n",
            Type::Integer(2),
            "5",
            "how many shuffled folds; each gets its share of every class",
        ),
        Param::optional(
            "group",
            Type::Column,
            "null",
            "rows with one value of this column stay in one fold",
        ),
        Param::optional(
            "repeats",
            Type::Integer(1),
            "1",
            "how many times the folds are dealt afresh",
        ),
        Param::optional("by", Type::Column, "null", "a column that already gives each row's fold"),
        Param::optional(
            "time",
            Type::Column,
            "null",
            "each fold trains on the rows before those that it holds out",
        ),
        Param::optional(
            "test_size",
            Type::Integer(1),
            "null",
            "with `time`, the distinct times that a fold holds out; by default one in n + 1",
        ),
        Param::optional(
            "gap",
            Type::Integer(0),
            "0",
            "with `time`, the distinct times left out between training and held-out rows",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    parts::require_unsplit(cx)?;
    if let Some(column) =
        fold_column(cx, "by", &["n", "group", "repeats", "time", "test_size", "gap"])?
    {
        let (folds, count) = (by_values(cx, ByValue::Given, &column)?, cx.distinct(&column));
        return parts::split(cx, folds, count.unwrap_or(0), column.data_type);
    }
    let (n, repeats): (usize, usize) = (cx.arg("n")?, cx.arg("repeats")?);
    if n.saturating_mul(repeats) > MAX_FOLDS {
        return Err(cx.error_at(
            "n",
            "that is too many folds",
            format!("the limit is {MAX_FOLDS}"),
        ));
    }
    let folds = match fold_column(cx, "time", &["group", "repeats"])? {
        Some(time) if types::is_text(&time.data_type) => {
            let help = "`derive` a date or a number from it, so that its order is that of time";
            return Err(cx.error_at("time", format!("`{}` holds text", time.name), help));
        }
        Some(time) => {
            let op =
                ByValue::Forward { folds: n, test_size: cx.arg("test_size")?, gap: cx.arg("gap")? };
            by_values(cx, op, &time)?
        }
        None => {
            if let Some(arg) = ["test_size", "gap"].into_iter().find(|arg| cx.is_given(arg)) {
                return Err(cx.error_at(
                    arg,
                    format!("`{arg}` counts times"),
                    "name their column with `time:`",
                ));
            }
            let group = fold_column(cx, "group", &[])?;
            deal::deal(cx, Shares::Equal { folds: n, repeats }, deal::classes(cx), group.as_ref())?
        }
    };
    parts::split(cx, folds, n * repeats, DataType::Int64)
}

/// A column that decides the folds, and so is no feature. It rules out the arguments in `excludes`.
fn fold_column(cx: &mut Lowering, arg: &str, excludes: &[&str]) -> Lowered<Option<Column>> {
    let Some(column) = cx.optional_column(arg)? else { return Ok(None) };
    if let Some(other) = excludes.iter().find(|other| cx.is_given(other)) {
        let help =
            "write `folds(n, group: .., repeats: ..)`, `folds(n, time: ..)` or `folds(by: ..)`";
        return Err(cx.error_at(
            other,
            format!("`folds` takes `{other}` or `{arg}`, not both"),
            help,
        ));
    }
    super::assign(cx, arg, std::slice::from_ref(&column), Role::Fold)?;
    Ok(Some(column))
}

fn by_values(cx: &mut Lowering, op: ByValue, column: &Column) -> Lowered<NodeId> {
    let known = cx.sum(values::Distinct, Over::All, &[column.node], &[])?;
    cx.gather(op, Over::All, &[column.node], &[known])
}

/// Folds that follow from a column's sorted values.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ByValue {
    Given,
    Forward { folds: usize, test_size: Option<usize>, gap: usize },
}

impl Operator for ByValue {
    const NAME: &'static str = "folds by value";

    fn label(&self) -> String {
        "find each row's fold".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        Cost { bytes_each: 4.0 * shape.rows, ..Cost::default() }
    }
}

impl Gather for ByValue {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        batch.each(|variant| variant.op.folds(rows, &variant.states[0]))
    }
}

impl ByValue {
    fn folds(self, rows: &dyn Rows, known: &State) -> Result<ArrayRef> {
        let (mut name, sorted) = (Arc::default(), values::values(known)[0].clone());
        let mut places = Vec::with_capacity(rows.at_most());
        for block in rows.iter() {
            let block = block?;
            places.extend_from_slice(load::indices(&values::index(block.list(0), known)?));
            name = block.column(0).name.clone();
        }
        match (self, sorted.len()) {
            (_, 0) => fail!("{NO_ROWS}"),
            _ if super::target::has_null_or_nan(&sorted)? => {
                fail!("`{name}` is null or NaN in some rows, which then have no fold")
            }
            (_, 1) => fail!("`{name}` has a single value, so there would be no rows to train on"),
            (ByValue::Given, count) if count > MAX_FOLDS => {
                fail!(
                    "`{name}` has {count} values, and the limit is {MAX_FOLDS} folds; to keep its groups whole, write `folds(5, group: {name})`"
                )
            }
            (ByValue::Given, count) => {
                Ok(Folds::of_parts(count, 1).into_state((places, 1), sorted))
            }
            (ByValue::Forward { folds, test_size, gap }, times) => {
                let size = test_size.unwrap_or(times / (folds + 1));
                match times
                    .checked_sub(folds.saturating_mul(size))
                    .filter(|first| size > 0 && *first > gap)
                {
                    Some(first) => Ok(forward(
                        places,
                        (0..folds).map(|fold| first + fold * size).collect(),
                        size,
                        gap,
                    )),
                    None => fail!(
                        "`{name}` has {times} distinct times: too few for {folds} folds of {size} and a gap of {gap}"
                    ),
                }
            }
        }
    }
}

/// Folds that hold out `size` times from each of `starts`. A part ends wherever some fold's training
/// or held-out times do.
fn forward(times: Vec<u32>, starts: Vec<usize>, size: usize, gap: usize) -> ArrayRef {
    let cuts: BTreeSet<usize> =
        starts.iter().flat_map(|start| [start - gap, *start, start + size]).collect();
    let cuts: Vec<usize> = cuts.into_iter().collect();
    let part = |time: usize| cuts.partition_point(|cut| *cut <= time) as u32;
    let fold = |(start, id): (&usize, u32)| Fold {
        id,
        trains: 0..part(start - gap),
        holds: part(*start)..part(start + size),
    };
    let folds: Vec<Fold> = starts.iter().zip(0..).map(fold).collect();
    let name =
        |part: u32| folds.iter().position(|fold| fold.holds.contains(&part)).map(|at| at as i64);
    let names = Arc::new(Int64Array::from_iter((0..cuts.len() as u32).map(name)));
    Folds(folds).into_state((times.into_iter().map(|time| part(time as usize)).collect(), 1), names)
}
