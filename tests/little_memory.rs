//! `--memory` changes no result. What cannot fit fails alone, and says how much it needs.

use std::fmt::Write;
use std::path::Path;

use sheaf_kernels::random::Random;
use tempfile::TempDir;

use crate::harness::{Ran, example_data, json_lines, sheaf};

const ROWS: usize = 40_000;

struct Row {
    label: usize,
    x: Option<f64>,
    text: String,
}

/// Keys that tie, are null, and differ only after a long common start.
fn table() -> (TempDir, Vec<Row>) {
    let (mut random, mut csv) = (Random::new(7), String::from("id,label,y,a,b,weight,x,text\n"));
    let row = |id| {
        let (label, noise) = (random.below(3), random.fraction());
        let (a, b) = (label as f64 + 2.0 * random.fraction(), random.fraction());
        let x = (random.below(9) > 0).then(|| random.below(2000) as f64 / 8.0 - 100.0);
        let start = "the same long start ".repeat(random.below(5));
        let text = format!("{start}w{} w{}", label + random.below(4), random.below(300));
        let (y, shown) = (a - b + noise, x.map_or(String::new(), |x| x.to_string()));
        writeln!(csv, "{id},{label},{y},{a},{b},{},{shown},{text}", 1 + id % 3).unwrap();
        Row { label, x, text }
    };
    let (rows, folder) = ((0..ROWS).map(row).collect(), TempDir::new().unwrap());
    std::fs::write(folder.path().join("t.csv"), csv).unwrap();
    (folder, rows)
}

fn within(folder: &Path, memory: &str, pipeline: &str) -> Ran {
    sheaf(folder, &["run", "-", "--no-cache", "--format", "jsonl", "--memory", memory], pipeline)
}

#[test]
fn little_memory_changes_no_result() {
    let (folder, _) = table();
    within(folder.path(), "1GB", "read('t.csv') | write('t.parquet')").ok();
    let pipelines = "
        t = read('t.parquet')
        t | select(y, a, b) | target(y) | folds(3) | scale(numeric())
          | ridge(alpha: sweep(1, 100)) | score(rmse) | best | inspect
        t | select(label, a, b) | target(label) | holdout(0.3) | naive_bayes(kind: 'gaussian')
          | score(log_loss)
        read('t.csv') | select(label, text) | target(label) | folds(2) | tfidf(text) | naive_bayes
          | score(log_loss)
        t | select(label, a, x, text) | target(label) | keep(x, text) | folds(7) | naive_bayes
          | predictions
        t | select(a, b) | kmeans(n_clusters: sweep(3, 20), max_iter: 4) | score(inertia)
        t | select(y, a, b, weight) | target(y, weight: weight)
          | kmeans(init: sweep('random', 'first'), n_init: 2, max_iter: 3) | score(inertia)
        t | select(text) | tfidf(text) | kmeans(3, max_iter: 3) | fit | inspect";
    let run = |memory| within(folder.path(), memory, pipelines).ok();
    assert_eq!(run("1MB"), run("1GB"));
}

/// A block of them is too wide to be added up at once.
#[test]
fn wide_rows_all_count_and_keep_their_places() {
    let (folder, _) = table();
    let columns: String = (0..100).map(|at| format!(", c{at}: id % 3 * 1000 + id % 7")).collect();
    let model = format!(
        "read('t.csv') | limit(9000) | derive(y: weight{columns}) | select(y, matches('c*')) | target(y)"
    );
    let run = |rest| json_lines(&within(folder.path(), "1GB", &format!("{model} | {rest}")).ok());
    let ids = |class| (0..9000).filter(|id| id % 3 == class).collect::<Vec<_>>();
    let centres = run("naive_bayes(kind: 'gaussian') | fit | inspect | filter(feature = 'c99')");
    assert_eq!(centres.len(), 3);
    for (class, row) in centres.iter().enumerate() {
        let sum: usize = ids(class).iter().map(|id| class * 1000 + id % 7).sum();
        let mean = sum as f64 / ids(class).len() as f64;
        assert!((row["centre"].as_f64().unwrap() - mean).abs() < 1e-9, "{row}");
    }
    let right = run("holdout(0.9) | naive_bayes(kind: 'gaussian') | score(accuracy, log_loss)");
    assert!(right[0]["accuracy"] == 1.0 && right[0]["log_loss"].as_f64().unwrap() < 1e-9);
}

