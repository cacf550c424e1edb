use std::fs;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use arrow::array::{
    BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use sheaf_files::{Format, WriteOptions, Writer, Written, write_whole};

use crate::{Scratch, batch, fails, read};

const NAMES: [&str; 5] = ["t.csv", "t.tsv", "t.jsonl", "t.parquet", "t.arrow"];

/// Awkward values of every type that text can carry. Every eleventh row is all null.
fn awkward(rows: usize) -> RecordBatch {
    let texts = ["", " a ", "x,y\t;", "\"q\"", "a\r\nb", "NA", "longer than twelve bytes é"];
    let floats = [0.1 + 0.2, -0.0, 1e300, 5e-324, 3.0, 1e15, 123.456];
    let each = || (0..rows).map(|row| (row % 11 != 10).then_some(row));
    let moments =
        TimestampMicrosecondArray::from_iter(each().map(|row| Some(row? as i64 * 1_234_567_891)));
    batch([
        ("text", Arc::new(StringViewArray::from_iter(each().map(|row| texts.get(row? % 8))))),
        ("a float", Arc::new(Float64Array::from_iter(each().map(|row| Some(floats[row? % 7]))))),
        (
            "integer",
            Arc::new(Int64Array::from_iter(each().map(|row| Some(i64::MIN + row? as i64)))),
        ),
        ("flag", Arc::new(BooleanArray::from_iter(each().map(|row| Some(row? % 2 == 0))))),
        ("day", Arc::new(Date32Array::from_iter(each().map(|row| Some(row? as i32 - 5))))),
        ("moment", Arc::new(moments.with_timezone("UTC"))),
    ])
}

#[test]
fn every_format_gives_back_what_was_written() {
    let (scratch, table) = (Scratch::new(), awkward(20_000));
    for name in NAMES {
        assert!(read(&scratch.table(name, &table), "").unwrap() == table, "{name}");
    }
    let single = table.slice(0, 11).project(&[2]).unwrap();
    assert_eq!(read(&scratch.table("single.csv", &single), "").unwrap(), single);
    for name in ["none.parquet", "none.arrow"] {
        assert_eq!(read(&scratch.table(name, &table.slice(0, 0)), "").unwrap(), table.slice(0, 0));
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_batches() {
    let (scratch, table) = (Scratch::new(), awkward(140_000).project(&[0, 3]).unwrap());
    for name in NAMES {
        let whole = fs::read(scratch.table(name, &table)).unwrap();
        let mut writer =
            Writer::create(&scratch.path(name), table.schema(), &WriteOptions::default()).unwrap();
        (0..140).for_each(|part| writer.write(&table.slice(part * 1000, 1000)).unwrap());
        assert_eq!(writer.finish().unwrap().rows, 140_000);
        assert!(fs::read(scratch.path(name)).unwrap() == whole, "{name}");
    }
}

#[test]
fn sparse_vectors() {
    let scratch = Scratch::new();
    let table = read(&scratch.file("t.libsvm", "1 2:0.5\n0\n"), "").unwrap();
    let text = fs::read_to_string(scratch.table("t.csv", &table)).unwrap();
    assert_eq!(text, "label,features\n1,\"[{\"\"index\"\":2,\"\"value\"\":0.5}]\"\n0,[]\n");
    for name in ["t.parquet", "t.arrow"] {
        assert_eq!(read(&scratch.table(name, &table), "").unwrap(), table);
    }
}

#[test]
fn formulas_are_escaped_and_counted() {
    let scratch = Scratch::new();
    let table = batch([(
        "=h",
        Arc::new(StringViewArray::from(vec!["=1+1", "@SUM(A1)", "-5", "+a|b", "a=b"])),
    )]);
    for (escape_formulas, escaped, text) in [
        (true, 4, "'=h\n'=1+1\n'@SUM(A1)\n-5\n\"'+a|b\"\na=b\n"),
        (false, 0, "=h\n=1+1\n@SUM(A1)\n-5\n\"+a|b\"\na=b\n"),
    ] {
        let mut writer = Writer::create(
            &scratch.path("t.csv"),
            table.schema(),
            &WriteOptions { escape_formulas },
        )
        .unwrap();
        writer.write(&table).unwrap();
        assert_eq!(writer.finish().unwrap(), Written { rows: 5, escaped });
        assert_eq!(fs::read_to_string(scratch.path("t.csv")).unwrap(), text);
    }
}

#[test]
fn an_unfinished_output_leaves_the_old_file() {
    let (scratch, table) = (Scratch::new(), awkward(10));
    let path = scratch.file("t.csv", "old");
    let mut writer = Writer::create(&path, table.schema(), &WriteOptions::default()).unwrap();
    writer.write(&table).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    drop(writer);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn an_output_has_the_permissions_and_links_of_a_plain_write() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let scratch = Scratch::new();
    let mode = |name| fs::metadata(scratch.path(name)).unwrap().permissions().mode() & 0o777;
    let plain = scratch.file("plain", "old");
    write_whole(&scratch.path("new/plan.svg"), b"x").unwrap();
    assert_eq!(mode("new/plan.svg"), mode("plain"));

    fs::set_permissions(&plain, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&plain, scratch.path("link")).unwrap();
    write_whole(&scratch.path("link"), b"new").unwrap();
    assert_eq!((fs::read_to_string(&plain).unwrap().as_str(), mode("plain")), ("new", 0o600));

    write_whole("/dev/null", b"x").unwrap();
    assert!(!fs::metadata("/dev/null").unwrap().is_file());
}

#[test]
fn errors() {
    struct Closed;
    impl io::Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let writer = Writer::to_stream(
        Box::new(Closed),
        Format::Csv,
        awkward(0).schema(),
        &WriteOptions::default(),
    );
    assert!(writer.is_err_and(|error| error.is_broken_pipe()));
    fails(Format::for_output("t.xlsx"), &["t.xlsx", ".parquet"]);
    fails(write_whole(&Scratch::new().path(""), b"x"), &["is a folder"]);
}
