//! Finds the jobs that can go to a cluster together.
//!
//! A sweep that makes a table for each variant also has a few small jobs for each. One at a time, they
//! would spend far longer on their way to a worker than on their work.

use std::collections::HashMap;

use sheaf_compiler::Plan;
use sheaf_compiler::plan::{Job, JobId, JobKind, UnitId, UnitKind};

use crate::stage::Stage;

/// The stage's job, and the light ones after it if it is light too, in rounds. No job reads what
/// another of its round makes, and a round starts with the earliest job that is left.
pub fn from(plan: &Plan, stage: &Stage) -> Vec<Vec<JobId>> {
    let jobs = (stage.job.0..).zip(&plan.jobs[stage.job.0..]);
    let (mut rounds, mut ready) = (vec![Vec::new()], HashMap::new());
    for (at, job) in jobs.take_while(|(_, job)| is_light(plan, stage, job)) {
        let units = || job.units.iter().chain(&job.derives);
        let round = units().map(|unit| first_round(plan, *unit, &mut ready)).max().unwrap_or(0);
        ready.extend(units().map(|unit| (*unit, round + 1)));
        rounds.resize(rounds.len().max(round + 1), Vec::new());
        rounds[round].push(JobId(at));
    }
    if rounds[0].is_empty() { vec![vec![stage.job]] } else { rounds }
}

/// Whether it copies no table's rows, and reads only those that are there already. The plan's order
/// keeps few tables in the store at once, and running such a job early does not undo that.
fn is_light(plan: &Plan, stage: &Stage, job: &Job) -> bool {
    let mut nodes = job.units.iter().flat_map(|unit| plan[*unit].nodes());
    match job.kind {
        JobKind::Pass(table) => job.keeps.is_empty() && stage.tables.contains_key(&table),
        JobKind::Derive => true,
        JobKind::Query => nodes.all(|query| plan[query].inputs.is_empty()),
        JobKind::Gather(_) | JobKind::Output(_) => false,
    }
}

/// The first round in which all that a unit reads is `ready`.
fn first_round(plan: &Plan, unit: UnitId, ready: &mut HashMap<UnitId, usize>) -> usize {
    let of_input = |input: &UnitId| {
        if plan[*input].kind == UnitKind::Map && !ready.contains_key(input) {
            let round = first_round(plan, *input, ready);
            ready.insert(*input, round);
        }
        ready.get(input).copied().unwrap_or(0)
    };
    plan[unit].inputs.iter().map(of_input).max().unwrap_or(0)
}
