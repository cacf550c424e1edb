//! `sheaf check`, `deps` and `plan`, which only describe a run.

use std::path::{Path, PathBuf};

use sheaf_compiler::Programs;
use sheaf_compiler::merge::Unplanned;
use sheaf_compiler::render::{self, Format, View};
use sheaf_runtime::Files;

use crate::arguments::{self, Check, Compile, Pipelines, Resources};
use crate::failure::{Failure, say};
use crate::print::put;
use crate::session::Session;

pub fn check(arguments: &Check) -> Result<(), Failure> {
    let Check { ref pipelines, threads, seed, no_cache, quiet } = *arguments;
    let (pipelines, resources) = (pipelines.clone(), Resources { threads, memory: None });
    let compile = Compile { pipelines, resources, seed, no_cache, quiet, ..Compile::default() };
    let session = Session::new(&compile)?.or_allowing(Programs::Unstarted);
    preview(&session, Files::default(), quiet).map(drop)
}

pub fn deps(arguments: &Compile) -> Result<(), Failure> {
    let session = Session::new(arguments)?.or_allowing(Programs::Unstarted);
    let (nodes, _) = preview(&session, Files::default(), arguments.quiet)?;
    Ok(put(&render::deps(&nodes.plan(&session.options)))?)
}

pub fn plan(arguments: &arguments::Plan) -> Result<(), Failure> {
    let mut session = Session::new(&arguments.compile)?.or_allowing(Programs::Unstarted);
    session.options.machine.is_cluster = arguments.for_cluster;
    if let Some(slots) = arguments.slots {
        session.options.machine.slots = slots.get();
    }
    let (nodes, files) = preview(&session, Files::with_samples(), arguments.compile.quiet)?;
    let described = arguments.output.iter().map(|(path, _)| path);
    require_unused(described, &arguments.compile.pipelines, &files)?;
    let plan = nodes.plan(&session.options);
    let view = View { expand: arguments.expand, compare: arguments.compare };
    match &arguments.output {
        Some((path, format)) => save(path, &render::render(&plan, *format, view)),
        None => Ok(put(&render::render(&plan, Format::Text, view))?),
    }
}

fn preview(session: &Session, files: Files, quiet: bool) -> Result<(Unplanned, Files), Failure> {
    let files = files.with_cache(session.cache.clone());
    let nodes = session.checked(&files)?;
    if !nodes.waiting.is_empty() && !quiet {
        say(
            "note",
            "what waits for a written file, a winner, a fitted model or a probe of Python code is planned once that is there",
        );
    }
    Ok((nodes, files))
}

/// A description of a run must not replace a file that the run reads or writes, nor another one.
pub fn require_unused<'a>(
    paths: impl Iterator<Item = &'a PathBuf>,
    arguments: &Pipelines,
    files: &Files,
) -> Result<(), Failure> {
    let resolved = |path: &PathBuf| sheaf_files::resolved(&path.to_string_lossy());
    let mut taken: Vec<String> =
        arguments.files.iter().chain(&arguments.params).map(resolved).collect();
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
