//! `impute`: fills in missing values, which are nulls and NaN.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, Scalar, StringViewArray, UInt32Array,
};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{is_null, take};
use arrow::datatypes::{DataType, Int64Type};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Lowered, Lowering};
use sheaf_compiler::plan::{NodeId, Over};
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Param, Step, Type, types};
use sheaf_kernels::features::rowwise::{filled, has_missing, widened};
use sheaf_kernels::features::summary::Moments;

use super::categories::{self, Tally, is_category};
use super::numeric::{Numeric, float_type};
use super::ranks::Ranks;
use super::summary::{SumMoments, each_place};
use super::{picked, replace_each};
use crate::fail;
use crate::load::{self, exactly, float_column};
use crate::operator::{self, Batch, Block, Derive, Map, Outputs, Result, State, Task};
use crate::values::numbered;

pub const STEP: Step = Step::new(
    "impute",
    "Fills in nulls and NaN. Where no training row has a value, it fills in the default constant.",
    &[
        Param::optional("cols", Type::Columns, "numeric()", "the columns to fill in"),
        Param::optional(
            "strategy",
            Type::Choice(&["mean", "median", "most_frequent", "constant"]),
            "\"mean\"",
            "what to fill in. Text takes the last two; a tie goes to the least value",
        ),
        Param::optional(
            "fill_value",
            Type::Either(&[Type::ANY_NUMBER, Type::Text, Type::Bool]),
            "null",
            "the constant; by default 0, false or \"missing_value\"",
        ),
    ],
    lower,
);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    Mean,
    Median,
    MostFrequent,
    Constant,
}

fn lower(cx: &mut Lowering) -> Lowered {
    if cx.is_given("fill_value") && !cx.is_given("strategy") {
        let message = "`fill_value` is only for the constant strategy";
        return Err(cx.error_at("fill_value", message, "add `strategy: \"constant\"`"));
    }
    let takes = |data_type: &DataType| types::is_feature(data_type) || is_category(data_type);
    let columns = picked(cx, takes, "leave it out")?;
    replace_each(cx, &columns, |cx, column| {
        let (input, data_type) = ([column.node], &column.data_type);
        let is_number = types::is_feature(data_type) || data_type.is_null();
        let learned = match cx.choice("strategy")? {
            Strategy::Constant => return with_constant(cx, column),
            Strategy::MostFrequent if is_exact(data_type) => {
                let (dictionary, ids) = numbered(cx, column)?;
                let tally = cx.sum(Tally, Over::Training, &[ids], &[])?;
                let commonest = cx.derive(Commonest, &[dictionary, tally]);
                let fill = FillValues { constant: Constant::default_for(data_type) };
                return Ok(cx.map(fill, &input, &[commonest], (&column.name, data_type.clone())));
            }
            Strategy::MostFrequent => cx.gather(Ranks::Mode, Over::Training, &input, &[])?,
            Strategy::Median if is_number => {
                cx.gather(Ranks::Median, Over::Training, &input, &[])?
            }
            Strategy::Mean if is_number => {
                let moments =
                    cx.sum(SumMoments { needs_spread: false }, Over::Training, &input, &[])?;
                cx.derive(Mean, &[moments])
            }
            Strategy::Mean | Strategy::Median => {
                let (name, holds) = (&column.name, types::describe(data_type));
                let message = format!("`{name}` holds {holds}, which has no mean or median");
                let help = "use `strategy: \"most_frequent\"` or `\"constant\"` for it";
                return Err(cx.error_at("cols", message, help));
            }
        };
        Ok(fill_numbers(cx, column, &[learned], 0.0))
    })
}

/// Whether a column's values are kept as they are, rather than made floats.
fn is_exact(data_type: &DataType) -> bool {
    !data_type.is_nested()
        && !data_type.is_null()
        && (data_type.is_integer() || !data_type.is_numeric())
}

fn fill_numbers(cx: &mut Lowering, column: &Column, learned: &[NodeId], constant: f64) -> Column {
    let output = (&*column.name, float_type(&column.data_type));
    cx.map(FillNumbers { constant }, &[column.node], learned, output)
}

fn with_constant(cx: &mut Lowering, column: &Column) -> Lowered<Column> {
    let (value, data_type) = (cx.arg::<Value>("fill_value")?, &column.data_type);
    let (constant, data_type) = match (&value.kind, value.number()) {
        (ValueKind::Null, _) if data_type.is_integer() => (Constant::Int(0), &DataType::Int64),
        (ValueKind::Null, _) if is_exact(data_type) => {
            (Constant::default_for(data_type), data_type)
        }
        (ValueKind::Null, _) => return Ok(fill_numbers(cx, column, &[], 0.0)),
        _ if types::is_text(data_type) => (Constant::Text(value.to_string()), data_type),
        (ValueKind::Text(text), _) if data_type.is_null() => {
            (Constant::Text(text.clone()), &types::TEXT)
        }
        (ValueKind::Text(text), _) if data_type.is_temporal() => {
            (Constant::Text(text.clone()), data_type)
        }
        (ValueKind::Bool(bool), _) if *data_type == DataType::Boolean => {
            (Constant::Bool(*bool), data_type)
        }
        (ValueKind::Int(int), _) if data_type.is_integer() => {
            (Constant::Int(*int), &DataType::Int64)
        }
        (_, Some(number)) if types::is_feature(data_type) || data_type.is_null() => {
            return Ok(fill_numbers(cx, column, &[], number));
        }
        _ => (Constant::None, data_type),
    };
    if constant.as_array(data_type).is_err() {
        let (name, holds) = (&column.name, types::describe(data_type));
        let message = format!("`{name}` holds {holds}, so `fill_value` cannot be `{value}`");
        return Err(cx.error_at("fill_value", message, "give that column an `impute` of its own"));
    }
    Ok(cx.map(FillValues { constant }, &[column.node], &[], (&column.name, data_type.clone())))
}

