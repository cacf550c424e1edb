//! Finds the variants that a plan scores, for those who watch it run.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Score;
use sheaf_compiler::plan::Node;
use sheaf_compiler::{NodeId, Operator, Plan};

use super::ranking::Ranking;
pub use super::ranking::first;
use super::trials::Round;

/// The metric that ranks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lead {
    pub name: String,
    pub higher_is_better: bool,
}

impl Lead {
    pub(super) fn of(score: &Score) -> Self {
        Self { name: score.name.into(), higher_is_better: score.higher_is_better }
    }
}

/// The variants of one `score`, or of one round of its search.
pub struct Contest {
    pub lead: Lead,
    /// For each variant, the state with its score in a fold: see [`first`].
    pub scores: Vec<NodeId>,
}

pub fn contests(plan: &Plan) -> Vec<Contest> {
    let contest = |node: &Node| {
        let op = node.operator.as_ref()?;
        let (each, lead) = match op.name.as_str() {
            Ranking::NAME => {
                Ranking::deserialize(&op.settings).ok().map(|op| (op.each(), op.lead))?
            }
            Round::NAME => Round::deserialize(&op.settings).ok().map(|op| (op.metrics, op.lead))?,
            _ => return None,
        };
        Some(Contest { lead, scores: node.states.iter().copied().step_by(each).collect() })
    };
    plan.nodes.iter().filter_map(contest).filter(|contest| !contest.scores.is_empty()).collect()
}

/// Whether it calls only our own operators. A user's program would notice being asked twice.
pub fn is_repeatable(plan: &Plan) -> bool {
    plan.units.iter().all(|unit| !["exec", "python"].contains(&unit.step.as_str()))
}
