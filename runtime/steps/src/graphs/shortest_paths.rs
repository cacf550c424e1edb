//! `shortest_paths`: every vertex's distance from one source.

use std::sync::Arc;

use arrow::array::{ArrayRef, PrimitiveArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Properties, Step};
use sheaf_kernels::graphs::paths::{Distances, Length, shortest_paths};

use super::index::Index;
use super::vertices::{self, VERTEX};
use super::{Graph, LOOPS};
use crate::fail;
use crate::operator::{Native, Query, QueryInput, Result, Sink};

pub const STEP: Step = Step::new(
    "shortest_paths",
    "After `graph`: each `vertex` and its `distance` from the source, which is null if there is no \
     path, and counts the edges if they have no weight.",
    &[Param::required("source", VERTEX, "where the paths start")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let graph = Graph::of(cx)?;
    let op = ShortestPaths { source: vertices::named(cx, "source")? };
    graph.by_vertex(cx, op, &[], ("distance", graph.weight_type.clone()));
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct ShortestPaths {
    source: String,
}

impl Operator for ShortestPaths {
    const NAME: &'static str = "shortest paths";
    const PROPERTIES: Properties = LOOPS;

    fn label(&self) -> String {
        format!("from {}", self.source)
    }
}

impl Query for ShortestPaths {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let index = Index::of(input)?;
        let source = vertices::find(&index.names, "source", &self.source)?;
        let distances = match shortest_paths(&index.graph, source) {
            Some(Distances::Whole(distances)) => column(distances),
            Some(Distances::Real(distances)) => column(distances),
            None => fail!("overflow: a distance does not fit in 64 bits; scale the weights down"),
        };
        index.give(distances, out)
    }
}

fn column<T: Native + Length>(distances: Vec<T>) -> ArrayRef {
    let nulls = distances.contains(&T::UNREACHED).then(|| {
        let is_reached = |at: usize| distances[at] != T::UNREACHED;
        NullBuffer::new(BooleanBuffer::collect_bool(distances.len(), is_reached))
    });
    Arc::new(PrimitiveArray::<T::Arrow>::new(distances.into(), nulls))
}
