//! A seeded table with a column of every kind, for tests that need more rows than a file should hold.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use sheaf_kernels::random::Random;

#[derive(Clone)]
pub struct Row {
    pub a: f64,
    /// Null in some rows.
    pub b: Option<f64>,
    pub count: usize,
    pub colour: String,
    pub text: String,
    pub class: &'static str,
    pub value: f64,
    pub fold: usize,
}

pub fn rows(seed: u64, count: usize) -> Vec<Row> {
    let mut random = Random::new(seed);
    let row = |at: usize| {
        let (class, colour) = (random.below(3), random.below(5));
        let (a, b) = (class as f64 + 2.0 * random.fraction(), 100.0 * random.fraction());
        let words: Vec<String> = (0..1 + random.below(6))
            .map(|_| format!("w{}", 4 * class + random.below(12)))
            .collect();
        Row {
            a,
            b: (random.below(10) > 0).then_some(b),
            count: random.below(10),
            colour: ["red", "green", "blue", "grey", "pink"][colour].into(),
            text: words.join(" "),
            class: ["low", "middle", "high"][class],
            value: 3.0 * a - 0.02 * b + colour as f64 + random.fraction(),
            fold: at % 3,
        }
    };
    (0..count).map(row).collect()
}

/// Writes `table.csv`.
pub fn write(rows: &[Row], folder: &Path) -> PathBuf {
    let mut csv = String::from("a,b,count,colour,text,class,value,fold\n");
    for Row { a, b, count, colour, text, class, value, fold } in rows {
        let b = b.map(|b| b.to_string()).unwrap_or_default();
        writeln!(csv, "{a},{b},{count},{colour},{text},{class},{value},{fold}").unwrap();
    }
    let path = folder.join("table.csv");
    std::fs::write(&path, csv).unwrap();
    path
}
