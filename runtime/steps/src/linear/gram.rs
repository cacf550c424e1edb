//! The Gram matrix as a sum, which the optimizer may take per fold, over more columns than a variant
//! reads, and before they are scaled.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Cost, Lowered, Lowering, NodeId, Operator, Over, Properties, Shape, types};
use sheaf_kernels::gram::{Gram, MOST_COLUMNS, is_short};

use super::functions::{lengths, words};
use super::training::floats;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, Column, Derive, Error, Outputs, Record, Result, State, Sum};

/// Sums the training rows of a list of features, and perhaps of a target and weights.
///
/// There is no sum where it would be far larger than the rows, nor for `by:` keys, each of which
/// would keep one. The solver then works from the rows.
pub fn lower(cx: &mut Lowering, inputs: &[NodeId]) -> Lowered<Option<NodeId>> {
    if cx.by.is_some() || is_short(cx.size(cx.frame.rows) as usize, cx.size(inputs[0]) as usize) {
        return Ok(None);
    }
    cx.sum(SumProducts, Over::Training, inputs, &[]).map(Some)
}

/// The Gram matrix in a state and its history, or why one of its features could not be read.
pub fn read(state: &State) -> Result<(Gram, History)> {
    let Products { gram, history, mut failures } = Products::read(state)?;
    failures.pop_first().map_or(Ok((gram, history)), |(_, error)| Err(error))
}

/// How a sum was put together, in postfix: a block is its number of rows, and a merge is minus its
/// number of states.
///
/// Several variants' features may be too wide to sum together. Each variant then sums its own, and
/// must merge them in this order to get the bytes that it would have got alone.
#[derive(Clone)]
pub struct History(Vec<i64>);

impl History {
    /// `partials` are those of the blocks that have rows.
    pub fn replay(&self, mut partials: impl Iterator<Item = Gram>) -> Option<Gram> {
        let mut stack: Vec<Option<Gram>> = Vec::new();
        for &step in &self.0 {
            let state = match step {
                0 => None,
                1.. => partials.next(),
                _ => {
                    let first = stack.len().saturating_sub(step.unsigned_abs() as usize);
                    Gram::merged(stack.drain(first..).flatten())
                }
            };
            stack.push(state);
        }
        stack.pop().flatten()
    }
}

/// A feature that failed is carried along, so that it fails only the slices that hold it.
struct Products {
    gram: Gram,
    history: History,
    failures: BTreeMap<usize, Error>,
}

impl Products {
    fn read(state: &State) -> Result<Self> {
        let floats = |name| state.numbers::<f64>(name).map(<[f64]>::to_vec);
        let gram = Gram {
            rows: state.number::<u64>("rows")? as usize,
            weight: state.number("weight")?,
            widths: lengths(state.numbers("widths")?),
            sparse: state.numbers::<u8>("sparse")?.iter().map(|&flag| flag != 0).collect(),
            has_target: state.number::<u8>("has target")? != 0,
            pivots: floats("pivots")?,
            offsets: floats("offsets")?,
            products: floats("products")?,
        };
        let failures = state.field("failures")?;
        let failures = failures.as_string_opt::<i32>().into_iter().flatten().flatten();
        let failures = failures.map(|text| serde_json::from_str(text).map_err(Error::new));
        let history = History(state.numbers("history")?.to_vec());
        Ok(Self { gram, history, failures: failures.collect::<Result<_>>()? })
    }

    fn finish(self) -> Result<ArrayRef> {
        let Gram { rows, weight, widths, sparse, has_target, pivots, offsets, products } =
            self.gram;
        let failures = self.failures.iter().map(|failure| serde_json::to_string(&failure));
        let failures: Vec<_> = failures.collect::<Result<_, _>>().map_err(Error::new)?;
        let record = Record::new()
            .number("rows", rows as u64)
            .number("weight", weight)
            .numbers("widths", words(&widths))
            .numbers("sparse", sparse.into_iter().map(u8::from).collect())
            .number("has target", u8::from(has_target))
            .numbers("history", self.history.0)
            .numbers("pivots", pivots)
            .numbers("offsets", offsets)
            .numbers("products", products);
        Ok(record.field("failures", Arc::new(StringArray::from(failures))).finish())
    }

