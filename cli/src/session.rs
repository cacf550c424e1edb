//! The files of one command, and how to compile them.

use sheaf_compiler::merge::Unplanned;
use sheaf_compiler::{Catalog, Input, Options, Plan, Programs, Source};
use sheaf_runtime::{Cache, Config, Files};
use sheaf_steps::Registry;

use crate::arguments::Compile;
use crate::failure::{Failure, wants_colour};
use crate::sources;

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
        Ok(Self::of(sources::read(&arguments.pipelines)?, arguments))
    }

    /// For a pipeline that a command writes itself. Its errors give the command as its file.
    pub fn of_text(command: &str, text: String, arguments: &Compile) -> Self {
        let source = Source { name: command.into(), text, folder: Default::default() };
        Self::of(Input::new(vec![source], &[]), arguments)
    }

    pub fn of(input: Input, arguments: &Compile) -> Self {
        let config = arguments.resources.config();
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
        let (registry, colour) = (Registry::standard(), wants_colour());
        Self { input, registry, config, options, cache, colour }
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

    /// The nodes of the first plan, if what waits for it has no error either.
    pub fn checked(&self, files: &Files) -> Result<Unplanned, Failure> {
        let nodes = self.lower(files)?;
        if nodes.waiting.is_empty() {
            return Ok(nodes);
        }
        match sheaf_compiler::rehearse(&self.input, &self.registry.language, files, &self.options) {
            errors if errors.is_empty() => Ok(nodes),
            errors => Err(Failure::compile(&errors, &self.input, self.colour)),
        }
    }
}
