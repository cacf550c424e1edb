//! What `sheaf init` prints runs as it is, and finds what there is to learn.

use std::path::Path;

use serde_json::Value;

use crate::harness::{Ran, example_data, folder_with_lines, rows, sheaf};

fn init(folder: &Path, data: &str, target: &str) -> Ran {
    sheaf(folder, &["init", data, "--target", target], "")
}

/// The pipeline, and the first row of its scores. It runs in another folder than its data's.
#[track_caller]
fn first(folder: &Path, data: &str, target: &str) -> (String, Value) {
    let pipeline = init(folder, data, target).ok();
    let best = rows(tempfile::tempdir().unwrap().path(), &pipeline).remove(0);
    (pipeline, best)
}

fn table(
    name: &str,
    header: &str,
    rows: usize,
    row: impl Fn(usize) -> String,
) -> tempfile::TempDir {
    folder_with_lines(name, header, (0..rows).map(row))
}

#[test]
fn the_examples_get_a_model_that_has_learned() {
    let cases = [
        ("iris.csv", "target", "accuracy", 0.9, "keep(fold)"),
        ("diabetes.csv", "TARGET", "r2", 0.4, "task: \"regression\""),
        ("flights.csv", "arr_delay", "r2", 0.7, "keep(flight_id)"),
        ("airports.csv", "served", "roc_auc", 0.6, "keep(faa, name)"),
        ("weather.csv", "temp", "r2", 0.7, "date_part('month', `day`)"),
        ("glosses.csv", "topic", "accuracy", 0.5, "tfidf(gloss"),
    ];
    for (data, target, metric, least, step) in cases {
        let (pipeline, best) = first(&example_data(), data, target);
        assert!(pipeline.contains(step), "{pipeline}");
        assert!(best[metric].as_f64().unwrap() > least, "{data}: {best}");
    }
}

#[test]
fn odd_names_and_untidy_columns_run() {
    let header = "Customer ID,null,order,\"a`b\n#\",1st,empty,same,when,when_year,売上 ($)";
    let name = "it's \"odd\" [1] $x.csv";
    let folder = table(name, header, 120, |at| {
        let blank = |every: usize, cell: String| if at % every == 0 { String::new() } else { cell };
        let number = if at == 5 { "inf".into() } else { blank(7, (at % 13).to_string()) };
        let (flag, day) = (blank(9, (at % 3 == 0).to_string()), at % 28 + 1);
        let when = blank(11, format!("2020-02-{day:02} 10:{:02}", at % 60));
        let target = blank(10, ["no", "yes"][at % 2].into());
        format!(
            "c{at},{number},{flag},{},{},,1,{when},{},{target}",
            ["a", "b"][at % 2],
            at % 4,
            at % 5
        )
    });
    let (pipeline, best) = first(folder.path(), name, "売上 ($)");
    for step in ["keep(`Customer ID`)", "drop(empty, same)", "is not null", "when_year_2"] {
        assert!(pipeline.contains(step), "{step} is not in\n{pipeline}");
    }
    assert_eq!(best["roc_auc"], 1.0);
}

#[test]
fn tiny_tables_rare_classes_and_wide_rows_run() {
    let tiny = table("t.csv", "x,y", 4, |at| format!("{}.5,{}", at, 3 * at + 10));
    assert!(first(tiny.path(), "t.csv", "y").0.contains("folds(2)"));

    let rare = table("t.csv", "x,y", 200, |at| format!("{},{}", at / 3, u8::from(at < 3)));
    let (pipeline, best) = first(rare.path(), "t.csv", "y");
    assert!(pipeline.contains("folds(3)") && best["roc_auc"] == 1.0, "{pipeline}");

    let class = |at: usize| if at == 0 { "once" } else { ["a", "b"][at % 2] };
    let single = table("t.csv", "x,y", 40, |at| format!("{},{}", at % 2, class(at)));
    assert!(first(single.path(), "t.csv", "y").1["accuracy"].as_f64().unwrap() > 0.9);

    let header: String = (0..500).map(|column| format!("x{column},")).collect();
    let wide = table("t.csv", &(header + "y"), 30, |at| {
        (0..=500).map(|column| ((at + column) % 2).to_string()).collect::<Vec<_>>().join(",")
    });
    let (pipeline, best) = first(wide.path(), "t.csv", "y");
    assert!(pipeline.len() < 1500 && best["accuracy"] == 1.0, "{pipeline}");

    let sparse = table("t.libsvm", "", 20, |at| format!("{} {}:3", at % 2, at % 2 + 1));
    assert_eq!(first(sparse.path(), "t.libsvm", "label").1["accuracy"], 1.0);
}

#[test]
fn what_cannot_be_learned_says_why() {
    let folder =
        table("t.csv", "id,same,day,price", 30, |at| format!("{at},1,03/04/20{at:02},${at}"));
    let ran = init(folder.path(), "t.csv", "id");
    assert!(ran.status == 2 && ran.err.contains("date_order"), "{}", ran.err);
    let cases = [
        ("prise", "did you mean `price`?"),
        ("same", "fewer than two different values"),
        ("day", "holds dates"),
        ("price", "too few rows of each value"),
    ];
    for (target, cause) in cases {
        let words = ["init", "t.csv", "--read", "date_order: 'dmy'", "--target", target];
        let ran = sheaf(folder.path(), &words, "");
        assert!(ran.status == 2 && ran.out.is_empty() && ran.err.contains(cause), "{}", ran.err);
    }
}
