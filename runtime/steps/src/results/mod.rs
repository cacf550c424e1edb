//! Steps that turn a model back into a table.

pub mod predictions;
pub mod score;

use sheaf_compiler::lower::Fitted;
use sheaf_compiler::{Lowered, Lowering};

fn fitted(cx: &Lowering) -> Lowered<Fitted> {
    cx.frame.model.fitted.clone().ok_or_else(|| {
        cx.error(
            format!("`{}` needs a model", cx.step()),
            "put one before it, such as `svm` or `ridge`",
        )
    })
}

/// Refuses to judge a supervised model on the rows that it was trained on.
pub fn require_held_out(cx: &Lowering) -> Lowered {
    if cx.frame.model.split.as_ref().is_some_and(|split| split.holds_out) {
        return Ok(());
    }
    let message = format!("`{}` has no held-out rows", cx.step());
    Err(cx.error(message, "put `folds(5)` or `holdout(0.2)` after `target`"))
}
