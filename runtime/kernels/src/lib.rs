//! The numerics of sheaf, over plain slices.
//!
//! A kernel takes a batch of variants, and one variant is a batch of one. A variant's result is the
//! same bytes whatever the rest of the batch and however many threads the rayon pool has.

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
pub mod logistic;
pub mod matrix;
pub mod metrics;
pub mod pairwise;
pub mod pca;
pub mod pegasos;
pub mod predictor;
pub mod product;
pub mod random;
pub mod ridge;
pub mod select;
pub mod silhouette;
pub mod simd;
pub mod subset;
pub mod svc;
pub mod tally;
pub mod text;
pub mod transpose;
pub mod trees;
