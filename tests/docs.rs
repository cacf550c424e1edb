//! The manual and the examples say what the product does.

use std::fmt::Write;
use std::fs;

use sheaf_compiler::Step;
use sheaf_steps::Registry;

use crate::harness::{files, root, sheaf};

/// Checks a page that is made from the product. `INSTA_UPDATE=always` rewrites it.
fn assert_current(path: &str, text: &str) {
    let path = root().join(path);
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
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

#[test]
fn every_example_runs() {
    // Some write beside themselves, so they run in a copy.
    let copy = tempfile::tempdir().unwrap();
    fs::create_dir(copy.path().join("data")).unwrap();
    let folder = root().join("examples");
    // Those that need other programs are run by the tests of programs.
    let all = [files(&folder, "sheaf"), files(&folder, "csv")].concat();
    for file in all.into_iter().filter(|file| !file.starts_with(folder.join("programs"))) {
        fs::copy(&file, copy.path().join(file.strip_prefix(&folder).unwrap())).unwrap();
    }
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
