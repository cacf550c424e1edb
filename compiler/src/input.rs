//! The text that one run is compiled from.

use std::path::{Path, PathBuf};

use crate::diagnostic::Source;
use crate::recovery::Mends;

/// The files of one run, with its `--table`s and its `--set`s.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) sources: Vec<Source>,
    /// The first sources are `--table`s.
    pub(crate) tables: usize,
    /// The sources past this many are settings.
    pub(crate) files: usize,
    pub(crate) mends: Mends,
}

impl Input {
    /// Each setting is `NAME=VALUE`.
    pub fn new(mut sources: Vec<Source>, settings: &[String]) -> Self {
        let files = sources.len();
        sources.extend(settings.iter().map(|setting| option("--set", setting)));
        Self { sources, tables: 0, files, mends: Mends::default() }
    }

    /// Names tables for every file to use. Each is `NAME=PATH`.
    pub fn with_tables(mut self, tables: &[String]) -> Self {
        self.sources.splice(..0, tables.iter().map(|table| option("--table", table)));
        Self { tables: self.tables + tables.len(), files: self.files + tables.len(), ..self }
    }

    /// Makes the paths in its settings relative to `folder`, and not to the current one.
    pub fn set_from(mut self, folder: &Path) -> Self {
        self.sources[self.files..].iter_mut().for_each(|source| source.folder = folder.into());
        self
    }

    /// What a [`crate::Diagnostic`]'s span points into.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The sources that are pipeline files.
    pub fn files(&self) -> &[Source] {
        &self.sources[self.tables..self.files]
    }
}

fn option(name: &str, value: &str) -> Source {
    Source { name: name.into(), text: value.into(), folder: PathBuf::new() }
}
