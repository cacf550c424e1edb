//! Which variant is which: the tables that join variants, and the units that each variant needs.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{NodeId, Plan, UnitId};
use crate::diagnostic::Span;

/// Where the step that joins some variants is written. It is the same in every plan of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SweepId {
    pub file: usize,
    pub offset: usize,
}

impl From<Span> for SweepId {
    fn from(span: Span) -> Self {
        Self { file: span.source, offset: span.start }
    }
}

/// A query that joins variants into one table. It lists its inputs variant by variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    pub id: SweepId,
    /// The name of its statement.
    pub name: Option<String>,
    pub query: NodeId,
    /// The variants that it joins, by their places among all that the step tries.
    pub members: Vec<usize>,
    /// It is one round of a search, and others have the same `id`.
    pub is_round: bool,
    /// The folds that earlier rounds scored, and that this one adds to.
    pub earlier_folds: usize,
}

/// A table that only the picture or the report of a run reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exhibit {
    /// Each variant's number, rank, rounds short of the last and error; then for each metric a
    /// list of the folds' scores; then the axes. Only a variant's first row has the lists.
    Scores,
    /// The variants' numbers, of which `best` takes the first.
    Choice,
    /// For each row that the winner predicted: the target, and the prediction.
    Classes,
    Values,
    /// For each row: its cluster.
    Clusters,
    /// What `inspect` gives for the winner.
    Features,
}

/// How a table of scores came out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub sweep: SweepId,
    pub winner: usize,
    /// The axes that the winner read, and its values on them.
    pub values: Vec<(String, String)>,
    pub metric: String,
    pub score: f64,
    /// The variants that failed, and why.
    pub failures: Vec<(usize, String)>,
}

/// The units that each variant of one table of scores needs, and those that its scores go on to.
#[derive(Default, Serialize)]
pub struct Paths {
    /// The different paths. Variants that are fused all the way have one and the same.
    pub paths: Vec<BTreeSet<UnitId>>,
    /// For each variant, its place in `paths`.
    pub places: Vec<usize>,
}

impl Paths {
    pub fn of(&self, variant: usize) -> Option<&BTreeSet<UnitId>> {
        self.paths.get(*self.places.get(variant)?)
    }
}

impl Plan {
    /// For each node, the unit that runs it.
    pub fn runners(&self) -> Vec<Option<UnitId>> {
        let mut runners = vec![None; self.nodes.len()];
        for unit in &self.units {
            unit.nodes().for_each(|node| runners[node.0] = Some(unit.id));
        }
        runners
    }

    pub fn paths(&self, id: SweepId) -> Paths {
        let runners = self.runners();
        let mut ends: Vec<Vec<UnitId>> = Vec::new();
        let mut after = BTreeSet::new();
        for sweep in self.sweeps.iter().filter(|sweep| sweep.id == id) {
            let states = &self[sweep.query].states;
            let each = states.len() / sweep.members.len().max(1);
            for (&variant, own) in sweep.members.iter().zip(states.chunks(each.max(1))) {
                ends.resize(ends.len().max(variant + 1), Vec::new());
                ends[variant].extend(own.iter().filter_map(|state| runners[state.0]));
            }
            after.extend(runners[sweep.query.0]);
        }
        for unit in &self.units {
            if unit.inputs.iter().any(|input| after.contains(input)) {
                after.insert(unit.id);
            }
        }

        let (mut paths, mut known) = (Vec::new(), HashMap::new());
        let place = |ends: Vec<UnitId>| {
            *known.entry(ends).or_insert_with_key(|ends| {
                let (mut path, mut open) = (after.clone(), ends.clone());
                while let Some(unit) = open.pop() {
                    if path.insert(unit) {
                        open.extend(&self[unit].inputs);
                    }
                }
                paths.push(path);
                paths.len() - 1
            })
        };
        let places = ends.into_iter().map(place).collect();
        Paths { paths, places }
    }
}
