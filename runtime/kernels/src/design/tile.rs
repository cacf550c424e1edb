//! A few rows of a block at a time, in f64, and their products with a batch of weight vectors.
//!
//! A **lane** is one weight vector: a weight per column, then an intercept.

use std::ops::Range;

use super::panel::{Combine, Dots, Panel};
use crate::block::{Block, Number, Numbers, Values};
use crate::simd::Aligned;
use crate::vector::add_scaled;
use crate::{vectorized, with_numbers};

/// Where a block's features lie among a model's columns.
#[derive(Clone, Debug)]
pub struct Layout {
    pub widths: Vec<usize>,
    /// The places of the dense columns. The last is the intercept's.
    pub dense: Vec<usize>,
    /// The places of each sparse feature.
    pub sparse: Vec<Range<usize>>,
}

impl Layout {
    pub fn new(block: &Block, widths: &[usize]) -> Self {
        let (mut dense, mut sparse, mut start) = (Vec::new(), Vec::new(), 0);
        for (feature, width) in block.features.iter().zip(widths) {
            match feature.values {
                Values::Dense { .. } => dense.extend(start..start + width),
                Values::Sparse { .. } => sparse.push(start..start + width),
            }
            start += width;
        }
        dense.push(start);
        Self { widths: widths.to_vec(), dense, sparse }
    }

    /// The number of columns, without the intercept.
    pub fn width(&self) -> usize {
        self.dense[self.dense.len() - 1]
    }

    pub fn sparse_places(&self) -> impl Iterator<Item = usize> {
        self.sparse.iter().cloned().flatten()
    }

    pub fn sparse_width(&self) -> usize {
        self.width() + 1 - self.dense.len()
    }

    /// As many rows as keep a tile in cache.
    pub fn tile_rows(&self) -> usize {
        if self.dense.len() <= 256 { 256 } else { 64 }
    }
}

/// How many columns each feature of `block` has, going by these rows alone.
pub fn widths(block: &Block) -> Vec<usize> {
    let width = |values| match values {
        Values::Dense { width, .. } => width,
        Values::Sparse { offsets, indices, .. } => {
            let used = &indices[offsets[0] as usize..offsets[block.rows] as usize];
            vectorized!(used.iter().copied().max()).map_or(0, |last| last as usize + 1)
        }
    };
    block.features.iter().map(|feature| width(feature.values)).collect()
}

/// Sets `to` to `convert` of place `j` of the rows from `first` on.
#[inline(always)]
pub fn load<T>(
    (numbers, width, j): (Numbers, usize, usize),
    first: usize,
    to: &mut [T],
    convert: impl Fn(f64) -> T,
) {
    with_numbers!(numbers, from => if width == 1 {
        for (to, x) in to.iter_mut().zip(&from[first..]) {
            *to = convert(x.widen());
        }
    } else {
        for (to, row) in to.iter_mut().zip(from[first * width..].chunks_exact(width)) {
            *to = convert(row[j].widen());
        }
    })
}

/// A batch of lanes, laid out for the products.
pub struct Lanes {
    pub count: usize,
    /// Lane after lane.
    dense: Vec<f64>,
    /// Column after column, `stride` apart, so that an entry meets all the lanes in one place.
    sparse: Aligned<f64>,
    stride: usize,
}

/// So many columns of every lane fit in cache while they are transposed.
const STRIP: usize = 256;

fn stride(lanes: usize) -> usize {
    if lanes == 1 { 1 } else { lanes.next_multiple_of(4) }
}

impl Lanes {
    pub fn zeros(layout: &Layout, count: usize) -> Self {
        let stride = stride(count);
        let (dense, sparse) = (count * layout.dense.len(), stride * layout.sparse_width());
        Self { count, dense: vec![0.0; dense], sparse: Aligned::zeros(sparse), stride }
    }

    pub fn pack(layout: &Layout, lanes: &[&[f64]]) -> Self {
        let mut packed = Self::zeros(layout, lanes.len());
        packed.dense.clear();
        for lane in lanes {
            packed.dense.extend(layout.dense.iter().map(|&place| lane[place]));
        }
        for (first, places) in strips(layout) {
            let strip = &mut packed.sparse[first * packed.stride..];
            for (l, lane) in lanes.iter().enumerate() {
                for (to, &x) in strip.chunks_exact_mut(packed.stride).zip(&lane[places.clone()]) {
                    to[l] = x;
                }
            }
        }
        packed
    }

