//! Tests of the kernels, a module per topic.

mod features;
mod gram;
mod linear;
mod matrix;
mod metrics;
mod pca;
mod table;
