//! Files as people have them, through the binary. `runtime/files/tests` has each rule by itself.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::cluster::Process;
use crate::harness::{binary, example_data, folder_with, rows, sheaf, wait_until};

fn column(folder: &Path, pipeline: &str, name: &str) -> Value {
    rows(folder, pipeline).iter().map(|row| row[name].clone()).collect()
}

#[test]
fn every_form_of_an_example_gives_the_same_rows() {
    let clean = fs::read_to_string(example_data().join("weather.csv")).unwrap();
    let (header, body) = clean.split_once('\n').unwrap();
    let dated = |spell: fn(&str, &str, &str) -> String| {
        let line = |line: &str| {
            let (start, day, end) = (&line[..4], &line[4..14], &line[14..]);
            format!("{start}{}{end}\n", spell(&day[..4], &day[5..7], &day[8..]))
        };
        format!("{header}\n{}", body.lines().map(line).collect::<String>())
    };
    let texts = [
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', " ,  "),
        clean.replace('\n', "\r\n"),
        clean.replace("\nJFK", "\n\n,,,\nJFK"),
        format!("\u{feff}{clean}"),
        format!("Weather in 2013,,,\n,,,\n{clean}"),
        format!("{}\n{body}", header.to_uppercase()),
        dated(|year, month, day| format!("{day}/{month}/{year}")),
        dated(|year, month, day| format!("{month}/{day}/{}", &year[2..])),
        dated(|year, month, day| format!("{day}.{month}.{year}")),
    ];
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: &[u8], [origin, day, temp, humid]: [&str; 4]| {
        fs::write(folder.path().join("t.csv"), bytes).unwrap();
        let steps =
            format!("derive(a: {origin}, b: {day}, c: {temp}, d: {humid}) | select(a, b, c, d)");
        sheaf(folder.path(), &["run", "-"], &format!("read('t.csv') | {steps}")).ok()
    };
    let expected = format!("a,b,c,d\n{body}");
    for (at, bytes) in texts.map(String::into_bytes).into_iter().chain([utf16]).enumerate() {
        assert!(read(&bytes, ["origin", "day", "temp", "humid"]) == expected, "form {at}");
    }
    let unnamed = ["column_1", "column_2", "column_3", "column_4"];
    assert!(read(format!("Weather in 2013\n{body}").as_bytes(), unnamed) == expected);
}

#[test]
fn what_peers_misread_has_its_value() {
    let folder = folder_with(&[
        ("codes.csv", "zip,big,land,n\n007,18446744073709551617,NA,NA\n12,1,DE,3\n"),
        ("text.csv", "name,town\nAl,Rome\n"),
        ("single.csv", "n\n1\n\n3\n"),
        ("twice.csv", "a,a\n1,2\n"),
        ("part-1.csv", "a,b\n1,x\n"),
        ("part-2.csv", "b,a\ny,2.5\n"),
    ]);
    let cases = [
        ("read('codes.csv')", "zip", json!(["007", "12"])),
        (
            "read('codes.csv') | derive(big: cast(big + 1 as text))",
            "big",
            json!(["18446744073709551618", "2"]),
        ),
        ("read('codes.csv')", "land", json!(["NA", "DE"])),
        ("read('codes.csv')", "n", json!([null, 3])),
        ("read('text.csv')", "town", json!(["Rome"])),
        ("read('single.csv')", "n", json!([1, null, 3])),
        ("read('twice.csv')", "a_2", json!([2])),
        ("read('part-*.csv')", "a", json!([1.0, 2.5])),
    ];
    for (pipeline, name, expected) in cases {
        assert_eq!(column(folder.path(), pipeline, name), expected, "{pipeline}");
    }
}

#[test]
fn a_large_file_keeps_its_quoted_newlines_and_its_late_types() {
    let body: String = (0..120_000).map(|n| format!("{n},{n},\"a,b\n{n},\"\"c\"\"\"\n")).collect();
    let folder = folder_with(&[("t.csv", &format!("x,y,note\n{body}0.5,none yet,z\n"))]);
    let sums = "read('t.csv') | aggregate(rows: count(*), x: sum(x), y: max(y),
        whole: sum(note = 'a,b' || chr(10) || y || ',\"c\"'))";
    let expected =
        json!({"rows": 120_001, "x": 7_199_940_000.5, "y": "none yet", "whole": 120_000});
    assert_eq!(rows(folder.path(), sums), [expected]);
}

