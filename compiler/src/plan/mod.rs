//! The physical plan: plain data, which is both drawn and run.
//!
//! A **node** is one variant's use of one operator; equal nodes are already merged. A **unit** is
//! the nodes that run as one, and is what users see. A **job** is one DataFusion plan.

mod jobs;
mod keeps;
mod keys;
mod node;
mod payload;
mod sequel;
mod served;
mod stats;
mod sweeps;
mod units;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::node::{By, Kind, Node, Op, Over, Within};
pub use self::payload::Payload;
pub use self::sequel::Leg;
pub use self::stats::{Contribution, Expected, Stats};
pub use self::sweeps::{Exhibit, Paths, Standing, Sweep, SweepId};
pub(crate) use self::units::build;
use crate::bundles::Choice;
use crate::merge::Runs;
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
    /// Every node comes after the nodes that it names. Copies of a plan share them.
    pub nodes: Arc<Vec<Node>>,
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
    pub workers: BTreeMap<String, Contribution>,
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize)]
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
    pub fn nodes_mut(&mut self) -> &mut Vec<Node> {
        Arc::make_mut(&mut self.nodes)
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
