//! Sums a node's samples by one feature, and finds the best boundary.
//!
//! Only buckets that a sample fell in are visited, so a small node costs little however many
//! buckets there are.

use super::criterion::{Criterion, weight};
use super::grow::{Node, Sample};
use crate::simd::set_bits;

pub const MOST_BUCKETS: usize = 4096;

/// A boundary between two buckets, or codes, that are neighbours among those in the node.
#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pub left: u16,
    /// The null bucket if only nulls go right.
    pub right: u16,
    pub nulls_left: bool,
    pub merit: f64,
}

/// Empty between features.
pub struct Histogram {
    /// A node's number of cells for each bucket.
    cells: Vec<u64>,
    /// 1 for each bucket in use.
    seen: Box<[u8; 1 << 16]>,
    used: Vec<u16>,
    left: Vec<u64>,
}

impl Histogram {
    pub fn new() -> Self {
        let seen = Box::new([0; 1 << 16]);
        Self { cells: Vec::new(), seen, used: Vec::new(), left: Vec::new() }
    }

    /// Adds each sample to its bucket, none of which is past `null`.
    #[inline(never)]
    pub fn add(&mut self, node: &Node, null: usize, buckets: &[u16], samples: &[Sample]) {
        let width = node.totals.len();
        let size = (null + 1) * width;
        // With few buckets the runs collide all the time, unless each has a copy of its own.
        let apart = if size <= 1024 && samples.len() > 4 * size { null + 1 } else { 0 };
        self.cells.resize(self.cells.len().max(size + 3 * apart * width), 0);
        let cells = self.cells.as_mut_slice();
        match (node.criterion.takes_classes(), width) {
            (true, 2) => in_turns(buckets, samples, apart, |bucket, sample| {
                cells[bucket * 2 + sample.label as usize] += sample.tally();
            }),
            (true, _) => in_turns(buckets, samples, apart, |bucket, sample| {
                cells[bucket * width + sample.label as usize] += sample.tally();
            }),
            (false, _) => {
                let cells = cells.as_chunks_mut::<2>().0;
                in_turns(buckets, samples, apart, |bucket, sample| {
                    let [tally, sum] = &mut cells[bucket];
                    (*tally, *sum) = (*tally + sample.tally(), sum.wrapping_add(sample.label));
                });
            }
        }
        let (first, copies) = cells.split_at_mut(size);
        for copy in copies[..3 * apart * width].chunks_exact_mut(size) {
            add(first, copy);
            copy.fill(0);
        }
        let seen = &mut *self.seen;
        if samples.len() < size {
            buckets[..samples.len()].iter().for_each(|&bucket| seen[usize::from(bucket)] = 1);
        } else {
            for (seen, cells) in seen[..=null].iter_mut().zip(self.cells.chunks_exact(width)) {
                *seen = u8::from(cells.iter().fold(0, |any, cell| any | cell) != 0);
            }
        }
    }

    /// Puts in `bucket` all of the node but the given samples, which are already added.
    pub fn add_rest(&mut self, node: &Node, bucket: usize, added: &[Sample]) {
        let cells = &mut self.cells[bucket * node.totals.len()..];
        add(cells, &node.totals);
        for sample in added {
            if node.criterion.takes_classes() {
                cells[sample.label as usize] -= sample.tally();
            } else {
                (cells[0], cells[1]) =
                    (cells[0] - sample.tally(), cells[1].wrapping_sub(sample.label));
            }
        }
        self.seen[bucket] = 1;
    }

