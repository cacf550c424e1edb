//! Saved models: they predict what the run did, and those of every release still open.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;

use crate::harness::{files, is_updating, root, rows, sheaf};
use crate::table;

const CLASSES: &str = "drop(value, fold) | target(class)";
const VALUES: &str = "drop(class, fold) | target(value)";
const PLAIN: &str = "drop(text) | impute(numeric()) | scale(numeric()) | one_hot(colour)";
const NUMBERS: &str = "drop(text, colour) | impute(b, strategy: 'median')";

/// Between them they have every model and every feature step: a name, the target and the rest.
fn kinds() -> Vec<(&'static str, &'static str, String)> {
    vec![
        ("svm", CLASSES, format!("{PLAIN} | svm(alpha: 0.01)")),
        ("logistic", CLASSES, format!("derive(c: a * count + 1) | {PLAIN} | logistic")),
        (
            "naive_bayes",
            CLASSES,
            "select(text) | tokenize(text, ngrams: 2) | tfidf(text) | naive_bayes".into(),
        ),
        (
            "knn",
            CLASSES,
            format!(
                "{NUMBERS} | scale(numeric(), method: 'robust') | pca(numeric(), n_components: 2) | knn"
            ),
        ),
        ("svc", CLASSES, format!("{NUMBERS} | scale(numeric(), method: 'minmax') | svc")),
        ("tree", CLASSES, format!("{NUMBERS} | bin(b, n_bins: 3) | tree(max_depth: 3)")),
        (
            "forest",
            CLASSES,
            format!("{PLAIN} | select_best(3) | forest(n_estimators: 3, max_depth: 3)"),
        ),
        ("boost", VALUES, "drop(text) | boost(n_estimators: 4, min_child_samples: 5)".into()),
        ("ridge", VALUES, "drop(text) | impute(b) | target_encode(colour) | ridge".into()),
        (
            "lasso",
            VALUES,
            format!("{NUMBERS} | polynomial(a, b) | normalize(numeric()) | lasso(alpha: 0.01)"),
        ),
        (
            "elastic_net",
            "drop(class, fold) | derive(size: value + 9) | drop(value) | target(size, transform: 'log')",
            format!("{PLAIN} | elastic_net(alpha: 0.01)"),
        ),
        ("by", VALUES, "select(a, colour) | ridge(by: colour)".into()),
        (
            "threshold",
            "derive(high: class = 'high') | drop(class, value, fold) | target(high)",
            format!("{PLAIN} | logistic | threshold(0.2)"),
        ),
        ("kmeans", "drop(class, value, fold)", format!("{PLAIN} | kmeans(3)")),
    ]
}

/// A folder with `table.csv` to train on, and `new.csv`.
fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::rename(table::write(&table::rows(4, 12), folder.path()), folder.path().join("new.csv"))
        .unwrap();
    table::write(&table::rows(3, 90), folder.path());
    folder
}

fn predicted(folder: &Path, model: &str, data: &str) -> Vec<Value> {
    let only_added = |mut row: Value| {
        row.as_object_mut().unwrap().retain(|name, _| name.starts_with("pr"));
        row
    };
    let out = sheaf(folder, &["predict", model, data, "--format", "jsonl"], "").ok();
    out.lines().map(|line| only_added(serde_json::from_str(line).unwrap())).collect()
}

fn is_close(a: &Value, b: &Value) -> bool {
    a.as_f64().zip(b.as_f64()).map_or(a == b, |(a, b)| (a - b).abs() < 1e-4)
}

