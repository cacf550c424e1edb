//! `sheaf serve` and its clients, as processes on loopback. What a client gets is compared with
//! what `sheaf run` gives for the same files.

mod guards;
mod programs;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::cluster::{Cluster, Process, command};
use crate::golden;
use crate::harness::{Ran, example_data, json_file, root, sheaf};

const SVM: &str = "param alpha = 0.1
    read('digits.csv') | target(target) | folds(3) | scale(numeric(), method: 'maxabs')
      | svm(alpha: $alpha, epochs: 1) | score(accuracy)";
const COUNT: &str = "read('iris.csv') | aggregate(rows: count(*))";

/// A pipeline for standard input, and its options.
type Job<'a> = (&'a str, &'a [&'a str]);

struct Server {
    process: Process,
    url: String,
    _cache: TempDir,
}

impl Server {
    fn start(root: &Path, options: &[&str]) -> Self {
        let words = ["serve", "--port", "0", "--root", root.to_str().unwrap()];
        let (mut serve, cache) = (command(&words), TempDir::new().unwrap());
        serve.args(options).env("SHEAF_CACHE", cache.path()).env_remove("SHEAF_CACHE_LIMIT");
        let (process, url) = Process::serve(&mut serve);
        Self { process, url, _cache: cache }
    }

    /// A batch starts when the queue is full, so this many submissions make one, however slow.
    fn of_batches(root: &Path, size: usize, options: &[&str]) -> Self {
        Self::start(root, &[&["--window", "1h", "--queue", &size.to_string()], options].concat())
    }

    fn run(&self, folder: &Path, pipeline: &str) -> Ran {
        ended(submit(&self.url, folder, (pipeline, &["-"])))
    }

    fn run_all(&self, folder: &Path, jobs: &[Job]) -> Vec<Ran> {
        let start =
            |(text, options): &Job| submit(&self.url, folder, (text, &[&["-"], *options].concat()));
        jobs.iter().map(start).collect::<Vec<_>>().into_iter().map(ended).collect()
    }
}

fn submit(url: &str, folder: &Path, (input, words): Job) -> Child {
    let mut submit = command(&["submit", "--server", url]);
    submit.args(words).current_dir(folder);
    let piped = submit.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

fn ended(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn seen(ran: &Ran) -> (i32, &str, &str) {
    (ran.status, &ran.out, &ran.err)
}

fn data() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in ["digits.csv", "iris.csv"] {
        fs::copy(example_data().join(name), folder.path().join(name)).unwrap();
    }
    folder
}

/// Submits the jobs as one batch, and checks that each gets what it gets alone. Then again, now
/// that the server's cache is warm.
#[track_caller]
fn check(folder: &Path, options: &[&str], jobs: &[Job]) -> Vec<Ran> {
    let server = Server::of_batches(folder, jobs.len(), options);
    let (together, again) = (server.run_all(folder, jobs), server.run_all(folder, jobs));
    for (((text, options), ran), again) in jobs.iter().zip(&together).zip(&again) {
        let words = options.iter().take_while(|word| **word != "--stats").copied();
        let alone = sheaf(folder, &["run", "-"].into_iter().chain(words).collect::<Vec<_>>(), text);
        assert_eq!([seen(ran), seen(again)], [seen(&alone); 2], "{text}");
    }
    together
}

fn units<'a>(stats: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    stats["units"].as_array().unwrap().iter().filter(move |unit| unit["kind"] == kind)
}

fn eight_alphas_share_one_scan(options: &[&str]) {
    let folder = data();
    let words: Vec<_> =
        (1..=8).map(|n| (format!("alpha={n}e-3"), format!("stats{n}.json"))).collect();
    let words: Vec<_> = words.iter().map(|(set, out)| ["--set", set, "--stats", out]).collect();
    let jobs: Vec<Job> = words.iter().map(|words| (SVM, &words[..])).collect();
    let ran = check(folder.path(), &[&["--no-cache"], options].concat(), &jobs);
    assert!(ran.iter().any(|other| other.out != ran[0].out));

    let stats = json_file(folder.path().join("stats3.json"));
    let scans: Vec<_> = units(&stats, "scan").collect();
    assert_eq!((scans.len(), &scans[0]["submissions"]), (1, &8.into()), "{stats}");
    assert_eq!((&scans[0]["runs"], &scans[0]["rows"]), (&1.into(), &1797.into()));
    assert!(units(&stats, "reduce").any(|unit| unit["step"] == "svm" && unit["variants"] == 8));
}

