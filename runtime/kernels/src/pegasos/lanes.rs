//! The steps of Pegasos for a group of lanes, a panel of rows at a time.
//!
//! One product gives every lane's margin on every row of the panel, and the rows' products with each
//! other. From those, each row's margins are corrected for the steps on the rows before it, so the
//! steps are truly sequential, though a lane's dense weights are written once per panel.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::Problem;
use crate::matrix::Row;
use crate::product::{Panels, multiply};
use crate::simd::{Aligned, LINE, dispatch};
use crate::transpose::transpose;
use crate::vectorized;

pub const PANEL: usize = 2 * LINE;

/// The rate is at most `RATE / (mean |x|^2 * sqrt(t))`.
const RATE: f64 = 100.0;
/// The intercept's rate is `INTERCEPT_RATE / sqrt(t)`. It has no penalty, so no `alpha` slows it.
const INTERCEPT_RATE: f64 = 2.0;

pub struct Lane {
    pub alpha: f64,
    pub class: usize,
}

/// The terms of the steps for [`LINE`] lanes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Terms {
    class: [f32; LINE],
    scale: [f32; LINE],
    rate: [f32; LINE],
    /// `rate / scale`
    stored_rate: [f32; LINE],
    intercept_rate: [f32; LINE],
    intercept: [f32; LINE],
}

pub struct Lanes<'a> {
    problem: Problem<'a>,
    lanes: Vec<Lane>,
    mean_norm: f64,
    mean_weight: f64,
    /// The rows seen.
    time: f64,
    /// A lane's weights are its scale times those stored, so that the penalty shrinks one number.
    scales: Vec<f64>,
    terms: Vec<Terms>,
    current: Weights,
    /// The weighted sum of the sampled iterates, and the sum of their weights.
    sum: Weights,
    intercept_sums: Vec<f64>,
    mass: f64,
    packed: Panels,
    products: Aligned,
    /// Row by row, each lane's product with the row, which its step then replaces.
    by_row: Aligned,
}

#[derive(Clone)]
struct Weights {
    /// Lane after lane, in whole lines.
    dense: Aligned,
    /// Column after column, in whole lines, so that an entry of a row meets all lanes at once.
    sparse: Aligned,
}

impl<'a> Lanes<'a> {
    pub fn new(problem: Problem<'a>, lanes: Vec<Lane>) -> Self {
        let (matrix, padded) = (problem.matrix, lanes.len().next_multiple_of(LINE));
        let mut terms =
            vec![Terms { intercept_rate: [1.0; LINE], ..Terms::default() }; padded / LINE];
        for (l, lane) in lanes.iter().enumerate() {
            terms[l / LINE].class[l % LINE] = lane.class as f32;
        }
        let current = Weights {
            dense: Aligned::zeros(lanes.len() * matrix.dense_width().next_multiple_of(LINE)),
            sparse: Aligned::zeros((matrix.width() - matrix.dense_width()) * padded),
        };
        let total: f64 = problem.norms.iter().map(|&norm| f64::from(norm)).sum();
        let weight = problem.row_weights.map_or(0.0, |weights| weights.iter().sum());
        Self {
            problem,
            mean_weight: if weight > 0.0 { weight / matrix.rows() as f64 } else { 1.0 },
            mean_norm: if total > 0.0 { total / matrix.rows() as f64 } else { 1.0 },
            time: 0.0,
            scales: vec![1.0; lanes.len()],
            terms,
            sum: current.clone(),
            current,
            intercept_sums: vec![0.0; lanes.len()],
            mass: 0.0,
            packed: Panels::default(),
            products: Aligned::default(),
            by_row: Aligned::zeros(PANEL * padded),
            lanes,
        }
    }

    fn padded(&self) -> usize {
        self.terms.len() * LINE
    }

    fn dense_stride(&self) -> usize {
        self.problem.matrix.dense_width().next_multiple_of(LINE)
    }

