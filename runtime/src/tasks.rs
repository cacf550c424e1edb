//! Cuts a job into tasks, once its table's blocks and groups are counted.

use std::sync::Arc;

use itertools::Itertools;
use sheaf_compiler::bundles::{self, Choice, Counts, Family, Machine};
use sheaf_compiler::plan::{Job, Kind, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::Result;

use crate::stage::{Stage, Task};
use crate::worker::{Worker, is_summed};

/// Tiny gathers over different inputs, such as the medians of thousands of short columns, share a
/// task: for up to this long, and while each slot still has this many.
const PACK_SECONDS: f64 = 1e-3;
const PACKS_PER_SLOT: usize = 32;

pub fn pass(worker: &Worker, stage: &Stage, job: &Job, id: NodeId) -> Vec<Task> {
    let plan = &worker.plan;
    let table = stage.tables.get(&id);
    let spans = table.map_or_else(|| worker.pieces(id), |table| table.spans.len());
    let Some(table) = table.filter(|_| plan[id].split.is_some()) else {
        return (0..spans).map(|span| Task::Pass { span, fold: None }).collect();
    };
    let kinds: Vec<Kind> =
        job.units.iter().map(|unit| plan[plan[*unit].families[0][0]].kind).unique().collect();
    let folds = std::iter::once(None).chain((0..table.folds.count()).map(Some));
    let has_work = |(fold, span): &(Option<usize>, usize)| {
        kinds.iter().any(|kind| is_summed(*kind, &table.folds, *fold, table.part_of(*span)))
    };
    folds
        .cartesian_product(0..spans)
        .filter(has_work)
        .map(|(fold, span)| Task::Pass { span, fold })
        .collect()
}

pub struct Gather {
    /// The dearest come first.
    pub tasks: Vec<Task>,
    /// How many tasks each fold has.
    pub parcels: usize,
    /// By shuffle.
    pub choices: Vec<(UnitId, Choice)>,
}

pub fn gather(
    worker: &Arc<Worker>,
    stage: &Arc<Stage>,
    job: &Job,
    id: NodeId,
    machine: Machine,
) -> Result<Gather> {
    let (plan, table) = (&worker.plan, &stage.tables[&id]);
    let run = worker.start(stage.clone());
    let folds = table.folds.count();
    let (mut tasks, mut choices, mut parcels) = (Vec::new(), Vec::new(), 0);
    for unit in job.units.iter().map(|unit| &plan[*unit]) {
        let first = &plan[unit.families[0][0]];
        let over = if let Kind::Gather(over) = first.kind { over } else { Over::All };
        let seen = || (0..folds).flat_map(|fold| table.seen(fold, over));
        let (rows, bytes) = seen().fold((0, 0), |(r, b), block| (r + block.rows, b + block.bytes));
        let counts = Counts {
            folds,
            keys: run.length(first.by.map(|by| by.keys)),
            classes: run.length(first.classes),
            rows: rows as f64 / folds as f64,
            row_bytes: bytes as f64 / rows.max(1) as f64,
        };
        let choice = bundles::choose(plan, unit, counts, machine);
        let shuffle = unit.inputs.first().filter(|input| plan[**input].kind == UnitKind::Shuffle);
        choices.extend(shuffle.map(|shuffle| (*shuffle, choice)));
        let sets = bundles::input_sets(plan, unit);
        let dealt = sets.iter().flat_map(|set| bundles::deal(plan, set, choice.bundles));
        let timed = dealt.map(|bundle| (bundles::task_seconds(plan, &bundle, counts), bundle));
        let most = match choice.bundles {
            1 => (sets.len() * folds).div_ceil(PACKS_PER_SLOT * machine.slots),
            _ => 1,
        };
        for (seconds, bundle) in packed(timed, most) {
            let families: Vec<Vec<NodeId>> = bundle.iter().map(|family| family.to_vec()).collect();
            tasks.extend((0..folds).map(|fold| {
                let families = families.clone();
                (seconds, Task::Gather { unit: unit.id, families, fold, parcel: parcels })
            }));
            parcels += 1;
        }
    }
    tasks.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    Ok(Gather { tasks: tasks.into_iter().map(|(_, task)| task).collect(), parcels, choices })
}

/// Joins up to `most` bundles into one task while that stays short. Each comes with its seconds.
fn packed<'a>(
    bundles: impl Iterator<Item = (f64, Vec<Family<'a>>)>,
    most: usize,
) -> impl Iterator<Item = (f64, Vec<Family<'a>>)> {
    let packs = bundles.map(|(seconds, bundle)| (seconds, 1, bundle)).coalesce(move |mut a, b| {
        if a.1 >= most || a.0 + b.0 > PACK_SECONDS {
            return Err((a, b));
        }
        a.2.extend(b.2);
        Ok((a.0 + b.0, a.1 + b.1, a.2))
    });
    packs.map(|(seconds, _, families)| (seconds, families))
}
