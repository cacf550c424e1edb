//! `sheaf help` and `sheaf completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use sheaf_compiler::diagnostic::Span;
use sheaf_compiler::{Diagnostic, Step, Type};
use sheaf_steps::{METRICS, Registry};

use crate::arguments::Cli;
use crate::failure::Failure;
use crate::print::put;
use crate::table::terminal_width;

/// Prose is hard to read in longer lines.
const WIDEST: usize = 100;

/// What is written like a step or a function, but is part of the language: its forms, and each
/// one's meaning.
const FORMS: &[&[(&str, &str)]] = &[
    &[
        ("sweep(a, b, c)", "Tries each: values, lists of columns, or steps. `name:` labels one"),
        ("skip", "In a sweep of steps, the step that does nothing"),
        ("range(lo, hi, step)", "Both ends are included, and `step` defaults to 1"),
        ("linspace(lo, hi, n)", "Evenly spaced values, with both ends"),
        ("logspace(lo, hi, n)", "Values in a constant ratio. The ends are in real units"),
        ("subsets([a, b, c], size: 2)", "Each subset of the columns"),
        ("leave_one_out([a, b, c])", "The list without each column in turn"),
    ],
    &[
        ("all()", "Every column that has no role. Each selector takes `except: [a, b]`"),
        ("numeric()", "Numbers and vectors, but not those that an encoding step made"),
        ("categorical()", "Text"),
        ("matches(\"px*\")", "Names that fit: `*` is any text, and `?` one character"),
    ],
];

fn form_name(form: &'static str) -> &'static str {
    form.split('(').next().unwrap_or(form)
}

/// `predict` is both a command and a step, so a topic may have two pages.
pub fn help(topic: &[String]) -> Result<(), Failure> {
    let (mut root, language) = (Cli::command(), Registry::standard().language);
    root.build();
    let Some(name) = topic.first() else {
        let steps: Vec<_> = language.steps.iter().map(|step| step.name).collect();
        let more = "Sweeps and selectors: see `sheaf help sweep` and `sheaf help numeric`";
        let steps = wrapped([[format!("Steps: {}", steps.join(", "))], [more.into()]]);
        return Ok(put(&format!("{}\n{steps}", root.render_help()))?);
    };
    let command = topic.iter().try_fold(&root, |command, name| command.find_subcommand(name));
    let step = language.step(name);
    let forms = FORMS.iter().find(|forms| forms.iter().any(|form| form_name(form.0) == name));
    let pages = [
        command.map(|command| command.clone().render_help().to_string()),
        step.map(reference),
        forms.map(|forms| wrapped(forms.iter().map(|(form, help)| [*form, *help].map(Into::into)))),
    ];
    let pages: Vec<String> = pages.into_iter().flatten().collect();
    if pages.is_empty() {
        let steps = language.steps.iter().map(|step| step.name);
        let forms = FORMS.iter().copied().flatten().map(|form| form_name(form.0));
        let known = root.get_subcommands().map(|c| c.get_name()).chain(steps).chain(forms);
        let error =
            Diagnostic::unknown(Span::default(), "step or command", &topic.join(" "), known)
                .or_advised("`sheaf help` lists them")
                .advised((language.advice)(name, None));
        return Err(Failure::Usage(format!("{}; {}", error.message, error.help)));
    }
    Ok(put(&pages.join("\n"))?)
}

fn reference(step: &Step) -> String {
    let mut page = wrapped([[format!("{}: {}", step.name, step.help)]]);
    let rows = step.params.iter().map(|param| {
        let [name, takes, default] = param.entry(str::to_string);
        let default = param.default.map_or(default.clone(), |_| format!("default: {default}"));
        [format!("  {name}"), format!("{}\n{takes}; {default}", param.help)]
    });
    if let Some(first) = step.params.first() {
        page += &format!("\nArguments:\n{}", wrapped(rows));
        if first.takes != Type::NamedExprs {
            page += &format!("\nWhat has no name goes to `{}`.\n", first.name);
        }
    }
    if step.params.iter().any(|param| param.takes == Type::Names) {
        let metrics: Vec<_> = METRICS.iter().map(|metric| metric.name).collect();
        page += &format!("\n{}", wrapped([[format!("Metrics: {}", metrics.join(", "))]]));
    }
    page
}

/// Rows of cells, of which the last is wrapped to the terminal's width.
fn wrapped<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_width(terminal_width().unwrap_or(WIDEST).min(WIDEST) as u16).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if at + 1 < N { 2 } else { 0 }));
        if at + 1 < N {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.trim_fmt() + "\n"
}

pub fn completions(shell: Shell) -> Result<(), Failure> {
    let steps: Vec<_> = Registry::standard().language.steps.iter().map(|step| step.name).collect();
    let mut command = Cli::command()
        .mut_subcommand("help", |help| help.mut_arg("topic", |topic| topic.value_parser(steps)));
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "sheaf", &mut script);
    Ok(put(&String::from_utf8_lossy(&script))?)
}
