//! Users' own programs on a server.

use std::os::unix::fs::PermissionsExt;

use super::*;

const SHOUT: &str = "read('t.csv') | exec('./shout.sh', input: word, workers: 1)";

/// The script logs each of its starts.
fn with_script(mark: &str, folder: &Path) {
    let script = folder.join("shout.sh");
    let text = format!("#!/bin/sh\necho >> starts\nwhile read w; do echo \"$w{mark}\"; done\n");
    fs::write(&script, text).unwrap();
    fs::set_permissions(script, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(folder.join("t.csv"), "word,n\nhey,1\nho,2\n").unwrap();
}

#[test]
fn without_the_flag_no_program_starts() {
    let folder = data();
    with_script("!", folder.path());
    let fit = "read('t.csv') | target(n) | exec('./shout.sh', input: word) | one_hot(word) | ridge";
    sheaf(folder.path(), &["run", "-"], &format!("{fit} | fit | save('m.model')")).ok();
    fs::remove_file(folder.path().join("starts")).unwrap();
    fs::write(folder.path().join("f.py"), "open('starts', 'w')").unwrap();

    let server = Server::start(folder.path(), &["--window", "0"]);
    for text in [SHOUT, "read('t.csv') | python('f.py:f')", "read('t.csv') | predict('m.model')"] {
        let ran = server.run(folder.path(), text);
        assert!(ran.status == 2 && ran.err.contains("--allow-programs"), "{}", ran.err);
    }
    assert!(!folder.path().join("starts").exists());
}

#[test]
fn a_pool_stays_warm_until_its_program_changes() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "0", "--allow-programs"]);
    let as_argument = SHOUT.replace("'./shout.sh'", "'sh', args: ['shout.sh']");
    for (mark, starts) in [("!", 2), ("?", 4)] {
        with_script(mark, folder.path());
        for pipeline in [SHOUT, &as_argument].repeat(2) {
            let out = server.run(folder.path(), pipeline).ok();
            assert_eq!(out, format!("word,n\nhey{mark},1\nho{mark},2\n"));
        }
        assert_eq!(fs::read(folder.path().join("starts")).unwrap().len(), starts);
    }
}

#[test]
fn python_files_are_confined_to_the_root() {
    let folder = data();
    let server = Server::start(folder.path(), &["--window", "0", "--allow-programs"]);
    let ran = server.run(folder.path(), "read('iris.csv') | python('../f.py:f')");
    assert!(ran.status == 2 && ran.err.contains("outside the server's root"), "{}", ran.err);
}

#[test]
#[ignore = "needs Python with pyarrow and numpy"]
fn a_missed_read_and_changed_code_give_each_client_its_own_result() {
    let folder = data();
    let rows: String = (1..=20_000).map(|n| format!("{n}\n")).collect();
    fs::write(folder.path().join("t.csv"), format!("n\n{rows}")).unwrap();
    let text = "param b = 0\nread('t.csv') | python('f.py:f', pure: true) | aggregate(top: max(m))";
    let jobs: [Job; 3] =
        [(text, &["--set", "b=50000"]), (COUNT, &[]), (text, &["--set", "b=70000"])];
    let server = Server::of_batches(folder.path(), 3, &["--allow-programs"]);
    for more in [1, 2] {
        let code = format!(
            "def f(batch, params):\n    ns = batch['n'].to_pylist()\n    \
             return {{'m': [params['b'] + {more} if n == 19999 else n for n in ns]}}"
        );
        fs::write(folder.path().join("f.py"), code).unwrap();
        let outs: Vec<_> = server.run_all(folder.path(), &jobs).into_iter().map(Ran::ok).collect();
        let top = |b| format!("top\n{}\n", b + more);
        assert_eq!(outs, [top(50_000), "rows\n150\n".into(), top(70_000)]);
    }
}
