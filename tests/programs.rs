//! Users' own programs. `exec` is tested with shell scripts, which log what they are sent.

mod python;
mod reads;
mod stored;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::cluster::{Cluster, Process, command};
use crate::harness::{Ran, example_data, root, rows, wait_until};

/// A pipeline's folder, with a cache of its own.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        let (path, is_script) = (self.path().join(name), name.ends_with(".sh"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("{}{text}", if is_script { "#!/bin/sh\n" } else { "" })).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn example(self, name: &str) -> Self {
        fs::copy(example_data().join(name), self.path().join(name)).unwrap();
        self
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut sheaf = command(words);
        sheaf.current_dir(self.path()).env("SHEAF_CACHE", self.path().join("cache"));
        sheaf.env_remove("SHEAF_CACHE_LIMIT");
        sheaf
    }

    fn sheaf(&self, words: &[&str], pipeline: &str) -> Ran {
        self.write("p.sheaf", pipeline);
        self.command(words).output().unwrap().into()
    }

    fn run(&self, pipeline: &str) -> Ran {
        self.sheaf(&["run", "p.sheaf", "--threads", "2"], pipeline)
    }

    /// The lines of a log, which is then emptied.
    fn take(&self, log: &str) -> Vec<String> {
        let text = fs::read_to_string(self.path().join(log)).unwrap_or_default();
        fs::remove_file(self.path().join(log)).ok();
        text.lines().map(String::from).collect()
    }

    /// Runs on a cluster of one worker, which is started with these options.
    fn run_on_worker(&self, options: &[&str], pipeline: &str) -> Ran {
        let mut cluster = Cluster::start(&[]);
        cluster.add_worker(options);
        self.sheaf(&[&["run", "p.sheaf", "--no-cache"][..], &cluster.options()].concat(), pipeline)
    }
}

#[track_caller]
fn assert_fails(ran: Ran, status: i32, phrases: &[&str]) {
    // A compile error is wrapped to the terminal's width.
    let err = ran.err.split_whitespace().filter(|word| *word != "│").collect::<Vec<_>>().join(" ");
    assert!(
        ran.status == status && phrases.iter().all(|p| err.contains(p)),
        "{} {err}",
        ran.status
    );
}

fn numbered(rows: usize) -> String {
    (0..rows).fold("text\n".into(), |all: String, row| all + &format!("row {row}\n"))
}

fn through(script: &str, options: &str, rows: usize) -> (Folder, Ran) {
    let folder = Folder::with(&[("in.csv", &numbered(rows)), ("f.sh", script)]);
    let ran = folder.run(&format!("read('in.csv') | exec('./f.sh', {options})"));
    (folder, ran)
}

const ECHO: &str = r#"while IFS= read -r l; do echo "$l" >> seen; echo "$l"; done"#;
const CLASSIFY: &str = "read('glosses.csv') | target(topic) | folds(by: fold)
    | exec('./f.sh', input: gloss) | tfidf(gloss)";

/// One that has ended and is yet to be reaped does not count.
fn is_alive(id: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
    !state.is_empty() && !state.contains(&b'Z')
}

#[test]
fn replies_come_in_row_order_from_no_more_processes_than_the_cap() {
    let script = "echo $$ >> started; head -c 300000 /dev/zero >&2; exec cat";
    let (folder, ran) = through(script, "workers: 3", 30_000);
    assert!(ran.ok() == numbered(30_000));
    assert_eq!(folder.take("started").len(), 3);
}

#[test]
fn a_reply_may_be_several_lines_and_a_null_is_not_sent() {
    let script = r#"while read -r l; do for w in $l; do echo "$w"; done; echo EOS; done"#;
    let rows = "{\"t\":\"a b\"}\n{\"t\":null}\n{\"t\":\"\"}\n{\"t\":\"c\"}\n";
    let folder = Folder::with(&[("in.jsonl", rows), ("f.sh", script)]);
    let pipeline = "read('in.jsonl') | exec('./f.sh', input: t, output: w, end: 'EOS') | select(w)";
    let out = folder.sheaf(&["run", "p.sheaf", "--format", "jsonl"], pipeline).ok();
    assert_eq!(out, "{\"w\":\"a\\nb\"}\n{\"w\":null}\n{\"w\":\"\"}\n{\"w\":\"c\"}\n");
}

