//! Groups the optimized nodes into units.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    Expected, JobId, Kind, Node, NodeId, Over, Plan, Sweep, Unit, UnitId, UnitKind, jobs, keys,
    served,
};
use crate::Options;
use crate::bundles::{self, Counts};
use crate::graph::{Draft, Graph, unite};
use crate::rules::{Rooted, Rule};

/// Guesses, for a plan that has not run.
const FOLDS: usize = 5;
const BYTES_PER_NUMBER: f64 = 4.0;

/// Queries that each make a table run in waves of about this many rows, so that a wave's tables are
/// read and dropped before the next wave. A wave still has a few tasks for every slot.
const WAVE_ROWS: f64 = 4e6;
/// The same for loops over a graph, whose tables are narrow.
const LOOP_WAVE_ROWS: f64 = 32e6;
const WAVE_TASKS_PER_SLOT: usize = 4;

/// For each node, the units that a reader of it reads.
pub(super) type Sources = Vec<Vec<UnitId>>;

pub(crate) fn build(rooted: Rooted, options: &Options) -> Plan {
    let graph = &rooted.graph;
    let mut live = rooted.live();
    if options.disabled.contains(&Rule::Columns) {
        let scans = live.iter().filter(|id| graph[**id].node.kind == Kind::Scan);
        let fields = scans.flat_map(|scan| graph.readers(*scan));
        let fields: Vec<_> =
            fields.filter(|id| matches!(graph[*id].node.kind, Kind::Field(_))).collect();
        live = live.into_iter().chain(fields).sorted().dedup().collect();
    }
    let mut numbers = vec![None; live.last().map_or(0, |id| id.0 + 1)];
    live.iter().zip(0..).for_each(|(id, at)| numbers[id.0] = Some(NodeId(at)));
    let number = |id: NodeId| *numbers.get(id.0)?;
    let new = |id| number(id).expect("what a live node names is live");
    let keys = if options.is_cached { keys::keys(graph, &live, options) } else { Vec::new() };
    let node = |(at, id): (usize, &NodeId)| {
        let mut node = graph[*id].node.clone();
        node.renumber(new);
        node.key = keys.get(at).copied().flatten();
        node
    };
    let nodes: Vec<Node> = live.iter().enumerate().map(node).collect();
    let splits = nodes.iter().filter_map(|node| node.split).dedup();
    let mut plan = Plan {
        variants: 0,
        folds: splits.map(|split| graph.folds(live[split.0])).max().unwrap_or(0),
        axes: Vec::new(),
        workers: Default::default(),
        share: options.share,
        slots: options.machine.slots,
        units: Vec::new(),
        jobs: Vec::new(),
        outputs: rooted.outputs.clone(),
        nodes: Arc::new(nodes),
        waiting: Vec::new(),
        sweeps: Vec::new(),
        legs: Vec::new(),
        standings: Vec::new(),
        runs: Default::default(),
    };
    plan.outputs.iter_mut().for_each(|output| output.table = new(output.table));

    let drafts: Vec<&Draft> = live.iter().map(|id| &graph[*id]).collect();
    let sources = group(&mut plan, &drafts);
    for at in 0..plan.units.len() {
        if plan.units[at].kind == UnitKind::Shuffle {
            let reduce = &plan.units[at + 1];
            let counts = estimate(graph, drafts[reduce.families[0][0].0]);
            plan.units[at].choice = Some(bundles::choose(&plan, reduce, counts, options.machine));
            let (rows, row_bytes) =
                (counts.rows / counts.keys.max(1) as f64, Some(counts.row_bytes));
            plan.units[at].expected = Some(Expected { rows, row_bytes });
        }
    }
    let renumbered = |sweep: &Sweep| Some(Sweep { query: number(sweep.query)?, ..sweep.clone() });
    plan.sweeps = rooted.sweeps.iter().filter_map(renumbered).collect();
    served::count(&mut plan, &sources);
    // A file that is the only output appears whole or not at all, so it may stream.
    let is_lone_file = matches!(&plan.outputs[..], [one] if one.to != super::Destination::Print);
    let outputs_wait = !is_lone_file && drafts.iter().any(|draft| draft.properties().is_opaque);
    jobs::schedule(&mut plan, &sources, options.machine.is_cluster, outputs_wait);
    plan
}