#[test]
fn eight_alphas_share_one_scan_here() {
    eight_alphas_share_one_scan(&[]);
}

#[test]
fn eight_alphas_share_one_scan_on_a_cluster() {
    eight_alphas_share_one_scan(&Cluster::start(&["2"]).options());
}

#[test]
fn every_golden_script_in_one_batch_gives_what_it_gives_alone() {
    let is_plain = |script: &PathBuf| golden::commands(script).contains(&vec!["run".into()]);
    let scripts: Vec<_> = golden::scripts().into_iter().filter(is_plain).collect();
    let server = Server::of_batches(&root(), scripts.len(), &["--no-cache"]);
    let name = |script: &Path| script.strip_prefix(root()).unwrap().to_str().unwrap().to_owned();
    let start = |script: &Path| submit(&server.url, &root(), ("", &[&name(script)]));
    let clients: Vec<_> = scripts.iter().map(|script| start(script)).collect();
    for (script, client) in scripts.iter().zip(clients) {
        let mut alone = sheaf(&root(), &["run", &name(script)], "");
        // A server spells each file one way.
        let folder = name(script.parent().unwrap());
        for (long, short) in [("/../../../examples", "examples"), ("/../", "tests/golden/")] {
            alone.err = alone.err.replace(&format!("{folder}{long}"), short);
        }
        assert_eq!(seen(&ended(client)), seen(&alone), "{}", script.display());
    }
}

#[test]
fn each_client_has_its_own_seed_format_errors_and_status() {
    let folder = data();
    let model = "read('iris.csv') | target(target) | folds(3)";
    let jobs: [Job; 9] = [
        (SVM, &["--seed", "1", "--format", "jsonl"]),
        (SVM, &["--seed", "2", "--format", "table"]),
        (SVM, &["--set", "beta=1"]),
        ("read('iris.csv') | limti(3)", &[]),
        ("read('missing.csv')", &[]),
        ("read('digits.csv') | derive(n: target + 9223372036854775807)", &[]),
        (&format!("{model} | pca(n_components: sweep(2, 9)) | knn | score(accuracy)"), &[]),
        (&format!("{model} | svm(alpha: linspace(1, 2, 100001)) | score(accuracy)"), &[]),
        ("idle = read('iris.csv')", &[]),
    ];
    let ran = check(folder.path(), &[], &jobs);
    let statuses: Vec<_> = ran.iter().map(|ran| ran.status).collect();
    assert_eq!(statuses, [0, 0, 2, 2, 2, 1, 3, 2, 0]);
}

#[test]
fn notes_and_names_reach_only_their_own_client() {
    let folder = data();
    let fit = |rest| {
        format!("read('iris.csv') | target(target) | folds(3) | svc({rest}) | score(accuracy)")
    };
    let fill =
        |name| format!("read('iris.csv') | derive({name}: 1 / 0) | impute({name}) | limit(1)");
    let jobs: [Job; 5] = [
        (&fit("C: sweep(1, 2), max_iter: 1"), &[]),
        (&fit("C: sweep(2, 3, 4), max_iter: 1"), &[]),
        (&fit("C: 2"), &[]),
        (&fill("ours"), &[]),
        (&fill("theirs"), &[]),
    ];
    let ran = check(folder.path(), &[], &jobs);
    let notes = ["6 fits", "9 fits", "", "`ours`", "`theirs`"];
    assert!(ran.iter().zip(notes).all(|(ran, note)| ran.err.contains(note)));
    assert_eq!(ran[2].err, "");
}

#[test]
fn stats_hold_nothing_that_another_client_wrote() {
    let folder = data();
    let theirs = SVM.replace("$alpha", "$secret").replace("param alpha = 0.1", "param secret = 7");
    let theirs = format!("{theirs}\nread('iris.csv') | derive(secret: 'secret') | limit(1)");
    check(folder.path(), &["--no-cache"], &[(SVM, &["--stats", "stats.json"]), (&theirs, &[])]);
    let stats = fs::read_to_string(folder.path().join("stats.json")).unwrap();
    assert!(stats.contains("alpha") && !stats.contains("secret") && !stats.contains("iris"));
    assert_eq!(units(&serde_json::from_str(&stats).unwrap(), "scan").count(), 1);
}

#[test]
fn random_numbers_are_not_shared_between_clients() {
    let folder = data();
    let job: Job = ("read('iris.csv') | derive(r: random()) | sort(r) | limit(1)", &[]);
    let ran = Server::of_batches(folder.path(), 2, &[]).run_all(folder.path(), &[job, job]);
    assert_eq!((ran[0].status, ran[1].status), (0, 0));
    assert_ne!(ran[0].out, ran[1].out);
}