#[test]
fn a_crashed_process_is_restarted_and_its_row_tried_once_more() {
    let once = r#"while read -r l; do
        if [ "$l" = "row 5" ] && mkdir crashed 2> /dev/null; then kill -9 $$; fi; echo "$l"; done"#;
    assert_eq!(through(once, "", 10).1.ok(), numbered(10));
    let always = r#"while read -r l; do
        if [ "$l" = "row 5" ]; then echo >> tries; echo "bad luck" >&2; exit 7; fi; echo "$l"; done"#;
    let (folder, ran) = through(always, "", 10);
    assert_fails(ran, 1, &["status 7", "\"row 5\"", "bad luck"]);
    assert_eq!(folder.take("tries").len(), 2);
}

#[test]
fn each_breach_of_the_protocol_is_named() {
    let twice = r#"while read -r l; do echo "$l"; echo "$l"; done"#;
    let banner = "echo hello; exec cat";
    for (script, options, cause) in [
        ("exec tr a b", "timeout: 0.5", "buffers its output"),
        ("exec cat", "timeout: 0.5, end: 'EOS'", "never the line \"EOS\""),
        (twice, "", "surplus reply"),
        (banner, "", "surplus reply"),
        ("exec cat /dev/zero", "", "over 16 MB"),
        (r"while read -r l; do printf '\377\n'; done", "", "not UTF-8"),
    ] {
        assert_fails(through(script, options, 3).1, 1, &[cause]);
    }
    let folder = Folder::with(&[("in.csv", "text\n\"a\nb\"\n")]);
    assert_fails(folder.run("read('in.csv') | exec('cat')"), 1, &["has a newline inside"]);
    assert_fails(folder.run("read('in.csv') | exec('cat -u')"), 2, &["no shell is used"]);
}

const HANG: &str = "sleep 600 & printf '%s\\n' $$ $! > ids.new; mv ids.new ids; wait";

#[test]
fn a_hung_process_is_killed_with_its_children() {
    let (folder, ran) = through(HANG, "timeout: 1", 1);
    assert_fails(ran, 1, &["timeout of 1 s"]);
    let ids = folder.take("ids");
    wait_until(|| ids.len() == 2 && !ids.iter().any(|id| is_alive(id)));
}

#[test]
fn no_process_outlives_sheaf() {
    let pipeline = "read('in.csv') | exec('./f.sh')";
    let folder = Folder::with(&[("in.csv", &numbered(1)), ("f.sh", HANG), ("p.sheaf", pipeline)]);
    let sheaf = Process(folder.command(&["run", "p.sheaf"]).spawn().unwrap());
    wait_until(|| folder.path().join("ids").exists());
    let ids = folder.take("ids");
    assert!(ids.iter().all(|id| is_alive(id)));
    drop(sheaf);
    wait_until(|| !ids.iter().any(|id| is_alive(id)));
}

#[test]
fn a_sweep_sends_each_line_once_and_a_pure_program_is_cached_until_it_changes() {
    let folder = Folder::with(&[("f.sh", ECHO)]).example("glosses.csv");
    let sweep = format!("{CLASSIFY} | naive_bayes(alpha: logspace(0.01, 1, 20)) | score(accuracy)");
    let expected = folder.run(&sweep.replace("| exec('./f.sh', input: gloss)", "")).ok();
    let pure = sweep.replace("input: gloss", "input: gloss, pure: true");
    for (pipeline, lines) in [(&sweep, 2400), (&sweep, 2400), (&pure, 2400), (&pure, 0)] {
        assert_eq!(folder.run(pipeline).ok(), expected);
        assert_eq!(folder.take("seen").len(), lines);
    }
    folder.write("f.sh", &format!("{ECHO}\n"));
    folder.run(&pure).ok();
    assert_eq!(folder.take("seen").len(), 2400);
}

