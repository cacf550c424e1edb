//! A worker, the scheduler or the client goes away in the middle of a run.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use super::{Cluster, Process, command, names_in, run_here, svm};
use crate::harness::{Ran, example_data, wait_until};

/// Two tasks, of which the first to start would take days.
const ENDLESS: &str = "param epochs = sweep(1, 1000000000)
    read(\"digits.csv\") | target(target) | holdout(0.2) | svm(epochs: $epochs) | score(accuracy)";

impl Cluster {
    /// Starts a run, and returns once it has trained its second bundle.
    fn training(&self, pipeline: &str) -> Process {
        let mut client = command(&["run", "-", "--share", "map", "--disable", "nest"]);
        client.args(self.options()).current_dir(example_data());
        client.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut client = Process(client.spawn().unwrap());
        client.0.stdin.take().unwrap().write_all(pipeline.as_bytes()).unwrap();
        wait_until(|| {
            assert!(client.0.try_wait().unwrap().is_none(), "{}", client.finish().err);
            let runs =
                names_in(self.store.path()).into_iter().map(|run| self.store.path().join(run));
            let mut jobs = runs.flat_map(|run| {
                let states = names_in(&run).into_iter().filter(|job| job.starts_with("states"));
                states.map(move |job| run.join(job))
            });
            jobs.any(|job| job.join("0-1.arrows").exists())
        });
        client
    }
}

impl Process {
    fn finish(&mut self) -> Ran {
        let out = io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        let err = io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        Ran { status: self.0.wait().unwrap().code().unwrap(), out, err }
    }
}

#[test]
fn a_killed_worker_changes_no_byte() {
    let (mut cluster, pipeline) = (Cluster::start(&["1", "1"]), svm(8, 100));
    let mut client = cluster.training(&pipeline);
    cluster.workers.pop();
    assert_eq!(client.finish().ok(), run_here(&pipeline, &[]).ok());
    assert!(cluster.is_clean());
}

#[test]
fn with_no_worker_the_client_says_so() {
    let mut cluster = Cluster::start(&["2"]);
    let mut abandoned = cluster.training(ENDLESS);
    cluster.workers.clear();
    for ran in [cluster.run(ENDLESS, &[]), abandoned.finish()] {
        assert!(ran.status == 1 && ran.err.contains("has no workers"), "{}", ran.err);
    }
    assert!(cluster.is_clean());
}

#[test]
fn with_a_dead_scheduler_the_client_and_the_workers_stop() {
    let mut cluster = Cluster::start(&["2"]);
    let mut client = cluster.training(ENDLESS);
    cluster.scheduler.0.kill().unwrap();
    let ran = client.finish();
    assert!(ran.status == 1 && ran.err.contains("lost the scheduler"), "{}", ran.err);
    assert_eq!(cluster.workers[0].0.0.wait().unwrap().code(), Some(1));
    assert!(cluster.is_clean());
}

/// The last run could not start if the earlier ones still held their slots.
#[test]
fn ctrl_c_or_a_killed_client_frees_the_slots_and_the_store() {
    let cluster = Cluster::start(&["1", "1"]);
    let mut client = cluster.training(ENDLESS);
    let interrupt = format!("kill -INT {}", client.0.id());
    assert!(Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    let ran = client.finish();
    assert_eq!((ran.status, ran.err.as_str()), (130, "error: cancelled\n"));
    assert!(cluster.is_clean());

    for _ in 0..2 {
        drop(cluster.training(ENDLESS));
        wait_until(|| cluster.is_clean());
    }
}
