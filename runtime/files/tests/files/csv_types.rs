//! Which type a column gets, and its values.

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use itertools::Itertools;
use sheaf_files::describe;

use crate::{Scratch, check, fails, options, read, refused};

/// A file of the cells beside a column of zeros.
fn file(cells: &str) -> String {
    format!("x\tn\n{}", cells.split('|').map(|cell| format!("{cell}\t0\n")).join(""))
}

#[track_caller]
fn column(cells: &str, json: &str, expected: &str) {
    let zeros = cells.split('|').map(|_| "0").join("|");
    check("t.tsv", file(cells), json, &format!("x:{expected}  n:Int64={zeros}"));
}

#[test]
fn numbers() {
    column("1|-2|+3|0", "", "Int64=1|-2|3|0");
    column(
        "9223372036854775807|-9223372036854775808",
        "",
        "Int64=9223372036854775807|-9223372036854775808",
    );
    column("1|9223372036854775808", "", "Decimal128=1|9223372036854775808");
    column(&"9".repeat(39), "", &format!("Text={}", "9".repeat(39)));
    column(
        "1|.5|2.|1e3|-Inf|0.1234567890123",
        "",
        "Float64=1.0|0.5|2.0|1000.0|-inf|0.1234567890123",
    );
    column("\u{2212}1.5|(2.50)|3.5-", "", "Float64=-1.5|-2.5|-3.5");
    column("1,234,567|8", "", "Int64=1234567|8");
    column("1.234|2.345", "", "Float64=1.234|2.345");
    column("1,234|2,5", "", "Float64=1.234|2.5");
    column("1,234|2.5", "", "Float64=1234.0|2.5");
}

#[test]
fn what_only_looks_like_a_number_is_text() {
    for cells in [
        "12|007",
        "+4915112345678",
        "1|2 kg",
        "192.168.100.200",
        "1.5|2,5",
        "(1)|(2)",
        "1.2.10",
        "1|true",
    ] {
        column(cells, "", &format!("Text={cells}"));
    }
}

