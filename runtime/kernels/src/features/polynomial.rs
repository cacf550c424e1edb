//! All products of a row's numbers up to a degree: by degree, and then in dictionary order.
//!
//! The terms of degree `d` that start with number `i` are that number times a tail of the terms of
//! degree `d - 1`, so each term costs one multiplication.

use crate::block::{Number, SparseRows, Values};
use crate::with_numbers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Polynomial {
    pub degree: usize,
    /// No number is used twice in a term.
    pub interaction_only: bool,
    /// The first term is the constant 1.
    pub include_bias: bool,
}

impl Polynomial {
    /// How many terms `width` numbers give. It is exact as long as a u32 holds it.
    pub fn terms(self, width: usize) -> f64 {
        let (mut total, mut level) = (f64::from(u8::from(self.include_bias)), 1.0);
        for used in 0..self.degree {
            let choices =
                if self.interaction_only { width.saturating_sub(used) } else { width + used };
            level = level * choices as f64 / (used + 1) as f64;
            total += level;
        }
        total
    }

    /// Each term, as the rising places of its factors.
    pub fn factors(self, width: usize) -> Vec<Vec<usize>> {
        let mut terms = Vec::new();
        self.expand(width, Vec::new(), &mut terms, |_, i, rest| [&[i], &rest[..]].concat());
        terms
    }

    /// The terms of dense columns, row after row.
    pub fn dense(self, columns: &[(Values, usize)], rows: usize) -> Vec<f64> {
        let width = columns.iter().map(|(_, width)| width).sum();
        let mut out = Vec::with_capacity(rows * self.terms(width) as usize);
        let mut numbers = Vec::new();
        for row in 0..rows {
            read_row(columns, row, &mut numbers);
            self.expand(width, 1.0, &mut out, |_, i, rest| numbers[i].1 * rest);
        }
        out
    }

    /// How many entries [`Self::sparse`] would give.
    pub fn entries(self, columns: &[(Values, usize)], rows: usize) -> f64 {
        let mut numbers = Vec::new();
        (0..rows).map(|row| self.terms(read_nonzeros(columns, row, &mut numbers))).sum()
    }

    /// The terms of the numbers that are not 0, at the places that [`Self::dense`] would give them.
    /// A u32 must hold the number of terms, and an i32 that of the entries.
    pub fn sparse(self, columns: &[(Values, usize)], rows: usize) -> SparseRows {
        let steps = self.steps(columns.iter().map(|(_, width)| width).sum());
        let (mut out, mut numbers, mut terms) = (SparseRows::default(), Vec::new(), Vec::new());
        let bias = u32::from(self.include_bias);
        for row in 0..rows {
            let count = read_nonzeros(columns, row, &mut numbers);
            terms.clear();
            self.expand(count, (0, 1.0), &mut terms, |degree, i, &(index, rest)| {
                let (place, x) = numbers[i];
                let step =
                    if degree == 1 { bias + place } else { steps[degree - 2][place as usize] };
                (index + step, x * rest)
            });
            out.indices.extend(terms.iter().map(|term| term.0));
            out.values.extend(terms.iter().map(|term| term.1));
            out.end_row();
        }
        out
    }

    /// Appends the terms of `width` numbers. `times(degree, i, rest)` is number `i` times a term.
    #[inline(always)]
    fn expand<T: Clone>(
        self,
        width: usize,
        one: T,
        out: &mut Vec<T>,
        times: impl Fn(usize, usize, &T) -> T,
    ) {
        out.extend(self.include_bias.then(|| one.clone()));
        // Where the last degree's terms that start with each number begin, and where they all end.
        let mut starts: Vec<usize> = (out.len()..=out.len() + width).collect();
        out.extend((0..width).map(|i| times(1, i, &one)));
        for degree in 2..=self.degree {
            for i in 0..width {
                let (tail, start) = (starts[i + usize::from(self.interaction_only)], out.len());
                out.extend_from_within(tail..starts[width]);
                out[start..].iter_mut().for_each(|term| *term = times(degree, i, term));
                starts[i] = start;
            }
            starts[width] = out.len();
        }
    }

    /// For each degree from 2 and each place: how far multiplying by it moves a term's index.
    fn steps(self, width: usize) -> Vec<Vec<u32>> {
        if self.degree < 2 {
            return Vec::new();
        }
        let mut starts: Vec<u32> = (u32::from(self.include_bias)..).take(width + 1).collect();
        let level = |_| {
            let mut next = starts[width];
            let step = |i: usize| {
                let tail = starts[i + usize::from(self.interaction_only)];
                starts[i] = next;
                next += starts[width] - tail;
                starts[i] - tail
            };
            let steps = (0..width).map(step).collect();
            starts[width] = next;
            steps
        };
        (2..=self.degree).map(level).collect()
    }
}

/// One row's places and numbers, with the columns side by side. Each is cut off at its width.
fn read_row(columns: &[(Values, usize)], row: usize, out: &mut Vec<(u32, f64)>) {
    out.clear();
    let mut first = 0;
    for &(values, width) in columns {
        match values {
            Values::Dense { numbers, .. } => with_numbers!(numbers, values => {
                out.extend((first..).zip(values[row * width..][..width].iter().map(|x| x.widen())));
            }),
            Values::Sparse { offsets, indices, values } => {
                let entries = offsets[row] as usize..offsets[row + 1] as usize;
                let known = entries.filter(|&at| (indices[at] as usize) < width);
                out.extend(known.map(|at| (first + indices[at], values[at])));
            }
        }
        first += width as u32;
    }
}

fn read_nonzeros(columns: &[(Values, usize)], row: usize, out: &mut Vec<(u32, f64)>) -> usize {
    read_row(columns, row, out);
    out.retain(|(_, x)| *x != 0.0);
    out.len()
}
