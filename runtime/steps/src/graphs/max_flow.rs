//! `max_flow`: the most that can go from a source to a sink, with the weights as capacities.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::QueryTable;
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Properties, Step, Type};
use sheaf_kernels::graphs::flow::{Flow, Network};

use super::index::Index;
use super::vertices::{self, VERTEX};
use super::{Graph, LOOPS};
use crate::fail;
use crate::operator::{Query, QueryInput, Result, Sink, array_of, batch_of, in_order};

pub const STEP: Step = Step::new(
    "max_flow",
    "After `graph`: one row, with the greatest `flow` that the edges can carry from the source to \
     the sink. Their weights are their capacities.",
    &[
        Param::required("source", VERTEX, "where the flow starts"),
        Param::required("sink", VERTEX, "where it ends"),
        Param::optional(
            "edges",
            Type::Bool,
            "false",
            "gives the rows of the edges instead, each with the `flow` on it",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let graph = Graph::of(cx)?;
    let op = MaxFlow { source: vertices::named(cx, "source")?, sink: vertices::named(cx, "sink")? };
    let edges = cx.frame.clone();
    let table = cx.arg::<bool>("edges")?.then_some(QueryTable { frame: &edges, own: &[] });
    if table.is_some() && edges.columns.iter().any(|column| &*column.name == "flow") {
        let help = "`derive` it under another name, and `drop` it, before `graph`";
        return Err(cx.error_at("edges", "the edges already have a column `flow`", help));
    }
    let query = cx.query(op, table.as_slice(), &[graph.index]);
    let kept = edges.columns.iter().filter(|_| table.is_some());
    let kept = kept.map(|column| cx.carried(query, 0, column)).collect();
    cx.enter(query, kept);
    let flow = cx.field(query, 0, "flow", graph.weight_type.clone());
    cx.frame.put(vec![flow]);
    Ok(())
}

/// If it is given the table of edges, it gives each edge's flow.
#[derive(Serialize, Deserialize)]
pub struct MaxFlow {
    source: String,
    sink: String,
}

impl Operator for MaxFlow {
    const NAME: &'static str = "max flow";
    const PROPERTIES: Properties = LOOPS;

    fn label(&self) -> String {
        format!("from {} to {}", self.source, self.sink)
    }
}

impl Query for MaxFlow {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let (index, edges) = (Index::of(input)?, input.tables.first());
        let source = vertices::find(&index.names, "source", &self.source)?;
        let sink = vertices::find(&index.names, "sink", &self.sink)?;
        if source == sink {
            fail!("the source and the sink are the same vertex, `{}`; they must differ", self.sink);
        }
        let network = index.state.prepared(|_| Ok(Network::new(&index.graph)))?;
        let (total, flows) =
            match network.max_flow(index.graph.weights, [source, sink], edges.is_some()) {
                Some(Flow::Whole(total, flows)) => (array_of(vec![total]), array_of(flows)),
                Some(Flow::Real(total, flows)) => (array_of(vec![total]), array_of(flows)),
                None => fail!("overflow: the flow does not fit in 64 bits; scale the weights down"),
            };
        let Some(edges) = edges else { return out.push(batch_of(vec![total], 1)?) };
        let mut done = 0;
        for batch in in_order(edges.as_ref()) {
            let batch = batch?;
            let rows = batch.num_rows();
            out.push(batch_of([&[flows.slice(done, rows)], batch.columns()].concat(), rows)?)?;
            done += rows;
        }
        Ok(())
    }
}
