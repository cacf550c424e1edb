//! Short columns that stay in cache, and the two products over them that linear models spend their
//! time in.
//!
//! Both run their vectors along the rows, so what is computed for one pair of columns never depends
//! on which other columns there are, or on their order.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::Pod;
use pulp::{Simd, WithSimd};

use crate::simd::{Aligned, arch, dispatch};

/// Columns are read in whole runs of this many rows, so the rest of the last run must be zero.
const RUN: usize = 32;

pub struct Panel<T = f64> {
    numbers: Aligned<T>,
    stride: usize,
}

impl<T: Pod> Panel<T> {
    pub fn new(columns: usize, rows: usize) -> Self {
        // A spare line keeps columns from competing for the same cache sets.
        let stride = rows.next_multiple_of(RUN) + Aligned::<T>::PER_LINE;
        Self { numbers: Aligned::zeros(columns * stride), stride }
    }

    #[inline(always)]
    pub fn column(&self, j: usize, rows: usize) -> &[T] {
        &self.numbers[j * self.stride..][..rows]
    }

    #[inline(always)]
    pub fn column_mut(&mut self, j: usize, rows: usize) -> &mut [T] {
        &mut self.numbers[j * self.stride..][..rows]
    }

    /// Column `j`, with whatever lay past `rows` cleared.
    #[inline(always)]
    pub fn resize(&mut self, j: usize, rows: usize) -> &mut [T] {
        let (used, rest) = self.column_mut(j, rows.next_multiple_of(RUN)).split_at_mut(rows);
        if !rest.is_empty() {
            rest.fill(T::zeroed());
        }
        used
    }

    #[inline(always)]
    fn vectors<V: Pod>(&self, j: usize, rows: usize) -> &[V] {
        bytemuck::cast_slice(self.column(j, rows.next_multiple_of(RUN)))
    }
}

impl Panel {
    /// Copies the first `columns` into `to`, row after row, `stride` numbers apart.
    #[inline(always)]
    pub fn transpose(&self, columns: usize, rows: usize, to: &mut [f64], stride: usize) {
        let whole = columns - columns % 4;
        for j in (0..whole).step_by(4) {
            let from: [_; 4] = from_fn(|k| self.column(j + k, rows));
            for (i, row) in (0..rows).zip(to.chunks_exact_mut(stride)) {
                row[j..j + 4].copy_from_slice(&from.map(|column| column[i]));
            }
        }
        for j in whole..columns {
            for (row, &x) in to.chunks_exact_mut(stride).zip(self.column(j, rows)) {
                row[j] = x;
            }
        }
    }
}

/// The dot products of some columns of one panel with some of another.
pub struct Dots<'a, T, F> {
    pub left: (&'a Panel<T>, Range<usize>),
    pub right: (&'a Panel<T>, Range<usize>),
    pub rows: usize,
    /// Leaves out the pairs whose right column comes after the left one.
    pub lower: bool,
    /// Takes the left column, the right column and their product.
    pub emit: F,
}

impl<F: FnMut(usize, usize, f64)> Dots<'_, f64, F> {
    pub fn run(self) {
        dispatch(self);
    }
}

impl<F: FnMut(usize, usize, f64)> WithSimd for Dots<'_, f64, F> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let add = |a, b, sum| simd.mul_add_e_f64s(a, b, sum);
        self.tiles(S::REGISTER_COUNT, add, |sum| simd.reduce_sum_f64s(sum));
    }
}

impl<F: FnMut(usize, usize, f64)> Dots<'_, i16, F> {
    /// Exact, for up to 32,768 rows of values that fit a byte.
    pub fn run(self) {
        fn total<const N: usize>(sums: [i32; N]) -> f64 {
            sums.iter().sum::<i32>().into()
        }
        match arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) => {
                let pairs = |a, b| simd.multiply_wrapping_add_adjacent_i16x32(a, b);
                let add = |a, b, sum| simd.wrapping_add_i32x16(sum, pairs(a, b));
                simd.vectorize(
                    #[inline(always)]
                    || self.tiles(32, add, |sum| total::<16>(pulp::cast(sum))),
                )
            }
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => {
                let pairs = |a, b| simd.multiply_wrapping_add_adjacent_i16x16(a, b);
                let add = |a, b, sum| simd.wrapping_add_i32x8(sum, pairs(a, b));
                simd.vectorize(
                    #[inline(always)]
                    || self.tiles(16, add, |sum| total::<8>(pulp::cast(sum))),
                )
            }
            _ => {
                let add = |a: [i16; 4], b: [i16; 4], sum: [i32; 4]| {
                    from_fn(|k| sum[k] + i32::from(a[k]) * i32::from(b[k]))
                };
                self.tiles(16, add, total)
            }
        }
    }
}

