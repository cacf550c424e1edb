//! Whatever could change a result is a miss.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use super::{Place, svm};

const TOTAL: &str = "read('n*.csv') | aggregate(total: sum(n))";

#[test]
fn a_file_rewritten_at_once_with_its_size_and_time_is_read_again() {
    let place = Place::new(0);
    let mut time = None;
    for digit in 1..=6 {
        fs::write(place.path("n.csv"), format!("n\n{digit}\n10\n")).unwrap();
        let file = File::open(place.path("n.csv")).unwrap();
        file.set_modified(*time.get_or_insert(file.metadata().unwrap().modified().unwrap()))
            .unwrap();
        assert_eq!(place.run(TOTAL, &[]).shown.1, format!("total\n1{digit}\n"));
    }
    assert!(place.run(TOTAL, &[]).is_all_cached());
}

#[test]
fn a_glob_that_gains_or_loses_a_file_is_read_again() {
    let place = Place::new(0);
    fs::write(place.path("n1.csv"), "n\n1\n").unwrap();
    assert_eq!(place.run(TOTAL, &[]).shown.1, "total\n1\n");
    fs::write(place.path("n2.csv"), "n\n2\n").unwrap();
    assert_eq!(place.run(TOTAL, &[]).shown.1, "total\n3\n");
    fs::remove_file(place.path("n1.csv")).unwrap();
    assert_eq!(place.run(TOTAL, &[]).shown.1, "total\n2\n");
}

#[test]
fn a_large_file_whose_types_change_is_surveyed_again() {
    let place = Place::new(0);
    for (last, expected) in [("100", "total\n400100\n"), ("0.5", "total\n400000.5\n")] {
        fs::write(place.path("n.csv"), format!("n\n{}{last}\n", "1\n".repeat(400_000))).unwrap();
        assert_eq!([(); 2].map(|()| place.run(TOTAL, &[]).shown.1), [expected; 2]);
    }
}

#[test]
fn another_seed_rule_cpu_or_build_finds_nothing() {
    let (place, pipeline) = (Place::new(200), svm("0.1, 0.01"));
    place.run(&pipeline, &[]);
    for options in [["--seed", "1"], ["--disable", "affine"], ["--disable", "fold-stats"]] {
        assert!(place.checked(&pipeline, &options).is_none_cached(), "{options:?}");
    }
    let mut scalar = place.command(&[]);
    scalar.env("SHEAF_SIMD", "scalar");
    assert!(place.run_with(scalar, &pipeline, &[]).is_none_cached());

    // Another process makes the copy: a file that this one had open could not be run at once.
    let (built, other) = (place.command(&[]), place.path("other"));
    assert!(Command::new("cp").arg(built.get_program()).arg(&other).status().unwrap().success());
    assert!(place.run_with(place.here(Command::new(other)), &pipeline, &[]).is_none_cached());
    assert!(place.run(&pipeline, &["--threads", "1"]).is_all_cached());
}

#[test]
fn a_model_saved_again_under_one_name_predicts_anew() {
    let place = Place::new(200);
    let judged = "read('table.csv') | predict('m.model') | aggregate(top: max(prediction))";
    let tops = ["0.001", "1000"].map(|alpha| {
        let fit = format!("select(a, value) | target(value) | ridge(alpha: {alpha}) | fit");
        place.run(&format!("read('table.csv') | {fit} | save('m.model')"), &[]);
        place.checked(judged, &[]).shown.1
    });
    assert_ne!(tops[0], tops[1]);
    assert!(place.run(judged, &[]).is_all_cached());
}

#[test]
fn what_is_not_pure_is_never_kept() {
    let place = Place::new(200);
    let noisy = "select(a, value) | target(value) | derive(a: a + random()) | ridge | fit";
    place.run(&format!("read('table.csv') | {noisy} | save('m.model')"), &[]);
    for steps in [
        "derive(r: random()) | aggregate(total: sum(r))",
        "filter(count < sweep(3, 6)) | aggregate(total: sum(a * random()))",
        "sql('select sum(a * random()) as total from input')",
        "derive(r: random()) | sort(a) | limit(2)",
        "predict('m.model') | aggregate(total: sum(prediction))",
    ] {
        let [first, again] =
            [(); 2].map(|()| place.run(&format!("read('table.csv') | {steps}"), &[]).shown);
        assert_eq!((first.0, again.0), (0, 0), "{steps}: {}", first.2);
        assert_ne!(first.1, again.1, "{steps}");
    }
}

#[test]
fn a_file_that_changes_during_runs_leaves_nothing_stale() {
    let place = Place::new(0);
    fs::write(place.path("n.csv"), format!("n\n{}", "1\n".repeat(20_000))).unwrap();
    let mut file = File::options().append(true).open(place.path("n.csv")).unwrap();
    let mut total = 20_000;
    std::thread::scope(|scope| {
        let runs = scope.spawn(|| [(); 4].map(|()| place.run(TOTAL, &[]).shown.0));
        while !runs.is_finished() {
            file.write_all(b"1\n").unwrap();
            total += 1;
            std::thread::sleep(std::time::Duration::from_millis(total % 40));
        }
    });
    assert_eq!(place.run(TOTAL, &[]).shown.1, format!("total\n{total}\n"));
}
