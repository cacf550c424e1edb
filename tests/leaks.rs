//! Changing a fold's held-out rows leaves that fold's model the same bytes.

use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::plan::{Kind, Op};
use sheaf_compiler::{NodeId, Operator, Over, Share};
use sheaf_steps::operator::{Query, QueryInput, Result, Runner, Sink, State};

use crate::harness::{folder_with, sheaf};
use crate::mechanism::{Kept, compile, config};
use crate::table::{self, Row};
use crate::toy;

/// The states that `Spy` last saw, each in every fold.
static SEEN: Mutex<Vec<Vec<ArrayRef>>> = Mutex::new(Vec::new());

#[derive(Serialize, Deserialize)]
struct Spy;

impl Operator for Spy {
    const NAME: &'static str = "spy";

    fn label(&self) -> String {
        "spy".into()
    }
}

impl Query for Spy {
    fn query(&self, input: &QueryInput, _: &mut dyn Sink) -> Result<()> {
        let arrays = |folds: &Vec<Result<State>>| {
            folds.iter().map(|s| Ok(s.clone()?.array().clone())).collect()
        };
        *SEEN.lock().unwrap() = input.states.iter().map(arrays).collect::<Result<_>>()?;
        Ok(())
    }
}

/// All that `model` learns in each of the first two folds. The plan's last query is made to read it.
fn learned(rows: &[Row], steps: &str, model: &str) -> [Vec<ArrayRef>; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = table::write(rows, folder.path());
    let mut plan = compile(&format!("read('{}') | {steps}", path.display()), Share::Auto);
    let of_model = plan.units.iter().filter(|unit| unit.step == model && unit.per_fold);
    let is_learned = |id: &NodeId| {
        matches!(
            plan[*id].kind,
            Kind::Derive | Kind::Gather(Over::Training) | Kind::Sum { over: Over::Training, .. }
        )
    };
    let states: Vec<NodeId> = of_model.flat_map(|unit| unit.nodes()).filter(is_learned).collect();
    assert!(!states.is_empty(), "{steps}");
    let scores = plan
        .nodes_mut()
        .iter_mut()
        .rfind(|node| node.kind == Kind::Query { splits: false })
        .unwrap();
    scores.states = states;
    scores.operator = Some(Arc::new(Op::new(Spy::NAME, ().into())));
    plan.jobs.iter_mut().for_each(|job| job.frees_states.clear());

    let mut registry = toy::registry();
    registry.add_operators(&[Runner::query::<Spy>()]);
    let outcome = sheaf_runtime::run(plan, &registry, config(), &mut Kept::default()).unwrap();
    assert_eq!(outcome.errors, [], "{steps}");
    let seen = std::mem::take(&mut *SEEN.lock().unwrap());
    [0, 1].map(|fold| seen.iter().map(|state| state[fold].clone()).collect())
}

#[test]
fn held_out_rows_leave_no_trace_in_their_folds_model() {
    let rows = table::rows(1, 600);
    // Fold 0 gets other values, other labels, new words and categories, and fewer rows.
    let mut others = table::rows(2, 120).into_iter().map(|row| Row {
        a: row.a * 1000.0,
        colour: format!("a {}", row.colour),
        text: format!("aardvark {}", row.text),
        fold: 0,
        ..row
    });
    let changed: Vec<Row> = rows
        .iter()
        .filter_map(|row| if row.fold == 0 { others.next() } else { Some(row.clone()) })
        .collect();

    let classes = "drop(value) | target(class) | folds(by: fold)";
    let values = "drop(class) | target(value) | folds(by: fold)";
    let encoded = "drop(text) | impute(numeric()) | scale(numeric()) | one_hot(colour)";
    let cases = [
        (classes, encoded, "svm", "(alpha: sweep(0.001, 0.1)) | score(accuracy)"),
        (classes, "select(text) | tfidf(text, min_df: 2)", "naive_bayes", " | score(accuracy)"),
        (values, encoded, "ridge", " | score(rmse)"),
        (values, encoded, "kmeans", "(3) | score(inertia)"),
    ];
    for (start, features, model, rest) in cases {
        let steps = format!("{start} | {features} | {model}{rest}");
        let ([before, other_before], [after, other_after]) =
            (learned(&rows, &steps, model), learned(&changed, &steps, model));
        assert!(before == after, "{steps}");
        assert!(other_before != other_after, "the other folds do train on those rows: {steps}");
    }
}

#[test]
fn a_feature_from_the_target_is_seen_through_a_union() {
    let folder = folder_with(&[("t.csv", "x,y\n1,2.5\n2,1.5\n4,0.5\n")]);
    let check = |steps: &str| {
        let pipeline =
            format!("t = read('t.csv')\n{steps} | target(y) | folds(2) | ridge | score(r2)");
        sheaf(folder.path(), &["check", "-"], &pipeline)
    };
    for steps in ["t | derive(z: y * 2) | union(t)", "t | union(t | derive(z: y)) | union(t)"] {
        assert!(check(steps).err.contains("`z` is a feature derived from the target"), "{steps}");
    }
    check("t | union(t | derive(old: y, y: x) | derive(x: old) | drop(old))").ok();
}

#[test]
fn a_key_from_the_target_is_refused_unless_the_model_only_clusters() {
    let folder = folder_with(&[("t.csv", "x,y\n1,a\n2,b\n4,a\n")]);
    let check = |steps: &str| {
        let pipeline =
            format!("read('t.csv') | derive(z: y = 'a') | target(y) | keep(z) | {steps}");
        sheaf(folder.path(), &["check", "-"], &pipeline)
    };
    for key in ["y", "z"] {
        let ran = check(&format!("folds(2) | knn(by: {key}) | score(accuracy)"));
        assert!(ran.err.contains(&format!("grouping by `{key}` gives the target away")));
    }
    check("kmeans(1, by: y) | fit | inspect").ok();
}

#[test]
fn no_second_table_learns_before_the_split() {
    let folder = folder_with(&[("t.csv", "x,y\n1,2.5\n2,1.5\n4,0.5\n")]);
    for steps in [
        "union(scaled) | target(y) | folds(2)",
        "join(scaled | drop(y), on: x) | target(y) | folds(2)",
        "sql('select * from scaled') | target(y) | folds(2)",
        "target(y) | holdout(scaled)",
    ] {
        let pipeline =
            format!("t = read('t.csv')\nscaled = t | scale(x)\nt | {steps} | ridge | score(r2)");
        let ran = sheaf(folder.path(), &["check", "-"], &pipeline);
        assert!(ran.err.contains("`scale` would learn from the held-out rows"), "{steps}");
    }
}
