//! Lowering: each step of each variant becomes nodes.
//!
//! A step's lowering sees one variant. It reads its arguments through a [`Lowering`], which records
//! the parameters that were read against the next operator. Reading an axis that has no value yet
//! stops the lowering, which is then repeated for each value: so an axis that a variant never reads
//! does not multiply it.

mod arguments;
mod assignment;
mod columns;
mod decisions;
mod emit;
mod exhibits;
mod facts;
mod features;
mod frame;
mod programs;
mod recipe;
mod steps;
mod variants;

use std::cell::RefCell;
use std::rc::Rc;

pub use self::arguments::FromValue;
pub use self::assignment::{Assignment, Effort, Hint};
pub use self::emit::QueryTable;
pub use self::exhibits::Exhibits;
pub use self::features::Features;
pub use self::frame::{
    Column, Figure, Fitted, Frame, Model, Role, Score, Split, Target, Task, Transform,
};
pub use self::programs::Programs;
pub use self::recipe::{Exporter, Recipe};
pub(crate) use self::steps::Compiler;
pub use self::variants::{Upstream, Variant, Variants, Wanted};
use crate::check::Call;
use crate::diagnostic::{Diagnostic, Span};
use crate::plan::By;
use crate::value::AxisId;

/// One step of one variant, being lowered.
pub struct Lowering<'a, 'b> {
    pub frame: Frame,
    /// While set, each operator runs once for each key.
    pub by: Option<By>,
    compiler: &'a mut Compiler<'b>,
    call: &'a Call,
    /// The step that plans show its operators under.
    step: &'static str,
    assignment: &'a Assignment,
    /// Parameters read since the last operator.
    reads: RefCell<Vec<Rc<str>>>,
}

pub type Lowered<T = ()> = Result<T, Stop>;

/// Why a lowering did not finish.
#[derive(Clone, Debug)]
pub enum Stop {
    Error(Box<Diagnostic>),
    /// It read an axis that has no value yet.
    Fork(AxisId),
    /// The step there must be lowered again, with a hint.
    Again(Span, Hint),
    /// It needs a file that is yet to be written, or a decision that is yet to be made.
    Wait,
}

impl From<Diagnostic> for Stop {
    fn from(diagnostic: Diagnostic) -> Self {
        Stop::Error(Box::new(diagnostic))
    }
}

impl Lowering<'_, '_> {
    pub fn step(&self) -> &'static str {
        self.step
    }

    /// A step's name, if there is such a step.
    pub fn step_named(&self, name: &str) -> Option<&'static str> {
        self.compiler.language.step(name).map(|step| step.name)
    }

    /// Where the step is named.
    pub fn span(&self) -> Span {
        self.call.span
    }

    /// An error that points at the step.
    pub fn error(&self, message: impl Into<String>, help: impl Into<String>) -> Stop {
        Diagnostic::new(self.call.span, message, help).into()
    }

    /// An error that points at one of the step's arguments.
    pub fn error_at(&self, arg: &str, message: impl Into<String>, help: impl Into<String>) -> Stop {
        Diagnostic::new(self.call.argument(arg).value.span, message, help).into()
    }

    /// A seed for this step's randomness. It depends on `--seed`, the step, and how many such steps
    /// came before it in this variant, so variants that differ elsewhere make the same draws.
    pub fn seed(&mut self) -> u64 {
        let step = self.step();
        let earlier = self.frame.draws.iter().filter(|other| **other == step).count();
        self.frame.draws.push(step);
        crate::hash_to_number(&format!("{} {step} {earlier}", self.compiler.options.seed))
    }

    /// What a later step asked of this one, if one did.
    pub fn hint(&self) -> Option<Hint> {
        self.assignment.hint_at(self.call.span)
    }

    /// The target, which every supervised step needs.
    pub fn target(&self) -> Lowered<Target> {
        self.frame.model.target.clone().ok_or_else(|| {
            let message = format!("`{}` needs to know what to predict", self.step());
            self.error(message, "put `target(column)` before it")
        })
    }

    /// The target, for something that only serves one task. This decides for a target of integers.
    pub fn target_for(&self, task: Task, what: &str) -> Lowered<Target> {
        let target = self.target()?;
        if target.task == task {
            return Ok(target);
        }
        if let Some(span) = target.guessed_at {
            return Err(Stop::Again(span, Hint::Task(task)));
        }
        let (wanted, found) = match task {
            Task::Classification => ("classification", "regression"),
            Task::Regression => ("regression", "classification"),
        };
        let name = &target.column.name;
        Err(self.error(
            format!("`{what}` is for {wanted}, but `{name}` is a target for {found}"),
            format!("use a model and metrics for {found}, or `target({name}, task: \"{wanted}\")`"),
        ))
    }

    /// Refuses a step that changes which rows there are once the model has started.
    pub fn require_no_model(&self) -> Lowered {
        if !self.frame.model.has_started() {
            return Ok(());
        }
        Err(self.error(
            format!("`{}` cannot be part of a model", self.step()),
            "move it before `target` and the split, or after `score` or `predictions`",
        ))
    }
}
