//! Golden scripts: each `golden/**/*.sheaf` has what sheaf prints for it in a snapshot beside it.
//!
//! Lines that start with `#!` give the commands, such as `#! plan` or `#! run --disable fuse`; with
//! none it is `run`. `INSTA_UPDATE=always` rewrites the snapshots, and `ONLY=text` picks scripts by
//! their path.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use crate::harness::{Ran, files, is_chosen, root, sheaf};

pub fn scripts() -> Vec<PathBuf> {
    let mut scripts = files(&root().join("tests/golden"), "sheaf");
    scripts.retain(|script| is_chosen(&script.to_string_lossy()));
    scripts
}

/// A script's commands, each as its words.
pub fn commands(script: &Path) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(script).unwrap();
    let words = |line: &str| line.split_whitespace().map(String::from).collect();
    let commands: Vec<_> =
        text.lines().filter_map(|line| line.strip_prefix("#!")).map(words).collect();
    if commands.is_empty() { vec![vec!["run".into()]] } else { commands }
}

/// Runs one of a script's commands, with some more options unless it sets them itself.
pub fn run(script: &Path, command: &[String], options: &[(&str, &str)]) -> Ran {
    let mut words: Vec<&str> = command.iter().map(String::as_str).collect();
    words.insert(1, script.file_name().unwrap().to_str().unwrap());
    for (option, value) in
        options.iter().filter(|(option, _)| !command.iter().any(|word| word == option))
    {
        words.extend([option, value]);
    }
    sheaf(script.parent().unwrap(), &words, "")
}

#[test]
fn scripts_print_their_snapshots() {
    for script in scripts() {
        let mut shown = String::new();
        for command in commands(&script) {
            let options = [("--threads", "2"), ("--memory", "4GB"), ("--format", "table")];
            let taken = match &*command[0] {
                "run" => 3,
                "check" => 1,
                _ => 2,
            };
            let ran = run(&script, &command, &options[..taken]);
            writeln!(
                shown,
                "$ sheaf {}\n{}{}exit {}\n",
                command.join(" "),
                ran.out,
                ran.err,
                ran.status
            )
            .unwrap();
        }
        let name = script.file_stem().unwrap().to_str().unwrap();
        insta::with_settings!(
            { snapshot_path => script.parent().unwrap(), prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, shown) }
        );
    }
}

#[test]
fn sharing_changes_no_byte_of_any_script() {
    for script in scripts() {
        for command in commands(&script).iter().filter(|command| command[0] == "run") {
            let alone = run(&script, command, &[("--share", "none"), ("--threads", "1")]);
            let shared = run(&script, command, &[("--threads", "2")]);
            assert_eq!(
                (alone.status, alone.out),
                (shared.status, shared.out),
                "{}",
                script.display()
            );
        }
    }
}
