//! A fitted linear model, and its predictions for a batch of variants.

use std::fmt;

use super::tile::{Lanes, Layout, Tile};
use crate::block::Block;

/// One or more linear functions of the features.
#[derive(Clone, Debug, PartialEq)]
pub struct Linear {
    /// How many columns each feature had in training.
    pub widths: Vec<usize>,
    /// For each output, a weight per column and then the intercept.
    pub weights: Vec<f64>,
    pub converged: bool,
}

/// Why rows give no model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unfit {
    NoRows,
    OneClass,
    Overflow,
    ComponentsTooLarge { asked: usize, columns: usize },
    TooManyComponents { asked: usize, rows: usize, columns: usize },
}

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NoRows => write!(f, "there is no training row with a weight above zero"),
            Self::OneClass => write!(f, "all the training rows are of one class"),
            Self::Overflow => write!(f, "the values are so large that their squares overflow"),
            Self::ComponentsTooLarge { asked, columns } => write!(
                f,
                "{asked} components of {columns} columns do not fit in memory; ask for fewer"
            ),
            Self::TooManyComponents { asked, rows, columns } => write!(
                f,
                "n_components is {asked}, but {rows} training rows of {columns} columns have only {}",
                rows.min(columns)
            ),
        }
    }
}

impl std::error::Error for Unfit {}

impl Linear {
    pub(crate) fn new(widths: &[usize], weights: Vec<f64>, converged: bool) -> Result<Self, Unfit> {
        let finite = weights.iter().all(|weight| weight.is_finite());
        finite.then(|| Self { widths: widths.to_vec(), weights, converged }).ok_or(Unfit::Overflow)
    }

    /// Each output's weights and intercept.
    pub fn lanes(&self) -> std::slice::ChunksExact<'_, f64> {
        self.weights.chunks_exact(self.widths.iter().sum::<usize>() + 1)
    }
}

/// Linear functions of the same features, evaluated together.
pub struct Predictor {
    layout: Layout,
    lanes: Lanes,
    centres: Vec<f64>,
}

impl Predictor {
    /// For blocks whose features are of the same kinds as those of `like`.
    pub fn new(like: &Block, widths: &[usize], lanes: &[&[f64]]) -> Self {
        let layout = Layout::new(like, widths);
        Self { lanes: Lanes::pack(&layout, lanes), centres: vec![0.0; layout.width()], layout }
    }

    /// Each lane's value for each row.
    pub fn by_lane(&self, block: &Block) -> Vec<Vec<f64>> {
        let mut lanes: Vec<_> =
            (0..self.lanes.count).map(|_| Vec::with_capacity(block.rows)).collect();
        self.each_tile(block, |tile| {
            for (lane, values) in lanes.iter_mut().enumerate() {
                values.extend_from_slice(tile.margins.column(lane, tile.rows));
            }
        });
        lanes
    }

    /// Each row's value in each lane, row after row.
    pub fn by_row(&self, block: &Block) -> Vec<f64> {
        let count = self.lanes.count;
        let mut values = Vec::with_capacity(block.rows * count);
        self.each_tile(block, |tile| {
            let first = values.len();
            values.resize(first + tile.rows * count, 0.0);
            tile.margins.transpose(count, tile.rows, &mut values[first..], count);
        });
        values
    }

    fn each_tile(&self, block: &Block, mut visit: impl FnMut(&Tile)) {
        let step = self.layout.tile_rows();
        let mut tile = Tile::new(&self.layout, step.min(block.rows), self.lanes.count);
        for start in (0..block.rows).step_by(step) {
            tile.load(block, start..block.rows.min(start + step), &self.centres);
            tile.multiply(&self.lanes);
            visit(&tile);
        }
    }
}
