//! What a first pipeline does with each column, and how it judges a model.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use sheaf_compiler::types;

use super::survey::{Column, MOST_VALUES};

const FOLDS: usize = 5;
/// Whole numbers with no more values than this are classes.
const MOST_NUMBERED_CLASSES: usize = 20;
/// Below this many rows a boosted tree cannot split.
const FEWEST_ROWS_TO_BOOST: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// It has one value, or none.
    Nothing,
    Id,
    /// No step makes features of it.
    Other,
    Number,
    Sparse,
    Flag,
    Date,
    Category,
    Prose,
}

pub struct Choices<'a> {
    pub target: &'a Column,
    /// The rows of each class, most first. A regression has none.
    pub classes: Vec<usize>,
    pub folds: usize,
    pub all: &'a [Column],
    uses: BTreeMap<Use, Vec<&'a Column>>,
}

impl<'a> Choices<'a> {
    /// The error says why nothing can be learned.
    pub fn new(all: &'a [Column], target: &str) -> Result<Self, String> {
        let mut uses: BTreeMap<Use, Vec<&Column>> = BTreeMap::new();
        for column in all.iter().filter(|column| column.name != target) {
            uses.entry(use_of(column)).or_default().push(column);
        }
        let target = all.iter().find(|c| c.name == target).ok_or("the target is not a column")?;
        let classes = classes(target).map_err(|why| format!("`{}` {why}", target.name))?;
        if uses.keys().all(|own| *own < Use::Number) {
            return Err(format!(
                "there is nothing to predict `{}` from: any other column is constant, an ID, or \
                 of a type that no model reads",
                target.name
            ));
        }
        // Each fold holds out a row of each of two classes, or two numbers.
        let folds = classes.get(1).copied().unwrap_or(target.counted() / 2).clamp(2, FOLDS);
        Ok(Self { target, classes, folds, all, uses })
    }

    pub fn used_as(&self, wanted: Use) -> &[&'a Column] {
        self.uses.get(&wanted).map_or(&[], Vec::as_slice)
    }

    pub fn has(&self, wanted: Use) -> bool {
        self.uses.contains_key(&wanted)
    }

    /// The first ranks. Accuracy would reward a model that ignores the rare classes.
    pub fn metrics(&self) -> &'static str {
        match self.classes[..] {
            [] if self.target.values.len() < 50 => "rmse, mae",
            [] => "rmse, mae, r2",
            [most, least] if most > 4 * least => "roc_auc, balanced_accuracy",
            [_, _] => "roc_auc, accuracy",
            [most, .., least] if most > 4 * least => "f1_macro, accuracy",
            _ => "accuracy, f1_macro",
        }
    }

    /// Trees are slow and weak on sparse features, and boosting grows one for each class.
    pub fn tries_trees(&self) -> bool {
        self.target.rows - self.target.nulls >= FEWEST_ROWS_TO_BOOST
            && self.classes.len() <= MOST_NUMBERED_CLASSES
            && !self.has(Use::Prose)
            && !self.has(Use::Sparse)
    }
}

fn classes(target: &Column) -> Result<Vec<usize>, String> {
    let (of, values) = (&target.data_type, target.values.len());
    if !(of.is_numeric() || of.is_null() || types::is_text(of) || *of == DataType::Boolean) {
        return Err(format!("holds {}; a target is numbers or classes", types::describe(of)));
    }
    if values < 2 {
        return Err("has fewer than two different values, so there is nothing to predict".into());
    }
    let mut classes: Vec<usize> = target.values.values().copied().collect();
    classes.sort_unstable_by(|a, b| b.cmp(a));
    let repeats = 2 * values <= target.counted() && classes[1] > 1;
    if of.is_numeric() && (target.has_fraction || values > MOST_NUMBERED_CLASSES || !repeats) {
        return Ok(Vec::new());
    }
    match classes[1] {
        1 if values == 2 => {
            Err("has a class of one row, which cannot be both learned and held out".into())
        }
        second if second == 1 || values == MOST_VALUES || (values > 100 && !repeats) => {
            Err(format!(
                "is text with too few rows of each value to learn classes; if it is numbers, \
             find the cells that are not with --read 'types: [`{}`: \"float\"]'",
                target.name
            ))
        }
        _ => Ok(classes),
    }
}

fn use_of(column: &Column) -> Use {
    let of = &column.data_type;
    let is_constant = column.is_whole && column.values.len() + usize::from(column.nulls > 0) < 2;
    let (is_text, is_many) = (types::is_text(of), column.counted() >= 20);
    match of {
        _ if is_constant || column.nulls == column.rows => Use::Nothing,
        _ if column.is_prose() && is_many => Use::Prose,
        _ if (is_text || of.is_integer()) && is_id(column) => Use::Id,
        _ if of.is_integer() && column.name.eq_ignore_ascii_case("fold") => Use::Id,
        _ if is_text && is_many && 10 * column.values.len() > 9 * column.counted() => Use::Id,
        _ if is_text => Use::Category,
        _ if of.is_nested() && column.nulls > 0 => Use::Other,
        _ if types::is_sparse_vector(of) => Use::Sparse,
        _ if types::is_numeric(of) => Use::Number,
        DataType::Boolean => Use::Flag,
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => Use::Date,
        _ => Use::Other,
    }
}

/// Its values never repeat, and it is named like `id`, `flight_id` or `PassengerId`, or numbers
/// the rows.
fn is_id(column: &Column) -> bool {
    let (name, lower) = (&column.name, column.name.to_lowercase());
    let last_word = lower.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let is_named = ["id", "uuid", "key", "index"].contains(&last_word)
        || name.ends_with("Id")
        || name.ends_with("ID");
    let count = column.values.len();
    let numbers_rows =
        count >= 20 && (1..count).all(|n| column.values.contains_key(&n.to_string()));
    column.is_unique() && (is_named || numbers_rows)
}
