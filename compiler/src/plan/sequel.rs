//! Joins the plans of one run into one, for its picture and its statistics.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{JobId, JobKind, NodeId, Plan, Sweep, UnitId};

/// What one of the joined plans contributed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leg {
    pub units: Range<usize>,
    pub outputs: Range<usize>,
    pub sweeps: Range<usize>,
    pub variants: usize,
    pub folds: usize,
}

impl Plan {
    /// A plan that joins no others is its own one leg.
    pub fn legs(&self) -> Cow<'_, [Leg]> {
        match self.legs.is_empty() {
            true => vec![self.leg_after(0, 0, 0)].into(),
            false => self.legs.as_slice().into(),
        }
    }

    fn leg_after(&self, units: usize, outputs: usize, sweeps: usize) -> Leg {
        Leg {
            units: units..units + self.units.len(),
            outputs: outputs..outputs + self.outputs.len(),
            sweeps: sweeps..sweeps + self.sweeps.len(),
            variants: self.variants,
            folds: self.folds,
        }
    }

    /// The plan that a unit came from.
    pub fn leg_of(&self, unit: UnitId) -> Leg {
        let leg = self.legs.iter().find(|leg| leg.units.contains(&unit.0));
        leg.cloned().unwrap_or_else(|| self.leg_after(0, 0, 0))
    }

    pub fn folds_around(&self, unit: UnitId) -> usize {
        self.leg_of(unit).folds
    }

    pub fn followed_by(mut self, mut next: Plan) -> Plan {
        let leg = next.leg_after(self.units.len(), self.outputs.len(), self.sweeps.len());
        self.legs = self.legs().iter().cloned().chain([leg]).collect();
        let earlier = next.sweeps.iter().map(|sweep| sweep.earlier_folds).max().unwrap_or(0);
        self.folds = self.folds.max(earlier + next.folds);
        self.variants += new_variants(&self.sweeps, &next.sweeps);

        let counts = (self.nodes.len(), self.units.len(), self.jobs.len(), self.outputs.len());
        let node = |id: &mut NodeId| id.0 += counts.0;
        let unit = |id: &mut UnitId| id.0 += counts.1;
        let job = |id: &mut JobId| id.0 += counts.2;
        next.nodes_mut().iter_mut().for_each(|node| node.renumber(|id| NodeId(id.0 + counts.0)));
        next.outputs.iter_mut().for_each(|output| node(&mut output.table));
        next.sweeps.iter_mut().for_each(|sweep| node(&mut sweep.query));
        for own in &mut next.units {
            own.inputs.iter_mut().chain([&mut own.id]).for_each(unit);
            own.families.iter_mut().flatten().for_each(node);
            job(&mut own.job);
        }
        for own in &mut next.jobs {
            own.units.iter_mut().chain(&mut own.derives).for_each(unit);
            own.keeps.iter_mut().for_each(node);
            own.frees_blocks.iter_mut().chain(&mut own.frees_states).for_each(job);
            match &mut own.kind {
                JobKind::Pass(table) | JobKind::Gather(table) => node(table),
                JobKind::Output(index) => *index += counts.3,
                JobKind::Derive | JobKind::Query => {}
            }
        }
        self.nodes_mut().append(next.nodes_mut());
        self.units.append(&mut next.units);
        self.jobs.append(&mut next.jobs);
        self.outputs.append(&mut next.outputs);
        self.sweeps.append(&mut next.sweeps);
        for (worker, effort) in next.workers {
            *self.workers.entry(worker).or_default() += effort;
        }
        Plan { waiting: next.waiting, ..self }
    }
}

/// Fitting a winner again, or scoring a search's survivors on more rows, adds no variant.
fn new_variants(earlier: &[Sweep], later: &[Sweep]) -> usize {
    let variants = |sweeps: &[Sweep]| -> HashSet<_> {
        let swept = sweeps.iter().filter(|sweep| sweep.is_round || sweep.members.len() > 1);
        swept.flat_map(|sweep| sweep.members.iter().map(|member| (sweep.id, *member))).collect()
    };
    variants(later).difference(&variants(earlier)).count()
}
