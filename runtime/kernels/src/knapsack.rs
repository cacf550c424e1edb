//! The most valuable items that fit, in exact integers.
//!
//! Taking items by value per weight until one does not fit gives the *greedy* filling, and the best
//! one differs from it by a few *flips*, mostly of items about as efficient as that one. The flips
//! are taken outwards from there. [`frontier`] keeps every undominated combination of the first ones,
//! which settles most instances; if it outgrows its room, [`tree`] branches over the rest and looks
//! up how to complete each node.

mod bounds;
mod frontier;
mod tree;
mod units;

use std::time::Instant;

use self::bounds::{Greedy, Item};
use self::frontier::Frontier;
pub use self::units::{Amounts, Units};

/// The frontier stops growing past this. It is fixed because it decides among equal optima.
pub const MOST_STATES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub deadline: Option<Instant>,
    /// The frontier stops growing past this many states; see [`MOST_STATES`].
    pub states: usize,
}

/// Time ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unproved {
    pub best: i64,
    pub bound: i64,
}

/// A change to the greedy filling: an item put in, or taken out and so negative.
#[derive(Clone, Copy, Debug)]
struct Flip {
    weight: i64,
    value: i64,
    row: u32,
}

/// The rows to take, rising. No weight is negative. The weights that fit add up to less than 2^62,
/// and so do their positive values.
pub fn solve(
    values: &[i64],
    weights: &[i64],
    capacity: i64,
    limits: Limits,
) -> Result<Vec<u32>, Unproved> {
    let all = (0..).zip(values.iter().zip(weights));
    let all = all.map(|(row, (&value, &weight))| Item { value, weight, row });
    let (free, mut items): (Vec<_>, Vec<_>) = all
        .filter(|item| item.value > 0 && item.weight <= capacity)
        .partition(|item| item.weight == 0);
    let (capacity, value_step) = bounds::divide(&mut items, capacity.min(units::MOST));

    let mut taken = vec![false; values.len()];
    let greedy = Greedy::of(&mut items, capacity);
    free.iter().chain(&items[..greedy.count]).for_each(|item| taken[item.row as usize] = true);
    let flipped = improve(&items, &greedy, limits).map_err(|Unproved { best, bound }| {
        let free: i64 = free.iter().map(|item| item.value).sum();
        let [best, bound] = [best, bound].map(|gain| free + (greedy.value + gain) * value_step);
        Unproved { best, bound }
    })?;
    flipped.into_iter().for_each(|row| taken[row as usize] ^= true);
    Ok((0..).zip(taken).filter_map(|(row, is_taken)| is_taken.then_some(row)).collect())
}

/// The rows to flip. From here on, values and weights are counted from the greedy filling's.
fn improve(items: &[Item], greedy: &Greedy, limits: Limits) -> Result<Vec<u32>, Unproved> {
    let mut frontier = Frontier::new(greedy.room, greedy.one_exchange(items));
    let mut flips = greedy.flips(items, frontier.best.value);
    let (mut bound, mut next_look) = (greedy.bound(), 1024);
    while frontier.best.value < bound && !frontier.is_empty() {
        if limits.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Unproved { best: frontier.best.value, bound });
        }
        if frontier.len() > next_look {
            next_look = 4 * frontier.len();
            frontier.pair_with(flips.left());
            bound = bound.min(greedy.bound_by_count(items, frontier.best.value));
        } else if frontier.is_past(limits.states) {
            let left = flips.left().filter(|flip| greedy.may_beat(flip, frontier.best.value));
            return tree::search(&frontier, left.collect(), bound, limits.deadline);
        } else if let Some(flip) = flips.next() {
            if greedy.may_beat(&flip, frontier.best.value) {
                frontier.add(flip, flips.rates());
            }
        } else {
            break;
        }
    }
    Ok(frontier.best.rows)
}
