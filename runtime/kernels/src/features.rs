//! The numerics of the steps that prepare features. Here NaN marks a missing number.

pub mod categories;
pub mod polynomial;
pub mod ranks;
pub mod rowwise;
pub mod summary;
