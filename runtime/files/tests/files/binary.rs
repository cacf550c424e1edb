//! Parquet and Arrow IPC, as other programs write them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Decimal128Array, DictionaryArray, Float32Array, Int64Array,
    LargeStringArray, ListArray, RecordBatch, StringViewArray, StructArray, UInt8Array,
};
use arrow::datatypes::{Int8Type, Int64Type};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};
use sheaf_files::describe;

use crate::{Scratch, batch, check, fails, options, read, refused, show};

fn parquet(batch: &RecordBatch, group_rows: usize) -> (Vec<u8>, ParquetMetaData) {
    let properties =
        WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut bytes = Vec::new();
    let mut writer = ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    let metadata = writer.close().unwrap();
    (bytes, metadata)
}

fn counting(rows: i64) -> RecordBatch {
    let column =
        |sign: i64| Arc::new(Int64Array::from_iter_values((0..rows).map(|row| sign * row)));
    batch([("up", column(1)), ("down", column(-1))])
}

#[test]
fn widths_are_kept_and_all_text_is_one_type() {
    let table = batch([
        ("px", Arc::new(UInt8Array::from(vec![Some(255), None]))),
        ("coded", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b"]))),
        ("large", Arc::new(LargeStringArray::from(vec!["c", ""]))),
    ]);
    let mut file = FileWriter::try_new(Vec::new(), &table.schema()).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &table.schema()).unwrap();
    file.write(&table).and(stream.write(&table)).unwrap();
    let expected = "px:UInt8=255|~  coded:Text=a|b  large:Text=c|";
    check("t.parquet", parquet(&table, 1).0, "", expected);
    check("no-extension", parquet(&table, 1).0, "", expected);
    check("t.feather", file.into_inner().unwrap(), "", expected);
    check("t.arrow", stream.into_inner().unwrap(), "", expected);
    check(
        "t.parquet",
        parquet(&table, 9).0,
        r#""types": [["px", "text"]]"#,
        &expected.replace("UInt8", "Text"),
    );
    refused(
        "t.parquet",
        parquet(&table, 9).0,
        r#""skip": 1"#,
        &["`skip` does not apply", "Parquet"],
    );
}

#[test]
fn large_row_groups_are_split_and_small_ones_joined() {
    let (scratch, table) = (Scratch::new(), counting(600_000));
    for (group_rows, pieces) in [(1_000_000, 3), (300_000, 4), (1000, 67)] {
        let path = scratch.file(&format!("{group_rows}.parquet"), parquet(&table, group_rows).0);
        assert_eq!(describe(&path, &options("")).unwrap().pieces(), pieces);
        assert_eq!(read(&path, "").unwrap(), table);
    }
}

#[test]
fn columns_come_in_the_asked_order_in_every_format() {
    let (scratch, table) = (Scratch::new(), counting(10_000));
    for name in ["t.parquet", "t.arrow", "t.csv", "t.jsonl"] {
        let source = describe(&scratch.table(name, &table), &options("")).unwrap();
        let last = source.read(0, &[1, 0, 1]).unwrap().last().unwrap().unwrap().columns;
        let firsts =
            last.into_iter().map(|array| array.unwrap().as_primitive::<Int64Type>().value(0));
        assert!(firsts.eq([-8192, 8192, -8192]), "{name}");
        assert!(
            source.read(0, &[]).unwrap().map(|block| block.unwrap().rows).eq([8192, 1808]),
            "{name}"
        );
    }
}

#[test]
fn a_damaged_column_fails_alone() {
    let (mut bytes, metadata) = parquet(&counting(100), 100);
    let start = metadata.row_group(0).column(0).byte_range().0 as usize;
    bytes[start..start + 20].fill(0xff);
    let scratch = Scratch::new();
    let source = describe(&scratch.file("t.parquet", &bytes), &options("")).unwrap();
    let mut columns = source.read(0, &[0, 1]).unwrap().next().unwrap().unwrap().columns;
    assert_eq!(&columns.remove(1).unwrap(), counting(100).column(1));
    fails(columns.remove(0), &["t.parquet, column `up`"]);
    refused("t.parquet", &bytes[..bytes.len() - 5], "", &["t.parquet as Parquet"]);
    refused("t.arrow", "a,b\n1,2\n3,4\n", "", &["t.arrow as Arrow IPC"]);
}

