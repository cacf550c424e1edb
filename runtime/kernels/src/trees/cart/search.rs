//! Draws a node's features and finds the best split among them.
//!
//! A feature with more bins than the node has buckets is summed over the range of bins that the
//! node holds, several to a bucket. Ranges shrink on the way down, so any two bins can be parted.

use super::criterion::Criterion;
use super::grow::{Node, Sample};
use super::histogram::{Boundary, Histogram, MOST_BUCKETS};
use super::median;
use crate::lists::Lists;
use crate::random::Random;
use crate::trees::Bins;
use crate::trees::bins::{Codes, Column};
use crate::trees::partition::Row;

/// The bins, with the sparse columns also by row.
pub struct Table<'a> {
    pub bins: &'a Bins,
    width: usize,
    dense: Vec<u32>,
    /// For each row, the sparse columns that list it, and its codes.
    by_row: Lists<(u32, u16)>,
}

impl<'a> Table<'a> {
    pub fn new(bins: &'a Bins) -> Self {
        let is_sparse = |at: &u32| matches!(bins.columns[*at as usize].codes, Codes::Sparse { .. });
        let (sparse, dense): (Vec<u32>, _) = (0..bins.columns.len() as u32).partition(is_sparse);
        let by_row = Lists::collect(bins.rows, |emit| {
            for &at in &sparse {
                bins.columns[at as usize].codes.for_each(|row, code| emit(row, (at, code)));
            }
        });
        Self { bins, width: bins.width(), dense, by_row }
    }
}

/// The samples that a sparse column lists, by their place in the node, and their codes.
type Listed = Vec<(u32, u16)>;

pub struct Search<'a> {
    table: &'a Table<'a>,
    features: usize,
    histogram: Histogram,
    codes: Vec<u16>,
    buckets: Vec<u16>,
    members: Vec<Sample>,
    /// The columns to try in this node.
    drawn: Vec<u32>,
    /// By column: its place in `drawn` plus 1, or 0.
    turns: Vec<u32>,
    /// By place in `drawn`.
    listed: Vec<Listed>,
    /// By row: its place in the last node that set it.
    places: Vec<u32>,
}

impl<'a> Search<'a> {
    pub fn new(table: &'a Table, features: usize) -> Self {
        Self {
            table,
            features,
            histogram: Histogram::new(),
            codes: Vec::new(),
            buckets: Vec::new(),
            members: Vec::new(),
            drawn: Vec::new(),
            turns: vec![0; table.bins.columns.len()],
            listed: Vec::new(),
            places: vec![0; if table.by_row.total() > 0 { table.bins.rows } else { 0 }],
        }
    }

    /// As in scikit-learn, a feature that is constant in the node uses up a draw, but drawing goes
    /// on until one that varies has come.
    pub fn best(
        &mut self,
        node: &Node,
        samples: &[Sample],
        random: &Random,
    ) -> Option<(&'a Column, Boundary)> {
        let (columns, mut draws) = (&self.table.bins.columns, random.keyed(2));
        let tries_all = self.features >= self.table.width;
        match tries_all {
            true => self.list_all(samples),
            false => self.draw(samples, &mut draws),
        }
        let (mut any_varies, mut best) = (false, None::<(&Column, Boundary)>);
        // Ties are settled at random, or every tree would favour the first features.
        let rank = |column: &Column| draws.keyed(column.feature.into()).bits();
        for turn in 0..self.drawn.len() {
            let column = &columns[self.drawn[turn] as usize];
            let (varies, found) = self.try_column(node, samples, turn);
            any_varies |= varies;
            if let Some(found) = found
                && best.is_none_or(|(holder, best)| {
                    found.merit > best.merit
                        || found.merit == best.merit && rank(column) < rank(holder)
                })
            {
                best = Some((column, found));
            }
        }
        if any_varies || tries_all {
            return best;
        }
        self.list_all(samples);
        let mut turns: Vec<usize> = (0..self.drawn.len()).collect();
        while !turns.is_empty() {
            let turn = turns.swap_remove(draws.below(turns.len()));
            if let (true, found) = self.try_column(node, samples, turn) {
                return Some((&columns[self.drawn[turn] as usize], found?));
            }
        }
        None
    }

    fn clear(&mut self) {
        self.drawn.drain(..).for_each(|column| self.turns[column as usize] = 0);
    }

    /// The column's place in `drawn`, to which it is added if need be.
    #[inline]
    fn turn_of(&mut self, column: u32) -> usize {
        if self.turns[column as usize] == 0 {
            match self.listed.get_mut(self.drawn.len()) {
                Some(listed) => listed.clear(),
                None => self.listed.push(Vec::new()),
            }
            self.drawn.push(column);
            self.turns[column as usize] = self.drawn.len() as u32;
        }
        self.turns[column as usize] as usize - 1
    }

    /// Takes every column that can vary in the node.
    fn list_all(&mut self, samples: &[Sample]) {
        self.clear();
        let table = self.table;
        for &column in &table.dense {
            self.turn_of(column);
        }
        for (place, sample) in (0..).zip(samples).take_while(|_| table.by_row.total() > 0) {
            for &(column, code) in table.by_row.of(sample.row()) {
                let turn = self.turn_of(column);
                self.listed[turn].push((place, code));
            }
        }
    }

