//! The columns that were replaced under their own names. Unless the model holds the step that did so,
//! new rows would reach it without that.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use sheaf_compiler::diagnostic::Span;
use sheaf_compiler::lower::{Column, Frame};
use sheaf_compiler::{Diagnostic, Lowered, Lowering};

struct Changes(Vec<Rc<Change>>);

struct Change {
    names: Vec<Arc<str>>,
    span: Span,
    /// The input of the model that it is part of. A step such as `sort` ends a model that has no target.
    input: Option<Rc<Vec<Column>>>,
    /// The feature step that made it.
    step: Option<&'static str>,
}

impl Change {
    fn is_in_model(&self, cx: &Lowering) -> bool {
        self.input
            .as_ref()
            .zip(cx.frame.model.input.as_ref())
            .is_some_and(|(a, b)| Rc::ptr_eq(a, b))
    }
}

fn changes(frame: &Frame) -> Vec<Rc<Change>> {
    frame.attached::<Changes>().map(|all| all.0.clone()).unwrap_or_default()
}

/// Where each of a frame's columns was last replaced, if it was.
pub fn places(frame: &Frame) -> HashMap<Arc<str>, Span> {
    let changes = changes(frame);
    let each = changes.iter().flat_map(|c| c.names.iter().map(|name| (name.clone(), c.span)));
    each.collect()
}

fn add(cx: &mut Lowering, columns: &[Column], span: Span, step: Option<&'static str>) {
    if !cx.frame.model.has_started() {
        let names = columns.iter().map(|column| column.name.clone()).collect();
        let mut all = changes(&cx.frame);
        all.push(Rc::new(Change { names, span, input: cx.frame.model.input.clone(), step }));
        cx.frame.attach(Changes(all));
    }
}

/// Before a column is put in the frame: remembers it, if it replaces another.
pub fn note(cx: &mut Lowering, column: &Column, span: Span) {
    if cx.frame.columns.iter().any(|old| old.name == column.name && old.node != column.node) {
        add(cx, std::slice::from_ref(column), span, None);
    }
}

/// Remembers the columns that a feature step replaces.
pub fn note_features(cx: &mut Lowering, columns: &[Column]) {
    add(cx, columns, cx.span(), Some(cx.step()));
}

/// For a step that goes back to the model's input.
pub fn undo(cx: &mut Lowering) {
    let earlier = changes(&cx.frame).into_iter().filter(|change| !change.is_in_model(cx)).collect();
    cx.frame.attach(Changes(earlier));
}

/// Refuses a target that was taken for a feature, as `scale(numeric())` takes it before `target`.
pub fn require_plain_target(cx: &Lowering, target: &Column) -> Lowered {
    for change in changes(&cx.frame).iter().filter(|change| change.names.contains(&target.name)) {
        if let Some(step) = change.step {
            let message = format!("`{step}` is for features, but `{}` is the target", target.name);
            let help = format!("move `{step}` after `target`");
            return Err(Diagnostic::new(change.span, message, help).into());
        }
    }
    Ok(())
}

/// Refuses a model that reads a column which was replaced before the model started.
pub fn require_plain_inputs<'a>(cx: &Lowering, inputs: impl Iterator<Item = &'a str>) -> Lowered {
    let inputs: HashSet<&str> = inputs.collect();
    for change in changes(&cx.frame).iter().filter(|change| !change.is_in_model(cx)) {
        let Some(name) = change.names.iter().find(|name| inputs.contains(&***name)) else {
            continue;
        };
        let (start, place) = match cx.frame.model.target {
            Some(_) => ("`target`", "`target`"),
            None => ("the model starts", "table steps such as `sort`"),
        };
        let help = format!("move it after {place}, or give the result a new name");
        let message = format!(
            "this overwrites `{name}` before {start}, so the model would not do the same to new rows"
        );
        return Err(Diagnostic::new(change.span, message, help).into());
    }
    Ok(())
}
