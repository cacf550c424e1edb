//! A scheduler and workers, as processes on loopback.

mod guards;
mod losses;
mod s3;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Ran, example_data, json_file, sheaf};
use crate::{cache, golden};

/// A process that ends with its test.
pub struct Process(pub Child);

impl Process {
    /// Also gives the last word of the first line that it prints: a URL, or a worker's name.
    pub fn serve(command: &mut Command) -> (Self, String) {
        let mut process = Self(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut line = String::new();
        BufReader::new(process.0.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert!(
            ["scheduler: ", "worker: ", "serve: "].iter().any(|kind| line.starts_with(kind)),
            "{line}"
        );
        (process, line.split_whitespace().last().unwrap().into())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// The binary, in a current folder from which no test's relative path works.
pub fn command(arguments: &[&str]) -> Command {
    let mut command = crate::harness::binary();
    command.args(arguments).current_dir(env!("CARGO_TARGET_TMPDIR"));
    command
}

pub struct Cluster {
    workers: Vec<(Process, String)>,
    scheduler: Process,
    url: String,
    store: TempDir,
}

impl Cluster {
    /// With a worker for each number of slots.
    pub fn start(slots: &[&str]) -> Self {
        let (scheduler, url) = Process::serve(&mut command(&["scheduler", "--port", "0"]));
        let store = TempDir::new().unwrap();
        std::fs::write(store.path().join("theirs"), "not sheaf's").unwrap();
        let mut cluster = Self { workers: Vec::new(), scheduler, url, store };
        slots.iter().for_each(|slots| cluster.add_worker(&["--slots", slots]));
        cluster
    }

    pub fn add_worker(&mut self, options: &[&str]) {
        let mut worker = command(&["worker", "--scheduler", &self.url]);
        self.workers.push(Process::serve(worker.args(options)));
    }

    pub fn options(&self) -> [&str; 4] {
        ["--cluster", &self.url, "--store", self.store.path().to_str().unwrap()]
    }

    fn run(&self, pipeline: &str, options: &[&str]) -> Ran {
        run_here(pipeline, &[&self.options()[..], options].concat())
    }

    fn stats(&self, pipeline: &str, options: &[&str]) -> Value {
        let file = tempfile::NamedTempFile::new().unwrap();
        self.run(pipeline, &[&["--stats", file.path().to_str().unwrap()], options].concat()).ok();
        json_file(file.path())
    }

    /// Whether the store holds just what it did at the start.
    fn is_clean(&self) -> bool {
        names_in(self.store.path()) == ["theirs"]
    }
}

fn run_here(pipeline: &str, options: &[&str]) -> Ran {
    sheaf(&example_data(), &[&["run", "-"], options].concat(), pipeline)
}

/// None, if it is not a folder, or no longer there.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

fn svm(variants: usize, epochs: usize) -> String {
    format!(
        "param alpha = logspace(1e-4, 1e-1, {variants})
         read(\"digits.csv\") | target(target) | folds(by: fold)
           | svm(alpha: $alpha, epochs: {epochs}) | score(accuracy)"
    )
}

#[test]
fn every_golden_script_gives_the_bytes_that_it_gives_locally() {
    let cluster = Cluster::start(&["1", "2"]);
    let [url_option, url, store_option, store] = cluster.options();
    for script in golden::scripts() {
        for command in golden::commands(&script).iter().filter(|command| command[0] == "run") {
            let here = golden::run(&script, command, &[]);
            let there = golden::run(&script, command, &[(url_option, url), (store_option, store)]);
            // Which failure comes first is a race anywhere.
            let is_race = command.iter().any(|word| word == "--fail-fast");
            let seen = |ran: Ran| (ran.status, ran.out, (!is_race).then_some(ran.err));
            assert_eq!(seen(there), seen(here), "{}", script.display());
            assert!(cluster.is_clean(), "{}", script.display());
        }
    }
}

#[test]
fn bytes_asked_grow_with_the_variants_only_at_map_level_and_a_block_moves_once() {
    let cluster = Cluster::start(&["1", "1"]);
    let bytes = |variants, share| {
        let stats = cluster.stats(&svm(variants, 1), &["--share", share]);
        let mut units = stats["units"].as_array().unwrap().iter();
        let shuffle =
            units.find(|unit| unit["kind"] == "shuffle" && unit["step"] == "svm").unwrap();
        (shuffle["bytes"].as_u64().unwrap(), shuffle["moved"].as_u64().unwrap())
    };
    let (asked, _) = bytes(2, "shuffle");
    assert_eq!(bytes(8, "shuffle").0, asked);
    let (at_map_level, moved) = bytes(8, "map");
    assert_eq!(at_map_level, 8 * asked);
    // Five folds ask for each block four times, and there are two workers to fetch it.
    assert!(moved < asked, "{moved} of {asked}");
}

#[test]
fn stats_name_the_workers_and_count_their_slots() {
    let cluster = Cluster::start(&["1", "2"]);
    let stats = cluster.stats(&svm(8, 50), &["--share", "map"]);
    assert_eq!(stats["slots"], 3);
    let mut units = stats["units"].as_array().unwrap().iter();
    let fit = units.find(|unit| unit["kind"] == "reduce" && unit["step"] == "svm").unwrap();
    for (_, name) in &cluster.workers {
        assert!(fit["workers"].as_array().unwrap().contains(&name.as_str().into()), "{fit}");
        assert!(stats["workers"][name]["tasks"].as_u64().unwrap() > 0);
    }
}

#[test]
fn the_small_jobs_of_a_sweep_travel_together() {
    let cluster = Cluster::start(&["1"]);
    let start =
        "read('iris.csv') | filter(sepal_length > linspace(4, 8, 200)) | distinct(target, fold)";
    let sweep = format!("{start} | aggregate(by: target, n: count(*))");
    let stats = cluster.stats(&sweep, &[]);
    let trips = stats["workers"][&cluster.workers[0].1]["trips"].as_u64().unwrap();
    assert!(stats["jobs"].as_array().unwrap().len() > 400 && trips < 100, "{trips}");
    assert_eq!(cluster.run(&sweep, &[]).ok(), run_here(&sweep, &[]).ok());
    assert!(cluster.is_clean());
}

#[test]
fn the_clients_cache_spares_the_workers_and_is_apart_from_local_runs() {
    let (cluster, place) = (Cluster::start(&["1", "1"]), cache::Place::new(300));
    let options = [&cluster.options()[..], &["--share", "map"]].concat();
    let logistic = |rounds| cache::svm("1").replace("svm(alpha: sweep(1))", rounds);
    let (two, three) = (
        logistic("logistic(max_iter: sweep(1, 500))"),
        logistic("logistic(max_iter: sweep(1, 2, 500))"),
    );
    let here = place.run(&two, &[]).shown;
    let (first, again) = (place.run(&two, &options), place.run(&two, &options));
    assert!(first.is_none_cached() && again.is_all_cached());
    assert!(here.2.contains("converge") && first.shown == here && again.shown == here);
    assert_eq!(place.checked(&three, &options).total("logistic", "runs"), 3);
    assert!(cluster.is_clean());
}

#[test]
fn a_workers_memory_binds_as_a_local_limit_does() {
    let mut cluster = Cluster::start(&[]);
    cluster.add_worker(&["--slots", "2", "--memory", "1MB"]);
    let pipeline = "read('digits.csv') | target(target) | folds(by: fold)
        | sweep(naive_bayes, polynomial(matches('pixel_?_3'), degree: 4) | logistic) | score(accuracy)";
    let (here, there) = (run_here(pipeline, &["--memory", "1MB"]), cluster.run(pipeline, &[]));
    assert!(there.status == 3 && there.err.contains("the limit is 1MB"), "{}", there.err);
    assert_eq!((there.out, there.err), (here.out, here.err));
}

#[test]
fn a_failed_run_gives_the_local_error_and_leaves_nothing() {
    let cluster = Cluster::start(&["1"]);
    let pipeline = "read(\"iris.csv\") | target(target) | folds(3) | pca(n_components: 99) | svm | score(accuracy)";
    let (here, there) =
        (run_here(pipeline, &["--fail-fast"]), cluster.run(pipeline, &["--fail-fast"]));
    assert_eq!((there.status, there.err), (1, here.err));
    assert!(cluster.is_clean());
}

#[test]
fn the_cuts_of_one_forest_are_stored_once() {
    let cluster = Cluster::start(&["1", "1"]);
    let stored = |trees: &str| {
        let pipeline = format!(
            "read('{}/digits.csv') | target(target) | holdout(0.2)
               | forest({trees}, max_depth: sweep(3, 12)) | score(log_loss)",
            example_data().display()
        );
        assert_eq!(cluster.run(&pipeline, &[]).ok(), run_here(&pipeline, &[]).ok());
        let stats = cluster.stats(&pipeline, &[]);
        let workers = stats["workers"].as_object().unwrap().values();
        workers.map(|worker| worker["stored"].as_u64().unwrap()).sum::<u64>()
    };
    let (all, largest) = (stored("range(1, 40, 1)"), stored("40"));
    assert!(all < 3 * largest, "{all} bytes against {largest}");
}
