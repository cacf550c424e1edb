//! `scale`: shifts and scales each number by what the training rows hold.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::plan::Over;
use sheaf_compiler::{Operator, Param, Properties, Step, Type};
use sheaf_kernels::features::rowwise::scaled;
use sheaf_kernels::features::summary::{Extent, Moments};

use super::numeric::{Numeric, float_type};
use super::ranks::Ranks;
use super::summary::{SumExtents, SumMoments, each_place, is_sparse};
use super::{picked_numbers, recode_each};
use crate::load;
use crate::operator::{Batch, Block, Derive, Map, Outputs, Record, Result, State, Task};

pub const STEP: Step = Step::new(
    "scale",
    "Brings numbers to a common scale. Nulls stay null, and a sparse vector is never shifted.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the numbers and vectors to scale"),
        Param::optional(
            "method",
            Type::Choice(&["standard", "minmax", "maxabs", "robust"]),
            "\"standard\"",
            "by mean and deviation, to 0..1, by the largest size, or by median and quartiles",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = picked_numbers(cx)?;
    recode_each(cx, &columns, |cx, column| {
        let input = [column.node];
        let summary = match cx.choice("method")? {
            Method::Standard => {
                cx.sum(SumMoments { needs_spread: true }, Over::Training, &input, &[])?
            }
            Method::MinMax | Method::MaxAbs => cx.sum(SumExtents, Over::Training, &input, &[])?,
            Method::Robust => cx.gather(Ranks::Quartiles, Over::Training, &input, &[])?,
        };
        let scaler = cx.derive(Scaler { method: cx.choice("method")? }, &[summary]);
        Ok(cx.map(Scale, &input, &[scaler], (&column.name, float_type(&column.data_type))))
    })
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    Standard,
    MinMax,
    MaxAbs,
    Robust,
}

/// A column's summary to a scaler: the `shift` and `factor` that [`load::affine`] reads.
#[derive(Serialize, Deserialize)]
pub struct Scaler {
    method: Method,
}

impl Operator for Scaler {
    const NAME: &'static str = "scaler";

    fn label(&self) -> String {
        match self.method {
            Method::Standard => "standard scaler".into(),
            Method::MinMax => "min-max scaler".into(),
            Method::MaxAbs => "max-abs scaler".into(),
            Method::Robust => "robust scaler".into(),
        }
    }
}

impl Derive for Scaler {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| scaler(variant.op.method, &variant.states[0], batch.task))
    }
}

fn scaler(method: Method, summary: &State, task: &Task) -> Result<ArrayRef> {
    let moments = |figure: fn(Moments) -> f64| each_place(summary, task, 1.0, figure);
    let extents = |figure: fn(Extent) -> f64| each_place(summary, task, 1.0, figure);
    let shift = match method {
        Method::Robust => summary.numbers("median")?.to_vec(),
        _ if is_sparse(summary) => Vec::new(),
        Method::Standard => moments(|moments| moments.mean)?,
        Method::MinMax => extents(|extent| extent.min)?,
        Method::MaxAbs => extents(|_| 0.0)?,
    };
    let factor = match method {
        Method::Standard => moments(|moments| moments.deviation().map_or(1.0, f64::recip))?,
        Method::MinMax => extents(|extent| inverse(extent.max - extent.min))?,
        Method::MaxAbs => extents(|extent| inverse(extent.max.max(-extent.min)))?,
        Method::Robust => summary.numbers("range")?.iter().copied().map(inverse).collect(),
    };
    // A place that has no values is left as it is.
    let shift = shift.into_iter().map(|shift| if shift.is_finite() { shift } else { 0.0 });
    Ok(Record::new().numbers::<f64>("shift", shift.collect()).numbers("factor", factor).finish())
}

/// A spread that is within rounding of 0 belongs to a constant, which is not stretched.
fn inverse(spread: f64) -> f64 {
    if spread >= 10.0 * f64::EPSILON { spread.recip() } else { 1.0 }
}

/// Applies a scaler. The `affine` rule leaves this to the column's reader where it can.
#[derive(Serialize, Deserialize)]
pub struct Scale;

impl Operator for Scale {
    const NAME: &'static str = "scale";
    const PROPERTIES: Properties = Properties { is_affine: true, ..Properties::NONE };

    fn label(&self) -> String {
        "apply the scaler".into()
    }
}

impl Map for Scale {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let column = Numeric::load(block.column(0))?;
        batch.each(|variant| {
            let affine = load::affine(&variant.states[0])?;
            column.check_width(affine.shift.len().min(affine.factor.len()))?;
            column.with_numbers(scaled(column.values(), affine))
        })
    }
}
