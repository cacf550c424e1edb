//! `sort`: a stable sort, which spills to disk when it must.

use datafusion::logical_expr::Expr;
use serde::{Deserialize, Serialize};
use sheaf_compiler::syntax::TokenKind;
use sheaf_compiler::{Diagnostic, Lowered, Lowering, Operator, Param, Step, Type};

use super::engine::{self, ROW};
use super::pass_through;
use crate::expr::{self, Atom, Place};
use crate::operator::{Query, QueryInput, Result, Sink};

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
            inside.split(|atom| atom.is(",")).filter(|key| !key.is_empty()).collect()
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
        let (table, threads) = (&input.tables[0], rayon::current_num_threads());
        let (own, carried) = engine::columns(table, "t");
        let key = |(key, order): (Expr, &Order)| key.sort(!order.descending, order.nulls_first);
        let ties = engine::column("t", ROW).sort(true, false);
        let keys: Vec<_> = own.into_iter().zip(&self.orders).map(key).chain([ties]).collect();
        let plan = |partitions| {
            let sorted = engine::scan(table, "t", partitions)?.sort(keys.clone())?;
            Ok(sorted.limit(0, self.first)?.project(carried.clone())?.build()?)
        };
        engine::run(threads, input, plan, |batch| out.push(batch))
    }
}
