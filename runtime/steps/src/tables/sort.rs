//! `sort`: a stable sort, which spills to disk when it must.

pub(super) mod order;
mod runs;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, BinaryArray, RecordBatch, Scalar};
use arrow::compute::kernels::cmp::lt;
use arrow::compute::{SortOptions, filter_record_batch};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use serde::{Deserialize, Serialize};
use sheaf_compiler::syntax::TokenKind;
use sheaf_compiler::{Diagnostic, Lowered, Lowering, Operator, Param, Step, Type};

use self::runs::{Runs, Unsorted, Wanted};
use super::ordering::Keys;
use super::pass_through;
use crate::expr::{self, Atom, Place};
use crate::operator::{
    BLOCK_ROWS, Query, QueryInput, Result, Sink, Table, batch_of, compact, in_order_with,
};

pub const STEP: Step = Step::new(
    "sort",
    "Puts the rows in order. Ties keep their order, and nulls come last.",
    &[Param::required(
        "keys",
        Type::Exprs,
        "such as `city, price desc`; each may end in `nulls first`",
    )],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let written = expr::named_atoms(cx, "keys")?;
    let keys: Vec<&[Atom]> = written.iter().flat_map(|(_, atoms)| listed(atoms)).collect();
    let (mut own, mut orders) = (Vec::new(), Vec::new());
    for atoms in &keys {
        let (key, order) = split_order(atoms);
        let checked = expr::check(cx, &cx.frame, &key, Place::Row)?;
        if checked.inputs.is_empty() && checked.facts.is_pure {
            let message = "this is the same in every row, so it sorts nothing";
            return Err(Diagnostic::new(expr::span_of(atoms), message, "name a column").into());
        }
        own.push(expr::emit(cx, checked, "sort key"));
        orders.push(order);
    }
    keys.iter().flat_map(|atoms| *atoms).for_each(|atom| cx.record(&atom.params));
    let label = keys.iter().map(|atoms| expr::label(atoms)).collect::<Vec<_>>().join(", ");
    pass_through(cx, Sort { orders, first: None, label }, &own);
    Ok(())
}

/// The keys of `[a, b]`, or else the one key.
fn listed(atoms: &[Atom]) -> Vec<&[Atom]> {
    match atoms {
        [open, inside @ .., close] if open.is("[") && close.is("]") => {
            let mut depth = 0;
            let parts = |atom: &Atom| {
                depth += atom.nesting();
                depth == 0 && atom.is(",")
            };
            inside.split(parts).filter(|key| !key.is_empty()).collect()
        }
        _ => vec![atoms],
    }
}

fn split_order(mut atoms: &[Atom]) -> (Vec<Atom>, Order) {
    let says = |atom: &Atom, word: &str| match &atom.kind {
        TokenKind::Text(text) | TokenKind::Quoted(text) => atom.is_bound && text == word,
        _ => atom.is(word),
    };
    let mut order = Order::default();
    if let [key @ .., nulls, place] = atoms
        && nulls.is("nulls")
        && (says(place, "first") || says(place, "last"))
    {
        (atoms, order.nulls_first) = (key, says(place, "first"));
    }
    if let [key @ .., direction] = atoms
        && !key.is_empty()
        && (says(direction, "asc") || says(direction, "desc"))
    {
        (atoms, order.descending) = (key, says(direction, "desc"));
    }
    let mut key = atoms.to_vec();
    // As wherever columns are listed, text alone names one.
    if let [only] = &mut key[..]
        && let TokenKind::Text(name) = &only.kind
    {
        only.kind = TokenKind::Quoted(name.clone());
    }
    (key, order)
}

#[derive(Default, Serialize, Deserialize)]
struct Order {
    descending: bool,
    nulls_first: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Sort {
    orders: Vec<Order>,
    /// Only this many rows are wanted.
    first: Option<usize>,
    #[serde(skip)]
    label: String,
}

impl Sort {
    /// By one key.
    pub(crate) fn ascending() -> Self {
        Self { orders: vec![Order::default()], first: None, label: String::new() }
    }

    /// If the frame's rows come straight from a sort: the one that only finds the first few.
    pub(super) fn first_rows(cx: &Lowering, rows: usize) -> Option<Self> {
        const FEW: usize = 10_000;
        let (op, _) = cx.maker(cx.frame.rows).filter(|(op, _)| op.name == Self::NAME)?;
        let sort = Self::deserialize(&op.settings).ok()?;
        (sort.first.is_none() && rows <= FEW).then_some(Self { first: Some(rows), ..sort })
    }
}

impl Operator for Sort {
    const NAME: &'static str = "sort";

