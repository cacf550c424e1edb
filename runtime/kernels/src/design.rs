//! A training set as the matrix of a linear model, in f64, read in place from its blocks.
//!
//! Dense columns are centred as they load, so a feature near 1e9 is as well conditioned as any
//! other. Sparse columns are left as they are.

pub(crate) mod columns;
mod compact;
mod model;
pub(crate) mod panel;
pub(crate) mod sample;
pub(crate) mod tile;

use std::ops::Range;

use rayon::prelude::*;

pub use compact::Compaction;
pub use model::{Linear, Predictor, Unfit};
use panel::Panel;
pub use tile::widths;
use tile::{Lanes, Layout, Tile};

use crate::block::{Block, Values};
use crate::vector::{add_scaled, dot, sum_pairs};
use crate::vectorized;

pub struct Design<'a> {
    pub(crate) blocks: &'a [Block<'a>],
    /// A weight per row.
    pub(crate) weights: Vec<f64>,
    pub(crate) total_weight: f64,
    pub(crate) layout: Layout,
    /// What is subtracted from each column: a dense one's mean, or zero.
    pub(crate) centres: Vec<f64>,
    /// How many numbers the rows hold.
    pub(crate) entries: usize,
    spans: Vec<Span>,
}

/// The rows of one tile: their block, their range in it, and the first one's number among all.
struct Span {
    block: usize,
    rows: Range<usize>,
    first: usize,
}

/// Each column's weighted mean, and its weighted sum of squares about zero, as it loads.
pub(crate) struct Spread {
    pub means: Vec<f64>,
    pub squares: Vec<f64>,
    pub weight: f64,
}

impl Spread {
    /// The sums of squares about the means. What is only rounding counts as zero.
    pub fn centred_squares(&self) -> Vec<f64> {
        let centred = |(mean, squares): (&f64, &f64)| match squares - self.weight * mean * mean {
            rest if rest > 1e-13 * squares => rest,
            _ => 0.0,
        };
        self.means.iter().zip(&self.squares).map(centred).collect()
    }
}