#[test]
fn a_column_with_no_value_goes_with_any_type() {
    let folder = folder_with(&[("t.csv", "x,none,y\n1,,3.0\n2,,5.0\n3,,7.0\n")]);
    let either =
        "read('t.csv') | derive(n: coalesce(none, 0) + x, s: coalesce(none, '-')) | limit(1)";
    let expected = json!({"x": 1, "none": null, "y": 3.0, "n": 1, "s": "-"});
    assert_eq!(rows(folder.path(), either), [expected]);
    let fitted =
        "read('t.csv') | target(y) | ridge(alpha: 0) | fit | inspect | filter(feature = 'x')";
    let slope = column(folder.path(), fitted, "coefficient")[0].as_f64().unwrap();
    assert!((slope - 2.0).abs() < 1e-6);
    fs::write(folder.path().join("new.csv"), "x,none\n4,9\n").unwrap();
    let filled = "m = read('t.csv') | target(y) | impute(none) | ridge(alpha: 1e-9) | fit
        read('new.csv') | predict(m) | derive(rounded: round(prediction, 3))";
    assert_eq!(column(folder.path(), filled, "rounded"), json!([9.0]));
    for name in ["o.csv", "o.parquet", "o.jsonl", "o.arrow"] {
        let again =
            format!("read('t.csv') | write('{name}')\nread('{name}') | derive(n: none + 1)");
        assert_eq!(column(folder.path(), &again, "n"), json!([null, null, null]), "{name}");
    }
}

#[test]
fn a_libsvm_test_file_may_be_narrower_or_wider() {
    let folder = folder_with(&[
        (
            "train.libsvm",
            "# y = 2 a + 3 b\n2.0 qid:1 0:1\n3.0 qid:1 5:1\n7.0 5:1 0:2 # unsorted\n0.5 0:0.25\n",
        ),
        ("narrow.libsvm", "0 0:4\n"),
        ("wide.libsvm", "0 900:7 5:2\n"),
    ]);
    let fit = "model = read('train.libsvm') | target(label) | ridge(alpha: 1e-9) | fit";
    for (name, expected) in [("narrow", 8.0), ("wide", 6.0)] {
        let pipeline = format!("{fit}\nread('{name}.libsvm') | predict(model)");
        let found = column(folder.path(), &pipeline, "prediction")[0].as_f64().unwrap();
        assert!((found - expected).abs() < 1e-3, "{name}: {found}");
    }
}

#[test]
fn a_bad_row_is_named_by_file_line_column_and_value() {
    let folder = folder_with(&[
        ("t.csv", "n\n1\nlots\n"),
        ("t.jsonl", "{\"n\": 1}\n\n{\"n\": \"lots\"}\n"),
        ("t.libsvm", "1 1:1\n\n1 lots\n"),
    ]);
    let typed = ", types: [n: 'integer']";
    for (name, options, column) in
        [("t.csv", typed, "n"), ("t.jsonl", typed, "n"), ("t.libsvm", "", "features")]
    {
        let ran = sheaf(folder.path(), &["run", "-"], &format!("read('{name}'{options})"));
        let place = format!("{name}, line 3, column `{column}`: \"lots\"");
        assert!(ran.status == 1 && ran.out.is_empty() && ran.err.contains(&place), "{}", ran.err);
    }
}

#[test]
fn standard_input_can_be_read_as_a_table() {
    let folder = folder_with(&[("p.sheaf", "read('/dev/stdin') | aggregate(total: sum(b))")]);
    // The same size twice, so that only the bytes tell the cache that they differ.
    for (table, total) in [("a;b\nx;1,5\ny;2\n", "3.5"), ("a;b\nx;1,5\ny;3\n", "4.5")] {
        assert_eq!(
            sheaf(folder.path(), &["run", "p.sheaf"], table).ok(),
            format!("total\n{total}\n")
        );
    }
}

