//! What each command does.

use std::collections::HashSet;
use std::path::Path;

use sheaf_compiler::render::{self, Format, View};
use sheaf_compiler::{Input, Options, Plan};
use sheaf_runtime::{Config, Files, Note};
use sheaf_steps::Registry;

use crate::arguments::{self, Compile};
use crate::failure::{Failure, MAX_LISTED, say};
use crate::print::{StandardOutput, put};
use crate::sources;

/// The files of one command, and how to compile them.
struct Session {
    input: Input,
    registry: Registry,
    config: Config,
    options: Options,
}

impl Session {
    fn new(arguments: &Compile) -> Result<Self, Failure> {
        let config = arguments.config();
        config.start_threads();
        let options = Options {
            share: arguments.share,
            disabled: arguments.disable.clone(),
            seed: arguments.seed,
            machine: config.machine(),
            written: HashSet::new(),
        };
        Ok(Self {
            input: sources::read(arguments)?,
            registry: Registry::standard(),
            config,
            options,
        })
    }

    fn compile(&self, files: &Files) -> Result<Plan, Failure> {
        sheaf_compiler::compile(&self.input, &self.registry.language, files, &self.options)
            .map_err(|errors| Failure::compile(&errors, &self.input))
    }

    /// For the commands that only describe a run.
    fn preview(&self, files: &Files, quiet: bool) -> Result<Plan, Failure> {
        let plan = self.compile(files)?;
        if plan.has_sequel && !quiet {
            say(
                "note",
                "statements that read what another writes are left out: they compile once it is written",
            );
        }
        Ok(plan)
    }
}

pub fn check(arguments: &Compile) -> Result<(), Failure> {
    Session::new(arguments)?.preview(&Files::default(), arguments.quiet).map(drop)
}

pub fn deps(arguments: &Compile) -> Result<(), Failure> {
    let plan = Session::new(arguments)?.preview(&Files::default(), arguments.quiet)?;
    Ok(put(&render::deps(&plan))?)
}

pub fn plan(arguments: &arguments::Plan) -> Result<(), Failure> {
    let (mut session, files) = (Session::new(&arguments.compile)?, Files::with_samples());
    if let Some(slots) = arguments.slots {
        session.options.machine.slots = slots.get();
    }
    let plan = session.preview(&files, arguments.compile.quiet)?;
    let view = View { expand: arguments.expand, compare: arguments.compare };
    match &arguments.output {
        Some((path, format)) => save(path, &render::render(&plan, *format, view)),
        None => Ok(put(&render::render(&plan, Format::Text, view))?),
    }
}

pub fn run(arguments: &arguments::Run) -> Result<(), Failure> {
    let mut session = Session::new(&arguments.compile)?;
    let config = Config { fail_fast: arguments.fail_fast, ..session.config };
    let mut printer = StandardOutput::new(arguments.format);
    let mut plans = Vec::new();
    let (mut notes, mut errors) = (Vec::new(), Vec::new());
    // A statement that reads another's output is compiled, and run, once that is written.
    while errors.is_empty() && plans.last().is_none_or(|plan: &Plan| plan.has_sequel) {
        let plan = session.compile(&Files::default())?;
        if plan.outputs.is_empty() {
            notes.push(Note::Count(
                "there is nothing to run: every pipeline has a name, and none is written".into(),
                1,
            ));
        }
        session.options.written.extend(plan.outputs.iter().map(|output| output.statement));
        let outcome = sheaf_runtime::run(plan, &session.registry, config, &mut printer)?;
        notes.extend(outcome.notes);
        errors.extend(outcome.errors.iter().map(ToString::to_string));
        plans.push(outcome.plan);
    }

    let failed = report(notes, arguments.compile.quiet);
    let stats = arguments.stats.clone().map(|path| (path, Format::Json));
    if let Some(plan) = plans.into_iter().reduce(Plan::followed_by) {
        for (path, format) in arguments.plan.iter().chain(&stats) {
            save(path, &render::render(&plan, *format, View::default()))?;
        }
    }
    match failed {
        _ if !errors.is_empty() => Err(Failure::Run(errors)),
        0 => Ok(()),
        _ => Err(Failure::Variants(failed)),
    }
}

/// Shows the notes, and gives the number of variants that failed.
fn report(mut notes: Vec<Note>, quiet: bool) -> usize {
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes.sort_by_key(
        |note| if let Note::Count(text, _) = note { Some(text.clone()) } else { None },
    );
    let mut failed = 0;
    for note in notes {
        match note {
            Note::Count(..) if quiet => {}
            Note::Count(text, count) => say("note", &text.replace("{}", &count.to_string())),
            Note::Failed(variant, error) => {
                failed += 1;
                if failed <= MAX_LISTED {
                    say("failed", &format!("{variant}: {error}"));
                }
            }
        }
    }
    failed
}

fn save(path: &Path, text: &str) -> Result<(), Failure> {
    sheaf_files::write_whole(&path.to_string_lossy(), text.as_bytes()).map_err(Failure::run)
}