    /// A step on each of `rows`, which are at most a panel, and whose numbers are `chosen`.
    pub fn step(&mut self, chosen: &[usize], rows: &[Row]) {
        self.shrink(rows.len() as f64);
        let (width, padded) = (self.problem.matrix.dense_width(), self.padded());
        if width > 0 {
            // The last row is repeated to fill a short panel.
            let dense: [_; PANEL] = std::array::from_fn(|i| rows[i.min(rows.len() - 1)].dense);
            self.packed.pack(&dense);
            let weights = self.current.dense.chunks_exact(self.dense_stride()).map(|w| &w[..width]);
            let left: Vec<_> = dense.into_iter().chain(weights).map(Row::from_dense).collect();
            multiply(&left, &self.packed, 0..PANEL / LINE, &mut self.products);
            let by_lane: Vec<_> = self.products.chunks_exact(PANEL).skip(PANEL).collect();
            transpose(&by_lane, &mut self.by_row, padded);
        } else {
            self.by_row.fill(0.0);
        }
        dispatch(Steps { lanes: self, chosen, rows });
    }

    /// Sets the rates for the next `rows` steps, and applies the penalty's part of them.
    fn shrink(&mut self, rows: f64) {
        let first = self.time == 0.0;
        self.time += rows;
        let root = self.time.sqrt();
        let (least, intercept_rate) = (self.mean_norm * root / RATE, INTERCEPT_RATE / root);
        for (l, (lane, scale)) in self.lanes.iter().zip(&mut self.scales).enumerate() {
            let rate = 1.0 / (lane.alpha * self.time).max(least * self.mean_weight);
            if !first {
                *scale *= 1.0 - lane.alpha * rate * rows;
            }
            let (terms, l) = (&mut self.terms[l / LINE], l % LINE);
            terms.scale[l] = *scale as f32;
            terms.rate[l] = rate as f32;
            terms.stored_rate[l] = (rate / *scale) as f32;
            terms.intercept_rate[l] = (intercept_rate / self.mean_weight) as f32;
        }
    }

    pub fn add_to_average(&mut self) {
        let (mass, padded, stride) = (self.time * self.time, self.padded(), self.dense_stride());
        self.mass += mass;
        let mut factors: Vec<f32> = self.scales.iter().map(|scale| (mass * scale) as f32).collect();
        factors.resize(padded, 0.0);
        for (l, sum) in self.intercept_sums.iter_mut().enumerate() {
            *sum += mass * f64::from(self.terms[l / LINE].intercept[l % LINE]);
        }
        let (sum, current) = (&mut self.sum, &self.current);
        vectorized!({
            let lanes =
                sum.dense.chunks_mut(stride.max(1)).zip(current.dense.chunks(stride.max(1)));
            for ((sum, weights), factor) in lanes.zip(&factors) {
                sum.iter_mut().zip(weights).for_each(|(sum, w)| *sum += factor * w);
            }
            let columns = sum.sparse.lines_mut().iter_mut().zip(current.sparse.lines());
            for ((sum, w), factors) in columns.zip(factors.as_chunks::<LINE>().0.iter().cycle()) {
                sum.0 = std::array::from_fn(|l| sum.0[l] + factors[l] * w.0[l]);
            }
        });
    }

    /// Writes a lane's averaged weights, and returns its intercept.
    pub fn write_average(&self, lane: usize, out: &mut [f32]) -> f32 {
        let dense =
            &self.sum.dense[lane * self.dense_stride()..][..self.problem.matrix.dense_width()];
        let sparse = self.sum.sparse.iter().skip(lane).step_by(self.padded());
        for (out, &sum) in out.iter_mut().zip(dense.iter().chain(sparse)) {
            *out = (f64::from(sum) / self.mass) as f32;
        }
        (self.intercept_sums[lane] / self.mass) as f32
    }
}

struct Steps<'a, 'b> {
    lanes: &'a mut Lanes<'b>,
    chosen: &'a [usize],
    rows: &'a [Row<'a>],
}

