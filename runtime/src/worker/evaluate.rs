//! Runs a program over one block. A failure is a value, so it reaches only those that read it.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::compute::{FilterBuilder, FilterPredicate};
use arrow::datatypes::DataType;
use sheaf_compiler::NodeId;
use sheaf_compiler::plan::Kind;
use sheaf_steps::operator::{Block, Column, Error, Input, Keys, Outputs, Result, bytes_of};

use super::call::Call;
use super::program::{Action, Program};
use super::source::Source;
use super::{Run, Tally};
use crate::cache::Remark;

enum Value {
    /// How many rows there are, and for a filter, which of its input's they are.
    Rows(usize, Option<FilterPredicate>),
    /// A column is a list of one. The error is that of the first column that failed.
    Columns(Input, Option<Error>),
    Partial(ArrayRef),
}

pub struct Values<'a> {
    run: &'a Run,
    fold: usize,
    place: (usize, usize),
    values: foldhash::HashMap<NodeId, Result<Value>>,
    /// The bytes that came from the store.
    pub loaded: usize,
}

impl Run {
    pub(super) fn evaluate(
        &self,
        program: &Program,
        mut source: Source,
        fold: usize,
    ) -> Values<'_> {
        let mut values = Values {
            run: self,
            fold,
            place: source.block.lasting_place(),
            values: Default::default(),
            loaded: 0,
        };
        for step in &program.steps {
            match &step.action {
                Action::Load(id) => {
                    let value = values.load(*id, &mut source);
                    values.values.insert(*id, value);
                }
                Action::Arrange(id) => {
                    let value = values.arrange(*id);
                    values.values.insert(*id, value);
                }
                Action::Call(nodes) => values.call(nodes),
            }
            step.frees.iter().for_each(|id| drop(values.values.remove(id)));
        }
        values
    }
}

