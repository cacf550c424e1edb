//! A copy of a design by column, for solvers that visit one column at a time.

use super::Design;
use crate::vector::{dot, sum_pairs};
use crate::vectorized;

pub struct Columns {
    /// Column `j` holds `values[starts[j]..starts[j + 1]]`.
    starts: Vec<usize>,
    values: Vec<f64>,
    /// Likewise its rows. A dense column lists none.
    row_starts: Vec<usize>,
    rows: Vec<u32>,
}

#[derive(Clone, Copy)]
pub enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Columns {
    pub fn new(design: &Design) -> Self {
        let (layout, width) = (&design.layout, design.width());
        let dense = &layout.dense[..layout.dense.len() - 1];
        let places: Vec<_> = layout.sparse_places().collect();
        let mut row_starts = vec![0; width + 1];
        design.each_tile(|tile, _| {
            tile.entries.iter().for_each(|entry| row_starts[places[entry.column as usize]] += 1);
        });
        let mut starts = row_starts.clone();
        dense.iter().for_each(|&place| starts[place] = design.rows());
        for counts in [&mut starts, &mut row_starts] {
            counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        }
        let (mut values, mut rows) = (vec![0.0; starts[width]], vec![0; row_starts[width]]);
        let mut next: Vec<_> = places.iter().map(|&j| (starts[j], row_starts[j])).collect();
        design.each_tile(|tile, first| {
            for (j, &place) in dense.iter().enumerate() {
                let to = &mut values[starts[place] + first..][..tile.rows];
                to.copy_from_slice(tile.dense.column(j, tile.rows));
            }
            for entry in &tile.entries {
                let (value, row) = &mut next[entry.column as usize];
                (values[*value], rows[*row]) = (entry.value, first as u32 + entry.row);
                (*value, *row) = (*value + 1, *row + 1);
            }
        });
        Self { starts, values, row_starts, rows }
    }

    pub fn iter(&self) -> impl Iterator<Item = Column<'_>> {
        (0..self.starts.len() - 1).map(|j| self.get(j))
    }

    #[inline]
    pub fn get(&self, j: usize) -> Column<'_> {
        let values = &self.values[self.starts[j]..self.starts[j + 1]];
        let rows = &self.rows[self.row_starts[j]..self.row_starts[j + 1]];
        if rows.len() == values.len() {
            Column::Sparse(rows, values)
        } else {
            Column::Dense(values)
        }
    }
}

impl Column<'_> {
    #[inline]
    pub fn dot(self, with: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => dot(values, with),
            Self::Sparse(rows, values) if rows.len() < 32 => {
                rows.iter().zip(values).map(|(&row, x)| with[row as usize] * x).sum()
            }
            Self::Sparse(rows, values) => sum_pairs(rows, values, |row, x| with[row as usize] * x),
        }
    }

    /// `to += factor * weights * column`, row by row.
    #[inline]
    pub fn add_weighted(self, to: &mut [f64], factor: f64, weights: &[f64]) {
        match self {
            Self::Dense(values) => {
                vectorized!(for ((to, x), weight) in to.iter_mut().zip(values).zip(weights) {
                    *to += factor * x * weight;
                })
            }
            Self::Sparse(rows, values) => {
                for (&row, x) in rows.iter().zip(values) {
                    to[row as usize] += factor * x * weights[row as usize];
                }
            }
        }
    }
}
