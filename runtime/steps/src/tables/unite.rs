//! Tables one after another, with their columns united by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Frame, QueryTable};
use sheaf_compiler::{Lowered, Lowering, types};

use super::axes::Axes;
use crate::load::exactly;
use crate::operator::{Query, QueryInput, Result, Sink, Table, batch_of, in_order};

/// Moves the frame to the rows of `frames`, with a leading column for each of `axes`. If they
/// `are_variants`, one that fails is left out, and a column whose types clash becomes text.
pub fn unite(cx: &mut Lowering, frames: &[&Frame], axes: Axes, are_variants: bool) -> Lowered {
    let mut united: IndexMap<Arc<str>, Column> = IndexMap::new();
    for column in frames.iter().flat_map(|frame| frame.columns.iter()) {
        let known =
            &mut united.entry(column.name.clone()).or_insert_with(|| column.clone()).data_type;
        *known = match common_type(known, &column.data_type) {
            Some(common) => common,
            None if are_variants && !known.is_nested() && !column.data_type.is_nested() => {
                types::TEXT
            }
            None => {
                let (one, other) = (types::describe(known), types::describe(&column.data_type));
                let message =
                    format!("`{}` holds {one} in one table and {other} in another", column.name);
                return Err(
                    cx.error(message, "give it one type with `derive` and `cast`, or `drop` it")
                );
            }
        };
    }
    let place = |column: &Column| united.get_index_of(&column.name).unwrap_or_default();
    let names: Vec<&str> = united.keys().map(|name| &**name).collect();
    let leading = axes.fields(&names);
    let op = Unite {
        places: frames.iter().map(|frame| frame.columns.iter().map(place).collect()).collect(),
        types: united.values().map(|column| column.data_type.clone()).collect(),
        axes,
        are_variants,
    };
    let mut parts = vec![vec![None; frames.len()]; united.len()];
    for (at, (frame, places)) in frames.iter().zip(&op.places).enumerate() {
        frame.columns.iter().zip(places).for_each(|(c, place)| parts[*place][at] = Some(c.node));
    }
    let tables: Vec<_> =
        frames.iter().map(|frame| QueryTable { frame, own: &frame.columns }).collect();
    let query = cx.query(op, &tables, &[]);
    cx.set_size(query, frames.iter().map(|frame| cx.size(frame.rows)).sum());

    let mut columns: Vec<Column> = Vec::new();
    for (name, data_type) in leading {
        columns.push(cx.field(query, columns.len(), &name, data_type));
    }
    for (column, parts) in united.into_values().zip(parts) {
        let node = cx.field(query, columns.len(), &column.name, column.data_type.clone()).node;
        cx.stacks(node, parts);
        columns.push(Column { node, ..column });
    }
    cx.enter(query, columns);
    Ok(())
}

fn common_type(a: &DataType, b: &DataType) -> Option<DataType> {
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        _ if a.is_integer() && b.is_integer() => Some(DataType::Int64),
        _ if (a.is_numeric() && b.is_numeric()) && (a.is_floating() || b.is_floating()) => {
            Some(DataType::Float64)
        }
        _ if types::is_dense_vector(a) && types::is_dense_vector(b) => Some(types::dense_vector()),
        _ if (a.is_numeric() && b.is_numeric()) || (a.is_temporal() && b.is_temporal()) => {
            datafusion::logical_expr::type_coercion::binary::comparison_coercion(a, b)
        }
        _ => None,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Unite {
    /// For each table, where each of its columns goes.
    places: Vec<Vec<usize>>,
    types: Vec<DataType>,
    axes: Axes,
    are_variants: bool,
}

operator!(Unite, "unite", "one table");

impl Query for Unite {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let axes = self.axes.arrays();
        let mut failures = Vec::new();
        for (at, table) in input.tables.iter().enumerate() {
            let mut batches = self.widened(table.as_ref(), at, &axes);
            if !self.are_variants {
                batches.try_for_each(|batch| out.push(batch?))?;
                continue;
            }
            // A variant gives all of its rows or none.
            match batches.collect::<Result<Vec<_>>>() {
                Ok(batches) => batches.into_iter().try_for_each(|batch| out.push(batch))?,
                Err(error) => failures.push((at, error)),
            }
        }
        self.axes.report(&failures, input.tables.len(), &input.task)
    }
}

impl Unite {
    fn widened<'a>(
        &'a self,
        table: &'a dyn Table,
        at: usize,
        axes: &'a [ArrayRef],
    ) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
        in_order(table).map(move |batch| {
            let batch = batch?;
            let rows = batch.num_rows();
            let mut own = vec![None; self.types.len()];
            for (array, &place) in batch.columns().iter().zip(&self.places[at]) {
                own[place] = Some(exactly(array, &self.types[place])?);
            }
            let repeated = UInt32Array::from_value(at as u32, rows);
            let mut columns: Vec<_> =
                axes.iter().map(|axis| take(axis, &repeated, None)).collect::<Result<_, _>>()?;
            let or_null = |(array, data_type): (Option<ArrayRef>, _)| {
                array.unwrap_or_else(|| new_null_array(data_type, rows))
            };
            columns.extend(own.into_iter().zip(&self.types).map(or_null));
            batch_of(columns, rows)
        })
    }
}
