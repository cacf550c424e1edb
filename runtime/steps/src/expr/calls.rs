//! Aggregate or window calls that one operator works out together.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering, NodeId};

use super::atoms::{Atom, Call};
use super::check::{Place, check};
use super::program::Program;

#[derive(Clone, Serialize, Deserialize)]
pub struct Calls {
    pub all: Vec<CheckedCall>,
    #[serde(skip)]
    pub label: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct CheckedCall {
    pub program: Program,
    /// Where the program's inputs are among the operator's.
    pub inputs: Vec<usize>,
    pub data_type: DataType,
}

impl Calls {
    /// Adds the columns that the calls read to `inputs`, each once.
    pub fn check(
        cx: &Lowering,
        calls: &[Vec<Atom>],
        kind: Call,
        inputs: &mut Vec<Column>,
    ) -> Lowered<Self> {
        let (mut all, mut labels) = (Vec::new(), Vec::new());
        for atoms in calls {
            let checked = check(cx, &cx.frame, atoms, Place::Call(kind))?;
            let place = |column: Column| {
                inputs.iter().position(|known| known.node == column.node).unwrap_or_else(|| {
                    inputs.push(column);
                    inputs.len() - 1
                })
            };
            let inputs = checked.inputs.into_iter().map(place).collect();
            all.push(CheckedCall {
                program: checked.program,
                inputs,
                data_type: checked.facts.data_type,
            });
            labels.push(checked.label);
        }
        Ok(Self { all, label: labels.join(", ") })
    }

    pub fn is_pure(&self) -> bool {
        self.all.iter().all(|call| call.program.is_pure())
    }

    /// The columns that `lift_calls` left in the calls' places: a query's fields from `first` on.
    pub fn results(&self, cx: &mut Lowering, query: NodeId, first: usize) -> Vec<Column> {
        let field = |(at, call): (usize, &CheckedCall)| {
            let field = cx.field(query, first + at, "result", call.data_type.clone());
            Column { name: Call::name(at).into(), ..field }
        };
        self.all.iter().enumerate().map(field).collect()
    }
}
