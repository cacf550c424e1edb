//! A winner's predictions, cut down to what a chart shows, however many rows there are.

use std::cmp::Reverse;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use itertools::Itertools;
use serde::Serialize;
use sheaf_compiler::plan::Exhibit;
use sheaf_runtime::Result;

use super::texts;

/// Rarer classes than these share one last row and column.
const MOST_CLASSES: usize = 24;
const MOST_POINTS: usize = 2_000;
const BINS: usize = 31;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Predictions {
    Confusion {
        target: String,
        classes: Vec<String>,
        /// The classes that are not named.
        others: usize,
        /// A row for each true class, and a column for each predicted one.
        counts: Vec<Vec<usize>>,
        right: usize,
    },
    Residuals {
        target: String,
        rows: usize,
        /// Evenly spaced rows: the prediction, and the true value less that.
        points: Vec<(f32, f32)>,
        /// All rows' residuals, in equal bins from `-reach` to `reach`.
        bins: Vec<usize>,
        reach: f64,
        mean: f64,
    },
    Clusters {
        sizes: Vec<(String, usize)>,
    },
}

pub fn summarize<'a>(
    table: impl Fn(Exhibit) -> Option<&'a RecordBatch>,
) -> Result<Option<Predictions>> {
    let summary = (table(Exhibit::Classes).map(confusion))
        .or_else(|| table(Exhibit::Values).map(residuals))
        .or_else(|| table(Exhibit::Clusters).map(clusters));
    summary.transpose()
}

/// Numbers by their size, and other labels by their spelling.
fn in_order(a: &str, b: &str) -> std::cmp::Ordering {
    let number = |text: &str| text.parse().unwrap_or(f64::INFINITY);
    number(a).total_cmp(&number(b)).then_with(|| a.cmp(b))
}

fn confusion(table: &RecordBatch) -> Result<Predictions> {
    let rows = texts(table.column(0))?.zip(texts(table.column(1))?);
    let pairs = rows.filter_map(|(actual, predicted)| actual.zip(predicted)).counts();
    let met = pairs.iter().flat_map(|((actual, predicted), n)| [(actual, *n), (predicted, 0)]);
    let sizes = met.into_grouping_map().sum();
    let commonest = sizes.iter().sorted_by_key(|(class, size)| (Reverse(**size), **class));
    let named = commonest.take(MOST_CLASSES).map(|(class, _)| String::clone(class));
    let classes = named.sorted_by(|a, b| in_order(a, b)).collect_vec();

    let side = sizes.len().min(MOST_CLASSES + 1);
    let place = |class: &String| classes.iter().position(|c| c == class).unwrap_or(MOST_CLASSES);
    let (mut counts, mut right) = (vec![vec![0; side]; side], 0);
    for ((actual, predicted), count) in &pairs {
        counts[place(actual)][place(predicted)] += count;
        right += if actual == predicted { *count } else { 0 };
    }
    let (target, others) = (table.schema().field(0).name().clone(), sizes.len() - classes.len());
    Ok(Predictions::Confusion { target, classes, others, counts, right })
}

fn residuals(table: &RecordBatch) -> Result<Predictions> {
    let floats = |column: &ArrayRef| {
        cast(column, &DataType::Float64).map(|floats| floats.as_primitive::<Float64Type>().clone())
    };
    let (actual, predicted) = (floats(table.column(0))?, floats(table.column(1))?);
    let pairs = actual.iter().zip(&predicted).filter_map(|(a, p)| Some((p?, a? - p?)));
    let pairs = pairs.filter(|(_, residual)| residual.is_finite()).collect_vec();
    let reach = pairs.iter().map(|(_, residual)| residual.abs()).fold(0.0, f64::max);
    let mut bins = vec![0; BINS];
    for (_, residual) in &pairs {
        let share = if reach > 0.0 { (residual / reach + 1.0) / 2.0 } else { 0.5 };
        bins[((share * BINS as f64) as usize).min(BINS - 1)] += 1;
    }
    let sample = pairs.iter().step_by(pairs.len().div_ceil(MOST_POINTS).max(1));
    Ok(Predictions::Residuals {
        target: table.schema().field(0).name().clone(),
        rows: pairs.len(),
        points: sample.map(|(predicted, residual)| (*predicted as f32, *residual as f32)).collect(),
        bins,
        reach,
        mean: pairs.iter().map(|(_, residual)| residual).sum::<f64>() / pairs.len().max(1) as f64,
    })
}

fn clusters(table: &RecordBatch) -> Result<Predictions> {
    let sizes = texts(table.column(0))?.flatten().counts().into_iter();
    Ok(Predictions::Clusters { sizes: sizes.sorted_by(|a, b| in_order(&a.0, &b.0)).collect() })
}
