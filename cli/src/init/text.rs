//! Writes a first pipeline out, with a comment on each choice.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use sheaf_compiler::diagnostic::printable;
use sheaf_compiler::unique_name;

use super::choices::{Choices, Use};
use super::survey::Column;
use crate::values::quoted;

const LINE: usize = 100;
/// The most features that one column of categories gives.
const CATEGORIES: usize = 50;

#[derive(Default)]
struct Steps(String);

impl Steps {
    fn add(&mut self, comment: &str, step: &str) {
        if !comment.is_empty() {
            self.0 += &format!("  # {comment}\n");
        }
        self.0 += &format!("  | {step}\n");
    }

    /// A step with a list of arguments, if there are any. A long list goes over several lines.
    fn call(&mut self, comment: &str, step: &str, arguments: impl Iterator<Item = String>) {
        let mut lines: Vec<String> = Vec::new();
        for argument in arguments {
            match lines.last_mut().filter(|line| line.len() + argument.len() + 20 < LINE) {
                Some(line) => *line += &format!(", {argument}"),
                None => lines.push(argument),
            }
        }
        match &lines[..] {
            [] => {}
            [line] => self.add(comment, &format!("{step}({line})")),
            _ => self.add(comment, &format!("{step}(\n      {})", lines.join(",\n      "))),
        }
    }
}

/// A column in a list. In an expression, where any name may be a keyword, it is always [`marked`].
fn name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !["true", "false", "null"].contains(&&*name.to_lowercase());
    if is_plain { name.into() } else { quoted(name, '`') }
}

fn marked(column: &Column) -> String {
    quoted(&column.name, '`')
}

fn names<'a>(columns: &'a [&Column]) -> impl Iterator<Item = String> + 'a {
    columns.iter().map(|column| name(&column.name))
}

pub fn pipeline(path: &str, options: &str, choices: &Choices) -> String {
    let mut steps = Steps::default();
    rows(&mut steps, choices);
    features(&mut steps, choices);
    models(&mut steps, choices);
    let (target, Steps(steps)) = (printable(&choices.target.name), steps);
    format!(
        "# A first pipeline to predict {target}. Save it, and run it with `sheaf run FILE`.\n\
         # `sheaf help STEP` lists a step's arguments.\n\
         param data = {}\n\n\
         scores = read($data{options})\n{steps}\n\
         scores\n\n\
         # To fit the best variant on all rows, and save it for `sheaf predict`, remove this `#`:\n\
         # scores | best | save(\"first.model\")\n",
        quoted(path, '"')
    )
}

/// Which rows there are, what is predicted, and how they are split.
fn rows(steps: &mut Steps, choices: &Choices) {
    let target = choices.target;
    let tests = [
        (target.nulls > 0, "{} is not null"),
        (target.has_nan, "not isnan({})"),
        (target.has_infinity, "abs({}) < 1e308"),
    ];
    let tests =
        tests.iter().filter(|test| test.0).map(|test| test.1.replace("{}", &marked(target)));
    let tests = Some(tests.collect::<Vec<_>>().join(" and ")).filter(|tests| !tests.is_empty());
    steps.call("A row with no target cannot be learned from.", "filter", tests.into_iter());
    steps.call("These are empty or constant.", "drop", names(choices.used_as(Use::Nothing)));

    let (comment, task) = match choices.classes.len() {
        0 => ("A number to predict.".into(), "regression"),
        count => (format!("{count} classes."), "classification"),
    };
    let comment = comment + " Drop any column that is not known until the target is.";
    let task =
        if target.data_type.is_numeric() { format!(", task: \"{task}\"") } else { String::new() };
    steps.add(&comment, &format!("target({}{task})", name(&target.name)));
    let comment = "These look like IDs: they are carried along, and never learned from.";
    steps.call(comment, "keep", names(choices.used_as(Use::Id)));
    steps.call("No model reads these as they are.", "keep", names(choices.used_as(Use::Other)));

    let folds = choices.folds;
    let mut comment = "Each fold is held out once; later steps learn from the others.".to_string();
    if let Some(date) = choices.used_as(Use::Date).first() {
        let time = printable(&name(&date.name));
        comment += &format!("\n  # To predict later rows from earlier ones, add `time: {time}`.");
    }
    steps.add(&comment, &format!("folds({folds})"));
}

