//! From text to numbers: cut it into tokens, number the terms, and weigh their counts.

pub mod dictionary;
pub mod tfidf;
pub mod tokens;
