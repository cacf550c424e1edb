//! What a query reads and writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::TaskContext;
use itertools::Either;
use rayon::prelude::*;

use super::{Result, State, Task};

pub struct QueryInput<'a> {
    pub tables: Vec<Arc<dyn Table>>,
    /// Each state in every fold; one value if it lies under no split.
    pub states: Vec<Vec<Result<State>>>,
    pub task: Task<'a>,
    /// DataFusion's memory pool, spill folder and functions.
    pub context: Arc<TaskContext>,
}

/// Rows in pieces of a few megabytes, which are in row order and may be read in parallel. Under a
/// split, they are each fold's held-out rows.
pub trait Table: Send + Sync {
    /// The query's own columns, then those that are carried through it. Their names are `c0`, `c1`
    /// and so on.
    fn schema(&self) -> SchemaRef;

    /// How many of the columns are the query's own.
    fn own(&self) -> usize;

    fn pieces(&self) -> usize;

    /// How many whole pieces a reader has memory for. It is 0 if the pieces are small and no thread
    /// is idle, so that each is best read just where it is needed.
    fn pieces_ahead(&self) -> usize;

    fn batches(&self, piece: usize) -> Box<dyn Iterator<Item = Result<RecordBatch>> + '_>;

    /// Promises that no piece will be read twice. Rows that nothing else reads then leave the store
    /// as they are read, so that a copy of them takes no more memory.
    fn drop_as_read(&self);

    fn read(&self, piece: usize) -> Result<Vec<RecordBatch>> {
        self.batches(piece).collect()
    }
}

/// Takes a query's rows in their final order, in batches of any length. The columns are the
/// query's own fields, then each table's carried columns; their names do not matter.
pub trait Sink: Send {
    /// Adds rows to one part of a split.
    fn push_to(&mut self, part: usize, batch: RecordBatch) -> Result<()>;

    fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.push_to(0, batch)
    }
}

/// A table's batches in order, read a few pieces ahead on all threads.
pub fn in_order(table: &dyn Table) -> impl Iterator<Item = Result<RecordBatch>> + '_ {
    in_order_with(table, Ok)
}

/// The same, with each batch changed by the thread that read it.
pub fn in_order_with<'a, T: Send + 'a>(
    table: &'a dyn Table,
    change: impl Fn(RecordBatch) -> Result<T> + Copy + Sync + 'a,
) -> impl Iterator<Item = Result<T>> + 'a {
    let window = table.pieces_ahead().clamp(1, 2 * rayon::current_num_threads());
    (0..table.pieces()).step_by(window).flat_map(move |first| {
        let read = |piece| table.batches(piece).map(move |batch| change(batch?));
        if window == 1 {
            return Either::Left(read(first));
        }
        let pieces = first..table.pieces().min(first + window);
        let read: Vec<Vec<_>> = pieces.into_par_iter().map(|at| read(at).collect()).collect();
        Either::Right(read.into_iter().flatten())
    })
}

/// Columns as a batch, named `c0`, `c1` and so on.
pub fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let schema = schema_of(columns.iter().map(|array| array.data_type().clone()));
    batch_with(schema, columns, rows)
}

/// A batch that has its length even if it has no columns.
pub fn batch_with(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
}

pub fn schema_of(types: impl Iterator<Item = DataType>) -> SchemaRef {
    let fields =
        types.enumerate().map(|(at, data_type)| Field::new(format!("c{at}"), data_type, true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