#[test]
fn swept_values_are_arguments_and_a_variant_fails_alone() {
    let script = r#"[ "$1" = bad ] && exit 1; while read -r l; do echo "$#:$1:$2"; done"#;
    let folder = Folder::with(&[("in.csv", &numbered(1)), ("f.sh", script)]);
    let ran = folder.run(
        "param a = sweep('x; touch made', '$(touch made) *', 'bad')
        read('in.csv') | exec('./f.sh', args: [$a, 0.5]) | select(text)",
    );
    assert_eq!(ran.status, 3, "{}", ran.err);
    assert!(
        ran.out.contains("2:x; touch made:0.5") && ran.out.contains(",2:$(touch made) *:0.5\n")
    );
    assert!(!folder.path().join("made").exists());
}

#[test]
fn only_run_starts_a_program_unasked_and_never_one_in_a_model() {
    let folder =
        Folder::with(&[("f.sh", &format!("echo >> started; {ECHO}"))]).example("glosses.csv");
    let fit = format!("{CLASSIFY} | naive_bayes | fit | save('m.model')");
    for command in ["check", "plan", "deps"] {
        folder.sheaf(&[command, "p.sheaf"], &fit).ok();
    }
    assert!(folder.take("started").is_empty());
    folder.run(&fit).ok();
    assert!(!folder.take("started").is_empty());

    let by_path = "read('glosses.csv') | predict('m.model')";
    let predict = ["predict", "m.model", "glosses.csv"];
    for ran in [
        folder.run(by_path),
        folder.run("m = load('m.model')\nread('glosses.csv') | predict(m)"),
        folder.sheaf(&predict, ""),
        folder.sheaf(&["predict", "m.model", "-", "--format", "jsonl"], ""),
    ] {
        assert_fails(ran, 2, &["starts the program `./f.sh`", "--allow-programs"]);
    }
    assert!(folder.take("started").is_empty());
    let plain =
        "m = read('glosses.csv') | target(topic) | drop(fold) | tfidf(gloss) | naive_bayes | fit
        read('glosses.csv') | predict(m)";
    let expected = folder.run(plain).ok();
    assert!(folder.sheaf(&[&predict[..], &["--allow-programs"]].concat(), "").ok() == expected);
    assert!(folder.sheaf(&["run", "p.sheaf", "--allow-programs"], by_path).ok() == expected);
}

#[test]
fn a_worker_starts_programs_only_if_it_is_allowed_to() {
    let folder = Folder::with(&[("in.csv", &numbered(3)), ("f.sh", ECHO)]);
    let pipeline = "read('in.csv') | exec('./f.sh')";
    assert_fails(folder.run_on_worker(&[], pipeline), 1, &["--allow-programs"]);
    assert!(folder.take("seen").is_empty());
    assert_eq!(folder.run_on_worker(&["--allow-programs"], pipeline).ok(), numbered(3));
}

#[test]
#[ignore = "needs mecab and mecab-ipadic-utf8"]
fn mecab_gives_what_it_gives_in_a_pipe() {
    let examples = root().join("examples/programs");
    let sentences = fs::read_to_string(examples.join("sentences.csv")).unwrap();
    let mut mecab =
        Command::new("mecab").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    mecab.stdin.take().unwrap().write_all(sentences.as_bytes()).unwrap();
    let expected = String::from_utf8(mecab.wait_with_output().unwrap().stdout).unwrap();
    let folder = Folder::with(&[("in.txt", &sentences)]);
    let pipeline = "read('in.txt', format: 'lines') | exec('mecab', end: 'EOS', workers: 2)";
    let replies = rows(folder.path(), pipeline);
    let whole = |row: &serde_json::Value| format!("{}\nEOS\n", row["line"].as_str().unwrap());
    assert_eq!(replies.iter().map(whole).collect::<String>(), expected);

    let scores = rows(&examples, &fs::read_to_string(examples.join("japanese.sheaf")).unwrap());
    assert!(scores.len() == 20 && scores[0]["accuracy"].as_f64().unwrap() > 0.9, "{scores:?}");
}
