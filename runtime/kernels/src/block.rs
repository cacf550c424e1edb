//! A borrowed view of some rows of a model's features, column by column.

use std::ops::Range;

/// Some rows of the features that a model reads. Values are finite, unless the model takes nulls,
/// which it gets as NaN.
#[derive(Clone, Debug)]
pub struct Block<'a> {
    pub rows: usize,
    pub features: Vec<Feature<'a>>,
}

impl Block<'_> {
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut features = self.features.clone();
        for Feature { values, .. } in &mut features {
            match values {
                Values::Dense { numbers, width } => {
                    let span = rows.start * *width..rows.end * *width;
                    match numbers {
                        Numbers::U8(all) => *all = &all[span],
                        Numbers::F32(all) => *all = &all[span],
                        Numbers::F64(all) => *all = &all[span],
                    }
                }
                Values::Sparse { offsets, .. } => *offsets = &offsets[rows.start..=rows.end],
            }
        }
        Self { rows: rows.len(), features }
    }
}

/// One column: a number, a dense vector or a sparse vector per row.
#[derive(Clone, Copy, Debug)]
pub struct Feature<'a> {
    pub values: Values<'a>,
    /// A scaling that has yet to be applied. It is the same in every block of one training set.
    pub affine: Option<Affine<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// `width` numbers per row, row after row. A plain number has width 1.
    Dense { numbers: Numbers<'a>, width: usize },
    /// Row `i` holds the entries `offsets[i]..offsets[i + 1]`, by rising index.
    ///
    /// A sparse column has no declared width. A model takes it to end at the last index of its
    /// training rows, so later rows may hold indices past that.
    Sparse { offsets: &'a [i32], indices: &'a [u32], values: &'a [f64] },
}

/// What a kernel makes for [`Values::Sparse`] to borrow.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseRows {
    pub offsets: Vec<i32>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

impl Default for SparseRows {
    fn default() -> Self {
        Self { offsets: vec![0], indices: Vec::new(), values: Vec::new() }
    }
}

impl SparseRows {
    /// Adds an entry to the row that [`Self::end_row`] will end.
    #[inline]
    pub(crate) fn push(&mut self, index: u32, value: f64) {
        self.indices.push(index);
        self.values.push(value);
    }

    #[inline]
    pub(crate) fn end_row(&mut self) {
        self.offsets.push(self.values.len() as i32);
    }
}

/// A column has the same kind of number in every block.
#[derive(Clone, Copy, Debug)]
pub enum Numbers<'a> {
    U8(&'a [u8]),
    F32(&'a [f32]),
    F64(&'a [f64]),
}

/// `x` stands for `(x - shift[j]) * factor[j]`, worked out in f64, where `j` is its place in the
/// vector. A sparse column is never shifted: its `shift` is empty, and past the end of `factor`
/// the factor is 1.
#[derive(Clone, Copy, Debug)]
pub struct Affine<'a> {
    pub shift: &'a [f64],
    pub factor: &'a [f64],
}

impl Affine<'_> {
    #[inline(always)]
    pub fn dense(&self, j: usize, x: f64) -> f64 {
        (x - self.shift[j]) * self.factor[j]
    }

    #[inline(always)]
    pub fn sparse(&self, j: usize, x: f64) -> f64 {
        self.factor.get(j).map_or(x, |factor| x * factor)
    }
}

/// Evaluates `$body` with `$slice` bound to the typed slice in a [`Numbers`].
#[macro_export]
macro_rules! with_numbers {
    ($numbers:expr, $slice:ident => $body:expr) => {
        match $numbers {
            $crate::block::Numbers::U8($slice) => $body,
            $crate::block::Numbers::F32($slice) => $body,
            $crate::block::Numbers::F64($slice) => $body,
        }
    };
}

/// A type that a dense column may hold.
pub trait Number: Copy + Send + Sync {
    fn widen(self) -> f64;
}

impl<T: Copy + Send + Sync + Into<f64>> Number for T {
    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }
}