#[test]
fn missing_values() {
    column("1|NA||n/a|NULL|#DIV/0!|?|-", "", "Int64=1|~|~|~|~|~|~|~");
    column("NaN|1.5", "", "Float64=~|1.5");
    column("TRUE|NA|false", "", "Boolean=true|~|false");
    column("|", "", "Null=~|~");
    column("|", r#""types": [["x", "float"]]"#, "Float64=~|~");
    column("\"\"|", "", "Text=|~");
    column("-999.0|9.90|-9990|-999.5", r#""null": ["-999", "9.9"]"#, "Float64=~|~|-9990.0|-999.5");
    column("DE|NA||null", "", "Text=DE|NA|~|null");
    column("DE|NA", r#""null": ["NA"]"#, "Text=DE|~");
    column("1|-999|gone|NA", r#""null": ["-999", "gone"]"#, "Int64=1|~|~|~");
}

#[test]
fn dates() {
    for cells in [
        "2020-03-04|2020-12-25",
        "2020/3/4|2020/12/25",
        "04/03/2020|25/12/2020",
        "3/4/2020|12/25/2020",
        "04.03.2020|25.12.2020",
        "4 Mar 2020|25-DEC-2020",
        "3/4/20|12/25/20",
        "04-Mar-20|25-Dec-20",
        "March 4, 2020|Dec. 25, 2020",
    ] {
        column(cells, "", "Date32=2020-03-04|2020-12-25");
    }
    column("2020-02-30", "", "Text=2020-02-30");
    for cells in ["1/2/20", "25/12/20", "12/25/55"] {
        refused("t.tsv", file(cells), "", &["line 2, column `x`", cells, "date_order"]);
    }
    column("1/2/20", r#""date_order": "mdy""#, "Date32=2020-01-02");
    column(
        "2020-03-04|2020-03-04 10:20|2020-03-04T10:20:30.5",
        "",
        "Timestamp=2020-03-04T00:00:00|2020-03-04T10:20:00|2020-03-04T10:20:30.500",
    );
    column(
        "12/25/2020 12:05 AM|1/2/2020 1:05:06 pm",
        "",
        "Timestamp=2020-12-25T00:05:00|2020-01-02T13:05:06",
    );
    column(
        "2020-03-04T10:00:00+05:30|2020-03-04T10:00:00.000000001Z",
        "",
        "Timestamp=2020-03-04T04:30:00Z|2020-03-04T10:00:00.000000001Z",
    );
    let too_late = file("2020-03-04 10:00:00.1234567|9999-12-31 00:00");
    refused("t.tsv", too_late, "", &["line 3", "from 1678 to 2261"]);
    column("2020-03-04 10:00Z|2020-03-04 10:00", "", "Text=2020-03-04 10:00Z|2020-03-04 10:00");
}

#[test]
fn an_ambiguous_column_needs_an_option_or_a_neighbour() {
    let dates = "01/01/2020|03/04/2020";
    refused("t.tsv", file(dates), "", &["line 3, column `x`", "\"03/04/2020\"", "date_order"]);
    column(dates, r#""date_order": "dmy""#, "Date32=2020-01-01|2020-04-03");
    column(dates, r#""date_order": "mdy""#, "Date32=2020-01-01|2020-03-04");
    column(dates, r#""types": [["x", "text"]]"#, &format!("Text={dates}"));
    check("t.csv", "a,b\n03/04/2020,25/04/2020\n", "", "a:Date32=2020-04-03  b:Date32=2020-04-25");

    refused("t.tsv", file("5|1,234"), "", &["line 3, column `x`", "\"1,234\"", "decimal"]);
    refused("t.csv", "a;b\n1.234;5\n", "", &["\"1.234\"", "decimal"]);
    column("5|1,234", r#""decimal": ".""#, "Int64=5|1234");
    column("5|1,234", r#""decimal": ",""#, "Float64=5.0|1.234");
    check("t.csv", "a;b\n1.234;0,5\n", "", "a:Int64=1234  b:Float64=0.5");
    check("t.csv", "a;b\n1.234;0.5\n", "", "a:Float64=1.234  b:Float64=0.5");
}

#[test]
fn declared_types() {
    column("1.50|2", r#""types": [[" X", "text"]]"#, "Text=1.50|2");
    column("007|12.0|NA", r#""types": [["x", "integer"]]"#, "Int64=7|12|~");
    column("1|2", r#""types": [["x", "float"]]"#, "Float64=1.0|2.0");
    column("yes|0", r#""types": [["x", "boolean"]]"#, "Boolean=true|false");
    column("2020-03-04", r#""types": [["x", "timestamp"]]"#, "Timestamp=2020-03-04T00:00:00");
}

#[test]
fn a_bad_cell_fails_its_column_alone() {
    let scratch = Scratch::new();
    let path = scratch.file("t.tsv", file("1|2.5|3"));
    let source = describe(&path, &options(r#""types": [["x", "integer"]]"#)).unwrap();
    let mut block = source.read(0, &[1, 0]).unwrap().next().unwrap().unwrap();
    fails(block.columns.remove(1), &["t.tsv, line 3, column `x`", "\"2.5\""]);
    assert_eq!(block.columns[0].as_ref().unwrap().len(), 3);
}

/// The standard library's parser is the reference for the quick one, at every length and place of the point.
#[test]
fn numbers_have_the_values_that_the_standard_library_gives() {
    let integers =
        (0..40_000u64).map(|n| (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (28 + n % 36), n));
    let cells = integers.map(|(value, n)| {
        let (sign, scale) = (if n % 7 < 3 { "-" } else { "" }, (n % 11) as usize);
        let digits = format!("{value:0width$}", width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        (format!("{sign}{value}"), format!("{sign}{whole}.{fraction}"))
    });
    let cells = cells.collect_vec();
    let text = format!(
        "i,f\n{}",
        cells.iter().map(|(integer, float)| format!("{integer},{float}\n")).join("")
    );
    for text in [text.replace(',', ";").replace('.', ","), text] {
        let all = read(&Scratch::new().file("t.csv", text), "").unwrap();
        let (integers, floats) = (
            all.column(0).as_primitive::<Int64Type>(),
            all.column(1).as_primitive::<Float64Type>(),
        );
        for (row, (integer, float)) in cells.iter().enumerate() {
            assert_eq!(integers.value(row), integer.parse::<i64>().unwrap());
            assert_eq!(
                floats.value(row).to_bits(),
                float.parse::<f64>().unwrap().to_bits(),
                "{float}"
            );
        }
    }
}
