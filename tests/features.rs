//! The feature steps on tables that are too large for a golden script.

use serde_json::json;

use crate::harness::{folder_with, folder_with_lines, number, rows};

#[test]
fn fifty_thousand_categories_get_an_index_each() {
    let lines = (0..60_000).map(|row| format!("{},c{:05}", row % 50_000, row % 50_000));
    let folder = folder_with_lines("t.csv", "number,name", lines);
    let encoded = rows(folder.path(), r#"read("t.csv") | one_hot(name)"#);
    assert_eq!(encoded.len(), 60_000);
    for row in encoded {
        assert_eq!(row["name"], json!([{"index": row["number"], "value": 1.0}]));
    }
}

#[test]
fn a_sparse_column_of_a_million_features_is_scaled_but_not_shifted() {
    let folder = folder_with(&[("t.libsvm", "1 1:2 1000000:3\n0 1:4\n1 1:6 1000000:-3\n0 1:8\n")]);
    for (method, first, last) in [
        ("standard", 2.0 / 5f64.sqrt(), 2f64.sqrt()),
        ("minmax", 2.0 / 6.0, 0.5),
        ("maxabs", 0.25, 1.0),
        ("robust", 2.0 / 3.0, 2.0),
    ] {
        let pipeline = format!(r#"read("t.libsvm") | scale(features, method: "{method}")"#);
        let scaled = rows(folder.path(), &pipeline);
        let entries = scaled[0]["features"].as_array().unwrap();
        let values: Vec<f64> = entries.iter().map(|entry| number(&entry["value"])).collect();
        assert_eq!(values.len(), 2);
        assert!((values[0] - first).abs() < 1e-12 && (values[1] - last).abs() < 1e-12, "{method}");
    }
}

#[test]
fn a_median_over_many_blocks_is_that_of_the_training_rows() {
    let value = |row: usize| (row % 50 > 1).then_some(row * 7919 % 10_007);
    let cell = |row| value(row).map_or(String::new(), |x| x.to_string());
    let lines = (0..40_000).map(|row| format!("{},{},{},0.5", row % 2, cell(row), cell(row)));
    let folder = folder_with_lines("t.csv", "fold,x,was,y", lines);
    let pipeline =
        r#"read("t.csv") | target(y) | folds(by: fold) | impute(x, strategy: "median") | collect"#;
    let medians = [1, 0].map(|trained: usize| {
        let mut values: Vec<usize> = (trained..40_000).step_by(2).filter_map(value).collect();
        values.sort_unstable();
        (values[(values.len() - 1) / 2] + values[values.len() / 2]) as f64 / 2.0
    });
    let filled = rows(folder.path(), pipeline);
    assert_eq!(filled.len(), 40_000);
    for row in filled {
        let expected = row["was"].as_f64().unwrap_or(medians[number(&row["fold"]) as usize]);
        assert_eq!(number(&row["x"]), expected);
    }
}

/// An ID's own mean target is its target, so a model that met it would predict by it alone.
#[test]
fn target_encoding_an_id_tells_a_model_nothing() {
    let lines = (0..600).map(|row| format!("id{row},{}.5,{}", row * 37 % 101, row % 3));
    let folder = folder_with_lines("t.csv", "id,y,fold", lines);
    let encoded = rows(folder.path(), r#"read("t.csv") | target(y) | target_encode(id)"#);
    assert!(encoded.iter().all(|row| (number(&row["id"]) - 50.5).abs() < 3.0));
}

#[test]
fn held_out_rows_change_nothing_that_their_fold_learns() {
    let fold_zero = |changed: bool| {
        let line = |row: usize| match changed && row > 0 && row.is_multiple_of(3) {
            true => format!("0,a new city {row},{row}000.5,-{row}.5"),
            false => format!("{},city {},{}.5,{}.5", row % 3, row % 7, row % 11, row % 5),
        };
        let folder = folder_with_lines("t.csv", "fold,city,x,y", (0..90).map(line));
        let pipeline = r#"read("t.csv") | target(y) | folds(by: fold)
            | sweep(one_hot(city), target_encode(city))
            | sweep(scale(x), scale(x, method: "robust"), bin(x)) | ridge | predictions"#;
        let mut predicted = rows(folder.path(), pipeline);
        predicted.retain(|row| row["fold"] == 0 && row["x"] == 0.5 && row["y"] == 0.5);
        predicted
    };
    let predicted = fold_zero(false);
    assert_eq!(predicted.len(), 6);
    assert_eq!(predicted, fold_zero(true));
}
