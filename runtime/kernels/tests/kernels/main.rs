//! Tests of the kernels, a module per topic.

mod bayes;
mod features;
mod gram;
mod graphs;
mod kmeans;
mod knapsack;
mod knn;
mod linear;
mod matrix;
mod metrics;
mod pca;
mod pegasos;
mod subset;
mod svc;
mod table;
mod text;
mod trees;
