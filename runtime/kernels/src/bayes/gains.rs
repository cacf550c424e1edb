//! The inner loops of naive Bayes over counts, with a lane for each smoothing.
//!
//! Gains are worked out for each block, for the keys that it holds, so no variant keeps a table the
//! size of the model. A key that many classes have met gets a full row of gains, which is added
//! with whole vectors; any other gets a gain for each of its cells.

use super::counts::{Kind, Model, Smoothed};
use super::real::Real;
use crate::entries::{Entries, Ranks, SCRATCH_SLACK};
use crate::simd::{Aligned, LINE, load_ahead, set_bits};

/// Full rows are added this many numbers at a time, in registers.
const STRIP: usize = 64;

/// Where a key's gains are.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    /// The number of cells, or one of the marks below.
    len: u32,
}

impl Span {
    /// `start` counts full rows.
    const FULL: u32 = u32::MAX;
    /// The key lies past its feature's width, so the model does not have it.
    const OUTSIDE: u32 = u32::MAX - 1;
}

struct Gains<F, const W: usize> {
    /// One for each of the block's entries.
    spans: Vec<Span>,
    /// Rows of `stride` numbers. A strip may run past a row's end, so there is room for one after
    /// the last.
    full: Aligned<F>,
    stride: usize,
    cells: Vec<[F; W]>,
    classes: Vec<u32>,
}

impl<F: Real, const W: usize> Gains<F, W> {
    #[inline(always)]
    fn new(model: &Model, alphas: [f64; W], entries: &Entries) -> Self {
        let table = model.table;
        let ranks = Ranks::new(&[&entries.keys], SCRATCH_SLACK);
        let mut used = vec![0_u64; ranks.len.div_ceil(64)];
        for place in entries.keys.iter().map(|&key| ranks.place(key)) {
            used[place / 64] |= 1 << (place % 64);
        }

        // Keys are taken in rising order, which is the table's. Whether a key gets a full row
        // depends on the model alone, and so does the order of a row's additions.
        let (mut keys, mut before) = (Vec::new(), Vec::with_capacity(used.len()));
        let (mut rows, mut len) = (0, 0);
        for (word, bits) in used.iter().copied().enumerate() {
            before.push(keys.len());
            for bit in set_bits(bits) {
                let key = ranks.key(word * 64 + bit);
                let count = table.span(key).len() as u32;
                let span = if count == 0 && !table.space.holds(key) {
                    Span { start: 0, len: Span::OUTSIDE }
                } else if count > 1 && 3 * count as usize > table.weights.len() {
                    rows += 1;
                    Span { start: rows - 1, len: Span::FULL }
                } else {
                    len += count;
                    Span { start: len - count, len: count }
                };
                keys.push((key, span));
            }
        }
        let mut spans = vec![Span::default(); entries.keys.len()];
        for (span, &key) in spans.iter_mut().zip(&*entries.keys) {
            let place = ranks.place(key);
            let earlier = used[place / 64] & ((1 << (place % 64)) - 1);
            *span = keys[before[place / 64] + earlier.count_ones() as usize].1;
        }

        let stride = (table.weights.len() * W).next_multiple_of(LINE);
        let full = Aligned::filled(F::from_f64(1.0), rows as usize * stride + STRIP);
        let (cells, classes) = (Vec::with_capacity(len as usize), Vec::with_capacity(len as usize));
        let mut gains = Self { spans, full, stride, cells, classes };
        match model.kind {
            Kind::Multinomial => gains.fill(model, &keys, alphas, |sum, _, _| (sum, 0.0, 0.0)),
            Kind::Complement => gains.fill(model, &keys, alphas, |sum, all, _| (0.0, sum, all)),
            Kind::Bernoulli => gains.fill(model, &keys, alphas, |sum, _, rows| (sum, sum, rows)),
        }
        for numbers in [&mut gains.full[..], gains.cells.as_flattened_mut()] {
            for number in numbers {
                *number = number.log();
            }
        }
        gains
    }

