//! A small weighted sample of a design's rows that stands in for all of them.
//!
//! A row is kept with a chance that follows its share of each column's sum of squares and of its
//! class, and is weighted by the inverse of that chance. So every column and class is seen in about
//! the same number of rows, and rare categories, rare classes and outliers are kept whole.

use super::Design;
use crate::block::{Block, Feature, Number, Numbers, SparseRows, Values};
use crate::random::Random;
use crate::{vectorized, with_numbers};

const ROWS_PER_COLUMN: f64 = 64.0;
const BLOCK_ROWS: usize = 4096;

pub struct Sample {
    /// The rows that were kept, in order.
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
    /// A dense feature has only `values`.
    features: Vec<SparseRows>,
}

impl Sample {
    /// None if the sample would not be much smaller than the design.
    pub fn draw(design: &Design, labels: &[u32], class_weights: &[f64]) -> Option<Self> {
        let most = design.rows() / 4;
        // With few columns, rows are so cheap that a better sample costs nothing.
        let columns = (design.width() + class_weights.len()) as f64;
        let per_column = ROWS_PER_COLUMN.max(4096.0 / columns);
        if per_column * columns > most as f64 || design.entries > i32::MAX as usize {
            return None;
        }
        let squares = design.spread(&design.weights).ok()?.squares;
        let share = |j: usize| if squares[j] > 0.0 { squares[j].recip() } else { 0.0 };
        let dense: Vec<_> = design.layout.dense.iter().map(|&j| share(j)).collect();
        let sparse: Vec<_> = design.layout.sparse_places().map(share).collect();
        let pieces = design.fold(0, Vec::new, |kept, tile, rows| {
            let mut shares: Vec<_> =
                labels[rows.clone()].iter().map(|&c| class_weights[c as usize].recip()).collect();
            vectorized!(for (j, share) in dense.iter().enumerate() {
                for (sum, x) in shares.iter_mut().zip(tile.dense.column(j, rows.len())) {
                    *sum += x * x * share;
                }
            });
            for entry in &tile.entries {
                shares[entry.row as usize] += entry.value.powi(2) * sparse[entry.column as usize];
            }
            let mut random = Random::new(rows.start as u64);
            for (row, share) in rows.zip(shares) {
                let chance = per_column * share * design.weights[row];
                if random.fraction() < chance {
                    kept.push((row, design.weights[row] / chance.min(1.0)));
                }
            }
        });
        let (rows, weights): (Vec<_>, _) = pieces.into_iter().flatten().unzip();
        let features = (0..design.layout.widths.len()).map(|f| take(design, f, &rows)).collect();
        Some(Self { rows, weights, features })
    }

    pub fn blocks<'a>(&'a self, design: &Design<'a>) -> Vec<Block<'a>> {
        let block = |start: usize| {
            let end = self.rows.len().min(start + BLOCK_ROWS);
            let feature = |(like, taken): (&Feature<'a>, &'a SparseRows)| {
                let SparseRows { offsets, indices, values } = taken;
                let values = match like.values {
                    Values::Dense { width, .. } => {
                        let numbers = Numbers::F64(&values[start * width..end * width]);
                        Values::Dense { numbers, width }
                    }
                    Values::Sparse { .. } => {
                        Values::Sparse { offsets: &offsets[start..=end], indices, values }
                    }
                };
                Feature { values, affine: like.affine }
            };
            let features = design.blocks[0].features.iter().zip(&self.features).map(feature);
            Block { rows: end - start, features: features.collect() }
        };
        (0..self.rows.len()).step_by(BLOCK_ROWS).map(block).collect()
    }
}

fn take(design: &Design, feature: usize, mut rows: &[usize]) -> SparseRows {
    let mut taken = SparseRows::default();
    let mut first = 0;
    for block in design.blocks {
        let inside;
        (inside, rows) = rows.split_at(rows.partition_point(|&row| row < first + block.rows));
        for row in inside.iter().map(|row| row - first) {
            match block.features[feature].values {
                Values::Dense { numbers, width } => with_numbers!(numbers, from => {
                    taken.values.extend(from[row * width..][..width].iter().map(|x| x.widen()));
                }),
                Values::Sparse { offsets, indices, values } => {
                    for entry in offsets[row] as usize..offsets[row + 1] as usize {
                        taken.push(indices[entry], values[entry]);
                    }
                    taken.end_row();
                }
            }
        }
        first += block.rows;
    }
    taken
}
