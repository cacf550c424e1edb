//! Folders, globs, and files that change.

use sheaf_files::{Folder, describe, matches};

use crate::{Scratch, fails, options, read, show};

#[test]
fn a_folder_or_a_glob_is_one_table() {
    let scratch = Scratch::new();
    scratch.file("d [1]/b.csv", "Y;x\nb;2.5\n");
    scratch.file("d [1]/a.csv", "x,y\n1,a\n");
    scratch.file("d [1]/deep/c.tsv", "y\tx\nc\t3\n");
    scratch.file("d [1]/empty.csv", "");
    for other in ["_SUCCESS", ".hidden.csv", "README.md"] {
        scratch.file(&format!("d [1]/{other}"), "not a table");
    }
    let table = |path| show(&read(&scratch.path(path), "").unwrap());
    assert_eq!(table("d [1]"), "x:Float64=1.0|2.5|3.0  y:Text=a|b|c");
    assert_eq!(table("d [1]/*.csv"), "x:Float64=1.0|2.5  y:Text=a|b");
    assert_eq!(table("**/?.tsv"), "y:Text=c  x:Int64=3");

    scratch.file("d [1]/d.csv", "x,y,z\n1,a,2\n");
    fails(read(&scratch.path("d [1]"), ""), &["d.csv has a column `z`", "a.csv lacks"]);
    scratch.file("d [1]/e.jsonl", "{}");
    fails(read(&scratch.path("d [1]"), ""), &["is CSV but", "e.jsonl is JSON Lines"]);
}

#[test]
fn nothing_to_read() {
    let scratch = Scratch::new();
    fails(read(&scratch.path("t.csv"), ""), &["t.csv", "no such file"]);
    fails(read(&scratch.path("*.csv"), ""), &["no file matches"]);
    fails(read(&scratch.path(""), ""), &["no data file"]);
}

#[test]
fn a_changed_file_is_another_source() {
    let scratch = Scratch::new();
    let path = scratch.file("t.csv", "x\n1\n");
    let before = describe(&path, &options("")).unwrap();
    assert_eq!(before, describe(&path, &options("")).unwrap());

    // The same size and the same time of modification.
    let modified = std::fs::metadata(&path).unwrap().modified().unwrap();
    let new = scratch.file("new", "x\n2\n");
    std::fs::File::options().write(true).open(&new).unwrap().set_modified(modified).unwrap();
    std::fs::rename(new, &path).unwrap();
    assert_ne!(before, describe(&path, &options("")).unwrap());
    fails(before.read(0, &[0]).map(drop), &["t.csv changed"]);
}

#[test]
fn matching_needs_no_file() {
    for (read_path, file, expected) in [
        ("a.csv", "./b/../a.csv", true),
        ("a.csv", "a.csv2", false),
        ("d", "d/e/a.parquet", true),
        ("d/", "d/plan.svg", false),
        ("d", "d2/a.csv", false),
        ("d/*.csv", "d/a.csv", true),
        ("d/*.csv", "d/e/a.csv", false),
        ("d/**/*.csv", "d/e/a.csv", true),
        ("s3://b/d/*.csv", "s3://b/d/a.csv", true),
        ("s3://b/d", "s3://b/d/a.csv", true),
        ("s3://b/d", "s3://c/d/a.csv", false),
    ] {
        assert_eq!(matches(read_path, file), expected, "{read_path} {file}");
    }
}

#[test]
fn matching_sees_through_links() {
    let scratch = Scratch::new();
    scratch.file("real/a.csv", "x");
    std::os::unix::fs::symlink(scratch.path("real"), scratch.path("link")).unwrap();
    assert!(matches(&scratch.path("link/*.csv"), &scratch.path("real/new.csv")));
}

#[test]
fn a_shared_folder() {
    let scratch = Scratch::new();
    let folder = Folder::create(&scratch.path("store")).unwrap();
    for name in ["job/a", "job/b/c", "job2/a"] {
        folder.put(name, name).unwrap();
    }
    assert_eq!(folder.get("job/b/c").unwrap(), "job/b/c");
    folder.delete_prefix("job").and(folder.delete_prefix("job")).unwrap();
    fails(folder.get("job/a"), &["job/a"]);
    assert!(folder.get("job/b/c").is_err() && folder.get("job2/a").is_ok());
    for name in ["../out", "/out", ""] {
        fails(folder.put(name, "x"), &["is not a name inside"]);
    }
    folder.delete_all().unwrap();
    fails(folder.put("job/a", "late"), &["job/a"]);
    assert!(!std::path::Path::new(&scratch.path("store")).exists());
}
