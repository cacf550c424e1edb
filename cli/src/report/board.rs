//! One table of scores, column by column, with a row for each variant and the best first.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt32Type};
use itertools::Itertools;
use serde::Serialize;
use sheaf_compiler::plan::{Paths, Standing, SweepId};
use sheaf_compiler::{Plan, Source};
use sheaf_runtime::Result;
use sheaf_steps::METRICS;

use super::features::Features;
use super::predictions::Predictions;
use super::texts;

#[derive(Serialize)]
pub struct Board {
    pub id: SweepId,
    /// Its statement's name, and the line of its `score`.
    name: Option<String>,
    line: usize,
    variants: Vec<u32>,
    ranks: Vec<Option<i64>>,
    /// A search dropped it this many rounds before the last.
    rounds_short: Vec<u32>,
    errors: Vec<Option<String>>,
    metrics: Vec<Metric>,
    axes: Vec<Axis>,
    /// The row that `best` took, or else the first.
    winner: usize,
    paths: Paths,
    pub predictions: Option<Predictions>,
    pub features: Option<Features>,
}

#[derive(Serialize)]
struct Metric {
    name: String,
    higher_is_better: bool,
    means: Vec<Option<f64>>,
    /// They are only drawn, and half the digits make half the file.
    folds: Vec<Vec<f32>>,
}

#[derive(Serialize)]
struct Axis {
    name: String,
    /// None where a variant never read it.
    labels: Vec<Option<String>>,
    /// Only for an axis of numbers.
    numbers: Option<Vec<Option<f64>>>,
}

impl Board {
    /// The tables are [`sheaf_compiler::plan::Exhibit`]'s `Scores` and `Choice`.
    pub fn read(id: SweepId, scores: &RecordBatch, choice: Option<&RecordBatch>) -> Result<Self> {
        const FIXED: usize = 4;
        let numbers = |table: &RecordBatch| table.column(0).as_primitive::<UInt32Type>().clone();
        let all = numbers(scores);
        let is_first = |row: usize| Some(row == 0 || all.value(row - 1) != all.value(row));
        let firsts: BooleanArray = (0..all.len()).map(is_first).collect();
        let table = filter_record_batch(scores, &firsts)?;

        let (mut metrics, mut axes) = (Vec::new(), Vec::new());
        for (field, column) in table.schema().fields().iter().zip(table.columns()).skip(FIXED) {
            match column.data_type() {
                DataType::List(_) => metrics.push(Metric::read(field.name(), column)),
                _ => axes.push(Axis::read(field.name(), column)?),
            }
        }
        let variants = numbers(&table).values().to_vec();
        let chosen = choice.and_then(|choice| numbers(choice).iter().next()?);
        Ok(Self {
            id,
            name: None,
            line: 0,
            winner: variants.iter().position(|variant| Some(*variant) == chosen).unwrap_or(0),
            variants,
            ranks: table.column(1).as_primitive::<Int64Type>().iter().collect(),
            rounds_short: table.column(2).as_primitive::<UInt32Type>().values().to_vec(),
            errors: texts(table.column(3))?.collect(),
            metrics,
            axes,
            paths: Paths::default(),
            predictions: None,
            features: None,
        })
    }

    pub fn place_in(&mut self, plan: &Plan, sources: &[Source]) {
        let sweep = plan.sweeps.iter().find(|sweep| sweep.id == self.id);
        self.name = sweep.and_then(|sweep| sweep.name.clone());
        self.line = sources[self.id.file].text[..self.id.offset].matches('\n').count() + 1;
        self.paths = plan.paths(self.id);
    }

    /// None if the winner has no score.
    pub fn standing(&self) -> Option<Standing> {
        let metric = self.metrics.first()?;
        let value = |axis: &Axis| Some((axis.name.clone(), axis.labels[self.winner].clone()?));
        let failure =
            |(variant, error): (&u32, &Option<String>)| Some((*variant as usize, error.clone()?));
        Some(Standing {
            sweep: self.id,
            winner: *self.variants.get(self.winner)? as usize,
            values: self.axes.iter().filter_map(value).collect(),
            metric: metric.name.clone(),
            score: metric.means[self.winner]?,
            failures: self.variants.iter().zip(&self.errors).filter_map(failure).collect(),
        })
    }
}

impl Metric {
    fn read(name: &str, column: &ArrayRef) -> Self {
        let scores = |folds: ArrayRef| folds.as_primitive::<Float64Type>().values().to_vec();
        let rows = column.as_list::<i32>().iter().map(|row| row.map(scores).unwrap_or_default());
        let rows = rows.collect_vec();
        let mean = |folds: &Vec<f64>| {
            (!folds.is_empty()).then(|| folds.iter().sum::<f64>() / folds.len() as f64)
        };
        Self {
            name: name.into(),
            higher_is_better: METRICS.iter().any(|m| m.name == name && m.higher_is_better),
            means: rows.iter().map(mean).collect(),
            folds: rows.iter().map(|folds| folds.iter().map(|x| *x as f32).collect()).collect(),
        }
    }
}

impl Axis {
    fn read(name: &str, column: &ArrayRef) -> Result<Self> {
        let numbers = column.data_type().is_numeric().then(|| cast(column, &DataType::Float64));
        let listed = |numbers: ArrayRef| numbers.as_primitive::<Float64Type>().iter().collect();
        let (labels, numbers) = (texts(column)?.collect(), numbers.transpose()?.map(listed));
        Ok(Self { name: name.into(), labels, numbers })
    }
}
