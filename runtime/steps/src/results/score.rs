//! `score`: a row for each variant, best first.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Score, Variants};
use sheaf_compiler::value::Value;
use sheaf_compiler::{Diagnostic, Lowered, Lowering, Operator, Param, Step, Type, types};

use crate::fail;
use crate::metrics::METRICS;
use crate::operator::{Query, QueryInput, Result, Sink, State, batch_of};
use crate::tables::axes::Axes;

pub const STEP: Step = Step {
    collect: Some(collect),
    ..Step::new(
        "score",
        "Gives a row for each variant, best first, with each metric's mean and deviation over the folds.",
        &[Param::required(
            "metric",
            Type::Names,
            "one or more, such as `accuracy`; the first ranks",
        )],
        lower,
    )
};

fn lower(cx: &mut Lowering) -> Lowered {
    let fitted = super::fitted(cx)?;
    for value in cx.arg::<Vec<Value>>("metric")? {
        let name = value.text().unwrap_or_default();
        let Some(metric) = METRICS.iter().find(|metric| metric.name == name) else {
            let known = METRICS.iter().map(|metric| metric.name);
            return Err(Diagnostic::unknown(value.span, "metric", name, known).into());
        };
        if cx.frame.model.scores.iter().all(|score| score.name != name) {
            let (state, higher_is_better) = ((metric.lower)(cx, &fitted)?, metric.higher_is_better);
            cx.frame.model.scores.push(Score { name: metric.name, state, higher_is_better });
        }
    }
    Ok(())
}

fn collect(cx: &mut Lowering, variants: &Variants) -> Lowered {
    let scores = || variants.all.iter().map(|variant| &variant.frame.model.scores);
    let names = |scores: &Vec<Score>| scores.iter().map(|score| score.name).collect::<Vec<_>>();
    let first = cx.frame.model.scores.clone();
    if first.is_empty() || !scores().map(names).all_equal() {
        let help = "list them instead of sweeping them: `score(accuracy, f1)`";
        return Err(cx.error_at("metric", "every variant needs the same metrics", help));
    }
    let mut fields = Vec::new();
    for name in names(&first) {
        fields.extend(
            [name.to_string(), format!("{name}_std")].map(|name| (name, DataType::Float64)),
        );
    }
    fields.extend([("rank".into(), DataType::Int64), ("error".into(), types::TEXT)]);
    let axes = Axes::of(variants);
    let leading = axes.fields(&fields.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>());

    let op = Ranking { axes, metrics: first.len(), higher_is_better: first[0].higher_is_better };
    let states: Vec<_> = scores().flatten().map(|score| score.state).collect();
    let query = cx.query(op, &[], &states);
    cx.set_size(query, variants.all.len() as f64);
    let fields = leading.into_iter().chain(fields).enumerate();
    let columns =
        fields.map(|(at, (name, data_type))| cx.field(query, at, &name, data_type)).collect();
    cx.enter(query, columns);
    cx.frame.model.learned_early = None;
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Ranking {
    axes: Axes,
    metrics: usize,
    higher_is_better: bool,
}

impl Operator for Ranking {
    const NAME: &'static str = "ranking";

    fn label(&self) -> String {
        "rank the variants".into()
    }
}

impl Query for Ranking {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let summaries =
            |metrics: &[Vec<Result<State>>]| metrics.iter().map(|f| summary(f)).collect();
        let rows: Vec<Result<Vec<[f64; 2]>>> =
            input.states.chunks(self.metrics).map(summaries).collect();
        let failed = |(at, row): (usize, &Result<_>)| Some((at, row.as_ref().err()?.clone()));
        let failures: Vec<_> = rows.iter().enumerate().filter_map(failed).collect();
        self.axes.report(&failures, rows.len(), &input.task)?;

        let sign = if self.higher_is_better { -1.0 } else { 1.0 };
        let loss =
            |at: &usize| rows[*at].as_ref().map_or(f64::INFINITY, |row| sign * row[0][0] + 0.0);
        let order: Vec<usize> =
            (0..rows.len()).sorted_by(|a, b| loss(a).total_cmp(&loss(b))).collect();
        let ranked = || order.iter().map(|at| rows[*at].as_ref());

        let indices = UInt32Array::from_iter_values(order.iter().map(|at| *at as u32));
        let axes = self.axes.arrays();
        let mut columns: Vec<ArrayRef> =
            axes.iter().map(|axis| take(axis, &indices, None)).try_collect()?;
        for (metric, part) in (0..self.metrics).cartesian_product(0..2) {
            let cells = ranked().map(|row| row.ok().map(|row| row[metric][part]));
            columns.push(Arc::new(Float64Array::from_iter(cells)));
        }
        let ranks = ranked().zip(1..).map(|(row, rank)| row.is_ok().then_some(rank));
        columns.push(Arc::new(Int64Array::from_iter(ranks)));
        let errors = ranked().map(|row| row.err().map(ToString::to_string));
        columns.push(Arc::new(StringViewArray::from_iter(errors)));
        out.push(batch_of(columns, rows.len())?)
    }
}

/// The mean over the folds, and their standard deviation.
fn summary(folds: &[Result<State>]) -> Result<[f64; 2]> {
    let scores: Vec<f64> =
        folds.iter().map(|fold| Ok(fold.clone()?.values()?[0])).collect::<Result<_>>()?;
    let mean = scores.iter().sum::<f64>() / scores.len() as f64;
    if !mean.is_finite() {
        fail!("the score is {mean}: the model's numbers grew too large; try `scale`");
    }
    let variance =
        scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / scores.len() as f64;
    Ok([mean, variance.sqrt()])
}
