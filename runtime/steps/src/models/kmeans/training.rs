//! The rows that k-means goes over: in memory if they fit, and else on disk, block by block.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use sheaf_kernels::kmeans::{Least, PerRow, Source, Tape};
use sheaf_kernels::layout::Layout;
use sheaf_kernels::matrix::Matrix;

use crate::load;
use crate::models::matrices::{self, Loader};
use crate::operator::{
    Block, Error, Record, Result, Rows, Scratch, Spilled, State, held_bytes, in_waves,
};

pub struct Training {
    pub layout: Layout,
    pub count: usize,
    /// The rows that come first in their table.
    pub firsts: Vec<usize>,
    pub weights: Option<PerRow<f64>>,
    place: Place,
}

enum Place {
    Held(Box<Matrix>),
    /// With each block's rows, and whether the figures for each row are on disk too.
    Disk(Arc<Disk>, Vec<(Range<usize>, Spilled)>, bool),
}

struct Disk {
    scratch: Scratch,
    /// Why a tape could not be read or written.
    failure: OnceLock<Error>,
}

impl Training {
    /// The inputs are the features, the rows' positions, and perhaps their weights. `figures` is the
    /// bytes that the kernel keeps about all the rows.
    pub fn load(rows: &dyn Rows, firsts: usize, figures: usize, memory: usize) -> Result<Self> {
        let (is_taped, mut earliest) = (figures > memory, Least::new(firsts));
        let (mut loader, mut spread) = (Loader::new(rows.at_most(), true), Layouts::default());
        let (mut fits, mut count, mut weights) = (None, 0, None);
        rows.for_each(|block| {
            for &position in block.array(1).as_primitive::<UInt64Type>().values() {
                earliest.offer(position as f64, count);
                count += 1;
            }
            if block.rows == 0 {
                return Ok(());
            }
            let bytes: usize = block.list(0).iter().map(|column| held_bytes(&column.array)).sum();
            let all = bytes.div_ceil(block.rows) * rows.at_most();
            if *fits.get_or_insert(!is_taped && all <= memory / 2) {
                matrices::push_weights(&mut weights, block, 2);
                return loader.push(block.list(0));
            }
            spread.add(block)
        })?;
        let firsts = earliest.rows();
        let Some(layout) = spread.united() else {
            let (layout, matrix) = loader.finish()?;
            matrices::check_weights(weights.as_deref())?;
            let mut held =
                Self { layout, count, firsts, weights: None, place: Place::Held(Box::new(matrix)) };
            weights.inspect(|weights| held.weigh(0, weights));
            return Ok(held);
        };
        let disk = Arc::new(Disk { scratch: Scratch::new()?, failure: OnceLock::new() });
        let place = Place::Disk(disk.clone(), Vec::new(), is_taped);
        Self { layout, count, firsts, weights: None, place }.spill(rows, &disk.scratch)
    }

    fn weigh(&mut self, first: usize, weights: &[f64]) {
        let mut all = self.weights.take().unwrap_or_else(|| PerRow::new(self, self.count, 1, 0.0));
        all.edit(first..first + weights.len()).copy_from_slice(weights);
        self.weights = Some(all);
    }

    /// Writes each block as a matrix, so that a pass has nothing to work out.
    fn spill(mut self, rows: &dyn Rows, scratch: &Scratch) -> Result<Self> {
        let (mut first, mut parts, mut heaviest) = (0, Vec::new(), None);
        let layout = self.layout.clone();
        let write = |at| {
            let block = rows.block(at)?;
            if block.rows == 0 {
                return Ok(None);
            }
            let matrix =
                matrices::with_block(&layout, block.list(0), |b| Matrix::load(&layout, b))?;
            let spilled = scratch.put(&matrices::with_matrix(Record::new(), matrix).finish())?;
            Ok(Some((block, spilled)))
        };
        in_waves(0..rows.blocks(), write, |written| {
            let Some((block, spilled)) = written else { return Ok(()) };
            if block.inputs.len() > 2 {
                let weights = load::floats(block.array(2));
                heaviest = weights.iter().copied().chain(heaviest).reduce(f64::max);
                self.weigh(first, weights);
            }
            parts.push((first..first + block.rows, spilled));
            first += block.rows;
            Ok(())
        })?;
        matrices::check_weights(heaviest.as_ref().map(std::slice::from_ref))?;
        if let Place::Disk(_, own, _) = &mut self.place {
            *own = parts;
        }
        Ok(self)
    }

    /// Fails if a figure was lost on its way to the disk or back.
    pub fn check(&self) -> Result<()> {
        match &self.place {
            Place::Held(_) => Ok(()),
            Place::Disk(disk, ..) => disk.failure.get().cloned().map_or(Ok(()), Err),
        }
    }
}

/// Unites the layouts of many blocks. Only those of equally many blocks are united on the way, so a
/// large vocabulary is not gone over for each block.
#[derive(Default)]
struct Layouts(Vec<(Layout, usize)>);

impl Layouts {
    fn add(&mut self, block: &Block) -> Result<()> {
        let mut alone = Loader::new(block.rows, true);
        alone.push(block.list(0))?;
        let mut last = (alone.finish()?.0, 1);
        while let Some((earlier, blocks)) = self.0.pop_if(|(_, blocks)| *blocks == last.1) {
            last = (earlier.united(&last.0), 2 * blocks);
        }
        self.0.push(last);
        Ok(())
    }

    fn united(self) -> Option<Layout> {
        self.0.into_iter().map(|(layout, _)| layout).reduce(|all, next| all.united(&next))
    }
}

impl Source for Training {
    type Error = Error;

    fn pass(
        &self,
        wanted: &dyn Fn(Range<usize>) -> bool,
        visit: &mut dyn FnMut(&Matrix, usize),
    ) -> Result<()> {
        let (disk, parts) = match &self.place {
            Place::Held(matrix) => {
                visit(matrix, 0);
                return Ok(());
            }
            Place::Disk(disk, parts, _) => (disk, parts),
        };
        let read = |(rows, spilled): &(Range<usize>, Spilled)| {
            let state = State::new(disk.scratch.get(spilled)?);
            Ok((matrices::matrix_of(&state, &self.layout)?, rows.start))
        };
        let parts = parts.iter().filter(|(rows, _)| wanted(rows.clone()));
        in_waves(parts, read, |(matrix, first)| {
            visit(&matrix, first);
            self.check()
        })
    }

    fn tape(&self, bytes: usize) -> Option<Box<dyn Tape>> {
        let Place::Disk(disk, _, true) = &self.place else { return None };
        Some(Box::new(Stretch { disk: disk.clone(), start: disk.scratch.reserve(bytes) }))
    }
}

struct Stretch {
    disk: Arc<Disk>,
    start: u64,
}

impl Stretch {
    fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.disk.failure.get_or_init(|| error);
        }
    }
}

impl Tape for Stretch {
    fn read(&self, offset: usize, into: &mut [u8]) {
        self.note(self.disk.scratch.read(self.start + offset as u64, into));
    }

    fn write(&self, offset: usize, bytes: &[u8]) {
        self.note(self.disk.scratch.write(self.start + offset as u64, bytes));
    }
}