    /// Writes the ratios whose logarithms are the gains. From a cell, its key's sum over all classes
    /// and its class's weight, `terms` gives `(a, b, c)` for
    /// `(1 + a / alpha) * (1 + b / (c - b + alpha))`.
    #[inline(always)]
    fn fill(
        &mut self,
        Model { table, kind }: &Model,
        keys: &[(u32, Span)],
        alphas: [f64; W],
        terms: impl Fn(f64, f64, f64) -> (f64, f64, f64),
    ) {
        let inverses = alphas.map(f64::recip);
        for (at, &(key, span)) in keys.iter().enumerate() {
            let coming = keys.get(at + 8).map_or(0, |(key, _)| table.span(*key).start);
            load_ahead(&table.cells, coming);
            load_ahead(&table.classes, coming);
            let (classes, sums) = (&table.classes[table.span(key)], &table.cells[table.span(key)]);
            let all = if *kind == Kind::Complement { sums.iter().sum() } else { 0.0 };
            for (&class, &sum) in classes.iter().zip(sums) {
                let (a, b, c) = terms(sum, all, table.weights[class as usize]);
                let mut ratios = [F::default(); W];
                for lane in 0..W {
                    let second = match b == 0.0 {
                        true => 1.0,
                        false => 1.0 + b / ((c - b).max(0.0) + alphas[lane]),
                    };
                    ratios[lane] = F::from_f64((1.0 + a * inverses[lane]) * second);
                }
                if span.len == Span::FULL {
                    let at = span.start as usize * self.stride + class as usize * W;
                    self.full[at..at + W].copy_from_slice(&ratios);
                } else {
                    self.cells.push(ratios);
                    self.classes.push(class);
                }
            }
        }
    }
}

/// Calls `visit` with each row's number, each class's score in each lane, and the sum of the row's
/// absolute values. Spare lanes repeat the last smoothing.
#[inline(always)]
pub(super) fn for_each_row<F: Real, const W: usize>(
    model: &Model,
    lanes: &[&Smoothed],
    entries: &Entries,
    mut visit: impl FnMut(usize, &[[F; W]], f64),
) {
    let lanes: [&Smoothed; W] = std::array::from_fn(|lane| lanes[lane.min(lanes.len() - 1)]);
    let gains = Gains::<F, W>::new(model, lanes.map(|lane| lane.alpha), entries);
    let classes = model.table.weights.len();
    let strips = (classes * W).div_ceil(STRIP);
    let mut scores = vec![[F::default(); STRIP]; strips];
    let (mut bias, mut slope) = (scores.clone(), scores.clone());
    for at in 0..classes * W {
        bias.as_flattened_mut()[at] = F::from_f64(lanes[at % W].bias[at / W]);
        slope.as_flattened_mut()[at] = F::from_f64(lanes[at % W].slope[at / W]);
    }
    let longest = (0..entries.rows()).map(|row| entries.span(row).len()).max().unwrap_or(0);
    let mut full = vec![(0, F::default()); longest];
    let mut partial = vec![(Span::default(), F::default()); longest];
    let is_binary = model.kind == Kind::Bernoulli;

    for row in 0..entries.rows() {
        let (mut fulls, mut partials, mut sum, mut mass) = (0, 0, 0.0, 0.0);
        for (&span, &x) in
            gains.spans[entries.span(row)].iter().zip(&entries.values[entries.span(row)])
        {
            if span.len == Span::OUTSIDE {
                continue;
            }
            let x = if is_binary { f64::from(u8::from(x > 0.0)) } else { x };
            (sum, mass) = (sum + x, mass + x.abs());
            full[fulls] = (span.start as usize * gains.stride, F::from_f64(x));
            partial[partials] = (span, F::from_f64(x));
            fulls += usize::from(span.len == Span::FULL);
            partials += usize::from((span.len != Span::FULL) & (span.len != 0));
        }
        for (span, _) in &partial[..partials] {
            load_ahead(&gains.cells[span.start as usize], 0);
            load_ahead(&gains.classes, span.start as usize);
        }

        let sum = F::from_f64(sum);
        for (strip, out) in scores.iter_mut().enumerate() {
            let mut sums = bias[strip];
            add_scaled(&mut sums, &slope[strip], sum);
            for &(start, x) in &full[..fulls] {
                if let Some(gains) = gains.full[start + strip * STRIP..].first_chunk() {
                    add_scaled(&mut sums, gains, x);
                }
            }
            *out = sums;
        }

        let scores = &mut scores.as_flattened_mut().as_chunks_mut::<W>().0[..classes];
        for &(span, x) in &partial[..partials] {
            let cells = span.start as usize..(span.start + span.len) as usize;
            for (&class, gains) in gains.classes[cells.clone()].iter().zip(&gains.cells[cells]) {
                let (mut sums, gains) = (scores[class as usize], *gains);
                add_scaled(&mut sums, &gains, x);
                scores[class as usize] = sums;
            }
        }
        visit(row, scores, mass);
    }
}

#[inline(always)]
fn add_scaled<F: Real, const N: usize>(sums: &mut [F; N], terms: &[F; N], factor: F) {
    for at in 0..N {
        sums[at] = sums[at] + terms[at] * factor;
    }
}
