//! From text to numbers: cut it into tokens, number the terms, and weigh their counts.

pub mod dictionary;
pub mod tfidf;
pub mod tokens;

/// Sparse rows. Row `i` holds the entries `offsets[i]..offsets[i + 1]`, by rising index.
#[derive(Clone, Debug, PartialEq)]
pub struct SparseRows {
    pub offsets: Vec<i32>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}
