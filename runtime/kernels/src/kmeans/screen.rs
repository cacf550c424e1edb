//! Quick estimates of the distances from rows to groups of centres, with limits on their error.
//!
//! An estimate comes from a product. Where the CPU can multiply bytes, wide rows and centres are
//! first rounded to bytes. By the triangle inequality that moves a distance by no more than the
//! lengths of the two rounding errors.

use std::ops::Range;

use crate::matrix::{Matrix, Row};
use crate::product::{ByteProducts, Panels, multiply};
use crate::simd::{Aligned, LINE, Line, sum_pairs};
use crate::vectorized;

/// Narrower rows gain nothing from bytes, and the products of wider ones could overflow.
const BYTE_WIDTHS: Range<usize> = 96..60_000;

fn byte_products(width: usize, dense_width: usize) -> Option<ByteProducts> {
    ByteProducts::detect().filter(|_| width == dense_width && BYTE_WIDTHS.contains(&width))
}

/// What is added to the centres' bytes to make them unsigned.
#[inline(always)]
fn raise(cpu: ByteProducts) -> u8 {
    cpu.greatest().div_ceil(2)
}

/// What is known of a vector as it enters a product.
#[derive(Clone, Copy, Debug, Default)]
struct Facts {
    squared_norm: f32,
    /// What one unit of its numbers stands for.
    step: f32,
    /// The length of its difference from the true vector.
    error: f32,
    /// The sum of its bytes.
    sum: i32,
}

impl Facts {
    #[inline(always)]
    fn exact(row: &Row) -> Self {
        Self { squared_norm: row.squared_norm(), step: 1.0, error: 0.0, sum: 0 }
    }

    /// Writes `vector` as whole numbers from `-reach` to `reach`, each plus `raise`, in bytes.
    #[inline(always)]
    fn rounded(vector: &[f32], (reach, raise): (u8, u8), out: &mut [f32]) -> Self {
        // Adding this rounds to a whole number, and leaves that number in the low bits.
        const ROUND: f32 = 1.5 * (1 << 23) as f32;
        let largest = vector.iter().fold(0, |largest, x| x.abs().to_bits().max(largest));
        let step = (f32::from_bits(largest) / f32::from(reach)).max(f32::MIN_POSITIVE);
        let inverse = 1.0 / step;
        let (mut sum, mut squares) = (0, 0);
        for (out, x) in bytemuck::cast_slice_mut::<_, u8>(out).iter_mut().zip(vector) {
            let whole = (x * inverse + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32;
            (*out, sum, squares) =
                ((whole as u8).wrapping_add(raise), sum + whole, squares + whole * whole);
        }
        let missed = |x: f32, _| (x - (x * inverse + ROUND - ROUND) * step).powi(2);
        let error = sum_pairs(vector, vector, missed).sqrt();
        Self { squared_norm: squares as f32 * step * step, step, error, sum }
    }
}

/// Some rows of a piece, ready to be screened.
pub struct Screened<'a> {
    /// For each of those rows, by its number in the piece: where it is in the lists below.
    places: Vec<u32>,
    rows: &'a [Row<'a>],
    /// The rows as bytes, if the product takes those.
    rounded: Vec<Row<'a>>,
    facts: Vec<Facts>,
}

impl<'a> Screened<'a> {
    /// `numbers` are the rows' own in their piece, and rise.
    /// `buffer` has served no other matrix, so the bytes that fill up a row's last word are zero.
    pub fn new(
        matrix: &Matrix,
        (rows, numbers): (&'a [Row<'a>], &[usize]),
        buffer: &'a mut Aligned,
    ) -> Self {
        let mut places = vec![0; numbers.last().map_or(0, |last| last + 1)];
        numbers.iter().zip(0..).for_each(|(&i, place)| places[i] = place);
        let mut facts = vec![Facts::default(); rows.len()];
        if byte_products(matrix.width(), matrix.dense_width()).is_none() {
            vectorized!(for (facts, row) in facts.iter_mut().zip(rows) {
                *facts = Facts::exact(row);
            });
            return Self { places, rows, rounded: Vec::new(), facts };
        }
        let words = matrix.width().div_ceil(4);
        buffer.grow(rows.len() * words);
        vectorized!(for ((facts, row), out) in
            facts.iter_mut().zip(rows).zip(buffer.chunks_mut(words))
        {
            *facts = Facts::rounded(row.dense, (127, 0), out);
            facts.squared_norm += Row::from_dense(row.unseen).squared_norm();
        });
        let rounded = buffer.chunks(words).take(rows.len()).map(Row::from_dense).collect();
        Self { places, rows, rounded, facts }
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &Row<'a> {
        &self.rows[self.places[i] as usize]
    }

    #[inline(always)]
    fn operand(&self, i: usize) -> (&Row<'a>, Facts) {
        let place = self.places[i] as usize;
        (self.rounded.get(place).unwrap_or(&self.rows[place]), self.facts[place])
    }
}