    pub fn unpack(&self, layout: &Layout, lanes: &mut [&mut [f64]]) {
        for (lane, dense) in lanes.iter_mut().zip(self.dense.chunks_exact(layout.dense.len())) {
            layout.dense.iter().zip(dense).for_each(|(&place, &x)| lane[place] = x);
        }
        for (first, places) in strips(layout) {
            let strip = &self.sparse[first * self.stride..];
            for (l, lane) in lanes.iter_mut().enumerate() {
                let from = strip.chunks_exact(self.stride);
                lane[places.clone()].iter_mut().zip(from).for_each(|(to, from)| *to = from[l]);
            }
        }
    }

    pub fn add(&mut self, other: &Self) {
        add_scaled(&mut self.dense, 1.0, &other.dense);
        add_scaled(&mut self.sparse, 1.0, &other.sparse);
    }
}

/// Runs of sparse columns: the first one's number among the sparse columns, and their places.
fn strips(layout: &Layout) -> impl Iterator<Item = (usize, Range<usize>)> {
    let cut = |places: &Range<usize>| {
        let end = places.end;
        places.clone().step_by(STRIP).map(move |start| start..end.min(start + STRIP))
    };
    layout.sparse.iter().flat_map(cut).scan(0, |next, places| {
        *next += places.len();
        Some((*next - places.len(), places))
    })
}

/// A value of a sparse feature. `column` counts the sparse columns only.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

pub struct Tile<'a> {
    layout: &'a Layout,
    pub rows: usize,
    /// The dense columns, scaled and centred, and a last one of ones.
    pub dense: Panel,
    pub entries: Vec<Entry>,
    /// A number per lane and row: what `multiply` gives and `accumulate` takes.
    pub margins: Panel,
    by_row: Aligned<f64>,
}

impl<'a> Tile<'a> {
    /// A tile with room for `rows` rows.
    pub fn new(layout: &'a Layout, rows: usize, lanes: usize) -> Self {
        let (dense, margins) = (Panel::new(layout.dense.len(), rows), Panel::new(lanes, rows));
        let by_row =
            Aligned::zeros(if layout.sparse.is_empty() { 0 } else { rows * stride(lanes) });
        Self { layout, rows: 0, dense, entries: Vec::new(), margins, by_row }
    }

    /// `centres` has a number per column, and is subtracted from the dense ones.
    pub fn load(&mut self, block: &Block, rows: Range<usize>, centres: &[f64]) {
        self.rows = rows.len();
        self.entries.clear();
        let (mut dense, mut sparse) = (0, 0);
        vectorized!(for (feature, &width) in block.features.iter().zip(&self.layout.widths) {
            match feature.values {
                Values::Dense { numbers, .. } => {
                    for j in 0..width {
                        let (shift, factor) =
                            feature.affine.map_or((0.0, 1.0), |by| (by.shift[j], by.factor[j]));
                        let centre = centres[self.layout.dense[dense]];
                        let to = self.dense.resize(dense, rows.len());
                        load((numbers, width, j), rows.start, to, |x| {
                            (x - shift) * factor - centre
                        });
                        dense += 1;
                    }
                }
                Values::Sparse { offsets, indices, values } => {
                    let (offsets, first) = (&offsets[rows.start..=rows.end], self.entries.len());
                    append(&mut self.entries, offsets, (indices, values), sparse, width as u32);
                    if let Some(affine) = feature.affine {
                        for Entry { column, value, .. } in &mut self.entries[first..] {
                            *value = affine.sparse((*column - sparse) as usize, *value);
                        }
                    }
                    sparse += width as u32;
                }
            }
        });
        self.dense.resize(dense, rows.len()).fill(1.0);
    }

