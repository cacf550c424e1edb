//! Features as the kernels' row-major matrices: loading them, and keeping them in states.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use sheaf_compiler::Shape as Size;
use sheaf_kernels::block;
use sheaf_kernels::distance::LARGEST_NORM;
use sheaf_kernels::layout::{Layout, Shape};
use sheaf_kernels::matrix::{Matrix, MatrixBuilder, Parts};

use crate::fail;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Block, Column, Error, Record, Result, Rows, State};

/// What a matrix of these rows takes. It holds bytes as they are, and other numbers as f32.
pub fn bytes(size: Size) -> f64 {
    let each =
        if size.number_bytes < 2.0 { 1.0 } else { (size.number_bytes - 4.0).clamp(4.0, 8.0) };
    size.rows * size.width * each
}

/// Collects blocks of features, and checks that they all have the form of the first.
pub struct Loader {
    builder: MatrixBuilder,
    widths: Option<Vec<usize>>,
}

impl Loader {
    pub fn new(rows: usize, is_centred: bool) -> Self {
        let builder =
            if is_centred { MatrixBuilder::centred(rows) } else { MatrixBuilder::new(rows) };
        Self { builder, widths: None }
    }

    pub fn push(&mut self, columns: &[Column]) -> Result<()> {
        let loaded = Loaded::new(columns, Nulls::Refuse)?;
        let block = loaded.block()?;
        if block.rows > 0 {
            let first = self.widths.get_or_insert_with(|| load::dense_widths(&block));
            load::check_widths(&block, columns, first.iter().copied())?;
            self.builder.push(&block);
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(Layout, Matrix)> {
        if self.widths.is_none() {
            fail!("there are no rows to learn from");
        }
        Ok(self.builder.finish())
    }
}

/// Calls `apply` with some features, which must fit a layout.
pub fn with_block<T>(
    layout: &Layout,
    columns: &[Column],
    apply: impl FnOnce(&block::Block) -> T,
) -> Result<T> {
    let loaded = Loaded::new(columns, Nulls::Refuse)?;
    let block = loaded.block()?;
    load::check_widths(&block, columns, layout.shapes().iter().map(Shape::columns))?;
    Ok(apply(&block))
}

/// Rows to be measured against those that gave a layout.
pub fn load_in(layout: &Layout, columns: &[Column]) -> Result<Matrix> {
    let matrix = with_block(layout, columns, |block| Matrix::load(layout, block))?;
    check_large(&matrix.squared_norms())?;
    Ok(matrix)
}

fn check_large(squared_norms: &[f32]) -> Result<()> {
    match squared_norms.iter().all(|norm| *norm <= LARGEST_NORM) {
        true => Ok(()),
        false => {
            Err(Error::in_data("the features are too large to be squared; `scale` them first"))
        }
    }
}

/// Refuses training rows whose squares do not fit single precision.
pub fn check_norms(squared_norms: &[f32]) -> Result<()> {
    let largest = squared_norms.iter().copied().fold(0.0, f32::max);
    if largest > 0.0 && largest < 1.0 / LARGEST_NORM {
        return Err(Error::in_data("the features are too small to be squared; `scale` them first"));
    }
    check_large(squared_norms)
}

/// A classifier's training rows, from the inputs: features, classes, and perhaps weights.
pub struct Training {
    pub layout: Layout,
    pub matrix: Arc<Matrix>,
    pub squared_norms: Vec<f32>,
    /// The classes that the rows have, rising.
    pub classes: Vec<u32>,
    /// Each row's place in `classes`.
    pub labels: Vec<u32>,
    pub weights: Option<Vec<f64>>,
}

impl Training {
    pub fn load(rows: &dyn Rows, is_centred: bool) -> Result<Self> {
        let mut loader = Loader::new(rows.at_most(), is_centred);
        let (mut labels, mut weights) = (Vec::new(), None);
        for block in rows.iter() {
            let block = block?;
            loader.push(block.list(0))?;
            labels.extend_from_slice(load::indices(block.array(1)));
            push_weights(&mut weights, &block, 2);
        }
        let (layout, matrix) = loader.finish()?;
        let squared_norms = matrix.squared_norms();
        check_norms(&squared_norms)?;
        check_weights(weights.as_deref())?;
        let mut classes = labels.clone();
        classes.sort_unstable();
        classes.dedup();
        if classes.len() < 2 {
            fail!("the training rows have a single class; a classifier needs at least two");
        }
        labels
            .iter_mut()
            .for_each(|label| *label = classes.partition_point(|class| class < label) as u32);
        Ok(Self { layout, matrix: Arc::new(matrix), squared_norms, classes, labels, weights })
    }
}

/// Appends a block's weights, if it has that input.
pub fn push_weights(weights: &mut Option<Vec<f64>>, block: &Block, input: usize) {
    if input < block.inputs.len() {
        weights.get_or_insert_default().extend_from_slice(load::floats(block.array(input)));
    }
}

pub fn check_weights(weights: Option<&[f64]>) -> Result<()> {
    if weights.is_some_and(|weights| weights.iter().all(|weight| *weight == 0.0)) {
        fail!("every training row has a weight of zero");
    }
    Ok(())
}

/// Appends a decision for each of `total` classes, given those for the ones in `present`. A class
/// that was not trained on gets the least possible.
pub fn spread_decisions(
    present: &[u32],
    total: usize,
    decisions: impl Iterator<Item = f64>,
    out: &mut Vec<f64>,
) {
    let start = out.len();
    out.resize(start + total, f64::MIN);
    present
        .iter()
        .zip(decisions)
        .for_each(|(class, decision)| out[start + *class as usize] = decision);
}

/// A layout as a field for a state. All the variants of a fit hold the one array.
pub fn layout_array(layout: &Layout) -> ArrayRef {
    let (shapes, mut indices) = (layout.shapes(), Vec::new());
    for shape in shapes {
        if let Shape::Sparse(own) = shape {
            indices.extend_from_slice(own);
        }
    }
    Record::new()
        .numbers(
            "is sparse",
            shapes.iter().map(|shape| u8::from(matches!(shape, Shape::Sparse(_)))).collect(),
        )
        .numbers("columns", shapes.iter().map(|shape| shape.columns() as u64).collect())
        .numbers("indices", indices)
        .numbers("centre", layout.centre().to_vec())
        .finish()
}

/// The layout in a state's field `layout`.
pub fn layout_of(state: &State) -> Result<Layout> {
    let record = State::new(state.field("layout")?);
    let mut indices = record.numbers::<u32>("indices")?.iter().copied();
    let shape = |(is_sparse, columns): (&u8, &u64)| match is_sparse {
        0 => Shape::Dense(*columns as usize),
        _ => Shape::Sparse(indices.by_ref().take(*columns as usize).collect()),
    };
    let shapes = record.numbers("is sparse")?.iter().zip(record.numbers("columns")?).map(shape);
    Ok(Layout::new(shapes.collect(), record.numbers("centre")?.to_vec()))
}

/// Whether two states have equal fields `layout`.
pub fn same_layout(a: &State, b: &State) -> bool {
    let (Ok(a), Ok(b)) = (a.field("layout"), b.field("layout")) else { return false };
    let (a, b) = (a.to_data(), b.to_data());
    a.ptr_eq(&b) || a == b
}

pub fn with_matrix(record: Record, matrix: Matrix) -> Record {
    let parts = matrix.into_parts();
    let record = record.number("rows", parts.rows as u64);
    let record = record.numbers("bytes", parts.bytes).numbers("floats", parts.floats);
    let record = record.numbers("factor", parts.factor).numbers("offset", parts.offset);
    let record = record.numbers("ends", parts.ends).numbers("columns", parts.columns);
    record.numbers("values", parts.values)
}

pub fn matrix_of(state: &State, layout: &Layout) -> Result<Matrix> {
    let parts = Parts {
        rows: state.number::<u64>("rows")? as usize,
        bytes: state.numbers("bytes")?.to_vec(),
        factor: state.numbers("factor")?.to_vec(),
        offset: state.numbers("offset")?.to_vec(),
        floats: state.numbers("floats")?.to_vec(),
        ends: state.numbers("ends")?.to_vec(),
        columns: state.numbers("columns")?.to_vec(),
        values: state.numbers("values")?.to_vec(),
    };
    Ok(Matrix::from_parts(layout, parts))
}
