//! The query that makes the table of scores.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListArray, StringViewArray, UInt32Array, new_null_array,
};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::{DataType, Float64Type};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::contests::Lead;
use crate::operator::{Folds, Keys, Query, QueryInput, Result, Sink, State, batch_of};
use crate::tables::axes::Axes;
use crate::{fail, values};

/// Each metric's score in each fold.
pub type Scores = Vec<Vec<f64>>;

/// How a variant fared in a search that has already run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tried {
    pub scores: Result<Scores>,
    /// It was dropped this many rounds before the last, so its scores are not the full ones.
    pub rounds_short: usize,
}

impl Default for Tried {
    fn default() -> Self {
        Self { scores: Ok(Vec::new()), rounds_short: 0 }
    }
}

/// Its states are, for each variant: each metric; with `per_fold`, the folds; and if it
/// `is_grouped`, the keys and then each metric by key.
#[derive(Serialize, Deserialize)]
pub struct Ranking {
    pub axes: Axes,
    pub metrics: usize,
    pub lead: Lead,
    pub per_fold: bool,
    pub is_grouped: bool,
    /// The types of the columns for the group and the fold.
    pub labels: Vec<DataType>,
    /// In place of states.
    pub tried: Vec<Tried>,
}

operator!(Ranking, "ranking", "rank the variants");

type InEveryFold = Vec<Result<State>>;
/// A key, and each metric's score for it in each fold that has one.
type Group = (Option<ArrayRef>, Vec<Vec<Option<f64>>>);

/// One row of the table, less what the variant gives.
#[derive(Default)]
struct Line {
    labels: Vec<ArrayRef>,
    /// Each metric's scores in the folds that the row is about.
    scores: Scores,
}

impl Query for Ranking {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let states: Vec<&[InEveryFold]> = input.states.chunks(self.each()).collect();
        let scored = states
            .iter()
            .map(|states| Tried { scores: scores(&states[..self.metrics]), rounds_short: 0 });
        let tried: Vec<Tried> = self.tried.iter().cloned().chain(scored).collect();
        let failed =
            |(at, tried): (usize, &Tried)| Some((at, tried.scores.as_ref().err()?.clone()));
        let failures: Vec<_> = tried.iter().enumerate().filter_map(failed).collect();
        self.axes.report(&failures, tried.len(), &input.task)?;

        let mut lines: Vec<(usize, Option<i64>, Line)> = Vec::new();
        for (variant, rank) in ranked(&tried, self.lead.higher_is_better).into_iter().zip(1..) {
            let own = match &tried[variant] {
                Tried { scores: Ok(scores), rounds_short: 0 } => {
                    self.lines(scores, states.get(variant))?
                }
                _ => vec![Line::default()],
            };
            let rank = tried[variant].scores.is_ok().then_some(rank);
            lines.extend(own.into_iter().map(|line| (variant, rank, line)));
        }

        let variants =
            UInt32Array::from_iter_values(lines.iter().map(|(variant, ..)| *variant as u32));
        let mut columns: Vec<ArrayRef> =
            self.axes.arrays().iter().map(|axis| take(axis, &variants, None)).try_collect()?;
        for (at, data_type) in self.labels.iter().enumerate() {
            let cell = |line: &Line| {
                line.labels.get(at).map_or(Ok(new_null_array(data_type, 1)), |l| cast(l, data_type))
            };
            let cells: Vec<ArrayRef> = lines.iter().map(|(.., line)| cell(line)).try_collect()?;
            columns.push(concat(&cells.iter().map(AsRef::as_ref).collect_vec())?);
        }
        let figures: &[fn(&[f64]) -> f64] =
            if self.per_fold { &[mean] } else { &[mean, deviation] };
        for (metric, figure) in (0..self.metrics).cartesian_product(figures) {
            let cell = |line: &Line| {
                line.scores.get(metric).filter(|folds| !folds.is_empty()).map(|folds| figure(folds))
            };
            columns
                .push(Arc::new(Float64Array::from_iter(lines.iter().map(|(.., line)| cell(line)))));
        }
        columns.push(Arc::new(Int64Array::from_iter(lines.iter().map(|(_, rank, _)| *rank))));
        let errors = lines
            .iter()
            .map(|(variant, ..)| tried[*variant].scores.as_ref().err().map(ToString::to_string));
        columns
            .extend([Arc::new(StringViewArray::from_iter(errors)) as ArrayRef, Arc::new(variants)]);
        columns.extend(self.details(&tried, &lines.iter().map(|line| line.0).collect_vec()));
        out.push(batch_of(columns, lines.len())?)
    }
}

