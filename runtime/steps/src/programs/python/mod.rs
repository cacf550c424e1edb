//! `python`: a user's function, as a map or as a model.
//!
//! An operator is given the values of only those parameters that its function is known to read, so
//! no result can depend on another. A probe finds them. A function that then asks for one more is
//! stopped, and so is the run, which is planned again with that read on the record.

mod batches;
pub mod map;
pub mod model;
pub mod probe;
pub mod records;
mod sample;
mod worker;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::LargeStringArray;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Programs, Stop};
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Diagnostic, Lowered, Lowering, Param, Step, Type};

use self::probe::{Finding, Gives, Probe};
use self::records::{Load, Loaded};
use super::inquiry::{self, Question};
use crate::operator::Runner;

pub const STEP: Step = Step::new(
    "python",
    "Runs a Python function. `name(batch, params)` is a map over pyarrow batches; `name(params)` returns a model, with `fit` and `predict`.",
    &[
        Param::required("function", Type::Text, "such as \"features.py:clean\""),
        super::PURE,
        Param::optional(
            "timeout",
            Type::POSITIVE,
            "null",
            "the seconds that one batch, or one fit, may take",
        ),
        Param::optional(
            "as_frame",
            Type::Bool,
            "false",
            "gives a model its features as a pandas DataFrame",
        ),
        crate::model::BY,
    ],
    lower,
);

pub fn operators() -> [Runner; 8] {
    [
        Runner::map::<map::Apply>(),
        Runner::map::<map::Take>(),
        Runner::gather::<model::HeldOut>(),
        Runner::gather::<model::Fit>(),
        Runner::map::<model::Recall>(),
        Runner::map::<model::Predict>(),
        Runner::map::<sample::First>(),
        Runner::query::<sample::Head>(),
    ]
}

type Params = BTreeMap<String, serde_json::Value>;

/// One variant of a function. Its code is its operator's first state.
#[derive(Clone, Serialize, Deserialize)]
pub struct Function {
    file: String,
    name: String,
    folder: String,
    /// Names the record that a missed read goes to. A saved model has none.
    record: Option<String>,
    /// Every parameter of the pipeline's file, and the values of those that it may read.
    names: Vec<String>,
    params: Params,
    timeout: Option<f64>,
    pure: bool,
}

fn lower(cx: &mut Lowering) -> Lowered {
    super::require_allowed(cx)?;
    let written: String = cx.arg("function")?;
    let Some((file, name)) = written.rsplit_once(':').filter(|(_, name)| !name.is_empty()) else {
        let help = "write the file and the function's name: \"features.py:clean\"";
        return Err(cx.error_at("function", format!("\"{written}\" names no function"), help));
    };
    cx.admit(&Path::new(&cx.folder()).join(file).to_string_lossy(), "function")?;
    let function = Function {
        file: file.into(),
        name: name.into(),
        folder: inquiry::folder(cx, &[cx.folder()])?,
        record: None,
        names: cx.param_names(),
        params: Params::new(),
        timeout: cx.arg("timeout")?,
        pure: cx.arg("pure")?,
    };
    let load = Load { function: function.clone(), may_start: cx.programs() != Programs::Unstarted };
    let help = "the file is relative to the pipeline's; the interpreter is `SHEAF_PYTHON`, else \
                `python3`, and needs pyarrow and numpy";
    let loaded: Option<Loaded> = cx
        .inquire(&Question::Load(load), None)
        .map_err(|why| cx.error_at("function", why, help))?;
    let Some(Loaded { code, digest, is_map }) = loaded else { return Err(unprobed(cx, &function)) };
    // What a function reads may depend on the data, so its record is for this data alone.
    let record = blake3::hash(format!("{digest} {name} {}", cx.sources()).as_bytes());
    let function = Function { record: Some(record.to_hex()[..32].into()), ..function };
    let identity = blake3::hash(code.as_bytes()).to_hex();
    let code = cx.constant((&identity, "its code"), Arc::new(LargeStringArray::from(vec![code])));
    if is_map { map::lower(cx, function, code) } else { model::lower(cx, function, code) }
}

