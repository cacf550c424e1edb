//! What every model's lowering has in common: its features, `by:`, and the weights of its rows.

mod keys;
mod weights;

use std::rc::Rc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use sheaf_compiler::lower::{Column, Features, Fitted};
use sheaf_compiler::plan::By;
use sheaf_compiler::{Lowered, Lowering, NodeId, Over, Param, Type, types};

pub use self::keys::{note_recoding, plain_keys};
pub use self::weights::{Balance, CLASS_WEIGHT, operators, weights};
use crate::operator::{Error, Result};
use crate::roles::target::Transformed;
use crate::values;

/// Every model's signature has this.
pub const BY: Param =
    Param::optional("by", Type::Columns, "[]", "trains one model for each value of these columns");

/// The columns that the model reads, and for `by:`, the state that lists its keys and their columns.
pub struct Basis {
    pub features: Rc<[Column]>,
    pub keys: Option<(NodeId, Vec<Column>)>,
}

/// Starts a model that reads numbers, booleans and vectors.
pub fn begin(cx: &mut Lowering) -> Lowered<Features> {
    begin_reading(cx, types::is_feature)
}

/// Starts a model that also reads the columns that `reads` accepts. Until [`finish`], each operator
/// runs once for each `by:` key.
pub fn begin_reading(cx: &mut Lowering, reads: fn(&DataType) -> bool) -> Lowered<Features> {
    if let Some(fitted) = &cx.frame.model.fitted {
        let message = format!("`{}` follows another model, `{}`", cx.step(), fitted.step);
        let help = "compare them with `sweep(a, b)`, or put `predictions` between them";
        return Err(cx.error(message, help));
    }
    crate::roles::parts::require_rows(cx)?;
    let keys = plain_keys(cx, cx.columns("by")?);
    let features = cx.features(&keys);
    if features.columns.is_empty() {
        let help = "a model reads every column that is not its target, kept, or a fold";
        return Err(cx.error(format!("`{}` has no features to learn from", cx.step()), help));
    }
    let unreadable = |_| features.columns.iter().find(|column| !reads(&column.data_type));
    if let Some(column) = features.first_other.as_ref().and_then(unreadable) {
        return Err(cannot_read(cx, column));
    }
    if let Some(column) = &features.leak {
        let message = format!("`{}` is a feature derived from the target", column.name);
        return Err(cx.error(message, "`drop` it, or `keep` it so that no model reads it"));
    }
    let keys = if keys.is_empty() { None } else { Some((group_by(cx, &keys)?, keys)) };
    cx.frame.attach(Basis { features: features.columns.clone(), keys });
    cx.require_split()?;
    Ok(features)
}

/// Makes the operators that follow run once for each key, and gives the state that lists the keys.
pub fn group_by(cx: &mut Lowering, columns: &[Column]) -> Lowered<NodeId> {
    let count = columns.iter().map(|key| cx.distinct(key).unwrap_or(1) as f64).product();
    let list = cx.list(columns);
    let keys = cx.sum(values::Distinct, Over::All, &[list], &[])?;
    cx.set_size(keys, f64::min(count, cx.size(cx.frame.rows)));
    let ids = cx.map(values::Index, &[list], &[keys], ("by", DataType::UInt32));
    cx.by = Some(By { ids: Some(ids.node), keys });
    Ok(keys)
}

fn cannot_read(cx: &Lowering, column: &Column) -> sheaf_compiler::lower::Stop {
    let (name, holds) = (&column.name, types::describe(&column.data_type));
    let mend = match &column.data_type {
        text if types::is_text(text) => "encode it with `one_hot` or `tfidf`",
        date if date.is_temporal() => "`derive` numbers from it, as with `date_part('month', ..)`",
        DataType::List(item) if types::is_text(item.data_type()) => "weigh its tokens with `tfidf`",
        _ => "`derive` numbers from it",
    };
    cx.error(
        format!("`{}` needs numbers, but `{name}` holds {holds}", cx.step()),
        format!("{mend}; or `drop` it, or `keep` it as an ID"),
    )
}

/// A model that gives only `prediction`. Fill in what else it has.
pub fn fitted(cx: &Lowering, features: &Features, prediction: Column) -> Fitted {
    let (step, prediction, features) = (cx.step(), prediction.node, features.list);
    Fitted {
        step,
        prediction,
        probabilities: None,
        decisions: None,
        distances: None,
        features,
        figures: None,
    }
}

pub fn finish(cx: &mut Lowering, mut fitted: Fitted) -> Lowered {
    cx.by = None;
    if let Some(basis) = cx.frame.attached::<Basis>().filter(|_| fitted.distances.is_none())
        && let Some((_, columns)) = &basis.keys
    {
        keys::refuse_leak(cx, columns)?;
    }
    let supervised = cx.frame.model.target.as_mut().filter(|_| fitted.distances.is_none());
    if let Some(target) = supervised
        && let Some((how, original)) = target.transform.take()
    {
        target.values = original;
        let gives = ("prediction", DataType::Float64);
        fitted.prediction = cx.map(Transformed::Back(how), &[fitted.prediction], &[], gives).node;
    }
    cx.frame.model.fitted = Some(fitted);
    Ok(())
}

/// The index of the class that a user wrote as `name`.
pub fn class_named(classes: &ArrayRef, name: &str) -> Result<usize> {
    let names = (0..classes.len()).map(|at| array_value_to_string(classes, at));
    let names: Vec<String> = names.try_collect()?;
    let number = |text: &str| text.parse::<f64>().ok().filter(|_| classes.data_type().is_numeric());
    let is_it =
        |class: &String| class == name || number(class).is_some_and(|n| Some(n) == number(name));
    names.iter().position(is_it).ok_or_else(|| {
        let known = names.iter().take(10).join(", ");
        Error::in_data(format!("the target has no class `{name}`; it has {known}"))
    })
}
