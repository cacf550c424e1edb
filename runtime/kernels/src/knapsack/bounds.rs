//! The greedy filling, and what it proves about better ones.

use std::cmp::Ordering;

use super::Flip;
use super::frontier::Filling;

#[derive(Clone, Copy, Debug)]
pub struct Item {
    pub value: i64,
    pub weight: i64,
    pub row: u32,
}

/// A value per weight.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    value: i64,
    weight: i64,
}

impl Rate {
    const ZERO: Rate = Rate { value: 0, weight: 1 };
    const INFINITE: Rate = Rate { value: 1, weight: 0 };

    /// Whether `room` at this rate is worth at least `wanted`.
    #[inline(always)]
    pub fn reaches(self, room: i64, wanted: i64) -> bool {
        times(room, self.value) >= times(wanted, self.weight)
    }
}

#[inline(always)]
fn times(a: i64, b: i64) -> i128 {
    i128::from(a) * i128::from(b)
}

impl Item {
    fn rate(&self) -> Rate {
        Rate { value: self.value, weight: self.weight }
    }

    fn flip(&self, sign: i64) -> Flip {
        Flip { weight: sign * self.weight, value: sign * self.value, row: self.row }
    }
}

/// The most efficient first.
fn by_rate(a: &Item, b: &Item) -> Ordering {
    times(b.value, a.weight).cmp(&times(a.value, b.weight)).then(a.row.cmp(&b.row))
}

/// Divides out the weights' and the values' common factors, which tightens every bound. Gives the
/// capacity in the new units, and the values' factor.
pub fn divide(items: &mut [Item], capacity: i64) -> (i64, i64) {
    let common = |of: fn(&Item) -> i64| {
        let step = |mut a: i64, mut b: i64| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            (a != 1).then_some(a)
        };
        items.iter().map(of).try_fold(0, step).unwrap_or(1).max(1)
    };
    let (weights, values) = (common(|item| item.weight), common(|item| item.value));
    if (weights, values) != (1, 1) {
        for item in items {
            (item.weight, item.value) = (item.weight / weights, item.value / values);
        }
    }
    (capacity / weights, values)
}

/// Moves to the front the longest run, in `order`, whose `size`s fit. Gives its length and the room
/// that it leaves. It takes linear time, and the next item in order follows it.
fn fitting(
    items: &mut [Item],
    mut room: i64,
    size: fn(&Item) -> i64,
    order: impl Fn(&Item, &Item) -> Ordering + Copy,
) -> (usize, i64) {
    let (mut low, mut high) = (0, items.len());
    while low < high {
        let middle = (low + high) / 2;
        items[low..high].select_nth_unstable_by(middle - low, order);
        let sizes: i64 = items[low..=middle].iter().map(size).sum();
        if sizes <= room { (low, room) = (middle + 1, room - sizes) } else { high = middle }
    }
    (low, room)
}

pub struct Greedy {
    /// It takes this many of the items, from the front.
    pub count: usize,
    pub value: i64,
    pub room: i64,
    capacity: i64,
    /// That of the first item that did not fit.
    rate: Rate,
}

impl Greedy {
    pub fn of(items: &mut [Item], capacity: i64) -> Self {
        let (count, room) = fitting(items, capacity, |item| item.weight, by_rate);
        let value = items[..count].iter().map(|item| item.value).sum();
        Self { count, value, room, capacity, rate: items.get(count).map_or(Rate::ZERO, Item::rate) }
    }

    /// The most that any filling can gain on this one: its room, filled with a part of the next item.
    pub fn bound(&self) -> i64 {
        (times(self.room, self.rate.value) / i128::from(self.rate.weight)) as i64
    }

    /// Whether a filling with this flip could gain more than `best`.
    pub fn may_beat(&self, flip: &Flip, best: i64) -> bool {
        self.rate.reaches(self.room - flip.weight, best + 1 - flip.value)
    }

