//! A task's own copy of some rows, row after row: a dense part and a sparse part.
//!
//! Training rows go through a [`MatrixBuilder`], which learns their [`Layout`]. Later rows load into
//! the same columns with [`Matrix::load`]. Dense bytes stay bytes, and are scaled as they are read.

mod builder;

use std::ops::Range;

pub use self::builder::MatrixBuilder;
use crate::block::Block;
use crate::layout::Layout;
use crate::simd::{Aligned, LINE, prefetch, sum_pairs};
use crate::vectorized;

/// How many rows are read at a time: a multiple of the height of every tile of a product.
const RUN: usize = 96;

#[derive(Clone, Debug)]
pub struct Matrix {
    rows: usize,
    dense_width: usize,
    width: usize,
    dense: Dense,
    sparse: Sparse,
    /// The sparse entries that the layout has no column for.
    unseen: Sparse,
}

#[derive(Clone, Debug)]
enum Dense {
    /// A byte `x` in column `j` stands for `x * factor[j] + offset[j]`.
    Bytes {
        bytes: Vec<u8>,
        factor: Vec<f32>,
        offset: Vec<f32>,
    },
    Floats(Vec<f32>),
}

/// Row `i` ends at `ends[i]`. With no `ends`, every row is empty.
#[derive(Clone, Debug, Default)]
struct Sparse {
    ends: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f32>,
}

impl Sparse {
    #[inline(always)]
    fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let Some(&end) = self.ends.get(row) else { return (&[], &[]) };
        let start = if row == 0 { 0 } else { self.ends[row - 1] };
        (&self.columns[start..end], &self.values[start..end])
    }
}

/// A training matrix as plain arrays, for keeping in a state. One of `bytes` and `floats` is empty.
#[derive(Debug, Default)]
pub struct Parts {
    pub rows: usize,
    pub bytes: Vec<u8>,
    pub factor: Vec<f32>,
    pub offset: Vec<f32>,
    pub floats: Vec<f32>,
    pub ends: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

/// One row of a matrix, scaled and centred.
#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    pub dense: &'a [f32],
    /// The columns of the sparse entries, rising. They count from the first dense column.
    pub columns: &'a [u32],
    pub values: &'a [f32],
    /// The values at sparse indices that no training row had. They matter only to distances.
    pub unseen: &'a [f32],
}

impl<'a> Row<'a> {
    pub fn from_dense(dense: &'a [f32]) -> Self {
        Self { dense, ..Self::default() }
    }

    #[inline(always)]
    pub fn squared_norm(&self) -> f32 {
        let squares = |part| sum_pairs(part, part, |a, b| a * b);
        squares(self.dense) + squares(self.values) + squares(self.unseen)
    }

    /// Writes the row over `out`, which has a zero for every column.
    pub fn spread(&self, out: &mut [f32]) {
        out[..self.dense.len()].copy_from_slice(self.dense);
        self.entries().for_each(|(column, value)| out[column] = value);
    }

    /// Adds `weight` times the row to `sums`, which has a number for every column.
    #[inline(always)]
    pub fn add_to(&self, weight: f64, sums: &mut [f64]) {
        sums.iter_mut().zip(self.dense).for_each(|(sum, &x)| *sum += weight * f64::from(x));
        self.entries().for_each(|(column, x)| sums[column] += weight * f64::from(x));
    }

    /// The sparse entries, as (column, value).
    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f32)> + use<'a> {
        self.columns.iter().zip(self.values).map(|(&column, &value)| (column as usize, value))
    }
}

impl Matrix {
    /// The rows of `block`, whose features have the layout's shapes, in the layout's columns.
    pub fn load(layout: &Layout, block: &Block) -> Self {
        let mut builder = MatrixBuilder::with_centre(layout.centre().to_vec(), block.rows);
        builder.push(block);
        builder.finish_in(layout)
    }

    pub fn into_parts(self) -> Parts {
        let Sparse { ends, columns, values } = self.sparse;
        let ends = ends.into_iter().map(|end| end as u64).collect();
        let rest = Parts { rows: self.rows, ends, columns, values, ..Parts::default() };
        match self.dense {
            Dense::Bytes { bytes, factor, offset } => Parts { bytes, factor, offset, ..rest },
            Dense::Floats(floats) => Parts { floats, ..rest },
        }
    }

