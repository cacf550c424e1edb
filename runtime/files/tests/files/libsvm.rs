use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Float64Type, UInt32Type};
use itertools::Itertools;
use sheaf_files::describe;

use crate::{Scratch, check, options, read, refused};

#[test]
fn indices_stay_as_written_and_are_sorted() {
    let text = "# made up\n+1 qid:3 7:1e-2\t0:-4 # 9:9\r\n\n-1.0\n2  4000000000:0.5 \n";
    let features =
        "[{index: 0, value: -4.0}, {index: 7, value: 0.01}]|[]|[{index: 4000000000, value: 0.5}]";
    for name in ["t.libsvm", "a9a"] {
        check(name, text, "", &format!("label:Int64=1|-1|2  features:List={features}"));
    }
    check("t.svm", "1\n0.5\n", "", "label:Float64=1.0|0.5  features:List=[]|[]");
}

#[test]
fn the_type_does_not_depend_on_the_width() {
    let scratch = Scratch::new();
    let entry = vec![
        Field::new("index", DataType::UInt32, false),
        Field::new("value", DataType::Float64, false),
    ];
    let sparse = DataType::new_list(DataType::Struct(entry.into()), true);
    for text in ["1 1:1\n", "1 1000000:1\n"] {
        let source = describe(&scratch.file("t.libsvm", text), &options("")).unwrap();
        assert_eq!(source.schema().field(1).data_type(), &sparse);
    }
}

#[test]
fn many_pieces() {
    let pairs =
        |row: u32| (0..row % 40).map(move |at| (at * 31 + row % 7, f64::from(row + at) / 8.0));
    let line = |row| {
        format!(
            "{} {}\n",
            row % 3,
            pairs(row).map(|(index, value)| format!("{index}:{value}")).join(" ")
        )
    };
    let all = read(&Scratch::new().file("t.libsvm", (0..30_000).map(line).join("")), "").unwrap();
    assert_eq!(all.num_rows(), 30_000);
    for (row, entries) in (0..).zip(all.column(1).as_list::<i32>().iter().flatten()) {
        let (indices, values) = (entries.as_struct().column(0), entries.as_struct().column(1));
        let found = indices
            .as_primitive::<UInt32Type>()
            .values()
            .iter()
            .zip(values.as_primitive::<Float64Type>().values());
        assert!(found.map(|(index, value)| (*index, *value)).eq(pairs(row)));
    }
}

#[test]
fn a_bad_row_is_named() {
    refused("t.libsvm", "1 1:1\n1,2 1:1\n", "", &["line 2, column `label`", "\"1,2\""]);
    refused("t.libsvm", "1 1:1\n1 2:1 1:1 2:3\n", "", &["line 2", "index 2 appears twice"]);
    for word in ["3", "3:", ":3", "-1:2", "1.5:2", "1:x", "1:2:3", "5000000000:1"] {
        let text = format!("1 1:1\n1 {word} 100:1 101:1\n");
        refused("t.libsvm", text, "", &["line 2, column `features`", &format!("\"{word}\"")]);
    }
    refused("t.libsvm", "# nothing\n", "", &["empty"]);
}
