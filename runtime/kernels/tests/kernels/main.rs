//! Tests of the kernels, a module per topic.

mod gram;
mod linear;
mod matrix;
mod pca;
mod table;
