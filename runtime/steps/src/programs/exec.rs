//! `exec`: each value of a column goes to a resident program as a line, and its reply comes back.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder, UInt32Array};
use arrow::compute::{cast, concat, take};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Step, Type, types};
use sheaf_programs::{Launch, Lines};

use super::inquiry::{self, Question};
use crate::operator::{Batch, Block, Error, Map, Outputs, Result};
use crate::programs::FirstFailure;
use crate::saved::overwritten;

/// Unless `workers` says otherwise, fewer lines than this are not worth starting a process for.
const LINES_PER_PROCESS: usize = 64;

pub const STEP: Step = Step::new(
    "exec",
    "Sends each value of a column to a resident program as a line, and gives its reply. No shell is used.",
    &[
        Param::required("program", Type::Text, "a name in `PATH`, or a path such as \"./tag.sh\""),
        Param::optional("args", Type::Value("a list of text and numbers"), "[]", "its arguments"),
        Param::optional(
            "input",
            Type::Column,
            "null",
            "the column to send; else the only text column",
        ),
        Param::optional(
            "output",
            Type::Column,
            "null",
            "the column of replies; else they replace the input",
        ),
        Param::optional(
            "end",
            Type::Text,
            "null",
            "the line that ends a reply of several lines, such as \"EOS\"",
        ),
        Param::optional(
            "workers",
            Type::Integer(1),
            "null",
            "the most processes at once; else one for each thread",
        ),
        Param::optional("timeout", Type::POSITIVE, "60", "the seconds that one reply may take"),
        super::PURE,
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    super::require_allowed(cx)?;
    let input = input(cx)?;
    let name = cx.arg::<Option<String>>("output")?.unwrap_or(input.name.to_string());
    super::protect_roles(cx, &name)?;
    let mut op = Exec {
        program: cx.arg("program")?,
        args: arguments(cx)?,
        folder: inquiry::folder(cx, &[cx.folder()])?,
        version: String::new(),
        end: cx.arg("end")?,
        workers: cx.arg("workers")?,
        timeout: cx.arg("timeout")?,
        pure: cx.arg("pure")?,
        failure: FirstFailure::default(),
    };
    op.version = op.version_in(cx, &op.folder)?;
    let replies = cx.map(op, &[input.node], &[], (&name, types::TEXT));
    let old = cx.frame.columns.iter().find(|column| column.name == replies.name);
    let role = old.and_then(|column| column.role);
    overwritten::note(cx, &replies, cx.span());
    cx.frame.put(vec![Column { role, ..replies }]);
    Ok(())
}

fn input(cx: &Lowering) -> Lowered<Column> {
    let texts =
        cx.frame.columns.iter().filter(|c| c.role.is_none() && types::is_text(&c.data_type));
    let Some(input) = cx.optional_column("input")?.or(texts.exactly_one().ok().cloned()) else {
        return Err(cx.error("`exec` needs to know which column to send", "add `input: column`"));
    };
    if input.data_type.is_nested() {
        let (name, holds) = (&input.name, types::describe(&input.data_type));
        let help = "`derive` text from it, as with `array_to_string`";
        return Err(cx.error_at(
            "input",
            format!("`exec` sends lines, but `{name}` holds {holds}"),
            help,
        ));
    }
    Ok(input)
}

fn arguments(cx: &Lowering) -> Lowered<Vec<String>> {
    fn flatten(value: &Value, into: &mut Vec<String>) -> Option<()> {
        use ValueKind::{Bool, Float, Int, List, Text};
        match &value.kind {
            Text(_) | Int(_) | Float(_) | Bool(_) => into.push(value.to_string()),
            List(items) if items.iter().all(|item| item.name.is_none()) => {
                items.iter().try_for_each(|item| flatten(&item.value, into))?;
            }
            _ => return None,
        }
        Some(())
    }
    let (value, mut args) = (cx.arg("args")?, Vec::new());
    flatten(&value, &mut args).map(|()| args).ok_or_else(|| {
        let help = "list text in quotes, numbers and parameters, as in [\"-n\", $count]";
        cx.error_at("args", format!("`{value}` is not a list of arguments"), help)
    })
}

#[derive(Serialize, Deserialize)]
pub struct Exec {
    program: String,
    args: Vec<String>,
    folder: String,
    /// See [`Launch::current_version`].
    version: String,
    end: Option<String>,
    workers: Option<usize>,
    timeout: f64,
    pure: bool,
    #[serde(skip)]
    failure: FirstFailure,
}

impl Operator for Exec {
    const NAME: &'static str = "exec";

    fn label(&self) -> String {
        [&self.program].into_iter().chain(&self.args).join(" ")
    }

    fn is_pure(&self) -> bool {
        self.pure
    }
}

impl Map for Exec {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let texts = cast(block.array(0), &types::TEXT)?;
        batch.each(|variant| {
            variant.op.failure.unless_failed(block, || variant.op.replies(texts.as_string_view()))
        })
    }
}

impl Exec {
    pub fn version_in(&self, cx: &Lowering, folder: &str) -> Lowered<String> {
        let (program, args) = (self.program.clone(), self.args.clone());
        let question = Question::Version { program, args, folder: folder.into() };
        let help = "a program is a name in `PATH`, or a path from the pipeline's file";
        cx.inquire(&question, None).map_err(|why| cx.error(why, help))
    }

    /// A null is not sent, and gives null.
    fn replies(&self, texts: &StringViewArray) -> Result<ArrayRef> {
        let launch = Launch {
            program: self.program.clone(),
            args: self.args.clone(),
            folder: self.folder.clone().into(),
            version: self.version.clone(),
            ..Launch::default()
        };
        let lines: Vec<&str> = texts.iter().flatten().collect();
        let program = Lines {
            launch: &launch,
            end: self.end.as_deref(),
            cap: self.workers.unwrap_or_else(rayon::current_num_threads).max(1),
            timeout: Duration::try_from_secs_f64(self.timeout).unwrap_or(Duration::MAX),
        };
        let spread = self.workers.unwrap_or(lines.len().div_ceil(LINES_PER_PROCESS));
        let add = |replies: &mut StringViewBuilder, reply: &str| replies.append_value(reply);
        let shares = program.ask(&lines, spread, add).map_err(Error::in_data)?;
        let shares = shares.into_iter().map(|mut share| share.finish()).collect_vec();
        if shares.is_empty() {
            return Ok(Arc::new(texts.clone()));
        }
        let replies = concat(&shares.iter().map(|share| share as &dyn Array).collect_vec())?;
        let mut sent = 0..;
        let places: UInt32Array = texts.iter().map(|text| text.and_then(|_| sent.next())).collect();
        Ok(take(&replies, &places, None)?)
    }
}
