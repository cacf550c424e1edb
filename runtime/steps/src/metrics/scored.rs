//! What the metrics of a supervised model have in common.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{filter, is_not_null};
use sheaf_compiler::lower::{Fitted, Target, Task};
use sheaf_compiler::{Lowered, Lowering};

use crate::operator::{Block, Result, State};
use crate::{fail, load, model, results, values};

pub const NO_PREDICTIONS: &str = "no held-out row of a fold has a prediction";

/// The target, for a metric that judges held-out rows of one task.
pub fn target(cx: &mut Lowering, fitted: &Fitted, task: Task, metric: &str) -> Lowered<Target> {
    if fitted.distances.is_some() {
        let message = format!(
            "`{metric}` judges predictions of a target, and `{}` makes clusters",
            fitted.step
        );
        return Err(cx.error_at("metric", message, "use `inertia` or `silhouette`"));
    }
    let target = cx.target_for(task, metric)?;
    results::require_held_out(cx)?;
    Ok(target)
}

/// The rows that have a prediction, which is the second input. A `by:` group that was too small to
/// fit has none.
pub fn predicted(block: &Block) -> Result<Block> {
    if block.array(1).null_count() == 0 {
        return Ok(block.clone());
    }
    let mask = is_not_null(block.array(1))?;
    block.with_arrays(mask.true_count(), |array| Ok(filter(array, &mask)?))
}

/// The numbers of a column of dense vectors, row after row.
pub fn flat(vectors: &ArrayRef) -> &[f64] {
    let list = vectors.as_list::<i32>();
    let offsets = list.value_offsets();
    &load::floats(list.values())[offsets[0] as usize..offsets[list.len()] as usize]
}

/// The place-by-place sum of states that are plain arrays.
pub fn add_up(partials: &[State]) -> Result<ArrayRef> {
    let mut totals: Vec<f64> = Vec::new();
    for partial in partials {
        let partial = partial.values::<f64>()?;
        totals.resize(partial.len().max(totals.len()), 0.0);
        totals.iter_mut().zip(partial).for_each(|(total, more)| *total += more);
    }
    Ok(load::float_column(totals))
}

/// The class that a two-class metric is about: the one that was named, or the second of two.
pub fn positive(named: Option<&str>, classes: &State) -> Result<Option<usize>> {
    match (named, classes.array().len()) {
        (Some(name), _) => model::class_named(&values::values(classes)[0], name).map(Some),
        (None, 2) => Ok(Some(1)),
        (None, _) => Ok(None),
    }
}

/// A total over some rows as the state of their mean, changed by `finish`.
pub fn mean(total: f64, rows: f64, finish: fn(f64) -> f64) -> Result<ArrayRef> {
    if rows == 0.0 {
        fail!("{NO_PREDICTIONS}");
    }
    Ok(load::float_column(vec![finish(total / rows)]))
}
