//! The task of a query, and the tables that it reads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::execution::TaskContext;
use sheaf_compiler::plan::{JobId, Kind};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{self, Error, Folds, Notes, QueryInput, Result, batch_with, schema_of};

use super::call::guarded;
use super::program::Program;
use super::sink::Blocks;
use super::source::Source;
use super::{Run, Tally, lock};
use crate::stage::{Block, Table};
use crate::store::{Holds, Key};

impl Run {
    pub(super) fn query(self: &Arc<Self>, id: NodeId, context: &Arc<TaskContext>) -> Result<Table> {
        let (plan, start) = (self.plan(), Instant::now());
        let tables = plan.query_tables(id, &self.worker.table_columns[id.0]);
        let carried = tables.iter().flat_map(|(_, carried)| carried).copied().collect();
        let is_alone = tables.len() == 1 && self.nodes().nth(1).is_none();
        let is_one_of_many = self.nodes().nth(2 * self.worker.config.threads).is_some();
        let view = |(list, carried)| {
            Arc::new(View { is_alone, is_one_of_many, ..View::new(self.clone(), list, carried) })
        };
        let views: Vec<Arc<View>> = tables.into_iter().map(view).collect();
        let in_every_fold = |state: &NodeId| {
            let split = plan[*state].split.and_then(|split| self.stage.tables.get(&split));
            (0..split.map_or(1, |table| table.folds.count()))
                .map(|fold| self.state(*state, fold))
                .collect()
        };
        let notes = Notes::default();
        let input = QueryInput {
            tables: views.iter().map(|view| view.clone() as Arc<dyn operator::Table>).collect(),
            states: plan[id].states.iter().map(in_every_fold).collect(),
            task: self.task(None, 0, &notes),
            context: context.clone(),
        };
        let made = guarded(|| {
            let (runner, settings) = self.operator(id)?;
            let mut out = Blocks::new(self, id, carried);
            (runner.query)(settings, &input, &mut out)?;
            let folds = match plan[id].kind {
                Kind::Query { splits: true } => Folds::from_state(&input.states[0][0].clone()?)?,
                _ => Folds::default(),
            };
            Ok(Table::of_parts(out.finish()?, folds))
        });
        self.tell(&[(id, &[])], 0, notes.take());
        self.queried(id, &input.states, made.as_ref().err());
        let mut table = made.unwrap_or_else(|error| {
            let failed = Block {
                place: (id.0, 0),
                error: Some(self.failure(id, error)),
                ..Block::default()
            };
            Table::of_parts(vec![failed], Folds::default())
        });
        for view in &views {
            table.failed.extend(lock(&view.failed).drain(..).map(|(id, _, error)| (id, error)));
        }
        let (rows, bytes) =
            table.blocks.iter().fold((0, 0), |(r, b), block| (r + block.rows, b + block.bytes));
        self.tally(self.unit_of(id), Tally::since(start, rows, bytes));
        Ok(table)
    }
}

/// Some columns of a table, worked out as its pieces are read.
pub struct View {
    run: Arc<Run>,
    list: NodeId,
    /// The carries that take columns of this table into the query's.
    carried: Vec<NodeId>,
    schema: SchemaRef,
    program: Arc<Program>,
    pieces: Pieces,
    /// Whether nothing else in its job reads a table, and whether it reads each piece only once.
    is_alone: bool,
    reads_once: AtomicBool,
    /// Whether its job has enough other queries to keep every thread busy.
    is_one_of_many: bool,
    /// A carried column that fails is passed on as nulls, and then fails only those that read it.
    /// This has its earliest piece that failed.
    failed: Mutex<Vec<(NodeId, usize, Error)>>,
}

enum Pieces {
    Scan(NodeId),
    /// Blocks, with the fold that holds each out.
    Stored(Vec<(Block, usize)>),
}

