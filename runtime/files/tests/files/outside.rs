//! Other people's test files, which are not part of the repository: `../shared`, or `SHEAF_SHARED`.

use std::collections::BTreeMap;
use std::fs;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::{Scratch, read};

fn folder(name: &str) -> String {
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared");
    format!("{}/data/{name}", std::env::var("SHEAF_SHARED").as_deref().unwrap_or(beside))
}

#[test]
#[ignore = "needs the shared folder"]
fn csv_spectrum() {
    let paths = fs::read_dir(folder("csv-spectrum")).unwrap().map(|entry| entry.unwrap().path());
    let answers =
        paths.filter(|path| path.extension().is_some_and(|end| end == "json")).collect_vec();
    assert!(!answers.is_empty());
    for answer in answers {
        let expected: Vec<BTreeMap<String, String>> =
            serde_json::from_slice(&fs::read(&answer).unwrap()).unwrap();
        let mut csv = fs::read_to_string(answer.with_extension("csv")).unwrap();
        // Copies of these files tend to lose the carriage returns that their answers expect.
        if answer.to_string_lossy().ends_with("_crlf.json") && !csv.contains('\r') {
            csv = csv.replace('\n', "\r\n");
        }
        let table = read(&Scratch::new().file("t.csv", csv), "").unwrap();
        let text = |name: &str, row| {
            let column = cast(&table[name], &DataType::Utf8).unwrap();
            column.as_string::<i32>().iter().nth(row).flatten().unwrap_or_default().to_owned()
        };
        let names = || table.schema_ref().fields().iter().map(|field| field.name());
        let row =
            |row| names().map(|name| (name.clone(), text(name, row))).collect::<BTreeMap<_, _>>();
        assert_eq!((0..table.num_rows()).map(row).collect_vec(), expected, "{}", answer.display());
    }
}

/// The reference is the Parquet library's plain reader, with none of our pieces, fetching or types.
#[test]
#[ignore = "needs the shared folder"]
fn parquet_testing() {
    let paths =
        fs::read_dir(folder("parquet")).unwrap().map(|entry| entry.unwrap().path()).collect_vec();
    assert!(!paths.is_empty());
    for path in paths {
        let mut reader =
            ParquetRecordBatchReader::try_new(fs::File::open(&path).unwrap(), 1 << 20).unwrap();
        let (expected, found) =
            (reader.next().unwrap().unwrap(), read(path.to_str().unwrap(), "").unwrap());
        assert_eq!(found.num_columns(), expected.num_columns());
        for (field, expected) in expected.schema().fields().iter().zip(expected.columns()) {
            let found = cast(&found[field.name()], field.data_type()).unwrap();
            assert!(&found == expected, "{}, {}", path.display(), field.name());
        }
    }
}
