//! Deals rows to parts at random: evenly by class, and keeping groups whole.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over};
use sheaf_kernels::random::Random;

use super::parts::{self, NO_ROWS};
use crate::operator::{Batch, Folds, Gather, Outputs, Result, Rows};
use crate::{fail, load, values};

/// A [`Folds`] state. `classes` is a column of indices.
pub fn deal(
    cx: &mut Lowering,
    shares: Shares,
    classes: Option<NodeId>,
    group: Option<&Column>,
) -> Lowered<NodeId> {
    let groups = group.map(|group| indices(cx, group)).transpose()?;
    let op = Deal {
        shares,
        has_classes: classes.is_some(),
        has_groups: groups.is_some(),
        seed: cx.seed(),
    };
    cx.gather(op, Over::All, &classes.into_iter().chain(groups).collect::<Vec<_>>(), &[])
}

/// Each row's place among a column's sorted values.
pub fn indices(cx: &mut Lowering, column: &Column) -> Lowered<NodeId> {
    let known = cx.sum(values::Distinct, Over::All, &[column.node], &[])?;
    Ok(cx.map(values::Index, &[column.node], &[known], (&column.name, DataType::UInt32)).node)
}

/// The target's classes, if it has any.
pub fn classes(cx: &Lowering) -> Option<NodeId> {
    cx.frame
        .model
        .target
        .as_ref()
        .filter(|target| target.classes.is_some())
        .map(|target| target.values)
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Shares {
    Equal {
        folds: usize,
        repeats: usize,
    },
    /// Part 0 gets this share, and part 1 the rest.
    HoldOut(f64),
}

#[derive(Serialize, Deserialize)]
pub struct Deal {
    shares: Shares,
    has_classes: bool,
    has_groups: bool,
    seed: u64,
}

impl Operator for Deal {
    const NAME: &'static str = "deal folds";

    fn label(&self) -> String {
        match self.shares {
            Shares::Equal { folds, repeats } => format!("deal {} folds", folds * repeats),
            Shares::HoldOut(share) => format!("hold out {share}"),
        }
    }
}

/// What is dealt whole: a group, or else a row.
#[derive(Clone, Copy, Default)]
struct Card {
    rows: usize,
    class: u32,
}

impl Gather for Deal {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        batch.each(|variant| {
            let Deal { shares, has_classes, has_groups, seed } = *variant.op;
            let classes = has_classes.then(|| load::indices(all.array(0)));
            let groups = has_groups.then(|| load::indices(all.array(all.inputs.len() - 1)));
            let card_of = |row: usize| groups.map_or(row, |groups| groups[row] as usize);
            let mut cards =
                vec![Card::default(); (0..all.rows).map(|row| card_of(row) + 1).max().unwrap_or(0)];
            for row in 0..all.rows {
                let card = &mut cards[card_of(row)];
                *card =
                    Card { rows: card.rows + 1, class: classes.map_or(0, |classes| classes[row]) };
            }
            let (folds, repeats) = match shares {
                Shares::Equal { folds, repeats } => (Folds::of_parts(folds, repeats), repeats),
                Shares::HoldOut(_) => (Folds::one(), 1),
            };
            let mut parts = Vec::with_capacity(all.rows * repeats);
            for repeat in 0..repeats {
                let mut order: Vec<usize> = (0..cards.len()).collect();
                Random::new(seed).keyed(repeat as u64).shuffle(&mut order);
                order.sort_by_key(|card| cards[*card].class);
                let dealt =
                    shares.deal(&cards, order, if has_groups { "groups" } else { "rows" })?;
                let first = (repeat * folds.count() / repeats) as u32;
                parts.extend((0..all.rows).map(|row| first + dealt[card_of(row)]));
            }
            let names = parts::numbered(folds.count().max(2));
            Ok(folds.into_state((parts, repeats), names))
        })
    }
}

impl Shares {
    /// Each card's part. Every stretch of `order`, and so every class, is shared out evenly.
    fn deal(self, cards: &[Card], mut order: Vec<usize>, what: &str) -> Result<Vec<u32>> {
        let (count, rows) = (cards.len(), cards.iter().map(|card| card.rows).sum::<usize>());
        let mut parts = vec![0; count];
        match self {
            _ if count == 0 => fail!("{NO_ROWS}"),
            Shares::Equal { folds, .. } if count < folds => {
                fail!("{count} {what} are too few for {folds} folds")
            }
            Shares::Equal { folds, .. } => {
                // The largest go first, each to the fold that has the fewest rows so far.
                order.sort_by_key(|card| std::cmp::Reverse(cards[*card].rows.ilog2()));
                let mut sizes = vec![0; folds];
                for card in order {
                    let least = (0..folds).min_by_key(|fold| sizes[*fold]).unwrap_or(0);
                    sizes[least] += cards[card].rows;
                    parts[card] = least as u32;
                }
            }
            Shares::HoldOut(share) => {
                let wanted = (share * rows as f64 - 1e-9).ceil().max(1.0) as usize;
                let (mut seen, mut held) = (0, 0);
                for &card in &order {
                    seen += cards[card].rows;
                    let is_held = (2 * held + cards[card].rows) * rows <= 2 * seen * wanted;
                    held += if is_held { cards[card].rows } else { 0 };
                    parts[card] = u32::from(!is_held);
                }
                if held == 0 || held == rows {
                    fail!(
                        "{count} {what} are too few to hold out {share} of the rows and keep the rest"
                    );
                }
            }
        }
        Ok(parts)
    }
}
