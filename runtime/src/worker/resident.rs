//! A plan of maps over one scan, kept ready to be given rows directly.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use sheaf_compiler::plan::{JobId, JobKind, Kind};
use sheaf_compiler::{NodeId, Plan};
use sheaf_steps::Registry;
use sheaf_steps::operator::{Error, Result};

use super::program::Program;
use super::source::Source;
use super::{Run, Worker};
use crate::Config;
use crate::stage::Stage;
use crate::store::Memory;

pub struct Resident {
    run: Arc<Run>,
    program: Arc<Program>,
    /// The scan's columns that are read, and their places in the rows that are given.
    fields: Vec<(NodeId, usize)>,
    output: NodeId,
}

impl Resident {
    /// The plan has one output, and no job before it but for its states.
    pub fn new(plan: Plan, registry: &Registry, config: Config) -> Result<Self> {
        let worker =
            Arc::new(Worker::new(plan, registry, Arc::new(Memory::new(usize::MAX)), config)?);
        let mut stage = Stage::default();
        for (at, job) in worker.plan.jobs.iter().enumerate() {
            stage.job = JobId(at);
            let run = worker.start(Arc::new(stage.clone()));
            match job.kind {
                JobKind::Derive => run.reduce(0)?,
                JobKind::Output(index) => {
                    let output = worker.plan.outputs[index].table;
                    let field = |(at, node): (usize, &sheaf_compiler::plan::Node)| match node.kind {
                        Kind::Field(place) => Some((NodeId(at), place)),
                        _ => None,
                    };
                    let fields = worker.plan.nodes.iter().enumerate().filter_map(field).collect();
                    return Ok(Self { program: run.program(&[output]), run, fields, output });
                }
                _ => break,
            }
            stage.parcels.insert(stage.job, 1);
        }
        Err(Error::new("this plan does more than map rows"))
    }

    /// The output's columns for these rows.
    pub fn answer(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let columns = self.fields.iter().map(|(id, place)| (*id, Ok(rows.column(*place).clone())));
        let values =
            self.run.evaluate(&self.program, Source::given(rows.num_rows(), columns.collect()), 0);
        Ok(values.list(self.output)?.iter().map(|column| column.array.clone()).collect())
    }
}
