//! Steps that turn a model back into a table.

pub mod fit;
pub mod inspect;
pub mod predictions;
pub mod score;
mod threshold;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use sheaf_compiler::lower::{Fitted, Target};
use sheaf_compiler::{Lowered, Lowering};

use self::score::{ranking, trials};
use crate::Registry;
use crate::operator::{Result, Runner};

pub fn register(r: &mut Registry) {
    r.add(threshold::STEP, &[Runner::map::<threshold::Cut>()]);
    r.add(score::STEP, &[Runner::query::<ranking::Ranking>(), Runner::query::<trials::Round>()]);
    r.add(
        predictions::STEP,
        &[Runner::query::<predictions::Reorder>(), Runner::map::<predictions::Label>()],
    );
    r.add(fit::BEST, &[]);
    r.add(fit::FIT, &[]);
    r.add(
        inspect::STEP,
        &[Runner::derive::<inspect::Tabulate>(), Runner::query::<inspect::Unpack>()],
    );
}

pub fn fitted(cx: &Lowering) -> Lowered<Fitted> {
    cx.frame.model.fitted.clone().ok_or_else(|| {
        cx.error(
            format!("`{}` needs a model", cx.step()),
            "put one before it, such as `svm` or `ridge`",
        )
    })
}

/// The target, if the model predicts it: a clustering does not.
pub fn predicted_target(cx: &Lowering, fitted: &Fitted) -> Option<Target> {
    cx.frame.model.target.clone().filter(|_| fitted.distances.is_none())
}

/// Refuses to judge a supervised model on the rows that it was trained on.
pub fn require_held_out(cx: &Lowering) -> Lowered {
    let model = &cx.frame.model;
    if model.is_foreign || model.split.as_ref().is_some_and(|split| split.holds_out) {
        return Ok(());
    }
    let message = format!("`{}` has no held-out rows", cx.step());
    Err(cx.error(message, "put `folds(5)` or `holdout(0.2)` after `target`"))
}

/// One entry of each row's dense vector.
pub fn entries(vectors: &ArrayRef, entry: usize) -> Result<ArrayRef> {
    let vectors = vectors.as_list::<i32>();
    let place =
        |row: usize| vectors.is_valid(row).then(|| vectors.offsets()[row] as u32 + entry as u32);
    let places = UInt32Array::from_iter((0..vectors.len()).map(place));
    Ok(arrow::compute::take(vectors.values(), &places, None)?)
}
