//! Trees, forests and boosting on tables that are made here.

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{folder_with_lines, rows, sheaf};

const MODELS: [&str; 3] =
    ["tree(max_depth: 8)", "forest(n_estimators: 8)", "boost(n_estimators: 30)"];

fn accuracy(folder: &TempDir, pipeline: &str) -> f64 {
    rows(folder.path(), &format!("{pipeline} | score(accuracy)"))[0]["accuracy"].as_f64().unwrap()
}

#[test]
fn fifty_thousand_categories_stay_sparse() {
    // Ten common names are the only ones with a positive label.
    let line = |row: usize| match row % 6 {
        0 => format!("common{},yes", row / 6 % 10),
        _ => format!("rare{row},no"),
    };
    let folder = folder_with_lines("t.csv", "name,y", (0..60_000).map(line));
    for model in [
        "one_hot(name) | tree",
        "one_hot(name) | forest(n_estimators: 2, max_features: 0.3, max_depth: 200)",
        "one_hot(name) | boost(n_estimators: 30)",
        "boost(n_estimators: 30)",
    ] {
        let pipeline = format!("read('t.csv') | target(y) | holdout(0.1) | {model}");
        assert_eq!(accuracy(&folder, &pipeline), 1.0, "{model}");
    }
}

#[test]
fn there_may_be_more_features_than_rows() {
    let line = |row: usize| {
        let value = |at: usize| if at.is_multiple_of(4) { row % 2 * 9 } else { row * at % 7 };
        let x: Vec<usize> = (0..400).map(value).collect();
        format!(r#"{{"y": {}, "x": {x:?}}}"#, row % 2 == 1)
    };
    let folder = folder_with_lines("t.jsonl", "", (0..120).map(line));
    for model in MODELS {
        let pipeline = format!("read('t.jsonl') | target(y) | folds(3) | {model}");
        assert_eq!(accuracy(&folder, &pipeline), 1.0, "{model}");
    }
}

#[test]
fn vectors_of_another_length_are_refused_by_name() {
    let line = |row: usize| {
        format!(r#"{{"y": {row}.5, "k": {}, "x": {:?}}}"#, row % 3, vec![row; 2 + row % 3 / 2])
    };
    let folder = folder_with_lines("t.jsonl", "", (0..30).map(line));
    let pipeline = "read('t.jsonl') | target(y) | folds(by: k) | tree | score(rmse)";
    let ran = sheaf(folder.path(), &["run", "-"], pipeline);
    assert!(ran.status != 0 && (ran.out + &ran.err).contains("`x` has vectors of"));
}

#[test]
fn held_out_rows_do_not_reach_the_bins_or_the_categories() {
    // Of the rows that fold 0 holds out, all but the first 50 change.
    let predictions = |shift: usize, model: &str| -> Vec<Value> {
        let line = |row: usize| {
            let x = row * 37 % 1009 + if row.is_multiple_of(2) && row >= 100 { shift } else { 0 };
            format!("{},{x},c{},{}.5", row % 2, x / 90, x % 300)
        };
        let folder = folder_with_lines("t.csv", "k,x,c,y", (0..2000).map(line));
        let encode = if model.starts_with("boost") { "" } else { "one_hot(c) |" };
        let start = "read('t.csv') | target(y) | folds(by: k)";
        let all = rows(folder.path(), &format!("{start} | {encode} {model} | predictions"));
        all[..100].iter().step_by(2).map(|row| row["prediction"].clone()).collect()
    };
    for model in MODELS {
        let before = predictions(0, model);
        assert!(before[0] != before[7] && before == predictions(5000, model), "{model}");
    }
}

#[test]
fn each_key_and_each_weight_has_its_effect() {
    // The label follows `x` under one key and opposes it under the other, whose rows weigh nothing.
    let line = |row: usize| format!("{},{},{}", row % 2, row % 7, (row % 7 > 3) == (row % 2 == 1));
    let folder = folder_with_lines("t.csv", "key,x,y", (0..700).map(line));
    for model in MODELS {
        let by_key = model.replace(')', ", by: key)");
        let pipeline = format!("read('t.csv') | target(y) | folds(2) | {by_key}");
        assert_eq!(accuracy(&folder, &pipeline), 1.0, "{model}");
        let weighed = format!("read('t.csv') | target(y, weight: key) | folds(2) | {model}");
        for row in rows(folder.path(), &format!("{weighed} | predictions")) {
            assert_eq!(row["prediction"], row["x"].as_i64().unwrap() > 3, "{model}");
        }
    }
}
