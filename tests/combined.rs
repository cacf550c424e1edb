//! Where two steps of a model meet.

use tempfile::TempDir;

use crate::harness::{folder_with_lines, rows, sheaf};

fn folder() -> TempDir {
    let line = |i: usize| format!("{},{},{}.5", i * 7 % 11, 10 + i % 3, i * 5 % 13 + i % 3 * 4);
    folder_with_lines("t.csv", "x,shop,y", (0..60).map(line))
}

#[test]
fn scaling_or_encoding_a_key_keeps_its_groups() {
    let folder = folder();
    let run = |steps: &str, model: &str| {
        rows(folder.path(), &format!("read('t.csv') | target(y) | {steps} | {model}"))
    };
    for step in
        ["scale(shop)", "normalize(shop)", "one_hot(shop)", "target_encode(shop) | scale(shop)"]
    {
        let model = "ridge(by: shop) | score(rmse)";
        assert_eq!(run(&format!("folds(3) | {step}"), model), run("folds(3)", model), "{step}");
        let model = "ridge(by: shop) | fit | inspect";
        assert_eq!(run(step, model), run("keep(shop)", model), "{step}");
    }
    let binned =
        run("bin(shop, n_bins: 2, strategy: 'uniform')", "ridge(by: shop) | fit | inspect");
    assert_eq!(binned.len(), 2);
}

#[test]
fn score_follows_predicted_rows_or_says_why_not() {
    let folder = folder();
    let pipeline = |steps: &str| {
        format!("t = read('t.csv')\nm = t | target(y) | ridge | fit\nt | predict(m) | {steps}")
    };
    let figure = |steps: &str| rows(folder.path(), &pipeline(steps))[0]["mae"].as_f64().unwrap();
    let by_hand = figure("sample(0.5) | aggregate(mae: avg(abs(y - prediction)))");
    assert!((figure("sample(0.5) | score(mae)") - by_hand).abs() < 1e-12);
    for (step, error) in [
        ("derive(prediction: 0.0) | sort(x)", "`prediction` has changed"),
        ("union(t)", "no longer the rows that `predict` gave"),
    ] {
        let ran = sheaf(folder.path(), &["run", "-"], &pipeline(&format!("{step} | score(mae)")));
        assert!(ran.err.contains(error), "{}", ran.err);
    }
}

#[test]
fn what_is_overwritten_for_training_is_overwritten_for_scoring() {
    let folder = folder();
    let run = |steps: String| {
        let tables = "t = read('t.csv')\nxs = t | derive(x: x * 9)\nys = t | derive(y: ln(y))";
        sheaf(folder.path(), &["run", "-"], &format!("{tables}\n{steps}"))
    };
    let held_out =
        |a: &str, b: &str| run(format!("{a} | target(y) | holdout({b}) | ridge | score(r2)"));
    assert!(held_out("xs", "t").err.contains("overwrites `x`, but not in the held-out table"));
    assert!(held_out("ys", "t").err.contains("overwrites `y`, but not in the held-out table"));
    held_out("xs", "xs").ok();

    run("ys | target(y) | ridge | fit | save('m.model')".into()).ok();
    let scored = |table: &str| run(format!("{table} | predict('m.model') | score(r2)"));
    assert!(scored("t").err.contains("`y` was overwritten before the model learned it"));
    scored("ys").ok();
}

fn error(folder: &TempDir, pipeline: &str) -> String {
    sheaf(folder.path(), &["run", "-"], &format!("t = read('t.csv')\n{pipeline}")).err
}

#[test]
fn one_column_does_not_stand_in_for_two_that_differ_in_case() {
    let folder = folder();
    for name in ["X", "Y"] {
        let start = format!("t | derive({name}: x * x) | target(y)");
        let predicted = error(&folder, &format!("t | predict({start} | ridge | fit)"));
        assert!(predicted.contains(&format!("the model reads `{name}`, which")), "{predicted}");
        let held_out = error(&folder, &format!("{start} | holdout(t) | ridge | score(r2)"));
        assert!(held_out.contains(&format!("has no column `{name}`")), "{held_out}");
    }
}

#[test]
fn a_held_out_table_does_not_lose_the_weights() {
    let steps = "t | target(y, weight: shop) | drop(shop) | holdout(t) | ridge | score(r2)";
    assert!(error(&folder(), steps).contains("put `holdout` straight after `target`"));
}

#[test]
fn nan_is_no_time() {
    let time = "derive(day: case when x = 0 then cast('NaN' as double) else x end)";
    let steps = format!("t | {time} | target(y) | folds(2, time: day) | ridge | score(r2)");
    assert!(error(&folder(), &steps).contains("`day` is null or NaN in some rows"));
}

#[test]
fn a_float_is_not_taken_for_an_unseen_category() {
    let model = "t | derive(code: cast(shop as varchar)) | target(y) | one_hot | ridge | fit";
    let steps = format!("t | derive(code: shop * 1.0) | predict({model})");
    assert!(error(&folder(), &steps).contains("`code` holds 10.0, but in training it held text"));
}

#[test]
fn scores_by_a_derived_column_name_its_values_before_scaling() {
    let steps = "target(y) | folds(3) | derive(z: shop + 1) | scale | ridge | score(mae, by: z)";
    let scores = rows(folder().path(), &format!("read('t.csv') | {steps}"));
    assert_eq!(scores.iter().map(|row| row["z"].clone()).collect::<Vec<_>>(), [11, 12, 13]);
}

#[test]
fn scores_say_that_they_leave_out_unseen_keys() {
    let folder = folder();
    let notes = |seen: usize| {
        let model = format!("t | filter(shop <= {seen}) | target(y) | ridge(by: shop) | fit");
        error(&folder, &format!("t | predict({model}) | score(mae, r2)"))
    };
    assert_eq!(notes(11).matches("the scores leave out the rows").count(), 1);
    assert_eq!(notes(12), "");
}

#[test]
fn a_time_of_day_is_not_cut_to_the_date_that_training_had() {
    let day = |i: usize| format!("2020-01-{:02},{i}.5", i + 1);
    let folder = folder_with_lines("t.csv", "day,y", (0..9).map(day));
    let pipeline = |day: &str| {
        let model = "target(y) | derive(n: date_part('day', day)) | drop(day) | ridge | fit";
        format!("m = read('t.csv') | {model}\nread('t.csv') | derive(day: {day}) | predict(m)")
    };
    for day in ["cast('2020-01-03 10:00:00' as timestamp)", "'2020-01-03 10:00:00'"] {
        assert!(error(&folder, &pipeline(day)).contains("in training it held"), "{day}");
        assert_eq!(rows(folder.path(), &pipeline(&day.replace(" 10:", " 00:"))).len(), 9);
    }
}

#[test]
fn a_flow_does_not_replace_a_column_of_the_edges() {
    let folder = folder_with_lines("t.csv", "a,b,flow", ["1,2,5".into()].into_iter());
    let steps = "graph(from: a, to: b, weight: flow) | max_flow(1, sink: 2, edges: true)";
    assert!(error(&folder, &format!("read('t.csv') | {steps}")).contains("have a column `flow`"));
}
