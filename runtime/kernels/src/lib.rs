//! The numerics of sheaf, over plain slices.
//!
//! A kernel takes a batch of variants, and one variant is a batch of one. A variant's result is the
//! same bytes whatever the rest of the batch and however many threads the rayon pool has.
//!
//! Rows arrive as a [`block::Block`], column by column. Each family of kernels reads them in its
//! own form:
//!
//! | Form | Holds | Read by |
//! |---|---|---|
//! | [`gram::Gram`] | Means and cross-products | [`ridge`], [`lasso`], [`pca`], [`subset`] |
//! | [`design::Design`] | The blocks in place, a tile of f64 at a time | [`logistic`]; and [`ridge`], [`lasso`] and [`pca`] on wide rows |
//! | [`matrix::Matrix`] | A copy in f32, row after row | [`pegasos`], [`kmeans`], [`knn`], [`svc`], [`silhouette`] |
//! | [`entries::Entries`] | Each row's numbers that are not zero | [`tally`], [`bayes`], [`select`] |
//! | [`trees::Bins`] | Each value's bin | [`trees`] |

pub mod bayes;
pub mod block;
mod branch;
mod descent;
pub mod design;
pub mod distance;
pub mod entries;
pub mod features;
pub mod gram;
pub mod graphs;
pub mod kmeans;
pub mod knapsack;
pub mod knn;
pub mod lasso;
pub mod layout;
mod lists;
pub mod logistic;
pub mod matrix;
pub mod metrics;
mod pairwise;
pub mod pca;
pub mod pegasos;
pub mod predictor;
mod product;
pub mod random;
pub mod ridge;
pub mod select;
pub mod silhouette;
pub mod simd;
pub mod subset;
pub mod svc;
pub mod tally;
pub mod text;
mod transpose;
pub mod trees;
mod vector;
