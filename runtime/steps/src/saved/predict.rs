//! `predict`: a fitted model's maps, over the rows of another table.

use std::rc::Rc;

use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Fitted, Stop, Target, Task};
use sheaf_compiler::value::Value;
use sheaf_compiler::{Lowered, Lowering, NodeId, Param, Properties, Step, Type};

use super::conform::{Conform, conform};
use super::{Header, Saved, overwritten};
use crate::operator::{Batch, Block, Map, Outputs, State};
use crate::roles::target::{Class, Number};
use crate::tables::read;
use crate::{results, values};

pub const STEP: Step = Step::new(
    "predict",
    "Adds `prediction` and, where the model has them, `probability_CLASS`. Columns are read by name, with their training types.",
    &[
        Param::required(
            "model",
            Type::Either(&[Type::Path, Type::Table]),
            "a saved model's path, or a pipeline that ends in `best`, `fit` or `load`",
        ),
        Param::optional("prefix", Type::Text, "\"\"", "goes before the new columns' names"),
    ],
    lower,
);

/// What `predict` leaves for `score`.
struct Predicted {
    fitted: Fitted,
    saved: Rc<Saved>,
    classes: Option<NodeId>,
    added: Vec<Column>,
}

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let saved = model(cx)?;
    let Header { recipe, outputs, target, model: step, .. } = &saved.header;
    read::with_training_types(cx, &recipe.inputs);
    let inputs = features(cx, &saved.header)?;
    let position = cx.map(Conform(DataType::UInt64), &[], &[], ("position", DataType::UInt64)).node;
    let states = saved.constants(cx);
    let recipe = crate::programs::unpack(cx, recipe.clone(), saved.file.as_deref())?;
    let parts = cx.import(&recipe, &inputs, position, &states)?;
    let damaged = cx.error("this model is damaged", "save it again");
    let part = |at: usize| parts.get(at).copied().ok_or_else(|| damaged.clone());
    let fitted = Fitted {
        step: cx.step_named(step).ok_or_else(|| damaged.clone())?,
        prediction: part(outputs.prediction)?,
        probabilities: outputs.probabilities.map(part).transpose()?,
        decisions: outputs.decisions.map(part).transpose()?,
        distances: outputs.distances.map(part).transpose()?,
        features: part(outputs.features)?,
        figures: None,
    };

    let prefix: String = cx.arg("prefix")?;
    let mut added = vec![cx.column_of(part(outputs.label)?, &format!("{prefix}prediction"))];
    let classes = target.as_ref().and_then(|target| target.classes).filter(|at| *at < states.len());
    if let (Some(classes), Some(probabilities)) = (classes, fitted.probabilities) {
        let classes = State::new(saved.states[classes].clone());
        for class in 0..classes.array().len() {
            let name =
                array_value_to_string(&values::values(&classes)[0], class).unwrap_or_default();
            let gives = (&*format!("{prefix}probability_{name}"), DataType::Float64);
            added.push(cx.map(Probability(class), &[probabilities], &[], gives));
        }
    }
    if let Some(taken) =
        added.iter().find(|new| cx.frame.columns.iter().any(|old| old.name == new.name))
    {
        let message = format!("the table already has a column `{}`", taken.name);
        return Err(cx.error(message, "give `predict` a `prefix`, or `drop` that column first"));
    }
    cx.frame.columns_mut().extend(added.iter().cloned());
    cx.frame.attach(Predicted {
        fitted,
        classes: classes.map(|at| states[at]),
        saved: saved.clone(),
        added,
    });
    Ok(())
}

fn model(cx: &mut Lowering) -> Lowered<Rc<Saved>> {
    if cx.arg::<Value>("model")?.text().is_some() {
        return super::read(cx, "model").map(Rc::new);
    }
    let model = cx.table("model")?;
    let table = std::mem::replace(&mut cx.frame, model);
    super::require_model(cx)?;
    if cx.rehearsal().is_some() && cx.frame.attached::<Saved>().is_none() {
        // The features can be checked now, but the new columns' names wait for the classes.
        let (header, _) = super::describe(cx)?;
        cx.frame = table;
        return features(cx, &header).and(Err(Stop::Wait));
    }
    let saved = super::fetch(cx)?;
    cx.frame = table;
    Ok(saved)
}

