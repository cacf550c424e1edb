//! Counts the plan's variants, those that each unit serves, and the results that it gives them.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::units::Sources;
use super::{Destination, NodeId, Plan};

pub(super) fn count(plan: &mut Plan, sources: &Sources) {
    let joined: BTreeMap<NodeId, usize> =
        plan.sweeps.iter().map(|sweep| (sweep.query, sweep.members.len())).collect();
    let mut serves: Vec<Vec<usize>> = vec![Vec::new(); plan.units.len()];
    let mut joins = vec![0; plan.units.len()];
    let mut first_served = vec![usize::MAX; plan.nodes.len()];
    let mut variants = 0;
    for (&query, &count) in &joined {
        for inputs in [&plan[query].inputs, &plan[query].states] {
            for (at, input) in inputs.iter().enumerate() {
                let variant = variants + at * count / inputs.len();
                first_served[input.0] = first_served[input.0].min(variant);
                sources[input.0].iter().for_each(|unit| serves[unit.0].push(variant));
            }
        }
        joins[sources[query.0][0].0] += count;
        variants += count;
    }
    // What follows a sweep's query serves the variants that it joined.
    let mut follows = joins.clone();
    for unit in plan.units.iter().filter(|unit| joins[unit.id.0] == 0) {
        follows[unit.id.0] = unit.inputs.iter().map(|input| follows[input.0]).max().unwrap_or(0);
    }
    // An output that follows none is a pipeline with no sweep: one variant.
    for output in plan.outputs.iter().filter(|o| !matches!(o.to, Destination::Exhibit(..))) {
        let units = &sources[output.table.0];
        if units.iter().all(|unit| follows[unit.0] == 0) {
            units.iter().for_each(|unit| serves[unit.0].push(variants));
            variants += 1;
        }
    }
    // Nodes that serve the same first variant are parts of one result, such as its columns.
    for (id, node) in plan.nodes.iter().enumerate().rev() {
        for input in node.references() {
            first_served[input.0] = first_served[input.0].min(first_served[id]);
        }
    }
    for unit in plan.units.iter_mut().rev() {
        unit.width = unit.nodes().map(|node| first_served[node.0]).dedup().unique().count().max(1);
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
