//! Models that outlive their plan: `save`, `load` and `predict`.
//!
//! A model that is used in the run that fitted it goes through the same bytes as one in a file, so
//! the two cannot differ.

mod conform;
mod file;
pub mod overwritten;
pub mod predict;

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Upstream, Wanted};
use sheaf_compiler::plan::Destination;
use sheaf_compiler::{Lowered, Lowering, NodeId, Param, Step, Type};

pub use self::file::{Header, Saved};
use self::file::{Outputs, SavedTarget};
use crate::Registry;
use crate::models::naive_bayes;
use crate::operator::{Query, QueryInput, Result, Runner, Sink, batch_of};
use crate::results::fit::Chosen;
use crate::results::{self, inspect, predictions};

const SAVE: Step = Step {
    reads_model: true,
    collect: Some(save),
    ..Step::new(
        "save",
        "After `best`, `fit` or `load`: writes the model to one file.",
        &[Param::required("path", Type::OutputPath, "relative to the pipeline's file")],
        require_model,
    )
};

const LOAD: Step = Step {
    is_source: true,
    ..Step::new(
        "load",
        "Reads a saved model.",
        &[Param::required("path", Type::Path, "relative to the pipeline's file")],
        load,
    )
};

pub fn register(r: &mut Registry) {
    r.add(SAVE, &[Runner::query::<Export>()]);
    r.add(LOAD, &[]);
    r.add(
        predict::STEP,
        &[
            Runner::map::<conform::Conform>(),
            Runner::map::<predict::Probability>(),
            Runner::map::<predict::NoteUnpredicted>(),
        ],
    );
}

pub fn require_model(cx: &mut Lowering) -> Lowered {
    if cx.frame.model.is_final {
        return Ok(());
    }
    let help = "put `best` after the scores, or `fit` after the model";
    Err(cx.error(format!("`{}` needs a model that is fitted on all rows", cx.step()), help))
}

fn load(cx: &mut Lowering) -> Lowered {
    let saved = read(cx, "path")?;
    cx.frame.attach(saved);
    cx.frame.model.is_final = true;
    Ok(())
}

fn read(cx: &Lowering, arg: &str) -> Lowered<Saved> {
    let (path, _) = cx.path(arg)?;
    let mut saved = Saved::from_bytes(&cx.bytes(arg)?).map_err(|error| {
        cx.error_at(arg, format!("{path} {error}"), "a model file is what `save` writes")
    })?;
    saved.file = Some(path);
    Ok(saved)
}

fn save(cx: &mut Lowering, upstream: &Upstream) -> Lowered {
    let count = cx.variants(upstream, Wanted::All)?.all.len();
    if count > 1 {
        let message = format!("there are {count} models here, and a file holds one");
        return Err(cx.error(message, "choose one with `score(..) | best`"));
    }
    let model = cx.frame.clone();
    let (header, states) = describe(cx)?;
    export(cx, header, &states);
    cx.output(Destination::Bytes { path: cx.path("path")?.0 });
    cx.frame = model;
    Ok(())
}

/// The frame's model, as a file would hold it.
fn fetch(cx: &mut Lowering) -> Lowered<Rc<Saved>> {
    if let Some(loaded) = cx.frame.attached::<Saved>() {
        return Ok(loaded);
    }
    let (header, states) = describe(cx)?;
    let bytes = export(cx, header, &states);
    let answer = cx.ask(&[bytes], "the fitted model")?;
    let saved = Saved::from_bytes(answer.column(0).as_binary::<i64>().value(0));
    saved.map(Rc::new).map_err(|error| cx.error(format!("the model {error}"), "fit it again"))
}

/// All of the frame's model but its states, and their nodes.
fn describe(cx: &mut Lowering) -> Lowered<(Header, Vec<NodeId>)> {
    if let Some(loaded) = cx.frame.attached::<Saved>() {
        return Ok((loaded.header.clone(), loaded.constants(cx)));
    }
    let fitted = results::fitted(cx)?;
    let label = predictions::labelled(cx, &fitted).node;
    // A figure for every class and term would be many times the size of the counts.
    let summary = if fitted.step == naive_bayes::STEP.name { None } else { inspect::summary(cx)? };
    let target = results::predicted_target(cx, &fitted);

    let mut exporter = cx.exporter();
    let mut part = |node: Option<NodeId>| {
        node.map(|node| exporter.part(node)).transpose().map_err(|name| {
            let message =
                format!("the model reads `{name}`, which cannot be worked out for new rows");
            cx.error(message, "make that column before `target`")
        })
    };
    let outputs = Outputs {
        label: part(Some(label))?.unwrap_or_default(),
        prediction: part(Some(fitted.prediction))?.unwrap_or_default(),
        probabilities: part(fitted.probabilities)?,
        decisions: part(fitted.decisions)?,
        distances: part(fitted.distances)?,
        features: part(Some(fitted.features))?.unwrap_or_default(),
    };
    let target = target.map(|target| SavedTarget {
        name: target.column.name.to_string(),
        is_overwritten: overwritten::places(&cx.frame).contains_key(&target.column.name),
        data_type: target.column.data_type,
        classes: target.classes.map(|classes| exporter.state(classes)),
        positive: target.positive,
    });
    let summary = summary.map(|summary| (exporter.state(summary.state), summary.fields));
    let (mut recipe, states) = (exporter.recipe, exporter.states.into_iter().collect());
    crate::programs::pack(cx, &mut recipe);

    overwritten::require_plain_inputs(cx, recipe.inputs.iter().map(|(name, _)| name.as_str()))?;
    let parameters =
        cx.frame.attached::<Chosen>().map(|chosen| chosen.0.clone()).unwrap_or_default();
    Ok((Header { model: fitted.step.into(), parameters, target, recipe, outputs, summary }, states))
}

/// Moves the frame to a table whose one cell is the model's file.
fn export(cx: &mut Lowering, header: Header, states: &[NodeId]) -> Column {
    let query = cx.query(Export(header), &[], states);
    let bytes = cx.field(query, 0, "model", DataType::LargeBinary);
    cx.enter(query, vec![bytes.clone()]);
    bytes
}

#[derive(Serialize, Deserialize)]
struct Export(Header);

operator!(Export, "export", "pack the model");

impl Query for Export {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let states = input.states.iter().map(|folds| Ok(folds[0].clone()?.array().clone()));
        let bytes = file::to_bytes(&self.0, states.collect::<Result<_>>()?)?;
        out.push(batch_of(vec![Arc::new(LargeBinaryArray::from_iter_values([bytes]))], 1)?)
    }
}
