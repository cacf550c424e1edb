//! Summaries of numbers that are taken block by block and then merged: moments and extents.

use bytemuck::{Pod, Zeroable};
use hashbrown::HashMap;

use crate::block::{Number, Numbers};
use crate::simd::vectorized;
use crate::with_numbers;

/// A few f64 that describe the numbers at one place of a vector, leaving out the missing ones.
pub trait Summary: Pod {
    const EMPTY: Self;

    /// Of one value that occurs `count` times, at least once.
    fn repeated(value: f64, count: f64) -> Self;

    /// One for each place of rows that are `width` long.
    fn of_rows(numbers: Numbers, width: usize) -> Vec<Self>;

    fn merge(self, other: Self) -> Self;

    /// False after an infinite value, or an overflow.
    fn is_finite(self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub squares: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Extent {
    pub min: f64,
    pub max: f64,
}

// SAFETY: both are `repr(C)` and hold only f64, so they have no padding and any bits are valid.
unsafe impl Zeroable for Moments {}
unsafe impl Pod for Moments {}
unsafe impl Zeroable for Extent {}
unsafe impl Pod for Extent {}

impl Summary for Moments {
    const EMPTY: Self = Self { count: 0.0, mean: 0.0, squares: 0.0 };

    fn repeated(mean: f64, count: f64) -> Self {
        Self { count, mean, squares: 0.0 }
    }

    fn of_rows(numbers: Numbers, width: usize) -> Vec<Self> {
        with_numbers!(numbers, values => moments(values, width))
    }

    fn merge(self, other: Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { other } else { self };
        }
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let step = gap * (other.count / count);
        let squares = self.squares + other.squares + gap * step * self.count;
        Self { count, mean: self.mean + step, squares }
    }

    fn is_finite(self) -> bool {
        self.mean.is_finite() && self.squares.is_finite()
    }
}

impl Moments {
    /// The standard deviation; `None` if it is no more than rounding could give a constant.
    pub fn deviation(self) -> Option<f64> {
        let (variance, slack) = (self.squares / self.count, self.count * f64::EPSILON);
        (variance > slack * variance + (slack * self.mean).powi(2)).then(|| variance.sqrt())
    }
}

impl Summary for Extent {
    const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY };

    fn repeated(value: f64, _: f64) -> Self {
        Self { min: value, max: value }
    }

    fn of_rows(numbers: Numbers, width: usize) -> Vec<Self> {
        match numbers {
            Numbers::U8(values) => extents::<_, 128>(values, width, (u8::MAX, u8::MIN)),
            Numbers::F32(values) => {
                extents::<_, 64>(values, width, (f32::INFINITY, -f32::INFINITY))
            }
            Numbers::F64(values) => {
                extents::<_, 32>(values, width, (f64::INFINITY, -f64::INFINITY))
            }
        }
    }

