//! The figures in a run's report and picture, against what the steps themselves give.
//! `browser/` tests the page that draws them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use roxmltree::{Document, Node};
use serde_json::{Value, json};

use crate::harness::{Ran, number, root, rows, sheaf};

const WINE: &str = r#"read("data/wine.csv") | target(target) | folds(by: fold) | scale(numeric())"#;

/// Runs a command on the examples' data, and gives the file that its last option names.
fn written(words: &[&str], name: &str, pipeline: &str) -> (Ran, String) {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join(name);
    let ran =
        sheaf(&root().join("examples"), &[words, &[path.to_str().unwrap()]].concat(), pipeline);
    let text = fs::read_to_string(path).unwrap_or_else(|_| panic!("no file: {}", ran.err));
    (ran, text)
}

/// The data that the page draws. Asking for it changes nothing else about the run.
fn report(pipeline: &str) -> Value {
    let (ran, page) = written(&["run", "-", "--report"], "report.html", pipeline);
    let plain = sheaf(&root().join("examples"), &["run", "-"], pipeline);
    assert_eq!((ran.status, ran.out), (plain.status, plain.out));
    let (_, rest) = page.split_once(r#"<script id="data" type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn table(pipeline: &str) -> Vec<Value> {
    rows(&root().join("examples"), pipeline)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn cards<'a>(svg: &'a Document) -> Vec<Node<'a, 'a>> {
    svg.descendants().filter(|node| node.attribute("class") == Some("card")).collect()
}

/// What is drawn on a card, without its tooltip.
fn words(card: &Node) -> String {
    let drawn = card.descendants().filter(|node| node.has_tag_name("text"));
    let pieces = drawn.flat_map(|text| text.descendants().filter(Node::is_text));
    pieces.flat_map(|piece| piece.text().unwrap().split_whitespace()).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_folds_are_those_of_per_fold() {
    let sweep = format!("{WINE} | logistic(C: sweep(0.001, 0.1, 10))");
    let per_fold = table(&format!("{sweep} | score(log_loss, accuracy, per_fold: true)"));
    for options in ["", ", per_fold: true"] {
        let data = report(&format!("{sweep} | score(log_loss, accuracy{options})"));
        let board = &data["boards"][0];
        assert_eq!(board["ranks"], json!([1, 2, 3]));
        for (row, folds) in per_fold.chunks(3).enumerate() {
            assert_eq!(board["axes"][0]["numbers"][row], folds[0]["logistic.C"]);
            for metric in list(&board["metrics"]) {
                let name = metric["name"].as_str().unwrap();
                assert_eq!(metric["higher_is_better"], name == "accuracy");
                let drawn = list(&metric["folds"][row]).iter().map(|score| number(score) as f32);
                assert!(drawn.eq(folds.iter().map(|fold| number(&fold[name]) as f32)));
            }
        }
    }
}

#[test]
fn the_winner_is_the_one_that_best_takes() {
    let scores = format!("scores = {WINE} | logistic(C: sweep(0.001, 10)) | score(log_loss)\n");
    for (ending, row, c) in
        [("scores", 0, 10.0), ("scores | filter(rank = 2) | best | inspect", 1, 0.001)]
    {
        let data = report(&format!("{scores}{ending}"));
        let board = &data["boards"][0];
        assert_eq!((&board["winner"], &board["name"]), (&json!(row), &json!("scores")));

        let model = format!("{WINE} | logistic(C: {c})");
        let mut counts = [[0; 3]; 3];
        let class =
            |name: &Value| list(&board["predictions"]["classes"]).iter().position(|c| c == name);
        for row in table(&format!("{model} | predictions")) {
            counts[class(&row["target"]).unwrap()][class(&row["prediction"]).unwrap()] += 1;
        }
        assert_eq!(board["predictions"]["counts"], json!(counts));

        let largest = "filter(class = 'class_1') | sort(abs(coefficient) desc) | limit(8)";
        let expected = table(&format!("{model} | fit | inspect | {largest}"));
        let expected: Vec<_> =
            expected.iter().map(|r| json!([r["feature"], r["coefficient"]])).collect();
        assert_eq!(
            board["features"]["groups"][1],
            json!({"name": "class class_1", "rows": expected})
        );
    }
}

#[test]
fn residuals_are_held_out_and_in_the_targets_units() {
    let model = r#"read("data/diabetes.csv") | target(target, transform: "log") | folds(by: fold)
                   | ridge(alpha: 0.1)"#;
    let data = report(&format!("{model} | score(rmse)"));
    let rows = table(&format!("{model} | predictions"));
    let points = list(&data["boards"][0]["predictions"]["points"]);
    assert_eq!(points.len(), rows.len());
    for (point, row) in points.iter().zip(&rows) {
        let (actual, predicted) = (number(&row["target"]), number(&row["prediction"]));
        assert_eq!(
            [0, 1].map(|at| number(&point[at]) as f32),
            [predicted as f32, (actual - predicted) as f32]
        );
    }
}

#[test]
fn clusters_have_sizes_and_centres() {
    let model = r#"read("data/iris.csv") | drop(target, fold) | kmeans(n_clusters: 3)"#;
    let data = report(&format!("{model} | score(inertia)"));
    let mut sizes = BTreeMap::new();
    for row in table(&format!("{model} | predictions")) {
        *sizes.entry(row["prediction"].to_string()).or_insert(0) += 1;
    }
    assert_eq!(data["boards"][0]["predictions"]["sizes"], json!(Vec::from_iter(sizes)));
    assert_eq!(data["boards"][0]["features"]["groups"][2]["rows"][0][0], "petal_length");
}

#[test]
fn only_scores_that_the_run_needs_are_reported() {
    let unused = format!("unused = {WINE} | knn(n_neighbors: sweep(1, 5000)) | score(accuracy)");
    let data = report(&format!("{unused}\nread(\"data/iris.csv\") | limit(1)"));
    assert_eq!(data["boards"], json!([]));
}

#[test]
fn a_test_set_has_its_own_table_and_a_refit_adds_no_variant() {
    let data = report(&format!(
        "winner = {WINE} | tree(max_depth: sweep(1, 2, 3)) | score(accuracy) | best
         read(\"data/wine.csv\") | limit(100) | predict(winner) | score(accuracy)"
    ));
    assert!(data["headline"].as_str().unwrap().starts_with("3 variants x 3 folds"));
    let test = &data["boards"][1];
    assert_eq!(
        number(&test["predictions"]["right"]) / 100.0,
        number(&test["metrics"][0]["means"][0])
    );
}

#[test]
fn a_search_shows_what_it_dropped() {
    let data = report(&format!(
        "{WINE} | svc(C: logspace(0.01, 10, 18)) | score(accuracy, search: \"halving\")"
    ));
    assert!(data["headline"].as_str().unwrap().starts_with("18 variants x 3 folds"));
    let board = &data["boards"][0];
    let folds = |row: usize| list(&board["metrics"][0]["folds"][row]).len();
    assert_eq!([folds(0), folds(17)], [3, 1]);
    let path = |row: usize| {
        let place = &board["paths"]["places"][number(&board["variants"][row]) as usize];
        list(&board["paths"]["paths"][number(place) as usize]).len()
    };
    assert!(path(0) > path(17));
}

#[test]
fn a_run_in_which_every_variant_fails_still_has_a_report() {
    let data = report(&format!("{WINE} | knn(n_neighbors: sweep(4000, 5000)) | score(accuracy)"));
    assert!(data["errors"][0].as_str().unwrap().starts_with("knn: "));
}

#[test]
fn a_winner_that_cannot_be_fitted_on_all_rows_only_leaves_a_gap() {
    // The nulls lie in the gap, where no fold trains or tests.
    let data = report(
        r#"read("data/weather.csv") | select(day, humid, temp)
           | derive(humid: case when day = date '2013-12-15' then null else humid end)
           | target(temp) | folds(2, time: day, test_size: 5, gap: 20)
           | ridge(alpha: sweep(1, 2)) | score(mae)"#,
    );
    assert_eq!(data["errors"], json!([]));
    assert_eq!(list(&data["missing"]).len(), 1);
    assert_eq!(data["boards"][0]["features"], Value::Null);
    assert_eq!(data["boards"][0]["predictions"]["kind"], "residuals");
}

#[test]
fn the_picture_marks_the_choice_the_winner_and_the_failure() {
    let pipeline = format!(
        "{WINE} | sweep(stump: tree(max_depth: 1), near: knn(n_neighbors: sweep(5, 5000))) | score(accuracy)"
    );
    let (ran, svg) = written(&["run", "-", "--plan"], "plan.svg", &pipeline);
    assert_eq!(ran.status, 3);
    let svg = Document::parse(&svg).unwrap();
    let steps = |is_chosen: &dyn Fn(&Node) -> bool| -> BTreeSet<String> {
        let chosen = cards(&svg).into_iter().filter(is_chosen);
        chosen.map(|card| words(&card).split(' ').next().unwrap().into()).collect()
    };
    let lit = steps(&|card| card.has_attribute("data-lit"));
    assert!(lit.contains("read") && lit.contains("knn") && !lit.contains("tree"), "{lit:?}");
    let saying = |text: &str| Vec::from_iter(steps(&|card| words(card).contains(text)));
    assert_eq!(saying("choice"), ["knn", "tree"]);
    assert_eq!(saying("choice near"), ["knn"]);
    assert_eq!(saying("1 variant failed"), ["knn"]);
}

#[test]
fn ten_thousand_variants_draw_at_most_forty_boxes() {
    let pipeline = r#"read("data/flights.csv") | filter(distance > range(1, 10))
        | derive(late: arr_delay > 15) | drop(arr_delay, flight_id) | target(late) | folds(5)
        | impute(numeric(), strategy: sweep("mean", "median"))
        | sweep(
            scale(numeric()) | one_hot(categorical()) | logistic(C: logspace(0.01, 10, 250)),
            boost(n_estimators: range(1, 50), num_leaves: range(2, 6)))
        | score(roc_auc, accuracy) | best | inspect"#;
    let (_, svg) = written(&["plan", "-", "-o"], "plan.svg", pipeline);
    assert!(svg.contains("10,000 variants x 5 folds"));
    assert!(cards(&Document::parse(&svg).unwrap()).len() <= 40);
}
