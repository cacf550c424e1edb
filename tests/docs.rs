//! The manual and the examples say what the product does.

use std::fmt::Write;
use std::fs;

use sheaf_compiler::Step;
use sheaf_steps::Registry;

use crate::harness::{files, is_updating, root, sheaf};

/// Checks a page that is made from the product. `INSTA_UPDATE=always` rewrites it.
fn assert_current(path: &str, text: &str) {
    let path = root().join(path);
    if is_updating() {
        fs::write(&path, text).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == text, "{} is out of date", path.display());
}

fn reference(step: &Step) -> String {
    let mut page = format!("\n## `{}`\n\n{}\n", step.name, step.help);
    if !step.params.is_empty() {
        page += "\n| Argument | Takes | Default | |\n|---|---|---|---|\n";
    }
    for param in step.params {
        let cells = param.entry(|code| format!("`{code}`")).join(" | ");
        writeln!(page, "| {cells} | {} |", param.help.replace('|', "\\|")).unwrap();
    }
    page
}

#[test]
fn the_step_reference_is_made_from_the_signatures() {
    let steps: String = Registry::standard().language.steps.iter().map(reference).collect();
    let top = "# Steps\n\nThis page is made from the steps' signatures. Unnamed arguments fill the first parameter.\n";
    assert_current("docs/steps.md", &format!("{top}{steps}"));
}

/// Some examples write beside themselves, so they run in a copy.
fn copy_of_examples() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("data")).unwrap();
    let folder = root().join("examples");
    // Those that need other programs are run by the tests of programs.
    let all = [files(&folder, "sheaf"), files(&folder, "csv")].concat();
    for file in all.into_iter().filter(|file| !file.starts_with(folder.join("programs"))) {
        fs::copy(&file, copy.path().join(file.strip_prefix(&folder).unwrap())).unwrap();
    }
    copy
}

#[test]
fn every_example_runs() {
    let copy = copy_of_examples();
    let examples = files(copy.path(), "sheaf");
    assert!(examples.len() >= 3);
    for example in examples {
        let out = sheaf(&root(), &["run", example.to_str().unwrap()], "").ok();
        assert!(out.lines().count() > 2, "{}", example.display());
    }
}

/// In a page, a line `<!-- sheaf ARGUMENTS -->` is followed by a fenced block with that output.
#[test]
fn the_pages_show_real_output() {
    for name in ["README.md", "docs/sharing.md"] {
        let old = fs::read_to_string(root().join(name)).unwrap();
        let mut sections = old.split("<!-- sheaf ");
        let mut new = sections.next().unwrap().to_string();
        for section in sections {
            let (command, rest) = section.split_once(" -->\n```\n").unwrap();
            let out = sheaf(&root(), &command.split(' ').collect::<Vec<_>>(), "").ok();
            write!(
                new,
                "<!-- sheaf {command} -->\n```\n{out}{}",
                &rest[rest.find("```").unwrap()..]
            )
            .unwrap();
        }
        assert_current(name, &new);
    }
}

/// A `sheaf` block is a file that its first line names. A `console` block has commands and what
/// they print on a terminal.
#[test]
fn the_tutorial_runs() {
    let (copy, mut new) = (copy_of_examples(), Vec::new());
    let session = |command: &str| {
        let (words, file) =
            command.split_once(" > ").map_or((command, None), |(a, b)| (a, Some(b)));
        let mut words: Vec<&str> = words.split(' ').collect();
        words.extend(if words[0] == "run" { &["--format", "table"][..] } else { &[] });
        let ran = sheaf(copy.path(), &words, "");
        assert_eq!(ran.status, if command.contains("wrong") { 2 } else { 0 }, "{}", ran.err);
        file.inspect(|file| fs::write(copy.path().join(file), &ran.out).unwrap());
        format!("$ sheaf {command}\n{}{}", if file.is_some() { "" } else { &ran.out }, ran.err)
    };
    for part in fs::read_to_string(root().join("docs/tutorial.md")).unwrap().split("```") {
        if let Some(text) = part.strip_prefix("sheaf\n") {
            fs::write(copy.path().join(&text.lines().next().unwrap()[2..]), text).unwrap();
        }
        new.push(match part.strip_prefix("console\n") {
            Some(lines) => {
                let commands = lines.lines().filter_map(|line| line.strip_prefix("$ sheaf "));
                format!("console\n{}", commands.map(session).collect::<String>())
            }
            None => part.into(),
        });
    }
    assert_current("docs/tutorial.md", &new.join("```"));
}
