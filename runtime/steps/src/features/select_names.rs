//! The names of the features that `select_best` kept.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Features;
use sheaf_compiler::{Lowered, Lowering, NodeId, Over, types};
use sheaf_kernels::block::Values;

use crate::load::{Loaded, Nulls, index_column};
use crate::operator::{Batch, Block, Derive, Outputs, Result, State, Sum};
use crate::results::inspect::{self, Namer};
use crate::tally;

pub fn lower(cx: &mut Lowering, features: &Features, kept: NodeId) -> Lowered<NodeId> {
    let mut states = vec![kept, cx.sum(Widths, Over::Training, &[features.list], &[])?];
    let mut place = |state: NodeId| {
        states.push(state);
        states.len() - 1
    };
    let namers = features.columns.iter().map(|column| Namer::new(column, &mut place)).collect();
    let sparse = (0..features.columns.len())
        .filter(|at| types::is_sparse_vector(&features.columns[*at].data_type));
    Ok(cx.derive(KeptNames { namers, sparse: sparse.collect() }, &states))
}

/// How many dense numbers each column has in a row.
#[derive(Serialize, Deserialize)]
pub struct Widths;

#[derive(Serialize, Deserialize)]
pub struct KeptNames {
    namers: Vec<Namer>,
    /// The places of the sparse columns.
    sparse: Vec<usize>,
}

operator!(Widths, "widths", "measure the vectors");
operator!(KeptNames, "kept names", "name the kept features");

impl Sum for Widths {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::AsNan)?;
        let width =
            |at| if let Values::Dense { width, .. } = loaded.values(at) { width as u32 } else { 0 };
        batch.each(|_| Ok(index_column((0..block.list(0).len()).map(width).collect())))
    }

    /// A block with no rows has vectors of no width.
    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let all: Vec<&[u32]> = partials.iter().map(State::values).collect::<Result<_>>()?;
        Ok(index_column(all.into_iter().max().unwrap_or_default().to_vec()))
    }
}

impl Derive for KeptNames {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (op, states) = (variant.op, variant.states);
            let dense =
                inspect::columns_of(states[1].values::<u32>()?.iter().map(|width| *width as usize));
            let space = tally::space_of(&states[0])?;
            let name = |key: &u32| {
                let sparse =
                    space.origin(*key).map(|(nth, index)| (op.sparse[nth], index as usize));
                let (feature, at) = sparse.unwrap_or_else(|| dense[*key as usize]);
                op.namers[feature].name(at, states)
            };
            Ok(inspect::names(states[0].numbers::<u32>("keys")?.iter().map(name)))
        })
    }
}
