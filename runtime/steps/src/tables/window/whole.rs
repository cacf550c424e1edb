//! Sums, counts and the like over whole partitions. They need no order, so the rows are grouped as
//! they pass, and each partition has one result.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, new_empty_array};
use arrow::compute::cast;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::PlainAggregateWindowExpr;
use itertools::Itertools;

use super::super::aggregate::{accumulator, has_small_state, interner};
use super::{Window, block};
use crate::expr;
use crate::operator::{Result, Rows};

/// The window's aggregate, if it is one of those.
pub fn aggregate(window: &Window) -> Option<&AggregateFunctionExpr> {
    let params = &window.call.params;
    let bounds = [&params.window_frame.start_bound, &params.window_frame.end_bound];
    let is_whole = params.order_by.is_empty() && bounds.iter().all(|bound| bound.is_unbounded());
    let plain: &PlainAggregateWindowExpr = window.physical.as_any().downcast_ref()?;
    Some(plain.get_aggregate_expr())
        .filter(|aggregate| is_whole && window.is_plain() && has_small_state(aggregate))
}

/// The results, and each row's place in them.
pub fn evaluate(
    window: &Window,
    aggregate: &AggregateFunctionExpr,
    rows: &dyn Rows,
) -> Result<[ArrayRef; 2]> {
    let (mut totals, arguments) =
        (accumulator(Arc::new(aggregate.clone()))?, aggregate.expressions());
    let keys = window.partition_keys(&block(rows, 0)?)?;
    let mut partitions =
        (!keys.is_empty()).then(|| interner(keys.iter().map(|key| key.data_type()))).transpose()?;
    let (mut places, mut ids, mut held) = (Vec::with_capacity(rows.at_most()), Vec::new(), 0);
    for index in 0..rows.blocks() {
        let block = block(rows, index)?;
        // An accumulator would take the one partition to have had a value.
        if block.num_rows() == 0 {
            continue;
        }
        let (count, bytes) = match &mut partitions {
            Some(seen) => {
                seen.intern(&window.partition_keys(&block)?, &mut ids)?;
                (seen.len(), seen.size())
            }
            None => {
                ids.resize(block.num_rows(), 0);
                (1, 0)
            }
        };
        let values = arguments.iter().map(|argument| expr::evaluate(argument, &block, None));
        totals.update_batch(&values.try_collect::<_, Vec<_>, _>()?, &ids, None, count)?;
        places.extend(ids.iter().map(|id| *id as u32));
        if bytes + totals.size() > held {
            held = 2 * (bytes + totals.size());
            rows.hold(&|_| held as f64)?;
        }
    }
    let results = match places.is_empty() {
        true => new_empty_array(&window.data_type),
        false => cast(&totals.evaluate(EmitTo::All)?, &window.data_type)?,
    };
    Ok([results, Arc::new(UInt32Array::from(places))])
}
