//! The linear models on awkward data, each against another way to the same answer.

use std::fmt::Write;

use tempfile::TempDir;

use crate::harness::{folder_with_lines, number, rows, sheaf};

fn column(folder: &TempDir, pipeline: &str, name: &str) -> Vec<f64> {
    rows(folder.path(), pipeline).iter().map(|row| number(&row[name])).collect()
}

#[track_caller]
fn assert_close(ours: &[f64], theirs: &[f64], tolerance: f64) {
    assert!(!ours.is_empty() && ours.len() == theirs.len());
    ours.iter().zip(theirs).for_each(|(a, b)| assert!((a - b).abs() <= tolerance, "{a} {b}"));
}

/// A model, how it ends, and the column to compare.
const MODELS: [(&str, &str); 4] = [
    ("ridge | predictions", "prediction"),
    ("lasso(alpha: 1e-3, tol: 1e-9) | predictions", "prediction"),
    ("logistic(tol: 1e-8) | score(log_loss)", "log_loss"),
    ("pca(n_components: 2) | ridge | predictions", "prediction"),
];

#[test]
fn a_feature_near_a_billion_and_a_constant_one_change_nothing() {
    let line = |i: usize| format!("{},{},{},{}", i % 3, i * i % 7, (i % 3 + i % 5) / 4, i % 4);
    let folder = folder_with_lines("t.csv", "a,b,y,fold", (0..200).map(line));
    for (model, name) in MODELS {
        let run = |change: &str| {
            let steps = format!("{change} | target(y) | folds(by: fold) | {model}");
            column(&folder, &format!("read('t.csv') {steps}"), name)
        };
        assert_close(&run("| derive(a: a + 1.7e9, same: 0.1)"), &run(""), 1e-6);
    }
}

#[test]
fn hashed_indices_give_what_consecutive_ones_do() {
    for (model, name) in MODELS {
        let run = |spacing: usize| {
            let line = |i: usize| {
                let mut line = ((i % 7 + i % 4) / 5).to_string();
                for (index, value) in
                    [(1 + i % 7, 1), (8 + i * i % 11, 1 + i % 4), (20 + i / 59, 1)]
                {
                    write!(line, " {}:{value}", index * spacing).unwrap();
                }
                line
            };
            let steps = format!("target(label) | folds(3) | {model}");
            column(
                &folder_with_lines("t.libsvm", "", (0..60).map(line)),
                &format!("read('t.libsvm') | {steps}"),
                name,
            )
        };
        assert_close(&run(90_000_000), &run(1), 1e-5);
    }
}

#[test]
fn fifty_thousand_categories() {
    // Each category has two training rows, which share a target, and the targets' mean is zero. So
    // ridge predicts 2 / (2 + alpha) of a category's target, and 0 for one that it has not seen.
    let target = |category: usize| (category % 5) as f64 - 2.0;
    let training = (0..100_000).map(|i| format!("c{},{:.1},1", i / 2, target(i / 2)));
    let asked = (49_995..50_002).map(|category| format!("c{category},0.5,0"));
    let folder = folder_with_lines("t.csv", "c,y,known", training.chain(asked));
    let run = |model: &str| {
        let part = |known| format!("read('t.csv') | filter(known = {known}) | drop(known)");
        let steps = format!("target(y) | holdout(asked) | one_hot(c) | {model} | predictions");
        column(&folder, &format!("asked = {}\n{} | {steps}", part(0), part(1)), "prediction")
    };
    assert_close(&run("ridge(alpha: 2)"), &[-1.0, -0.5, 0.0, 0.5, 1.0, 0.0, 0.0], 1e-7);
    // The lasso takes alpha * rows / 2 off each.
    assert_close(&run("lasso(alpha: 1e-5)"), &[-1.5, -0.5, 0.0, 0.5, 1.5, 0.0, 0.0], 1e-3);
}

#[test]
fn features_too_wide_together_give_each_variant_its_own_bytes() {
    let line = |i: usize| {
        let categories = [701, 709, 719].map(|count| format!("c{}", i * 13 % count)).join(",");
        format!("{categories},{},{},{}", (i as f64).sin(), (i as f64).sqrt(), i % 3)
    };
    let folder = folder_with_lines("t.csv", "a,b,c,x,y,fold", (0..27_000).map(line));
    let pipeline = "read('t.csv') | target(y) | folds(by: fold) | select(x, sweep(a, b, c)) \
                    | scale(x) | one_hot(categorical()) | ridge | predictions";
    let run = |arguments: &[&str]| sheaf(folder.path(), arguments, pipeline).ok();
    assert!(run(&["plan", "-"]).contains("slice the sums"));
    let shared = run(&["run", "-", "--format", "csv"]);
    assert!(shared == run(&["run", "-", "--format", "csv", "--share", "none"]));
}

#[test]
fn a_model_per_group_is_that_group_s_model() {
    let line =
        |i: usize| format!("{},{},{},{},{}", i % 3, i % 11, i * i % 7, (i % 11 + i % 5) / 8, i % 2);
    let folder = folder_with_lines("t.csv", "g,a,b,y,fold", (0..300).map(line));
    for model in ["ridge", "lasso", "logistic"] {
        let start = "target(y) | folds(by: fold)";
        let grouped =
            format!("read('t.csv') | {start} | {model}(by: g) | predictions | filter(g = 1)");
        let alone =
            format!("read('t.csv') | filter(g = 1) | drop(g) | {start} | {model} | predictions");
        assert_close(
            &column(&folder, &grouped, "prediction"),
            &column(&folder, &alone, "prediction"),
            1e-9,
        );
    }
}
