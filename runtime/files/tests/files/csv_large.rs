//! Files of many pieces, and files of arbitrary bytes.

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sheaf_files::describe;

use crate::{Scratch, fails, options, read};

#[test]
fn quoted_newlines_survive_the_cuts_between_pieces() {
    // The lines inside quotes look like rows, and one cell is longer than two pieces.
    let note =
        |row: usize| "7,\"x\"\n8,y\r\n".repeat(if row == 20_000 { 400_000 } else { 1 + row % 13 });
    let rows =
        (0..60_000).map(|row| format!("{row},\"{}\"\n", note(row).replace('"', "\"\""))).join("");
    let scratch = Scratch::new();
    let path = scratch.file("t.csv", format!("id,note\n{rows}"));
    let sources = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| describe(&path, &options("")).unwrap())
    });
    assert!(sources[0].pieces() > 2 && sources[0] == sources[1]);
    let all = read(&path, "").unwrap();
    assert!(all.column(0).as_primitive::<Int64Type>().values().iter().copied().eq(0..60_000));
    assert!(
        all.column(1)
            .as_string_view()
            .iter()
            .enumerate()
            .all(|(row, text)| text == Some(&note(row)))
    );
}

#[test]
fn the_last_row_decides_types_too() {
    let rows = (0..200_000).map(|row| format!("{row},{row},{row}\r\n")).join("");
    let scratch = Scratch::new();
    let all =
        read(&scratch.file("t.csv", format!("a,b,c\r\n{rows}0.5,none left,007\r\n")), "").unwrap();
    assert_eq!(all.column(0).as_primitive::<Float64Type>().values()[199_999..], [199_999.0, 0.5]);
    assert_eq!(all.column(1).as_string_view().value(200_000), "none left");
    assert_eq!(all.column(2).as_string_view().value(200_000), "007");
    fails(read(&scratch.file("u.csv", format!("a,b,c\r\n{rows}1,2\r\n")), ""), &["line 200002:"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Whatever can be described can be read, as just the rows that were counted; `read` asserts it.
    #[test]
    fn no_text_panics(text in "([01a\"\",,;\t\n\n\r .:#é-]|1:2 |NA|2020-01-02|\\{\"a\":|[}\\[\\]]){0,40}") {
        let scratch = Scratch::new();
        let path = scratch.file("t.csv", text);
        prop_assert_eq!(describe(&path, &options("")).is_ok(), read(&path, "").is_ok());
        for format in ["libsvm", "jsonl", "lines"] {
            drop(read(&path, &format!(r#""format": "{format}""#)));
        }
    }

    #[test]
    fn no_bytes_panic(bytes in prop::collection::vec(any::<u8>(), 0..60)) {
        let scratch = Scratch::new();
        let path = scratch.file("t", bytes);
        for format in ["csv", "libsvm", "jsonl", "parquet", "arrow", "xlsx"] {
            drop(read(&path, &format!(r#""format": "{format}""#)));
        }
    }
}
