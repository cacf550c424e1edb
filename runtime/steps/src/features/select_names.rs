//! The names of the features that `select_best` or `best_subset` kept.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Features;
use sheaf_compiler::{Lowered, Lowering, NodeId, Over};

use crate::operator::{Batch, Derive, Outputs};
use crate::results::inspect::{self, Namer};
use crate::tally::{self, Widths};

pub fn lower(cx: &mut Lowering, features: &Features, kept: NodeId) -> Lowered<NodeId> {
    let mut states = vec![kept, cx.sum(Widths, Over::Training, &[features.list], &[])?];
    let mut place = |state: NodeId| {
        states.push(state);
        states.len() - 1
    };
    let namers = features.columns.iter().map(|column| Namer::new(column, &mut place)).collect();
    Ok(cx.derive(KeptNames { namers }, &states))
}

#[derive(Serialize, Deserialize)]
pub struct KeptNames {
    namers: Vec<Namer>,
}

operator!(KeptNames, "kept names", "name the kept features");

impl Derive for KeptNames {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (op, states) = (variant.op, variant.states);
            let (keys, space) = (states[0].numbers("keys")?, tally::space_of(&states[0])?);
            let origins = tally::origins(keys, &space, &states[1])?.into_iter();
            Ok(inspect::names(origins.map(|(column, at)| op.namers[column].name(at, states))))
        })
    }
}
