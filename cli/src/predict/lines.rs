//! `sheaf predict MODEL - --format jsonl`: each line of JSON on standard input is answered with that
//! line and its predictions, or with its error.

use std::io::{BufRead, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::json::writer::LineDelimited;
use arrow::json::{ReaderBuilder, WriterBuilder};
use serde_json::{Map, Value, json};
use sheaf_compiler::render::counted;
use sheaf_runtime::{Error, Resident, Result};

use super::{Piped, session};
use crate::arguments::Predict;
use crate::failure::Failure;

pub fn stay_resident(arguments: &Predict) -> Result<(), Failure> {
    let session = session(arguments, "-");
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
        Err(Failure::run(format!("{} got an error, not a prediction", counted(failed, "line"))))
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