impl View {
    pub fn new(run: Arc<Run>, list: NodeId, carried: Vec<NodeId>) -> Self {
        let plan = run.plan();
        let data_type = |id: &NodeId| plan[*id].data_type.clone().unwrap_or(DataType::Null);
        let schema = schema_of(plan[list].inputs.iter().chain(&carried).map(data_type));
        let sources = carried.iter().map(|id| plan[*id].inputs[0]);
        let goals: Vec<NodeId> = sources.chain([list]).chain(plan[list].rows).collect();
        let id = plan.table_of(list).unwrap_or(list);
        let pieces = run.stage.tables.get(&id).map_or(Pieces::Scan(id), |table| {
            let held_out =
                |fold| table.seen(fold, Over::HeldOut).map(move |block| (block.clone(), fold));
            Pieces::Stored((0..table.folds.count()).flat_map(held_out).collect())
        });
        Self {
            program: run.program(&goals),
            run,
            list,
            carried,
            schema,
            pieces,
            is_alone: false,
            is_one_of_many: false,
            reads_once: false.into(),
            failed: Mutex::default(),
        }
    }

    fn batch(&self, piece: usize, source: Source, fold: usize) -> Result<RecordBatch> {
        self.run.check_not_stopped()?;
        let values = self.run.evaluate(&self.program, source, fold);
        let rows = values.rows(self.list)?;
        let mut columns: Vec<_> = values.list(self.list)?.iter().map(|c| c.array.clone()).collect();
        for &id in &self.carried {
            columns.push(values.array(self.run.plan()[id].inputs[0]).unwrap_or_else(|error| {
                let mut failed = lock(&self.failed);
                failed.retain(|(other, at, _)| *other != id || *at <= piece);
                if failed.iter().all(|(other, ..)| *other != id) {
                    failed.push((id, piece, error));
                }
                values.nulls(id, rows)
            }));
        }
        batch_with(self.schema.clone(), columns, rows)
    }
}

impl operator::Table for View {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn own(&self) -> usize {
        self.run.plan()[self.list].inputs.len()
    }

    fn pieces(&self) -> usize {
        match &self.pieces {
            Pieces::Scan(scan) => self.run.worker.pieces(*scan),
            Pieces::Stored(blocks) => blocks.len(),
        }
    }

    fn drop_as_read(&self) {
        // Under a split, a block may be a piece of several folds.
        self.reads_once.store(self.is_alone && self.run.plan()[self.list].split.is_none(), Relaxed);
    }

    fn pieces_ahead(&self) -> usize {
        let row_bytes = 8 * self.schema.fields().len();
        let bytes = match &self.pieces {
            Pieces::Scan(scan) => self.run.piece_bytes(*scan, row_bytes),
            Pieces::Stored(_) if self.is_one_of_many => return 0,
            Pieces::Stored(blocks) => {
                let bytes = |(block, _): &(Block, _)| block.bytes.max(block.rows * row_bytes);
                blocks.iter().map(bytes).max().unwrap_or(0)
            }
        };
        (self.run.worker.config.reader_memory() / bytes.max(1)).max(1)
    }

    fn batches(&self, piece: usize) -> Box<dyn Iterator<Item = Result<RecordBatch>> + '_> {
        match &self.pieces {
            Pieces::Scan(scan) => {
                Box::new(self.run.scan(*scan, piece).map(move |rows| self.batch(piece, rows, 0)))
            }
            Pieces::Stored(blocks) => {
                let (block, fold) = &blocks[piece];
                let batch = self.batch(piece, Source::stored(block), *fold);
                if self.reads_once.load(Relaxed) {
                    let key =
                        |job: &JobId| Key { job: *job, holds: Holds::Blocks, place: block.place };
                    let keys = self.run.job().frees_blocks.iter().map(key);
                    keys.for_each(|key| self.run.worker.store.release(key));
                }
                Box::new(std::iter::once(batch))
            }
        }
    }
}
