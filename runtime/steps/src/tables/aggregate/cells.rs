//! Runs DataFusion's accumulators over groups of rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, UInt32Array, UInt64Array,
};
use arrow::compute::{
    SortColumn, SortOptions, cast, concat, concat_batches, take, take_arrays, take_record_batch,
};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregate};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::super::ordering::{hashes, order, take_all};
use super::groups::Groups;
use crate::expr::{self, Calls, CheckedCall, Compiled};
use crate::operator::{Result, State, batch_of};

/// The aggregates whose state is a few numbers, and which ignore the order of the rows.
const SMALL: &[&str] = &[
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "bool_and",
    "bool_or",
    "bit_and",
    "bit_or",
    "bit_xor",
    "var",
    "var_pop",
    "stddev",
    "stddev_pop",
];

/// Many cells are merged in buckets of about this many, on all threads, each within the CPU's cache.
const BUCKET_CELLS: usize = 1 << 16;
const MOST_BUCKETS: usize = 256;

/// Its inputs start with the keys.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Aggregation {
    pub keys: Vec<DataType>,
    pub calls: Calls,
}

/// A cell is the rows with the same keys and the same pattern: a bit for each mask that they pass.
/// The columns are the pattern, the keys, and then each call's state.
pub(super) struct Cells(pub RecordBatch);

impl Cells {
    pub const FIELD: &str = "cells";

    pub fn of(state: &State) -> Result<Self> {
        Ok(Self(state.field(Self::FIELD)?.as_struct().into()))
    }

    pub fn into_array(self) -> ArrayRef {
        Arc::new(StructArray::from(self.0))
    }

    pub fn patterns(&self) -> &[u64] {
        self.0.column(0).as_primitive::<UInt64Type>().values()
    }

    /// The cells of each bucket, by a hash of the first columns.
    fn dealt(&self, columns: usize, buckets: usize) -> Result<Vec<UInt32Array>> {
        let mut dealt = vec![Vec::new(); buckets];
        for (cell, hash) in (0..).zip(hashes(&self.0.columns()[..columns], self.0.num_rows())?) {
            dealt[hash as usize & (buckets - 1)].push(cell);
        }
        Ok(dealt.into_iter().map(UInt32Array::from).collect())
    }
}

type Accumulators = Vec<Box<dyn GroupsAccumulator>>;

fn lowered(call: &CheckedCall) -> Result<&LoweredAggregate> {
    Ok(call.program.compiled()?.aggregate()?)
}

fn of_no_rows(call: &CheckedCall) -> Result<ArrayRef> {
    Ok(lowered(call)?.aggregate.create_accumulator()?.evaluate()?.to_array()?)
}

pub fn has_small_state(function: &AggregateFunctionExpr) -> bool {
    SMALL.contains(&function.fun().name())
}

pub fn accumulator(function: Arc<AggregateFunctionExpr>) -> Result<Box<dyn GroupsAccumulator>> {
    Ok(match function.groups_accumulator_supported() {
        true => function.create_groups_accumulator()?,
        false => Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())),
    })
}

impl Aggregation {
    pub fn has_small_states(&self) -> bool {
        let is_small = |call: &CheckedCall| -> Result<bool> {
            let LoweredAggregate { aggregate, order_bys, .. } = lowered(call)?;
            let is_plain = !call.program.compiled()?.is_distinct() && order_bys.is_empty();
            Ok(is_plain && has_small_state(aggregate))
        };
        self.calls.all.iter().all(|call| is_small(call) == Ok(true))
    }

    /// The cells of some rows.
    pub fn cells(&self, inputs: &[ArrayRef], patterns: UInt64Array) -> Result<Cells> {
        let rows = patterns.len();
        let mut keys: Vec<ArrayRef> = vec![Arc::new(patterns)];
        keys.extend_from_slice(&inputs[..self.keys.len()]);
        let groups = Groups::of(&keys, rows)?;
        let accumulators = self.accumulate(inputs, &groups.ids, groups.firsts.len())?;
        states(&keys, &groups, accumulators)
    }

