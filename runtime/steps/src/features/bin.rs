//! `bin`: replaces each number by the interval that it falls in.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::plan::Over;
use sheaf_compiler::{Cost, Operator, Param, Shape, Step, Type, types};
use sheaf_kernels::block::Values;
use sheaf_kernels::features::rowwise::binned;

use super::numeric::{Numeric, float_type, indicators, offsets};
use super::ranks::{self, Gathered};
use super::{encoded, picked, replace_each};
use crate::fail;
use crate::operator::{Batch, Block, Gather, Map, Outputs, Record, Result, Rows, State};

pub const STEP: Step = Step::new(
    "bin",
    "Replaces each number by its interval. A null is in none, and bins with no width are dropped.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the numbers and dense vectors to bin"),
        Param::optional("n_bins", Type::Integer(2), "5", "the most bins for each number"),
        Param::optional(
            "strategy",
            Type::Choice(&["quantile", "uniform"]),
            "\"quantile\"",
            "bins with equal counts of training rows, or with equal widths",
        ),
        Param::optional(
            "encode",
            Type::Choice(&["onehot", "ordinal"]),
            "\"onehot\"",
            "a sparse vector with a 1 for the bin, or the bin's number from 0",
        ),
    ],
    lower,
);

const MOST_BINS: usize = 100_000;

fn lower(cx: &mut Lowering) -> Lowered {
    let takes =
        |data_type: &DataType| types::is_feature(data_type) && !types::is_sparse_vector(data_type);
    let columns = picked(cx, takes, "`bin` takes numbers and dense vectors, but no sparse ones")?;
    replace_each(cx, &columns, |cx, column| {
        let edges = Edges { bins: cx.arg("n_bins")?, strategy: cx.choice("strategy")? };
        if edges.bins > MOST_BINS {
            let message = format!("{} bins are too many", edges.bins);
            return Err(cx.error_at("n_bins", message, format!("the most is {MOST_BINS}")));
        }
        let edges = cx.gather(edges, Over::Training, &[column.node], &[])?;
        let encode = cx.choice("encode")?;
        let data_type = match encode {
            Encode::OneHot => types::sparse_vector(),
            Encode::Ordinal => float_type(&column.data_type),
        };
        Ok(encoded(cx.map(Bin { encode }, &[column.node], &[edges], (&column.name, data_type))))
    })
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Strategy {
    Quantile,
    Uniform,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encode {
    OneHot,
    Ordinal,
}

/// Its state has the inner `edges` of every place, one after the other, and their `counts`.
#[derive(Serialize, Deserialize)]
pub struct Edges {
    bins: usize,
    strategy: Strategy,
}

impl Operator for Edges {
    const NAME: &'static str = "bin edges";

    fn label(&self) -> String {
        format!("edges of {} bins", self.bins)
    }

    fn cost(&self, shape: Shape) -> Cost {
        ranks::cost(shape)
    }
}

impl Gather for Edges {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let column = Gathered::new(rows)?;
        batch.each(|variant| {
            let bins = variant.op.bins;
            let edges = match variant.op.strategy {
                Strategy::Quantile => {
                    column.each_place(batch.task, bins, |of| of.quantile_edges(bins))
                }
                Strategy::Uniform => column.each_place(batch.task, 2, |of| of.uniform_edges(bins)),
            }?;
            let counts = edges.iter().map(|edges| edges.len() as u32).collect();
            Ok(Record::new().numbers("edges", edges.concat()).numbers("counts", counts).finish())
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Bin {
    encode: Encode,
}

operator!(Bin, "bin", "find each bin");

impl Map for Bin {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let column = Numeric::load(block.column(0))?;
        batch.each(|variant| variant.op.apply(&column, &variant.states[0], block.rows))
    }
}

impl Bin {
    fn apply(&self, column: &Numeric, state: &State, rows: usize) -> Result<ArrayRef> {
        let (mut rest, counts) = (state.numbers::<f64>("edges")?, state.numbers::<u32>("counts")?);
        let edges = counts.iter().map(|&count| rest.split_off(..count as usize)).collect();
        let (Some::<Vec<_>>(edges), Values::Dense { numbers, width }) = (edges, column.values())
        else {
            fail!("the edges of the bins do not suit the column");
        };
        column.check_width(edges.len())?;
        let bins = binned(numbers, &edges);
        if let Encode::Ordinal = self.encode {
            return column.with_numbers(bins);
        }
        let (mut indices, mut lengths) = (Vec::with_capacity(bins.len()), Vec::with_capacity(rows));
        for row in 0..rows {
            let (mut first, before) = (0, indices.len());
            for (bin, count) in bins[row * width..][..width].iter().zip(counts) {
                indices.extend((!bin.is_nan()).then_some(first + *bin as u32));
                first += count + 1;
            }
            lengths.push(indices.len() - before);
        }
        indicators(indices, Some(offsets(lengths)))
    }
}
