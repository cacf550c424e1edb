//! Compares results with other libraries' figures, which the scripts in `peers/` recorded.
//!
//! `peers/common.py` describes a case. `ONLY=text` picks cases by their file and name.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::harness::{example_data, files, is_chosen, root, seeded_rows};

#[derive(Deserialize)]
struct Case {
    name: String,
    pipeline: String,
    keys: Vec<String>,
    rows: Vec<Map<String, Value>>,
    tolerance: f64,
    better: f64,
    seeds: Option<usize>,
}

impl Case {
    fn agrees(&self, ours: &Value, theirs: &Value, tolerance: f64, better: f64) -> bool {
        match (ours, theirs, ours.as_f64().zip(theirs.as_f64())) {
            (.., Some((ours, theirs))) => {
                (ours - theirs).abs() <= tolerance * theirs.abs().max(1.0)
                    || (ours - theirs) * better > 0.0
            }
            (Value::Array(ours), Value::Array(theirs), _) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| self.agrees(a, b, tolerance, better))
            }
            (Value::Object(ours), Value::Object(theirs), _) => theirs.iter().all(|(name, b)| {
                ours.get(name).is_some_and(|a| self.agrees(a, b, tolerance, better))
            }),
            _ => ours == theirs,
        }
    }

    fn differences(&self) -> Vec<String> {
        let run = |seed| seeded_rows(&example_data(), &self.pipeline, seed);
        let runs: Vec<Vec<Value>> = (0..self.seeds.unwrap_or(1)).map(run).collect();
        assert!(!self.rows.is_empty(), "{} expects nothing", self.name);
        let mut found = Vec::new();
        for (at, theirs) in self.rows.iter().enumerate() {
            let has_keys = |row: &&Value| {
                self.keys.iter().all(|key| self.agrees(&row[key], &theirs[key], 1e-12, 0.0))
            };
            let rows = runs.iter().map(|ours| match self.keys.is_empty() {
                true => ours.get(at),
                false => ours.iter().find(has_keys),
            });
            let row = rows.collect::<Option<Vec<_>>>().map(|rows| mean(&rows));
            let row = row.as_ref();
            let is_right = |row: &Value| {
                theirs.iter().all(|(name, value)| {
                    self.agrees(&row[name], value, self.tolerance, self.better)
                })
            };
            if !row.is_some_and(is_right) {
                found.push(format!(
                    "{}: got {}, expected {}",
                    self.name,
                    row.unwrap_or(&Value::Null),
                    Value::from(theirs.clone())
                ));
            }
        }
        found
    }
}

/// The first row, with each number replaced by its mean over all the rows.
fn mean(rows: &[&Value]) -> Value {
    let mut mean = rows[0].clone();
    for (name, value) in mean.as_object_mut().unwrap().iter_mut().filter(|_| rows.len() > 1) {
        if let Some(sum) = rows.iter().map(|row| row[name].as_f64()).sum::<Option<f64>>() {
            *value = (sum / rows.len() as f64).into();
        }
    }
    mean
}

#[test]
fn results_agree_with_the_peers() {
    let mut differences = Vec::new();
    for file in files(&root().join("tests/peers"), "json") {
        let cases: Vec<Case> = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let chosen =
            cases.iter().filter(|case| is_chosen(&format!("{} {}", file.display(), case.name)));
        differences.extend(chosen.flat_map(Case::differences));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