#[test]
fn a_saved_model_predicts_what_its_run_did() {
    let folder = folder();
    let folder = folder.path();
    let shuffle = "read('new.csv') | derive(extra: 1) | select(extra, text, colour, count, b, a)";
    sheaf(
        folder,
        &["run", "-"],
        &format!("{shuffle} | write('shuffled.csv')\n{shuffle} | limit(1) | write('one.csv')"),
    )
    .ok();
    for (name, target, steps) in kinds() {
        let pipeline = format!(
            "m = read('table.csv') | {target} | {steps} | fit\nm | save('m.model')\nread('new.csv') | predict(m)"
        );
        let in_run = sheaf(folder, &["run", "-"], &pipeline).ok();
        assert_eq!(sheaf(folder, &["predict", "m.model", "new.csv"], "").ok(), in_run, "{name}");
        let all = predicted(folder, "m.model", "new.csv");
        assert_eq!(predicted(folder, "m.model", "shuffled.csv"), all, "{name}");
        assert_eq!(predicted(folder, "m.model", "one.csv"), all[..1], "{name}");

        // A held-out table reaches the model by another road than a saved model's rows do.
        let (before, target) = target.split_at(target.find("target(").unwrap_or(target.len()));
        let before = before.trim_end_matches(" | ");
        let start =
            [before, target, &format!("holdout(read('new.csv') | {before})")].map(String::from);
        let start: Vec<_> = start.into_iter().filter(|step| !step.is_empty()).collect();
        let held_out = rows(
            folder,
            &format!("read('table.csv') | {} | {steps} | predictions", start.join(" | ")),
        );
        assert!(
            held_out.iter().zip(&all).all(|(a, b)| is_close(&a["prediction"], &b["prediction"])),
            "{name}"
        );
    }
}

/// `INSTA_UPDATE=always` records the kinds that have no file yet. A file that is there never changes.
#[test]
fn the_models_of_every_format_version_still_predict_the_same() {
    let (stored, folder) = (root().join("tests/models/1"), folder());
    for (name, target, steps) in kinds() {
        let model = stored.join(format!("{name}.model"));
        if !model.exists() && is_updating() {
            let pipeline = format!(
                "read('table.csv') | {target} | {steps} | fit | save('{}')",
                model.display()
            );
            sheaf(folder.path(), &["run", "-"], &pipeline).ok();
            let expected = predicted(&stored, model.to_str().unwrap(), "../rows.csv");
            fs::write(model.with_extension("json"), Value::from(expected).to_string()).unwrap();
        }
        assert!(model.exists(), "{name} has no stored model");
    }
    for model in files(&root().join("tests/models"), "model") {
        let expected: Vec<Value> =
            serde_json::from_slice(&fs::read(model.with_extension("json")).unwrap()).unwrap();
        let found = predicted(&root().join("tests/models"), model.to_str().unwrap(), "rows.csv");
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            let agrees = expected
                .as_object()
                .unwrap()
                .iter()
                .all(|(name, value)| is_close(&found[name], value));
            assert!(agrees, "{}: {found} is not {expected}", model.display());
        }
    }
}

fn with_model(steps: &str) -> tempfile::TempDir {
    let folder = folder();
    sheaf(
        folder.path(),
        &["run", "-"],
        &format!("read('table.csv') | {steps} | fit | save('m.model')"),
    )
    .ok();
    folder
}

#[test]
fn new_columns_take_their_training_types() {
    let folder = with_model(
        "derive(code: case when count < 5 then '1.50' else 'x' end) | select(code, b, count, value) | target(value) | impute(b) | one_hot(code) | ridge",
    );
    let run = |csv: &str| {
        fs::write(folder.path().join("new.csv"), csv).unwrap();
        sheaf(folder.path(), &["predict", "m.model", "new.csv"], "")
    };
    let mixed = run("code,b,count\n1.50,,3\nx,2.5,3\n").ok();
    assert_eq!(run("code,b,count\n1.50,,3\n").ok().lines().nth(1), mixed.lines().nth(1));
    assert!(run("code,b\nx,1\n").err.contains("the model reads `count`, which this table lacks"));
    assert!(
        run("code,b,count\nx,1,2.5\n")
            .err
            .contains("`count` holds 2.5, but in training it held whole numbers")
    );
}

#[test]
fn a_number_is_not_taken_for_a_time() {
    let folder = with_model(
        "derive(at: to_timestamp(count)) | select(at, value) | target(value) | derive(at: date_part('second', at)) | ridge",
    );
    fs::write(folder.path().join("new.jsonl"), "{\"at\": 1577872800000}\n").unwrap();
    let said = sheaf(folder.path(), &["predict", "m.model", "new.jsonl"], "").err;
    assert!(said.contains("`at` holds 1577872800000, but in training it held dates"), "{said}");
}

#[test]
fn naive_bayes_is_saved_without_its_figures() {
    let folder = with_model("select(text, class) | target(class) | tfidf(text) | naive_bayes");
    let ran = sheaf(folder.path(), &["run", "-"], "load('m.model') | inspect");
    assert!(ran.status == 2 && ran.err.contains("does not hold its figures"), "{}", ran.err);
}

