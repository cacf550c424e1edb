//! The rules that share more than equal nodes. Each reads operators' properties and no names.

mod affine;
mod columns;
mod columns_rows;
mod fold_stats;
mod fuse;
mod fuse_filters;
mod hoist;
mod nest;

use serde::{Deserialize, Serialize};

use crate::graph::{Draft, Graph, Origin};
use crate::operator::Properties;
use crate::plan::{Kind, NodeId, Output, Sweep};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    Hoist,
    Affine,
    Columns,
    FoldStats,
    Fuse,
    Nest,
}

impl Rule {
    /// In the order in which they are applied: each may uncover work for the next.
    pub const ALL: [Rule; 6] =
        [Rule::Hoist, Rule::Affine, Rule::Columns, Rule::FoldStats, Rule::Fuse, Rule::Nest];

    pub fn name(self) -> &'static str {
        self.parts().0
    }

    fn parts(self) -> (&'static str, fn(&mut Rooted)) {
        match self {
            Rule::Hoist => ("hoist", hoist::apply),
            Rule::Affine => ("affine", affine::apply),
            Rule::Columns => ("columns", columns::apply),
            Rule::FoldStats => ("fold-stats", fold_stats::apply),
            Rule::Fuse => ("fuse", fuse::apply),
            Rule::Nest => ("nest", nest::apply),
        }
    }
}

/// The graph with its roots: the nodes that rules must keep track of.
pub(crate) struct Rooted {
    pub graph: Graph,
    pub outputs: Vec<Output>,
    pub sweeps: Vec<Sweep>,
}

pub(crate) fn apply(rooted: &mut Rooted, disabled: &[Rule]) {
    for rule in Rule::ALL.into_iter().filter(|rule| !disabled.contains(rule)) {
        rule.parts().1(rooted);
    }
}

impl Rooted {
    fn roots(&self) -> Vec<NodeId> {
        self.outputs.iter().map(|output| output.table).collect()
    }

    /// The nodes that the outputs need, each after the nodes that it names.
    pub fn live(&self) -> Vec<NodeId> {
        self.graph.live(&self.roots())
    }

    /// Replaces each node, inputs first. `change` gets its old id, and its id over the new inputs.
    fn rewrite(&mut self, change: impl FnMut(&mut Graph, NodeId, NodeId) -> NodeId) {
        let new = self.graph.rewrite(&self.roots(), change);
        self.outputs.iter_mut().for_each(|output| output.table = new[output.table.0]);
        self.sweeps.iter_mut().for_each(|sweep| sweep.query = new[sweep.query.0]);
    }
}

/// The derive that `operator` names, over states of which the first is a sum's. `columns` are places
/// in the sum's list.
fn adjusted(
    sum: &Draft,
    (operator, label): (&str, &str),
    states: Vec<NodeId>,
    columns: Vec<usize>,
) -> Draft {
    let mut draft = Draft::new(Kind::Derive, sum.owner, None, Vec::new());
    let settings = serde_json::json!({ "columns": columns });
    let step = sum.origin.as_ref().map_or("", |origin| origin.step);
    draft.origin =
        Some(Origin::new((operator, settings), Properties::FUSES, (step, label.into()), None));
    draft.node.states = states;
    draft
}
