//! Values that come from a program, as the literals that stand for them.

use std::fs::File;
use std::path::Path;

use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::sources::decode;

/// The `--set`s that a `--params` file holds.
pub fn settings(path: &Path) -> Result<Vec<String>, Failure> {
    let fail = |why: String| Failure::Usage(format!("cannot read {}: {why}", path.display()));
    let text = File::open(path).and_then(decode).map_err(|error| fail(error.to_string()))?;
    let params: Map<String, Value> =
        serde_json::from_str(&text).map_err(|error| fail(error.to_string()))?;
    let setting = |(name, value): (&String, &Value)| match name.contains('=') {
        true => Err(fail(format!("`{name}` cannot name a parameter"))),
        false => Ok(format!("{name}={}", literal(value))),
    };
    params.iter().map(setting).collect()
}

/// Any text as a pipeline writes it between these quotes.
pub fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

fn literal(value: &Value) -> String {
    let each = |items: &[Value]| items.iter().map(literal).collect::<Vec<_>>().join(", ");
    let named =
        |(name, value): (&String, &Value)| format!("{}: {}", quoted(name, '\''), literal(value));
    match value {
        Value::String(text) => quoted(text, '\''),
        Value::Array(items) => format!("[{}]", each(items)),
        Value::Object(items) => match items.get("$sweep") {
            Some(Value::Array(values)) if items.len() == 1 => format!("sweep({})", each(values)),
            _ => format!("[{}]", items.iter().map(named).collect::<Vec<_>>().join(", ")),
        },
        plain => plain.to_string(),
    }
}
