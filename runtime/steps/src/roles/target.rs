//! `target`: starts the model, and says what it predicts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Span;
use sheaf_compiler::lower::{Column, Hint, Role, Target, Task, Transform};
use sheaf_compiler::value::Value;
use sheaf_compiler::{Lowered, Lowering, Operator, Over, Param, Step, Type, types};

use crate::operator::{self, Batch, Block, Map, Outputs, Result, Runner};
use crate::saved::overwritten;
use crate::{fail, load, values};

pub const STEP: Step = Step::new(
    "target",
    "Starts the model, and names the column that it predicts.",
    &[
        Param::required("col", Type::Column, "the column to predict"),
        Param::optional(
            "task",
            Type::Choice(&["classification", "regression"]),
            "null",
            "floats mean regression, text and booleans classification; for whole numbers the model or the metrics decide",
        ),
        Param::optional(
            "positive",
            Type::Either(&[Type::Text, Type::ANY_NUMBER, Type::Bool]),
            "null",
            "the class that `precision`, `recall`, `f1`, `roc_auc` and `average_precision` are about; of two, the last in sorted order",
        ),
        Param::optional(
            "transform",
            Type::Choice(&["log", "log1p"]),
            "null",
            "the model learns this of the value; predictions and metrics are in the value's own units",
        ),
        Param::optional("weight", Type::Column, "null", "a column that weighs each training row"),
    ],
    lower,
);

