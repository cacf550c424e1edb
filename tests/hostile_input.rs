//! Input past a limit is refused, and no bytes make a parser or the model loader panic.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use sheaf_compiler::Share;
use sheaf_files::{ReadOptions, describe};
use sheaf_steps::Saved;

use crate::harness::{files, folder_with, root, sheaf};
use crate::mechanism::try_compile;
use crate::properties::samples;

#[test]
fn every_limit_on_a_pipeline_is_refused() {
    let table = "read('t.csv') | ";
    let sum = |terms: usize| format!("{table}derive(x: {})", vec!["a"; terms].join("+"));
    let deep = |depth| format!("{table}filter({}true{})", "(".repeat(depth), ")".repeat(depth));
    let comment = |bytes: usize| format!("#{}", "x".repeat(bytes - 1));
    let cases = [
        (deep(99), ""),
        (deep(100), "100 deep"),
        (sum(10_000), "10,000 terms"),
        (sum(1_000_000), "10,000 terms"),
        (format!("{table}filter(a in ({}))", vec!["1"; 20_000].join(",")), "10,000 terms"),
        (format!("{table}limit(sweep({}))", "1,".repeat(500_000)), "500,000 values"),
        (comment(10_000_000), ""),
        (comment(10_000_001), "over 10 MB"),
        (format!("{table}derive(x: range(1, 11), y: range(1, 9091))"), "100001 variants"),
        (
            format!("{table}derive(x: range(1, 1e15), y: subsets([1, 2], size: 1))"),
            "limit is 100,000",
        ),
        (format!("{table}{}", vec!["sweep(skip, limit(1))"; 70].join(" | ")), "limit is 100,000"),
    ];
    let folder = folder_with(&[("t.csv", "a\n1\n")]);
    for (pipeline, cause) in cases {
        fs::write(folder.path().join("p.sheaf"), &pipeline).unwrap();
        let ran = sheaf(folder.path(), &["check", "p.sheaf"], "");
        let status = if cause.is_empty() { 0 } else { 2 };
        assert!(ran.status == status && ran.err.contains(cause), "{cause}: {}", ran.err);
    }
}

fn arbitrary() -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..200)
}

/// One of these files after a few cuts, copies and changes of a byte, to one of `bytes`.
fn mutated(valid: Vec<Vec<u8>>, bytes: BoxedStrategy<u8>) -> impl Strategy<Value = Vec<u8>> {
    let edit = (0..4, any::<Index>(), any::<Index>(), 1..12usize, bytes);
    (select(valid), vec(edit, 1..4)).prop_map(|(mut file, edits)| {
        for (kind, at, from, length, byte) in edits {
            let [at, from] = [at, from].map(|index| index.index(file.len() + 1));
            let end = |start: usize| (start + length).min(file.len());
            let (range, new) = match kind {
                0 => (at..end(at), Vec::new()),
                1 => (at..at, file[from..end(from)].to_vec()),
                _ => (at..end(at).min(at + 1), vec![byte]),
            };
            file.splice(range, new);
        }
        file
    })
}

fn typed() -> BoxedStrategy<u8> {
    prop_oneof![any::<u8>(), select(&b"0123456789()[]|,:$'\"`#-.= \n"[..])].boxed()
}

#[test]
fn any_bytes_compile_or_get_an_error_with_a_hint() {
    // A script that reads one file beside the examples', and writes none, compiles in a moment.
    let examples = files(&root().join("examples"), "sheaf").into_iter();
    let examples = examples.map(|path| fs::read_to_string(path).unwrap().replace("\"data/", "\""));
    let valid = examples.filter(|text| {
        text.contains("iris.csv") || text.contains("wine.csv") || text.contains("weather.csv")
    });
    let valid: Vec<_> = valid.map(String::into_bytes).collect();
    for bytes in [samples(arbitrary(), 1000), samples(mutated(valid, typed()), 500)].concat() {
        let text = String::from_utf8_lossy(&bytes);
        let (input, outcome) = try_compile(&text, Share::Auto);
        assert!(outcome.as_ref().err().is_none_or(|errors| !errors.is_empty()), "{text}");
        for error in outcome.err().unwrap_or_default() {
            assert!(error.render(input.sources(), false).contains("help:"), "{text}");
        }
    }
}

#[test]
fn any_bytes_are_libsvm_rows_or_an_error() {
    let valid = b"# a note\n+1 qid:3 7:1e-2 0:-4 # 9:9\r\n-1.5 1:0.25 4000000000:12345678\n2\n";
    let (folder, mut read) = (tempfile::tempdir().unwrap(), 0);
    let path = folder.path().join("t.libsvm");
    let mutations = samples(mutated(vec![valid.to_vec()], typed()), 2000);
    for bytes in [samples(arbitrary(), 500), mutations].concat() {
        fs::write(&path, &bytes).unwrap();
        let Ok(source) = describe(path.to_str().unwrap(), &ReadOptions::default()) else {
            continue;
        };
        let blocks = (0..source.pieces()).flat_map(|piece| source.read(piece, &[0, 1]).unwrap());
        let blocks: Vec<_> = blocks.map(Result::unwrap).collect();
        assert_eq!(blocks.iter().map(|block| block.rows as u64).sum::<u64>(), source.rows());
        read += usize::from(blocks.iter().flat_map(|block| &block.columns).all(Result::is_ok));
    }
    assert!(read > 100, "few mutations were read to their end");
}

fn models() -> Vec<Vec<u8>> {
    let paths = files(&root().join("tests/models/1"), "model");
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

/// A model's bytes after its first line.
fn body(model: &[u8]) -> Vec<u8> {
    model.splitn(2, |byte| *byte == b'\n').nth(1).unwrap().to_vec()
}

/// The checksum refuses any accident, so damage reaches the rest of the loader only with a new one.
fn sealed(body: &[u8]) -> Vec<u8> {
    [format!("sheaf model 1 {}\n", blake3::hash(body)).as_bytes(), body].concat()
}

#[test]
fn a_changed_model_is_refused() {
    let whole = models();
    let changed = samples(mutated(whole.clone(), typed()), 1000);
    for bytes in [samples(arbitrary(), 500), changed].concat() {
        assert_eq!(Saved::from_bytes(&bytes).is_ok(), whole.contains(&bytes));
    }
}

#[test]
fn a_forged_model_compiles_or_gets_an_error() {
    let (folder, mut loaded) = (tempfile::tempdir().unwrap(), 0);
    let path = folder.path().join("m.model");
    let data = root().join("tests/models/rows.csv");
    let pipeline = format!("read('{}') | predict('{}')", data.display(), path.display());
    let bodies: Vec<_> = models().iter().map(|model| body(model)).collect();
    let digits = select(&b"0123456789"[..]).boxed();
    let forged = [digits, typed()].map(|bytes| samples(mutated(bodies.clone(), bytes), 1000));
    for body in [samples(arbitrary(), 200), forged.concat()].concat() {
        fs::write(&path, sealed(&body)).unwrap();
        loaded += usize::from(try_compile(&pipeline, Share::Auto).1.is_ok());
    }
    assert!(loaded > 20, "few forgeries got as far as a plan");
}
