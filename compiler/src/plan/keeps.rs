//! Chooses the columns that go into the store, and when they leave it.
//!
//! A file is read once, and a map that is the same in every fold runs once: what a later job needs
//! of them is kept. A table that only one query or output reads streams to it instead.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use itertools::Itertools;

use super::{Job, JobId, JobKind, Kind, NodeId, Plan};

pub(super) fn choose(plan: &mut Plan, is_cluster: bool, outputs_wait: bool) {
    let table_columns = plan.table_columns();
    let reads: Vec<Vec<Read>> =
        plan.jobs.iter().map(|job| reads(plan, job, &table_columns)).collect();
    let readers = reads.iter().flatten().counts_by(|read| read.table);
    let filters =
        plan.nodes.iter().filter(|node| node.kind == Kind::Filter).filter_map(|node| node.rows);
    let mut keeper = Keeper {
        plan,
        filters: filters.counts().into_iter().collect(),
        jobs: Vec::new(),
        made_in: HashMap::new(),
        last_read: BTreeMap::new(),
    };
    let first_output = plan.jobs.iter().position(|job| matches!(job.kind, JobKind::Output(_)));
    for (at, (job, own)) in plan.jobs.iter().zip(&reads).enumerate() {
        let is_for_all = outputs_wait && Some(at) == first_output;
        for (table, reads) in reads[at..if is_for_all { reads.len() } else { at + 1 }]
            .iter()
            .flatten()
            .into_group_map_by(|read| read.table)
            .into_iter()
            .sorted_by_key(|(table, _)| *table)
        {
            let streams = match job.kind {
                JobKind::Pass(_) => true,
                JobKind::Query => readers[&table] == 1,
                JobKind::Output(_) => readers[&table] == 1 && !is_cluster && !outputs_wait,
                _ => false,
            };
            if !streams && plan[table].split.is_none() {
                keeper.run(Job::new(JobKind::Pass(table), Vec::new()), reads);
            }
        }
        keeper.run(job.clone(), own.iter().collect());
    }

    let Keeper { mut jobs, last_read, .. } = keeper;
    let is_needed = |job: &Job| {
        !(matches!(job.kind, JobKind::Pass(_)) && job.units.is_empty() && job.keeps.is_empty())
    };
    let mut scanned = HashSet::new();
    // A scan's first pass counts its rows, even if no column is kept.
    let is_needed: Vec<bool> = jobs
        .iter()
        .map(|job| match job.kind {
            JobKind::Pass(table) if plan[table].kind == Kind::Scan && scanned.insert(table) => true,
            _ => is_needed(job),
        })
        .collect();
    let numbers: Vec<usize> = is_needed
        .iter()
        .scan(0, |next, needed| Some(std::mem::replace(next, *next + usize::from(*needed))))
        .collect();
    for (made, at) in last_read.into_iter().filter(|(made, _)| is_needed[*made]) {
        let at = (at..jobs.len()).find(|at| is_needed[*at]).unwrap_or(at);
        jobs[at].frees_blocks.push(JobId(numbers[made]));
    }
    jobs.iter_mut()
        .for_each(|job| job.keeps = job.keeps.iter().copied().sorted().dedup().collect());
    plan.jobs =
        jobs.into_iter().zip(is_needed).filter(|(_, needed)| *needed).map(|(job, _)| job).collect();
}

/// One going over a table's blocks, for some columns.
struct Read {
    table: NodeId,
    columns: Vec<NodeId>,
}

fn reads(plan: &Plan, job: &Job, table_columns: &[Vec<NodeId>]) -> Vec<Read> {
    let nodes = job.units.iter().flat_map(|unit| plan[*unit].nodes());
    let read = |columns: Vec<NodeId>| Some(Read { table: plan.table_of(columns[0])?, columns });
    match job.kind {
        JobKind::Pass(table) | JobKind::Gather(table) => {
            let mut seen = HashSet::new();
            let columns = nodes.flat_map(|id| plan[id].rows.into_iter().chain(plan[id].columns()));
            vec![Read { table, columns: columns.filter(|id| seen.insert(*id)).collect() }]
        }
        JobKind::Query => {
            let tables = nodes.flat_map(|id| plan.query_tables(id, &table_columns[id.0]));
            let sources =
                |carried: Vec<NodeId>| carried.into_iter().map(|column| plan[column].inputs[0]);
            tables
                .filter_map(|(list, carried)| {
                    read([list].into_iter().chain(sources(carried)).collect())
                })
                .collect()
        }
        JobKind::Output(index) => read(vec![plan.outputs[index].table]).into_iter().collect(),
        JobKind::Derive => Vec::new(),
    }
}

struct Keeper<'a> {
    plan: &'a Plan,
    /// How many filters each set of rows has.
    filters: HashMap<NodeId, usize>,
    jobs: Vec<Job>,
    /// The job that first works out a column, or that makes or first passes over a table.
    made_in: HashMap<NodeId, usize>,
    last_read: BTreeMap<usize, usize>,
}

impl Keeper<'_> {
    fn run(&mut self, job: Job, reads: Vec<&Read>) {
        let (plan, at) = (self.plan, self.jobs.len());
        let is_pass = matches!(job.kind, JobKind::Pass(_));
        if job.kind == JobKind::Query {
            self.made_in
                .extend(job.units.iter().flat_map(|unit| plan[*unit].nodes()).map(|id| (id, at)));
        }
        self.jobs.push(job);
        let mut seen = HashSet::new();
        for read in reads {
            if is_pass {
                self.made_in.entry(read.table).or_insert(at);
            }
            let table_job = self.made_in.get(&read.table).copied();
            let mut open = read.columns.clone();
            while let Some(id) = open.pop() {
                let node = &plan[id];
                if node.kind.is_table() || !seen.insert(id) {
                    continue;
                }
                let made = if self.is_made_with_table(id) {
                    table_job
                } else {
                    self.made_in.get(&id).copied()
                };
                if let Some(made) = made.filter(|made| *made < at) {
                    if self.jobs[made].kind != JobKind::Query {
                        self.jobs[made].keeps.push(id);
                    }
                    self.last_read.insert(made, at);
                    continue;
                }
                if is_pass && node.kind == Kind::Map && node.split.is_none() {
                    self.made_in.insert(id, at);
                }
                open.extend(node.rows.into_iter().chain(node.columns()));
            }
            // Even with no column read, a query's blocks go when their last reader is done.
            self.last_read.extend(
                table_job.filter(|_| plan[read.table].kind != Kind::Scan).map(|made| (made, at)),
            );
        }
    }

    /// Whether a column comes with its table's blocks. Behind a scan's only filter, the rows that it
    /// drops are never stored.
    fn is_made_with_table(&self, id: NodeId) -> bool {
        let (plan, node) = (self.plan, &self.plan[id]);
        let Some(filter) = node.rows.filter(|_| !plan.is_in_table(id)).map(|rows| &plan[rows])
        else {
            return plan.is_in_table(id);
        };
        matches!(node.kind, Kind::Carry(_))
            && filter
                .rows
                .is_some_and(|scan| plan[scan].kind == Kind::Scan && self.filters[&scan] == 1)
            && plan.is_in_table(node.inputs[0])
            && self.reads_no_state(filter.inputs[0])
    }

    fn reads_no_state(&self, mask: NodeId) -> bool {
        let mut seen = HashSet::new();
        let mut open = vec![mask];
        while let Some(id) = open.pop() {
            if self.plan[id].all_states().next().is_some() {
                return false;
            }
            open.extend(self.plan[id].columns().filter(|input| seen.insert(*input)));
        }
        true
    }
}