    /// The best filling that adds one item, or the next item in place of another.
    pub fn one_exchange(&self, items: &[Item]) -> Filling {
        let (taken, left) = items.split_at(self.count);
        let Some(next) = left.first() else { return Filling::default() };
        let added = left.iter().filter(|item| item.weight <= self.room);
        let added = added.map(|item| (item.value, item.row, None));
        let swapped = taken.iter().filter(|item| next.weight - item.weight <= self.room);
        let swapped = swapped.map(|item| (next.value - item.value, next.row, Some(item.row)));
        let best = added.chain(swapped).filter(|(value, ..)| *value > 0).max();
        best.map_or_else(Filling::default, |(value, row, other)| Filling {
            value,
            rows: [row].into_iter().chain(other).collect(),
        })
    }

    /// The flips that could gain more than `best`.
    pub(super) fn flips(&self, items: &[Item], best: i64) -> Flips {
        let sorted = |items: &[Item], sign| {
            let hopeful = items.iter().filter(|item| self.may_beat(&item.flip(sign), best));
            let mut hopeful: Vec<Item> = hopeful.copied().collect();
            hopeful.sort_unstable_by(by_rate);
            hopeful
        };
        let (taken, mut left) = (sorted(&items[..self.count], -1), sorted(&items[self.count..], 1));
        left.reverse();
        Flips { taken, left, takes_out: true }
    }

    /// Like [`Self::bound`], for the fillings that gain more than `best`, from how many items they can
    /// and must have. Where values are weights plus a constant, no bound by rates comes near it.
    pub fn bound_by_count(&self, items: &[Item], best: i64) -> i64 {
        let mut copy = items.to_vec();
        let lightest = |a: &Item, b: &Item| a.weight.cmp(&b.weight);
        let most = fitting(&mut copy, self.capacity, |item| item.weight, lightest).0;
        let dearest = |a: &Item, b: &Item| b.value.cmp(&a.value);
        let least = fitting(&mut copy, self.value + best, |item| item.value, dearest).0 + 1;
        let (count, sign) = match () {
            _ if most == self.count => (most, 1),
            _ if least > self.count => (least, -1),
            _ => return self.bound(),
        };
        // Any toll on each item gives a bound, if it is paid back `count` times. The least is where
        // the greedy filling under the toll has that many items.
        let dearest = items.iter().map(|item| item.value).max().unwrap_or(0);
        let (mut low, mut high) = (0, dearest.min((1 << 61) / items.len().max(1) as i64));
        let mut bound = i128::from(self.value + self.bound());
        while low <= high {
            let toll = low + (high - low) / 2;
            let tolled = items.iter().map(|item| Item { value: item.value - sign * toll, ..*item });
            copy.clear();
            copy.extend(tolled.filter(|item| item.value > 0));
            let greedy = Greedy::of(&mut copy, self.capacity);
            let worth = i128::from(greedy.value + greedy.bound());
            bound = bound.min(worth + times(sign * toll, count as i64));
            let is_too_low = (greedy.count >= count) == (sign > 0);
            if is_too_low { low = toll + 1 } else { high = toll - 1 }
        }
        (bound - i128::from(self.value)).max(best.into()) as i64
    }
}

/// Flips in turn from either side of the greedy filling's end, outwards. Each list ends with its next.
pub(super) struct Flips {
    taken: Vec<Item>,
    left: Vec<Item>,
    takes_out: bool,
}

impl Flips {
    /// What the flips that are left gain by filling room, at best; and lose by making room, at least.
    pub fn rates(&self) -> (Rate, Rate) {
        let (left, taken) = (self.left.last(), self.taken.last());
        (left.map_or(Rate::ZERO, Item::rate), taken.map_or(Rate::INFINITE, Item::rate))
    }

    pub fn left(&self) -> impl Iterator<Item = Flip> + use<> {
        Flips { taken: self.taken.clone(), left: self.left.clone(), ..*self }
    }
}

impl Iterator for Flips {
    type Item = Flip;

    fn next(&mut self) -> Option<Flip> {
        self.takes_out = self.left.is_empty() || (!self.takes_out && !self.taken.is_empty());
        let (items, sign) =
            if self.takes_out { (&mut self.taken, -1) } else { (&mut self.left, 1) };
        items.pop().map(|item| item.flip(sign))
    }
}
