//! What each command does.

use std::path::{Path, PathBuf};

use sheaf_compiler::merge::Unplanned;
use sheaf_compiler::render::{self, Format, View};
use sheaf_compiler::{Catalog, Input, Options, Plan, Programs};
use sheaf_runtime::{Cache, Config, Files};
use sheaf_steps::Registry;

use crate::arguments::{self, Compile};
use crate::failure::{Failure, say, wants_colour};
use crate::print::put;
use crate::sources;

/// The files of one command, and how to compile them.
pub struct Session {
    pub input: Input,
    pub registry: Registry,
    pub config: Config,
    pub options: Options,
    pub cache: Option<Cache>,
    /// Whether its errors are drawn in colour.
    pub colour: bool,
}

impl Session {
    pub fn new(arguments: &Compile) -> Result<Self, Failure> {
        Ok(Self::of(sources::read(arguments)?, arguments))
    }

    pub fn of(input: Input, arguments: &Compile) -> Self {
        let config = arguments.config();
        config.start_threads();
        let cache = crate::cache::wanted(arguments);
        let options = Options {
            is_cached: cache.is_some(),
            share: arguments.share,
            disabled: arguments.disable.clone(),
            seed: arguments.seed,
            programs: if arguments.allow_programs { Programs::All } else { Programs::Refused },
            ..Options::new(config.machine())
        };
        Self {
            input,
            registry: Registry::standard(),
            config,
            options,
            cache,
            colour: wants_colour(),
        }
    }

    /// What may start unless `--allow-programs` was given.
    pub fn or_allowing(mut self, programs: Programs) -> Self {
        if self.options.programs == Programs::Refused {
            self.options.programs = programs;
        }
        self
    }

    pub fn lower(&self, files: &dyn Catalog) -> Result<Unplanned, Failure> {
        sheaf_compiler::lower(&self.input, &self.registry.language, files, &self.options)
            .map_err(|errors| Failure::compile(&errors, &self.input, self.colour))
    }

    pub fn compile(&self, files: &dyn Catalog) -> Result<Plan, Failure> {
        Ok(self.lower(files)?.plan(&self.options))
    }

    /// Finds the errors in what waits for the first plan.
    pub fn rehearse(&self, files: &Files) -> Result<(), Failure> {
        match sheaf_compiler::rehearse(&self.input, &self.registry.language, files, &self.options) {
            errors if errors.is_empty() => Ok(()),
            errors => Err(Failure::compile(&errors, &self.input, self.colour)),
        }
    }

    /// The first plan, if what waits for it has no error either.
    pub fn checked(&self, files: &Files) -> Result<Plan, Failure> {
        let plan = self.compile(files)?;
        if !plan.waiting.is_empty() {
            self.rehearse(files)?;
        }
        Ok(plan)
    }

    /// For the commands that only describe a run.
    fn preview(&self, files: Files, quiet: bool) -> Result<(Plan, Files), Failure> {
        let files = files.with_cache(self.cache.clone());
        let plan = self.checked(&files)?;
        if !plan.waiting.is_empty() && !quiet {
            say(
                "note",
                "what waits for a written file, a winner, a fitted model or a probe of Python code is planned once that is there",
            );
        }
        Ok((plan, files))
    }
}

pub fn check(arguments: &Compile) -> Result<(), Failure> {
    let mut session = Session::new(arguments)?;
    session.options.programs = Programs::Unstarted;
    session.preview(Files::default(), arguments.quiet).map(drop)
}

pub fn deps(arguments: &Compile) -> Result<(), Failure> {
    let (plan, _) = Session::new(arguments)?
        .or_allowing(Programs::Unstarted)
        .preview(Files::default(), arguments.quiet)?;
    Ok(put(&render::deps(&plan))?)
}

pub fn plan(arguments: &arguments::Plan) -> Result<(), Failure> {
    let (mut session, files) =
        (Session::new(&arguments.compile)?.or_allowing(Programs::Unstarted), Files::with_samples());
    session.options.machine.is_cluster = arguments.for_cluster;
    if let Some(slots) = arguments.slots {
        session.options.machine.slots = slots.get();
    }
    let (plan, files) = session.preview(files, arguments.compile.quiet)?;
    require_unused(arguments.output.iter().map(|(path, _)| path), &arguments.compile, &files)?;
    let view = View { expand: arguments.expand, compare: arguments.compare };
    match &arguments.output {
        Some((path, format)) => save(path, &render::render(&plan, *format, view)),
        None => Ok(put(&render::render(&plan, Format::Text, view))?),
    }
}

/// A description of a run must not replace a file that the run reads or writes, nor another one.
pub fn require_unused<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    arguments: &Compile,
    files: &Files,
) -> Result<(), Failure> {
    let resolved = |path: &PathBuf| sheaf_files::resolved(&path.to_string_lossy());
    let mut taken: Vec<String> = arguments.files.iter().map(resolved).collect();
    for path in paths {
        if files.names(&path.to_string_lossy()) || taken.contains(&resolved(path)) {
            let path = path.display();
            return Err(Failure::Usage(format!(
                "this command already reads or writes {path}; choose another path to describe it in"
            )));
        }
        taken.push(resolved(path));
    }
    Ok(())
}

pub fn save(path: &Path, text: &str) -> Result<(), Failure> {
    sheaf_files::write_whole(&path.to_string_lossy(), text.as_bytes()).map_err(Failure::run)
}
