//! The options of `run` and `plan`, and files that change.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Ran, example_data, folder_with, json_file, rows, sheaf};

const SVM: &str = r#"
param method = "maxabs"
param alpha = logspace(1e-5, 1e-1, 20)
read("digits.csv") | target(target) | folds(by: fold)
  | scale(numeric(), method: $method) | svm(alpha: $alpha, epochs: 2) | score(accuracy)"#;

/// What a command prints, and the units in the JSON that it writes to the option `writes`.
fn units(pipeline: &str, command: &str, writes: &str, options: &[&str]) -> (String, Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("units.json");
    let words = [&[command, "-", writes, path.to_str().unwrap()], options].concat();
    let out = sheaf(&example_data(), &words, pipeline).ok();
    (out, json_file(path)["units"].as_array().unwrap().clone())
}

fn total(units: &[Value], kind: &str, field: &str) -> u64 {
    units.iter().filter(|unit| unit["kind"] == kind).map(|unit| unit[field].as_u64().unwrap()).sum()
}

#[test]
fn share_levels_do_different_work_for_the_same_bytes() {
    let run =
        |share, threads| units(SVM, "run", "--stats", &["--share", share, "--threads", threads]);
    let (expected, none) = run("none", "1");
    assert_eq!(total(&none, "scan", "runs"), 20);
    let mut asked = Vec::new();
    for (share, threads, bundles) in [("scan", "2", 20), ("map", "1", 20), ("shuffle", "2", 1)] {
        let (out, units) = run(share, threads);
        assert_eq!(out, expected, "{share}");
        assert_eq!(
            (total(&units, "scan", "runs"), total(&units, "scan", "rows")),
            (1, 1797),
            "{share}"
        );
        assert_eq!(total(&units, "shuffle", "bundles"), bundles, "{share}");
        asked.push(total(&units, "shuffle", "bytes"));
    }
    assert_eq!(asked[1], 20 * asked[2]);
}

#[test]
fn sweeping_the_scaling_adds_scalers_by_method_not_by_variant() {
    let plan = |settings: &[&str]| units(SVM, "plan", "-o", settings).1;
    let scalers = |units: &[Value]| units.iter().filter(|unit| unit["step"] == "scale").count();
    let methods = "method=sweep('maxabs', 'standard')";
    let (swept, one_alpha) =
        (plan(&["--set", methods]), plan(&["--set", methods, "--set", "alpha=1"]));
    assert_eq!(total(&swept, "scan", "variants"), 40);
    assert_eq!(scalers(&swept), scalers(&one_alpha));
    assert_eq!(scalers(&swept), 2 * scalers(&plan(&[])));
    let readers =
        swept.iter().filter(|unit| unit["params"].as_array().unwrap().contains(&"alpha".into()));
    assert_eq!(
        readers.map(|unit| unit["kind"].as_str().unwrap()).collect::<Vec<_>>(),
        ["reduce"; 2]
    );
}

#[test]
fn more_slots_than_groups_call_for_more_bundles() {
    let pipeline = "read('cancer.csv') | target(target) | keep(fold) | folds(10)
        | svm(alpha: logspace(1e-5, 1e-1, 20)) | score(accuracy)";
    let bundles =
        |slots| total(&units(pipeline, "plan", "-o", &["--slots", slots]).1, "shuffle", "bundles");
    assert_eq!(bundles("10"), 1);
    assert!(bundles("20") > 1);
}

#[test]
fn folds_are_stratified_even_and_seeded() {
    let pipeline = "read('wine.csv') | select(alcohol, target) | target(target) | folds(4) | svm | predictions";
    let data = example_data();
    let rows = rows(&data, pipeline);
    let count = |fold: i64, class: &str| {
        rows.iter()
            .filter(|row| row["fold"] == fold && row["target"].as_str().unwrap().starts_with(class))
            .count()
    };
    for (class, total) in [("class", 178), ("class_0", 59), ("class_1", 71), ("class_2", 48)] {
        assert!(
            (0..4)
                .all(|fold| (total / 4..=usize::div_ceil(total, 4)).contains(&count(fold, class))),
            "{class}"
        );
    }
    let seeded = |seed| sheaf(&data, &["run", "-", "--seed", seed], pipeline).ok();
    assert_eq!(seeded("0"), sheaf(&data, &["run", "-"], pipeline).ok());
    assert_ne!(seeded("0"), seeded("1"));
}