    fn label(&self) -> String {
        match self.first {
            Some(rows) => format!("first {rows} rows in sorted order"),
            None => format!("by {}", self.label),
        }
    }
}

impl Query for Sort {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let table = &*input.tables[0];
        let options = self.orders.iter().map(|it| SortOptions::new(it.descending, it.nulls_first));
        let options: Vec<_> = options.collect();
        if let Some(rows) = self.first {
            return first_rows(table, |batch| keyed(&options, &batch), rows, out);
        }
        table.drop_as_read();
        let mut sorter = Sorter::new(input);
        in_order_with(table, |batch| compacted(keyed(&options, &batch)?))
            .try_for_each(|batch| sorter.push(batch?))?;
        sorter.finish(out)
    }
}

/// Puts a batch's keys, as bytes, in place of its first columns, which they are made from.
pub(super) fn keyed(options: &[SortOptions], batch: &RecordBatch) -> Result<RecordBatch> {
    let (own, carried) = batch.columns().split_at(options.len());
    let keys = Keys::new(own.iter().map(|key| key.data_type()).zip(options.iter().copied()))?;
    let keys: ArrayRef = Arc::new(keys.encode(own)?);
    batch_of([&[keys], carried].concat(), batch.num_rows())
}

/// Takes [`keyed`] batches, and gives their rows in order, without the keys.
pub(super) struct Sorter {
    memory: MemoryReservation,
    /// However much other queries have taken, a run is never shorter than a slot's share.
    share: usize,
    held: Unsorted,
    runs: Option<Runs>,
}

impl Sorter {
    pub fn new(input: &QueryInput) -> Self {
        let memory = MemoryConsumer::new("sort").register(input.context.memory_pool());
        Self { memory, share: input.task.memory, held: Unsorted::default(), runs: None }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.held.push(batch);
        let is_crowded = self.memory.try_resize(self.held.bytes).is_err();
        if (is_crowded && self.held.bytes > self.share) || self.held.is_full() {
            let runs = match &mut self.runs {
                Some(runs) => runs,
                None => self.runs.insert(Runs::new(self.held.bytes)?),
            };
            runs.add(std::mem::take(&mut self.held))?;
        }
        Ok(())
    }

    pub fn finish(self, out: &mut dyn Sink) -> Result<()> {
        let give = &mut |batch| out.push(batch);
        match self.runs {
            None => self.held.sort(Wanted::all(rayon::current_num_threads() * self.share), give),
            Some(mut runs) => runs.add(self.held).and_then(|()| runs.merge(give)),
        }
    }
}

pub(super) fn compacted(batch: RecordBatch) -> Result<RecordBatch> {
    batch_of(batch.columns().iter().map(compact).collect(), batch.num_rows())
}

/// Keeps only the rows that come before the last of the best so far.
fn first_rows(
    table: &dyn Table,
    keyed: impl Fn(RecordBatch) -> Result<RecordBatch> + Copy + Sync,
    rows: usize,
    out: &mut dyn Sink,
) -> Result<()> {
    let bar = Mutex::new(None::<BinaryArray>);
    let locked = || bar.lock().unwrap_or_else(PoisonError::into_inner);
    let contenders = |batch| {
        let Some(bar) = locked().clone().map(Scalar::new) else { return Ok(batch) };
        compacted(filter_record_batch(&batch, &lt(runs::keys(&batch), &bar)?)?)
    };
    let (mut held, wanted) = (Unsorted::default(), Wanted { rows, ..Wanted::all(usize::MAX) });
    for batch in in_order_with(table, |batch| contenders(keyed(batch)?)) {
        // The bar may have moved since the batch was read.
        held.push(contenders(batch?)?);
        if held.rows >= rows + BLOCK_ROWS {
            let mut last = None;
            std::mem::take(&mut held).sort(Wanted { has_keys: true, ..wanted }, &mut |best| {
                last = Some(runs::keys(&best).slice(best.num_rows() - 1, 1));
                held.push(best);
                Ok(())
            })?;
            *locked() = last;
        }
    }
    held.sort(wanted, &mut |batch| out.push(batch))
}