/// Nodes are one unit if they run one operator over the same units' results, and either have the
/// same settings (as one step's nodes for many columns do) or were fused or nested.
fn group(plan: &mut Plan, drafts: &[&Draft]) -> Sources {
    let table_columns = plan.table_columns();
    let reads = |id: NodeId| -> Vec<NodeId> {
        let carried = table_columns[id.0].iter().flat_map(|column| &plan[*column].inputs);
        match plan.is_in_table(id) {
            true => plan[id].rows.into_iter().collect(),
            false => plan[id].references().chain(carried.copied()).collect(),
        }
    };
    let reads: Vec<Vec<NodeId>> = (0..plan.nodes.len()).map(NodeId).map(reads).collect();
    let mut sources: Sources = vec![Vec::new(); plan.nodes.len()];
    let mut groups: IndexMap<_, (UnitId, Vec<NodeId>), RandomState> = IndexMap::default();
    let mut rows_before = HashMap::default();
    for id in in_order(&reads) {
        let (node, draft) = (&plan.nodes[id.0], drafts[id.0]);
        let mut inputs: Vec<UnitId> =
            reads[id.0].iter().flat_map(|n| &sources[n.0]).copied().collect();
        inputs.sort_unstable();
        inputs.dedup();
        let Some(origin) = &draft.origin else {
            sources[id.0] = inputs;
            continue;
        };
        let settings = (!draft.is_fused).then(|| draft.family.unwrap_or(origin.fingerprint));
        // Each split is a copy of its rows, so they are made one at a time.
        let table = match node.kind {
            Kind::Query { splits: false } => None,
            _ => plan.table_of(id),
        };
        let what = (node.kind, origin.op.name.as_str(), origin.step, settings);
        let key = (draft.owner, what, table, inputs.clone());
        let mut wave = 0;
        let read = node.inputs.iter().filter_map(|list| plan.table_of(*list));
        let rows = read.map(|table| drafts[table.0].size).reduce(f64::max);
        if node.kind.is_table() && (origin.properties.loops || rows.is_some()) {
            let most = if origin.properties.loops { LOOP_WAVE_ROWS } else { WAVE_ROWS };
            let rows = draft.size.max(rows.unwrap_or(0.0));
            let before = rows_before.entry(key.clone()).or_insert(0.0);
            wave = (*before / most) as usize;
            *before += rows.min(most / (WAVE_TASKS_PER_SLOT * plan.slots) as f64);
        }
        let (unit, members) = groups.entry((key, wave)).or_insert_with(|| {
            let units = &mut plan.units;
            if matches!(node.kind, Kind::Gather(Over::Training | Over::HeldOut)) {
                inputs = vec![add(units, UnitKind::Shuffle, draft, inputs.clone())];
            }
            let kind = match node.kind {
                Kind::Scan => UnitKind::Scan,
                Kind::Map | Kind::Filter => UnitKind::Map,
                _ => UnitKind::Reduce,
            };
            (add(units, kind, draft, inputs), Vec::new())
        });
        members.push(id);
        sources[id.0] = vec![*unit];
    }
    for (unit, members) in groups.into_values() {
        describe(&mut plan.units[unit.0], members, drafts);
    }
    sources
}