    /// The cells of all the rows of some cells, of which there is at least one set.
    pub fn merge(&self, parts: &[Cells]) -> Result<Cells> {
        let count: usize = parts.iter().map(|part| part.0.num_rows()).sum();
        if count <= 4 * BUCKET_CELLS {
            return self.merge_at_once(parts);
        }
        let buckets = count.div_ceil(BUCKET_CELLS).next_power_of_two().min(MOST_BUCKETS);
        let dealt = parts.par_iter().map(|part| part.dealt(1 + self.keys.len(), buckets));
        let dealt: Vec<_> = dealt.collect::<Result<_>>()?;
        let merge = |bucket: usize| {
            let own = |(part, rows): (&Cells, &Vec<UInt32Array>)| {
                take_record_batch(&part.0, &rows[bucket]).map(Cells)
            };
            let own: Vec<_> = parts.iter().zip(&dealt).map(own).try_collect()?;
            Ok(self.merge_at_once(&own)?.0)
        };
        let merged: Vec<Result<_>> = (0..buckets).into_par_iter().map(merge).collect();
        let merged: Vec<RecordBatch> = merged.into_iter().try_collect()?;
        Ok(Cells(concat_batches(merged[0].schema_ref(), &merged)?))
    }

    fn merge_at_once(&self, parts: &[Cells]) -> Result<Cells> {
        let column = |at| concat(&parts.iter().map(|part| &**part.0.column(at)).collect_vec());
        let columns: Vec<ArrayRef> = (0..parts[0].0.num_columns()).map(column).try_collect()?;
        let (keys, partials) = columns.split_at(1 + self.keys.len());
        let groups = Groups::of(keys, keys[0].len())?;
        states(keys, &groups, self.combine(partials, &groups.ids, groups.firsts.len())?)
    }

    /// The finished table, from merged cells.
    pub fn finish(&self, cells: &Cells) -> Result<RecordBatch> {
        let (keys, partials) = cells.0.columns()[1..].split_at(self.keys.len());
        let groups = match cells.patterns().iter().all_equal() {
            true => Groups::distinct(cells.0.num_rows()),
            false => Groups::of(keys, cells.0.num_rows())?,
        };
        self.results(keys, &groups, self.combine(partials, &groups.ids, self.count(&groups))?)
    }

    /// The finished table, from all the rows.
    pub fn whole(&self, inputs: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        let keys = &inputs[..self.keys.len()];
        let groups = Groups::of(keys, rows)?;
        self.results(keys, &groups, self.accumulate(inputs, &groups.ids, self.count(&groups))?)
    }

    /// Without keys there is one group, even of no rows.
    fn count(&self, groups: &Groups) -> usize {
        if self.keys.is_empty() { 1 } else { groups.firsts.len() }
    }

    fn accumulate(&self, inputs: &[ArrayRef], ids: &[usize], count: usize) -> Result<Accumulators> {
        let one = |call: &CheckedCall| {
            let own = call.inputs.iter().map(|at| inputs[*at].clone()).collect();
            let program = call.program.compiled()?;
            let batch = program.batch(own, ids.len())?;
            match in_call_order(program.aggregate()?, &batch, ids)? {
                Some((batch, ids)) => accumulated(program, &batch, &ids, count),
                None => accumulated(program, &batch, ids, count),
            }
        };
        self.calls.all.iter().map(one).collect()
    }

    fn combine(
        &self,
        mut partials: &[ArrayRef],
        ids: &[usize],
        count: usize,
    ) -> Result<Accumulators> {
        let one = |call: &CheckedCall| {
            let own;
            (own, partials) = partials.split_at(lowered(call)?.aggregate.state_fields()?.len());
            let mut accumulator = accumulator(lowered(call)?.aggregate.clone())?;
            accumulator.merge_batch(own, ids, count)?;
            Ok(accumulator)
        };
        self.calls.all.iter().map(one).collect()
    }

