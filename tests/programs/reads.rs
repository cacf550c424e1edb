//! The record of what a Python map reads. Each answer is compared with the same pipeline in which
//! `derive` does the work.

use super::{Folder, assert_fails};

const ROWS: usize = 9000;
const SWEEP: &str =
    "param a = sweep(1, 2, 3)\nparam b = range(1, 10, 1)\nparam unused = sweep(1, 2)\n";
const TOTAL: &str = "| aggregate(total: sum(y))";

fn folder(code: &str) -> Folder {
    let rows = (1..=ROWS).fold("x\n".into(), |all: String, row| all + &format!("{row}\n"));
    let log =
        "def log(what):\n    with open('calls', 'a') as file:\n        print(what, file=file)\n";
    Folder::with(&[("in.csv", &rows), ("f.py", &format!("{log}{code}"))])
}

fn pipeline(step: &str, rest: &str) -> String {
    format!("{SWEEP}read('in.csv') | {step} {rest}")
}

#[track_caller]
fn assert_same(folder: &Folder, expression: &str, rest: &str) {
    let expected = folder.run(&pipeline(&format!("derive(y: {expression})"), rest)).ok();
    let found = folder.run(&pipeline("python('f.py:f')", rest)).ok();
    assert!(found == expected, "{found:.300}\n{expected:.300}");
}

#[test]
#[ignore = "needs pyarrow"]
fn a_map_runs_once_for_each_value_that_it_reads() {
    let folder = folder(
        "def f(batch, params):
    a = params['a'] if 'b' in params and len(list(params)) == 3 else 0
    log(batch.num_rows)
    print('to standard output')
    return {'y': [x * a for x in batch['x'].to_pylist()]}",
    );
    let rest = "| aggregate(total: sum(y * $b))";
    assert_same(&folder, "x * $a", rest);
    let rows: usize = folder.take("calls").iter().map(|rows| rows.parse::<usize>().unwrap()).sum();
    assert_eq!(rows, 3 * (ROWS + 32), "three probes, and three passes");

    let text = pipeline("python('f.py:f')", rest);
    for command in ["check", "plan", "deps"] {
        folder.sheaf(&[command, "p.sheaf"], &text).ok();
    }
    assert!(folder.take("calls").is_empty());
    let deps = folder.sheaf(&["deps", "p.sheaf", "--allow-programs"], &text).ok();
    let readers =
        |name: &str| deps.split("\n\n").find(|section| section.starts_with(name)).unwrap();
    assert!(readers("a ").contains("f.py:f") && !readers("b ").contains("f.py:f"), "{deps}");
}

#[test]
#[ignore = "needs pyarrow"]
fn a_read_on_the_last_row_is_planned_again_before_anything_is_printed() {
    let folder = folder(
        "def late(params):
    try:
        return params.get('b', 0)
    except BaseException:
        return 0
def f(batch, params):
    return {'y': [x * params['a'] + (late(params) if x == 9000 else 0) for x in batch['x'].to_pylist()]}",
    );
    let expression = "x * $a + case when x = 9000 then $b else 0 end";
    assert_same(&folder, expression, "| filter(x % 1000 = 0)\nread('in.csv') | limit(1)");
    let expected = folder.run(&pipeline(&format!("derive(y: {expression})"), TOTAL)).ok();
    let text = pipeline("python('f.py:f')", TOTAL);
    assert_eq!(folder.run_on_worker(&["--allow-programs"], &text).ok(), expected);
    let serve = ["serve", "--port", "0", "--root", ".", "--window", "1ms", "--allow-programs"];
    let (_server, url) = crate::cluster::Process::serve(&mut folder.command(&serve));
    assert_eq!(folder.sheaf(&["submit", "p.sheaf", "--server", &url], &text).ok(), expected);
}

#[test]
#[ignore = "needs pyarrow"]
fn what_one_variant_leaves_in_a_module_reaches_no_other() {
    let folder = folder(
        "log('imported')
def remembering():
    kept = []
    def factor(params):
        if not kept:
            kept.append(params['a'])
        return kept[0]
    return factor
factor = remembering()
def f(batch, params):
    return {'y': [x * factor(params) for x in batch['x'].to_pylist()]}
def tidy(batch, params):
    return {'y': [(lambda a, b, **_: a * b)(**params)] * batch.num_rows}",
    );
    assert_same(&folder, "x * $a", TOTAL);
    folder.take("calls");
    assert_eq!(folder.run(&pipeline("python('f.py:tidy')", TOTAL)).ok().lines().count(), 61);
    assert!(folder.take("calls").len() <= 2, "one import for each process");
}

#[test]
#[ignore = "needs pyarrow"]
fn a_pure_function_is_kept_until_its_code_or_a_module_changes() {
    let folder = folder(
        "import importlib
log('imported')
def f(batch, params):
    from lib import first
    xs = batch['x'].to_pylist()
    last = importlib.import_module('la' + 'st').ADD if 9000 in xs else 0
    return {'y': [first.TIMES * x + (last + params['a'] if x == 9000 else 0) for x in xs]}",
    );
    let text = pipeline("python('f.py:f', pure: true)", TOTAL);
    for (times, add) in [(1, 1), (2, 1), (2, 3)] {
        folder.write("lib/first.py", &format!("TIMES = {times}"));
        folder.write("last.py", &format!("ADD = {add}"));
        let step =
            format!("derive(y: {times} * x + case when x = 9000 then {add} + $a else 0 end)");
        let expected = folder.run(&pipeline(&step, TOTAL)).ok();
        assert_eq!(folder.run(&text).ok(), expected);
        assert!(!folder.take("calls").is_empty());
        assert_eq!(folder.run(&text).ok(), expected);
        assert!(folder.take("calls").is_empty(), "Python was started");
    }
}

#[test]
#[ignore = "needs pyarrow"]
fn a_column_is_as_wide_as_its_latest_rows_need() {
    let folder = folder(
        "def f(batch, params):
    return {'y': [None if x < 100 else x if x < 9000 else 0.5 for x in batch['x'].to_pylist()]}",
    );
    assert_same(&folder, "case when x < 100 then null when x < 9000 then x else 0.5 end", TOTAL);
}

#[test]
#[ignore = "needs pyarrow"]
fn a_failure_is_shown_at_the_users_line_and_fails_one_variant() {
    let folder = folder(
        "def f(batch, params):
    return {'y': [1 / (params['a'] - 1)] * batch.num_rows}
def broken(batch, params):
    return batch['nothing']
def short(batch, params):
    return batch.slice(1)
def dies(batch, params):
    import os
    os._exit(5)
def hangs(batch, params):
    while True: pass",
    );
    let ran = folder.run(&pipeline("python('f.py:f')", TOTAL));
    assert_eq!(ran.out, "a,total\n2,9000.0\n3,4500.0\n");
    assert_fails(ran, 3, &["ZeroDivisionError", "File \"f.py\", line 5, in f: return {'y'"]);
    for (arguments, status, cause) in [
        ("'f.py:broken'", 1, "line 7, in broken"),
        ("'f.py:short'", 1, "a row for each row"),
        ("'f.py:dies'", 1, "status 5"),
        ("'f.py:hangs', timeout: 0.5", 1, "timeout of 0.5 s"),
        ("'f.py:g'", 2, "no function `g`"),
        ("'g.py:f'", 2, "there is no file"),
    ] {
        assert_fails(
            folder.run(&pipeline(&format!("python({arguments})"), TOTAL)),
            status,
            &[cause],
        );
    }
}
