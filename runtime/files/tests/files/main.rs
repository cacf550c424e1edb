//! Tests write a file, read it, and compare with a table that is spelled out.

mod binary;
mod csv_forms;
mod csv_large;
mod csv_types;
mod json;
mod libsvm;
mod outside;
mod paths;
mod write;
mod xlsx;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use sheaf_files::{BLOCK_ROWS, Error, ReadOptions, Source, WriteOptions, Writer, describe};

/// A folder that goes away with the test.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(std::path::Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn table(&self, name: &str, batch: &RecordBatch) -> String {
        let path = self.path(name);
        let mut writer = Writer::create(&path, batch.schema(), &WriteOptions::default()).unwrap();
        writer.write(batch).unwrap();
        writer.finish().unwrap();
        path
    }
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))
        .unwrap()
}

/// Options written as the inside of a JSON object.
fn options(json: &str) -> ReadOptions {
    serde_json::from_str(&format!("{{{json}}}")).unwrap()
}

/// Reads everything, from a source that has been through JSON as it would in a plan.
fn read(path: &str, json: &str) -> Result<RecordBatch, Error> {
    let source = describe(path, &options(json))?;
    let source: Source = serde_json::from_str(&serde_json::to_string(&source).unwrap()).unwrap();
    let columns = (0..source.schema().fields().len()).collect_vec();
    let mut batches = Vec::new();
    for piece in 0..source.pieces() {
        for block in source.read(piece, &columns)? {
            let block = block?;
            let batch =
                RecordBatch::try_new(source.schema(), block.columns.into_iter().try_collect()?)
                    .unwrap();
            assert!(batch.num_rows() == block.rows && (1..=BLOCK_ROWS).contains(&block.rows));
            batches.push(batch);
        }
    }
    let all = concat_batches(&source.schema(), &batches).unwrap();
    assert_eq!(all.num_rows() as u64, source.rows());
    Ok(all)
}

/// Each column as `name:Type=a|b|c`, with `~` for null.
fn show(batch: &RecordBatch) -> String {
    let format = FormatOptions::new().with_null("~");
    let column = |(field, array): (&arrow::datatypes::FieldRef, &ArrayRef)| {
        let cells = ArrayFormatter::try_new(array, &format).unwrap();
        let kind = field.data_type().to_string();
        let kind = kind.split('(').next().unwrap().replace("Utf8View", "Text");
        format!(
            "{}:{kind}={}",
            field.name(),
            (0..array.len()).map(|row| cells.value(row)).join("|")
        )
    };
    batch.schema_ref().fields().iter().zip(batch.columns()).map(column).join("  ")
}

#[track_caller]
fn check(name: &str, bytes: impl AsRef<[u8]>, json: &str, expected: &str) {
    let found = read(&Scratch::new().file(name, &bytes), json)
        .map_or_else(|error| error.to_string(), |all| show(&all));
    assert_eq!(found, expected, "from {:?}", String::from_utf8_lossy(bytes.as_ref()));
}

#[track_caller]
fn refused(name: &str, bytes: impl AsRef<[u8]>, json: &str, parts: &[&str]) {
    fails(read(&Scratch::new().file(name, bytes), json).map(|all| show(&all)), parts);
}

#[track_caller]
fn fails<T: std::fmt::Debug>(result: Result<T, Error>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
