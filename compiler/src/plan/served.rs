//! Counts the plan's variants, and those that each unit serves.

use std::collections::BTreeMap;

use super::units::Sources;
use super::{NodeId, Plan};

/// `collectors` are the queries that join variants into one table, and how many each joins.
pub(super) fn count(plan: &mut Plan, sources: &Sources, collectors: BTreeMap<NodeId, usize>) {
    let mut serves: Vec<Vec<usize>> = vec![Vec::new(); plan.units.len()];
    let mut joins = vec![0; plan.units.len()];
    let mut variants = 0;
    for (&query, &count) in &collectors {
        for inputs in [&plan[query].inputs, &plan[query].states] {
            for (at, input) in inputs.iter().enumerate() {
                let variant = variants + at * count / inputs.len();
                sources[input.0].iter().for_each(|unit| serves[unit.0].push(variant));
            }
        }
        joins[sources[query.0][0].0] += count;
        variants += count;
    }
    // What follows a collector serves the variants that it joined.
    let mut follows = joins.clone();
    for unit in plan.units.iter().filter(|unit| joins[unit.id.0] == 0) {
        follows[unit.id.0] = unit.inputs.iter().map(|input| follows[input.0]).max().unwrap_or(0);
    }
    // An output that follows none is a pipeline with no sweep: one variant.
    for output in &plan.outputs {
        let units = &sources[output.table.0];
        if units.iter().all(|unit| follows[unit.0] == 0) {
            units.iter().for_each(|unit| serves[unit.0].push(variants));
            variants += 1;
        }
    }
    for unit in plan.units.iter_mut().rev() {
        let mut own = std::mem::take(&mut serves[unit.id.0]);
        own.sort_unstable();
        own.dedup();
        unit.variants = own.len().max(follows[unit.id.0]).max(1);
        if joins[unit.id.0] == 0 {
            unit.inputs.iter().for_each(|input| serves[input.0].extend(&own));
        }
    }
    plan.variants = variants;
}