impl Ranking {
    /// How many states each variant has.
    pub fn each(&self) -> usize {
        self.metrics
            + usize::from(self.per_fold)
            + usize::from(self.is_grouped) * (1 + self.metrics)
    }

    /// The columns that only a report reads, given each row's variant: see [`super::exhibits`].
    fn details(&self, tried: &[Tried], variants: &[usize]) -> Vec<ArrayRef> {
        let short = variants.iter().map(|variant| tried[*variant].rounds_short as u32);
        let mut columns: Vec<ArrayRef> = vec![Arc::new(UInt32Array::from_iter_values(short))];
        for metric in 0..self.metrics {
            let folds = |row: usize| {
                let is_first = row == 0 || variants[row - 1] != variants[row];
                let scores = tried[variants[row]].scores.as_ref().ok().filter(|_| is_first)?;
                Some(scores.get(metric)?.iter().copied().map(Some))
            };
            let rows = (0..variants.len()).map(folds);
            columns.push(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(rows)));
        }
        columns
    }

    /// A variant's rows: one, or one for each group and fold that is asked for.
    fn lines(&self, overall: &Scores, states: Option<&&[InEveryFold]>) -> Result<Vec<Line>> {
        let more = states.map_or(&[][..], |states| &states[self.metrics..]);
        let (folds, grouped) = more.split_at(usize::from(self.per_fold));
        let mut groups: Vec<Group> = Vec::new();
        if let [keys, metrics @ ..] = grouped {
            let keys = keys[0].clone()?;
            for key in 0..keys.array().len() {
                // A metric may be undefined for one group's rows in one fold.
                let score =
                    |fold: &Result<State>| first(&Keys::state_of(fold.as_ref().ok()?, key)?).ok();
                let scores = metrics.iter().map(|folds| folds.iter().map(score).collect());
                groups.push((Some(values::values(&keys)[0].slice(key, 1)), scores.collect()));
            }
        } else {
            groups.push((
                None,
                overall.iter().map(|folds| folds.iter().copied().map(Some).collect()).collect(),
            ));
        }
        let mut rows = vec![(None, 0..overall[0].len())];
        if let [folds] = folds {
            let state = folds[0].clone()?;
            let (folds, names) = (Folds::from_state(&state)?, state.field("names")?);
            let part = |at: usize| folds.0.get(at).map_or(0, |fold| fold.holds.start as usize);
            rows =
                (0..folds.count()).map(|at| (Some(names.slice(part(at), 1)), at..at + 1)).collect();
        }
        let lines =
            groups.iter().cartesian_product(&rows).map(|((key, scores), (fold, range))| Line {
                labels: key.iter().chain(fold).cloned().collect(),
                scores: scores
                    .iter()
                    .map(|folds| folds[range.clone()].iter().flatten().copied().collect())
                    .collect(),
            });
        Ok(lines.collect())
    }
}

/// The variants' indices, best first. A tie goes to the earlier, and those that failed come last.
pub fn ranked(tried: &[Tried], higher_is_better: bool) -> Vec<usize> {
    let sign = if higher_is_better { -1.0 } else { 1.0 };
    let standing = |tried: &Tried| match &tried.scores {
        Ok(scores) => (tried.rounds_short, sign * mean(&scores[0]) + 0.0),
        Err(_) => (usize::MAX, 0.0),
    };
    let standings = tried.iter().map(standing).enumerate();
    standings
        .sorted_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
        .map(|(at, _)| at)
        .collect()
}

pub fn scores(metrics: &[InEveryFold]) -> Result<Scores> {
    metrics.iter().map(|folds| folds.iter().map(|fold| first(&fold.clone()?)).collect()).collect()
}

/// The score in a metric's state.
pub fn first(state: &State) -> Result<f64> {
    match state.values::<f64>()?[0] {
        score if score.is_finite() => Ok(score),
        score => fail!(
            "the score is {score}: no row was predicted, or the model's numbers grew too large"
        ),
    }
}

fn mean(scores: &[f64]) -> f64 {
    scores.iter().sum::<f64>() / scores.len() as f64
}

fn deviation(scores: &[f64]) -> f64 {
    let centre = mean(scores);
    mean(&scores.iter().map(|score| (score - centre).powi(2)).collect_vec()).sqrt()
}
