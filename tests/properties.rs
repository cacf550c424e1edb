//! Seeded property tests over pipelines that nobody wrote.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use sheaf_compiler::Share;

use crate::harness::sheaf;
use crate::mechanism::try_compile;
use crate::table;

const BEFORE: &[&str] = &[
    "filter(count < sweep(4, 7, 20))",
    "filter(a > $cut and colour <> sweep('red', 'grey'))",
    "derive(c: a * sweep(1, 2.5) + count)",
    "derive(c: a / (count + 1), d: count % 3)",
    "sweep(skip, sort(a desc))",
    "sample(sweep(0.5, 0.9))",
];
const SPLITS: &[&str] =
    &["folds(by: fold)", "keep(fold) | folds(sweep(2, 4))", "keep(fold) | holdout(0.3)"];
const CHOOSE: &[&str] = &[
    "skip",
    "drop(sweep(a, b, count))",
    "filter(a > $cut)",
    "derive(e: a * a)",
    "drop(subsets([a, b, count], size: 2))",
];
const IMPUTE: &[&str] =
    &["impute(numeric())", "impute(numeric(), strategy: sweep('mean', 'median'))"];
const SCALE: &[&str] = &[
    "skip",
    "scale(numeric())",
    "sweep(skip, scale(numeric(), method: sweep('minmax', 'robust')))",
];
const ENCODE: &[&str] = &[
    "drop(colour, text)",
    "one_hot(colour) | drop(text)",
    "drop(colour) | tokenize(text, ngrams: sweep(1, 2)) | tfidf(text, min_df: sweep(1, 4))",
];
const CLASSIFIERS: &[&str] = &[
    "svm(alpha: logspace(1e-4, 1, 3), epochs: sweep(1, 3))",
    "svm(alpha: sweep(0.01, 0.1), by: fold2)",
    "naive_bayes(kind: 'gaussian')",
    "sweep(svm, naive_bayes(alpha: sweep(0.1, 1), kind: 'bernoulli'))",
];
const REGRESSORS: &[&str] =
    &["ridge(alpha: logspace(0.01, 100, 3))", "ridge(alpha: sweep(1, 5), by: fold2)"];
const QUERIES: &[&str] = &[
    "aggregate(by: colour, n: count(*), total: sum(count), top: max(a))",
    "aggregate(n: count(*), least: min(value * $cut))",
    "select(colour, count) | distinct | limit(sweep(3, 30))",
];

pub fn pipeline() -> impl Strategy<Value = String> {
    let features = (select(CHOOSE), select(IMPUTE), select(SCALE), select(ENCODE))
        .prop_map(|(a, b, c, d)| [a, b, c, d].join(" | "));
    let model = |start: &'static str, models, ends: &'static [&str]| {
        (select(SPLITS), features.clone(), select::<&str>(models), select(ends)).prop_map(move |(split, features, model, end)| {
            format!("derive(fold2: count % 2) | {start} | keep(fold2) | {split} | {features} | {model} | {end}")
        })
    };
    let rest = prop_oneof![
        3 => model("drop(value) | target(class)", CLASSIFIERS, &["score(accuracy)", "predictions"]),
        2 => model("drop(class) | target(value)", REGRESSORS, &["score(rmse, r2)", "predictions"]),
        1 => features.clone().prop_map(|f| format!("drop(class) | {f} | kmeans(sweep(2, 3, 5000)) | score(inertia)")),
        2 => select(QUERIES).prop_map(String::from),
    ];
    (vec(select(BEFORE), 0..2), rest).prop_map(|(before, rest)| {
        let before: String = before.iter().map(|step| format!("{step} | ")).collect();
        format!("param cut = sweep(0.5, 1.5)\nread('table.csv') | {before}{rest}")
    })
}

pub fn samples<T>(strategy: impl Strategy<Value = T>, count: usize) -> Vec<T> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn assert_sharing_changes_nothing(pipelines: &[String], rows: usize) {
    let folder = tempfile::tempdir().unwrap();
    table::write(&table::rows(0, rows), folder.path());
    for pipeline in pipelines {
        let run = |options: &str| {
            let words: Vec<&str> = ["run", "-"].into_iter().chain(options.split(' ')).collect();
            let ran = sheaf(folder.path(), &words, pipeline);
            assert!(
                [0, 3].contains(&ran.status) && !ran.err.contains("internal"),
                "{pipeline}\n{}",
                ran.err
            );
            (ran.status, ran.out)
        };
        let alone = run("--share none --threads 1");
        let levels = [
            "--share scan",
            "--share map",
            "--share shuffle --threads 1",
            "--share auto --threads 3",
        ];
        for options in levels.into_iter().chain(["--disable hoist,columns,fuse,nest"]) {
            assert!(run(options) == alone, "{options} differs from --share none for\n{pipeline}");
        }
    }
}

#[test]
fn every_share_level_equals_none() {
    assert_sharing_changes_nothing(&samples(pipeline(), 24), 240);
}

#[test]
fn every_share_level_equals_none_over_many_blocks() {
    let is_small =
        |pipeline: &String| pipeline.matches("sweep").count() <= 3 && !pipeline.contains("5000");
    let pipelines: Vec<String> =
        samples(pipeline(), 60).into_iter().filter(is_small).take(4).collect();
    assert_eq!(pipelines.len(), 4);
    assert_sharing_changes_nothing(&pipelines, 30_000);
}

#[test]
fn any_text_compiles_or_gets_an_error_with_a_hint() {
    const WORDS: &[&str] = &[
        "read('iris.csv')",
        "|",
        "|",
        "(",
        ")",
        "[",
        "]",
        ",",
        ":",
        "=",
        "\n",
        "param p =",
        "$p",
        "x",
        "x =",
        "sweep",
        "sweep(1, 2)",
        "range",
        "subsets",
        "skip",
        "select",
        "filter",
        "target",
        "folds",
        "collect",
        "svm",
        "score",
        "numeric()",
        "except",
        "1",
        "-",
        "1e999",
        "'",
        "\"\"\"",
        "`",
        "#",
        "é",
        "null",
        "fold",
    ];
    let start = select(
        &["", "read('iris.csv') | ", "param p = sweep(skip, collect)\nread('iris.csv') | filter("]
            [..],
    );
    for (start, words) in samples((start, vec(select(WORDS), 0..9)), 4000) {
        let text =
            format!("{start}{}{}", words.join(" "), if start.ends_with('(') { ")" } else { "" });
        let (input, outcome) = try_compile(&text, Share::Auto);
        for error in outcome.err().unwrap_or_default() {
            assert!(!error.help.is_empty() && error.span.end <= text.len(), "{text}");
            assert!(error.render(input.sources(), false).contains("help:"), "{text}");
        }
    }
}
