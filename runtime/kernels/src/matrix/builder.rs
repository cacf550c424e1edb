//! Copies blocks, which are column by column, into a matrix's rows.

use super::{Dense, Matrix, Sparse};
use crate::block::{Block, Feature, Number, Numbers, Values};
use crate::layout::{Layout, Shape, distinct};
use crate::simd::LINE;
use crate::transpose::transpose;
use crate::{vectorized, with_numbers};

/// Collects blocks of one training set into a [`Matrix`].
#[derive(Debug)]
pub struct MatrixBuilder {
    rows: usize,
    expected_rows: usize,
    /// `None` until the first rows give it.
    centre: Option<Vec<f64>>,
    /// The width of each feature that is dense.
    widths: Vec<Option<usize>>,
    dense: Dense,
    /// One per sparse feature, with the feature's own indices.
    sparse: Vec<Sparse>,
}

impl MatrixBuilder {
    /// `expected_rows` only reserves memory.
    pub fn new(expected_rows: usize) -> Self {
        Self::with_centre(Vec::new(), expected_rows)
    }

    /// Also moves each dense column, in f64, so that it lies about zero: a feature near 1e9 then keeps
    /// its variance in f32. The centre is the first block's value nearest to that block's mean, so
    /// whole numbers stay whole.
    pub fn centred(expected_rows: usize) -> Self {
        Self { centre: None, ..Self::new(expected_rows) }
    }

    /// Subtracts a given centre, which may be empty, from the dense columns.
    pub fn with_centre(centre: Vec<f64>, expected_rows: usize) -> Self {
        let (centre, dense) = (Some(centre), Dense::Floats(Vec::new()));
        Self { rows: 0, expected_rows, centre, widths: Vec::new(), dense, sparse: Vec::new() }
    }

    pub fn push(&mut self, block: &Block) {
        if self.rows == 0 {
            self.begin(block);
        }
        let centre = self.centre.as_deref().unwrap_or_default();
        match &mut self.dense {
            Dense::Bytes { bytes, .. } => push_bytes(bytes, centre.len(), block),
            Dense::Floats(floats) => push_floats(floats, centre, block),
        }
        let mut parts = self.sparse.iter_mut();
        for feature in &block.features {
            let Values::Sparse { offsets, indices, values } = feature.values else { continue };
            let Some(part) = parts.next() else { break };
            let (start, held) = (offsets[0] as usize, part.values.len());
            let entries = start..offsets[block.rows] as usize;
            part.ends
                .extend(offsets[1..=block.rows].iter().map(|&end| held + end as usize - start));
            part.columns.extend_from_slice(&indices[entries.clone()]);
            let scaled = |at: usize| match feature.affine {
                Some(affine) => affine.sparse(indices[at] as usize, values[at]) as f32,
                None => values[at] as f32,
            };
            part.values.extend(entries.map(scaled));
        }
        self.rows += block.rows;
    }

    fn begin(&mut self, block: &Block) {
        let width_of = |feature: &Feature| match feature.values {
            Values::Dense { width, .. } => Some(width),
            Values::Sparse { .. } => None,
        };
        self.widths = block.features.iter().map(width_of).collect();
        self.sparse =
            self.widths.iter().filter(|w| w.is_none()).map(|_| Sparse::default()).collect();
        if block.rows == 0 {
            return;
        }
        let columns: Vec<_> = dense_columns(block).collect();
        let centre =
            self.centre.get_or_insert_with(|| columns.iter().map(Column::middle).collect());
        centre.resize(columns.len(), 0.0);
        let room = self.expected_rows * columns.len();
        let all_bytes = columns.iter().all(|column| matches!(column.numbers, Numbers::U8(_)));
        self.dense = if all_bytes && !columns.is_empty() {
            let line = |(column, centre): (&Column, &f64)| {
                (column.factor as f32, (-column.shift * column.factor - centre) as f32)
            };
            let (factor, offset) = columns.iter().zip(&*centre).map(line).unzip();
            Dense::Bytes { bytes: Vec::with_capacity(room), factor, offset }
        } else {
            Dense::Floats(Vec::with_capacity(room))
        };
    }

    pub fn finish(self) -> (Layout, Matrix) {
        let mut parts = self.sparse.iter();
        let shape = |width: &Option<usize>| match width {
            Some(width) => Shape::Dense(*width),
            None => Shape::Sparse(parts.next().map_or(Vec::new(), |part| distinct(&part.columns))),
        };
        let shapes = self.widths.iter().map(shape).collect();
        let layout = Layout::new(shapes, self.centre.clone().unwrap_or_default());
        let matrix = self.finish_in(&layout);
        (layout, matrix)
    }

