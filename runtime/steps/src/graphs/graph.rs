//! `graph`: numbers the vertices and lists each one's arcs, once for all that read it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use arrow::util::display::array_value_to_string;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::{
    Cost, Lowered, Lowering, NodeId, Operator, Over, Param, Shape, Step, Type, types,
};
use sheaf_kernels::graphs::{Lists, MAX_EDGES};

use super::index::Index;
use super::{Graph, vertices, whole};
use crate::fail;
use crate::load::exactly;
use crate::operator::{Batch, Block, Error, Gather, Outputs, Result, Rows, State};

pub const STEP: Step = Step::new(
    "graph",
    "Reads each row as an edge, for `shortest_paths`, `pagerank`, `components`, `max_flow` or \
     `pregel`.",
    &[
        Param::required("from", Type::Column, "the vertex where the edge starts: integers or text"),
        Param::required("to", Type::Column, "the vertex where it ends"),
        Param::optional(
            "weight",
            Type::Column,
            "null",
            "its length or capacity, at least 0; without it, every edge weighs 1",
        ),
        Param::optional("directed", Type::Bool, "true", "if false, every edge goes both ways"),
        Param::optional(
            "vertices",
            Type::Table,
            "null",
            "more vertices, which need have no edge: the column `vertex`, or else the first",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let listed = if cx.is_given("vertices") { Some(listed(cx)?) } else { None };
    let (from, to) = (cx.column("from")?, cx.column("to")?);
    let mut ends = vec![("from", &from), ("to", &to)];
    ends.extend(listed.iter().map(|(_, column)| ("vertices", column)));
    let vertex_type = vertices::common_type(cx, &ends)?;

    let weight = cx.optional_column("weight")?;
    let weight_type = match &weight {
        Some(Column { data_type, name, .. })
            if whole(data_type).is_none() && !data_type.is_null() =>
        {
            if !data_type.is_numeric() {
                let found = types::describe(data_type);
                let message = format!("a weight must be a number, but `{name}` holds {found}");
                return Err(cx.error_at("weight", message, "convert it with `derive` and `cast`"));
            }
            DataType::Float64
        }
        _ => DataType::Int64,
    };

    let op = Build {
        vertex_type: vertex_type.clone(),
        weight_type: weight.as_ref().map(|_| weight_type.clone()),
        is_directed: cx.arg("directed")?,
    };
    let inputs: Vec<NodeId> = [&from, &to].into_iter().chain(&weight).map(|c| c.node).collect();
    let states: Vec<NodeId> = listed.iter().map(|(state, _)| *state).collect();
    let index = cx.gather(op, Over::All, &inputs, &states)?;
    let (rows, columns, has_weight) = (cx.frame.rows, cx.frame.columns.clone(), weight.is_some());
    cx.frame.attach(Graph { index, vertex_type, weight_type, has_weight, rows, columns });
    Ok(())
}

/// The column of `vertices`, and a state that holds it.
fn listed(cx: &mut Lowering) -> Lowered<(NodeId, Column)> {
    let table = cx.table("vertices")?;
    let named = table.find("vertex", cx.span()).ok();
    let column = named.or(table.columns.first()).filter(|_| !table.model.has_started());
    let Some(column) = column.cloned() else {
        let help = "give a table with a column of vertices, and no `target` or split";
        return Err(cx.error_at("vertices", "this is not a table of vertices", help));
    };
    let edges = std::mem::replace(&mut cx.frame, table);
    let state = cx.gather(Listed, Over::All, &[column.node], &[])?;
    cx.frame = edges;
    Ok((state, column))
}

#[derive(Serialize, Deserialize)]
pub struct Listed;

operator!(Listed, "list vertices", "list the vertices");

impl Gather for Listed {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        if all.array(0).logical_null_count() > 0 {
            fail!("`{}` is null in some rows of `vertices`; `filter` them out", all.column(0).name);
        }
        batch.each(|_| Ok(all.array(0).clone()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Build {
    vertex_type: DataType,
    weight_type: Option<DataType>,
    is_directed: bool,
}

impl Operator for Build {
    const NAME: &'static str = "index a graph";

    fn label(&self) -> String {
        format!("index the {}directed edges", if self.is_directed { "" } else { "un" })
    }

    fn cost(&self, shape: Shape) -> Cost {
        let arcs = shape.rows * if self.is_directed { 1.0 } else { 2.0 };
        let (each, bytes_each) = (2e-8 * arcs, 16.0 * (shape.rows + arcs));
        Cost { each, bytes_each, ..Cost::default() }
    }
}

impl Gather for Build {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let blocks = rows.collect(Ok)?;
        batch.each(|variant| variant.op.index(&blocks, variant.states.first()))
    }
}

impl Build {
    fn index(&self, blocks: &[Block], listed: Option<&State>) -> Result<ArrayRef> {
        let mut edges = 0;
        for block in blocks {
            require_ends(block, edges)?;
            edges += block.rows;
        }
        let listed = listed.map(State::array);
        if edges + listed.map_or(0, |listed| listed.len().div_ceil(2)) >= MAX_EDGES {
            fail!("{edges} edges are too many; a graph holds fewer than {MAX_EDGES}");
        }
        let weights = self.weight_type.as_ref().map(|to| {
            let weights: Vec<_> = blocks.par_iter().map(|block| weights(block, to)).collect();
            weights.into_iter().collect::<Result<Vec<_>>>()
        });
        let weights = weights.transpose()?;

        let end = |input| blocks.iter().map(move |block| block.array(input));
        let ends: Vec<&ArrayRef> = end(0).chain(end(1)).chain(listed).collect();
        let (names, numbers) = vertices::number(&ends, &self.vertex_type)?;
        let (from, to) = (&numbers[..edges], &numbers[edges..2 * edges]);
        let lists = Lists::new(names.len(), from, to, self.is_directed);
        drop(numbers);

        let weights = weights.map(|pieces| -> Result<ArrayRef> {
            let all = concat(&pieces.iter().map(Arc::as_ref).collect::<Vec<_>>())?;
            Ok(match all.as_primitive_opt::<Int64Type>() {
                Some(whole) => Arc::new(Int64Array::from(lists.by_arc(whole.values()))),
                None => {
                    let real = all.as_primitive::<Float64Type>().values();
                    Arc::new(Float64Array::from(lists.by_arc(real)))
                }
            })
        });
        let weights = weights.transpose()?;
        Ok(Index::state(names, lists, weights, self.is_directed))
    }
}

fn first_null(array: &ArrayRef) -> Option<usize> {
    array.logical_nulls()?.iter().position(|is_valid| !is_valid)
}

/// `before` rows come before the block.
fn require_ends(block: &Block, before: usize) -> Result<()> {
    for end in [block.column(0), block.column(1)] {
        if let Some(row) = first_null(&end.array) {
            fail!(
                "`{}` is null in row {}, and an edge needs both ends; `filter` such rows out, and \
                 give vertices that have no edge as `vertices`",
                end.name,
                before + row + 1
            );
        }
    }
    Ok(())
}

/// A block's weights, checked.
fn weights(block: &Block, to: &DataType) -> Result<ArrayRef> {
    let name = &block.column(2).name;
    let weights = exactly(block.array(2), to).map_err(|_| {
        Error::new(format!(
            "`{name}` has a weight past 64 bits; `cast({name} as double)` rounds it"
        ))
    })?;
    let bad = first_null(&weights).or_else(|| match weights.as_primitive_opt::<Int64Type>() {
        Some(whole) => whole.values().iter().position(|weight| *weight < 0),
        None => {
            let real = weights.as_primitive::<Float64Type>().values();
            real.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight))
        }
    });
    let Some(row) = bad else { return Ok(weights) };
    let shown = |input| array_value_to_string(block.array(input), row);
    let weight = if weights.is_null(row) { "null".into() } else { shown(2)? };
    fail!(
        "`{name}` is {weight} on the edge from `{}` to `{}`; a weight must be a finite number, and not \
         negative",
        shown(0)?,
        shown(1)?
    )
}