    /// Sets the margins to the rows' products with each lane.
    pub fn multiply(&mut self, lanes: &Lanes) {
        let (rows, stride) = (self.rows, lanes.stride);
        let (from, weights, to) = (&self.dense, &lanes.dense[..], &mut self.margins);
        Combine { from, weights, lanes: lanes.count, rows, to }.run();
        if self.entries.is_empty() {
            return;
        }
        self.by_row.fill(0.0);
        scatter(&self.entries, &lanes.sparse, &mut self.by_row, stride, |e| (e.column, e.row));
        for lane in 0..lanes.count {
            let sums = self.by_row.chunks_exact(stride);
            for (margin, sums) in self.margins.column_mut(lane, rows).iter_mut().zip(sums) {
                *margin += sums[lane];
            }
        }
    }

    /// Adds each row, times its margin in a lane, to that lane of `sums`.
    pub fn accumulate(&mut self, sums: &mut Lanes) {
        let (rows, columns) = (self.rows, self.layout.dense.len());
        let (left, right) = ((&self.dense, 0..columns), (&self.margins, 0..sums.count));
        let emit = |j: usize, lane: usize, sum: f64| sums.dense[lane * columns + j] += sum;
        Dots { left, right, rows, lower: false, emit }.run();
        if !self.entries.is_empty() {
            self.margins.transpose(sums.count, rows, &mut self.by_row, sums.stride);
            let ends = |entry: &Entry| (entry.row, entry.column);
            scatter(&self.entries, &self.by_row, &mut sums.sparse, sums.stride, ends);
        }
    }
}

/// Appends the entries of the rows that `offsets` bounds, leaving out those past `width`.
#[inline(always)]
pub fn append(
    entries: &mut Vec<Entry>,
    offsets: &[i32],
    (indices, values): (&[u32], &[f64]),
    first_column: u32,
    width: u32,
) {
    let used = offsets[0] as usize..offsets[offsets.len() - 1] as usize;
    let entry = |(row, (index, &value))| Entry { row, column: first_column + index, value };
    if one_per_row(offsets) && indices[used.clone()].iter().fold(0, |a, &b| a.max(b)) < width {
        let pairs = indices[used.clone()].iter().zip(&values[used]);
        return entries.extend((0..offsets.len() as u32).zip(pairs).map(entry));
    }
    for (row, ends) in (0..).zip(offsets.windows(2)) {
        let used = ends[0] as usize..ends[1] as usize;
        let pairs = indices[used.clone()].iter().zip(&values[used]);
        entries.extend(pairs.filter(|pair| *pair.0 < width).map(|pair| entry((row, pair))));
    }
}

/// Whether every row has exactly one entry, as encoded categories do.
#[inline(always)]
pub fn one_per_row(offsets: &[i32]) -> bool {
    offsets.iter().zip(&offsets[1..]).fold(true, |all, (start, end)| all & (end - start == 1))
}

/// For each entry, adds its value times a line of `from` to a line of `to`; `ends` says which.
/// A line has `stride` numbers: one, or a multiple of four.
pub fn scatter(
    entries: &[Entry],
    from: &[f64],
    to: &mut [f64],
    stride: usize,
    ends: impl Fn(&Entry) -> (u32, u32),
) {
    #[inline(always)]
    fn run<const N: usize>(
        entries: &[Entry],
        (from, to): (&[f64], &mut [f64]),
        runs: usize,
        ends: impl Fn(&Entry) -> (u32, u32),
    ) {
        let (from, to) = (from.as_chunks::<N>().0, to.as_chunks_mut::<N>().0);
        for entry in entries {
            let (source, target) = ends(entry);
            for run in 0..runs {
                let from = from[source as usize * runs + run];
                let to = &mut to[target as usize * runs + run];
                *to = std::array::from_fn(|k| to[k] + entry.value * from[k]);
            }
        }
    }
    vectorized!(match stride {
        1 => run::<1>(entries, (from, to), 1, ends),
        4 => run::<4>(entries, (from, to), 1, ends),
        8 => run::<8>(entries, (from, to), 1, ends),
        12 => run::<12>(entries, (from, to), 1, ends),
        16 => run::<16>(entries, (from, to), 1, ends),
        _ => run::<4>(entries, (from, to), stride / 4, ends),
    })
}