#[test]
fn a_file_that_is_not_a_whole_model_is_refused() {
    let folder = with_model("select(a, value) | target(value) | ridge");
    let whole = fs::read(folder.path().join("m.model")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 40] ^= 1;
    let newer = [b"sheaf model 99", &whole[13..]].concat();
    let cases = [
        (&whole[..whole.len() / 2], "cut off"),
        (&whole[..14], "cut off"),
        (&flipped, "damaged"),
        (&newer, "version 99"),
        (b"a,b\n", "not a sheaf model"),
    ];
    for (bytes, cause) in cases {
        fs::write(folder.path().join("bad.model"), bytes).unwrap();
        let ran = sheaf(folder.path(), &["predict", "bad.model", "new.csv"], "");
        assert!(ran.status == 2 && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn a_prefix_parts_the_new_columns_from_those_of_an_earlier_prediction() {
    let folder = with_model("select(a, value) | target(value) | ridge");
    fs::write(folder.path().join("new.csv"), "a,prediction\n3,old\n").unwrap();
    let predict = |more: &[&str], input| {
        sheaf(folder.path(), &[&["predict", "m.model"], more].concat(), input)
    };
    assert!(predict(&["new.csv"], "").err.contains("a `prefix`"));
    let table = predict(&["new.csv", "--prefix", "it's $a "], "").ok();
    assert!(table.starts_with("a,prediction,it's $a prediction\n3,old,"), "{table}");
    let line = predict(&["-", "--format", "jsonl", "--prefix", "new_"], "{\"a\": 3}\n").ok();
    assert!(line.contains("\"new_prediction\""), "{line}");
}

#[test]
fn a_table_on_standard_input_is_predicted_as_its_file_is() {
    let folder = with_model("select(a, class) | target(class) | logistic");
    fs::write(folder.path().join("new.csv"), "a\n3\n").unwrap();
    let predict = |data, input| sheaf(folder.path(), &["predict", "m.model", data], input);
    let expected = predict("new.csv", "").ok();
    assert_eq!(predict("-", "a\n3\n").ok(), expected);
    assert_eq!(predict("-", "{\"a\": 3}\n").ok(), expected);
    let printed = |pipeline| {
        let mut command = crate::harness::binary();
        command.current_dir(folder.path()).args(["run", "-", "--format", "arrow"]);
        assert_cmd::Command::from_std(command).write_stdin(pipeline).output().unwrap().stdout
    };
    let mut command = assert_cmd::Command::from_std(crate::harness::binary());
    command.current_dir(folder.path()).args(["predict", "m.model", "-", "-o", "out.csv"]);
    command.write_stdin(printed("read('new.csv')")).assert().success();
    assert_eq!(fs::read_to_string(folder.path().join("out.csv")).unwrap(), expected);
    // Its copy has no name, to be left behind or to show in an error.
    assert!(predict("-", "b\n3\n").err.contains("read('/dev/stdin')"));
}

#[test]
fn a_resident_model_answers_each_line_before_the_next() {
    let folder =
        with_model("select(a, colour, class) | target(class) | one_hot(colour) | logistic");
    fs::write(folder.path().join("new.csv"), "a,colour\n3,red\n").unwrap();
    let expected = predicted(folder.path(), "m.model", "new.csv").remove(0);
    let mut command = crate::harness::binary();
    command.current_dir(folder.path()).args(["predict", "m.model", "-", "--format", "jsonl"]);
    let mut process =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut answers) =
        (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
    let mut ask = |line: &str| -> Value {
        writeln!(input, "{line}").unwrap();
        serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
    };
    assert!(ask(r#"{"a": 3}"#)["error"].as_str().unwrap().contains("`colour`"));
    assert!(ask(r#"{"a": "tall", "colour": "red"}"#)["error"].as_str().unwrap().contains("tall"));
    let answer = ask(r#"{"id": [7], "colour": "red", "a": 3}"#);
    assert!(
        answer["id"][0] == 7
            && expected.as_object().unwrap().iter().all(|(name, value)| answer[name] == *value),
        "{answer}"
    );
    drop(input);
    assert_eq!(process.wait().unwrap().code(), Some(1));
}