/// The nodes, each after those that it reads, and otherwise in the order of the text.
fn in_order(reads: &[Vec<NodeId>]) -> Vec<NodeId> {
    let mut readers = vec![Vec::new(); reads.len()];
    for (id, read) in reads.iter().enumerate() {
        read.iter().for_each(|input| readers[input.0].push(id));
    }
    let mut missing: Vec<usize> = reads.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> = missing.iter().positions(|n| *n == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(reads.len());
    while let Some(Reverse(id)) = ready.pop() {
        order.push(NodeId(id));
        for &reader in &readers[id] {
            missing[reader] -= 1;
            ready.extend((missing[reader] == 0).then_some(Reverse(reader)));
        }
    }
    order
}

fn add(units: &mut Vec<Unit>, kind: UnitKind, first: &Draft, inputs: Vec<UnitId>) -> UnitId {
    let id = UnitId(units.len());
    let is_shuffle = kind == UnitKind::Shuffle;
    units.push(Unit {
        id,
        kind,
        step: first.origin.as_ref().map_or("", |origin| origin.step).into(),
        label: "rows of each group".into(),
        inputs,
        params: Vec::new(),
        variants: 0,
        width: 1,
        per_fold: first.node.split.is_some() && !first.node.kind.is_table(),
        loops: first.properties().loops && !is_shuffle,
        rules: Vec::new(),
        job: JobId(0),
        choice: None,
        expected: None,
        stats: None,
        families: Vec::new(),
    });
    id
}

fn describe(unit: &mut Unit, members: Vec<NodeId>, drafts: &[&Draft]) {
    let mut families: IndexMap<_, Vec<NodeId>, RandomState> = IndexMap::default();
    let mut params = Vec::new();
    for &id in &members {
        let draft = drafts[id.0];
        let kin = draft.family.map(|family| (family, draft.node.references().collect::<Vec<_>>()));
        families.entry(kin.ok_or(id)).or_default().push(id);
        unite(&mut params, &draft.params);
        unite(&mut unit.rules, &draft.rules);
    }
    unit.families = families.into_values().collect();
    unit.params = params.iter().map(|name| name.to_string()).collect();

    // Of other tables the planner only assumes that they are as long as their input.
    let is_sized =
        |draft: &&Draft| matches!(draft.node.kind, Kind::Scan | Kind::Query { splits: true });
    let rows: f64 = members.iter().map(|id| drafts[id.0]).filter(is_sized).map(|d| d.size).sum();
    unit.expected = (rows > 0.0).then_some(Expected { rows, row_bytes: None });

    let origins = || members.iter().filter_map(|id| drafts[id.0].origin.as_deref());
    let labels: Vec<&str> =
        origins().map(|origin| &*origin.label).dedup().unique().take(3).collect();
    unit.label = match labels[..] {
        [first, second, _] => format!("{first}, {second}, .."),
        _ => labels.join(", "),
    };
    // One step's nodes for several columns are in one unit without any rule's help.
    let is_batch = |(a, b): (&Vec<NodeId>, &Vec<NodeId>)| {
        let [a, b] = [a, b].map(|family| drafts[family[0].0]);
        let settings = |draft: &Draft| draft.origin.as_ref().map(|origin| origin.fingerprint);
        a.node.inputs == b.node.inputs || a.properties().mixes_inputs || settings(a) != settings(b)
    };
    if drafts[members[0].0].is_fused && unit.families.iter().tuple_windows().any(is_batch) {
        unite(&mut unit.rules, &[Rule::Fuse]);
    }
    if unit.families.len() < members.len() {
        unit.rules.push(Rule::Nest);
    }
    unit.rules.sort_unstable();
}

fn estimate(graph: &Graph, gather: &Draft) -> Counts {
    let node = &gather.node;
    let size = |id: Option<NodeId>| id.map_or(1.0, |id| graph[id].size);
    let folds =
        node.split.map(|split| graph.folds(split)).filter(|folds| *folds > 0).unwrap_or(FOLDS);
    let trained = if folds > 1 { 1.0 - 1.0 / folds as f64 } else { 1.0 };
    Counts {
        folds,
        keys: size(node.by.map(|by| by.keys)) as usize,
        classes: size(node.classes) as usize,
        rows: size(node.rows) * trained,
        row_bytes: gather.size * BYTES_PER_NUMBER,
    }
}
