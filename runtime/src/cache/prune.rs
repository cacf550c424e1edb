//! Cuts a plan down to what the cache does not hold.
//!
//! The walk starts at the outputs and stops at each state or table that can be recalled, so nothing
//! before a hit runs, or is even read from the cache. What is left keeps its ids and its order.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::UInt8Type;
use foldhash::HashSet;
use sheaf_compiler::plan::{Job, JobId, JobKind, Kind, UnitId};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::operator::Result;

use super::index::{Index, Reader};
use super::slot::Slot;
use crate::stage::{Stage, Table};
use crate::store::{Holds, Key, Parcel, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Unneeded,
    Recalled,
    Run,
}

pub struct Pruned<'a> {
    plan: &'a Plan,
    index: &'a Index,
    reader: Reader<'a>,
    table_columns: Vec<Vec<NodeId>>,
    fates: Vec<Fate>,
    /// What the cache says of the queries that were looked up.
    outlines: BTreeMap<NodeId, Option<Arc<Table>>>,
    /// The recalled tables, and the splits whose folds the recalled states are counted in.
    tables: BTreeMap<NodeId, Arc<Table>>,
    parcels: BTreeMap<(Holds, (usize, usize)), Parcel>,
}

impl<'a> Pruned<'a> {
    /// `None` if nothing is recalled.
    pub fn of(plan: &'a Plan, index: &'a Index, reader: Reader<'a>) -> Option<Self> {
        let (outlines, tables, parcels) = Default::default();
        let (table_columns, fates) = (plan.table_columns(), vec![Fate::Unneeded; plan.nodes.len()]);
        let mut walk =
            Self { plan, index, reader, table_columns, fates, outlines, tables, parcels };
        let mut open: Vec<NodeId> = plan.outputs.iter().map(|output| output.table).collect();
        while let Some(id) = open.pop() {
            // A table is settled before its columns, which come or go with it.
            let table = plan[id].rows.filter(|_| plan.is_in_table(id));
            for id in table.into_iter().chain([id]) {
                if walk.fates[id.0] != Fate::Unneeded {
                    continue;
                }
                let with_table = table.is_some_and(|table| walk.fates[table.0] == Fate::Recalled);
                if with_table || walk.recall(id).is_some() {
                    walk.fates[id.0] = Fate::Recalled;
                } else {
                    walk.fates[id.0] = Fate::Run;
                    open.extend(plan[id].references());
                }
            }
        }
        walk.fates.contains(&Fate::Recalled).then_some(walk)
    }

    fn recall(&mut self, id: NodeId) -> Option<()> {
        match self.plan[id].kind {
            Kind::Sum { .. } | Kind::Gather(_) | Kind::Derive => self.recall_state(id),
            Kind::Query { .. } => self.recall_table(id),
            _ => None,
        }
    }

    fn recall_state(&mut self, id: NodeId) -> Option<()> {
        let split = self.plan[id].split;
        self.index.has(Slot::State(0).of(&self.plan[id])?).then_some(())?;
        let outline = split.map_or(Some(Arc::default()), |split| self.outline(split))?;
        let states = self.all((0..outline.folds.count()).map(|fold| (id, Slot::State(fold))))?;
        for (fold, state) in states.into_iter().enumerate() {
            self.parcels.entry((Holds::States, (fold, 0))).or_default().0.insert(id, Ok(state));
        }
        if let Some(split) = split {
            self.tables.entry(split).or_insert(outline);
        }
        Some(())
    }

    fn recall_table(&mut self, id: NodeId) -> Option<()> {
        let mut table = Table::clone(&*self.outline(id)?);
        // A table of no rows stores nothing that would show a failed column.
        table.blocks.iter().all(|block| block.rows > 0).then_some(())?;
        let columns = self.table_columns[id.0].clone();
        let slots =
            table.blocks.iter().map(|own| Slot::Block { fold: 0, place: own.lasting_place() });
        let wanted = slots.flat_map(|slot| columns.iter().map(move |column| (*column, slot)));
        let mut arrays = self.all(wanted)?.into_iter();
        for block in &mut table.blocks {
            block.place.0 = id.0;
            let parcel: Parcel = columns.iter().copied().zip(arrays.by_ref().map(Ok)).collect();
            block.bytes = parcel.bytes();
            self.parcels.insert((Holds::Blocks, block.place), parcel);
        }
        self.tables.insert(id, Arc::new(table));
        Some(())
    }

