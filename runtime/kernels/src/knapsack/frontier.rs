//! The combinations of some flips that no other beats in both weight and value, and that could still
//! lead to a better filling than the best.

use super::Flip;
use super::bounds::Rate;

#[derive(Clone, Debug, Default)]
pub struct Filling {
    pub value: i64,
    /// The rows that it flips.
    pub rows: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct State {
    pub weight: i64,
    pub value: i64,
    /// Its last flip's index among the links.
    link: u32,
}

/// A flip, and the index of the one before it. The first link stands for no flip.
#[derive(Clone, Copy, Default)]
struct Link {
    row: u32,
    before: u32,
}

pub struct Frontier {
    /// The weight that may be added.
    pub room: i64,
    pub best: Filling,
    /// Weights and values both rise.
    states: Vec<State>,
    spare: Vec<State>,
    links: Vec<Link>,
    /// How many links were in use when they were last swept.
    swept: usize,
}

impl Frontier {
    pub fn new(room: i64, best: Filling) -> Self {
        let (states, links) = (vec![State { weight: 0, value: 0, link: 0 }], vec![Link::default()]);
        Self { room, best, states, spare: Vec::new(), links, swept: 0 }
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    pub fn states(&self) -> &[State] {
        &self.states
    }

    pub fn is_past(&self, states: usize) -> bool {
        self.len() >= states || self.swept >= states.saturating_mul(8)
    }

    /// The most valuable state that adds no more than `room`.
    #[inline]
    pub fn within(&self, room: i64) -> Option<&State> {
        self.states[..self.states.partition_point(|state| state.weight <= room)].last()
    }

    pub fn rows(&self, state: &State) -> impl Iterator<Item = u32> {
        let before = |at: &u32| Some(self.links[*at as usize].before);
        let chain = std::iter::successors(Some(state.link), before).take_while(|at| *at != 0);
        chain.map(|at| self.links[at as usize].row)
    }

    /// Tries each of some flips by itself on the state that completes it best.
    pub fn pair_with(&mut self, flips: impl Iterator<Item = Flip>) {
        flips.for_each(|flip| self.complete(&flip));
    }

    fn complete(&mut self, flip: &Flip) {
        if let Some(state) = self.within(self.room - flip.weight)
            && state.value + flip.value > self.best.value
        {
            let rows = self.rows(state).chain([flip.row]).collect();
            self.best = Filling { value: state.value + flip.value, rows };
        }
    }

    /// Merges the states with the same states flipped. The rates are those of the flips to come.
    pub fn add(&mut self, flip: Flip, (filling, emptying): (Rate, Rate)) {
        self.complete(&flip);
        let Self { room, best, states, spare, links, .. } = self;
        let (mut old, mut new, mut highest) = (0, 0, i64::MIN);
        spare.clear();
        while old < states.len() || new < states.len() {
            let flipped = states.get(new).map(|state| State {
                weight: state.weight + flip.weight,
                value: state.value + flip.value,
                link: state.link,
            });
            let key = |state: &State| (state.weight, -state.value);
            let flipped = flipped.filter(|f| states.get(old).is_none_or(|s| key(f) < key(s)));
            let mut state = flipped.unwrap_or_else(|| states[old]);
            (old, new) = if flipped.is_some() { (old, new + 1) } else { (old + 1, new) };
            if state.value <= highest {
                continue;
            }
            highest = state.value;
            let rate = if state.weight <= *room { filling } else { emptying };
            if rate.reaches(*room - state.weight, best.value + 1 - state.value) {
                if flipped.is_some() {
                    links.push(Link { row: flip.row, before: state.link });
                    state.link = links.len() as u32 - 1;
                }
                spare.push(state);
            }
        }
        std::mem::swap(states, spare);
        if self.links.len() > 2 * self.swept + (1 << 16) {
            self.sweep();
        }
    }

    /// Drops the links that no state leads to. A link comes after the one before it.
    fn sweep(&mut self) {
        let mut places = vec![0_u32; self.links.len()];
        self.states.iter().for_each(|state| places[state.link as usize] = 1);
        for at in (1..places.len()).rev() {
            let is_used = places[at];
            places[self.links[at].before as usize] |= is_used;
        }
        (places[0], self.swept) = (0, 1);
        for at in 1..places.len() {
            if places[at] != 0 {
                let Link { row, before } = self.links[at];
                self.links[self.swept] = Link { row, before: places[before as usize] };
                places[at] = self.swept as u32;
                self.swept += 1;
            }
        }
        self.links.truncate(self.swept);
        self.states.iter_mut().for_each(|state| state.link = places[state.link as usize]);
    }
}
