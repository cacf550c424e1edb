//! Aggregates that cannot take a row out again, such as `bool_or`, over a frame that moves.
//! DataFusion refuses them, so each frame is added up afresh.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::compute::filter;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::window::SlidingAggregateWindowExpr;
use itertools::Itertools;

use super::Window;
use super::quick::frames;
use super::sorted::Partitions;
use crate::operator::Result;
use crate::{expr, fail};

/// None if it is not one of those.
pub fn evaluate(window: &Window, part: &Partitions) -> Result<Option<ArrayRef>> {
    let sliding = window.physical.as_any().downcast_ref::<SlidingAggregateWindowExpr>();
    let Some(aggregate) = sliding.map(SlidingAggregateWindowExpr::get_aggregate_expr) else {
        return Ok(None);
    };
    if aggregate.create_sliding_accumulator().is_ok() {
        return Ok(None);
    }
    let Some(frames) = frames(&window.call.params.window_frame, part)? else {
        fail!(
            "this `{}` takes a frame of `rows`, but none of a distance in `range` or `groups`",
            aggregate.fun().name()
        );
    };
    let column = |value| expr::evaluate(&value, &part.rows, None);
    let values: Vec<_> = aggregate.expressions().into_iter().map(column).try_collect()?;
    let wanted = window.filter.clone().map(column).transpose()?;
    let of_frame = |frame: &Range<usize>| -> Result<ScalarValue> {
        let within = |array: &ArrayRef| array.slice(frame.start, frame.len());
        let mut values = values.iter().map(within).collect_vec();
        if let Some(wanted) = &wanted {
            let wanted = expr::all_true([&within(wanted)], frame.len()).into();
            values = values.iter().map(|own| filter(own, &wanted)).try_collect()?;
        }
        let mut accumulator = aggregate.create_accumulator()?;
        accumulator.update_batch(&values)?;
        Ok(accumulator.evaluate()?)
    };
    let results: Vec<_> = frames.iter().map(of_frame).try_collect()?;
    Ok(Some(ScalarValue::iter_to_array(results)?))
}
