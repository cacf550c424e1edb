//! What a table of scores offers to the report of a run.

use arrow::datatypes::DataType;
use sheaf_compiler::lower::{Column, Frame, Score, Task, Upstream, Variant, Variants};
use sheaf_compiler::plan::Exhibit;
use sheaf_compiler::{Lowered, Lowering};

use crate::results::{fit, fitted, inspect, predicted_target, predictions};

/// The frame is the table of scores: its `axes` first, and `rank` and `error` last. After those the
/// query has the variants' `index`, their rounds short, and each metric's folds.
pub fn offer_scores(cx: &mut Lowering, axes: usize, index: &Column, metrics: &[Score]) {
    let (query, shown) = (cx.frame.rows, cx.frame.columns.clone());
    let [.., rank, error] = &shown[..] else { return };
    let short = cx.field(query, shown.len() + 1, "rounds short", DataType::UInt32);
    let mut columns = vec![index.clone(), rank.clone(), short, error.clone()];
    for (at, metric) in (shown.len() + 2..).zip(metrics) {
        columns.push(cx.field(query, at, metric.name, DataType::new_list(DataType::Float64, true)));
    }
    columns.extend_from_slice(&shown[..axes]);
    cx.exhibit(cx.span().into(), Exhibit::Scores, &columns);
}

pub fn offer_winner(cx: &mut Lowering, upstream: &Upstream, variants: &Variants) {
    let Some(winner) = cx.exhibited_winner().and_then(|at| variants.all.get(at)) else { return };
    let scores = cx.frame.clone();
    // Not every model has both, and the report shows what there is.
    offer_predictions(cx, winner).ok();
    offer_features(cx, upstream, winner).ok();
    cx.frame = scores;
}

fn offer_predictions(cx: &mut Lowering, winner: &Variant) -> Lowered {
    cx.frame = Frame::clone(&winner.frame);
    let fitted = fitted(cx)?;
    let prediction = predictions::labelled(cx, &fitted);
    let (exhibit, mut columns) = match predicted_target(cx, &fitted) {
        Some(target) => {
            let is_class = target.task == Task::Classification;
            (if is_class { Exhibit::Classes } else { Exhibit::Values }, vec![target.column])
        }
        None => (Exhibit::Clusters, Vec::new()),
    };
    columns.push(prediction);
    if let Some(split) = cx.frame.model.split.clone() {
        predictions::held_out_rows(cx, split, columns.clone(), None)?;
        columns = cx.frame.columns[..columns.len()].to_vec();
    }
    cx.exhibit(cx.span().into(), exhibit, &columns);
    Ok(())
}

fn offer_features(cx: &mut Lowering, upstream: &Upstream, winner: &Variant) -> Lowered {
    fit::refit(cx, upstream, &winner.assignment)?;
    (inspect::STEP.lower)(cx)?;
    cx.exhibit(cx.span().into(), Exhibit::Features, &cx.frame.columns.clone());
    Ok(())
}