/// The frame's columns that go by the names of the model's inputs, and then by that of its target.
fn counterparts(cx: &Lowering, header: &Header) -> Vec<Option<Column>> {
    let inputs = header.recipe.inputs.iter().map(|(name, _)| name.as_str());
    let names = inputs.chain(header.target.iter().map(|target| target.name.as_str()));
    cx.frame.counterparts(&names.collect_vec(), cx.span())
}

/// The frame's column for each of the model's inputs.
fn features(cx: &mut Lowering, header: &Header) -> Lowered<Vec<NodeId>> {
    let inputs = header.recipe.inputs.iter();
    let found = counterparts(cx, header);
    let missing = inputs
        .clone()
        .zip(&found)
        .filter(|(_, found)| found.is_none())
        .map(|((name, _), _)| name)
        .collect_vec();
    if !missing.is_empty() {
        let names = missing.iter().take(10).map(|name| format!("`{name}`")).join(", ");
        let more = if missing.len() > 10 {
            format!(" and {} more", missing.len() - 10)
        } else {
            String::new()
        };
        let help =
            "only the steps from `target` on are part of a model; repeat the earlier ones here";
        return Err(
            cx.error(format!("the model reads {names}{more}, which this table lacks"), help)
        );
    }
    Ok(inputs
        .zip(found.iter().flatten())
        .map(|((_, to), column)| conform(cx, column, to).node)
        .collect())
}

/// After `predict`, sets the frame up as a model whose rows are all held out.
pub fn prepare_scoring(cx: &mut Lowering) -> Lowered {
    let predicted = cx.frame.attached::<Predicted>();
    let Some(predicted) = predicted.filter(|_| cx.frame.model.fitted.is_none()) else {
        return Ok(());
    };
    if !cx.reaches(predicted.fitted.prediction) {
        let help = "put `predict` after steps that make new rows, such as `union` or `aggregate`";
        return Err(cx.error("these are no longer the rows that `predict` gave", help));
    }
    let has_changed = |new: &&Column| {
        cx.frame.columns.iter().any(|now| now.name == new.name && !cx.is_same(now, new))
    };
    if let Some(Column { name, .. }) = predicted.added.iter().find(has_changed) {
        let message = format!("`{name}` has changed, but `score` judges what the model predicted");
        return Err(cx.error(message, "judge your own predictions with `aggregate`"));
    }
    if let Some(target) = &predicted.saved.header.target {
        let column =
            counterparts(cx, &predicted.saved.header).pop().flatten().ok_or_else(|| {
                cx.error(
                    format!("`score` needs the target, `{}`", target.name),
                    "score a table that has it",
                )
            })?;
        if target.is_overwritten && !overwritten::places(&cx.frame).contains_key(&column.name) {
            let message = format!(
                "`{}` was overwritten before the model learned it, but not here",
                column.name
            );
            return Err(cx.error(message, "repeat that `derive` on this table"));
        }
        let (task, values) = match predicted.classes {
            Some(classes) => {
                let column = conform(cx, &column, &target.data_type);
                (
                    Task::Classification,
                    cx.map(Class, &[column.node], &[classes], (&column.name, DataType::UInt32)),
                )
            }
            None => (
                Task::Regression,
                cx.map(Number::Target, &[column.node], &[], (&column.name, DataType::Float64)),
            ),
        };
        let values = match predicted.saved.header.recipe.is_by_key() {
            true => {
                let inputs = [values.node, predicted.fitted.prediction];
                cx.map(NoteUnpredicted, &inputs, &[], (&column.name, values.data_type))
            }
            false => values,
        };
        cx.frame.model.target = Some(Target {
            column,
            task,
            guessed_at: None,
            values: values.node,
            classes: predicted.classes,
            positive: target.positive.clone(),
            transform: None,
            weight: None,
        });
    }
    cx.frame.model.fitted = Some(predicted.fitted.clone());
    cx.frame.model.is_foreign = true;
    Ok(())
}

/// Passes the target on to the metrics, and says if they will leave rows out.
#[derive(Serialize, Deserialize)]
pub struct NoteUnpredicted;

operator!(NoteUnpredicted, "note unpredicted", "look for rows with no prediction");

impl Map for NoteUnpredicted {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let text =
            "the scores leave out the rows whose `by:` key has no model, and so no prediction";
        batch.task.note(text, block.array(1).null_count());
        batch.each(|_| Ok(block.array(0).clone()))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Probability(usize);

operator!(Probability, "probability", "each class's probability", Properties::FUSES);

impl Map for Probability {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| results::entries(block.array(0), variant.op.0))
    }
}
