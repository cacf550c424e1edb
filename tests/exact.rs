//! `knapsack` and `best_subset`, through the binary.

use crate::harness::{example_data, folder_with_lines, outside, rows, sheaf};

#[test]
fn a_search_that_runs_out_of_time_fails_alone_with_its_best_and_its_bound() {
    // No subset of these weighs exactly half of them, and only trying them all would show it.
    let mut random = sheaf_kernels::random::Random::new(0);
    let weights: Vec<u64> = (0..58).map(|_| random.bits() >> 8).collect();
    let folder = folder_with_lines("w.csv", "w", weights.iter().map(u64::to_string));
    let half = weights.iter().sum::<u64>() / 2;
    let pipeline = format!(
        "read('w.csv') | knapsack(w, weight: w, capacity: sweep({half}, 1e30), timeout: 0.001) \
         | aggregate(n: count(*)) | collect | select(n)"
    );
    let ran = sheaf(folder.path(), &["run", "-"], &pipeline);
    assert_eq!((ran.status, &*ran.out), (3, "n\n58\n"), "{}", ran.err);
    assert!(ran.err.contains("the best so far is worth") && ran.err.contains("none is worth more"));
}

/// Adding features one by one would keep `s1` at five features; the best
/// five leave it out. The sets come from trying all 1,023 with NumPy.
#[test]
fn the_best_subsets_of_the_diabetes_data_are_not_nested() {
    let chosen = |k: usize| {
        let pipeline = format!(
            "read('diabetes.csv') | drop(fold) | target(target) | best_subset({k}) | ridge | fit \
             | inspect | sort(feature)"
        );
        let rows = rows(&example_data(), &pipeline);
        rows.iter().map(|row| row["feature"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([4, 5].map(chosen), ["bmi bp s1 s5", "bmi bp s3 s5 sex"]);
}

#[test]
#[ignore = "needs ../shared/data"]
fn outside_knapsacks_have_their_known_values() {
    let folder = outside("knapsack");
    let cases = rows(&folder, "read('expected.csv')");
    assert!(!cases.is_empty());
    for case in cases {
        let (file, capacity) = (&case["file"], &case["capacity"]);
        let pipeline = format!(
            "read({file}) | knapsack(value, weight: weight, capacity: {capacity}) \
             | aggregate(value: sum(value), fits: sum(weight) <= {capacity})"
        );
        let found = &rows(&folder, &pipeline)[0];
        assert_eq!((&found["value"], &found["fits"]), (&case["value"], &true.into()), "{file}");
    }
}
