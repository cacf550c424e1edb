//! `sheaf predict`: a saved model over a file, or over lines or tables as they come.

mod lines;
mod streams;

use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use serde_json::Value;
use sheaf_compiler::catalog::{Catalog, Described, Sample};
use sheaf_compiler::types;
use sheaf_runtime::Files;
use sheaf_steps::Saved;

use crate::arguments::{Compile, Predict, Run, TableFormat};
use crate::failure::Failure;
use crate::session::Session;
use crate::values::quoted;

pub fn predict(arguments: &Predict) -> Result<(), Failure> {
    let path = match (&*arguments.data, arguments.format) {
        ("-", Some(TableFormat::Jsonl)) => return lines::stay_resident(arguments),
        ("-", Some(TableFormat::Arrow)) => return streams::stay_resident(arguments),
        ("-", _) => "/dev/stdin",
        (path, _) => path,
    };
    let run = Run { compile: options(arguments), format: arguments.format, ..Run::default() };
    crate::run::execute(session(arguments, path), &run)
}

fn options(arguments: &Predict) -> Compile {
    let Predict { resources, allow_programs, quiet, .. } = *arguments;
    Compile { resources, allow_programs, quiet, no_cache: true, ..Compile::default() }
}

fn session(arguments: &Predict, data: &str) -> Session {
    let call = |step: &str, path: &str| format!("{step}({})", quoted(path, '\''));
    let prefix = arguments.prefix.iter().map(|text| format!(", prefix: {}", quoted(text, '\'')));
    let predict =
        format!("predict({}{})", quoted(&arguments.model, '\''), prefix.collect::<String>());
    let mut steps = vec![call("read", data), predict];
    steps.extend(arguments.output.as_deref().map(|path| call("write", path)));
    Session::of_text("sheaf predict", steps.join(" | "), &options(arguments))
}

/// Standard input as a table of the model's columns. Plain values are taken as text, which the
/// model then reads strictly by its training types.
struct Piped {
    files: Files,
    schema: SchemaRef,
    /// It is read once, so that it stays the same model whatever becomes of its file.
    model: (String, Result<Rc<[u8]>, String>),
}

impl Piped {
    /// A model that cannot be read has no columns here, and the compiler then says why.
    fn new(model: &str) -> Self {
        let files = Files::default();
        let model = (model.to_string(), files.bytes(model));
        let saved = model.1.as_ref().ok().and_then(|bytes| Saved::from_bytes(bytes).ok());
        let fields = saved.into_iter().flat_map(|saved| saved.header.recipe.inputs).map(
            |(name, data_type)| {
                Field::new(name, if data_type.is_nested() { data_type } else { types::TEXT }, true)
            },
        );
        Self { files, model, schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())) }
    }
}

impl Catalog for Piped {
    fn describe(&self, _: &str, _: &Value) -> Result<Described, String> {
        Ok(Described {
            has_ranges: false,
            schema: self.schema.clone(),
            rows: 1,
            bytes: 0,
            source: Value::Null,
        })
    }

    fn distinct(&self, _: &Value, _: usize) -> Option<usize> {
        None
    }

    fn bytes(&self, path: &str) -> Result<Rc<[u8]>, String> {
        if path == self.model.0 { self.model.1.clone() } else { self.files.bytes(path) }
    }

    fn can_write(&self, path: &str) -> Result<(), String> {
        self.files.can_write(path)
    }

    fn inquire(&self, question: &Value, sample: Option<Sample>) -> Result<Value, String> {
        self.files.inquire(question, sample)
    }

    fn resolved(&self, path: &str) -> String {
        self.files.resolved(path)
    }

    fn covers(&self, pattern: &str, path: &str) -> bool {
        self.files.covers(pattern, path)
    }
}
