//! The models.

mod boost;
mod ensemble;
mod forest;
mod kept;
mod kmeans;
mod knn;
mod lasso;
mod logistic;
pub mod matrices;
pub mod naive_bayes;
mod ridge;
mod svc;
mod svm;
mod tree;

use crate::Registry;
use crate::operator::Runner;

pub fn register(r: &mut Registry) {
    r.add(svm::STEP, &svm::operators());
    r.add(kmeans::STEP, &kmeans::operators());
    r.add(knn::STEP, &knn::operators());
    r.add(svc::STEP, &svc::operators());
    r.add(naive_bayes::STEP, &naive_bayes::operators());
    r.add(ridge::STEP, &[Runner::gather::<ridge::Ridge>()]);
    r.add(lasso::LASSO, &[Runner::gather::<lasso::ElasticNet>()]);
    r.add(lasso::ELASTIC_NET, &[]);
    r.add(logistic::STEP, &logistic::operators());
    r.add(tree::STEP, &[Runner::gather::<tree::Grow>()]);
    r.add(forest::STEP, &[]);
    r.add(boost::STEP, &[Runner::gather::<boost::Boost>()]);
    r.add_operators(&ensemble::operators());
    r.add_operators(&[Runner::gather::<kept::Keep>()]);
}
