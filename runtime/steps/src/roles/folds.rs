//! `folds`: cross-validation.

use arrow::array::Array;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Role;
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over, Param, Step, Type};
use sheaf_kernels::random::Random;

use super::parts::{self, NO_ROWS};
use crate::operator::{Batch, Folds, Gather, Outputs, Result, Rows};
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
        Param::optional("by", Type::Column, "null", "a column that already gives each row's fold"),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    parts::require_unsplit(cx)?;
    let Some(column) = cx.optional_column("by")? else {
        let n = cx.arg("n")?;
        if n > MAX_FOLDS {
            return Err(cx.error_at(
                "n",
                "that is too many folds",
                format!("the limit is {MAX_FOLDS}"),
            ));
        }
        let folds = deal(cx, Shares::Equal(n))?;
        parts::split(cx, folds, n, DataType::Int64, true);
        return Ok(());
    };
    if cx.is_given("n") {
        let help = "`by` names a column of fold numbers, which also says how many there are";
        return Err(cx.error_at("n", "`folds` takes `n` or `by`, not both", help));
    }
    super::assign(cx, "by", std::slice::from_ref(&column), Role::Fold)?;
    let names = cx.sum(values::Distinct, Over::All, &[column.node], &[])?;
    let folds = cx.gather(Given, Over::All, &[column.node], &[names])?;
    parts::split(cx, folds, cx.distinct(&column).unwrap_or(0), column.data_type, true);
    Ok(())
}

/// Shuffled folds, stratified if the target has classes.
pub fn deal(cx: &mut Lowering, shares: Shares) -> Lowered<NodeId> {
    let target = cx.frame.model.target.as_ref().filter(|target| target.classes.is_some());
    let classes: Vec<NodeId> = target.map(|target| target.values).into_iter().collect();
    let seed = cx.seed();
    cx.gather(Deal { shares, seed }, Over::All, &classes, &[])
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Shares {
    Equal(usize),
    /// One fold, which holds out this share.
    HoldOut(f64),
}

#[derive(Serialize, Deserialize)]
pub struct Deal {
    shares: Shares,
    seed: u64,
}

impl Operator for Deal {
    const NAME: &'static str = "deal folds";

    fn label(&self) -> String {
        match self.shares {
            Shares::Equal(n) => format!("deal {n} folds"),
            Shares::HoldOut(share) => format!("hold out {share}"),
        }
    }
}

impl Gather for Deal {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        let classes = all.inputs.first().map(|input| load::indices(&input[0].array));
        batch.each(|variant| {
            let mut order: Vec<usize> = (0..all.rows).collect();
            Random::new(variant.op.seed).shuffle(&mut order);
            if let Some(classes) = classes {
                order.sort_by_key(|row| classes[*row]);
            }
            let (folds, part_at) = variant.op.shares.dealer(all.rows)?;
            let mut parts = vec![0; all.rows];
            order.into_iter().enumerate().for_each(|(place, row)| parts[row] = part_at(place));
            let names = parts::numbered(folds.count().max(2));
            Ok(folds.into_state(parts, names))
        })
    }
}

impl Shares {
    /// The folds, and the part that gets the row at each place. Every stretch of places, and so
    /// every class, is shared out evenly.
    fn dealer(self, rows: usize) -> Result<(Folds, impl Fn(usize) -> u32)> {
        let (held_out, held) = match self {
            _ if rows == 0 => fail!("{NO_ROWS}"),
            Shares::Equal(n) if rows < n => fail!("{rows} rows are too few for {n} folds"),
            Shares::Equal(n) => ((0..n as u32).collect(), 0),
            Shares::HoldOut(share) => match (share * rows as f64 - 1e-9).ceil().max(1.0) as usize {
                held if held < rows => (vec![0], held),
                _ => fail!("holding out {share} of {rows} rows leaves none to train on"),
            },
        };
        let held_before = move |place: usize| (place * held + rows / 2) / rows;
        let part_at = move |place: usize| match self {
            Shares::Equal(n) => (place % n) as u32,
            Shares::HoldOut(_) => u32::from(held_before(place + 1) == held_before(place)),
        };
        Ok((Folds { held_out }, part_at))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Given;

impl Operator for Given {
    const NAME: &'static str = "given folds";

    fn label(&self) -> String {
        "find each row's fold".into()
    }
}

impl Gather for Given {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        let name = &all.column(0).name;
        batch.each(|variant| {
            let names = values::values(&variant.states[0])[0].clone();
            match names.len() {
                0 => fail!("{NO_ROWS}"),
                _ if names.logical_null_count() > 0 => {
                    fail!("`{name}` is null in some rows, which then have no fold")
                }
                1 => fail!("`{name}` has a single value, so there would be no rows to train on"),
                count if count > MAX_FOLDS => {
                    fail!("`{name}` has {count} values, and the limit is {MAX_FOLDS} folds")
                }
                _ => {}
            }
            let parts = values::index(all.list(0), &variant.states[0])?;
            let folds = Folds { held_out: (0..names.len() as u32).collect() };
            Ok(folds.into_state(load::indices(&parts).to_vec(), names))
        })
    }
}