#[test]
fn a_kernel_machine_does_without_its_tables() {
    let pipeline = "read('digits.csv') | target(target) | folds(by: fold)
        | svc(C: sweep(0.1, 10)) | score(accuracy)";
    let run = |memory| within(&example_data(), memory, pipeline).ok();
    assert_eq!(run("2MB"), run("1GB"));
}

#[test]
fn a_sort_is_stable_in_any_memory() {
    let (folder, rows) = table();
    let mut by_text: Vec<usize> = (0..ROWS).collect();
    let mut by_numbers = by_text.clone();
    by_text.sort_by(|a, b| rows[*b].text.cmp(&rows[*a].text));
    by_numbers.sort_by_key(|id| (rows[*id].label, rows[*id].x.map(|x| (8.0 * x) as i64)));
    let keys = [("text desc", &by_text), ("label, x nulls first", &by_numbers)];
    for (keys, expected) in keys {
        for (memory, limit) in [("1GB", ROWS), ("1MB", ROWS), ("1GB", 700)] {
            let pipeline =
                format!("read('t.csv') | sort({keys}) | limit({limit}) | select(id, text)");
            let found = json_lines(&within(folder.path(), memory, &pipeline).ok());
            let found =
                found.iter().map(|row| (row["id"].as_u64().unwrap() as usize, &row["text"]));
            let whole = found.filter(|(id, text)| **text == rows[*id].text).map(|(id, _)| id);
            assert!(whole.eq(expected[..limit].iter().copied()), "{keys} in {memory}");
        }
    }
}

/// Each file is a piece, and so a run of its own.
#[test]
fn a_sort_merges_more_runs_than_it_can_hold_at_once() {
    let folder = TempDir::new().unwrap();
    for file in 0..70 {
        let rows: String =
            (0..100).map(|row| format!("{},{}\n", file * 100 + row, row % 7)).collect();
        std::fs::write(folder.path().join(format!("{file:02}.csv")), format!("id,key\n{rows}"))
            .unwrap();
    }
    let pipeline = "read('*.csv') | derive(long: repeat('x', 6000 + key)) | sort(key)
        | filter(length(long) = 6000 + key) | select(id)";
    let found = json_lines(&within(folder.path(), "1MB", pipeline).ok());
    let mut expected: Vec<u64> = (0..7000).collect();
    expected.sort_by_key(|id| id % 100 % 7);
    assert!(found.iter().map(|row| row["id"].as_u64().unwrap()).eq(expected));
}

#[test]
fn a_learner_that_cannot_fit_says_what_it_needs() {
    let (folder, _) = table();
    let start = "read('t.csv') | select(label, y, a, b, weight, id) | target(label) | folds(4)";
    let learners = ["svm", "logistic", "tree", "forest", "boost", "knn", "svc"];
    let pipeline = format!(
        "{start} | sweep(naive_bayes(kind: 'gaussian'), {}) | score(accuracy)",
        learners.join(", ")
    );
    let ran = within(folder.path(), "1MB", &pipeline);
    assert_eq!(ran.status, 3, "{}", ran.err);
    let rows = json_lines(&ran.out);
    assert!(rows[0]["accuracy"].is_f64() && rows.len() == 1 + learners.len());
    for (row, learner) in rows[1..].iter().zip(learners) {
        let error = row["error"].as_str().unwrap();
        assert!(error.starts_with(&format!("{learner}: 30000 rows need about ")), "{error}");
        assert!(error.contains("the limit is 1MB"), "{error}");
    }

    // The figure is enough, though the folds and the variants must then take turns.
    let need = rows[2]["error"].as_str().unwrap().split(' ').nth(5).unwrap();
    let swept =
        format!("{start} | logistic(C: sweep(0.001, 0.01, 1), max_iter: 2) | score(log_loss)");
    let run = |memory| within(folder.path(), memory, &swept).ok();
    assert_eq!(run(need), run("1GB"));

    let thinned = format!("{start} | sample(0.02) | logistic | score(accuracy)");
    within(folder.path(), "1MB", &thinned).ok();
}

#[test]
fn a_forest_is_judged_by_the_size_of_its_trees() {
    let (folder, _) = table();
    let run = |target| {
        let pipeline = format!(
            "read('t.csv') | derive(easy: a > 2) | select({target}, a) | target({target})
             | holdout(0.5) | forest(20) | score(accuracy)"
        );
        within(folder.path(), "5MB", &pipeline)
    };
    run("easy").ok();
    assert!(run("label").err.contains("forest: 20000 rows need about"));
}