impl<T: Pod, F: FnMut(usize, usize, f64)> Dots<'_, T, F> {
    #[inline(always)]
    fn tiles<V: Pod, A: Pod>(
        mut self,
        registers: usize,
        add: impl Fn(V, V, A) -> A,
        total: impl Fn(A) -> f64,
    ) {
        /// So many right columns stay in the second-level cache while the left ones pass by.
        const BAND: usize = 96;
        for first in self.right.1.clone().step_by(BAND) {
            for i in self.left.1.clone().step_by(4) {
                let end = self.right.1.end.min(first + BAND);
                let end = if self.lower { end.min(i + 4) } else { end };
                let mut j = first;
                while j < end {
                    j += match end - j {
                        4.. if registers >= 32 => self.tile::<4, V, A>(i, j, &add, &total),
                        2.. => self.tile::<2, V, A>(i, j, &add, &total),
                        _ => self.tile::<1, V, A>(i, j, &add, &total),
                    };
                }
            }
        }
    }

    #[inline(always)]
    fn tile<const N: usize, V: Pod, A: Pod>(
        &mut self,
        i: usize,
        j: usize,
        add: &impl Fn(V, V, A) -> A,
        total: &impl Fn(A) -> f64,
    ) -> usize {
        let last = self.left.1.end - 1;
        let left: [&[V]; 4] = from_fn(|a| self.left.0.vectors(last.min(i + a), self.rows));
        let right: [&[V]; N] = from_fn(|b| self.right.0.vectors(j + b, self.rows));
        let mut sums = [[A::zeroed(); N]; 4];
        for k in 0..left[0].len() {
            let (left, right): ([V; 4], [V; N]) =
                (from_fn(|a| left[a][k]), from_fn(|b| right[b][k]));
            for a in 0..4 {
                for b in 0..N {
                    sums[a][b] = add(left[a], right[b], sums[a][b]);
                }
            }
        }
        // A copy that the loops below can index, so that the sums themselves stay in registers.
        let sums: [[A; N]; 4] = std::hint::black_box(from_fn(|a| from_fn(|b| sums[a][b])));
        for (i, sums) in (i..=last).zip(&sums) {
            for (j, &sum) in (j..).zip(sums) {
                if !self.lower || j <= i {
                    (self.emit)(i, j, total(sum));
                }
            }
        }
        N
    }
}

/// Sets each of the first `lanes` columns of `to` to a weighted sum of the columns of `from`.
pub struct Combine<'a> {
    pub from: &'a Panel,
    /// For each lane, a weight per column.
    pub weights: &'a [f64],
    pub lanes: usize,
    pub rows: usize,
    pub to: &'a mut Panel,
}

impl WithSimd for Combine<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for row in (0..self.rows).step_by(4 * S::F64_LANES) {
            let mut lane = 0;
            while lane < self.lanes {
                lane += match self.lanes - lane {
                    4.. if S::REGISTER_COUNT >= 32 => self.tile::<4, S>(simd, row, lane),
                    2.. => self.tile::<2, S>(simd, row, lane),
                    _ => self.tile::<1, S>(simd, row, lane),
                };
            }
        }
    }
}

impl Combine<'_> {
    pub fn run(self) {
        dispatch(self);
    }

    #[inline(always)]
    fn tile<const N: usize, S: Simd>(&mut self, simd: S, row: usize, lane: usize) -> usize {
        let (columns, end) = (self.weights.len() / self.lanes, row + 4 * S::F64_LANES);
        let weights: [&[f64]; N] = from_fn(|b| &self.weights[(lane + b) * columns..][..columns]);
        let mut sums = [[simd.splat_f64s(0.0); 4]; N];
        for j in 0..columns {
            let x: &[S::f64s] = bytemuck::cast_slice(&self.from.column(j, end)[row..]);
            for (sums, weights) in sums.iter_mut().zip(weights) {
                let weight = simd.splat_f64s(weights[j]);
                for a in 0..4 {
                    sums[a] = simd.mul_add_e_f64s(x[a], weight, sums[a]);
                }
            }
        }
        for (b, sums) in sums.iter().enumerate() {
            self.to.column_mut(lane + b, end)[row..].copy_from_slice(bytemuck::cast_slice(sums));
        }
        N
    }
}
