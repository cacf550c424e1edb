//! The maps that work out an expression for each row.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::{Column, Frame, Lowered, Lowering};
use sheaf_compiler::plan::NodeId;
use sheaf_compiler::syntax::TokenKind;
use sheaf_compiler::{Operator, Properties, types};

use super::atoms::{Atom, conjuncts, span_of};
use super::check::{Checked, Place, check};
use super::program::Program;
use super::threshold;
use super::traps::backticks;
use crate::operator::{Batch, Block, Map, Outputs, Result};

/// An expression over `scope`'s columns as a column. One that only names a column costs nothing.
pub fn column(cx: &mut Lowering, scope: &Frame, atoms: &[Atom], name: &str) -> Lowered<Column> {
    let checked = check(cx, scope, atoms, Place::Row)?;
    Ok(emit(cx, checked, name))
}

/// The column that a checked expression gives.
pub fn emit(cx: &mut Lowering, checked: Checked, name: &str) -> Column {
    let Checked { program, inputs, facts, label } = checked;
    if program.is_column() {
        return Column { name: name.into(), role: None, ..inputs[0].clone() };
    }
    let inputs = [cx.list(&inputs)];
    match facts.may_fail {
        true => cx.map(Evaluate { program, label }, &inputs, &[], (name, facts.data_type)),
        false => cx.map(Compute { program, label }, &inputs, &[], (name, facts.data_type)),
    }
}

/// A mask for a condition. Each part of `a and b` is a node of its own, which variants share; a
/// part that could fail only sees the rows that the parts before it let through.
pub fn condition(cx: &mut Lowering, atoms: &[Atom]) -> Lowered<NodeId> {
    let mut masks = Vec::new();
    for part in conjuncts(atoms) {
        let checked = check(cx, &cx.frame, part, Place::Row)?;
        require_condition(&checked, part, &cx.frame)?;
        if checked.facts.may_fail && !masks.is_empty() {
            let Checked { program, inputs, label, .. } = checked;
            let inputs = [cx.list(&inputs), cx.list(&std::mem::take(&mut masks))];
            masks.push(cx.map(Evaluate { program, label }, &inputs, &[], CONDITION));
        } else {
            masks.push(emit(cx, checked, CONDITION.0));
        }
    }
    if let [only @ Column { data_type: DataType::Boolean, .. }] = &masks[..] {
        return Ok(only.node);
    }
    let list = cx.list(&masks);
    Ok(cx.map(All {}, &[list], &[], CONDITION).node)
}

pub fn require_condition(checked: &Checked, atoms: &[Atom], scope: &Frame) -> Lowered {
    if matches!(checked.facts.data_type, DataType::Boolean | DataType::Null) {
        return Ok(());
    }
    let found = types::describe(&checked.facts.data_type);
    let help = backticks(&atoms[0], scope).unwrap_or_else(|| match atoms[0].kind {
        TokenKind::Text(_) => "write the condition without quotes".into(),
        _ => "compare it with something, as in `x > 0` or `x is not null`".into(),
    });
    let message = format!("a condition must be true or false, but this gives {found}");
    Err(Diagnostic::new(span_of(atoms), message, help).into())
}

const CONDITION: (&str, DataType) = ("condition", DataType::Boolean);

fn arrays(block: &Block) -> Vec<ArrayRef> {
    block.list(0).iter().map(|column| column.array.clone()).collect()
}

/// The rows for which all of these are true.
pub fn all_true<'a>(masks: impl IntoIterator<Item = &'a ArrayRef>, rows: usize) -> BooleanBuffer {
    let each = masks.into_iter().map(|mask| match mask.as_boolean_opt() {
        Some(mask) => {
            mask.nulls().map_or(mask.values().clone(), |valid| mask.values() & valid.inner())
        }
        None => BooleanBuffer::new_unset(rows),
    });
    each.reduce(|all, mask| &all & &mask).unwrap_or_else(|| BooleanBuffer::new_set(rows))
}

/// Any expression. With a second list, of masks, it is a condition that holds only where they do.
#[derive(Serialize, Deserialize)]
pub struct Evaluate {
    program: Program,
    #[serde(skip)]
    label: String,
}

impl Operator for Evaluate {
    const NAME: &'static str = "evaluate";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        self.label.clone()
    }

    fn is_pure(&self) -> bool {
        self.program.is_pure()
    }
}

impl Map for Evaluate {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let guard =
            block.inputs.get(1).map(|masks| all_true(masks.iter().map(|m| &m.array), block.rows));
        let guard = guard.map(BooleanArray::from);
        batch.each(|variant| -> Result<ArrayRef> {
            let program = variant.op.program.compiled()?;
            let values = program.evaluate(arrays(block), block.rows, guard.as_ref())?;
            let Some(guard) = &guard else { return Ok(values) };
            Ok(Arc::new(BooleanArray::from(guard.values() & &all_true([&values], block.rows))))
        })
    }
}

/// An expression that no row can make fail.
#[derive(Serialize, Deserialize)]
pub struct Compute {
    program: Program,
    #[serde(skip)]
    label: String,
}

impl Operator for Compute {
    const NAME: &'static str = "compute";
    const PROPERTIES: Properties = Properties { never_fails: true, ..Properties::FUSES };

    fn label(&self) -> String {
        self.label.clone()
    }

    fn bounds(&self) -> Option<(i64, i64)> {
        self.program.bounds()
    }
}

impl Map for Compute {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let keys = LazyCell::new(|| threshold::keys(block.array(0)));
        batch.each(|variant| {
            let program = variant.op.program.compiled()?;
            match program.threshold.as_ref().and_then(|test| Some((test, keys.as_ref()?))) {
                Some((threshold, keys)) => Ok(threshold.test(keys, block.array(0))),
                None => Ok(program.evaluate(arrays(block), block.rows, None)?),
            }
        })
    }
}

/// True where every mask in its list is.
#[derive(Serialize, Deserialize)]
pub struct All {}

operator!(
    All,
    "all",
    "all conditions",
    Properties { never_fails: true, conjoins: true, ..Properties::FUSES }
);

impl Map for All {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let all = all_true(block.list(0).iter().map(|mask| &mask.array), block.rows);
        batch.each(|_| Ok(Arc::new(BooleanArray::from(all.clone()))))
    }
}
