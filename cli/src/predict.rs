//! `sheaf predict`: a saved model over a file, or over lines or tables as they come.

mod streams;

use std::io::{BufRead, Write};
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use serde_json::{Map, Value, json};
use sheaf_compiler::catalog::{Catalog, Described, Sample};
use sheaf_compiler::{Input, Source, types};
use sheaf_runtime::{Error, Files, Resident, Result};
use sheaf_steps::Saved;

use crate::arguments::{self, Compile, Run, TableFormat};
use crate::commands::Session;
use crate::failure::Failure;
use crate::values::quoted;

pub fn predict(arguments: &arguments::Predict) -> Result<(), Failure> {
    let is_piped = arguments.data == "-";
    let stays = is_piped && arguments.output.is_none();
    // A column's type depends on all of its rows, so a table on standard input is read whole first.
    let suffix = match arguments.format {
        Some(TableFormat::Jsonl) if stays => return stay_resident(arguments),
        Some(TableFormat::Arrow) if stays => return streams::stay_resident(arguments),
        Some(TableFormat::Jsonl) => ".jsonl",
        Some(TableFormat::Arrow) => ".arrow",
        _ => ".csv",
    };
    let mut copy = is_piped
        .then(|| tempfile::NamedTempFile::with_suffix(suffix))
        .transpose()
        .map_err(Failure::run)?;
    let data = match &mut copy {
        Some(copy) => {
            std::io::copy(&mut std::io::stdin(), copy).map_err(Failure::run)?;
            copy.path().to_string_lossy().into_owned()
        }
        None => arguments.data.clone(),
    };
    let run = Run { format: arguments.format, ..Run::default() };
    crate::run::execute(session(arguments, &data)?, &run)
}

fn session(arguments: &arguments::Predict, data: &str) -> Result<Session, Failure> {
    let write = arguments.output.as_deref().map(|path| format!(" | write({})", quoted(path)));
    let text = format!(
        "read({}) | predict({}){}",
        quoted(data),
        quoted(&arguments.model),
        write.unwrap_or_default()
    );
    let source = Source { name: "sheaf predict".into(), text, folder: Default::default() };
    let options = Compile {
        threads: arguments.threads,
        allow_programs: arguments.allow_programs,
        no_cache: true,
        ..Compile::default()
    };
    Ok(Session::of(Input::new(vec![source], &[]), &options))
}

/// Answers each line of JSON with that line and its predictions, or with its error.
fn stay_resident(arguments: &arguments::Predict) -> Result<(), Failure> {
    let session = session(arguments, "-")?;
    let piped = Piped::new(&arguments.model);
    let plan = session.compile(&piped)?;
    let names = plan.outputs[0].names[piped.schema.fields().len()..].to_vec();
    let resident = Resident::new(plan, &session.registry, session.config)?;
    let (mut out, mut failed) = (std::io::stdout().lock(), 0);
    for line in std::io::stdin().lock().split(b'\n') {
        let line = line.map_err(Failure::run)?;
        let answer =
            match str::from_utf8(&line).map(|line| line.trim_start_matches('\u{feff}').trim()) {
                Ok("") => continue,
                Ok(line) => answer(line, &piped.schema, &names, &resident),
                Err(error) => Err(Error::new(error)),
            };
        let answer = answer.unwrap_or_else(|error| {
            failed += 1;
            format!("{}\n", json!({ "error": error.to_string() }))
        });
        if out.write_all(answer.as_bytes()).and_then(|()| out.flush()).is_err() {
            break;
        }
    }
    if failed > 0 {
        Err(Failure::run(format!("{failed} lines got an error, not a prediction")))
    } else {
        Ok(())
    }
}

fn answer(line: &str, schema: &SchemaRef, names: &[String], resident: &Resident) -> Result<String> {
    let given: Map<String, Value> = serde_json::from_str(line)
        .map_err(|e| Error::new(format!("this is not a JSON object: {e}")))?;
    if let Some(field) = schema.fields().iter().find(|field| !given.contains_key(field.name())) {
        return Err(Error::new(format!(
            "the model reads `{}`, which this line lacks; write null if it is unknown",
            field.name()
        )));
    }
    if let Some(name) = names.iter().find(|name| given.contains_key(*name)) {
        return Err(Error::new(format!("this line already has `{name}`")));
    }
    let mut decoder = ReaderBuilder::new(schema.clone())
        .with_batch_size(1)
        .with_coerce_primitive(true)
        .build_decoder()?;
    decoder.decode(line.as_bytes())?;
    let row = decoder.flush()?.ok_or_else(|| Error::new("this line has no row"))?;
    let added = resident.answer(&row)?.split_off(schema.fields().len());
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(&RecordBatch::try_from_iter(names.iter().zip(added))?)?;
    let added = String::from_utf8_lossy(&writer.into_inner()).into_owned();
    Ok(format!("{},{}", &line[..line.len() - 1], &added[1..]))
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