pub fn operators() -> [Runner; 3] {
    [Runner::map::<Class>(), Runner::map::<Number>(), Runner::map::<Transformed>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    if let Some(target) = &cx.frame.model.target {
        let message = format!("the target is already `{}`", target.column.name);
        return Err(
            cx.error(message, "a model has one target; compare two with `target(sweep(a, b))`")
        );
    }
    if let Some(fitted) = &cx.frame.model.fitted {
        return Err(
            cx.error(format!("`target` follows `{}`", fitted.step), "put it before the model")
        );
    }
    if cx.frame.model.split.as_ref().is_some_and(|split| split.holds_out) {
        let help = "put `target` first, so that each fold gets its share of every class";
        return Err(cx.error("`target` follows the split", help));
    }
    super::parts::require_rows(cx)?;
    let column = cx.column("col")?;
    let holds = &column.data_type;
    let is_number = holds.is_numeric() || *holds == DataType::Boolean;
    let positive = cx.arg::<Option<Value>>("positive")?.map(|class| class.to_string());
    let transform: Option<Transform> = cx.choice("transform")?;
    let (task, guessed_at) = match cx.arg::<Option<String>>("task")?.as_deref() {
        Some("regression") => (Task::Regression, None),
        Some(_) => (Task::Classification, None),
        None if holds.is_integer() && positive.is_some() => (Task::Classification, None),
        None if holds.is_integer() && transform.is_some() => (Task::Regression, None),
        None if holds.is_integer() => match cx.hint() {
            Some(Hint::Task(task)) => (task, None),
            _ => (Task::Classification, Some(cx.span())),
        },
        None if holds.is_numeric() => (Task::Regression, None),
        None => (Task::Classification, None),
    };
    if holds.is_nested() || (task == Task::Regression && !is_number) {
        let message = format!(
            "`{}` holds {}, which cannot be predicted so",
            column.name,
            types::describe(holds)
        );
        return Err(cx.error_at(
            "col",
            message,
            "a regression needs numbers, and classes need plain values",
        ));
    }
    if task == Task::Regression && positive.is_some() {
        let help = "remove this, or add `task: \"classification\"`";
        return Err(cx.error_at("positive", "a regression has no classes", help));
    }
    if task == Task::Classification && transform.is_some() {
        return Err(cx.error_at("transform", "classes cannot be transformed", "remove this"));
    }
    overwritten::require_plain_target(cx, &column)?;
    // Unless a step has already learned, the model starts here.
    if cx.frame.model.split.is_none() {
        cx.frame.model.input = Some(cx.frame.columns.clone());
    }
    super::assign(cx, "col", &[column], Role::Target)?;
    if let Some(weight) = cx.optional_column("weight")? {
        if !weight.data_type.is_numeric() {
            let message = format!("`{}` holds {}", weight.name, types::describe(&weight.data_type));
            return Err(cx.error_at("weight", message, "weights are numbers"));
        }
        super::assign(cx, "weight", &[weight], Role::Weight)?;
    }
    encode(cx, task, guessed_at, positive, transform)
}

/// Makes the frame's target from the columns that have the roles.
pub fn encode(
    cx: &mut Lowering,
    task: Task,
    guessed_at: Option<Span>,
    positive: Option<String>,
    transform: Option<Transform>,
) -> Lowered {
    let with_role = |role| cx.frame.columns.iter().find(|c| c.role == Some(role)).cloned();
    let (weight, column) = (with_role(Role::Weight), with_role(Role::Target));
    let column = column.ok_or_else(|| cx.error("the target was dropped", "keep it until here"))?;
    let number = |cx: &mut Lowering, column: &Column, op| {
        cx.map(op, &[column.node], &[], (&column.name, DataType::Float64)).node
    };
    let (values, classes) = match task {
        Task::Regression => (number(cx, &column, Number::Target), None),
        Task::Classification => {
            let classes = cx.sum(values::Distinct, Over::All, &[column.node], &[])?;
            cx.set_size(classes, cx.distinct(&column).unwrap_or(2) as f64);
            let gives = (&*column.name, DataType::UInt32);
            (cx.map(Class, &[column.node], &[classes], gives).node, Some(classes))
        }
    };
    let learned = transform.map(|how| {
        cx.map(Transformed::Forward(how), &[values], &[], (&column.name, DataType::Float64)).node
    });
    let (transform, values) = (transform.map(|how| (how, values)), learned.unwrap_or(values));
    let weight = weight.map(|weight| number(cx, &weight, Number::Weight));
    cx.frame.model.target =
        Some(Target { column, task, guessed_at, values, classes, positive, transform, weight });
    Ok(())
}

pub(super) fn has_null_or_nan(array: &ArrayRef) -> Result<bool> {
    let has_nan = array.data_type().is_floating()
        && load::floats(&cast(array, &DataType::Float64)?).iter().any(|x| x.is_nan());
    Ok(array.logical_null_count() > 0 || has_nan)
}

fn refuse_nulls(column: &operator::Column) -> Result<()> {
    if has_null_or_nan(&column.array)? {
        fail!("`{}` is null or NaN in some rows; `filter` them out before `target`", column.name);
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Class;

operator!(Class, "target class", "number the classes");

impl Map for Class {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let (column, classes) = (block.column(0), &variant.states[0]);
            refuse_nulls(column)?;
            if classes.array().len() == 1 && block.rows > 0 {
                let only = array_value_to_string(&values::values(classes)[0], 0)?;
                fail!(
                    "`{}` has a single class, {only}; a classifier needs at least two",
                    column.name
                );
            }
            let indices = values::index(block.list(0), classes)?;
            match indices.nulls().and_then(|known| known.iter().position(|is_known| !is_known)) {
                Some(row) => {
                    let class = array_value_to_string(&column.array, row)?;
                    fail!(
                        "`{}` holds {class}, a class that the model was not trained on",
                        column.name
                    )
                }
                None => Ok(indices),
            }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub enum Number {
    Target,
    Weight,
}

impl Operator for Number {
    const NAME: &'static str = "target number";

    fn label(&self) -> String {
        match self {
            Number::Target => "check the values".into(),
            Number::Weight => "check the weights".into(),
        }
    }
}

impl Map for Number {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let column = block.column(0);
            refuse_nulls(column)?;
            let floats = cast(&column.array, &DataType::Float64)?;
            let least = if let Number::Weight = variant.op { 0.0 } else { f64::MIN };
            match load::floats(&floats).iter().find(|x| !(least..=f64::MAX).contains(*x)) {
                Some(x) if x.is_finite() => {
                    fail!("`{}` holds {x}, but no weight is negative", column.name)
                }
                Some(_) => fail!(
                    "`{}` has infinite values; `filter` them out before `target`",
                    column.name
                ),
                None => Ok(floats),
            }
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Transformed {
    Forward(Transform),
    Back(Transform),
}

impl Operator for Transformed {
    const NAME: &'static str = "target transform";

    fn label(&self) -> String {
        if let Transformed::Forward(_) = self { "take the log" } else { "back from the log" }.into()
    }
}

impl Map for Transformed {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let (name, values) = (&block.column(0).name, block.array(0).as_primitive::<Float64Type>());
        batch.each(|variant| {
            let (function, above): (fn(f64) -> f64, _) = match variant.op {
                Transformed::Forward(Transform::Log) => (f64::ln, Some(0.0)),
                Transformed::Forward(Transform::Log1p) => (f64::ln_1p, Some(-1.0)),
                Transformed::Back(Transform::Log) => (f64::exp, None),
                Transformed::Back(Transform::Log1p) => (f64::exp_m1, None),
            };
            if let Some(least) = above
                && let Some(value) = values.values().iter().find(|value| **value <= least)
            {
                fail!("`{name}` holds {value}, but this transform needs values above {least}");
            }
            Ok(Arc::new(values.unary::<_, Float64Type>(function)))
        })
    }
}
