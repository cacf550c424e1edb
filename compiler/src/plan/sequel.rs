//! Joins the plans of one run into one, for its picture and its statistics.

use super::{JobId, JobKind, NodeId, Plan, UnitId};

impl Plan {
    pub fn followed_by(mut self, mut next: Plan) -> Plan {
        let counts = (self.nodes.len(), self.units.len(), self.jobs.len(), self.outputs.len());
        let node = |id: &mut NodeId| id.0 += counts.0;
        let unit = |id: &mut UnitId| id.0 += counts.1;
        let job = |id: &mut JobId| id.0 += counts.2;
        next.nodes.iter_mut().for_each(|node| node.renumber(|id| NodeId(id.0 + counts.0)));
        next.outputs.iter_mut().for_each(|output| node(&mut output.table));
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
        self.nodes.append(&mut next.nodes);
        self.units.append(&mut next.units);
        self.jobs.append(&mut next.jobs);
        self.outputs.append(&mut next.outputs);
        for (worker, effort) in next.workers {
            *self.workers.entry(worker).or_default() += effort;
        }
        self.variants += next.variants;
        Plan { folds: self.folds.max(next.folds), waiting: next.waiting, ..self }
    }
}
