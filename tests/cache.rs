//! The cache spares work, and changes nothing that a run prints or writes.

mod crashes;
mod folder;
mod staleness;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Ran, binary, files, finish};
use crate::{golden, properties, table};

/// A folder with `table.csv`, and a cache of its own.
pub struct Place {
    folder: TempDir,
    cache: TempDir,
}

impl Place {
    pub fn new(rows: usize) -> Self {
        let place = Self { folder: TempDir::new().unwrap(), cache: TempDir::new().unwrap() };
        table::write(&table::rows(0, rows), place.folder.path());
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// sheaf makes this folder itself.
    pub fn cache(&self) -> PathBuf {
        self.cache.path().join("sheaf")
    }

    pub fn entries(&self) -> Vec<PathBuf> {
        files(self.cache.path(), "sheaf-cache")
    }

    pub fn here(&self, mut command: Command) -> Command {
        command.current_dir(self.folder.path());
        command.env("SHEAF_CACHE", self.cache()).env_remove("SHEAF_CACHE_LIMIT");
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.here(binary());
        command.args(arguments);
        command
    }

    pub fn run(&self, pipeline: &str, options: &[&str]) -> Seen {
        self.run_with(self.command(&[]), pipeline, options)
    }

    pub fn run_with(&self, mut command: Command, pipeline: &str, options: &[&str]) -> Seen {
        let stats = tempfile::NamedTempFile::new().unwrap();
        command.args(["run", "-", "--stats"]).arg(stats.path()).args(options);
        let Ran { status, out, err } = finish(command, pipeline);
        let stats = serde_json::from_slice(&fs::read(stats.path()).unwrap()).unwrap_or_default();
        Seen { shown: (status, out, err), stats }
    }

    /// Runs with the cache, and checks what it shows against a run without.
    #[track_caller]
    pub fn checked(&self, pipeline: &str, options: &[&str]) -> Seen {
        let cached = self.run(pipeline, options);
        let afresh = self.run(pipeline, &[options, &["--no-cache"]].concat());
        assert_eq!(cached.shown, afresh.shown, "{pipeline}");
        assert!(afresh.units().all(|unit| unit["cached"] == false));
        cached
    }
}

pub struct Seen {
    /// The status, standard output and standard error.
    pub shown: (i32, String, String),
    stats: Value,
}

impl Seen {
    fn units(&self) -> impl Iterator<Item = &Value> {
        self.stats["units"].as_array().into_iter().flatten()
    }

    pub fn is_all_cached(&self) -> bool {
        self.shown.0 == 0 && self.units().all(|unit| unit["cached"] == true && unit["runs"] == 0)
    }

    pub fn is_none_cached(&self) -> bool {
        self.shown.0 == 0 && self.units().all(|unit| unit["cached"] == false)
    }

