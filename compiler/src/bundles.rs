//! The choice between map-level and shuffle-level sharing: into how many bundles a reduce's
//! variants are split. The compiler calls it with estimates, and the runtime again with counts.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::operator::Cost;
use crate::plan::{NodeId, Plan, Share, Unit};

/// What a task costs before it reads a row, in seconds.
const TASK_SECONDS: f64 = 30e-6;
/// The same on a cluster, and what fetching a byte costs there.
const REMOTE_TASK_SECONDS: f64 = 5e-3;
const REMOTE_BYTE_SECONDS: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// Threads here, or task slots on a cluster.
    pub slots: usize,
    /// The bytes that one task may hold.
    pub task_memory: f64,
    pub is_cluster: bool,
}

/// What is known of a gather's groups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counts {
    pub folds: usize,
    /// `by:` keys, or 1.
    pub keys: usize,
    pub classes: usize,
    /// The rows that one fold trains on, and the bytes of each.
    pub rows: f64,
    pub row_bytes: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub groups: usize,
    pub bundles: usize,
    pub estimates: Estimates,
}

/// Seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimates {
    pub chosen: f64,
    pub shuffle_level: f64,
    pub map_level: f64,
}

/// A family's nodes.
pub type Family<'a> = &'a [NodeId];

/// Picks the bundles for a gather: the b with the least
/// `ceil(groups * b / slots) * (fetch + cost(n / b))` that fits in memory.
pub fn choose(plan: &Plan, unit: &Unit, counts: Counts, machine: Machine) -> Choice {
    let sets = input_sets(plan, unit);
    let n = sets.iter().map(Vec::len).max().unwrap_or(1);
    let groups = (counts.folds * counts.keys * sets.len()).max(1);

    let costs: Vec<Cost> = sets.iter().flatten().map(|family| cost_of(plan, family)).collect();
    let rows = counts.rows / counts.keys.max(1) as f64;
    let mean = |part: fn(&Cost) -> f64| {
        rows * costs.iter().map(part).sum::<f64>() / costs.len().max(1) as f64
    };
    let lanes = costs.first().map_or(1.0, |cost| cost.lanes(counts.classes));
    let fetch = match machine.is_cluster {
        true => {
            REMOTE_TASK_SECONDS / counts.keys.max(1) as f64
                + rows * counts.row_bytes * REMOTE_BYTE_SECONDS
        }
        false => TASK_SECONDS,
    };
    let (shared, each) = (mean(|cost| cost.shared), lanes * mean(|cost| cost.each));
    let (bytes, bytes_each) = (mean(|cost| cost.bytes), lanes * mean(|cost| cost.bytes_each));
    let spreads = costs.iter().all(|cost| cost.spreads) && !machine.is_cluster;

    let seconds = |b: usize| {
        let (waves, variants) = match spreads {
            true => ((groups * b) as f64 / machine.slots as f64, n as f64 / b as f64),
            false => ((groups * b).div_ceil(machine.slots) as f64, n.div_ceil(b) as f64),
        };
        waves * (fetch + shared + each * variants)
    };
    // Where the rows alone are too large, smaller bundles would not help.
    let fits = |b: usize| {
        let variants = bytes_each * n.div_ceil(b) as f64;
        bytes + variants <= machine.task_memory || variants <= machine.task_memory / 8.0
    };
    let bundles = match plan.share {
        Share::Shuffle => 1,
        Share::None | Share::Scan | Share::Map => n,
        Share::Auto => (1..=n)
            .filter(|b| fits(*b))
            .min_by(|a, b| seconds(*a).total_cmp(&seconds(*b)))
            .unwrap_or(n),
    };
    let estimates =
        Estimates { chosen: seconds(bundles), shuffle_level: seconds(1), map_level: seconds(n) };
    Choice { groups, bundles, estimates }
}

/// A unit's families, grouped by the inputs that they read. Only those in one set can share a task.
pub fn input_sets<'a>(plan: &Plan, unit: &'a Unit) -> Vec<Vec<Family<'a>>> {
    let mut sets: IndexMap<_, Vec<Family>> = IndexMap::new();
    for family in &unit.families {
        sets.entry(plan[family[0]].batch_key()).or_default().push(family);
    }
    sets.into_values().collect()
}

/// Deals one set's families into at most `bundles` bundles of about equal cost, dearest first.
pub fn deal<'a>(plan: &Plan, set: &[Family<'a>], bundles: usize) -> Vec<Vec<Family<'a>>> {
    let mut families = set.to_vec();
    families.sort_by(|a, b| cost_of(plan, b).each.total_cmp(&cost_of(plan, a).each));
    let count = bundles.clamp(1, set.len().max(1));
    let mut dealt = vec![Vec::new(); count];
    for (at, family) in families.into_iter().enumerate() {
        let (round, seat) = (at / count, at % count);
        dealt[if round % 2 == 0 { seat } else { count - 1 - seat }].push(family);
    }
    dealt.iter_mut().for_each(|bundle| bundle.sort());
    dealt
}

pub fn task_seconds(plan: &Plan, bundle: &[Family], counts: Counts) -> f64 {
    let costs = || bundle.iter().map(|family| cost_of(plan, family));
    let once = costs().map(|cost| cost.shared).fold(0.0, f64::max);
    counts.rows * (once + costs().map(|cost| cost.lanes(counts.classes) * cost.each).sum::<f64>())
}

/// A family costs what its dearest member does.
fn cost_of(plan: &Plan, family: Family) -> Cost {
    let costs = family.iter().filter_map(|id| plan[*id].cost);
    costs.max_by(|a, b| a.each.total_cmp(&b.each)).unwrap_or_default()
}