    pub fn from_parts(layout: &Layout, parts: Parts) -> Self {
        let Parts { rows, bytes, factor, offset, floats, ends, columns, values } = parts;
        let dense = if bytes.is_empty() {
            Dense::Floats(floats)
        } else {
            Dense::Bytes { bytes, factor, offset }
        };
        let sparse =
            Sparse { ends: ends.into_iter().map(|end| end as usize).collect(), columns, values };
        let (dense_width, width) = (layout.dense_width(), layout.width());
        Self { rows, dense_width, width, dense, sparse, unseen: Sparse::default() }
    }

    /// Whether both are dense, and each of this one's rows is the start of the same row of `wider`.
    pub fn is_prefix_of(&self, wider: &Matrix) -> bool {
        let is_dense = |matrix: &Matrix| matrix.sparse.ends.is_empty() && matrix.width > 0;
        let (mut own, mut other) = (Aligned::default(), Aligned::default());
        let agrees = |first: usize| {
            let run = first..self.rows.min(first + RUN);
            let (own, other) = (self.read(run.clone(), &mut own), wider.read(run, &mut other));
            own.iter().zip(other).all(|(own, other)| other.dense.starts_with(own.dense))
        };
        is_dense(self)
            && is_dense(wider)
            && self.rows == wider.rows
            && (0..self.rows).step_by(RUN).all(agrees)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn dense_width(&self) -> usize {
        self.dense_width
    }

    /// The number of columns, dense and sparse.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of entries in the sparse part.
    pub fn sparse_entries(&self) -> usize {
        self.sparse.values.len()
    }

    /// The numbers held per row, on average.
    pub fn entries_per_row(&self) -> usize {
        self.dense_width + self.sparse_entries().div_ceil(self.rows.max(1))
    }

    /// Whether enough of it is filled that dense arithmetic on all its columns is the quicker.
    pub fn is_mostly_dense(&self) -> bool {
        self.width <= 12 * self.entries_per_row()
    }

    /// The chosen rows. Those that are held as bytes are scaled into `buffer`, so ask for no more
    /// at a time than the cache holds.
    pub fn read<'a>(
        &'a self,
        chosen: impl ExactSizeIterator<Item = usize> + Clone,
        buffer: &'a mut Aligned,
    ) -> Vec<Row<'a>> {
        let width = self.dense_width;
        let stride = width.next_multiple_of(LINE);
        if let Dense::Bytes { bytes, factor, offset } = &self.dense {
            buffer.grow(chosen.len() * stride);
            let mut ahead = chosen.clone().map(|row| &bytes[row * width..][..width]);
            ahead.by_ref().take(3).for_each(prefetch);
            for (out, row) in buffer.chunks_exact_mut(stride).zip(chosen.clone()) {
                prefetch(ahead.next().unwrap_or_default());
                scale_bytes(&bytes[row * width..][..width], factor, offset, out);
            }
        }
        let buffer = &*buffer;
        let view = |(place, row): (usize, usize)| {
            let dense = match &self.dense {
                Dense::Bytes { .. } => &buffer[place * stride..][..width],
                Dense::Floats(floats) => &floats[row * width..][..width],
            };
            // Scattered rows would each keep their reader waiting. The CPU follows a long row itself.
            prefetch(bytemuck::cast_slice(&dense[..width.min(2 * LINE)]));
            let (columns, values) = self.sparse.row(row);
            Row { dense, columns, values, unseen: self.unseen.row(row).1 }
        };
        chosen.enumerate().map(view).collect()
    }

    /// Calls `visit` with each run of rows in turn, and the number of its first row.
    pub fn for_each_run(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[Row])) {
        let mut buffer = Aligned::default();
        for first in rows.clone().step_by(RUN) {
            visit(first, &self.read(first..rows.end.min(first + RUN), &mut buffer));
        }
    }

    /// Adds every row to `sums`.
    pub fn add_to(&self, sums: &mut [f64]) {
        self.for_each_run(0..self.rows, |_, rows| {
            rows.iter().for_each(|row| row.add_to(1.0, sums))
        });
    }

    pub fn squared_norms(&self) -> Vec<f32> {
        let mut norms = Vec::with_capacity(self.rows);
        self.for_each_run(0..self.rows, |_, rows| {
            vectorized!(for row in rows {
                norms.push(row.squared_norm());
            })
        });
        norms
    }
}

fn scale_bytes(bytes: &[u8], factor: &[f32], offset: &[f32], out: &mut [f32]) {
    vectorized!(for (((out, &x), factor), offset) in
        out.iter_mut().zip(bytes).zip(factor).zip(offset)
    {
        *out = f32::from(x) * factor + offset;
    })
}
