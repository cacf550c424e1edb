//! Runs the binary as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// With it set, no test makes a token file in the home folder.
pub const TOKEN: &str = "the tests' token";

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

pub fn example_data() -> PathBuf {
    root().join("examples/data")
}

/// Other people's files, which are not part of the repository: `../shared`, or `SHEAF_SHARED`.
pub fn outside(name: &str) -> PathBuf {
    let shared = std::env::var_os("SHEAF_SHARED").map_or(root().join("../shared"), PathBuf::from);
    shared.join("data").join(name)
}

/// A temporary folder with these files, each a name and its text.
pub fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The same with one file, of these lines below a header, which may be empty.
pub fn folder_with_lines(name: &str, header: &str, lines: impl Iterator<Item = String>) -> TempDir {
    let header = Some(header.to_string()).filter(|header| !header.is_empty());
    let text: String = header.into_iter().chain(lines).map(|line| line + "\n").collect();
    folder_with(&[(name, &text)])
}

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Ran {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.err);
        self.out
    }
}

/// Every test starts sheaf from this. Its cache is not the user's, and has no room: each run goes
/// through the cache's code, but none is spared the work that its test is about.
pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sheaf"));
    command.env("SHEAF_TOKEN", TOKEN).env_remove("RUST_BACKTRACE");
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-cache");
    command.env("SHEAF_CACHE", cache).env("SHEAF_CACHE_LIMIT", "0");
    command
}

/// Runs a command to its end, with `input` on standard input.
pub fn finish(command: Command, input: &str) -> Ran {
    assert_cmd::Command::from_std(command).write_stdin(input).output().unwrap().into()
}

/// Runs sheaf in `folder`, with `input` on standard input.
pub fn sheaf(folder: &Path, arguments: &[&str], input: &str) -> Ran {
    let mut command = binary();
    command.current_dir(folder).args(arguments);
    finish(command, input)
}

/// Runs a pipeline in `folder`, and gives its rows as JSON objects.
#[track_caller]
pub fn rows(folder: &Path, pipeline: &str) -> Vec<Value> {
    seeded_rows(folder, pipeline, 0)
}

#[track_caller]
pub fn seeded_rows(folder: &Path, pipeline: &str, seed: usize) -> Vec<Value> {
    let arguments = ["run", "-", "--format", "jsonl", "--seed", &seed.to_string()];
    json_lines(&sheaf(folder, &arguments, pipeline).ok())
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn json_file(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// The limit only keeps a broken build from hanging the suite.
#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The files with this extension in a folder and the folders in it, in order.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// Whether recorded files are to be written, as snapshots are.
pub fn is_updating() -> bool {
    std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always")
}

/// Whether `ONLY`, if it is set, is part of a case's name.
pub fn is_chosen(name: &str) -> bool {
    std::env::var("ONLY").map_or(true, |only| name.contains(&only))
}
