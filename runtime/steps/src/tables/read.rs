//! `read`: a table from files.

use std::rc::Rc;

use arrow::datatypes::DataType;
use serde_json::json;
use sheaf_compiler::lower::Column;
use sheaf_compiler::types::is_text;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, NodeId, Param, Step, Type};

pub const STEP: Step = Step {
    is_source: true,
    ..Step::new(
        "read",
        "Reads a file, a folder, a glob or an s3:// address.",
        &[
            Param::required("path", Type::Path, "relative to the pipeline's file"),
            Param::optional("format", Type::Text, "null", "where the extension does not say"),
            Param::optional("delimiter", Type::Text, "null", "the character between cells"),
            Param::optional(
                "header",
                Type::Bool,
                "null",
                "whether the first row names the columns",
            ),
            Param::optional("skip", Type::Integer(0), "null", "lines to pass over at the top"),
            Param::optional(
                "null",
                Type::Value("a list of text"),
                "null",
                "the cells that mean null",
            ),
            Param::optional(
                "types",
                Type::Value("a list such as [zip: \"text\"]"),
                "[]",
                "types that are not to be inferred",
            ),
            Param::optional("encoding", Type::Text, "null", "such as \"windows-1252\""),
            Param::optional("decimal", Type::Choice(&[".", ","]), "null", "the decimal mark"),
            Param::optional(
                "date_order",
                Type::Choice(&["dmy", "mdy"]),
                "null",
                "how to read 03/04/2020",
            ),
            Param::optional(
                "skip_footer",
                Type::Integer(0),
                "null",
                "lines to pass over at the end",
            ),
            Param::optional("sheet", Type::Text, "null", "a workbook's sheet"),
        ],
        lower,
    )
};

fn lower(cx: &mut Lowering) -> Lowered {
    let text = |name| cx.arg::<Option<String>>(name);
    let nulls: Value = cx.arg("null")?;
    let nulls = (!nulls.is_null())
        .then(|| nulls.leaves().iter().map(|v| v.to_string()).collect::<Vec<_>>());
    let options = json!({
        "format": text("format")?,
        "delimiter": text("delimiter")?,
        "header": cx.arg::<Option<bool>>("header")?,
        "skip": cx.arg::<Option<usize>>("skip")?,
        "null": nulls,
        "types": types(cx)?,
        "encoding": text("encoding")?,
        "decimal": text("decimal")?,
        "date_order": text("date_order")?,
        "skip_footer": cx.arg::<Option<usize>>("skip_footer")?,
        "sheet": text("sheet")?,
    });
    let table = cx.describe("path", &options)?;
    let path = cx.path("path")?.0;
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    cx.scan(name.into(), &table);
    let (label, columns) = (name.into(), cx.frame.columns.clone());
    cx.frame.attach(Reading { path, options, label, rows: cx.frame.rows, columns });
    Ok(())
}

/// How a frame was read.
struct Reading {
    path: String,
    options: serde_json::Value,
    label: String,
    rows: NodeId,
    columns: Rc<Vec<Column>>,
}

/// If the frame is still as it was read, reads as text the columns that were text in training, and
/// as numbers those that were numbers. A cast would be too late to tell `1.50` from `1.5`.
pub fn with_training_types(cx: &mut Lowering, training: &[(String, DataType)]) {
    let is_unchanged = |read: &Rc<Reading>| {
        read.rows == cx.frame.rows && Rc::ptr_eq(&read.columns, &cx.frame.columns)
    };
    let Some(read) = cx.frame.attached::<Reading>().filter(is_unchanged) else { return };
    let (mut options, find) = (read.options.clone(), cx.frame.finder(training.len()));
    for (name, trained) in training {
        let Ok(column) = find(name, cx.span()) else { continue };
        let wanted = match (is_text(trained), is_text(&column.data_type)) {
            (true, false) => "text",
            (false, true) if trained.is_numeric() => "float",
            _ => continue,
        };
        options["types"]
            .as_array_mut()
            .into_iter()
            .for_each(|types| types.push(json!([&*column.name, wanted])));
    }
    drop(find);
    // Where the file cannot be read so, the cast that follows names the value that is in the way.
    if let Ok(table) = cx.describe_again(&read.path, &options) {
        cx.scan(read.label.clone(), &table);
    }
}

fn types(cx: &Lowering) -> Lowered<Vec<(String, String)>> {
    let pairs = match cx.arg::<Value>("types")?.kind {
        ValueKind::List(items) => {
            items.into_iter().map(|item| Some((item.name?, item.value.text()?.into()))).collect()
        }
        _ => None,
    };
    pairs.ok_or_else(|| {
        cx.error_at("types", "`types` must pair columns with types", "write [zip: \"text\"]")
    })
}
