//! Sums of each feature within each class. Only the pairs that occur have a cell, so the size follows
//! the data and not features times classes.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::entries::{Entries, Keys, Ranks, SCRATCH_SLACK};
use crate::simd::{load_ahead, prefetch};

/// A table of more keys than this does not stay in the cache, so each is fetched some keys ahead.
const CACHED_KEYS: usize = 1 << 19;
const AHEAD: usize = 32;

/// What a cell holds about a feature's values in a class's rows. Each row counts as its weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Sum,
    /// How many values are above zero.
    Presence,
    /// Their number, their mean, and the sum of their squared deviations.
    Moments,
}

/// Cells, class after class: the form in which rows are added up and merged.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally<'a> {
    pub space: Keys,
    /// The weight of each class's rows, up to the last class that was met.
    pub weights: Cow<'a, [f64]>,
    /// Where each class's cells start, and where the last end.
    pub starts: Cow<'a, [u64]>,
    /// A class's keys are in the order of their first appearance.
    pub keys: Cow<'a, [u32]>,
    /// One number for each key, or three for moments.
    pub cells: Cow<'a, [f64]>,
}

impl Tally<'_> {
    /// Without `classes`, all rows are of class 0. Without `weights`, each weighs 1.
    pub fn of(
        measure: Measure,
        entries: &Entries,
        classes: Option<&[u32]>,
        weights: Option<&[f64]>,
    ) -> Tally<'static> {
        match measure {
            Measure::Sum => of_rows(entries, classes, weights, |x, w| [x * w]),
            Measure::Presence => {
                of_rows(entries, classes, weights, |x, w| [if x > 0.0 { w } else { 0.0 }])
            }
            Measure::Moments => of_rows(entries, classes, weights, |x, w| [w, x, 0.0]),
        }
    }

    pub fn merge(measure: Measure, tallies: &[Tally]) -> Tally<'static> {
        match measure {
            Measure::Sum | Measure::Presence => merged::<1>(tallies),
            Measure::Moments => merged::<3>(tallies),
        }
    }

    fn span(&self, class: usize) -> Range<usize> {
        self.starts[class] as usize..self.starts[class + 1] as usize
    }

    /// For cells of one number: the sum over all classes for every key, up to the last.
    pub fn in_full(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.keys.iter().copied().max().map_or(0, |k| k as usize + 1)];
        self.keys.iter().zip(&*self.cells).for_each(|(&key, cell)| sums[key as usize] += cell);
        sums
    }

    pub fn by_key(&self, measure: Measure) -> Table<'static> {
        match measure {
            Measure::Sum | Measure::Presence => self.transposed::<1>(|cell, _| cell),
            Measure::Moments => self.transposed::<3>(|mut cell, weight| {
                let zeros = (weight - cell[0]).max(0.0);
                absorb(&mut cell, [zeros, 0.0, 0.0]);
                cell
            }),
        }
    }

    fn transposed<const N: usize>(
        &self,
        finish: impl Fn([f64; N], f64) -> [f64; N],
    ) -> Table<'static> {
        let ranks = Ranks::new(&[&self.keys], 8);
        // Counted two places on: filling then moves each key's start to its own place.
        let mut starts = vec![0; ranks.len + 2];
        self.keys.iter().for_each(|&key| starts[ranks.place(key) + 2] += 1);
        (2..starts.len()).for_each(|place| starts[place] += starts[place - 1]);
        let (mut classes, mut cells) = (vec![0; self.keys.len()], vec![[0.0; N]; self.keys.len()]);
        let mut totals = Vec::with_capacity(self.weights.len());
        for (class, &weight) in self.weights.iter().enumerate() {
            let own = &self.cells.as_chunks::<N>().0[self.span(class)];
            for (&key, cell) in self.keys[self.span(class)].iter().zip(own) {
                let next = &mut starts[ranks.place(key) + 1];
                classes[*next as usize] = class as u32;
                cells[*next as usize] = finish(*cell, weight);
                *next += 1;
            }
            totals.push(own.iter().map(|cell| cell[0]).sum());
        }
        starts.pop();
        Table {
            space: self.space.clone(),
            weights: self.weights.to_vec().into(),
            totals: totals.into(),
            ranks,
            starts: starts.into(),
            classes: classes.into(),
            cells: cells.into_flattened().into(),
        }
    }
}

/// Cells, key after key: the form in which they are read. Moments count a class's zeros too.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<'a> {
    pub space: Keys,
    pub weights: Cow<'a, [f64]>,
    /// For cells of one number: each class's sum of them.
    pub totals: Cow<'a, [f64]>,
    pub ranks: Ranks<'a>,
    /// Where the cells of each of the `ranks` start, and where the last end.
    pub starts: Cow<'a, [u32]>,
    /// Each cell's class, rising within a key.
    pub classes: Cow<'a, [u32]>,
    pub cells: Cow<'a, [f64]>,
}

impl Table<'_> {
    /// Where a key's cells are.
    #[inline(always)]
    pub fn span(&self, key: u32) -> Range<usize> {
        match self.starts.get(self.ranks.place(key)..) {
            Some([start, end, ..]) => *start as usize..*end as usize,
            _ => 0..0,
        }
    }

    /// The keys that have cells, rising, and where those are.
    pub fn spans(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        let spans = self.starts.windows(2).map(|pair| pair[0] as usize..pair[1] as usize);
        spans
            .enumerate()
            .filter(|(_, span)| !span.is_empty())
            .map(|(at, s)| (self.ranks.key(at), s))
    }

    pub(crate) fn moments(&self) -> &[[f64; 3]] {
        self.cells.as_chunks().0
    }

    /// The moments over all classes of the key whose cells are at `span`. `rows` is all classes'
    /// weight.
    pub(crate) fn pooled(&self, span: Range<usize>, rows: f64) -> [f64; 3] {
        let mut all = [0.0; 3];
        self.moments()[span].iter().for_each(|cell| absorb(&mut all, *cell));
        let zeros = (rows - all[0]).max(0.0);
        absorb(&mut all, [zeros, 0.0, 0.0]);
        all
    }
}

