//! The physical plan: plain data, which is both drawn and run.
//!
//! A **node** is one variant's use of one operator; equal nodes are already merged. A **unit** is
//! the nodes that run as one, and is what users see. A **job** is one DataFusion plan.

mod jobs;
mod keeps;
mod keys;
mod payload;
mod sequel;
mod served;
mod stats;
mod sweeps;
mod units;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::DataType;
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

pub use self::payload::Payload;
pub use self::sequel::Leg;
pub use self::stats::{Effort, Expected, Stats};
pub use self::sweeps::{Exhibit, Paths, Standing, Sweep, SweepId};
pub(crate) use self::units::build;
use crate::bundles::Choice;
use crate::merge::Runs;
use crate::operator::Cost;
use crate::rules::Rule;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub variants: usize,
    /// The folds of the largest split; 0 if there is none, or they are not yet counted.
    pub folds: usize,
    /// The swept parameters.
    pub axes: Vec<String>,
    pub share: Share,
    pub slots: usize,
    /// Every unit comes after its inputs.
    pub units: Vec<Unit>,
    /// In the order in which they run.
    pub jobs: Vec<Job>,
    pub outputs: Vec<Output>,
    /// Every node comes after the nodes that it names.
    pub nodes: Vec<Node>,
    /// The statements that are left for a later plan, because they wait for one of these outputs.
    pub waiting: Vec<usize>,
    #[serde(default, skip_serializing_if = "Runs::is_empty")]
    pub runs: Runs,
    #[serde(default)]
    pub sweeps: Vec<Sweep>,
    /// After a run of several plans: which part of this one each was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub legs: Vec<Leg>,
    /// After a run that is drawn: how each table of scores came out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standings: Vec<Standing>,
    /// After a run on a cluster: what each worker did, by its name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, Effort>,
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub usize);
    )*};
}
ids!(NodeId, UnitId, JobId);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    None,
    Scan,
    Map,
    Shuffle,
    #[default]
    Auto,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub id: UnitId,
    pub kind: UnitKind,
    /// The step that it came from.
    pub step: String,
    /// What it does, in a few words that may be the user's own.
    pub label: String,
    pub inputs: Vec<UnitId>,
    /// The parameters that its lowering read.
    pub params: Vec<String>,
    /// How many variants it serves.
    pub variants: usize,
    /// How many different results it gives: 20 for a kernel fused across 20 penalties. One
    /// variant's results for several columns count as one.
    pub width: usize,
    /// It runs once for each fold.
    pub per_fold: bool,
    pub loops: bool,
    /// The rules that fired on it.
    pub rules: Vec<Rule>,
    /// The first job in which it runs.
    pub job: JobId,
    /// For a shuffle: its groups and bundles, and the estimates behind them.
    #[serde(flatten)]
    pub choice: Option<Choice>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<Expected>,
    /// What was measured, after a run.
    #[serde(flatten)]
    pub stats: Option<Stats>,
    /// Its nodes, by family: a family is fitted once, at its largest size. A shuffle has none.
    pub families: Vec<Vec<NodeId>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnitKind {
    Scan,
    Map,
    Shuffle,
    Reduce,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub kind: JobKind,
    /// The sums, gathers or query that it is run for.
    pub units: Vec<UnitId>,
    /// The columns that it leaves in the store for later jobs.
    pub keeps: Vec<NodeId>,
    /// The derives that follow, in order, once its sums are merged.
    pub derives: Vec<UnitId>,
    /// The jobs whose blocks, and the jobs whose states, no later job reads.
    pub frees_blocks: Vec<JobId>,
    pub frees_states: Vec<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobKind {
    /// One pass over a table's blocks, for maps and sums.
    Pass(NodeId),
    /// A task for each group and bundle of a table.
    Gather(NodeId),
    /// Only derives.
    Derive,
    Query,
    /// Hands over the output with this index.
    Output(usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// A list of columns.
    pub table: NodeId,
    pub names: Vec<String>,
    pub to: Destination,
    /// The statement that asks for it, counted over all files.
    pub statement: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Destination {
    Print,
    Table {
        path: String,
        escape_formulas: bool,
    },
    /// The table's one cell is the file's bytes.
    Bytes {
        path: String,
    },
    /// The compiler, which needs the table to go on: see [`crate::Options::answers`].
    Decision {
        key: String,
        about: String,
    },
    /// The picture or the report of the run.
    Exhibit(SweepId, Exhibit),
}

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

impl Share {
    pub const ALL: [Share; 5] = [Share::Auto, Share::None, Share::Scan, Share::Map, Share::Shuffle];

    pub fn name(self) -> &'static str {
        match self {
            Share::None => "none",
            Share::Scan => "scan",
            Share::Map => "map",
            Share::Shuffle => "shuffle",
            Share::Auto => "auto",
        }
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

impl std::ops::Index<NodeId> for Plan {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl std::ops::Index<UnitId> for Plan {
    type Output = Unit;

    fn index(&self, id: UnitId) -> &Unit {
        &self.units[id.0]
    }
}

impl Unit {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.families.iter().flatten().copied()
    }
}

impl Plan {
    /// The units as a graph, with an edge from each input. A unit's index is its id.
    pub fn dag(&self) -> DiGraph<UnitId, ()> {
        let mut dag = DiGraph::new();
        for unit in &self.units {
            let index = dag.add_node(unit.id);
            for input in &unit.inputs {
                dag.add_edge(NodeIndex::new(input.0), index, ());
            }
        }
        dag
    }

    /// How many units there would be if every variant and fold ran alone.
    pub fn unshared_units(&self) -> usize {
        self.units.iter().map(|unit| self.copies(unit)).sum()
    }

    /// How many of those units one unit stands for.
    pub fn copies(&self, unit: &Unit) -> usize {
        unit.variants * self.folds_around(unit.id).max(1)
    }

    /// The table whose blocks a node's rows come from.
    pub fn table_of(&self, mut id: NodeId) -> Option<NodeId> {
        while !self[id].kind.is_table() {
            id = self[id].rows?;
        }
        Some(id)
    }

    /// Whether a node is a column of its table's blocks, rather than worked out from them.
    pub fn is_in_table(&self, id: NodeId) -> bool {
        let node = &self[id];
        matches!(node.kind, Kind::Field(_) | Kind::Carry(_))
            && node.rows.is_some_and(|rows| self[rows].kind.is_table())
    }

    /// For each table that a query reads: its list, and the carries that take columns from it.
    /// `columns` are the query's, from [`Self::table_columns`].
    pub fn query_tables(&self, query: NodeId, columns: &[NodeId]) -> Vec<(NodeId, Vec<NodeId>)> {
        let mut tables: Vec<_> =
            self[query].inputs.iter().map(|list| (*list, Vec::new())).collect();
        for &column in columns {
            if let Kind::Carry(table) = self[column].kind {
                tables[table].1.push(column);
            }
        }
        tables
    }

    /// For each table, the columns of its blocks.
    pub fn table_columns(&self) -> Vec<Vec<NodeId>> {
        let mut columns = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            if let Some(table) = node.rows.filter(|_| self.is_in_table(NodeId(id))) {
                columns[table.0].push(NodeId(id));
            }
        }
        columns
    }
}