impl WithSimd for Steps<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Steps { lanes, chosen, rows } = self;
        let (problem, padded, stride) = (lanes.problem, lanes.padded(), lanes.dense_stride());
        let (width, vectors) = (problem.matrix.dense_width(), padded / S::F32_LANES);
        let sparse: &mut [S::f32s] = cast_slice_mut(&mut lanes.current.sparse);
        let by_row: &mut [S::f32s] = cast_slice_mut(&mut lanes.by_row);
        // Looked up together, so that their cache misses overlap.
        let mut facts = [[0.0; 3]; PANEL];
        for (facts, &row) in facts.iter_mut().zip(chosen) {
            let weight = problem.row_weights.map_or(1.0, |weights| weights[row] as f32);
            *facts = [problem.labels[row] as f32, weight, problem.norms[row]];
        }
        for (i, row) in rows.iter().enumerate() {
            let (own, later) = by_row[i * vectors..rows.len() * vectors].split_at_mut(vectors);
            for (column, value) in row.entries() {
                add_scaled(simd, own, value, &sparse[(column - width) * vectors..][..vectors]);
            }
            take_step(simd, &mut lanes.terms, own, facts[i]);
            if !row.values.is_empty() && cast_slice::<_, f32>(own).iter().any(|&step| step != 0.0) {
                for (column, value) in row.entries() {
                    add_scaled(
                        simd,
                        &mut sparse[(column - width) * vectors..][..vectors],
                        value,
                        own,
                    );
                }
            }
            if width > 0 {
                let overlaps = &lanes.products[i * PANEL..][i + 1..PANEL];
                for (later, &overlap) in later.chunks_exact_mut(vectors).zip(overlaps) {
                    add_scaled(simd, later, overlap, own);
                }
            }
        }
        if width == 0 {
            return;
        }
        let mut moves = [(0.0, rows[0].dense); PANEL];
        for (lane, weights) in lanes.current.dense.chunks_exact_mut(stride).enumerate() {
            let mut count = 0;
            for (row, steps) in rows.iter().zip(lanes.by_row.chunks_exact(padded)) {
                moves[count % PANEL] = (steps[lane], row.dense);
                count += usize::from(steps[lane].to_bits() << 1 != 0);
            }
            if count > 0 {
                add_rows(simd, cast_slice_mut(weights), &moves[..count]);
            }
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut [S::f32s], factor: f32, terms: &[S::f32s]) {
    let factor = simd.splat_f32s(factor);
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum = simd.mul_add_e_f32s(factor, term, *sum);
    }
}

/// Replaces each lane's product with a row by the multiple of that row to add to its stored weights.
#[inline(always)]
fn take_step<S: Simd>(simd: S, terms: &mut [Terms], products: &mut [S::f32s], facts: [f32; 3]) {
    let (zero, one, minus) = (simd.splat_f32s(0.0), simd.splat_f32s(1.0), simd.splat_f32s(-1.0));
    let (label, weight, norm) =
        (simd.splat_f32s(facts[0]), simd.splat_f32s(facts[1]), simd.splat_f32s(facts[2]));
    for (terms, products) in terms.iter_mut().zip(products.chunks_exact_mut(LINE / S::F32_LANES)) {
        for (v, product) in products.iter_mut().enumerate() {
            let at = |line: &[f32; LINE]| S::as_simd_f32s(line).0[v];
            let is_own = simd.equal_f32s(at(&terms.class), label);
            let y = simd.select_f32s(is_own, one, minus);
            let (intercept, intercept_rate) = (at(&terms.intercept), at(&terms.intercept_rate));
            let score = simd.mul_add_e_f32s(at(&terms.scale), *product, intercept);
            let loss = simd.sub_f32s(one, simd.mul_f32s(y, score));
            let gain = simd.mul_add_e_f32s(at(&terms.rate), norm, intercept_rate);
            let size = simd.min_f32s(simd.max_f32s(simd.div_f32s(loss, gain), zero), weight);
            let step = simd.mul_f32s(y, size);
            *product = simd.mul_f32s(step, at(&terms.stored_rate));
            S::as_mut_simd_f32s(&mut terms.intercept).0[v] =
                simd.mul_add_e_f32s(step, intercept_rate, intercept);
        }
    }
}

/// Adds multiples of rows to `weights`, a stretch at a time that stays in registers.
#[inline(always)]
fn add_rows<S: Simd>(simd: S, weights: &mut [S::f32s], moves: &[(f32, &[f32])]) {
    const STRETCH: usize = 12;
    let whole = moves[0].1.len() / S::F32_LANES;
    let (stretches, _) = weights[..whole].as_chunks_mut::<STRETCH>();
    let done = stretches.len() * STRETCH;
    for (s, stretch) in stretches.iter_mut().enumerate() {
        let mut sums = *stretch;
        for &(factor, row) in moves {
            add_scaled(simd, &mut sums, factor, &S::as_simd_f32s(row).0[s * STRETCH..][..STRETCH]);
        }
        *stretch = sums;
    }
    for &(factor, row) in moves {
        let (vectors, rest) = S::as_simd_f32s(row);
        add_scaled(simd, &mut weights[done..whole], factor, &vectors[done..]);
        if !rest.is_empty() {
            add_scaled(simd, &mut weights[whole..=whole], factor, &[simd.partial_load_f32s(rest)]);
        }
    }
}
