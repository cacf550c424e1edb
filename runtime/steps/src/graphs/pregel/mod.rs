//! `pregel`: vertices send messages along their arcs, round after round, until none changes.

mod cells;
mod rounds;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Properties, Step, Type, types};

use super::{Graph, LONG, LOOPS, whole};
use crate::expr::{self, Place, Program};

pub const STEP: Step = Step::new(
    "pregel",
    "After `graph`: each `vertex` and its `value`, once messages have stopped changing them. In \
     the first round every vertex sends; after that, only those whose value has just changed.",
    &[
        Param::required("init", Type::Expr, "the first value; it sees `vertex` and `degree`"),
        Param::required(
            "send",
            Type::Expr,
            "the message along an edge, or null for none; it sees the edge's `weight`, and the \
             sender's `vertex`, `degree`, `value` and last `message`",
        ),
        Param::required(
            "merge",
            Type::Choice(&["min", "max", "sum"]),
            "how a vertex's messages of one round become one",
        ),
        Param::required(
            "update",
            Type::Expr,
            "the new value of a vertex that got a message; it sees `vertex`, `degree`, `value` \
             and `message`",
        ),
        Param::optional(
            "max_steps",
            Type::Integer(0),
            "null",
            "stops after this many rounds, with the values as they are; without it, values that \
             do not settle are an error",
        ),
    ],
    lower,
);

/// What an expression can see.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Seen {
    Vertex,
    Degree,
    Value,
    Message,
    Weight,
}

/// `init` sees the first two, `update` the first four, and `send` all.
const SEEN: [(&str, Seen); 5] = [
    ("vertex", Seen::Vertex),
    ("degree", Seen::Degree),
    ("value", Seen::Value),
    ("message", Seen::Message),
    ("weight", Seen::Weight),
];

fn lower(cx: &mut Lowering) -> Lowered {
    let graph = Graph::of(cx)?;
    let (mut value, mut message) = (DataType::Null, DataType::Null);
    let init = Formula::check(cx, &graph, ("init", 2), [&value, &message])?;
    value = widened(cx, "init", &value, &init.gives)?;
    // Each type follows from the other. They only widen, so this ends.
    let (send, update) = loop {
        let before = (value.clone(), message.clone());
        let send = Formula::check(cx, &graph, ("send", 5), [&value, &message])?;
        message = widened(cx, "send", &message, &send.gives)?;
        let update = Formula::check(cx, &graph, ("update", 4), [&value, &message])?;
        value = widened(cx, "update", &value, &update.gives)?;
        if (&value, &message) == (&before.0, &before.1) {
            match [&mut value, &mut message].into_iter().find(|of| of.is_null()) {
                Some(unknown) => *unknown = DataType::Int64,
                None => break (send, update),
            }
        }
    };
    let merge = cx.choice("merge")?;
    if merge == Merge::Sum && !message.is_numeric() {
        let message =
            format!("\"sum\" needs numbers, but `send` gives {}", types::describe(&message));
        return Err(cx.error_at("merge", message, "use \"min\" or \"max\", or send a number"));
    }
    let max_steps = cx.arg("max_steps")?;
    let op = Pregel { init, send, merge, update, max_steps, value: value.clone(), message };
    graph.by_vertex(cx, op, &[], ("value", value));
    Ok(())
}

/// The type that holds both what is `known` so far and what an argument `gives`.
fn widened(cx: &Lowering, arg: &str, known: &DataType, gives: &DataType) -> Lowered<DataType> {
    use DataType::{Boolean, Float64, Int64, Null, Utf8View};
    let found = types::describe(gives);
    let held = match gives {
        Null | Boolean | Utf8View => gives.clone(),
        _ if gives.is_numeric() => whole(gives).unwrap_or(Float64),
        _ => {
            let help = "values and messages are numbers, text, or true and false";
            return Err(cx.error_at(arg, format!("`{arg}` cannot give {found}"), help));
        }
    };
    match (known.clone(), held) {
        (Null, other) | (other, Null) => Ok(other),
        (one, other) if one == other => Ok(one),
        (Int64 | LONG, Int64 | LONG) => Ok(LONG),
        (Int64 | LONG | Float64, Int64 | LONG | Float64) => Ok(Float64),
        _ => Err(cx.error_at(
            arg,
            format!("`{arg}` gives {found}, in place of {}", types::describe(known)),
            "a value keeps its kind from round to round; `cast` converts one",
        )),
    }
}

#[derive(Serialize, Deserialize)]
struct Formula {
    program: Program,
    /// The program's inputs.
    reads: Vec<Seen>,
    gives: DataType,
}

impl Formula {
    /// An argument that sees the first `count` of [`SEEN`].
    fn check(
        cx: &Lowering,
        graph: &Graph,
        (arg, count): (&str, usize),
        [value, message]: [&DataType; 2],
    ) -> Lowered<Self> {
        let types = [&graph.vertex_type, &DataType::Int64, value, message, &graph.weight_type];
        let seen = SEEN[..count].iter().zip(types);
        let mut scope = cx.frame.clone();
        *scope.columns_mut() =
            seen.map(|((name, _), of)| Column::new(name, graph.index, of.clone())).collect();
        let checked = expr::check(cx, &scope, &expr::atoms(cx, cx.written(arg))?, Place::Row)?;
        let read = |input: &Column| SEEN.iter().find(|(name, _)| **name == *input.name);
        let reads = checked.inputs.iter().filter_map(read).map(|(_, seen)| *seen).collect();
        Ok(Self { program: checked.program, reads, gives: checked.facts.data_type })
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Merge {
    Min,
    Max,
    Sum,
}

#[derive(Serialize, Deserialize)]
pub struct Pregel {
    init: Formula,
    send: Formula,
    merge: Merge,
    update: Formula,
    max_steps: Option<usize>,
    value: DataType,
    message: DataType,
}

impl Operator for Pregel {
    const NAME: &'static str = "pregel";
    const PROPERTIES: Properties = LOOPS;

    fn label(&self) -> String {
        "send, merge, update".into()
    }

    fn is_pure(&self) -> bool {
        [&self.init, &self.send, &self.update].iter().all(|formula| formula.program.is_pure())
    }
}
