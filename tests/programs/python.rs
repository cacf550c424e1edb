//! Python models.

use std::fs;
use std::process::Command;

use super::{Folder, assert_fails};
use crate::harness::{root, rows, sheaf};

#[test]
#[ignore = "needs pyarrow, pandas and scikit-learn"]
fn a_sweep_gives_the_scores_of_grid_search() {
    let folder = Folder::with(&[("searches.py", include_str!("searches.py"))]);
    let folder = folder.example("cancer.csv").example("glosses.csv").example("diabetes.csv");
    let python = std::env::var("SHEAF_PYTHON").unwrap_or("python3".into());
    let squared = ("rmse", "neg_root_mean_squared_error");
    for (peer, data, target, (metric, scoring), models) in [
        (
            "forest",
            "cancer.csv",
            "target",
            ("log_loss", "neg_log_loss"),
            &["python('searches.py:forest')"][..],
        ),
        (
            "margin",
            "cancer.csv",
            "target",
            ("roc_auc", "roc_auc"),
            &["python('searches.py:margin')"],
        ),
        (
            "named",
            "diabetes.csv",
            "target",
            squared,
            &["python('searches.py:named', as_frame: true)"],
        ),
        (
            "words",
            "glosses.csv",
            "topic",
            ("accuracy", "accuracy"),
            &["python('searches.py:words')", "tfidf(gloss) | python('searches.py:bayes')"],
        ),
    ] {
        let mut search = Command::new(&python);
        search.args(["searches.py", peer, data, target, scoring]).current_dir(folder.path());
        let expected = crate::harness::Ran::from(search.output().unwrap()).ok();
        let expected: Vec<f64> = expected.split_whitespace().map(|s| s.parse().unwrap()).collect();
        let pipeline = format!(
            "param p = sweep(1, 4)\nread('{data}') | target({target}) | folds(by: fold)
            | sweep({}) | score({metric}) | sort(p)",
            models.join(", ")
        );
        let found = rows(folder.path(), &pipeline);
        assert_eq!(found.len(), 2 * models.len());
        for (at, row) in found.iter().enumerate() {
            let gap = row[metric].as_f64().unwrap() - expected[at / models.len()];
            assert!(gap.abs() < 1e-9, "{peer}: {row} {expected:?}");
        }
    }
}

/// `derive` can work out what it predicts. It reads `a` in `fit`, and `b` only on one row.
const OWN: &str = "import numpy as np
from helper import OFFSET
open('imported', 'a').close()
def double(batch, params):
    return batch.set_column(0, 'x', [2 * x for x in batch['x'].to_pylist()])
class Line:
    def __init__(self, params):
        self.params = params
    def fit(self, x, y):
        self.slope = self.params['a']
    def predict(self, x):
        return np.array([self.slope * v + OFFSET + (self.params['b'] if v == 200 else 0) + (self.params['c'] if v < 0 else 0) for v in x[:, 0]])
def line(params):
    return Line(params)";

#[test]
#[ignore = "needs pyarrow"]
fn a_saved_model_holds_its_code_and_runs_none_of_it_unasked() {
    let data =
        (1..=100).fold("x,y\n".into(), |all: String, x| all + &format!("{x},{}\n", 4 * x + 1));
    let folder = Folder::with(&[("in.csv", &data), ("own.py", OWN), ("helper.py", "OFFSET = 1")]);
    let scores = folder.run(
        "param a = sweep(1, 2, 3)\nparam b = sweep(5, 0)\nparam c = 1000
        scores = read('in.csv') | target(y) | folds(4) | python('own.py:double')
          | python('own.py:line') | score(mae)
        scores | select(a, b, mae) | limit(2)
        scores | best | save('m.model')",
    );
    assert_eq!(scores.ok(), "a,b,mae\n2,0,0.0\n2,5,0.05\n");

    let other = Folder::with(&[("new.csv", "x\n7\n-1\n")]);
    fs::copy(folder.path().join("m.model"), other.path().join("m.model")).unwrap();
    drop(folder);
    let predict = ["predict", "m.model", "new.csv", "--allow-programs"];
    assert_fails(other.sheaf(&predict[..3], ""), 2, &["runs Python code", "--allow-programs"]);
    assert!(!other.path().join("imported").exists());
    assert_eq!(other.sheaf(&predict, "").ok(), "x,prediction\n7,29.0\n-1,997.0\n");
    let resident = ["predict", "m.model", "-", "--format", "jsonl", "--allow-programs"];
    assert_eq!(
        sheaf(other.path(), &resident, "{\"x\":7}\n").ok(),
        "{\"x\":7,\"prediction\":29.0}\n"
    );
}

#[test]
#[ignore = "needs pyarrow and scikit-learn"]
fn sharing_changes_no_answer_even_without_a_random_state() {
    let code = "from sklearn.ensemble import ExtraTreesClassifier
from sklearn.naive_bayes import GaussianNB
def model(params):
    return GaussianNB() if params['kind'] == 'dense' else ExtraTreesClassifier(params['trees'])";
    let folder = Folder::with(&[("m.py", code)]).example("wine.csv");
    let pipeline = "param kind = sweep('dense', 'trees')\nparam trees = sweep(0, 1, 3)
        read('wine.csv') | derive(strong: alcohol > 13) | target(target) | folds(3)
          | bin(hue) | python('m.py:model', by: sweep([], [strong])) | score(log_loss, accuracy)";
    let shared = folder.run(pipeline);
    assert_eq!((shared.status, shared.out.lines().count()), (3, 9), "{}", shared.err);
    assert_eq!(shared.out.matches("n_estimators").count(), 2, "{}", shared.out);
    let alone = ["run", "p.sheaf", "--share", "none", "--threads", "1", "--disable", "nest"];
    assert_eq!(folder.sheaf(&alone, pipeline).out, shared.out);
}

#[test]
#[ignore = "needs pyarrow and scikit-learn"]
fn the_example_runs() {
    let read = |name| fs::read_to_string(root().join("examples/programs").join(name)).unwrap();
    let folder = Folder::with(&[("estimators.py", &read("estimators.py"))]).example("cancer.csv");
    let scores = rows(folder.path(), &read("cancer.sheaf").replace("../data/", ""));
    assert!(scores.len() == 2 * (2 + 3) && scores[0]["roc_auc"].as_f64().unwrap() > 0.98);
    let predict = ["predict", "cancer.model", "cancer.csv", "--allow-programs"];
    let out = folder.sheaf(&predict, "").ok();
    let is_right = |line: &&str| line.matches("benign").count() != 1;
    assert!(out.lines().filter(is_right).count() > 540, "{out:.500}");
}
