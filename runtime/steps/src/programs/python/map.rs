//! A function of a batch. It gives all its columns as one struct, from which each is then taken.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sheaf_compiler::lower::{Column, Role};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Properties};

use super::probe::Gives;
use super::worker::{self, Miss, Worker};
use super::{Function, batches, failure};
use crate::fail;
use crate::load::exactly;
use crate::operator::{Batch, Block, Error, Map, Outputs, Result, State};
use crate::programs::FirstFailure;
use crate::saved::overwritten;

pub fn lower(cx: &mut Lowering, mut function: Function, code: NodeId) -> Lowered {
    if let Some(arg) = ["by", "as_frame"].into_iter().find(|arg| cx.is_given(arg)) {
        let message = format!("`{arg}` is for a model, and {} is a map", function.label());
        return Err(cx.error_at(arg, message, "remove this"));
    }
    let is_shown = |column: &Column| column.role.is_none_or(|role| role == Role::Kept);
    let (shown, hidden): (Vec<_>, Vec<_>) = cx.frame.columns.iter().cloned().partition(is_shown);
    if shown.is_empty() {
        return Err(cx.error("there is no column to give it", "it is not given those with a role"));
    }
    let (adds, given) = match function.probe(cx, &shown, json!({}))? {
        Ok(Gives::Columns { adds, columns }) => (adds, columns),
        Ok(Gives::Model(_)) => unreachable!("a map's probe gives columns"),
        // Another variant may yet show what the columns are, and then this one can fail alone.
        Err(why) => {
            let reason = format!("{:?} {:?}", cx.span(), function.record);
            return Err(cx
                .postpone(&reason)
                .unwrap_or_else(|| failure(cx, format!("python: {why}"))));
        }
    };
    if let Some(name) = given.iter().map(|column| &column.name).duplicates().next() {
        let message = format!("{} gives two columns called `{name}`", function.label());
        return Err(cx.error(message, "replace a column with `set_column`, or return a dict"));
    }
    given.iter().try_for_each(|column| crate::programs::protect_roles(cx, &column.name))?;

    let gives: Fields =
        given.iter().map(|c| Field::new(&c.name, c.data_type.clone(), true)).collect();
    let (list, name) = (cx.list(&shown), function.name.clone());
    let columns = shown.iter().map(|column| column.name.to_string()).collect();
    function.record(cx)?;
    let op = Apply { function, columns, gives: gives.clone(), failure: FirstFailure::default() };
    let all = cx.map(op, &[list], &[code], (&name, DataType::Struct(gives))).node;
    let mut made = Vec::new();
    for (at, new) in given.into_iter().enumerate() {
        let mut column =
            cx.as_step("select", |cx| cx.map(Take(at), &[all], &[], (&new.name, new.data_type)));
        if let Some(old) = shown.iter().find(|old| old.name == column.name) {
            (column.role, column.is_encoded) = (old.role, old.is_encoded);
            column.names = old.names.filter(|_| new.is_unchanged);
        }
        if !new.is_unchanged {
            overwritten::note(cx, &column, cx.span());
        }
        made.push(column);
    }
    if !adds {
        *cx.frame.columns_mut() = hidden;
    }
    cx.frame.put(made);
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Apply {
    #[serde(flatten)]
    function: Function,
    columns: Vec<String>,
    gives: Fields,
    #[serde(skip)]
    failure: FirstFailure,
}

impl Operator for Apply {
    const NAME: &'static str = "python map";
    const PROPERTIES: Properties = Properties { is_opaque: true, ..Properties::NONE };

    fn label(&self) -> String {
        self.function.label()
    }

    fn is_pure(&self) -> bool {
        self.function.pure
    }
}

impl Map for Apply {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            variant.op.failure.unless_failed(block, || variant.op.apply(variant.states, block))
        })
    }
}

impl Apply {
    fn apply(&self, states: &[State], block: &Block) -> Result<ArrayRef> {
        if block.rows == 0 {
            return Ok(new_empty_array(&DataType::Struct(self.gives.clone())));
        }
        let (function, label) = (&self.function, self.function.label());
        let rows = batches::write([batches::of_block(&self.columns, block, 1)])?;
        let parts = [worker::code(states)?, &rows];
        let reply =
            Worker::start(function, Vec::new())?.ask(function, json!({ "verb": "map" }), &parts)?;
        let (_, parts): (bool, _) = function.done(reply)?;
        let table = batches::read(parts.first().map_or(&[], Vec::as_slice))?;

        let names =
            |fields: &Fields| fields.iter().map(|f| format!("`{}`", f.name())).sorted().join(", ");
        let (now, before) = (names(table.schema_ref().fields()), names(&self.gives));
        if now != before {
            fail!(
                "{label} must give the same columns for all rows, but gave {before} and then {now}"
            );
        }
        let column = |field: &Arc<Field>| {
            let (name, wanted) = (field.name(), field.data_type());
            let array = &table[name];
            let found = match array.logical_null_count() == array.len() {
                true => return Ok(arrow::array::new_null_array(wanted, array.len())),
                false => batches::settled(array.data_type()),
            };
            match batches::wider(wanted, &found) {
                Some(wider) if wider == *wanted => exactly(array, wanted),
                Some(wider) => Err(function.missed(Miss::Type(name.clone(), wider))),
                None => fail!(
                    "{label} gave `{name}` as {wanted} for some rows and as {found} for others"
                ),
            }
        };
        let columns = self.gives.iter().map(column).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(
            self.gives.clone(),
            columns,
            None,
            block.rows,
        )?))
    }
}

/// One of a struct's columns.
#[derive(Serialize, Deserialize)]
pub struct Take(usize);

operator!(Take, "struct column", "the function's columns", Properties::FUSES);

impl Map for Take {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let columns = block.array(0).as_struct_opt().map_or(&[][..], StructArray::columns);
        batch.each(|variant| {
            columns.get(variant.op.0).cloned().ok_or_else(|| Error::new("a column is missing"))
        })
    }
}