#[test]
fn runs_of_several_plans_share_a_batch_with_runs_of_one() {
    let folder = data();
    let whole_job = "param model = 'a.model'
        scores = read('iris.csv') | target(target) | folds(3)
          | knn(n_neighbors: sweep(1, 9)) | score(accuracy)
        read('iris.csv') | predict($model) | limit(2)
        scores | best | save($model)
        scores";
    let other: Job = (whole_job, &["--set", "model=b.model", "--seed", "3"]);
    let ran = check(folder.path(), &[], &[(whole_job, &[]), (COUNT, &[]), other]);
    assert!(ran.iter().all(|ran| ran.status == 0));
}

#[test]
fn clients_that_write_one_path_take_turns() {
    let folder = data();
    let rows = |n| format!("read('iris.csv') | limit({n}) | write('out.csv')\nread('./out.csv')");
    let jobs: [Job; 4] = [(&rows(1), &[]), (&rows(2), &[]), (COUNT, &[]), (&rows(3), &[])];
    let ran = check(folder.path(), &[], &jobs);
    assert_eq!(ran.iter().map(|ran| ran.out.lines().count()).collect::<Vec<_>>(), [2, 3, 2, 4]);
}

#[test]
fn stats_do_not_replace_a_submitted_file() {
    let folder = data();
    fs::write(folder.path().join("p.sheaf"), COUNT).unwrap();
    let server = Server::of_batches(folder.path(), 1, &[]);
    let ran = ended(submit(&server.url, folder.path(), ("", &["p.sheaf", "--stats", "p.sheaf"])));
    assert!(ran.status == 2 && ran.err.contains("already reads or writes"), "{}", ran.err);
}

#[test]
fn a_changed_file_is_read_afresh() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "0"]);
    for value in ["1", "2"] {
        fs::write(folder.path().join("t.csv"), format!("x\n{value}\n")).unwrap();
        sheaf(folder.path(), &["run", "-"], "read('t.csv') | write('t.parquet')").ok();
        let out = server.run(folder.path(), "read('t.csv') | union(read('t.parquet'))").ok();
        assert_eq!(out, format!("x\n{value}\n{value}\n"));
    }
}

#[test]
fn paths_start_at_the_file_in_the_root_and_at_the_root_elsewhere() {
    let (folder, elsewhere) = (data(), TempDir::new().unwrap());
    let inner = folder.path().join("inner");
    fs::create_dir(&inner).unwrap();
    fs::write(inner.join("iris.csv"), "x\n1\n").unwrap();
    fs::write(inner.join("count.sheaf"), COUNT).unwrap();
    let server = Server::start(folder.path(), &["--window", "0"]);
    let from_top = submit(&server.url, folder.path(), ("", &["inner/count.sheaf"]));
    assert_eq!(ended(from_top).ok(), "rows\n1\n");
    assert_eq!(server.run(elsewhere.path(), COUNT).ok(), "rows\n150\n");
    let job: Job = ("param data = ''\nread($data)", &["--set", "data=iris.csv"]);
    assert_eq!(server.run_all(&inner, &[job])[0].out, "x\n1\n");
}

#[test]
fn a_server_caches_between_batches_and_gives_each_client_its_own_notes() {
    let place = crate::cache::Place::new(300);
    let folder = place.path("");
    let server = Server::of_batches(&folder, 2, &[]);
    let fit = |rounds| format!("logistic(max_iter: {rounds})");
    let pipeline = |rounds| crate::cache::svm("1").replace("svm(alpha: sweep(1))", &fit(rounds));
    let batch = |rounds: [&'static str; 2]| {
        let texts = rounds.map(pipeline);
        let jobs: [Job; 2] = [(&texts[0], &["--stats", "stats.json"]), (&texts[1], &[])];
        for (ran, text) in server.run_all(&folder, &jobs).iter().zip(&texts) {
            assert_eq!(seen(ran), seen(&sheaf(&folder, &["run", "-"], text)), "{text}");
        }
        let stats = json_file(folder.join("stats.json"));
        units(&stats, "scan").all(|scan| scan["cached"] == true)
    };
    assert!(!batch(["sweep(1, 500)", "2"]));
    assert!(batch(["2", "sweep(1, 500)"]));
    batch(["500", "1"]);
    crate::table::write(&crate::table::rows(1, 300), &folder);
    assert!(!batch(["500", "1"]));
}
