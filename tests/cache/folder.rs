//! The cache's folder: damage, limits, other runs, and other people's files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::{Place, svm};
use crate::harness::finish;

#[test]
fn a_damaged_entry_is_a_miss_and_is_made_again() {
    let (place, pipeline) = (Place::new(100), svm("0.1, 0.01"));
    let expected = place.run(&pipeline, &[]).shown;
    let damages: [fn(&mut Vec<u8>); 6] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.fill(0),
        |bytes| bytes.iter_mut().skip(17).for_each(|byte| *byte = 0xff),
        |bytes| bytes.iter_mut().skip(99).step_by(97).for_each(|byte| *byte ^= 1),
        |bytes| bytes.iter_mut().rev().take(1500).step_by(50).for_each(|byte| *byte ^= 4),
    ];
    for damage in damages {
        for path in place.entries().into_iter().chain([place.cache().join("sheaf-cache-size")]) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        let seen = place.run(&pipeline, &[]);
        assert!(seen.shown == expected && !seen.is_all_cached());
        assert!(place.run(&pipeline, &[]).is_all_cached());
    }
}

#[test]
fn a_cache_that_cannot_be_written_is_a_miss() {
    let (place, pipeline) = (Place::new(100), svm("0.1, 0.01"));
    let expected = place.run(&pipeline, &["--no-cache"]).shown;
    let mut limited = place.here(Command::new("sh"));
    limited.args(["-c", "ulimit -f 1 && exec \"$0\" run -"]).arg(place.command(&[]).get_program());
    assert_eq!(finish(limited, &pipeline).ok(), expected.1);

    fs::remove_dir_all(place.cache()).ok();
    fs::write(place.cache(), "in the way").unwrap();
    let (status, out, err) = place.run(&pipeline, &[]).shown;
    assert_eq!((status, out), (0, expected.1));
    assert!(err.contains("cannot write to the cache"), "{err}");
}

#[test]
fn runs_at_once_are_all_right_even_while_the_cache_is_cleared() {
    let place = Place::new(300);
    let pipelines = ["0.1, 0.01", "0.1, 0.01", "0.01, 0.001"].map(svm);
    std::thread::scope(|scope| {
        for pipeline in &pipelines {
            scope.spawn(|| {
                let expected = place.run(pipeline, &["--no-cache"]).shown.1;
                (0..3).for_each(|_| assert_eq!(place.run(pipeline, &[]).shown.1, expected));
            });
        }
        (0..5).for_each(|_| drop(finish(place.command(&["cache", "clear"]), "").ok()));
    });
}

#[test]
fn past_the_limit_the_least_recently_used_goes() {
    let (place, pipeline) = (Place::new(100), svm("0.1, 0.01"));
    let size = || place.entries().iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    let limit = 200_000;
    let run = |seed: usize| {
        let mut command = place.command(&[]);
        command.env("SHEAF_CACHE_LIMIT", "200kB");
        let seen = place.run_with(command, &pipeline, &["--seed", &seed.to_string()]);
        assert!(size() <= limit);
        seen.is_all_cached()
    };
    run(0);
    for seed in 1..12 {
        assert!(!run(seed) && run(0));
    }
    assert!(run(11) && !run(1));
}

#[test]
fn the_folder_is_private_is_listed_and_is_cleared_of_only_its_own_files() {
    let place = Place::new(100);
    let list = || finish(place.command(&["cache", "list"]), "").ok();
    assert_eq!(list(), "input,files,bytes,last_used\n");
    place.run(&svm("0.1"), &[]);
    let entries = place.entries();
    let shelf = entries[0].parent().unwrap().to_owned();
    for path in entries.iter().chain([&shelf, &place.cache()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    let bytes: u64 = entries.iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(list().contains(&format!("\ntable.csv,{},{bytes},", entries.len())), "{}", list());

    // Behind a link, even a name like the cache's own is someone else's.
    let name = entries[0].file_name().unwrap();
    let theirs =
        [place.cache().join("notes.txt"), shelf.join("a.sheaf-cache"), place.path("").join(name)];
    theirs.iter().for_each(|path| fs::write(path, "theirs").unwrap());
    symlink(place.path(""), place.cache().join("0".repeat(32))).unwrap();
    finish(place.command(&["cache", "clear"]), "").ok();
    assert!(entries.iter().all(|path| !path.exists()) && theirs.iter().all(|path| path.exists()));
    assert_eq!(list().lines().count(), 1);
    assert!(place.run(&svm("0.1"), &[]).is_none_cached());
}
