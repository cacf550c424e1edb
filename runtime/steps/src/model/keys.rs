//! The columns that `by:` groups the rows by.
//!
//! `scale(numeric())` takes a key along with the features, before the model says that it is one. Its
//! groups are still its values as they were, and not what each fold's scaler makes of them.

use std::rc::Rc;

use sheaf_compiler::lower::Column;
use sheaf_compiler::{Lowered, Lowering};

/// The frame's columns on both sides of a step that only changes how their values are written.
struct Recoded {
    before: Rc<Vec<Column>>,
    after: Rc<Vec<Column>>,
    /// The input of the model that the step is part of.
    input: Option<Rc<Vec<Column>>>,
    earlier: Option<Rc<Recoded>>,
}

/// Says that the step which turned `before` into the frame's columns makes no groups of its own.
pub fn note_recoding(cx: &mut Lowering, before: Rc<Vec<Column>>) {
    let (after, input) = (cx.frame.columns.clone(), cx.frame.model.input.clone());
    cx.frame.attach(Recoded { before, after, input, earlier: cx.frame.attached() });
}

/// The keys as they were before any such step.
pub fn plain_keys(cx: &Lowering, mut keys: Vec<Column>) -> Vec<Column> {
    let last = cx.frame.attached::<Recoded>();
    let input = cx.frame.model.input.as_ref().map(Rc::as_ptr);
    let steps = std::iter::successors(last.as_deref(), |step| step.earlier.as_deref());
    for step in steps.filter(|step| step.input.as_ref().map(Rc::as_ptr) == input) {
        for key in &mut keys {
            let is_it = |column: &Column| column.name == key.name && column.node == key.node;
            if let Some(at) = step.after.iter().position(is_it) {
                *key = Column { role: key.role, ..step.before[at].clone() };
            }
        }
    }
    keys
}

/// A row's group says which model predicts it, so it gives the target away as a feature would.
pub(super) fn refuse_leak(cx: &Lowering, keys: &[Column]) -> Lowered {
    let Some(key) = cx.first_from_target(keys) else { return Ok(()) };
    let message = format!("grouping by `{}` gives the target away", key.name);
    Err(cx.error_at("by", message, "group by a column that is known before the target is"))
}
