//! The commonest windows, over many partitions at once. DataFusion, which evaluates the others, spends
//! a microsecond on each partition, and nearly as much on each row of a sum.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_not_null, take};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};

use super::Window;
use super::sorted::{Partitions, runs};
use crate::expr::{self, Figure, Spread, Total};
use crate::operator::Result;

/// None if it is not one of those.
pub fn evaluate(window: &Window, part: &Partitions) -> Result<Option<ArrayRef>> {
    let params = &window.call.params;
    if !window.is_plain() {
        return Ok(None);
    }
    let value = |of: &_| expr::evaluate(of, &part.rows, None);
    let values = || window.physical.expressions().iter().map(value).collect::<Result<Vec<_>, _>>();
    Ok(match window.call.fun.name() {
        "row_number" => Some(numbers(part.each_row().map(|(row, whole)| row - whole.start + 1))),
        "rank" => {
            let rows = part.each_row().zip(part.ties()?);
            Some(numbers(rows.map(|((_, whole), ties)| ties.start - whole.start + 1)))
        }
        name @ ("lag" | "lead") => match shift(&params.args[1..]) {
            Some((offset, default)) => {
                let offset = if name == "lag" { offset.saturating_neg() } else { offset };
                Some(shifted(&value(&window.physical.expressions()[0])?, part, offset, default)?)
            }
            None => None,
        },
        name @ ("sum" | "avg") => match frames(&params.window_frame, part)? {
            Some(frames) => Some(Total::new(name).of_frames(&values()?, &frames)?),
            None => None,
        },
        name => match Spread::named(name) {
            Some(spread) if let Some(frames) = frames(&params.window_frame, part)? => {
                Some(spread.of_frames(&values()?, &frames)?)
            }
            _ => None,
        },
    })
}

fn numbers(numbers: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(Int64Array::from(numbers.map(|number| number as i64).collect::<Vec<_>>()))
}

impl Partitions {
    /// Each row, with its partition.
    fn each_row(&self) -> impl Iterator<Item = (usize, &Range<usize>)> {
        self.ranges.iter().flat_map(|whole| whole.clone().map(move |row| (row, whole)))
    }

    /// For each row, those of its partition that the order ties it with.
    fn ties(&self) -> Result<Vec<Range<usize>>> {
        let runs = runs(&self.keys, self.rows.num_rows())?;
        let each = runs.iter().flat_map(|run| std::iter::repeat_n(run, run.len()));
        let within = |((_, whole), run): ((_, &Range<usize>), &Range<usize>)| {
            run.start.max(whole.start)..run.end.min(whole.end)
        };
        Ok(self.each_row().zip(each).map(within).collect())
    }
}

/// The offset and the default, if they are constants.
fn shift(arguments: &[Expr]) -> Option<(isize, Option<&ScalarValue>)> {
    let offset = match arguments.first().map(Expr::as_literal) {
        None => 1,
        Some(Some(ScalarValue::Int64(Some(offset)))) => isize::try_from(*offset).ok()?,
        _ => return None,
    };
    let default = arguments.get(1).map_or(Some(None), |default| default.as_literal().map(Some))?;
    Some((offset, default.filter(|default| !default.is_null())))
}

fn shifted(
    values: &ArrayRef,
    part: &Partitions,
    offset: isize,
    default: Option<&ScalarValue>,
) -> Result<ArrayRef> {
    let source = |(row, whole): (usize, &Range<usize>)| {
        row.checked_add_signed(offset).filter(|row| whole.contains(row)).map(|row| row as u32)
    };
    let sources: UInt32Array = part.each_row().map(source).collect();
    let moved = take(values, &sources, None)?;
    let Some(default) = default else { return Ok(moved) };
    Ok(zip(&is_not_null(&sources)?, &moved, &default.cast_to(values.data_type())?.to_scalar()?)?)
}

/// Each row's frame. None if it reaches some distance in the values or the groups of the order.
fn frames(frame: &WindowFrame, part: &Partitions) -> Result<Option<Vec<Range<usize>>>> {
    let by_rows = frame.units == WindowFrameUnits::Rows;
    let distance = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::CurrentRow => Some(0),
        WindowFrameBound::Preceding(_) if bound.is_unbounded() => Some(isize::MIN),
        WindowFrameBound::Following(_) if bound.is_unbounded() => Some(isize::MAX),
        WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) if by_rows => {
            isize::try_from(*rows).ok().map(|rows| -rows)
        }
        WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) if by_rows => {
            isize::try_from(*rows).ok()
        }
        _ => None,
    };
    let Some((from, to)) = distance(&frame.start_bound).zip(distance(&frame.end_bound)) else {
        return Ok(None);
    };
    let ties = if by_rows { Vec::new() } else { part.ties()? };
    let frame = |(row, whole): (usize, &Range<usize>)| {
        let own = ties.get(row).cloned().unwrap_or(row..row + 1);
        let start = own.start.saturating_add_signed(from).clamp(whole.start, whole.end);
        start..own.end.saturating_add_signed(to).clamp(start, whole.end)
    };
    Ok(Some(part.each_row().map(frame).collect()))
}
