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