/// What every model needs done to the columns.
fn features(steps: &mut Steps, choices: &Choices) {
    let infinite = choices.used_as(Use::Number).iter().filter(|column| column.has_infinity);
    let finite = |column: &&Column| {
        format!(
            "{}: case when abs({x}) < 1e308 then {x} end",
            name(&column.name),
            x = marked(column)
        )
    };
    steps.call("Infinite values count as missing.", "derive", infinite.map(finite));

    let mut taken: HashSet<String> = choices.all.iter().map(|column| column.name.clone()).collect();
    let mut parts = Vec::new();
    for date in choices.used_as(Use::Date) {
        let has_time = matches!(date.data_type, DataType::Timestamp(..));
        for part in &["year", "month", "dow", "hour"][..3 + usize::from(has_time)] {
            let new = unique_name(&format!("{}_{part}", date.name), |name| taken.contains(name));
            parts.push(format!("{}: date_part('{part}', {})", name(&new), marked(date)));
            taken.insert(new);
        }
    }
    steps.call(
        "A model reads a date's parts; dow is the day of the week.",
        "derive",
        parts.into_iter(),
    );
    steps.call("", "keep", names(choices.used_as(Use::Date)));

    let flags = choices.used_as(Use::Flag).iter().filter(|column| column.nulls > 0);
    let known =
        |column: &&Column| format!("{}: cast({} as int)", name(&column.name), marked(column));
    steps.call("As numbers, these can have their nulls filled.", "derive", flags.map(known));
}

fn models(steps: &mut Steps, choices: &Choices) {
    let mut linear: Vec<(&str, String)> = Vec::new();
    if [Use::Number, Use::Date, Use::Flag].into_iter().any(|own| choices.has(own)) {
        linear.push(("Nulls get the mean.", "impute(numeric())".into()));
        linear.push(("", "scale(numeric())".into()));
    } else if choices.has(Use::Sparse) {
        linear.push(("", "scale(numeric(), method: \"maxabs\")".into()));
    }
    for column in names(choices.used_as(Use::Prose)) {
        linear.push(("A feature for each word.", format!("tfidf({column}, max_features: 5000)")));
    }
    if choices.has(Use::Category) {
        let is_many = choices.used_as(Use::Category).iter().any(|c| c.values.len() > CATEGORIES);
        let most = if is_many { format!(", max_categories: {CATEGORIES}") } else { String::new() };
        linear.push(("A feature for each category.", format!("one_hot(categorical(){most})")));
    }
    let model = match choices.classes.is_empty() {
        true => "ridge(alpha: logspace(0.01, 100, 5))",
        false => "logistic(C: logspace(0.01, 100, 5), max_iter: 1000)",
    };
    linear.push(("Five strengths of the penalty.", model.into()));

    if choices.tries_trees() {
        let linear: Vec<String> = linear.into_iter().map(|(_, step)| step).collect();
        let linear = linear.join("\n        | ");
        let trees = "boost(n_estimators: sweep(50, 200), num_leaves: sweep(7, 31))";
        let comment = "Nine variants, run as one plan. Trees take nulls and text as they are.";
        steps.add(comment, &format!("sweep(\n      linear: {linear},\n      trees: {trees})"));
    } else {
        linear.iter().for_each(|(comment, step)| steps.add(comment, step));
    }
    let comment = "A row for each variant, best first by the first metric.";
    steps.add(comment, &format!("score({})", choices.metrics()));
}
