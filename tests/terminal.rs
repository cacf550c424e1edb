//! What a person at a terminal sees, and what a pipe does not.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use sheaf_compiler::Share;
use sheaf_compiler::plan::Output;
use sheaf_runtime::{Batches, Config, Printer, Progress, Result};
use sheaf_steps::Registry;

use crate::cluster::{Cluster, Process};
use crate::harness::{TOKEN, binary, example_data, folder_with, root, rows, sheaf};
use crate::mechanism::{compile, config};

const SWEEP: &str = "read('iris.csv') | target(target) | folds(by: fold) \
                     | knn(n_neighbors: sweep(1, 3, 5)) | score(accuracy)";

/// What a shell command prints in a pseudo-terminal of that width. `$PIPELINE` is `pipeline`.
fn on_terminal(width: usize, command: &str, pipeline: &str) -> String {
    let shown = terminal(width, command, pipeline).output().unwrap().stdout;
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

fn terminal(width: usize, command: &str, pipeline: &str) -> Command {
    let command = format!("stty cols {width} rows 24; echo \"$PIPELINE\" | {command}");
    let mut script = Command::new("script");
    script.args(["-qec", &command, "/dev/null"]).current_dir(example_data());
    script.env("SHEAF", env!("CARGO_BIN_EXE_sheaf")).env("PIPELINE", pipeline);
    script.env("TERM", "xterm").env("SHELL", "/bin/sh").env_remove("NO_COLOR");
    script
}

const RUN: &str = "\"$SHEAF\" run - --no-cache";

#[test]
#[ignore = "needs script, from util-linux"]
fn a_table_fits_the_width() {
    let widest = |shown: &str| {
        let ruled = shown.lines().filter(|line| line.starts_with(['│', '╞', '└']));
        ruled.map(|line| line.chars().count()).max().unwrap()
    };
    for width in [30, 80, 200] {
        let wide = on_terminal(width, RUN, "read('digits.csv')");
        assert!((width - 14..=width).contains(&widest(&wide)), "{wide}");
        assert!(
            wide.contains("pixel_0_0")
                && wide.contains("fold")
                && wide.contains("1747 more rows and")
        );
        assert!(widest(&on_terminal(width, RUN, "read('glosses.csv')")) <= width);
    }
    let all = on_terminal(60, &format!("{RUN} --format table"), "read('digits.csv') | limit(1)");
    assert!(widest(&all) <= 60 && all.matches("pixel_").count() == 64, "{all}");
}

#[test]
#[ignore = "needs script, from util-linux"]
fn only_a_terminal_is_decorated() {
    let shown = on_terminal(80, RUN, SWEEP);
    assert!(shown.contains("│") && shown.contains("3 variants x 3 folds: "), "{shown}");
    for plain in ["--quiet", "| cat"] {
        let shown = on_terminal(80, &format!("{RUN} {plain}"), SWEEP);
        assert!(
            shown.contains("accuracy")
                && !shown.contains(['\x1b', '\r'])
                && !shown.contains("variants")
        );
    }
    assert!(on_terminal(80, RUN, "raed('iris.csv')").contains('\x1b'));
    for command in [RUN, "\"$SHEAF\" --nothing"] {
        assert!(
            !on_terminal(80, &format!("NO_COLOR=1 {command}"), "raed('iris.csv')").contains('\x1b')
        );
    }
}

/// The last file's row waits until the bar shows that the others are done.
#[test]
#[ignore = "needs script, from util-linux"]
fn the_bar_moves_during_a_job_on_a_cluster() {
    let wait =
        "while read l; do until [ $l = go ] || [ -e seen ]; do sleep 0.1; done; echo $l; done";
    let folder = folder_with(&[("a.csv", "t\ngo\n"), ("b.csv", "t\nwait\n"), ("f.sh", wait)]);
    let mut cluster = Cluster::start(&[]);
    cluster.add_worker(&["--slots", "1", "--allow-programs"]);
    let pipeline =
        "read('*.csv', header: true) | exec('sh', args: ['f.sh']) | aggregate(n: count(t))";
    let mut script = terminal(80, &format!("{RUN} {}", cluster.options().join(" ")), pipeline);
    script.current_dir(&folder).env("SHEAF_TOKEN", TOKEN).stdin(Stdio::null());
    let mut script = Process(script.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(script.0.stdout.take().unwrap()).split(b'\r');
    assert!(lines.any(|line| String::from_utf8_lossy(&line.unwrap()).contains("█████░░░░░")));
    std::fs::write(folder.path().join("seen"), "").unwrap();
    lines.for_each(drop);
    assert!(script.0.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = tempfile::tempdir().unwrap();
    let data = root().join("examples/data/iris.csv").display().to_string();
    std::fs::write(
        folder.path().join("p.sheaf"),
        format!("read('{data}')\nread('{data}') | limit(1)"),
    )
    .unwrap();
    let commands: [&[&str]; 8] = [
        &["run", "p.sheaf"],
        &["run", "p.sheaf", "--format", "table"],
        &["run", "p.sheaf", "--format", "jsonl"],
        &["plan", "p.sheaf"],
        &["init", &data, "--target", "target"],
        &["help"],
        &["--help"],
        &["completions", "zsh"],
    ];
    for words in commands {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = binary();
        command.args(words).current_dir(folder.path());
        let ran = command.stdout(closed).stderr(Stdio::piped()).output().unwrap();
        assert!(ran.status.success() && ran.stderr.is_empty(), "{words:?}: {ran:?}");
    }
}

#[test]
fn help_describes_every_step_and_command() {
    let help = |topic: &[&str]| sheaf(&root(), &[&["help"], topic].concat(), "");
    let listed = help(&[]).ok();
    for step in Registry::standard().language.steps {
        let page = help(&[step.name]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(listed.contains(step.name) && page.contains(step.help), "{page}");
        assert!(step.params.iter().all(|param| page.contains(param.help)), "{page}");
    }
    assert_eq!(help(&["run"]).ok(), sheaf(&root(), &["run", "--help"], "").ok());
    assert!(help(&["cache", "clear"]).ok().contains("Usage: sheaf cache clear"));
    assert!(help(&["logspace"]).ok().contains("real units"));
    for (topic, hint) in [("bost", "did you mean `boost`?"), ("groupby", "aggregate(")] {
        let ran = help(&[topic]);
        assert!(ran.status == 2 && ran.err.contains(hint), "{}", ran.err);
    }
}

#[test]
#[ignore = "needs bash"]
fn completions_complete_commands_options_and_steps() {
    let script = sheaf(&root(), &["completions", "bash"], "").ok();
    for (typed, expected) in
        [("sheaf ru", "run"), ("sheaf run --fail", "--fail-fast"), ("sheaf help boo", "boost")]
    {
        let ask = "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sheaf sheaf ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}";
        let lines = format!("{script}\nCOMP_WORDS=({typed}); {ask}; echo ${{COMPREPLY[@]}}");
        assert_cmd::Command::new("bash")
            .write_stdin(lines)
            .assert()
            .stdout(format!("{expected}\n"));
    }
}

struct Watcher(Arc<Progress>);

impl Printer for Watcher {
    fn take(&mut self, _: &Output, _: SchemaRef, _: Batches) -> Result<()> {
        Ok(())
    }

    fn progress(&self) -> Option<Arc<Progress>> {
        Some(self.0.clone())
    }
}

/// A preview's mean is over folds of one variant, so it is the mean of some of that variant's scores.
#[test]
fn the_best_score_so_far_is_a_real_one() {
    let model = "read('cancer.csv') | target(target) | folds(by: fold) | forest(n_estimators: 300, min_samples_leaf: sweep(1, 20))";
    for metric in ["roc_auc", "f1", "log_loss"] {
        let scores = rows(&example_data(), &format!("{model} | score({metric}, per_fold: true)"));
        let scores: Vec<f64> = scores.iter().map(|row| row[metric].as_f64().unwrap()).collect();
        let mean = |scores: &[f64], folds: u32| {
            let chosen = (0..3).filter(|fold| folds >> fold & 1 == 1).map(|fold| scores[fold]);
            chosen.sum::<f64>() / f64::from(folds.count_ones())
        };
        let progress = Arc::new(Progress::new(Registry::standard()));
        // A run has no previews in its first half second.
        std::thread::sleep(Duration::from_millis(500));
        let (is_over, mut previews) = (AtomicBool::new(false), 0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let plan = compile(&format!("{model} | score({metric})"), Share::Map);
                let config = Config { threads: 1, ..config() };
                let ran = sheaf_runtime::run(
                    plan,
                    &Registry::standard(),
                    config,
                    &mut Watcher(progress.clone()),
                );
                is_over.store(true, Ordering::Relaxed);
                ran.unwrap();
            });
            while !is_over.load(Ordering::Relaxed) {
                let now = progress.snapshot();
                if let Some(best) = now.best {
                    let subsets =
                        (1..8u32).filter(|folds| folds.count_ones() as usize == best.folds.0);
                    let mut means =
                        subsets.flat_map(|folds| scores.chunks(3).map(move |own| mean(own, folds)));
                    assert!(means.any(|mean| mean == best.score), "{best:?} is not of {scores:?}");
                    previews += usize::from(now.variants.0 < 2);
                }
                std::thread::sleep(Duration::from_micros(200));
            }
        });
        let last = progress.snapshot();
        assert!(previews > 0, "{metric}");
        assert_eq!((last.variants, last.best.unwrap().score), ((2, 2), mean(&scores, 7)));
    }
}
