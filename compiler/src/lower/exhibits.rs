//! Tables for the picture and the report of a run. They never make the run do more than it would.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Column, Lowering};
use crate::diagnostic::Span;
use crate::graph::Graph;
use crate::plan::{Destination, Exhibit, Output, SweepId};

/// Which exhibits a plan gives.
#[derive(Clone, Debug, Default)]
pub enum Exhibits {
    #[default]
    None,
    /// Beside its own outputs, the scores that it works out anyway.
    Scores,
    /// Nothing but these variants' predictions and features: a plan for after the run.
    Winners(HashMap<SweepId, usize>),
}

impl Lowering<'_, '_> {
    /// Offers some of the frame's columns, which tell of the table of scores `sweep`.
    pub fn exhibit(&mut self, sweep: SweepId, exhibit: Exhibit, columns: &[Column]) {
        let is_of_scores = matches!(exhibit, Exhibit::Scores | Exhibit::Choice);
        let is_wanted = match self.compiler.options.exhibits {
            Exhibits::None => false,
            Exhibits::Scores => is_of_scores,
            Exhibits::Winners(_) => !is_of_scores,
        };
        if is_wanted {
            let output = self.output_of(columns, Destination::Exhibit(sweep, exhibit));
            self.compiler.exhibits.push(output);
        }
    }

    /// The variant of this step whose predictions and features are wanted.
    pub fn exhibited_winner(&self) -> Option<usize> {
        let Exhibits::Winners(winners) = &self.compiler.options.exhibits else { return None };
        winners.get(&self.span().into()).copied()
    }
}

impl Exhibits {
    /// Whether to lower a statement, given whether the run itself has yet to.
    pub(crate) fn need(&self, statement: Span, is_due: bool) -> bool {
        let Exhibits::Winners(winners) = self else { return is_due };
        let holds = |id: &SweepId| (statement.start..statement.end).contains(&id.offset);
        winners.keys().any(|id| id.file == statement.source && holds(id))
    }

    /// A plan's outputs, given those of its statements and what was offered.
    pub(crate) fn among(
        &self,
        mut outputs: Vec<Output>,
        offered: Vec<Output>,
        graph: &Graph,
    ) -> Vec<Output> {
        match self {
            Exhibits::None => outputs,
            Exhibits::Winners(_) => offered,
            Exhibits::Scores => {
                let live = graph.live(&outputs.iter().map(|output| output.table).collect_vec());
                let is_made = |exhibit: &Output| {
                    let rows = graph[exhibit.table].node.rows;
                    rows.is_some_and(|rows| live.binary_search(&rows).is_ok())
                };
                outputs.extend(offered.into_iter().filter(is_made));
                outputs
            }
        }
    }
}