#[test]
fn files_are_united_by_name_in_the_wider_type() {
    let scratch = Scratch::new();
    scratch.table("a.parquet", &counting(2));
    let other = batch([
        ("down", Arc::new(Float32Array::from(vec![0.5]))),
        ("up", Arc::new(UInt8Array::from(vec![9]))),
    ]);
    scratch.table("b.parquet", &other);
    assert_eq!(
        show(&read(&scratch.path(""), "").unwrap()),
        "up:Int64=0|1|9  down:Float64=0.0|-1.0|0.5"
    );
}

#[test]
fn dictionaries_of_decimals_and_text_are_read_exactly() {
    let code = |row: usize, distinct: usize| (row * row / 7 + row / 500) % distinct;
    let rows = || 0..70_000;
    let decimals = |digits, distinct, gap: usize| {
        let value = |row| (row % gap != 1).then(|| code(row, distinct) as i128 - 3);
        let values: Decimal128Array = rows().map(value).collect();
        Arc::new(values.with_precision_and_scale(digits, 2).unwrap())
    };
    let texts = ["", "é", "longer than twelve bytes"];
    let text = |row| (row < 35_000).then(|| texts[code(row / 40, 3)]);
    let table = RecordBatch::try_from_iter([
        ("narrow", decimals(9, 5, 1) as ArrayRef),
        ("one", decimals(9, 1, 1)),
        ("long", decimals(18, 9001, 10)),
        ("bytes", decimals(30, 300, 2)),
        ("text", Arc::new(rows().map(text).collect::<StringViewArray>())),
    ])
    .unwrap();
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_data_page_row_count_limit(3000)
            .build();
        // The first two row groups are one piece, so a block spans them. The last has only null text.
        let mut bytes = Vec::new();
        let mut writer =
            ArrowWriter::try_new(&mut bytes, table.schema(), Some(properties)).unwrap();
        for (start, rows) in [(0, 999), (999, 35_000), (35_999, 34_001)] {
            writer.write(&table.slice(start, rows)).unwrap();
            writer.flush().unwrap();
        }
        writer.close().unwrap();
        let found = read(&Scratch::new().file("coded.parquet", bytes), "").unwrap();
        assert!(found.columns() == table.columns(), "{version:?}");
    }
}

/// The second row group is split, so that pages are skipped too. Its columns are still small.
#[test]
fn small_columns_in_zstandard_are_read_exactly_whatever_their_nesting() {
    let (scratch, rows) = (Scratch::new(), || 0..300_000i64);
    let number = |row: i64| (row % 50_000 > 10).then_some(row / 1000);
    let numbers: ArrayRef = Arc::new(rows().map(number).collect::<Int64Array>());
    let list =
        |row: i64| (row % 9000 > 0).then(|| vec![Some(row / 7000); (row / 100_000) as usize]);
    let table = batch([
        (
            "pair",
            Arc::new(StructArray::from(batch([("a", numbers.clone()), ("b", numbers.clone())]))),
        ),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(rows().map(list)))),
        ("none", Arc::new(Int64Array::new_null(rows().count()))),
        ("number", numbers),
    ]);
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_compression(Compression::ZSTD(Default::default()));
        let mut bytes = Vec::new();
        let mut writer =
            ArrowWriter::try_new(&mut bytes, table.schema(), Some(properties.build())).unwrap();
        for (start, rows) in [(0, 9000), (9000, 291_000)] {
            writer.write(&table.slice(start, rows)).unwrap();
            writer.flush().unwrap();
        }
        let metadata = writer.close().unwrap();
        assert!(metadata.row_group(1).column(0).uncompressed_size() < 100_000);
        let found = read(&scratch.file(&format!("{version:?}.parquet"), bytes), "").unwrap();
        assert!(found.columns() == table.columns(), "{version:?}");
    }
}
