//! Against a real S3 server: `.ci/s3 cargo test --release --workspace --test sheaf s3 -- --ignored`.

use super::{Cluster, run_here, svm};

#[test]
#[ignore = "needs the server that .ci/s3 starts"]
fn s3_serves_as_input_output_and_store() {
    let bucket = std::env::var("SHEAF_TEST_BUCKET").expect("run this under .ci/s3");
    let cluster = Cluster::start(&["1", "1"]);
    let store = format!("{bucket}/store");
    let there =
        |pipeline: &str| run_here(pipeline, &["--cluster", &cluster.url, "--store", &store]);
    let expected = run_here(&svm(4, 2), &[]).ok();

    for name in ["digits.csv", "digits.parquet"] {
        run_here(&format!("read(\"digits.csv\") | write(\"{bucket}/{name}\")"), &[]).ok();
        let pipeline = svm(4, 2).replace("digits.csv", &format!("{bucket}/{name}"));
        assert_eq!(run_here(&pipeline, &[]).ok(), expected);
        there(&format!("{pipeline} | write(\"{bucket}/scores.csv\")")).ok();
        assert_eq!(there(&format!("read(\"{bucket}/scores.csv\")")).ok(), expected);
    }
    let left = run_here(&format!("read(\"{store}/**/*\", format: \"lines\")"), &[]);
    assert!(left.err.contains("no file matches"), "{}{}", left.out, left.err);
}

#[test]
#[ignore = "needs the server that .ci/s3 starts"]
fn an_s3_object_is_cached_until_it_is_replaced() {
    let bucket = std::env::var("SHEAF_TEST_BUCKET").expect("run this under .ci/s3");
    let place = crate::cache::Place::new(9);
    let total = format!("read('{bucket}/n.csv') | aggregate(total: sum(n))");
    for n in [1, 2] {
        place.run(&format!("read('table.csv') | derive(n: {n}) | write('{bucket}/n.csv')"), &[]);
        assert_eq!(place.run(&total, &[]).shown.1, format!("total\n{}\n", 9 * n));
        assert!(place.run(&total, &[]).is_all_cached());
    }
}