/// Groups of centres, ready to screen rows.
#[derive(Clone, Debug, Default)]
pub struct Screen {
    bytes: Option<ByteProducts>,
    panels: Panels,
    groups: Vec<Group>,
}

#[derive(Clone, Debug)]
struct Group {
    /// Infinite in the empty places.
    squared_norms: [f32; LINE],
    steps: [f32; LINE],
    largest_norm: f32,
    largest_error: f32,
}

/// How far a row's estimates for one group may be from the truth.
#[derive(Clone, Copy)]
pub struct Doubt {
    /// In the squared distance, from the arithmetic.
    squared: f32,
    /// In the distance, from the rounding to bytes.
    plain: f32,
}

impl Doubt {
    /// The least and the greatest distance that an estimate of the squared distance allows.
    #[inline(always)]
    pub fn range(self, estimate: f32) -> (f32, f32) {
        let root = |squared: f32| if squared > 0.0 { squared.sqrt() } else { 0.0 };
        (root(estimate - self.squared) - self.plain, root(estimate + self.squared) + self.plain)
    }

    /// The greatest estimate that a centre within `distance` could have.
    #[inline(always)]
    pub fn limit(self, distance: f32) -> f32 {
        (distance + self.plain).powi(2) + self.squared
    }
}

impl Screen {
    pub fn new(groups: &[Vec<&[f32]>], dense_width: usize) -> Self {
        let width = groups[0][0].len();
        let bytes = byte_products(width, dense_width);
        let words = width.div_ceil(4);
        let mut rounded =
            vec![vec![0.0; if bytes.is_some() { words } else { 0 }]; groups.len() * LINE];
        let describe = |(centres, rounded): (&Vec<&[f32]>, &mut [Vec<f32>])| {
            let squared_norms = [f32::INFINITY; LINE];
            let mut group =
                Group { squared_norms, steps: [0.0; LINE], largest_norm: 0.0, largest_error: 0.0 };
            for (place, (centre, out)) in centres.iter().zip(rounded).enumerate() {
                let facts = match bytes {
                    Some(cpu) => Facts::rounded(centre, (raise(cpu) - 1, raise(cpu)), out),
                    None => Facts::exact(&Row::from_dense(centre)),
                };
                (group.squared_norms[place], group.steps[place]) = (facts.squared_norm, facts.step);
                group.largest_norm = group.largest_norm.max(facts.squared_norm);
                group.largest_error = group.largest_error.max(facts.error);
            }
            group
        };
        let described = groups.iter().zip(rounded.chunks_mut(LINE)).map(describe).collect();
        let vectors: Vec<&[f32]> = match bytes {
            Some(_) => rounded.iter().map(Vec::as_slice).collect(),
            // An empty place repeats a centre.
            None => {
                groups.iter().flat_map(|group| group.iter().copied().cycle().take(LINE)).collect()
            }
        };
        Self { bytes, panels: Panels::new(&vectors), groups: described }
    }

    /// Multiplies the `chosen` rows with `groups`, for [`Self::estimates`].
    pub fn multiply(
        &self,
        rows: &Screened,
        chosen: &[usize],
        groups: Range<usize>,
        out: &mut Aligned,
    ) {
        let operands: Vec<_> = chosen.iter().map(|&i| *rows.operand(i).0).collect();
        match self.bytes {
            Some(cpu) => cpu.multiply(&operands, &self.panels, groups, out),
            None => multiply(&operands, &self.panels, groups, out),
        }
    }

    /// Row `i`'s squared distances to the centres of a group, from its products with them.
    #[inline(always)]
    pub fn estimates(&self, rows: &Screened, i: usize, group: usize, products: &Line) -> Line {
        let (row, group, mut line) = (rows.operand(i).1, &self.groups[group], *products);
        if let Some(cpu) = self.bytes {
            for product in &mut line.0 {
                *product = (product.to_bits() as i32 - i32::from(raise(cpu)) * row.sum) as f32;
            }
        }
        for c in 0..LINE {
            line.0[c] = row.squared_norm + group.squared_norms[c]
                - line.0[c] * group.steps[c] * (2.0 * row.step);
        }
        line
    }

    #[inline(always)]
    pub fn doubt(&self, rows: &Screened, i: usize, group: usize) -> Doubt {
        let ((operand, row), group) = (rows.operand(i), &self.groups[group]);
        let roundings = (operand.dense.len() + operand.values.len() + 32) as f32 * f32::EPSILON;
        Doubt {
            squared: roundings * (row.squared_norm + group.largest_norm),
            plain: row.error + group.largest_error,
        }
    }
}