    fn merge(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    fn is_finite(self) -> bool {
        self.min != f64::NEG_INFINITY && self.max != f64::INFINITY
    }
}

/// Folds each place of the rows on its own. A single column is dealt to `LANES` accumulators, so
/// that vectors can follow, and the order of the arithmetic is the same on every CPU.
#[inline(always)]
fn fold<T: Copy, A: Copy, const LANES: usize>(
    values: &[T],
    centres: &[A],
    start: A,
    step: impl Fn(A, T, A) -> A,
    join: impl Fn(A, A) -> A,
) -> Vec<A> {
    vectorized(
        #[inline(always)]
        || {
            let &[centre] = centres else {
                let mut totals = vec![start; centres.len()];
                for row in values.chunks_exact(centres.len().max(1)) {
                    for ((total, &x), &centre) in totals.iter_mut().zip(row).zip(centres) {
                        *total = step(*total, x, centre);
                    }
                }
                return totals;
            };
            let (lines, rest) = values.as_chunks::<LANES>();
            let mut lanes = [start; LANES];
            for line in lines {
                for j in 0..LANES {
                    lanes[j] = step(lanes[j], line[j], centre);
                }
            }
            let rest = rest.iter().fold(start, |total, &x| step(total, x, centre));
            vec![std::hint::black_box(lanes).into_iter().fold(rest, &join)]
        },
    )
}

fn extents<T: Number + PartialOrd, const LANES: usize>(
    values: &[T],
    width: usize,
    (top, bottom): (T, T),
) -> Vec<Extent> {
    if values.is_empty() {
        return vec![Extent::EMPTY; width];
    }
    let (least, most) = (|a, x| if x < a { x } else { a }, |a, x| if x > a { x } else { a });
    let places = &values[..width];
    let mins = fold::<_, _, LANES>(values, places, top, |a, x, _| least(a, x), least);
    let maxs = fold::<_, _, LANES>(values, places, bottom, |a, x, _| most(a, x), most);
    mins.iter().zip(maxs).map(|(min, max)| Extent { min: min.widen(), max: max.widen() }).collect()
}

/// For each place, the sum of `term` over its numbers' distances from its centre.
#[inline(always)]
fn sums<T: Number>(values: &[T], centres: &[f64], term: impl Fn(f64) -> f64) -> Vec<f64> {
    fold::<_, _, 32>(values, centres, 0.0, |sum, x, at| sum + term(x.widen() - at), |a, b| a + b)
}

fn moments<T: Number>(values: &[T], width: usize) -> Vec<Moments> {
    if values.is_empty() {
        return vec![Moments::EMPTY; width];
    }
    let present = |x: f64| if x.is_nan() { 0.0 } else { x };
    // Distances from one of the values are small where the values are close, and 0 for a constant.
    let first = |j| values[j..].iter().step_by(width).map(|x| x.widen()).find(|x| x.is_finite());
    let mut means: Vec<f64> = (0..width).map(|j| first(j).unwrap_or(0.0)).collect();
    let mut totals = sums(values, &means, |x| x);
    let mut counts = vec![(values.len() / width) as f64; width];
    if totals.iter().any(|total| total.is_nan()) {
        totals = sums(values, &means, present);
        counts = sums(values, &means, |x| if x.is_nan() { 0.0 } else { 1.0 });
    }
    for j in 0..width {
        means[j] += totals[j] / counts[j].max(1.0);
    }
    let squares = sums(values, &means, |x| present(x * x));
    (0..width).map(|j| Moments { count: counts[j], mean: means[j], squares: squares[j] }).collect()
}

/// The summaries of a sparse column's entries. Its size follows the indices in use.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse<S> {
    pub rows: u64,
    pub indices: Vec<u32>,
    /// For each index, how many rows list it, be it as missing.
    pub listed: Vec<u64>,
    pub summaries: Vec<S>,
}

impl<S: Summary> Sparse<S> {
    pub fn of_entries(rows: u64, indices: &[u32], values: &[f64]) -> Self {
        let one = |x: f64| if x.is_nan() { S::EMPTY } else { S::repeated(x, 1.0) };
        Self::collect(rows, indices.iter().zip(values).map(|(&index, &x)| (index, 1, one(x))))
    }

    pub fn merge(parts: &[Self]) -> Self {
        let entries = parts.iter().flat_map(|part| {
            (0..part.indices.len())
                .map(|at| (part.indices[at], part.listed[at], part.summaries[at]))
        });
        Self::collect(parts.iter().map(|part| part.rows).sum(), entries)
    }

    fn collect(rows: u64, entries: impl Iterator<Item = (u32, u64, S)>) -> Self {
        let mut all = Self { rows, indices: vec![], listed: vec![], summaries: vec![] };
        let mut places: HashMap<u32, u32> = HashMap::new();
        for (index, listed, summary) in entries {
            let at = *places.entry(index).or_insert_with(|| {
                all.indices.push(index);
                all.listed.push(0);
                all.summaries.push(S::EMPTY);
                all.indices.len() as u32 - 1
            }) as usize;
            all.listed[at] += listed;
            all.summaries[at] = all.summaries[at].merge(summary);
        }
        all
    }

    /// Each index in use, with the summary of all its rows: those that do not list it hold 0.
    pub fn with_zeros(&self) -> impl Iterator<Item = (u32, S)> {
        (0..self.indices.len()).map(|at| {
            let summary = match self.rows.saturating_sub(self.listed[at]) {
                0 => self.summaries[at],
                zeros => self.summaries[at].merge(S::repeated(0.0, zeros as f64)),
            };
            (self.indices[at], summary)
        })
    }
}