fn text(folder: &Path, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn a_path_is_relative_to_where_it_was_written() {
    let pipeline = "param data = 'in.csv'\nread($data) | write('out.csv')";
    let folder = folder_with(&[
        ("in.csv", "n\n1\n"),
        ("sub/in.csv", "n\n2\n"),
        ("sub/copy.sheaf", pipeline),
    ]);
    sheaf(folder.path(), &["run", "sub/copy.sheaf"], "").ok();
    assert_eq!(text(folder.path(), "sub/out.csv"), "n\n2\n");
    sheaf(folder.path(), &["run", "sub/copy.sheaf", "--set", "data=in.csv"], "").ok();
    assert_eq!(text(folder.path(), "sub/out.csv"), "n\n1\n");
}

#[test]
fn a_setting_takes_the_place_of_all_that_was_written() {
    let folder = folder_with(&[("a.csv", "n\n1\n2\n")]);
    let run = |pipeline, setting| sheaf(folder.path(), &["run", "-", "--set", setting], pipeline);
    let broken = run("param p = limit(1)\nread('a.csv') | $p", "p=limit(2");
    assert!(broken.status == 2 && broken.err.contains("never closed"), "{}", broken.err);
    let query = "param k = 2\nparam q = 'select 1'\nread('a.csv') | sql($q)";
    assert_eq!(run(query, "q=select n from input where n = $k").ok(), "n\n2\n");
    assert_eq!(run("param data = ''\nread($data)", "data=[ab].csv").ok(), "n\n1\n2\n");
}

#[test]
fn a_sweep_may_span_all_numbers() {
    let folder = folder_with(&[("in.csv", "n\n1\n")]);
    let pipeline = "read('in.csv') | derive(x: linspace(-1e308, 1e308, 3))";
    let values: Vec<_> = rows(folder.path(), pipeline).iter().map(|row| row["x"].clone()).collect();
    assert_eq!(values, [-1e308, 0.0, 1e308]);
}

#[test]
fn files_that_spell_the_same_work_differently_share_it() {
    let one = "read('in.csv') | derive(twice: n * 2) | filter(twice > 2) | write('one.csv')";
    let two = "param k = 2\nt = read('../in.csv')\nt | derive(d: (N*$k)) | filter(d > 2) | select(d) | write('two.csv')";
    let folder =
        folder_with(&[("in.csv", "n\n1\n2\n"), ("one.sheaf", one), ("sub/two.sheaf", two)]);
    sheaf(folder.path(), &["run", "one.sheaf", "sub/two.sheaf", "--stats", "stats.json"], "").ok();
    assert_eq!(text(folder.path(), "sub/two.csv"), "d\n4\n");
    let stats = json_file(folder.path().join("stats.json"));
    assert!(
        stats["units"].as_array().unwrap().iter().all(|unit| unit["variants"] == 2),
        "{}",
        stats["units"]
    );
}

#[test]
fn a_statement_waits_for_the_file_that_another_writes() {
    let folder = folder_with(&[("in.csv", "n\n1\n"), ("between.csv", "n\n99\n")]);
    let pipeline = "read('between.csv')\nread('in.csv') | derive(n: n + 1) | write('between.csv')";
    assert_eq!(sheaf(folder.path(), &["run", "-"], pipeline).ok(), "n\n2\n");
}

#[test]
fn a_failed_run_leaves_the_old_output() {
    let folder = folder_with(&[("in.csv", "n\n9223372036854775807\n"), ("out.csv", "old\n")]);
    let ran =
        sheaf(folder.path(), &["run", "-"], "read('in.csv') | derive(n: n + 1) | write('out.csv')");
    assert_eq!((ran.status, text(folder.path(), "out.csv")), (1, "old\n".into()), "{}", ran.err);
}

#[test]
fn a_description_of_a_run_replaces_none_of_its_files() {
    let pipeline = "read('in.csv') | write('out.jsonl')";
    let folder = folder_with(&[("in.csv", "n\n1\n"), ("p.txt", pipeline), ("params.json", "{}")]);
    for options in [
        "run --stats ./in.csv",
        "run --stats out.jsonl",
        "run --stats a.json --plan a.json",
        "run --params params.json --stats params.json",
        "plan -o p.txt",
    ] {
        let words: Vec<&str> = options.split(' ').chain(["p.txt"]).collect();
        let ran = sheaf(folder.path(), &words, "");
        assert!(
            ran.status == 2 && ran.err.contains("already reads or writes"),
            "{options}: {}",
            ran.err
        );
    }
    assert_eq!(["in.csv", "p.txt"].map(|name| text(folder.path(), name)), ["n\n1\n", pipeline]);
}

#[test]
fn an_option_that_would_do_nothing_is_refused() {
    let fit = "read('in.csv') | target(y) | ridge | fit | save('m.model')";
    let folder = folder_with(&[("in.csv", "x,y\n1,0.5\n2,1.5\n"), ("p.sheaf", fit)]);
    let ran = |words: &str| sheaf(folder.path(), &words.split(' ').collect::<Vec<_>>(), "");
    ran("run p.sheaf").ok();
    let check = ["--share none", "--disable fuse", "--memory 1GB", "--allow-programs"];
    for (command, options) in [
        ("check p.sheaf --threads 1 --seed 1 --no-cache --quiet", &check[..]),
        ("predict m.model in.csv -o out.csv", &["--format jsonl"]),
    ] {
        ran(command).ok();
        for option in options {
            let Ran { status, err, .. } = ran(&format!("{command} {option}"));
            assert!(status == 2 && err.contains(option.split(' ').next().unwrap()), "{err}");
        }
    }
}

#[test]
fn a_pipeline_saved_on_windows_runs() {
    let pipeline = "\u{feff}# one row\r\nread('in.csv')\r\n\r\n  | select(n)\r\n";
    let folder = folder_with(&[
        ("in.csv", "n\n1\n"),
        ("utf8.sheaf", pipeline),
        ("cr.sheaf", &pipeline.replace('\n', "")),
    ]);
    assert_eq!(sheaf(folder.path(), &["run", "cr.sheaf"], "").ok(), "n\n1\n");
    let utf16: Vec<u8> = pipeline.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("utf16.sheaf"), utf16).unwrap();
    assert_eq!(
        sheaf(folder.path(), &["run", "utf8.sheaf", "utf16.sheaf"], "").ok(),
        "n\n1\n\nn\n1\n"
    );
}
