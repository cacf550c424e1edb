//! Products of rows with many vectors at once.
//!
//! Each result is one chain of multiply-adds over the row's entries, in order. So its bits depend on
//! that row and that vector only, never on how many others there are or where it stands among them.

mod bytes;

use std::ops::Range;

use pulp::{Simd, WithSimd};

pub use self::bytes::ByteProducts;
use crate::matrix::Row;
use crate::simd::{Aligned, LINE, Line, dispatch};
use crate::transpose::transpose;

/// Vectors of one length, packed for [`multiply`]. A panel is [`LINE`] vectors side by side, with a
/// line per column.
#[derive(Clone, Debug, Default)]
pub struct Panels {
    depth: usize,
    count: usize,
    numbers: Aligned,
}

impl Panels {
    pub fn new(vectors: &[&[f32]]) -> Self {
        let mut panels = Self::default();
        panels.pack(vectors);
        panels
    }

    /// Replaces the contents, and keeps the memory. The last panel is filled up with zeros.
    pub fn pack(&mut self, vectors: &[&[f32]]) {
        self.depth = vectors.first().map_or(0, |vector| vector.len());
        self.count = vectors.len().div_ceil(LINE);
        let size = self.depth * LINE;
        self.numbers.grow(self.count * size);
        for (panel, vectors) in vectors.chunks(LINE).enumerate() {
            let out = &mut self.numbers[panel * size..][..size];
            if vectors.len() < LINE {
                out.fill(0.0);
            }
            transpose(vectors, out, LINE);
        }
    }

    /// The number of panels.
    pub fn count(&self) -> usize {
        self.count
    }

    /// A line per column.
    #[inline(always)]
    pub fn panel(&self, panel: usize) -> &[Line] {
        &self.numbers.lines()[panel * self.depth..][..self.depth]
    }
}

/// Multiplies `rows`, whose dense parts are equally long, with the vectors in the `chosen` panels.
/// Each row's results take `chosen.len()` lines of `out`, which grows to hold them.
pub fn multiply(rows: &[Row], panels: &Panels, chosen: Range<usize>, out: &mut Aligned) {
    if let Some(product) = Product::new(rows, panels, chosen, out) {
        dispatch(product);
    }
}

struct Product<'a> {
    rows: &'a [Row<'a>],
    panels: &'a Panels,
    chosen: Range<usize>,
    out: &'a mut [f32],
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.run(
            simd,
            #[inline(always)]
            |a, b, sum| simd.mul_add_e_f32s(a, b, sum),
        );
    }
}

impl<'a> Product<'a> {
    /// None if there are no rows.
    fn new(
        rows: &'a [Row],
        panels: &'a Panels,
        chosen: Range<usize>,
        out: &'a mut Aligned,
    ) -> Option<Self> {
        out.grow(rows.len() * chosen.len() * LINE);
        (!rows.is_empty()).then_some(Self { rows, panels, chosen, out })
    }

    #[inline(always)]
    fn run<S: Simd>(
        mut self,
        simd: S,
        mul_add: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy,
    ) {
        let vectors = self.chosen.len() * LINE / S::F32_LANES;
        let mut done = 0;
        while done < vectors {
            // The tiles fill the registers without spilling.
            done += match (S::REGISTER_COUNT >= 32, vectors - done) {
                (true, 4 | 7..) => self.strip::<S, 6, 4>(simd, done, mul_add),
                (true, 3 | 5 | 6) => self.strip::<S, 8, 3>(simd, done, mul_add),
                (true, 2) => self.strip::<S, 8, 2>(simd, done, mul_add),
                (false, 2..) => self.strip::<S, 6, 2>(simd, done, mul_add),
                _ => self.strip::<S, 8, 1>(simd, done, mul_add),
            };
        }
    }

    /// Every row's results in `V` SIMD vectors from the `first`, `R` rows at a time. Returns `V`.
    #[inline(always)]
    fn strip<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        first: usize,
        mul_add: impl Fn(S::f32s, S::f32s, S::f32s) -> S::f32s,
    ) -> usize {
        let per_line = LINE / S::F32_LANES;
        let depth = self.rows[0].dense.len();
        assert!(depth <= self.panels.depth);
        let mut right: [&[S::f32s]; V] = [&[]; V];
        for (v, right) in right.iter_mut().enumerate() {
            let panel = self.panels.panel(self.chosen.start + (first + v) / per_line);
            let vectors: &[S::f32s] = bytemuck::cast_slice(panel);
            *right = vectors.get((first + v) % per_line..).unwrap_or_default();
        }
        let stride = self.chosen.len() * per_line;
        let out: &mut [S::f32s] = bytemuck::cast_slice_mut(self.out);
        for (tile, rows) in self.rows.chunks(R).enumerate() {
            // A short tile repeats its last row.
            let mut left: [&[f32]; R] = [&[]; R];
            for (r, left) in left.iter_mut().enumerate() {
                *left = &rows[r.min(rows.len() - 1)].dense[..depth];
            }
            let mut sums = [[simd.splat_f32s(0.0); V]; R];
            for j in 0..depth {
                let mut b = [simd.splat_f32s(0.0); V];
                for v in 0..V {
                    // SAFETY: a panel has at least `depth` lines of `per_line` vectors, and
                    // `right[v]` starts within its first line.
                    b[v] = unsafe { *right[v].get_unchecked(j * per_line) };
                }
                for r in 0..R {
                    // SAFETY: `left[r]` is `depth` long.
                    let a = simd.splat_f32s(unsafe { *left[r].get_unchecked(j) });
                    for v in 0..V {
                        sums[r][v] = mul_add(a, b[v], sums[r][v]);
                    }
                }
            }
            for (r, sums) in sums.into_iter().enumerate() {
                if r < rows.len() {
                    out[(tile * R + r) * stride + first..][..V].copy_from_slice(&sums);
                }
            }
        }
        for (r, row) in self.rows.iter().enumerate().filter(|(_, row)| !row.values.is_empty()) {
            let out = &mut out[r * stride + first..][..V];
            let mut sums: [S::f32s; V] = std::array::from_fn(|v| out[v]);
            for (j, value) in row.entries() {
                let a = simd.splat_f32s(value);
                for v in 0..V {
                    sums[v] = mul_add(a, right[v][j * per_line], sums[v]);
                }
            }
            out.copy_from_slice(&sums);
        }
        V
    }
}
