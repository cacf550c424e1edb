//! Dates and timestamps among values that must have one type.

use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, cast};

/// `found` has the values' types. DataFusion would take a number for the days since 1970, and work
/// in nanoseconds, which end before 9999-12-31.
pub(super) fn mix(values: &mut [&mut Expr], found: &[DataType]) -> Result<()> {
    let is_date = |of: &DataType| matches!(of, DataType::Date32 | DataType::Date64);
    let timestamp = found.iter().find(|of| matches!(of, DataType::Timestamp(..)));
    if (timestamp.is_some() || found.iter().any(is_date)) && found.iter().any(DataType::is_numeric)
    {
        return plan_err!(
            "this mixes dates or times with numbers\nhelp: write a date in quotes, as in \
             '2020-01-31'; `date_part('year', x)` gives a number"
        );
    }
    let Some(to) = timestamp else { return Ok(()) };
    for (value, of) in values.iter_mut().zip(found) {
        if is_date(of) {
            **value = cast(std::mem::take(*value), to.clone());
        } else if let Expr::Literal(literal, _) = value
            && let Some(moment) = literal.try_as_str().flatten().and_then(|text| read(text, to))
        {
            *literal = moment;
        }
    }
    Ok(())
}

/// Text as a timestamp of this type. As in a file, it needs no seconds.
fn read(text: &str, to: &DataType) -> Option<ScalarValue> {
    let parse = |text: &str| ScalarValue::from(text).cast_to(to).ok();
    parse(text).or_else(|| parse(&format!("{text}:00")))
}
