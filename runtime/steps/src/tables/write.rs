//! `write`: the variants, as one table, to a file. Standard output is the same without a path.

use sheaf_compiler::lower::Upstream;
use sheaf_compiler::plan::Destination;
use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

use super::collect;

pub const STEP: Step = Step {
    collect: Some(write),
    ..Step::new(
        "write",
        "Writes CSV, TSV, Parquet, JSON Lines or Arrow IPC, by the path's extension.",
        &[
            Param::required("path", Type::OutputPath, "relative to the pipeline's file"),
            Param::optional(
                "escape_formulas",
                Type::Bool,
                "true",
                "in CSV, puts ' before text that a spreadsheet would run",
            ),
        ],
        collect::require_table,
    )
};

pub const PRINT: Step =
    Step { collect: Some(print), ..Step::new("collect", "", &[], collect::require_table) };

fn write(cx: &mut Lowering, upstream: &Upstream) -> Lowered {
    collect::collect(cx, upstream)?;
    let (path, escape_formulas) = (cx.output_path("path")?, cx.arg("escape_formulas")?);
    cx.output(Destination::Table { path, escape_formulas });
    Ok(())
}

fn print(cx: &mut Lowering, upstream: &Upstream) -> Lowered {
    collect::collect(cx, upstream)?;
    cx.output(Destination::Print);
    Ok(())
}
