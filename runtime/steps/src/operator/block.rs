//! The rows that an operator reads.

use std::sync::Arc;

use arrow::array::ArrayRef;
use itertools::Itertools;
use rayon::prelude::*;
use sheaf_compiler::Shape;

use super::{Error, Result, State};

/// No block is longer. Blocks end at rows that depend on the data alone, so sums repeat exactly.
pub const BLOCK_ROWS: usize = 8192;

/// Some rows of an operator's inputs, in the order in which its lowering gave them.
#[derive(Clone)]
pub struct Block {
    pub rows: usize,
    pub inputs: Vec<Input>,
}

/// A list of columns, or one column as a list of one.
pub type Input = Arc<[Column]>;

#[derive(Clone)]
pub struct Column {
    /// For messages.
    pub name: Arc<str>,
    pub array: ArrayRef,
    /// A scaler still to be applied. Only an operator that `takes_affine` is given one.
    pub scaler: Option<State>,
    /// Why `array` is all null. Only a sum that is `sliced_by` a derive is given such a column, so
    /// that it fails only the variants whose slice holds it.
    pub failed: Option<Error>,
}

impl Block {
    pub fn column(&self, input: usize) -> &Column {
        &self.inputs[input][0]
    }

    pub fn array(&self, input: usize) -> &ArrayRef {
        &self.column(input).array
    }

    pub fn list(&self, input: usize) -> &[Column] {
        &self.inputs[input]
    }

    /// The same inputs, with each array changed to one of `rows` rows.
    pub fn with_arrays(
        &self,
        rows: usize,
        mut change: impl FnMut(&ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Block> {
        let mut changed = |input: &Input| {
            input.iter().map(|column| Ok(column.with_array(change(&column.array)?))).collect()
        };
        Ok(Block { rows, inputs: self.inputs.iter().map(&mut changed).collect::<Result<_>>()? })
    }
}

impl Column {
    pub fn new(name: Arc<str>, array: ArrayRef) -> Self {
        Self { name, array, scaler: None, failed: None }
    }

    pub fn with_array(&self, array: ArrayRef) -> Self {
        let (scaler, failed) = (self.scaler.clone(), self.failed.clone());
        Self { name: self.name.clone(), array, scaler, failed }
    }
}

/// A group's rows: at least one block, any of which may be empty. Blocks may be asked for again and
/// from several threads; each time, the maps that lead to them are run again.
pub trait Rows: Sync {
    fn blocks(&self) -> usize;

    fn block(&self, index: usize) -> Result<Block>;

    /// No more rows than this, and exactly this many unless they are filtered.
    fn at_most(&self) -> usize;

    /// Asks for more memory than the gather's `need`: `peak` gives its bytes from the rows' shape.
    /// The error must fail the whole batch.
    fn hold(&self, _peak: &dyn Fn(Shape) -> f64) -> Result<()> {
        Ok(())
    }
}

impl dyn Rows + '_ {
    pub fn iter(&self) -> impl Iterator<Item = Result<Block>> {
        (0..self.blocks()).map(|index| self.block(index))
    }

    /// Visits the blocks in order, while idle threads help to work them out.
    pub fn for_each(&self, mut visit: impl FnMut(&Block) -> Result<()>) -> Result<()> {
        in_waves(0..self.blocks(), |at| self.block(at), |block| visit(&block))
    }

    /// What `make` gives for each block, on all threads. Of several errors it gives the first.
    pub fn collect<T: Send>(&self, make: impl Fn(Block) -> Result<T> + Sync) -> Result<Vec<T>> {
        let made = (0..self.blocks()).into_par_iter().map(|at| make(self.block(at)?));
        made.collect::<Vec<_>>().into_iter().collect()
    }

    /// All the rows as one block, however long.
    pub fn concatenated(&self) -> Result<Block> {
        self.hold(&|shape| 2.0 * shape.bytes())?;
        let blocks: Vec<Block> = self.iter().collect::<Result<_>>()?;
        let mut columns: Vec<_> =
            blocks.iter().map(|block| block.inputs.iter().flat_map(|input| input.iter())).collect();
        blocks[0].with_arrays(blocks.iter().map(|block| block.rows).sum(), |_| {
            let pieces = columns.iter_mut().filter_map(|block| block.next());
            Ok(arrow::compute::concat(&pieces.map(|c| c.array.as_ref()).collect::<Vec<_>>())?)
        })
    }
}

impl Rows for Vec<Block> {
    fn blocks(&self) -> usize {
        self.len()
    }

    fn block(&self, index: usize) -> Result<Block> {
        Ok(self[index].clone())
    }

    fn at_most(&self) -> usize {
        self.as_slice().iter().map(|block| block.rows).sum()
    }
}

/// Visits what `make` gives for each item, in order. Idle threads make the next few.
pub fn in_waves<I: Send, T: Send>(
    items: impl Iterator<Item = I>,
    make: impl Fn(I) -> Result<T> + Sync,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    for wave in &items.chunks(rayon::current_num_threads()) {
        let made: Vec<_> = wave.collect_vec().into_par_iter().map(&make).collect();
        made.into_iter().try_for_each(|one| visit(one?))?;
    }
    Ok(())
}
