//! Distances between two rows, taken from their differences.

use crate::matrix::Row;

/// How a distance is made of differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    /// The sum of their squares.
    Squares,
    /// The sum of their sizes.
    Sizes,
    /// The largest size.
    Largest,
}

impl Norm {
    #[inline(always)]
    pub fn add(self, total: f32, difference: f32) -> f32 {
        match self {
            Norm::Squares => total + difference * difference,
            Norm::Sizes => total + difference.abs(),
            Norm::Largest => total.max(difference.abs()),
        }
    }

    /// What a row's unseen values add to its distance from any training row.
    pub fn of_unseen(self, row: &Row) -> f32 {
        row.unseen.iter().fold(0.0, |total, &value| self.add(total, value))
    }

    /// The distance from `row` to a row with no unseen values.
    pub fn between(self, row: &Row, known: &Row) -> f32 {
        let dense = row.dense.iter().zip(known.dense);
        let mut total = dense.fold(self.of_unseen(row), |total, (a, b)| self.add(total, a - b));
        let (mut i, mut j) = (0, 0);
        while i < row.columns.len() && j < known.columns.len() {
            let (in_row, in_known) =
                (row.columns[i] <= known.columns[j], known.columns[j] <= row.columns[i]);
            let a = if in_row { row.values[i] } else { 0.0 };
            let b = if in_known { known.values[j] } else { 0.0 };
            total = self.add(total, a - b);
            (i, j) = (i + usize::from(in_row), j + usize::from(in_known));
        }
        let rest = row.values[i..].iter().chain(&known.values[j..]);
        rest.fold(total, |total, &value| self.add(total, value))
    }
}

/// A squared distance worked out as `|a|^2 + |b|^2 - 2 a.b` has lost too many digits to be used when
/// it is less than this share of `|a|^2 + |b|^2`.
pub const CANCELLED: f32 = 1.0 / 256.0;

/// The largest squared norm of a row for which sums of distances stay finite in f32.
pub const LARGEST_NORM: f32 = 1e30;
