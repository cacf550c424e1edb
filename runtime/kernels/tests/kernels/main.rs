//! Tests of the kernels, a module per topic.

mod bayes;
mod features;
mod gram;
mod graphs;
mod kmeans;
mod knapsack;
mod knn;
mod linear;
mod matrix;
mod metrics;
mod pca;
mod pegasos;
mod subset;
mod svc;
mod table;
mod text;
mod trees;

/// A process picks its instructions once, so each narrower choice gets a process of its own.
#[test]
fn kernels_that_name_their_instructions_pass_with_narrower_vectors() {
    for cap in ["avx2", "scalar"] {
        let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
        let ran =
            tests.args(["kmeans::", "gram::", "boosting"]).env("SHEAF_SIMD", cap).output().unwrap();
        let report = String::from_utf8_lossy(&ran.stdout);
        assert!(ran.status.success() && report.contains("plain_lloyd ... ok"), "{cap}: {report}");
    }
}
