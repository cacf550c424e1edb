//! Decision trees, random forests and gradient boosting.
//!
//! The training rows are turned into [`Bins`] once, and any number of fits read them. Every fit
//! gives a [`Model`]. A model holds the smaller ones inside it: [`Model::cut`] takes one out, and
//! [`Model::predict`] serves many in one traversal.

mod bins;
pub mod boost;
pub mod cart;
mod input;
mod model;
mod partition;
mod predict;

pub use bins::Bins;
pub use model::{Cut, Link, Model};

/// What is to be predicted, for each training row.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// Every label is below `classes`. A class may have no rows.
    Classes {
        labels: &'a [u32],
        classes: usize,
    },
    Numbers(&'a [f64]),
}

/// The rows that a fit learns from.
#[derive(Clone, Copy, Debug)]
pub struct Training<'a> {
    pub bins: &'a Bins,
    pub target: Target<'a>,
    /// None is negative, and at least one is positive.
    pub weights: Option<&'a [f64]>,
}

impl Training<'_> {
    fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    fn total_weight(&self) -> f64 {
        self.weights.map_or(self.bins.rows as f64, |weights| weights.iter().sum())
    }
}

/// Row numbers, features and sums of rounded gradients are held in 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TooLarge {
    Rows,
    Features,
}

impl std::fmt::Display for TooLarge {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Rows => "trees take at most 2^30 training rows",
            Self::Features => "trees take fewer than 2^32 features",
        })
    }
}

impl std::error::Error for TooLarge {}
