//! Numbers and names, worded alike in every format.

use itertools::Itertools;

use crate::bundles::Choice;
use crate::diagnostic::printable;
use crate::plan::{Destination, JobKind, Output, UnitKind};

/// `1,080`.
pub fn number(n: usize) -> String {
    let digits = n.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// `1 fold`, `5 folds`.
pub fn counted(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(n), if n == 1 { "" } else { "s" })
}

/// `svm: Pegasos`, or only `svm`.
pub fn titled(name: &str, detail: &str) -> String {
    if detail.is_empty() { name.into() } else { format!("{name}: {detail}") }
}

/// `#3, #5, #7 and 9 more`.
pub fn some_of(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let listed = items.take(most).join(", ");
    if more > 0 { format!("{listed} and {} more", number(more)) } else { listed }
}

/// What several labels have in common: `x < 1` and `x < 2` give `x < …`.
pub fn common_label<'a>(labels: impl Iterator<Item = &'a str>) -> String {
    let mut labels = labels.dedup();
    let mut words: Vec<&str> = labels.next().unwrap_or_default().split(' ').collect();
    let first = words.join(" ");
    let mut is_alike = true;
    for label in labels {
        is_alike &= label.split(' ').count() == words.len();
        for (word, other) in words.iter_mut().zip(label.split(' ')) {
            if *word != other {
                *word = "…";
            }
        }
    }
    match is_alike && words.iter().any(|word| *word != "…") {
        true => printable(&words.join(" ")),
        false => printable(&format!("{first}, …")),
    }
}

pub fn unit_kind(kind: UnitKind) -> &'static str {
    match kind {
        UnitKind::Scan => "scan",
        UnitKind::Map => "map",
        UnitKind::Shuffle => "shuffle",
        UnitKind::Reduce => "reduce",
    }
}

pub fn job_kind(kind: JobKind) -> &'static str {
    match kind {
        JobKind::Pass(_) => "pass",
        JobKind::Gather(_) => "gather",
        JobKind::Derive => "derive",
        JobKind::Query => "query",
        JobKind::Output(_) => "output",
    }
}

/// A file goes by its name, so that a plan reads the same from any folder.
pub fn destination(output: &Output) -> &str {
    match &output.to {
        Destination::Print => "standard output",
        Destination::Table { path, .. } | Destination::Bytes { path } => {
            path.rsplit(std::path::is_separator).next().unwrap_or(path)
        }
        Destination::Decision { about, .. } => about,
        Destination::Exhibit(..) => "the report",
    }
}

pub fn is_decision(output: &Output) -> bool {
    matches!(output.to, Destination::Decision { .. })
}

/// `3 groups x 2 bundles: 2.2 s (shuffle level 2.6, map level 7.1)`.
pub fn choice(choice: &Choice) -> String {
    let estimates = choice.estimates;
    let (per_second, unit) = time_unit(estimates.chosen);
    let [chosen, shuffle, map] = [estimates.chosen, estimates.shuffle_level, estimates.map_level]
        .map(|seconds| rounded(seconds * per_second));
    let (groups, bundles) = (counted(choice.groups, "group"), counted(choice.bundles, "bundle"));
    format!("{groups} x {bundles}: {chosen} {unit} (shuffle level {shuffle}, map level {map})")
}

/// Rows, bytes and seconds, with what was expected: `60,000 rows, 47 MB, 1.2 s (est. 1.9 s)`.
pub fn measured([rows, bytes, seconds]: [f64; 3], expected: [Option<f64>; 3]) -> String {
    let beside = |figure: String, expected: Option<String>| match expected {
        Some(expected) if !figure.starts_with(&format!("{expected} ")) => {
            format!("{figure} (est. {expected})")
        }
        _ => figure,
    };
    let count = |rows: f64| number(rows.round() as usize);
    let rows = (rows > 0.0).then(|| beside(counted(rows as usize, "row"), expected[0].map(count)));
    let bytes = (bytes > 0.0).then(|| beside(size(bytes), expected[1].map(size)));
    rows.into_iter().chain(bytes).chain([beside(time(seconds), expected[2].map(time))]).join(", ")
}

/// To four digits, or whole if it has a few more.
pub fn decimal(number: f64) -> String {
    let scientific = format!("{number:.3e}");
    match number.abs() {
        1e9.. => scientific,
        1e3.. => format!("{number:.0}"),
        _ => format!("{:?}", scientific.parse().unwrap_or(number)),
    }
}

/// A value on an axis. A range's values have more digits than anyone chose.
pub fn setting(value: &str) -> String {
    let fraction = value.parse().ok().filter(|_| value.contains('.'));
    fraction
        .map_or_else(|| printable(value), |number| decimal(number).trim_end_matches(".0").into())
}

fn time(seconds: f64) -> String {
    let (per_second, unit) = time_unit(seconds);
    format!("{} {unit}", rounded(seconds * per_second))
}

fn time_unit(seconds: f64) -> (f64, &'static str) {
    if seconds < 1.0 { (1e3, "ms") } else { (1.0, "s") }
}

fn size(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|(scale, _)| bytes >= *scale) {
        Some((scale, unit)) => format!("{} {unit}", rounded(bytes / scale)),
        None => format!("{bytes:.0} B"),
    }
}

fn rounded(amount: f64) -> String {
    match amount {
        ..0.095 => format!("{amount:.2}"),
        0.095..9.95 => format!("{amount:.1}"),
        _ => number(amount.round() as usize),
    }
}
