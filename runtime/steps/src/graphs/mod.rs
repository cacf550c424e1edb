//! `graph`, and the algorithms that read it.
//!
//! `graph` makes one state, the index. An algorithm is a query over that state, so its variants are
//! tasks that run side by side, and each one's table can leave memory on its own. Only `pagerank`
//! has work to share between variants, and does that in a derive.

mod components;
mod graph;
mod index;
mod max_flow;
mod pagerank;
mod pregel;
mod shortest_paths;
mod vertices;

use std::rc::Rc;

use arrow::datatypes::DataType;
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Properties};

use crate::Registry;
use crate::operator::Runner;

pub fn register(r: &mut Registry) {
    r.add(graph::STEP, &[Runner::gather::<graph::Listed>(), Runner::gather::<graph::Build>()]);
    r.add(shortest_paths::STEP, &[Runner::query::<shortest_paths::ShortestPaths>()]);
    r.add(
        pagerank::STEP,
        &[Runner::derive::<pagerank::PageRank>(), Runner::query::<pagerank::Ranks>()],
    );
    r.add(components::STEP, &[Runner::query::<components::Components>()]);
    r.add(max_flow::STEP, &[Runner::query::<max_flow::MaxFlow>()]);
    r.add(pregel::STEP, &[Runner::query::<pregel::Pregel>()]);
}

const LOOPS: Properties = Properties { loops: true, ..Properties::FUSES };

/// What `graph` leaves with its frame, which is still the table of edges.
struct Graph {
    index: NodeId,
    vertex_type: DataType,
    /// Int64 or Float64. Without a weight, every edge weighs 1.
    weight_type: DataType,
    has_weight: bool,
    /// The table that was indexed.
    rows: NodeId,
    columns: Rc<Vec<Column>>,
}

impl Graph {
    /// The graph that an algorithm's step was given.
    fn of(cx: &Lowering) -> Lowered<Rc<Self>> {
        let (frame, step) = (&cx.frame, cx.step());
        let is_current = |graph: &Rc<Self>| {
            graph.rows == frame.rows && Rc::ptr_eq(&graph.columns, &frame.columns)
        };
        frame.attached().filter(is_current).ok_or_else(|| {
            let help = format!("put `graph(from: .., to: ..)` directly before `{step}`");
            cx.error(format!("`{step}` needs a graph, but this is a table"), help)
        })
    }

    /// Moves the frame to a query that gives each vertex and one value for it.
    fn by_vertex(
        &self,
        cx: &mut Lowering,
        op: impl Operator,
        states: &[NodeId],
        (name, data_type): (&str, DataType),
    ) {
        let query = cx.query(op, &[], &[&[self.index], states].concat());
        cx.set_size(query, cx.size(self.rows));
        let vertex = cx.field(query, 0, "vertex", self.vertex_type.clone());
        let value = cx.field(query, 1, name, data_type);
        cx.enter(query, vec![vertex, value]);
    }
}

/// Integers that may not fit in 64 bits, as `read` gives them.
const LONG: DataType = DataType::Decimal128(38, 0);

/// If a type holds only whole numbers: Int64 if they all fit in that, and else [`LONG`].
fn whole(of: &DataType) -> Option<DataType> {
    use DataType::{Decimal32, Decimal64, Decimal128, Int64, UInt64};
    match of {
        UInt64 | Decimal128(19.., 0) => Some(LONG),
        Decimal32(_, 0) | Decimal64(_, 0) | Decimal128(_, 0) => Some(Int64),
        _ => of.is_integer().then_some(Int64),
    }
}
