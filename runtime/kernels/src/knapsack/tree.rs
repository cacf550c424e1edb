//! Branches on the flips that the frontier had no room for.

use std::time::Instant;

use super::frontier::Frontier;
use super::{Flip, Unproved};
use crate::branch::{self, Found, Tree};

/// Any price on weight gives a bound: the worth of the room, and of every flip that pays at that
/// price. A node takes the least over this many prices.
const PRICES: usize = 8;

/// The rows to flip.
pub fn search(
    frontier: &Frontier,
    flips: Vec<Flip>,
    bound: i64,
    deadline: Option<Instant>,
) -> Result<Vec<u32>, Unproved> {
    let tree = Flipping::new(frontier, flips);
    let root = Node { next: 0, is_flip: false, weight: 0, value: 0 };
    let best = branch::search(&tree, root, (frontier.best.value, bound), deadline);
    if let Some(bound) = best.unproved {
        return Err(Unproved { best: best.value, bound });
    }
    let Some(path) = best.path else { return Ok(frontier.best.rows.clone()) };
    let flipped = path.iter().filter(|node| node.is_flip).map(|node| tree.flips[node.next - 1].row);
    let state = path.last().and_then(|last| frontier.within(frontier.room - last.weight));
    Ok(flipped.chain(state.into_iter().flat_map(|state| frontier.rows(state))).collect())
}

/// The flips before `next` are settled, and add this weight and value.
#[derive(Clone, Copy)]
struct Node {
    next: usize,
    /// The last of them was made.
    is_flip: bool,
    weight: i64,
    value: i64,
}

struct Flipping<'a> {
    frontier: &'a Frontier,
    flips: Vec<Flip>,
    prices: [f64; PRICES],
    /// At each price: the most that the room, a state and the flips from each on can be worth.
    worths: Vec<[f64; PRICES]>,
}

impl<'a> Flipping<'a> {
    fn new(frontier: &'a Frontier, mut flips: Vec<Flip>) -> Self {
        // Rates spread outwards along the flips. Nothing, and far more than any, are added for
        // nodes that are too light or too heavy to be mended.
        let rate = |flip: &Flip| flip.value as f64 / flip.weight as f64;
        let along = |at: usize| flips.get(at).map_or(0.0, rate);
        let (near, far) = (flips.len() / 8, flips.len() / 2);
        let steep = 1e3 * flips.iter().map(rate).fold(0.0, f64::max);
        let [a, b, c, d, e, f] = [0, 1, near, near + 1, far, far + 1].map(along);
        let prices = [0.0, a, b, c, d, e, f, steep];
        // The likeliest flips go to the bottom of the tree, where they are varied first.
        flips.reverse();

        let states = frontier.states().iter().map(|state| (state.weight, state.value));
        let net = |price: f64, (weight, value): (i64, i64)| value as f64 - price * weight as f64;
        let size =
            |price: f64, (weight, value): (i64, i64)| net(-price, (weight.abs(), value.abs()));
        let mut worth = prices.map(|price| {
            let (most, largest) = states.clone().fold((f64::MIN, 0.0), |(most, largest), state| {
                (most.max(net(price, state)), size(price, state).max(largest))
            });
            let room = price * frontier.room as f64;
            let sizes: f64 = flips.iter().map(|flip| size(price, (flip.weight, flip.value))).sum();
            let rounding = (flips.len() + 16) as f64 * f64::EPSILON * (room + largest + sizes);
            room + most + rounding
        });
        let mut worths = vec![worth];
        for flip in flips.iter().rev() {
            for (worth, price) in worth.iter_mut().zip(prices) {
                *worth += net(price, (flip.weight, flip.value)).max(0.0);
            }
            worths.push(worth);
        }
        worths.reverse();
        Self { frontier, flips, prices, worths }
    }

    #[inline]
    fn bound(&self, node: &Node) -> i64 {
        let priced = self.worths[node.next].iter().zip(self.prices);
        let worths = priced.map(|(worth, price)| worth - price * node.weight as f64);
        let least = worths.fold(f64::MAX, |least, worth| if worth < least { worth } else { least });
        // Rounding towards zero never goes below the whole number under it.
        (least as i64).saturating_add(node.value)
    }
}

impl Tree for Flipping<'_> {
    type Node = Node;
    type Value = i64;
    type Scratch = ();

    fn expand(&self, _: &mut (), found: &mut Found<Self>) -> usize {
        let node = found.path()[found.path().len() - 1];
        if node.is_flip
            && let Some(state) = self.frontier.within(self.frontier.room - node.weight)
        {
            found.offer(node.value + state.value, &[]);
        }
        if let Some(flip) = self.flips.get(node.next) {
            let kept = Node { next: node.next + 1, is_flip: false, ..node };
            let (weight, value) = (node.weight + flip.weight, node.value + flip.value);
            // Leaving an item as it is comes first, so that fillings with few flips are met early.
            for child in [kept, Node { is_flip: true, weight, value, ..kept }] {
                found.branch(self.bound(&child), child);
            }
        }
        50
    }
}
