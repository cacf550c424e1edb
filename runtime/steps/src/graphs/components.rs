//! `components`: the sets of vertices that edges join, whichever way they point.

use arrow::array::UInt32Array;
use arrow::compute::take;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Step};
use sheaf_kernels::graphs::components::components;

use super::Graph;
use super::index::Index;
use crate::operator::{Query, QueryInput, Result, Sink};

pub const STEP: Step = Step::new(
    "components",
    "After `graph`: each `vertex` and its `component`, which is the least vertex that edges join \
     it to, in either direction.",
    &[],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let graph = Graph::of(cx)?;
    graph.by_vertex(cx, Components, &[], ("component", graph.vertex_type.clone()));
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Components;

operator!(Components, "components", "the least vertex of each");

impl Query for Components {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let index = Index::of(input)?;
        let least = UInt32Array::from(components(&index.graph));
        index.give(take(&index.names, &least, None)?, out)
    }
}