    /// Finishes in a given layout, whose centre this builder was made with.
    pub fn finish_in(mut self, layout: &Layout) -> Matrix {
        let (mut sparse, mut unseen) = (Sparse::default(), Sparse::default());
        if let ([part], [places]) = (&mut self.sparse[..], &layout.places[..])
            && part.columns.iter().all(|&index| places.column(index).is_some())
        {
            // The usual training set: renumbered where it lies, so it is never held twice.
            part.columns.iter_mut().for_each(|index| *index = places.column(*index).unwrap_or(0));
            sparse = std::mem::take(part);
        } else if !self.sparse.is_empty() {
            for row in 0..self.rows {
                for (part, places) in self.sparse.iter().zip(&layout.places) {
                    let (indices, values) = part.row(row);
                    for (&index, &value) in indices.iter().zip(values) {
                        let column = places.column(index);
                        let into = if column.is_some() { &mut sparse } else { &mut unseen };
                        into.columns.push(column.unwrap_or(index));
                        into.values.push(value);
                    }
                }
                sparse.ends.push(sparse.values.len());
                unseen.ends.push(unseen.values.len());
            }
        }
        let (dense_width, width) = (layout.dense_width(), layout.width());
        Matrix { rows: self.rows, dense_width, width, dense: self.dense, sparse, unseen }
    }
}

/// One place of a dense feature.
struct Column<'a> {
    numbers: Numbers<'a>,
    place: usize,
    width: usize,
    shift: f64,
    factor: f64,
}

fn dense_columns<'a>(block: &Block<'a>) -> impl Iterator<Item = Column<'a>> {
    let places = |feature: &Feature<'a>| {
        let Values::Dense { numbers, width } = feature.values else { return None };
        let affine = feature.affine;
        Some((0..width).map(move |place| {
            let (shift, factor) = affine.map_or((0.0, 1.0), |a| (a.shift[place], a.factor[place]));
            Column { numbers, place, width, shift, factor }
        }))
    };
    block.features.iter().filter_map(places).flatten()
}

impl Column<'_> {
    /// Writes the scaled values of the rows from `first` on, less `centre`.
    #[inline(always)]
    fn narrow(&self, first: usize, centre: f64, out: &mut [f32]) {
        let scaled = |x: f64| ((x - self.shift) * self.factor - centre) as f32;
        with_numbers!(self.numbers, numbers => {
            let numbers = &numbers[first * self.width + self.place..];
            if self.width == 1 {
                out.iter_mut().zip(numbers).for_each(|(out, x)| *out = scaled(x.widen()));
            } else {
                let numbers = numbers.iter().step_by(self.width);
                out.iter_mut().zip(numbers).for_each(|(out, x)| *out = scaled(x.widen()));
            }
        })
    }

    /// The scaled value nearest to the mean, both among a few hundred evenly spaced rows.
    fn middle(&self) -> f64 {
        let sample: Vec<f64> = with_numbers!(self.numbers, numbers => {
            let step = (numbers.len() / self.width).div_ceil(256) * self.width;
            numbers[self.place..].iter().step_by(step).map(|x| x.widen()).collect()
        });
        let mean = sample.iter().sum::<f64>() / sample.len() as f64;
        let nearest =
            sample.into_iter().min_by(|a, b| (a - mean).abs().total_cmp(&(b - mean).abs()));
        (nearest.unwrap_or(0.0) - self.shift) * self.factor
    }
}

fn push_bytes(bytes: &mut Vec<u8>, stride: usize, block: &Block) {
    let start = bytes.len();
    bytes.resize(start + block.rows * stride, 0);
    let out = &mut bytes[start..];
    // Plain numbers wait in `run`, to be transposed together into the columns before `column`.
    let (mut run, mut column) = (Vec::new(), 0);
    for feature in block.features.iter().filter(|_| block.rows > 0) {
        let Values::Dense { numbers: Numbers::U8(numbers), width } = feature.values else {
            continue;
        };
        if width == 1 {
            run.push(&numbers[..block.rows]);
        } else if width > 1 {
            transpose(&run, &mut out[column - run.len()..], stride);
            run.clear();
            for (out, row) in out.chunks_exact_mut(stride).zip(numbers.chunks_exact(width)) {
                out[column..column + width].copy_from_slice(row);
            }
        }
        column += width;
    }
    if !run.is_empty() {
        transpose(&run, &mut out[column - run.len()..], stride);
    }
}

fn push_floats(floats: &mut Vec<f32>, centre: &[f64], block: &Block) {
    const STRIP: usize = 128;
    let columns: Vec<_> = dense_columns(block).collect();
    let stride = columns.len();
    let mut narrowed = [[0.0; STRIP]; LINE];
    for first in (0..block.rows).step_by(STRIP) {
        let (rows, start) = (STRIP.min(block.rows - first), floats.len());
        floats.resize(start + rows * stride, 0.0);
        for (g, (group, centre)) in columns.chunks(LINE).zip(centre.chunks(LINE)).enumerate() {
            vectorized!(
                for ((column, &centre), out) in group.iter().zip(centre).zip(&mut narrowed) {
                    column.narrow(first, centre, &mut out[..rows]);
                }
            );
            let strips = narrowed.each_ref().map(|strip| &strip[..rows]);
            transpose(&strips[..group.len()], &mut floats[start + g * LINE..], stride);
        }
    }
}
