//! Searches past the grid, checked against the grid.

use serde_json::Value;

use crate::harness::{example_data, rows};

fn scores(sweep: &str, search: &str) -> Vec<Value> {
    let start = "read('digits.csv') | target(target) | folds(by: fold) | scale(numeric(), method: 'maxabs')";
    rows(
        &example_data(),
        &format!(
            "param alpha = {sweep}\n{start} | svm(alpha: $alpha, epochs: 3) | score(accuracy{search})"
        ),
    )
}

/// Each row that has a score has the one that its variant gets in a grid.
fn assert_scores_are_the_grids(found: &[Value]) {
    let scored: Vec<&Value> = found.iter().filter(|row| !row["accuracy"].is_null()).collect();
    let alphas: Vec<String> = scored.iter().map(|row| row["alpha"].to_string()).collect();
    let grid = scores(&format!("sweep({})", alphas.join(", ")), "");
    assert_eq!(grid.iter().collect::<Vec<_>>(), scored);
}

fn best(rows: &[Value]) -> f64 {
    rows[0]["accuracy"].as_f64().unwrap()
}

#[test]
fn random_draws_from_a_billion_variants() {
    let found = scores("logspace(1e-6, 1, 1000000000)", ", search: 'random', budget: 7");
    assert_eq!(found.len(), 7);
    assert_scores_are_the_grids(&found);
    assert_eq!(scores("sweep(0.1, 0.01)", ", search: 'random', budget: 7").len(), 2);
}

#[test]
fn halving_scores_only_its_finalists_in_full() {
    let sweep = "logspace(1e-6, 10, 40)";
    let found = scores(sweep, ", search: 'halving'");
    assert_eq!(
        (found.len(), found.iter().filter(|row| !row["accuracy"].is_null()).count()),
        (40, 7)
    );
    assert_scores_are_the_grids(&found);
    assert!(best(&found) > best(&scores(sweep, "")) - 0.005);
}

#[test]
fn refine_adds_values_around_the_winner() {
    let coarse = "logspace(1e-6, 1, 3)";
    let found = scores(coarse, ", search: 'refine'");
    assert_eq!(found.len(), 7);
    assert!(found.iter().all(|row| (1e-6..=1.0).contains(&row["alpha"].as_f64().unwrap())));
    assert_scores_are_the_grids(&found);
    assert!(best(&found) >= best(&scores(coarse, "")));
    assert_eq!(scores(coarse, ", search: 'refine', budget: 6").len(), 6);
}
