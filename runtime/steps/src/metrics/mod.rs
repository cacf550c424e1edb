//! The metrics that `score` takes.

mod accuracy;

use sheaf_compiler::lower::Fitted;
use sheaf_compiler::{Lowered, Lowering, NodeId};

use crate::operator::Runner;

pub struct Metric {
    pub name: &'static str,
    pub higher_is_better: bool,
    /// Gives a state of one Float64 for each fold.
    pub lower: fn(&mut Lowering, &Fitted) -> Lowered<NodeId>,
}

pub const METRICS: &[Metric] = &[accuracy::METRIC];

pub fn operators() -> Vec<Runner> {
    vec![Runner::sum::<accuracy::Hits>()]
}
