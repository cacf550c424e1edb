//! `aggregate`: a row for each group, sorted by its keys.
//!
//! Most aggregates keep a few numbers per group, so they are a sum over blocks and a query that
//! finishes its state. Those that keep their values, such as a median, are one query.

mod cells;
mod groups;
mod subtotals;

use arrow::compute::concat_batches;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Frame, QueryTable, Stop};
use sheaf_compiler::{
    Diagnostic, Lowered, Lowering, Operator, Over, Param, Properties, Step, Type,
};

use self::cells::{Aggregation, Cells};
pub(super) use self::cells::{accumulator, has_small_state};
pub(super) use self::groups::interner;
use self::subtotals::{Select, Subtotals};
use crate::expr::{self, Atom, Call, Calls};
use crate::operator::{Query, QueryInput, Result, Runner, Sink, in_order};

pub const STEP: Step = Step::new(
    "aggregate",
    "Gives a row for each group, sorted by its keys.",
    &[
        Param::optional(
            "by",
            Type::Columns,
            "null",
            "the keys; without any, all rows are one group",
        ),
        Param::optional("columns", Type::NamedExprs, "[]", "such as `mean: sum(x) / count(*)`"),
    ],
    lower,
);

pub fn operators() -> [Runner; 3] {
    [Runner::sum::<Subtotals>(), Runner::derive::<Select>(), Runner::query::<Finish>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let keys = cx.columns("by")?;
    let mut calls = Vec::new();
    let named = expr::named_atoms(cx, "columns")?.into_iter();
    let named =
        named.map(|(name, atoms)| (name, expr::lift_calls(&atoms, Call::Aggregate, &mut calls)));
    let named = named.collect_vec();
    if keys.is_empty() && named.is_empty() {
        return Err(
            cx.error("`aggregate` has nothing to give", "add `by: column` or `n: count(*)`")
        );
    }
    let mut inputs = keys.clone();
    let calls = Calls::check(cx, &calls, Call::Aggregate, &mut inputs)?;
    let key_types = keys.iter().map(|key| key.data_type.clone()).collect();
    let aggregation = Aggregation { keys: key_types, calls: calls.clone() };

    let before = cx.frame.clone();
    let query = if aggregation.has_small_states() {
        let list = cx.list(&inputs);
        let state = cx.sum(Subtotals::new(aggregation.clone()), Over::All, &[list], &[])?;
        cx.query(Finish { aggregation }, &[], &[state])
    } else {
        cx.query(Finish { aggregation }, &[QueryTable { frame: &before, own: &inputs }], &[])
    };
    let groups = keys.iter().map(|key| cx.distinct(key).map_or(f64::INFINITY, |n| n as f64));
    cx.set_size(query, groups.product::<f64>().min(cx.size(before.rows)));
    let fields =
        keys.iter().enumerate().map(|(at, k)| cx.field(query, at, &k.name, k.data_type.clone()));
    let fields = fields.collect();
    cx.enter(query, fields);

    let mut scope = cx.frame.clone();
    scope.columns_mut().extend(calls.results(cx, query, keys.len()));
    for (name, atoms) in &named {
        if keys.iter().any(|key| *key.name == **name) {
            let message = format!("`{name}` is already the name of a key");
            return Err(Diagnostic::new(expr::span_of(atoms), message, "choose another").into());
        }
        let column = expr::column(cx, &scope, atoms, name)
            .map_err(|stop| ungrouped(stop, atoms, &before))?;
        scope.columns_mut().push(column.clone());
        cx.frame.columns_mut().push(column);
    }
    Ok(())
}

/// Explains an unknown column that the table did have before it was grouped.
fn ungrouped(mut stop: Stop, atoms: &[Atom], before: &Frame) -> Stop {
    if let Stop::Error(error) = &mut stop
        && error.message.starts_with("unknown column")
        && let Some(name) = atoms.iter().find(|atom| atom.span == error.span).and_then(Atom::name)
    {
        **error = before.find(name, error.span).err().unwrap_or_else(|| {
            let message = format!("`{name}` has many values in a group");
            Diagnostic::new(error.span, message, format!("add it to `by`, or write `max({name})`"))
        });
    }
    stop
}

/// The finished table: from a state of subtotals if it is given one, and else from all the rows.
#[derive(Serialize, Deserialize)]
pub struct Finish {
    aggregation: Aggregation,
}

impl Operator for Finish {
    const NAME: &'static str = "aggregate";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        match self.aggregation.has_small_states() {
            true => "a row for each group".into(),
            false => self.aggregation.calls.label.clone(),
        }
    }

    fn is_pure(&self) -> bool {
        self.aggregation.calls.is_pure()
    }
}

impl Query for Finish {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let finished = match input.states.first() {
            Some(state) => self.aggregation.finish(&Cells::of(&state[0].clone()?)?)?,
            None => {
                let table = &*input.tables[0];
                let batches: Vec<_> = in_order(table).try_collect()?;
                let rows = concat_batches(&table.schema(), &batches)?;
                drop(batches);
                self.aggregation.whole(rows.columns(), rows.num_rows())?
            }
        };
        out.push(finished)
    }
}