    /// A figure, summed over the reduces of one step.
    pub fn total(&self, step: &str, figure: &str) -> u64 {
        let own = self.units().filter(|unit| unit["step"] == step && unit["kind"] == "reduce");
        own.map(|unit| unit[figure].as_u64().unwrap()).sum()
    }
}

pub fn svm(alphas: &str) -> String {
    format!(
        "read('table.csv') | select(a, count, class) | target(class) | folds(3) | scale(numeric())
           | svm(alpha: sweep({alphas})) | score(accuracy)"
    )
}

#[test]
fn an_unchanged_rerun_runs_nothing_and_still_describes_the_whole_plan() {
    let place = Place::new(300);
    let (first, again) = (place.run(&svm("0.1, 0.01"), &[]), place.run(&svm("0.1, 0.01"), &[]));
    assert!(first.is_none_cached() && again.is_all_cached());
    assert_eq!(again.shown, first.shown);
    for (unit, before) in again.units().zip(first.units()) {
        let about =
            |unit: &Value| ["id", "kind", "inputs", "variants"].map(|key| unit[key].clone());
        assert_eq!(about(unit), about(before));
        assert_eq!(unit["bundles"].is_u64(), unit["kind"] == "shuffle");
    }
    assert_eq!((again.units().count(), &again.stats["folds"]), (first.units().count(), &3.into()));
}

#[test]
fn one_more_value_computes_only_that() {
    let place = Place::new(300);
    place.run(&svm("0.1, 0.01, 0.001"), &[]);
    // At this level, a fit is one run for each fold.
    let more = place.checked(&svm("0.1, 0.03, 0.01, 0.001"), &["--share", "map"]);
    assert_eq!((more.total("svm", "runs"), more.total("scale", "runs")), (3, 0));
    assert_eq!(more.total("svm", "spared"), 3);
    assert_eq!(place.checked(&svm("0.001, 0.03"), &[]).total("svm", "runs"), 0);
    let other_metric = place.checked(&svm("0.1, 0.01").replace("accuracy", "f1_macro"), &[]);
    assert_eq!(other_metric.total("svm", "runs"), 0);
}

#[test]
fn a_variant_is_found_whichever_others_shared_its_sums() {
    let place = Place::new(300);
    let ridge = |dropped| {
        format!(
            "read('table.csv') | select(a, count, fold, value) | target(value) | folds(3)
               | drop({dropped}) | ridge | score(rmse)"
        )
    };
    place.run(&ridge("sweep(a, count, fold)"), &[]);
    assert_eq!(place.checked(&ridge("count"), &[]).total("ridge", "runs"), 0);
    let report = |cut| {
        format!("read('table.csv') | filter(count < {cut}) | aggregate(n: count(*), top: max(a))")
    };
    place.run(&report("sweep(2, 4, 6)"), &[]);
    let fewer = place.checked(&report("sweep(6, 2)"), &[]);
    assert!(fewer.units().any(|unit| unit["kind"] == "scan" && unit["cached"] == true));
}

#[test]
fn a_search_its_winner_and_the_saved_model_come_from_the_cache() {
    let place = Place::new(900);
    let scores = svm("logspace(1e-4, 1, 9)").replace("accuracy", "accuracy, search: 'halving'");
    let pipeline = format!("scores = {scores}\nscores\nscores | best | save('m.model')");
    let first = place.run(&pipeline, &["--no-cache"]);
    let model = fs::read(place.path("m.model")).unwrap();
    assert!(place.entries().is_empty());
    for is_cached in [false, true] {
        fs::remove_file(place.path("m.model")).unwrap();
        let seen = place.run(&pipeline, &[]);
        assert_eq!((&seen.shown, seen.total("svm", "runs") == 0), (&first.shown, is_cached));
        let mut scans = seen.units().filter(|unit| unit["kind"] == "scan");
        assert!(scans.all(|scan| scan["cached"] == is_cached));
        assert!(fs::read(place.path("m.model")).unwrap() == model);
    }
}

/// With little memory, a split's blocks fill in another order.
#[test]
fn a_slow_maps_columns_are_found_again_for_the_same_rows() {
    let place = Place::new(52_000);
    let echoed = |figures| {
        format!(
            "read('table.csv') | target(value) | folds(3)
               | exec('sh', args: ['-c', 'sleep 0.3; exec cat'], input: text, output: echo, pure: true)
               | collect | filter(text = echo) | aggregate(n: count(*){figures})"
        )
    };
    let options = ["--disable", "hoist", "--threads", "1"];
    let first = place.run(&echoed(""), &[&options[..], &["--memory", "4MB"]].concat());
    assert_eq!(first.shown.1, "n\n52000\n", "{}", first.shown.2);
    let other = place.run(&echoed(", top: max(count)"), &options);
    assert_eq!(other.shown.1, "n,top\n52000,9\n");
    let cached = |kind| other.units().any(|unit| unit["kind"] == kind && unit["cached"] == true);
    assert!(cached("map") && !cached("scan"));
}

#[test]
fn share_none_takes_nothing_from_other_runs() {
    let place = Place::new(100);
    place.run(&svm("0.1, 1"), &[]);
    assert!(place.run(&svm("0.1, 1"), &["--share", "none"]).is_none_cached());
}

#[test]
fn a_note_stays_for_as_long_as_it_is_true() {
    let place = Place::new(300);
    let logistic =
        |rounds| svm("1").replace("svm(alpha: sweep(1))", &format!("logistic(max_iter: {rounds})"));
    let is_warned = |rounds| place.checked(&logistic(rounds), &[]).shown.2.contains("converge");
    assert!(is_warned("sweep(1, 500)"));
    assert!(is_warned("sweep(1, 500)"));
    assert!(is_warned("sweep(1, 2, 500)"));
    assert!(place.run(&logistic("sweep(1, 2, 500)"), &[]).is_all_cached());
    assert!(!is_warned("500"));
    assert!(is_warned("sweep(500, 2, 1)"));
}

#[test]
fn a_failure_is_met_again_but_its_neighbours_are_kept() {
    let place = Place::new(300);
    let pipeline =
        "read('table.csv') | select(a, count) | kmeans(sweep(2, 3, 5000)) | score(inertia)";
    assert_eq!(place.run(pipeline, &[]).shown.0, 3);
    let again = place.checked(pipeline, &["--share", "map"]);
    assert_eq!((again.shown.0, again.total("kmeans", "runs")), (3, 1));
}

#[test]
fn a_lack_of_memory_is_not_remembered() {
    let place = Place::new(0);
    let lines = (0..40).map(|row| format!("{} 1:{row} 900000:1\n", row % 2));
    fs::write(place.path("wide.libsvm"), lines.collect::<String>()).unwrap();
    let pipeline = "read('wide.libsvm') | target(label) | folds(2)
        | sweep(skip, scale(features, method: 'maxabs')) | naive_bayes | score(accuracy)";
    let starved = place.run(pipeline, &["--memory", "20MB", "--threads", "2"]);
    assert!(starved.shown.0 != 0 && starved.shown.2.contains("memory"), "{:?}", starved.shown);
    assert_eq!(place.checked(pipeline, &[]).shown.0, 0);
}

#[test]
fn every_golden_script_shows_the_same_from_the_cache() {
    let place = Place::new(0);
    for script in golden::scripts() {
        let is_steady =
            |words: &Vec<String>| words[0] == "run" && !words.contains(&"--fail-fast".into());
        for words in golden::commands(&script).into_iter().filter(is_steady) {
            let run = || {
                let mut command = place.command(&["run"]);
                command.arg(script.file_name().unwrap()).args(&words[1..]);
                command.current_dir(script.parent().unwrap_or(Path::new(".")));
                let ran = finish(command, "");
                (ran.status, ran.out, ran.err)
            };
            assert_eq!(run(), run(), "{}", script.display());
        }
    }
}

/// They have steps in common, so each finds some of its work done by those before it.
#[test]
fn pipelines_that_nobody_wrote_show_the_same_with_one_cache() {
    let place = Place::new(240);
    for pipeline in properties::samples(properties::pipeline(), 16) {
        place.run(&pipeline.replace("sweep(0.5, 1.5)", "1.5").replace("(1, 3)", "(3)"), &[]);
        let shown = place.checked(&pipeline, &[]).shown;
        assert_eq!(place.run(&pipeline, &[]).shown, shown, "{pipeline}");
    }
}
