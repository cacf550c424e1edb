//! The steps that run users' own programs.

mod exec;
mod inquiry;
mod python;

use std::path::Path;
use std::sync::OnceLock;

use serde::Deserialize;
use sheaf_compiler::lower::{Programs, Recipe};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Type};

use self::exec::Exec;
pub use self::inquiry::{Knowledge, Shelf};
use crate::Registry;
use crate::operator::{Block, Error, Result, Runner};
use crate::tables::derive::is_fixed;

/// The operators that start a program or unpickle.
const STARTING: [&str; 4] =
    [Exec::NAME, python::map::Apply::NAME, python::model::Fit::NAME, python::model::Predict::NAME];

const PURE: Param = Param::optional(
    "pure",
    Type::Bool,
    "false",
    "promises that the same input always gives the same result, which may then be cached",
);

pub fn register(r: &mut Registry) {
    r.add(exec::STEP, &[Runner::map::<Exec>()]);
    r.add(python::STEP, &python::operators());
}

impl Registry {
    /// For a worker that was not started with `--allow-programs`.
    pub fn refusing_programs(mut self) -> Self {
        for runner in STARTING.map(|name| self.runner(name)).into_iter().flatten() {
            self.replace(Runner { parse: |_| Err(Error::new(REFUSAL)), ..runner });
        }
        self
    }
}

const REFUSAL: &str = "a worker starts no program unless it was started with `--allow-programs`";

/// One block's failure fails its column, so the others need not each wait for a timeout too.
#[derive(Default)]
struct FirstFailure(OnceLock<Error>);

impl FirstFailure {
    /// A lone row may be a request to a resident model, whose next has nothing to do with it.
    fn unless_failed<T>(&self, block: &Block, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.get().cloned().map_or(Ok(()), Err)?;
        work().inspect_err(|error| {
            if block.rows > 1 {
                self.0.set(error.clone()).ok();
            }
        })
    }
}

/// Refuses a step that starts a program, unless the pipeline's own programs are allowed.
fn require_allowed(cx: &Lowering) -> Lowered {
    if cx.programs() == Programs::Refused {
        let message = format!("`{}` starts a program, which is not allowed here", cx.step());
        return Err(cx.error(message, "start the server with `--allow-programs`"));
    }
    Ok(())
}

/// Refuses to let a program change a column that has a role.
fn protect_roles(cx: &Lowering, name: &str) -> Lowered {
    if is_fixed(cx, name) {
        let message = format!("`{name}` has a role in the model, so it cannot change here");
        return Err(
            cx.error(message, format!("move `{}` before `target` and the split", cx.step()))
        );
    }
    Ok(())
}

/// Readies the programs of a model that is about to be saved. The packages that Python code stands
/// on may then change unseen, so it no longer counts as pure.
pub fn pack(cx: &Lowering, recipe: &mut Recipe) {
    for (operator, settings, is_pure) in recipe.maps() {
        if STARTING.contains(&operator) && operator != Exec::NAME {
            python::pack(cx, settings);
            *is_pure = false;
        }
    }
}

/// Readies the programs of a model that was read from a `file`, if they are allowed.
pub fn unpack(cx: &Lowering, mut recipe: Recipe, file: Option<&str>) -> Lowered<Recipe> {
    let Some(file) = file else { return Ok(recipe) };
    let damaged = || cx.error("this model is damaged", "save it again");
    for (operator, settings, _) in recipe.maps().filter(|(name, ..)| STARTING.contains(name)) {
        if !matches!(cx.programs(), Programs::All | Programs::Unstarted) {
            let deed = match settings["program"].as_str() {
                Some(program) => format!("starts the program `{program}`"),
                None => "runs Python code".into(),
            };
            let message = format!("the model {file} {deed}, so it needs `--allow-programs`");
            return Err(cx.error(message, "add that only if you trust whoever made the model"));
        }
        let trained_in = settings["folder"].as_str().ok_or_else(damaged)?;
        let beside = Path::new(file).parent().map(Path::to_string_lossy).unwrap_or_default();
        let folder = inquiry::folder(cx, &[trained_in, &beside, ""].map(String::from))?;
        if operator == Exec::NAME {
            let exec = Exec::deserialize(&*settings).map_err(|_| damaged())?;
            settings["version"] = exec.version_in(cx, &folder)?.into();
        }
        settings["folder"] = folder.into();
    }
    Ok(recipe)
}