impl Values<'_> {
    fn get(&self, id: NodeId) -> Result<&Value> {
        let value = self.values.get(&id).ok_or_else(|| malformed(id))?;
        value.as_ref().map_err(Error::clone)
    }

    /// How many rows a node runs over.
    pub fn rows(&self, id: NodeId) -> Result<usize> {
        match self.get(self.run.plan()[id].rows.unwrap_or(id))? {
            Value::Rows(rows, _) => Ok(*rows),
            _ => Err(malformed(id)),
        }
    }

    fn input(&self, id: NodeId, takes_failures: bool) -> Result<&Input> {
        match self.get(id)? {
            Value::Columns(_, Some(error)) if !takes_failures => Err(error.clone()),
            Value::Columns(columns, _) => Ok(columns),
            _ => Err(malformed(id)),
        }
    }

    pub fn list(&self, id: NodeId) -> Result<&[Column]> {
        Ok(self.input(id, false)?)
    }

    /// A column, or a partial sum.
    pub fn array(&self, id: NodeId) -> Result<ArrayRef> {
        match self.get(id)? {
            Value::Partial(state) => Ok(state.clone()),
            _ => Ok(self.list(id)?[0].array.clone()),
        }
    }

    pub fn block(&self, call: &Call, takes_failures: bool) -> Result<Block> {
        let inputs = call.inputs.iter().map(|id| self.input(*id, takes_failures).cloned());
        Ok(Block { rows: self.rows(call.first)?, inputs: inputs.collect::<Result<_>>()? })
    }

    fn column(&self, id: NodeId, array: ArrayRef) -> Column {
        Column::new(self.run.plan()[id].name.clone().unwrap_or_default(), array)
    }

    fn load(&mut self, id: NodeId, source: &mut Source) -> Result<Value> {
        if self.run.plan()[id].kind.is_table() {
            return source
                .block
                .error
                .clone()
                .map_or(Ok(Value::Rows(source.block.rows, None)), Err);
        }
        let array = self.run.load(id, source)?;
        self.loaded += bytes_of(&array);
        Ok(one(self.column(id, array)))
    }

    fn arrange(&self, id: NodeId) -> Result<Value> {
        let node = &self.run.plan()[id];
        let rows = self.rows(id)?;
        if node.kind == Kind::List {
            let column = |id: &NodeId| match self.list(*id) {
                Ok(columns) => columns[0].clone(),
                Err(error) => {
                    Column { failed: Some(error), ..self.column(*id, self.nulls(*id, rows)) }
                }
            };
            let columns: Input = node.inputs.iter().map(column).collect();
            let failed = columns.iter().find_map(|column| column.failed.clone());
            failed.iter().for_each(|_| self.run.remark(Remark::Spoiled(id)));
            return Ok(Value::Columns(columns, failed));
        }
        let input = &self.list(node.inputs[0])?[0];
        match (node.kind, self.get(node.rows.unwrap_or(id))?) {
            (Kind::Filter, _) => {
                let start = Instant::now();
                let mask = input.array.as_boolean_opt().ok_or_else(|| malformed(id))?;
                let kept = FilterBuilder::new(mask).optimize().build();
                self.run.tally(self.run.unit_of(id), Tally::since(start, kept.count(), 0));
                Ok(Value::Rows(kept.count(), Some(kept)))
            }
            (Kind::Carry(_), Value::Rows(_, Some(kept))) => {
                Ok(one(input.with_array(kept.filter(&input.array)?)))
            }
            (Kind::Scaled, _) => Ok(one(Column {
                scaler: Some(self.run.state(node.states[0], self.fold)?),
                ..input.clone()
            })),
            _ => Err(malformed(id)),
        }
    }

    pub fn nulls(&self, id: NodeId, rows: usize) -> ArrayRef {
        new_null_array(self.run.plan()[id].data_type.as_ref().unwrap_or(&DataType::Null), rows)
    }

    fn call(&mut self, nodes: &[NodeId]) {
        let run = self.run;
        // A key without a model gets nulls, which are of one type for a whole call.
        let gives = |id: &NodeId| &run.plan()[*id].data_type;
        let (alike, others): (Vec<NodeId>, Vec<NodeId>) = match run.plan()[nodes[0]].by {
            Some(_) => nodes.iter().partition(|id| gives(id) == gives(&nodes[0])),
            None => Default::default(),
        };
        if !others.is_empty() {
            self.call(&alike);
            return self.call(&others);
        }
        let rows = self.rows(nodes[0]).unwrap_or(0);
        let results = run.recalling_columns(nodes, (self.fold, self.place, rows), |nodes| {
            let start = Instant::now();
            let results = run.call(nodes, self.fold, &|id| run.state(id, self.fold), &|call| {
                self.operator(call)
            });
            let bytes = results.iter().flatten().map(bytes_of).sum();
            run.tally(run.unit_of(nodes[0]), Tally::since(start, rows, bytes));
            results
        });
        for (id, result) in nodes.iter().zip(results) {
            let value = result.map(|array| match run.plan()[*id].kind {
                Kind::Map => one(self.column(*id, array)),
                _ => Value::Partial(array),
            });
            self.values.insert(*id, value);
        }
    }

    fn operator(&self, call: &Call) -> Outputs {
        let (node, block) =
            (&self.run.plan()[call.first], self.block(call, call.runner.takes_failures)?);
        let outputs = match (node.by, &node.data_type) {
            (Some(_), Some(gives)) => {
                Keys::map(&call.runner, call.members, &block, gives, &call.task)?
            }
            _ => (call.runner.block)(call.members, &block, &call.task)?,
        };
        match outputs
            .iter()
            .flatten()
            .find(|array| node.kind == Kind::Map && array.len() != block.rows)
        {
            Some(array) => {
                Err(Error::new(format!("{} values for {} rows", array.len(), block.rows)))
            }
            None => Ok(outputs),
        }
    }
}

fn one(column: Column) -> Value {
    Value::Columns(Arc::new([column]), None)
}

fn malformed(id: NodeId) -> Error {
    Error::new(format!("node {} of the plan is malformed", id.0))
}