    fn outline(&mut self, query: NodeId) -> Option<Arc<Table>> {
        let read = || {
            let json = self.reader.get(Slot::Outline.of(&self.plan[query])?)?;
            serde_json::from_slice(json.as_primitive_opt::<UInt8Type>()?.values()).ok()
        };
        self.outlines.entry(query).or_insert_with(read).clone()
    }

    /// Nothing is read unless all of it seems to be there.
    fn all(&mut self, wanted: impl Iterator<Item = (NodeId, Slot)>) -> Option<Vec<ArrayRef>> {
        let address = |(id, slot): (NodeId, Slot)| {
            slot.of(&self.plan[id]).filter(|address| self.index.has(*address))
        };
        let addresses: Vec<_> = wanted.map(address).collect::<Option<_>>()?;
        addresses.into_iter().map(|address| self.reader.get(address)).collect()
    }

    /// The folds of the largest split that has run before, since none may run now.
    pub fn folds(&mut self) -> usize {
        let splits = self.plan.nodes.iter().filter(|node| node.kind.is_table());
        let outlines = splits.filter_map(|node| self.outline(node.split?));
        outlines.map(|table| table.folds.0.len()).max().unwrap_or(0)
    }

    /// Puts what was recalled in the store, and gives the rest of the plan and its first stage.
    ///
    /// What was recalled counts as kept by one more job, which has nothing to do. So a worker finds
    /// it as it finds anything else, in this process or in another.
    pub fn resume(self, store: &dyn Store) -> Result<(Plan, Stage)> {
        let (mut plan, job) = (self.remainder(), JobId(self.plan.jobs.len()));
        let ids = (0..plan.nodes.len()).map(NodeId);
        let keeps = ids.filter(|id| self.fates[id.0] == Fate::Recalled).collect();
        plan.jobs.push(Job { keeps, ..Job::new(JobKind::Derive, Vec::new()) });
        for ((holds, place), parcel) in self.parcels {
            store.put(Key { job, holds, place }, parcel)?;
        }
        Ok((plan, Stage { job: JobId(0), tables: self.tables, parcels: [(job, 1)].into() }))
    }

    fn remainder(&self) -> Plan {
        let (mut plan, runs) = (self.plan.clone(), |id: &NodeId| self.fates[id.0] == Fate::Run);
        for (node, fate) in plan.nodes_mut().iter_mut().zip(&self.fates) {
            // With no rows, it is no longer a column that its table must read or carry.
            node.rows.take_if(|_| *fate == Fate::Unneeded);
            node.operator.take_if(|_| *fate != Fate::Run);
        }
        for unit in &mut plan.units {
            unit.families.iter_mut().for_each(|family| family.retain(runs));
            unit.families.retain(|family| !family.is_empty());
        }
        let has_work = |unit: &UnitId| !plan.units[unit.0].families.is_empty();
        let mut scanned = HashSet::default();
        for job in &mut plan.jobs {
            job.units.retain(has_work);
            job.derives.retain(has_work);
            job.keeps.retain(runs);
            let is_needed = match job.kind {
                // A scan's first pass counts its rows.
                JobKind::Pass(table) if plan.nodes[table.0].kind == Kind::Scan => {
                    runs(&table) && scanned.insert(table)
                }
                kind => matches!(kind, JobKind::Output(_)),
            };
            if !is_needed && job.units.is_empty() && job.keeps.is_empty() {
                job.kind = JobKind::Derive;
            }
        }
        plan
    }
}
