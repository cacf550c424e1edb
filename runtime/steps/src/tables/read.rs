//! `read`: a table from files.

use serde_json::json;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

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
    let path: String = cx.arg("path")?;
    let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    cx.scan(name.into(), &table);
    Ok(())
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