    fn draw(&mut self, samples: &[Sample], draws: &mut Random) {
        self.clear();
        let Table { bins, width, by_row, .. } = self.table;
        // Floyd's sampling. Features without a column count as the last, and can never be chosen.
        let mut blanks = 0;
        for last in width - self.features..*width {
            let feature = draws.below(last + 1);
            let taken = match self.turns.get(feature) {
                Some(&turn) => turn > 0,
                None => feature < self.turns.len() + blanks,
            };
            match if taken { last } else { feature } {
                column if column < self.turns.len() => _ = self.turn_of(column as u32),
                _ => blanks += 1,
            }
        }
        if by_row.total() == 0 {
            return;
        }
        // The entries are found from the node's rows or from the columns, whichever are fewer.
        let per_column = by_row.total() / bins.columns.len() + 16;
        if samples.len() * (by_row.total() / bins.rows + 2) < self.drawn.len() * per_column {
            for (place, sample) in (0..).zip(samples) {
                for &(column, code) in by_row.of(sample.row()) {
                    if let Some(turn) = self.turns[column as usize].checked_sub(1) {
                        self.listed[turn as usize].push((place, code));
                    }
                }
            }
            return;
        }
        (0..).zip(samples).for_each(|(place, sample)| self.places[sample.row()] = place);
        for (&column, listed) in self.drawn.iter().zip(&mut self.listed) {
            if let Codes::Sparse { rows, codes, .. } = &bins.columns[column as usize].codes {
                for (&row, &code) in rows.iter().zip(codes) {
                    let place = self.places[row as usize];
                    if samples.get(place as usize).is_some_and(|sample| sample.row == row) {
                        listed.push((place, code));
                    }
                }
            }
        }
    }

    /// Whether the column varies in the node, and its best boundary, between codes.
    fn try_column(
        &mut self,
        node: &Node,
        samples: &[Sample],
        turn: usize,
    ) -> (bool, Option<Boundary>) {
        let (at, listed) = (self.drawn[turn] as usize, &self.listed[turn]);
        if listed.is_empty() && self.table.dense.binary_search(&(at as u32)).is_err() {
            return (false, None);
        }
        let column = &self.table.bins.columns[at];
        let (null, histogram, codes) = (column.null(), &mut self.histogram, &mut self.codes);
        let most = (2 * samples.len()).min(16 * MOST_BUCKETS / node.totals.len());
        let buckets = most.next_power_of_two().clamp(256, MOST_BUCKETS);
        let by_median = node.criterion == Criterion::AbsoluteError;

        codes.clear();
        match &column.codes {
            Codes::Narrow(all) => gather(all, samples, codes),
            Codes::Wide(all) => gather(all, samples, codes),
            Codes::Sparse { rest, .. } if by_median => {
                codes.resize(samples.len(), *rest);
                listed.iter().for_each(|&(place, code)| codes[place as usize] = code);
            }
            Codes::Sparse { rest, .. } => {
                codes.extend(listed.iter().map(|&(_, code)| code));
                codes.extend((listed.len() < samples.len()).then_some(*rest));
            }
        }
        if by_median {
            return median::best(node, samples, codes, null);
        }

        let fits = usize::from(null) <= buckets;
        let [low, high] = if fits { [0, null - 1] } else { extent(codes, 0, null - 1) };
        if low > high {
            return (false, None);
        }
        let shift = (usize::from(high - low) / buckets + 1).next_power_of_two().trailing_zeros();
        let null_bucket = ((high - low) >> shift) + 1;
        let bucket = move |code| if code == null { null_bucket } else { (code - low) >> shift };
        let bucketed = if fits {
            &*codes
        } else {
            self.buckets.clear();
            self.buckets.extend(codes.iter().map(|&code| bucket(code)));
            &self.buckets
        };
        let null_bucket = usize::from(null_bucket);
        if let Codes::Sparse { rest, .. } = column.codes {
            self.members.clear();
            self.members.extend(listed.iter().map(|&(place, _)| samples[place as usize]));
            histogram.add(node, null_bucket, bucketed, &self.members);
            if listed.len() < samples.len() {
                histogram.add_rest(node, bucket(rest).into(), &self.members);
            }
        } else {
            histogram.add(node, null_bucket, bucketed, samples);
        }
        let (varies, found) = histogram.take_best(node, null_bucket);
        let in_codes = |boundary: Boundary| {
            let [left, right] = [boundary.left, boundary.right].map(|bucket| {
                if usize::from(bucket) == null_bucket {
                    return [null; 2];
                }
                let first = low + (bucket << shift);
                let last = first.saturating_add((1 << shift) - 1).min(high);
                if shift == 0 { [first; 2] } else { extent(codes, first, last) }
            });
            Boundary { left: left[1], right: right[0], ..boundary }
        };
        (varies, found.map(in_codes))
    }
}

#[inline(never)]
fn gather<T: Copy + Into<u16>>(all: &[T], samples: &[Sample], codes: &mut Vec<u16>) {
    // Eight at a time, since a loop this short is otherwise bound by its own jump.
    let (runs, rest) = samples.as_chunks::<8>();
    codes.resize(8 * runs.len(), 0);
    for (codes, samples) in codes.as_chunks_mut::<8>().0.iter_mut().zip(runs) {
        for (code, sample) in codes.iter_mut().zip(samples) {
            *code = all[sample.row()].into();
        }
    }
    codes.extend(rest.iter().map(|sample| all[sample.row()].into()));
}

/// The least and the greatest of the codes from `first` to `last`. They cross if there is none.
fn extent(codes: &[u16], first: u16, last: u16) -> [u16; 2] {
    // Codes outside the range wrap round to large distances.
    let (mut above, mut below) = (u16::MAX, u16::MAX);
    for code in codes {
        above = above.min(code.wrapping_sub(first));
        below = below.min(last.wrapping_sub(*code));
    }
    if above > last - first { [1, 0] } else { [first + above, last - below] }
}
