//! A node: one operator with one set of settings over one set of inputs.

use std::sync::Arc;

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::{NodeId, Payload};
use crate::operator::Cost;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<Arc<Op>>,
    /// The table or filter whose rows it runs over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<NodeId>,
    /// Columns, and lists of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<NodeId>,
    /// It runs once for each `by:` key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<By>,
    /// For a gather: the state that lists the classes, which its cost may grow with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<NodeId>,
    /// The split that it lies under. It then has a value for each fold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<NodeId>,
    /// For a column: its type, and a name for messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_type: Option<DataType>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Arc<str>>,
    /// For a gather: its estimate for one row of a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// For a scan: it may skip rows that are not within all the ranges of any one of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<Vec<Within>>,
    /// What names its results in the cache, if they may be kept.
    #[serde(skip)]
    pub key: Option<u128>,
}

/// A range of one of a scan's columns, as [`crate::Operator::bounds`] gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Within {
    pub column: usize,
    pub low: i64,
    pub high: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A table in files.
    Scan,
    /// A table made from the tables in `inputs` and from states. If it `splits`, its rows are in
    /// parts, and its first state says which parts each fold trains on and holds out.
    Query {
        splits: bool,
    },
    /// The rows for which its one input is true.
    Filter,
    /// A table's own column.
    Field(usize),
    /// A column of the rows that `rows` was made from, taken along. For a query, the index says
    /// which of its tables the column is from.
    Carry(usize),
    List,
    /// A column with a scaler that its reader applies.
    Scaled,
    /// Columns and states to a column, row by row.
    Map,
    /// With `per_part`, it is taken once for each part, and merged for each training set.
    Sum {
        over: Over,
        per_part: bool,
    },
    Gather(Over),
    /// States to a state.
    Derive,
}

/// Which rows of a fold a sum or a gather sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Over {
    Training,
    HeldOut,
    /// Only to number things, as a dictionary does: the state must not depend on the rows' order,
    /// and no model may depend on what the held-out rows add to it.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct By {
    /// A column with each row's key, as an index into `keys`. A derive has none.
    pub ids: Option<NodeId>,
    /// The state that lists the keys.
    pub keys: NodeId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Op {
    pub name: String,
    pub settings: serde_json::Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mixes_inputs: bool,
    /// For a derive that runs nothing: its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
}

impl Op {
    pub fn new(name: &str, settings: serde_json::Value) -> Self {
        Self { name: name.into(), settings, mixes_inputs: false, payload: None }
    }
}

impl Kind {
    pub fn is_table(self) -> bool {
        matches!(self, Kind::Scan | Kind::Query { .. })
    }
}

impl Node {
    /// The columns and lists that it reads.
    pub fn columns(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.inputs.iter().copied().chain(self.by.and_then(|by| by.ids))
    }

    /// The states that it reads.
    pub fn all_states(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.states.iter().copied().chain(self.by.map(|by| by.keys)).chain(self.classes)
    }

    /// Equal for the nodes of one unit that one call of their operator can serve.
    pub fn batch_key(&self) -> (Option<NodeId>, Option<By>, &[NodeId]) {
        let mixes = self.operator.as_ref().is_some_and(|op| op.mixes_inputs);
        (self.rows, self.by, if mixes { &[] } else { &self.inputs })
    }

    /// Every node that it names.
    pub fn references(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.rows.into_iter().chain(self.columns()).chain(self.all_states())
    }

    pub(crate) fn renumber(&mut self, new: impl Fn(NodeId) -> NodeId) {
        let by = self.by.iter_mut().flat_map(|by| by.ids.iter_mut().chain([&mut by.keys]));
        let single = self.rows.iter_mut().chain(&mut self.classes).chain(&mut self.split);
        for id in single.chain(&mut self.inputs).chain(&mut self.states).chain(by) {
            *id = new(*id);
        }
    }
}
