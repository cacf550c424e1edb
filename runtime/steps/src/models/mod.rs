//! The models.

pub mod boost;
pub mod ensemble;
pub mod forest;
pub mod groups;
pub mod kmeans;
pub mod knn;
pub mod lasso;
pub mod logistic;
pub mod matrices;
pub mod naive_bayes;
pub mod ridge;
pub mod svc;
pub mod svm;
pub mod tree;