    /// Empties the histogram. Gives whether the feature varies in the node, and its best boundary.
    pub fn take_best(&mut self, node: &Node, null: usize) -> (bool, Option<Boundary>) {
        self.used.clear();
        for (first, flags) in
            (0..).step_by(64).zip(&mut self.seen.as_chunks_mut::<64>().0[..=null / 64])
        {
            let mut bits = 0u64;
            for (at, word) in flags.as_chunks::<8>().0.iter().enumerate() {
                // The product gathers the low bit of each byte in its top byte.
                bits |= (u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56)
                    << (8 * at);
            }
            *flags = [0; 64];
            let mut places = set_bits(bits);
            // A known length spares a check for room on each.
            let places = (0..bits.count_ones()).map(|_| places.next().unwrap_or(0));
            self.used.extend(places.map(|at| first + at as u16));
        }
        let mut left = std::mem::take(&mut self.left);
        // The commonest cases get a copy of the loop whose sums stay in registers.
        let best = match (node.criterion, &node.totals[..]) {
            (Criterion::Gini, &[a, b]) => {
                self.scan(node, Criterion::Gini, &[a, b], &mut [0; 2], null)
            }
            (Criterion::SquaredError, &[a, b]) => {
                self.scan(node, Criterion::SquaredError, &[a, b], &mut [0; 2], null)
            }
            (criterion, totals) => {
                left.resize(totals.len(), 0);
                self.scan(node, criterion, totals, &mut left, null)
            }
        };
        self.left = left;
        (self.used.len() > 1, best)
    }

    #[inline(always)]
    fn scan(
        &mut self,
        node: &Node,
        criterion: Criterion,
        totals: &[u64],
        left: &mut [u64],
        null: usize,
    ) -> Option<Boundary> {
        let width = totals.len();
        let cells_of = |bucket: u16| &self.cells[usize::from(bucket) * width..][..width];
        let has_nulls = self.used.last() == Some(&(null as u16));
        let mut best = None;
        for nulls_left in [false, true].into_iter().take(1 + usize::from(has_nulls)) {
            left.fill(0);
            if nulls_left {
                add(left, cells_of(null as u16));
            }
            let mut bar = best.map_or(f64::NEG_INFINITY, |best: Boundary| best.merit);
            let mut found = None;
            for (at, &bucket) in self.used
                [..self.used.len().saturating_sub(1 + usize::from(nulls_left))]
                .iter()
                .enumerate()
            {
                add(left, cells_of(bucket));
                let right =
                    totals.iter().zip(&*left).map(|(total, left)| total.wrapping_sub(*left));
                let (left, right) = (criterion.judge(left.iter().copied()), criterion.judge(right));
                let merit = left.1 + right.1;
                if merit > bar && (left.0 as u32).min(right.0 as u32) >= node.least_rows {
                    (bar, found) = (merit, Some((at, weight(left.0) > weight(right.0))));
                }
            }
            if let Some((at, heavier)) = found {
                // Nulls that this node has not seen will follow the heavier side.
                let nulls_left = if has_nulls { nulls_left } else { heavier };
                let (left, right) = (self.used[at], self.used[at + 1]);
                best = Some(Boundary { left, right, nulls_left, merit: bar });
            }
        }
        for &bucket in &self.used {
            self.cells[usize::from(bucket) * width..][..width].fill(0);
        }
        best
    }
}

#[inline(always)]
fn add(sums: &mut [u64], cells: &[u64]) {
    sums.iter_mut().zip(cells).for_each(|(sum, cell)| *sum = sum.wrapping_add(*cell));
}

/// Neighbouring rows often share a bucket, and would wait for each other, so four distant runs of
/// them take turns. Each run's buckets lie `apart` from those of the one before.
#[inline(always)]
fn in_turns(
    buckets: &[u16],
    samples: &[Sample],
    apart: usize,
    mut visit: impl FnMut(usize, &Sample),
) {
    let run = if samples.len() < 64 { 0 } else { samples.len() / 4 };
    let part = |at: usize| buckets[at * run..][..run].iter().zip(&samples[at * run..][..run]);
    for (((a, b), c), d) in part(0).zip(part(1)).zip(part(2)).zip(part(3)) {
        for (turn, (&bucket, sample)) in [(0, a), (1, b), (2, c), (3, d)] {
            visit(turn * apart + usize::from(bucket), sample);
        }
    }
    for (&bucket, sample) in buckets[4 * run..].iter().zip(&samples[4 * run..]) {
        visit(bucket.into(), sample);
    }
}
