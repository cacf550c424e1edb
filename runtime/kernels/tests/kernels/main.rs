//! Tests of the kernels, a module per topic.

mod bayes;
mod branch;
mod features;
mod gram;
mod graphs;
mod kmeans;
mod knn;
mod linear;
mod matrix;
mod metrics;
mod pca;
mod pegasos;
mod svc;
mod table;
mod text;
mod trees;
