//! The metrics that `score` takes.

mod accuracy;
mod clusters;
mod confusion;
mod curves;
mod log_loss;
mod regression;
mod scored;

use sheaf_compiler::lower::Fitted;
use sheaf_compiler::{Lowered, Lowering, NodeId};

pub use self::scored::{add_up, positive};
use crate::operator::Runner;

pub struct Metric {
    pub name: &'static str,
    pub higher_is_better: bool,
    /// Gives a state of one Float64 for each fold.
    pub lower: fn(&mut Lowering, &Fitted) -> Lowered<NodeId>,
}

pub const METRICS: &[Metric] = &[
    accuracy::METRIC,
    confusion::BALANCED_ACCURACY,
    confusion::PRECISION,
    confusion::RECALL,
    confusion::F1,
    confusion::F1_MACRO,
    curves::ROC_AUC,
    curves::AVERAGE_PRECISION,
    log_loss::METRIC,
    regression::RMSE,
    regression::MAE,
    regression::R2,
    clusters::INERTIA,
    clusters::SILHOUETTE,
];

pub fn operators() -> Vec<Runner> {
    vec![
        Runner::sum::<accuracy::Hits>(),
        Runner::sum::<confusion::Counts>(),
        Runner::derive::<confusion::Figure>(),
        Runner::gather::<curves::Curves>(),
        Runner::derive::<curves::Area>(),
        Runner::sum::<log_loss::Losses>(),
        Runner::derive::<log_loss::MeanLoss>(),
        Runner::sum::<regression::Errors>(),
        Runner::derive::<regression::Figure>(),
        Runner::sum::<clusters::Inertia>(),
        Runner::gather::<clusters::Silhouette>(),
    ]
}