/// Without a probe, nothing is known of what follows.
fn unprobed(cx: &mut Lowering, function: &Function) -> Stop {
    let about = format!("what {} reads, which `--allow-programs` finds out", function.label());
    let columns = cx.frame.columns.clone();
    cx.ask(&columns, &about).err().unwrap_or(Stop::Wait)
}

impl Function {
    fn label(&self) -> String {
        format!("{}:{}", self.file, self.name)
    }

    /// Reads the parameters that the function does in this variant, and says what it gives for
    /// these columns. `extra` goes to the worker with the probe.
    fn probe(
        &mut self,
        cx: &mut Lowering,
        columns: &[Column],
        extra: serde_json::Value,
    ) -> Lowered<Result<Gives, String>> {
        let shown = |column: &Column| (column.name.to_string(), column.data_type.clone());
        let columns_shown: Vec<(String, DataType)> = columns.iter().map(shown).collect();
        let mut probe = Probe {
            function: Function { params: fixed(cx), ..self.clone() },
            columns: columns_shown,
            extra,
            // A rehearsal guesses the winner, and the sample could be a whole fit of that guess.
            may_start: cx.programs() != Programs::Unstarted && cx.rehearsal().is_none(),
        };
        let mut plan = None;
        loop {
            let found = cx.inquire(&Question::Probe(probe.clone()), plan.take());
            match found.map_err(|why| failure(cx, why))? {
                Finding::Unknown => return Err(unprobed(cx, self)),
                Finding::NeedsRows => plan = Some(sample::plan(cx, columns)),
                Finding::NeedsValue(name) => {
                    probe.function.params.insert(name.clone(), json(&cx.param(&name)?.0));
                }
                Finding::Outdated(reason) => {
                    return Err(cx.postpone(&reason).unwrap_or_else(|| failure(cx, reason)));
                }
                Finding::Done { reads, gives } => {
                    for name in
                        self.names.iter().filter(|n| reads.contains(*n) || cx.is_presumed(n))
                    {
                        self.params.insert(name.clone(), json(&cx.param(name)?.0));
                    }
                    return Ok(gives);
                }
            }
        }
    }

    /// Records its reads against the next operator.
    fn record(&self, cx: &Lowering) -> Lowered {
        cx.arg::<String>("function")?;
        self.params.keys().try_for_each(|name| cx.param(name).map(|(_, reads)| cx.record(&reads)))
    }
}

/// The function ran and failed, which is no mistake in the pipeline's text.
fn failure(cx: &Lowering, why: String) -> Stop {
    let help = "this came of trying it on the first rows";
    Diagnostic { is_failure: true, ..Diagnostic::new(cx.span(), why, help) }.into()
}

fn fixed(cx: &Lowering) -> Params {
    cx.fixed_params().iter().map(|(name, value)| (name.clone(), json(value))).collect()
}

/// A saved model cannot be planned again, so it takes along every value that is not swept.
pub fn pack(cx: &Lowering, settings: &mut serde_json::Value) {
    if settings.get("record").is_some()
        && let Some(params) = settings["params"].as_object_mut()
    {
        params.extend(fixed(cx));
        settings["record"].take();
    }
}

/// A list whose items all have names is a dict.
fn json(value: &Value) -> serde_json::Value {
    match &value.kind {
        ValueKind::Null => serde_json::Value::Null,
        ValueKind::Bool(bool) => (*bool).into(),
        ValueKind::Int(int) => (*int).into(),
        ValueKind::Float(float) => (*float).into(),
        ValueKind::List(items) if !items.is_empty() && items.iter().all(|i| i.name.is_some()) => {
            items.iter().map(|i| (i.name.clone().unwrap_or_default(), json(&i.value))).collect()
        }
        ValueKind::List(items) => items.iter().map(|item| json(&item.value)).collect(),
        _ => value.to_string().into(),
    }
}