impl<'a> Design<'a> {
    /// `weights` has a number per row of all the blocks.
    pub fn new(blocks: &'a [Block<'a>], weights: Option<Vec<f64>>) -> Result<Self, Unfit> {
        let rows = blocks.iter().map(|block| block.rows).sum();
        let weights = weights.unwrap_or_else(|| vec![1.0; rows]);
        let counted = weights.iter().position(|&weight| weight > 0.0).ok_or(Unfit::NoRows)?;
        let widest =
            |a: Vec<usize>, b: Vec<usize>| a.iter().zip(b).map(|(a, b)| b.max(*a)).collect();
        let widths = blocks.iter().map(widths).reduce(widest).unwrap_or_default();
        let layout = Layout::new(&blocks[0], &widths);
        let centres = vec![0.0; layout.width()];
        let mut design = Self::centred(blocks, weights, layout, centres);

        // Measured from one of its own values, a constant column centres to exactly zero.
        let span = &design.spans[design.spans.partition_point(|span| span.first <= counted) - 1];
        let row = span.rows.start + counted - span.first;
        let mut tile = Tile::new(&design.layout, 1, 0);
        tile.load(&blocks[span.block], row..row + 1, &design.centres);
        let places = design.layout.dense.split_last().map_or(&[][..], |(_, places)| places);
        for (j, &place) in places.iter().enumerate() {
            design.centres[place] = tile.dense.column(j, 1)[0];
        }
        let means = design.spread(&design.weights)?.means;
        places.iter().for_each(|&place| design.centres[place] += means[place]);
        Ok(design)
    }

    pub(crate) fn centred(
        blocks: &'a [Block<'a>],
        weights: Vec<f64>,
        layout: Layout,
        centres: Vec<f64>,
    ) -> Self {
        let (mut spans, mut first, mut entries) = (Vec::new(), 0, 0);
        for (index, block) in blocks.iter().enumerate() {
            for start in (0..block.rows).step_by(layout.tile_rows()) {
                let rows = start..block.rows.min(start + layout.tile_rows());
                spans.push(Span { block: index, rows, first: first + start });
            }
            first += block.rows;
            for feature in &block.features {
                entries += match feature.values {
                    Values::Dense { width, .. } => block.rows * width,
                    Values::Sparse { offsets, .. } => (offsets[block.rows] - offsets[0]) as usize,
                };
            }
        }
        let total_weight = weights.iter().sum();
        Self { blocks, weights, total_weight, layout, centres, entries, spans }
    }

    pub fn rows(&self) -> usize {
        self.weights.len()
    }

    pub fn width(&self) -> usize {
        self.layout.width()
    }

    /// How many lanes are worth fusing: more would crowd the cache, or the memory.
    pub(crate) fn lanes_per_pass(&self) -> usize {
        ((1 << 21) / (self.width() + 1)).clamp(4, 64)
    }

    /// Visits the tiles in order, each with the number of its first row.
    pub(crate) fn each_tile(&self, mut visit: impl FnMut(&Tile, usize)) {
        self.walk(&self.spans, 0, |tile, rows| visit(tile, rows.start));
    }

    fn walk(&self, spans: &[Span], lanes: usize, mut visit: impl FnMut(&mut Tile, Range<usize>)) {
        let mut tile = Tile::new(&self.layout, self.layout.tile_rows().min(self.rows()), lanes);
        for Span { block, rows, first } in spans {
            tile.load(&self.blocks[*block], rows.clone(), &self.centres);
            visit(&mut tile, *first..first + rows.len());
        }
    }

    /// Folds the tiles into a state per piece of the rows. The pieces run in parallel; there are
    /// few enough that a state as wide as the columns costs less than its piece.
    pub(crate) fn fold<S: Send>(
        &self,
        lanes: usize,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &mut Tile, Range<usize>) + Sync,
    ) -> Vec<S> {
        let pieces = (self.entries / (64 * self.width()).max(1 << 15)).clamp(2, 32);
        let piece = |spans: &[Span]| {
            let mut state = start();
            self.walk(spans, lanes, |tile, rows| visit(&mut state, tile, rows));
            state
        };
        self.spans.par_chunks(self.spans.len().div_ceil(pieces).max(1)).map(piece).collect()
    }

    /// One pass for a batch of lanes. `respond` turns some rows' margins into multipliers, and may
    /// add to a total per lane. `sums` get the multiplied rows' sums; the totals are returned.
    pub(crate) fn pass(
        &self,
        lanes: &[&[f64]],
        sums: &mut [&mut [f64]],
        respond: impl Fn(Range<usize>, &mut Panel, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        let lanes = Lanes::pack(&self.layout, lanes);
        let start = || (Lanes::zeros(&self.layout, lanes.count), vec![0.0; lanes.count]);
        let pieces = self.fold(lanes.count, start, |(sums, totals), tile, rows| {
            tile.multiply(&lanes);
            respond(rows, &mut tile.margins, totals);
            tile.accumulate(sums);
        });
        let merged = pieces.into_iter().reduce(|mut all, piece| {
            all.0.add(&piece.0);
            add_scaled(&mut all.1, 1.0, &piece.1);
            all
        });
        let (packed, totals) = merged.unwrap_or_else(start);
        packed.unpack(&self.layout, sums);
        totals
    }

    /// A number per lane and row: its margin.
    pub(crate) fn margins(&self, lanes: &[&[f64]]) -> Vec<Vec<f64>> {
        let lanes = Lanes::pack(&self.layout, lanes);
        let start = || vec![Vec::new(); lanes.count];
        let pieces = self.fold(lanes.count, start, |margins, tile, rows| {
            tile.multiply(&lanes);
            for (lane, margins) in margins.iter_mut().enumerate() {
                margins.extend_from_slice(tile.margins.column(lane, rows.len()));
            }
        });
        let lane = |lane: usize| pieces.iter().map(|piece| &piece[lane][..]).collect::<Vec<_>>();
        (0..lanes.count).map(|l| lane(l).concat()).collect()
    }

    pub(crate) fn spread(&self, weights: &[f64]) -> Result<Spread, Unfit> {
        let (dense, width) = (self.layout.dense.len(), self.width());
        let start = || vec![[0.0; 2]; width + 1];
        let pieces = self.fold(0, start, |sums, tile, rows| {
            let weights = &weights[rows];
            vectorized!(for (j, [sum, squares]) in sums[..dense].iter_mut().enumerate() {
                let column = tile.dense.column(j, weights.len());
                *sum += sum_pairs(column, weights, |x, weight| x * weight);
                *squares += sum_pairs(column, weights, |x, weight| x * weight * x);
            });
            for entry in &tile.entries {
                let weighted = entry.value * weights[entry.row as usize];
                let [sum, squares] = &mut sums[dense + entry.column as usize];
                (*sum, *squares) = (*sum + weighted, *squares + weighted * entry.value);
            }
        });
        let (mut means, mut squares) = (vec![0.0; width + 1], vec![0.0; width + 1]);
        for piece in pieces {
            let places = self.layout.dense.iter().copied().chain(self.layout.sparse_places());
            for (place, sums) in places.zip(piece) {
                means[place] += sums[0];
                squares[place] += sums[1];
            }
        }
        let weight = means[width].max(f64::MIN_POSITIVE);
        means.truncate(width);
        means.iter_mut().for_each(|sum| *sum /= weight);
        let finite = squares.iter().all(|sum| sum.is_finite());
        finite.then_some(Spread { means, squares, weight }).ok_or(Unfit::Overflow)
    }

    /// The products of the centred Gram matrix with `vectors`, without forming it.
    pub(crate) fn gram_times(&self, means: &[f64], vectors: &[&[f64]]) -> Vec<Vec<f64>> {
        let lane = |vector: &&[f64]| [vector, &[-dot(means, vector)][..]].concat();
        let lanes: Vec<_> = vectors.iter().map(lane).collect();
        let mut products = vec![vec![0.0; self.width() + 1]; lanes.len()];
        let mut sums: Vec<_> = products.iter_mut().map(Vec::as_mut_slice).collect();
        let lanes: Vec<_> = lanes.iter().map(Vec::as_slice).collect();
        self.pass(&lanes, &mut sums, |rows, margins, totals| {
            for lane in 0..totals.len() {
                let margins = margins.column_mut(lane, rows.len()).iter_mut();
                margins.zip(&self.weights[rows.clone()]).for_each(|(x, weight)| *x *= weight);
            }
        });
        for product in &mut products {
            let total = product.pop().unwrap_or_default();
            add_scaled(product, -total, means);
        }
        products
    }

    /// The weighted mean of `target`, and `target` less that mean.
    pub(crate) fn centre(&self, target: &[f64]) -> (f64, Vec<f64>) {
        let offset = sum_pairs(target, &self.weights, |y, weight| (y - target[0]) * weight);
        let mean = target[0] + offset / self.total_weight;
        (mean, target.iter().map(|y| y - mean).collect())
    }

    /// The model whose lanes are `weights`, which apply to the columns as they load.
    pub(crate) fn model(&self, mut weights: Vec<f64>, converged: bool) -> Result<Linear, Unfit> {
        for lane in weights.chunks_exact_mut(self.width() + 1) {
            lane[self.width()] -= dot(&self.centres, lane);
        }
        Linear::new(&self.layout.widths, weights, converged)
    }
}