/// Moments are merged about their means, so a feature near 1e9 keeps its variance.
#[inline(always)]
fn absorb<const N: usize>(cell: &mut [f64; N], other: [f64; N]) {
    if let ([weight, mean, squares], &[more, other_mean, other_squares]) =
        (&mut cell[..], &other[..])
    {
        let gap = other_mean - *mean;
        let share = if more > 0.0 { more / (*weight + more) } else { 0.0 };
        *squares += other_squares + gap * *weight * share * gap;
        *mean += gap * share;
        *weight += more;
    } else {
        cell[0] += other[0];
    }
}

/// Adds up one class after another.
struct Adder<const N: usize> {
    ranks: Ranks<'static>,
    /// For each of the ranks, its latest cell and one more.
    ends: Vec<u32>,
    keys: Vec<u32>,
    cells: Vec<[f64; N]>,
    len: usize,
    starts: Vec<u64>,
    weights: Vec<f64>,
}

impl<const N: usize> Adder<N> {
    fn new(keys: &[&[u32]]) -> Self {
        let ranks = Ranks::new(keys, SCRATCH_SLACK);
        let (ends, keys, cells) = (vec![0; ranks.len], Vec::new(), Vec::new());
        Self { ranks, ends, keys, cells, len: 0, starts: vec![0], weights: Vec::new() }
    }

    /// `class` is never below that of an earlier call.
    #[inline(always)]
    fn add(
        &mut self,
        class: usize,
        weight: f64,
        keys: &[u32],
        new: impl Iterator<Item = [f64; N]>,
    ) {
        if class >= self.weights.len() {
            self.weights.resize(class + 1, 0.0);
            self.starts.resize(class + 2, self.len as u64);
        }
        if self.keys.len() < self.len + keys.len() {
            assert!(u32::try_from(self.len + keys.len()).is_ok(), "over 2^32 sums by class");
            // Room is made ahead, but a tiny group pays for little.
            self.keys.resize(self.len + keys.len() + self.len.min(4096), 0);
            self.cells.resize(self.keys.len(), [0.0; N]);
        }
        let (first, mut len) = (self.starts[class] as usize, self.len);
        let (ends, known, cells) = (&mut self.ends[..], &mut self.keys[..], &mut self.cells[..]);
        let is_large = ends.len() > CACHED_KEYS && self.ranks.listed.is_empty();
        for &key in keys.iter().take(if is_large { AHEAD } else { 0 }) {
            load_ahead(ends, key as usize);
        }
        for (at, (&key, cell)) in keys.iter().zip(new).enumerate() {
            if is_large && let Some(coming) = keys.get(at + AHEAD) {
                load_ahead(ends, *coming as usize);
                let sooner = ends[keys[at + AHEAD / 2] as usize].saturating_sub(1);
                prefetch(bytemuck::cast_slice(&cells[sooner as usize]));
            }
            let end = &mut ends[self.ranks.place(key)];
            let is_new = *end as usize <= first;
            known[len] = key;
            len += usize::from(is_new);
            *end = select_unpredictable(is_new, len as u32, *end);
            absorb(&mut cells[*end as usize - 1], cell);
        }
        self.weights[class] += weight;
        (self.len, self.starts[class + 1]) = (len, len as u64);
    }

    fn finish(mut self, space: Keys) -> Tally<'static> {
        self.keys.truncate(self.len);
        self.cells.truncate(self.len);
        self.keys.shrink_to_fit();
        self.cells.shrink_to_fit();
        let (keys, cells) = (self.keys.into(), self.cells.into_flattened().into());
        Tally { space, weights: self.weights.into(), starts: self.starts.into(), keys, cells }
    }
}

fn of_rows<const N: usize>(
    entries: &Entries,
    classes: Option<&[u32]>,
    weights: Option<&[f64]>,
    cell: impl Fn(f64, f64) -> [f64; N],
) -> Tally<'static> {
    let class_of = |row: usize| classes.map_or(0, |classes| classes[row] as usize);
    let mut order: Vec<usize> = (0..entries.rows()).collect();
    order.sort_by_key(|&row| class_of(row));
    let mut adder = Adder::new(&[&entries.keys]);
    for row in order {
        let (span, weight) = (entries.span(row), weights.map_or(1.0, |weights| weights[row]));
        let cells = entries.values[span.clone()].iter().map(|&x| cell(x, weight));
        adder.add(class_of(row), weight, &entries.keys[span], cells);
    }
    adder.finish(entries.space.clone())
}

fn merged<const N: usize>(tallies: &[Tally]) -> Tally<'static> {
    let mut space = Keys::default();
    for Tally { space: other, .. } in tallies {
        space.dense = space.dense.max(other.dense);
        space.sparse.resize(other.sparse.len(), 0);
        space.sparse.iter_mut().zip(&other.sparse).for_each(|(a, b)| *a = *b.max(a));
    }
    let mut adder = Adder::<N>::new(&tallies.iter().map(|t| &*t.keys).collect::<Vec<_>>());
    for class in 0..tallies.iter().map(|tally| tally.weights.len()).max().unwrap_or(0) {
        for tally in tallies.iter().filter(|tally| class < tally.weights.len()) {
            let cells = tally.cells.as_chunks().0[tally.span(class)].iter().copied();
            adder.add(class, tally.weights[class], &tally.keys[tally.span(class)], cells);
        }
    }
    adder.finish(space)
}
