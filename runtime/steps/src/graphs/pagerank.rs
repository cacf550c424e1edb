//! `pagerank`: all the variants over one graph share one walk.

use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Param, Properties, Step, Type};
use sheaf_kernels::graphs::Weights;
use sheaf_kernels::graphs::pagerank::{Settings, pagerank};

use super::index::Index;
use super::{Graph, LOOPS};
use crate::operator::{Batch, Derive, Outputs, Query, QueryInput, Result, Sink, Variant, array_of};

pub const STEP: Step = Step::new(
    "pagerank",
    "After `graph`: each `vertex` and its `rank`. The ranks add up to 1, and a vertex that leads \
     nowhere spreads its own over all.",
    &[
        Param::optional("damping", Type::RATIO, "0.85", "the chance of following an edge"),
        Param::optional(
            "tol",
            Type::NON_NEGATIVE,
            "1e-9",
            "it stops once an iteration changes the ranks by less than this in all",
        ),
        Param::optional("iterations", Type::Integer(0), "null", "or after this many"),
        Param::optional(
            "weighted",
            Type::Bool,
            "false",
            "follows edges in proportion to their weights, instead of evenly",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let graph = Graph::of(cx)?;
    let op = PageRank {
        damping: cx.arg("damping")?,
        tol: cx.arg("tol")?,
        iterations: cx.arg("iterations")?,
        is_weighted: cx.arg("weighted")?,
    };
    if op.iterations.is_none() && (op.damping == 1.0 || op.tol == 0.0) {
        let (arg, value) = if op.tol == 0.0 { ("tol", 0) } else { ("damping", 1) };
        let message = format!("with `{arg}: {value}`, `pagerank` may never stop");
        return Err(cx.error_at(arg, message, "give `iterations` too"));
    }
    if op.is_weighted && !graph.has_weight {
        return Err(cx.error_at(
            "weighted",
            "this graph has no weights",
            "give `graph` a `weight`",
        ));
    }
    let ranks = cx.derive(op, &[graph.index]);
    graph.by_vertex(cx, Ranks, &[ranks], ("rank", DataType::Float64));
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct PageRank {
    damping: f64,
    tol: f64,
    iterations: Option<usize>,
    is_weighted: bool,
}

operator!(PageRank, "pagerank", "power iteration", LOOPS);

impl Derive for PageRank {
    fn derive(batch: &Batch<Self>) -> Outputs {
        let walks_alike = |a: &Variant<Self>, b: &Variant<Self>| {
            a.states[0].is(&b.states[0]) && a.op.is_weighted == b.op.is_weighted
        };
        let settings = |variant: &&Variant<Self>| {
            let Self { damping, tol, iterations, .. } = *variant.op;
            Settings { damping, tol, iterations: iterations.unwrap_or(usize::MAX) }
        };
        batch.by_groups(walks_alike, |group| {
            let mut graph = Index::new(&group[0].states[0])?.graph;
            if !group[0].op.is_weighted {
                graph.weights = Weights::Ones;
            }
            let ranks = pagerank(&graph, &group.iter().map(settings).collect_vec());
            Ok(ranks.into_iter().map(|ranks| Ok(array_of(ranks))).collect())
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Ranks;

operator!(Ranks, "vertex ranks", "a row for each vertex", Properties::FUSES);

impl Query for Ranks {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        Index::of(input)?.give(input.states[1][0].clone()?.array().clone(), out)
    }
}