    fn results(
        &self,
        keys: &[ArrayRef],
        groups: &Groups,
        all: Accumulators,
    ) -> Result<RecordBatch> {
        let mut columns = take_arrays(keys, &groups.firsts, None)?;
        let options = Some(SortOptions::default().nulls_last());
        let by =
            columns.iter().map(|key| SortColumn { values: key.clone(), options }).collect_vec();
        let rows = self.count(groups);
        for (mut accumulator, call) in all.into_iter().zip(&self.calls.all) {
            // An accumulator of groups takes each of them to have had a row.
            let values = match groups.ids.is_empty() {
                true => of_no_rows(call)?.slice(0, rows),
                false => accumulator.evaluate(EmitTo::All)?,
            };
            columns.push(cast(&values, &call.data_type)?);
        }
        batch_of(take_all(&columns, &order(&by, rows)?)?, rows)
    }
}

fn states(keys: &[ArrayRef], groups: &Groups, accumulators: Accumulators) -> Result<Cells> {
    let mut columns = Vec::new();
    for key in keys {
        let firsts = take(key, &groups.firsts, None)?;
        // A view would keep all of its block's text alive.
        columns
            .push(firsts.as_string_view_opt().map_or(firsts.clone(), |text| Arc::new(text.gc())));
    }
    for mut accumulator in accumulators {
        columns.extend(accumulator.state(EmitTo::All)?);
    }
    Ok(Cells(batch_of(columns, groups.firsts.len())?))
}

/// For a call with an `order by`: the rows and their groups in that order, with ties as they were.
fn in_call_order(
    call: &LoweredAggregate,
    batch: &RecordBatch,
    ids: &[usize],
) -> Result<Option<(RecordBatch, Vec<usize>)>> {
    if call.aggregate.order_bys().is_empty() || batch.num_columns() == 0 {
        return Ok(None);
    }
    let keys = call.order_bys.iter().map(|key| key.evaluate_to_sort_column(batch));
    let keys: Vec<SortColumn> = keys.try_collect()?;
    let order = order(&keys, ids.len())?;
    let ids = order.values().iter().map(|row| ids[*row as usize]).collect();
    Ok(Some((take_record_batch(batch, &order)?, ids)))
}

fn accumulated(
    program: &Compiled,
    batch: &RecordBatch,
    ids: &[usize],
    count: usize,
) -> Result<Box<dyn GroupsAccumulator>> {
    let call = program.aggregate()?;
    let filter =
        call.filter.as_ref().map(|filter| expr::evaluate(filter, batch, None)).transpose()?;
    let mut filter = filter.map(|filter| expr::all_true([&filter], ids.len()).into());
    let mut arguments = call.aggregate.expressions();
    let own = arguments.len();
    arguments.extend(call.aggregate.order_bys().iter().map(|key| key.expr.clone()));
    let values = arguments.iter().map(|argument| expr::evaluate(argument, batch, filter.as_ref()));
    let values: Vec<ArrayRef> = values.try_collect()?;
    if program.is_distinct() {
        filter = Some(first_of_each(&values[..own], ids, filter)?);
    }
    let mut accumulator = accumulator(call.aggregate.clone())?;
    accumulator.update_batch(&values, ids, filter.as_ref(), count)?;
    Ok(accumulator)
}

/// Of the wanted rows, each group's first with each value. One table serves all groups, where
/// DataFusion would keep a set for each.
fn first_of_each(
    values: &[ArrayRef],
    ids: &[usize],
    wanted: Option<BooleanArray>,
) -> Result<BooleanArray> {
    let mut keys = values.to_vec();
    keys.push(Arc::new(UInt32Array::from_iter_values(ids.iter().map(|id| *id as u32))));
    keys.extend(wanted.clone().map(|wanted| Arc::new(wanted) as ArrayRef));
    let mut is_first = vec![false; ids.len()];
    for row in Groups::of(&keys, ids.len())?.firsts.values() {
        is_first[*row as usize] = wanted.as_ref().is_none_or(|wanted| wanted.value(*row as usize));
    }
    Ok(is_first.into())
}
