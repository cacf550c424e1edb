//! Tests of the kernels, a module per topic.

mod matrix;
mod table;