#[test]
fn the_first_bytes_of_standard_input_give_its_format() {
    let writes = "t = read('t.csv')\nt | write('t.parquet')\nt | write('t.arrow')\nt";
    let table = "a,b\n1,x\n2,y\n";
    let folder =
        folder_with(&[("t.csv", table), ("w.sheaf", writes), ("p.sheaf", "read('/dev/stdin')")]);
    let run = |words: &[&str], input: Vec<u8>| {
        let mut command = assert_cmd::Command::from_std(binary());
        command.current_dir(&folder).arg("run").args(words).write_stdin(input);
        command.assert().success().get_output().stdout.clone()
    };
    let stream = run(&["w.sheaf", "--format", "arrow"], Vec::new());
    let files = ["t.parquet", "t.arrow"].map(|name| fs::read(folder.path().join(name)).unwrap());
    let texts =
        ["a\tb\n1\tx\n2\ty\n", "\n{ \"a\": 1, \"b\": \"x\" }\n{ \"a\": 2, \"b\": \"y\" }\n"];
    for input in files.into_iter().chain([stream]).chain(texts.map(Vec::from)) {
        assert_eq!(run(&["p.sheaf"], input), table.as_bytes());
    }
}

/// Its writer is gone once it has been read, so to open it again would wait for ever.
#[test]
fn standard_input_may_be_a_named_pipe() {
    let folder = folder_with(&[("p.sheaf", "read('/dev/stdin')")]);
    let pipe = folder.path().join("pipe");
    assert_cmd::Command::new("mkfifo").arg(&pipe).assert().success();
    let input = std::thread::scope(|scope| {
        scope.spawn(|| fs::write(&pipe, "n\n1\n").unwrap());
        fs::File::open(&pipe).unwrap()
    });
    let mut run = binary();
    run.args(["run", "p.sheaf"]).current_dir(&folder).stdin(input).stdout(Stdio::null());
    let mut run = Process(run.spawn().unwrap());
    wait_until(|| run.0.try_wait().unwrap().is_some());
    assert!(run.0.wait().unwrap().success());
}

#[test]
fn no_spelling_writes_a_path_twice_or_over_its_input() {
    let folder = folder_with(&[("in.csv", "n\n1\n")]);
    fs::create_dir(folder.path().join("sub")).unwrap();
    std::os::unix::fs::symlink(".", folder.path().join("here")).unwrap();
    let absolute = format!("{}/", folder.path().display());
    for start in ["./", "sub/../", "here/", &absolute] {
        let twice =
            format!("t = read('in.csv')\nt | write('out.csv')\nt | write('{start}out.csv')");
        let over = format!("read('*.csv') | write('{start}new.csv')");
        for (pipeline, cause) in [(twice, "is written twice"), (over, "and also writes it")] {
            let ran = sheaf(folder.path(), &["run", "-"], &pipeline);
            assert!(ran.status == 2 && ran.err.contains(cause), "{pipeline}\n{}", ran.err);
        }
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn formulas_are_escaped_and_counted_unless_told_not_to() {
    let text = "t\n=1+1\n+SUM(A1)\n-a\n@me\n";
    let folder = folder_with(&[("in.csv", text)]);
    let pipeline =
        "t = read('in.csv')\nt | write('a.csv')\nt | write('b.csv', escape_formulas: false)";
    assert!(sheaf(folder.path(), &["run", "-"], pipeline).err.contains("2 of the text cells"));
    let written = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(written("a.csv"), "t\n'=1+1\n'+SUM(A1)\n-a\n@me\n");
    assert_eq!(written("b.csv"), text);
}

#[test]
fn a_sparse_vector_comes_back_from_json_lines() {
    let other = r#"{"falls": [{"index": 2, "value": 1.5}, {"index": 1, "value": 1.5}], "gap": [{"index": -1, "value": null}]}"#;
    let folder =
        folder_with(&[("t.libsvm", "2 0:1\n3 5:1\n7 0:2 5:1\n0\n"), ("other.jsonl", other)]);
    rows(folder.path(), "read('t.libsvm') | write('t.jsonl')");
    let fitted = |name| {
        rows(folder.path(), &format!("read('{name}') | target(label) | ridge | fit | inspect"))
    };
    assert_eq!(fitted("t.jsonl"), fitted("t.libsvm"));
    let same: Value = serde_json::from_str(other).unwrap();
    assert_eq!(rows(folder.path(), "read('other.jsonl')"), [same]);
}
