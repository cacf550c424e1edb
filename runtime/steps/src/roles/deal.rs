//! Deals rows to parts at random: evenly by class, and keeping groups whole.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Cost, Lowered, Lowering, NodeId, Operator, Over, Shape};
use sheaf_kernels::random::Random;

use super::parts::{self, NO_ROWS};
use crate::operator::{Batch, Error, Folds, Gather, Outputs, Result, Rows};
use crate::{fail, load, values};

/// A [`Folds`] state. `classes` is a column of indices.
pub fn deal(
    cx: &mut Lowering,
    shares: Shares,
    classes: Option<NodeId>,
    group: Option<&Column>,
) -> Lowered<NodeId> {
    let groups = group.map(|group| values::numbered(cx, group)).transpose()?.map(|(_, ids)| ids);
    let op = Deal {
        shares,
        has_classes: classes.is_some(),
        has_groups: groups.is_some(),
        seed: cx.seed(),
    };
    cx.gather(op, Over::All, &classes.into_iter().chain(groups).collect::<Vec<_>>(), &[])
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

    fn cost(&self, shape: Shape) -> Cost {
        let repeats = self.shares.folds().1 as f64;
        Cost { bytes_each: 4.0 * shape.rows * (repeats + 1.0), ..Cost::default() }
    }
}

impl Gather for Deal {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        batch.each(|variant| {
            let Deal { shares, has_classes, has_groups, seed } = *variant.op;
            let (folds, repeats) = shares.folds();
            // Each row's group, or else its class, gives way to its part. Little else is held.
            let mut parts = Vec::with_capacity(rows.at_most() * repeats);
            let mut groups: Vec<Group> = Vec::new();
            for block in rows.iter() {
                let block = block?;
                let classes = has_classes.then(|| load::indices(block.array(0)));
                match block.inputs.len().checked_sub(1).map(|last| load::indices(block.array(last)))
                {
                    Some(ids) => parts.extend_from_slice(ids),
                    None => parts.resize(parts.len() + block.rows, 0),
                }
                if has_groups {
                    for (row, &id) in parts[parts.len() - block.rows..].iter().enumerate() {
                        groups.resize(groups.len().max(id as usize + 1), Group::default());
                        let group = &mut groups[id as usize];
                        group.rows += 1;
                        group.class = classes.map_or(0, |classes| classes[row]);
                    }
                }
            }
            let count = parts.len();
            match (u32::try_from(count), has_groups) {
                (Ok(0), _) => fail!("{NO_ROWS}"),
                (Err(_), _) => fail!("at most {} rows can be dealt, not {count}", u32::MAX),
                (_, true) => shares.check(groups.len(), "groups")?,
                (_, false) => shares.check(count, "rows")?,
            }
            (1..repeats).for_each(|_| parts.extend_from_within(..count));
            for (repeat, parts) in parts.chunks_mut(count).enumerate() {
                let cards = if has_groups { groups.len() } else { count };
                let mut order: Vec<u32> = (0..cards as u32).collect();
                Random::new(seed).keyed(repeat as u64).shuffle(&mut order);
                if has_groups {
                    let dealt = shares.deal_groups(&groups, order, count)?;
                    parts.iter_mut().for_each(|group| *group = dealt[*group as usize]);
                } else {
                    shares.deal_rows(parts, &order)?;
                }
                let first = (repeat * folds.count() / repeats) as u32;
                parts.iter_mut().for_each(|part| *part += first);
            }
            let names = parts::numbered(folds.count().max(2));
            Ok(folds.into_state((parts, repeats), names))
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Group {
    rows: usize,
    class: u32,
}

/// Rows or groups are dealt class after class, in a random order within each. Every stretch of
/// them, and so every class, is shared out evenly.
impl Shares {
    /// With the number of repeats.
    fn folds(self) -> (Folds, usize) {
        match self {
            Shares::Equal { folds, repeats } => (Folds::of_parts(folds, repeats), repeats),
            Shares::HoldOut(_) => (Folds::one(), 1),
        }
    }

    fn check(self, count: usize, what: &str) -> Result<()> {
        match self {
            Shares::Equal { folds, .. } if count < folds => Err(self.too_few(count, what)),
            _ => Ok(()),
        }
    }

    fn too_few(self, count: usize, what: &str) -> Error {
        Error::new(match self {
            Shares::Equal { folds, .. } => format!("{count} {what} are too few for {folds} folds"),
            Shares::HoldOut(share) => format!(
                "{count} {what} are too few to hold out {share} of the rows and keep the rest"
            ),
        })
    }

    /// Turns each row's class into its part, which follows from how many rows were dealt before it.
    fn deal_rows(self, classes: &mut [u32], order: &[u32]) -> Result<()> {
        let rows = classes.len() as u64;
        let mut before = vec![0; classes.iter().max().map_or(0, |last| *last as usize + 2)];
        classes.iter().for_each(|class| before[*class as usize + 1] += 1);
        (1..before.len()).for_each(|class| before[class] += before[class - 1]);
        let mut deal = |part: &dyn Fn(u64) -> u32| {
            for &row in order {
                let turn = &mut before[classes[row as usize] as usize];
                classes[row as usize] = part(*turn);
                *turn += 1;
            }
        };
        match self {
            Shares::Equal { folds, .. } => deal(&|turn| turn as u32 % folds as u32),
            Shares::HoldOut(share) => {
                let wanted = held_out(share, order.len()) as u64;
                if wanted >= rows {
                    return Err(self.too_few(rows as usize, "rows"));
                }
                // After n turns, n * wanted / rows are held out, to the nearest row.
                deal(&|turn| u32::from((turn * wanted + rows / 2) % rows + wanted < rows));
            }
        }
        Ok(())
    }

    /// Each group's part.
    fn deal_groups(self, groups: &[Group], mut order: Vec<u32>, rows: usize) -> Result<Vec<u32>> {
        let size = |group: u32| groups[group as usize].rows;
        order.sort_by_key(|group| groups[*group as usize].class);
        let mut parts = vec![0; groups.len()];
        match self {
            Shares::Equal { folds, .. } => {
                // The largest go first, each to the fold that has the fewest rows so far.
                order.sort_by_key(|group| std::cmp::Reverse(size(*group).ilog2()));
                let mut sizes = vec![0; folds];
                for group in order {
                    let least = (0..folds).min_by_key(|fold| sizes[*fold]).unwrap_or(0);
                    sizes[least] += size(group);
                    parts[group as usize] = least as u32;
                }
            }
            Shares::HoldOut(share) => {
                let (wanted, mut seen, mut held) = (held_out(share, rows), 0, 0);
                for group in order {
                    seen += size(group);
                    let is_held = (2 * held + size(group)) * rows <= 2 * seen * wanted;
                    held += if is_held { size(group) } else { 0 };
                    parts[group as usize] = u32::from(!is_held);
                }
                if held == 0 || held == rows {
                    return Err(self.too_few(groups.len(), "groups"));
                }
            }
        }
        Ok(parts)
    }
}

fn held_out(share: f64, rows: usize) -> usize {
    (share * rows as f64 - 1e-9).ceil().max(1.0) as usize
}