/// Moments to the mean of each place, which is NaN where there are no values.
#[derive(Serialize, Deserialize)]
pub struct Mean;

/// A dictionary and a tally to the most frequent value that is not null, if there is one.
#[derive(Serialize, Deserialize)]
pub struct Commonest;

operator!(Mean, "mean", "mean");
operator!(Commonest, "commonest", "most frequent");

impl Derive for Mean {
    fn derive(batch: &Batch<Self>) -> Outputs {
        let mean = |moments: Moments| if moments.count > 0.0 { moments.mean } else { f64::NAN };
        batch
            .each(|variant| each_place(&variant.states[0], batch.task, 0.0, mean).map(float_column))
    }
}

impl Derive for Commonest {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let values = categories::values(&variant.states[0]);
            let (ids, counts) = Tally::read(&variant.states[1])?;
            let present = ids.iter().zip(counts).filter(|(id, _)| values.is_valid(**id as usize));
            let commonest = present.rev().max_by_key(|(_, count)| **count).map(|(id, _)| *id);
            Ok(take(values, &UInt32Array::from_iter_values(commonest), None)?)
        })
    }
}

/// Fills in the figures of its state, if it has one, and else the constant. It gives floats.
#[derive(Serialize, Deserialize)]
pub struct FillNumbers {
    constant: f64,
}

/// Fills in the value of its state, if it has one, and else the constant.
#[derive(Serialize, Deserialize)]
pub struct FillValues {
    constant: Constant,
}

operator!(FillNumbers, "fill numbers", "fill in");
operator!(FillValues, "fill values", "fill in");

impl Map for FillNumbers {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let column = block.column(0);
        if let Some(complete) = complete(&column.array) {
            return batch.each(|_| Ok(complete.clone()));
        }
        batch.each(|variant| {
            let constant = variant.op.constant;
            let mut fills = variant.states.first().map_or(Ok(&[][..]), State::values)?.to_vec();
            if fills.iter().any(|fill: &f64| fill.is_nan()) {
                note_empty(column, batch.task);
                fills.iter_mut().filter(|fill| fill.is_nan()).for_each(|fill| *fill = constant);
            }
            let numbers = Numeric::load_wide(column, fills.len())?;
            if !fills.is_empty() {
                numbers.check_width(fills.len())?;
            }
            numbers.with_numbers_and_nulls(filled(numbers.values(), &fills, constant), None)
        })
    }
}

/// The commonest blocks as floats, if they have nothing to fill in.
fn complete(array: &ArrayRef) -> Option<ArrayRef> {
    match array.data_type() {
        _ if array.null_count() > 0 => None,
        DataType::Float64 if !has_missing(load::floats(array)) => Some(array.clone()),
        DataType::Int64 => Some(float_column(widened(array.as_primitive::<Int64Type>().values()))),
        _ => None,
    }
}

impl Map for FillValues {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let column = block.column(0);
        batch.each(|variant| {
            let learned = variant.states.first().map(State::array);
            let data_type = match (&variant.op.constant, learned, column.array.data_type()) {
                (Constant::Int(_), None, _) => &DataType::Int64,
                (_, _, DataType::Null) => &types::TEXT,
                (_, _, own) => own,
            };
            let values = exactly(&column.array, data_type)?;
            if values.null_count() == 0 {
                return Ok(values);
            }
            let fill = match learned {
                Some(value) if !value.is_empty() => exactly(value, data_type)?,
                _ => {
                    learned.inspect(|_| note_empty(column, batch.task));
                    variant.op.constant.as_array(data_type)?
                }
            };
            Ok(zip(&is_null(&values)?, &Scalar::new(fill), &values)?)
        })
    }
}

fn note_empty(column: &operator::Column, task: &Task) {
    let name = &column.name;
    task.note(
        format!("`{name}` has no value in the training rows, so `impute` filled in a constant"),
        1,
    );
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Constant {
    None,
    Bool(bool),
    Int(i64),
    Text(String),
}

impl Constant {
    fn default_for(data_type: &DataType) -> Self {
        match data_type {
            DataType::Boolean => Self::Bool(false),
            _ if data_type.is_integer() => Self::Int(0),
            _ if types::is_text(data_type) => Self::Text("missing_value".into()),
            _ => Self::None,
        }
    }

    fn as_array(&self, data_type: &DataType) -> Result<ArrayRef> {
        let array: ArrayRef = match self {
            Self::None => fail!("there is no value to fill in for {}", types::describe(data_type)),
            Self::Bool(bool) => Arc::new(BooleanArray::from(vec![*bool])),
            Self::Int(int) => Arc::new(Int64Array::from(vec![*int])),
            Self::Text(text) => Arc::new(StringViewArray::from(vec![text.as_str()])),
        };
        exactly(&array, data_type)
    }
}
