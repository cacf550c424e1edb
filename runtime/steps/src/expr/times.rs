//! Dates and timestamps among values that must have one type.

use arrow::array::timezone::Tz;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast, lit};

use super::floats::Comparable;

/// `found` has the values' types. DataFusion would take a number for the days since 1970, cut a
/// constant to its column's unit, or work in nanoseconds, which end before 9999-12-31.
pub(super) fn mix(values: &mut [&mut Expr], found: &[DataType]) -> Result<()> {
    let is_date = |of: &DataType| matches!(of, DataType::Date32 | DataType::Date64);
    let is_time = |of: &DataType| is_date(of) || matches!(of, DataType::Timestamp(..));
    if !found.iter().any(is_time) {
        return Ok(());
    }
    if found.iter().any(DataType::is_numeric) {
        return plan_err!(
            "this mixes dates or times with numbers\nhelp: write a date in quotes, as in \
             '2020-01-31'; `date_part('year', x)` gives a number"
        );
    }
    let unit = |(value, of): (&&mut Expr, &DataType)| match (written(value), of) {
        (Some(text), DataType::Timestamp(..)) => unit_of(text).or(Some(TimeUnit::Second)),
        (Some(text), _) => unit_of(text),
        (None, DataType::Timestamp(unit, _)) => Some(*unit),
        (None, _) => None,
    };
    let Some(finest) = values.iter().zip(found).filter_map(unit).max() else { return Ok(()) };
    let zone = found.iter().find_map(|of| match of {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    });
    let to = DataType::Timestamp(finest, zone);
    for (value, of) in values.iter_mut().zip(found) {
        if let Some(moment) =
            written(value).and_then(|text| read(text, |text| text.cast_to(&to).ok()))
        {
            **value = lit(moment);
        } else if is_time(of) && *of != to {
            let finer = cast(std::mem::take(*value), to.clone());
            // The simplifier would undo a bare cast of a timestamp, and cut the constant instead.
            **value = if is_date(of) { finer } else { Comparable::call(finer) };
        }
    }
    Ok(())
}

/// The text of `'..'` or `timestamp '..'`.
fn written(value: &Expr) -> Option<&str> {
    let constant = match value {
        Expr::Cast(cast)
            if matches!(
                cast.field.data_type(),
                DataType::Timestamp(TimeUnit::Nanosecond, None)
            ) =>
        {
            &cast.expr
        }
        other => other,
    };
    constant.as_literal()?.try_as_str()?
}

/// The coarsest unit that holds a time. A date alone has none.
fn unit_of(text: &str) -> Option<TimeUnit> {
    let utc: Tz = "+00:00".parse().ok()?;
    let moment = read(text, |text| string_to_datetime(&utc, text.try_as_str()??).ok())?;
    Some(match moment.timestamp_subsec_nanos() {
        _ if text.len() <= DATE_LENGTH => return None,
        0 => TimeUnit::Second,
        nanos if nanos % 1_000_000 == 0 => TimeUnit::Millisecond,
        nanos if nanos % 1_000 == 0 => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    })
}

/// Longer text has a time of day.
pub(super) const DATE_LENGTH: usize = "2020-01-31".len();

/// As in a file, a time needs no seconds.
fn read<T>(text: &str, parse: impl Fn(ScalarValue) -> Option<T>) -> Option<T> {
    parse(text.into()).or_else(|| parse(format!("{text}:00").into()))
}
