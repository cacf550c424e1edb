//! The choices that make one variant.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Lowered, Stop, Task};
use crate::check::Program;
use crate::diagnostic::Span;
use crate::graph::unite;
use crate::value::{AxisId, Value, ValueKind};

#[derive(Clone, Debug, Default)]
pub(crate) struct Assignment {
    /// The index along each axis that has been read.
    pub indices: Vec<(AxisId, u64)>,
    /// The tasks that later steps asked of `target` steps.
    pub tasks: Vec<(Span, Task)>,
    /// Every look-up so far, in order.
    pub consulted: RefCell<Vec<AxisId>>,
}

impl Assignment {
    pub fn index_of(&self, axis: AxisId) -> Option<u64> {
        self.consulted.borrow_mut().push(axis);
        self.indices.iter().find(|(other, _)| *other == axis).map(|(_, index)| *index)
    }

    pub fn task_at(&self, span: Span) -> Option<Task> {
        self.tasks.iter().find(|(other, _)| *other == span).map(|(_, task)| *task)
    }

    /// Fills in a value's parameters and sweeps, and adds their names to `reads`.
    pub fn resolve(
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
}
