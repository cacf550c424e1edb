//! The models.

pub mod lasso;
pub mod logistic;
pub mod ridge;
