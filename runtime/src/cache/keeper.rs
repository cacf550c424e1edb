//! One plan's use of the cache: it recalls what it can before the plan runs, and is told of each
//! task as it finishes.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arrow::array::ArrayRef;
use foldhash::HashMap;
use itertools::Itertools;
use sheaf_compiler::plan::{Kind, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::{Note, Notes, Result};

use super::Cache;
use super::index::Index;
use super::journal::Journal;
use super::prune::Pruned;
use super::record::Shelf;
use super::remarks::{Remark, Remarks};
use super::slot::Slot;
use super::worth::Ledger;
use crate::stage::Stage;
use crate::store::Store;
use crate::worker::lock;
use crate::{Config, Outcome};

pub struct Keeper {
    pub(super) cache: Cache,
    /// The plan as it was compiled.
    pub(super) plan: Plan,
    /// With what was recalled, if anything was.
    pub first_stage: Option<Stage>,
    folds: usize,
    /// No larger states are kept: writing them takes two more copies.
    pub(super) most_bytes: usize,
    pub(super) index: Index,
    /// For each node, the first scan that it comes from. Its results go on that scan's shelf.
    pub(super) scans: Vec<Option<NodeId>>,
    /// For each node, its unit if it has one; and if it is a table, how many columns it has.
    pub(super) units: Vec<Option<UnitId>>,
    pub(super) widths: Vec<usize>,
    pub(super) shelves: HashMap<NodeId, (Shelf, String)>,
    pub(super) remarks: Mutex<Remarks>,
    pub(super) ledger: Mutex<Ledger>,
    /// For each unit of maps: what its calls have earned and not spent.
    pub(super) credits: Vec<AtomicUsize>,
    pub(super) journal: Mutex<Journal>,
    /// For each unit: some of its work was spared.
    spared: Vec<AtomicBool>,
}

impl Keeper {
    /// Gives what is left to run of a plan, once what the cache holds is in the store. A plan that
    /// was compiled without keys has no keeper.
    pub fn resume(plan: Plan, store: &dyn Store, config: Config) -> Result<(Self, Plan)> {
        let mut keeper = Self::new(Cache::open()?, plan, config);
        let (plan, index) = (&keeper.plan, &keeper.index);
        let accept = |notes| lock(&keeper.remarks).recall(plan, notes);
        // Whatever does not fit is recalled by its task instead, or worked out again.
        let prune = || Pruned::of(plan, index, index.reader(&accept, config.memory / 4));
        let Some(mut pruned) = (!index.is_empty()).then(prune).flatten() else {
            let all = keeper.plan.clone();
            return Ok((keeper, all));
        };
        keeper.folds = pruned.folds();
        let (rest, stage) = pruned.resume(store)?;
        for (unit, whole) in rest.units.iter().zip(&keeper.plan.units) {
            keeper.spared[unit.id.0].store(unit.families != whole.families, Relaxed);
        }
        keeper.first_stage = Some(stage);
        Ok((keeper, rest))
    }

    fn new(cache: Cache, plan: Plan, config: Config) -> Self {
        let mut scans: Vec<Option<NodeId>> = Vec::with_capacity(plan.nodes.len());
        for (at, node) in plan.nodes.iter().enumerate() {
            let own = (node.kind == Kind::Scan).then_some(NodeId(at));
            scans.push(own.or_else(|| node.references().find_map(|other| scans[other.0])));
        }
        let mut shelves = HashMap::default();
        for unit in plan.units.iter().filter(|unit| unit.kind == UnitKind::Scan) {
            let shelf = |id: NodeId| {
                Some((id, (cache.shelf(&plan[id].key?.to_le_bytes()), unit.label.clone())))
            };
            shelves.extend(unit.nodes().filter_map(shelf));
        }
        let distinct = shelves.values().map(|(shelf, _)| *shelf).unique();
        let mut units = vec![None; plan.nodes.len()];
        for unit in &plan.units {
            unit.nodes().for_each(|id| units[id.0] = Some(unit.id));
        }
        Self {
            index: Index::load(&cache.folder, distinct, &plan),
            journal: Mutex::new(Journal::new(cache.folder.clone())),
            ledger: Mutex::new(Ledger::of(&plan)),
            spared: plan.units.iter().map(|_| false.into()).collect(),
            credits: plan.units.iter().map(|_| 0.into()).collect(),
            remarks: Mutex::default(),
            first_stage: None,
            folds: 0,
            most_bytes: config.memory / 8,
            widths: plan.table_columns().iter().map(Vec::len).collect(),
            units,
            cache,
            plan,
            scans,
            shelves,
        }
    }

    pub fn hear(&self, remark: Remark) {
        lock(&self.remarks).hear(&self.plan, remark);
    }

    /// What the cache has for one slot of some nodes of a unit, or `None` if it has nothing.
    pub fn recall(&self, nodes: &[NodeId], slot: Slot) -> Option<Vec<Option<ArrayRef>>> {
        (!self.index.is_empty()).then_some(())?;
        let accept = |notes| lock(&self.remarks).recall(&self.plan, notes);
        let mut reader = self.index.reader(&accept, usize::MAX);
        let found: Vec<_> = nodes.iter().map(|id| reader.get(slot.of(&self.plan[*id])?)).collect();
        found.iter().any(Option::is_some).then_some(())?;
        self.spared[self.units[nodes[0].0]?.0].store(true, Relaxed);
        Some(found)
    }

    /// Turns what the rest of the plan did into what the whole plan did.
    pub fn conclude(&self, mut outcome: Outcome) -> Outcome {
        let plan = &mut outcome.plan;
        if self.first_stage.is_some() {
            plan.nodes.clone_from(&self.plan.nodes);
            plan.jobs.clone_from(&self.plan.jobs);
            plan.folds = plan.folds.max(self.folds);
        }
        let mut spared: Vec<bool> = self.spared.iter().map(|spared| spared.load(Relaxed)).collect();
        for (unit, whole) in plan.units.iter_mut().zip(&self.plan.units).rev() {
            let is_spared = spared[unit.id.0];
            let shuffle =
                unit.inputs.first().filter(|id| self.plan[**id].kind == UnitKind::Shuffle);
            shuffle.inspect(|shuffle| spared[shuffle.0] = is_spared);
            let (left, all) = (unit.nodes().count(), whole.nodes().count());
            let spared = (unit.width * (all - left)).checked_div(all).unwrap_or(0);
            unit.families.clone_from(&whole.families);
            unit.choice = unit.choice.or(whole.choice);
            if let Some(stats) = &mut unit.stats {
                stats.cached = is_spared && stats.runs == 0;
                stats.spared = if stats.cached { unit.width } else { spared };
            }
        }

        let notes = Notes::default();
        let unsaid = lock(&self.remarks).unsaid();
        outcome.notes.into_iter().chain(unsaid).for_each(|note| notes.add(note));
        let mut journal = lock(&self.journal);
        journal.flush();
        if let Some(error) = &journal.error {
            let failure = self.cache.failure("write to", error).to_string();
            notes.add(Note::Count(failure.replace("{}", "{ }"), 1));
        }
        Outcome { notes: notes.take(), ..outcome }
    }
}
