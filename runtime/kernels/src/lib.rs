//! The numerics of sheaf, over plain slices.
//!
//! A kernel takes a batch of variants, and one variant is a batch of one. A variant's result is the
//! same bytes whatever the rest of the batch and however many threads the rayon pool has.

pub mod block;
mod descent;
pub mod design;
pub mod features;
pub mod gram;
pub mod lasso;
pub mod layout;
pub mod logistic;
pub mod matrix;
pub mod metrics;
pub mod pca;
pub mod predictor;
pub mod product;
pub mod random;
pub mod ridge;
pub mod simd;
pub mod transpose;
