//! A learner that has too little memory to hold its rows or tables is slower, and gives the same bytes.

use crate::harness::{root, sheaf};

#[test]
fn little_memory_changes_no_result() {
    let digits = r#"read("digits.csv") | target(target) | folds(by: fold)"#;
    let models = [
        "kmeans(n_clusters: sweep(4, 20)) | score(inertia)",
        r#"one_hot(numeric()) | kmeans(init: "random") | score(inertia)"#,
        "svc(C: sweep(0.1, 10)) | score(accuracy)",
    ];
    for model in models {
        let run = |memory| {
            let pipeline = format!("{digits} | {model}");
            sheaf(&root().join("examples/data"), &["run", "-", "--memory", memory], &pipeline).ok()
        };
        assert_eq!(run("1MB"), run("1GB"));
    }
}