    fn of(block: &Block) -> Result<Self> {
        let mut failures = BTreeMap::new();
        let loaded = Loaded::new(block.list(0), Nulls::Refuse).or_else(|_| {
            let columns = block.list(0).iter().enumerate().map(|(at, column)| {
                let Err(error) = Loaded::new(std::slice::from_ref(column), Nulls::Refuse) else {
                    return Ok(column.clone());
                };
                failures.insert(at, error);
                emptied(column, block.rows)
            });
            Loaded::new(&columns.collect::<Result<Vec<_>>>()?, Nulls::Refuse)
        })?;
        let gram = Gram::of(&loaded.block()?, floats(block, 1), floats(block, 2));
        Ok(Self { gram, history: History(vec![block.rows as i64]), failures })
    }

    fn merge(&mut self, other: Self) {
        for (at, error) in other.failures {
            self.failures.entry(at).or_insert(error);
        }
        let (ours, theirs) = (&self.gram, &other.gram);
        for (at, (a, b)) in ours.widths.iter().zip(&theirs.widths).enumerate() {
            if a != b && !ours.sparse[at] && ours.rows > 0 && theirs.rows > 0 {
                let message = format!("a feature has vectors of both {a} and {b} numbers");
                self.failures.entry(at).or_insert_with(|| Error::in_data(message));
            }
        }
        self.gram.merge(&other.gram);
        self.history.0.extend(other.history.0);
    }
}

/// A column of the same kind, with no numbers.
fn emptied(column: &Column, rows: usize) -> Result<Column> {
    let array = match types::is_sparse_vector(column.array.data_type()) {
        true => load::sparse_column(vec![0; rows + 1], Vec::new(), Vec::new())?,
        false => load::dense_column(Vec::new(), rows)?,
    };
    Ok(Column::new(column.name.clone(), array))
}

#[derive(Serialize, Deserialize)]
pub struct SumProducts;

impl Operator for SumProducts {
    const NAME: &'static str = "gram";
    const PROPERTIES: Properties = Properties {
        rescaled_by: Some(Rescale::NAME),
        sliced_by: Some(Slice::NAME),
        ..Properties::NONE
    };

    fn label(&self) -> String {
        "sum the cross-products".into()
    }
}

impl Sum for SumProducts {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|_| Products::of(block)?.finish())
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let mut all = Products::read(&partials[0])?;
        for partial in &partials[1..] {
            all.merge(Products::read(partial)?);
        }
        all.history.0.push(-(partials.len() as i64));
        all.finish()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Slice {
    columns: Vec<usize>,
}

operator!(Slice, "slice gram", "slice the sums");

impl Derive for Slice {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (whole, columns) =
                (variant.states[0].prepared(Products::read)?, &variant.op.columns);
            let failure = |(at, column)| Some((at, whole.failures.get(column)?.clone()));
            let failures = columns.iter().enumerate().filter_map(failure).collect();
            Products { gram: whole.gram.slice(columns), history: whole.history.clone(), failures }
                .finish()
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Rescale {
    columns: Vec<usize>,
}

operator!(Rescale, "rescale gram", "scale the sums");

impl Derive for Rescale {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let mut products = Products::read(&variant.states[0])?;
            let mut affines = vec![None; products.gram.widths.len()];
            for (&column, scaler) in variant.op.columns.iter().zip(&variant.states[1..]) {
                affines[column] = Some(load::affine(scaler)?);
            }
            products.gram.rescale(&affines);
            products.finish()
        })
    }
}

/// What a solver costs that spends `each` seconds on a variant, if it is given the Gram matrix.
pub fn solver_cost(shape: Shape, each: f64) -> Cost {
    let (numbers, square) = (shape.rows * shape.width, shape.width.powi(2));
    let (shared, each, bytes) = match square <= numbers && shape.width <= MOST_COLUMNS as f64 {
        true => (3e-9 * square, each, 48.0 * square),
        false => (3e-8 * numbers, 5e-8 * numbers, 16.0 * numbers),
    };
    Cost { shared, each, bytes, bytes_each: 64.0 * shape.width, per_class: false, spreads: true }
}
