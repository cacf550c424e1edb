//! The choices that make one variant.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Lowered, Stop, Task};
use crate::check::Program;
use crate::diagnostic::Span;
use crate::graph::unite;
use crate::value::{AxisId, Value, ValueKind};

#[derive(Clone, Debug, Default)]
pub struct Assignment {
    /// The axes that have been read, in that order.
    pub(super) picks: Vec<Pick>,
    pub(super) hints: Vec<(Span, Hint)>,
    /// Every look-up so far, in order.
    pub(super) consulted: RefCell<Vec<AxisId>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pick {
    pub axis: AxisId,
    pub index: u64,
    /// The step that first read it.
    pub read_at: Span,
}

/// What a later step asks of an earlier one, which is then lowered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hint {
    /// Of a `target` that could only guess.
    Task(Task),
    /// Of a split.
    Effort(Effort),
}

/// How much of a split is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Effort {
    #[default]
    EveryFold,
    /// Only the first fold, trained on one in this many of its rows.
    FirstFold(u32),
    OtherFolds,
    /// No split: one fit on all rows.
    Refit,
}

impl Assignment {
    pub(super) fn index_of(&self, axis: AxisId) -> Option<u64> {
        self.consulted.borrow_mut().push(axis);
        self.picks.iter().find(|pick| pick.axis == axis).map(|pick| pick.index)
    }

    pub(super) fn hint_at(&self, span: Span) -> Option<Hint> {
        self.hints.iter().find(|(other, _)| *other == span).map(|(_, hint)| *hint)
    }

    /// The same variant, with a hint for the step at `span`.
    pub fn with_hint(mut self, span: Span, hint: Hint) -> Self {
        self.hints.retain(|(other, _)| *other != span);
        self.hints.push((span, hint));
        self
    }

    /// Fills in a value's parameters and sweeps, and adds their names to `reads`.
    pub(super) fn resolve(
        &self,
        program: &Program,
        value: &mut Value,
        reads: &mut Vec<Rc<str>>,
    ) -> Lowered {
        loop {
            let (name, found) = match value.kind {
                ValueKind::Param(id) => {
                    let param = &program.params[id.0];
                    (param.name.clone(), param.value.clone())
                }
                ValueKind::Axis(id) => {
                    let index = self.index_of(id).ok_or(Stop::Fork(id))?;
                    let axis = &program.axes[id.0];
                    (Rc::from(axis.name.as_str()), axis.get(index).0)
                }
                _ => break,
            };
            unite(reads, &[name]);
            *value = found;
        }
        value.parts_mut().into_iter().try_for_each(|part| self.resolve(program, part, reads))
    }

    /// What this variant's row says in an axis' column.
    pub(super) fn shown(&self, program: &Program, id: AxisId) -> Value {
        let axis = &program.axes[id.0];
        let text = |text: &str| Value::new(ValueKind::Text(text.into()), axis.span);
        match self.index_of(id).map(|index| axis.get(index)) {
            None => Value::new(ValueKind::Null, axis.span),
            Some((_, Some(label))) => text(label),
            Some((mut value, None)) => match self.resolve(program, &mut value, &mut Vec::new()) {
                Ok(()) => value,
                Err(_) => text(&value.to_string()),
            },
        }
    }
}
