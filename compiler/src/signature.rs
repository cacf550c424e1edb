//! What the compiler is told about a step. A signature is the one source for checking, for help
//! and for the manual's reference page.

use std::ops::Bound;

use itertools::Itertools;

use crate::diagnostic::{Diagnostic, nearest};
use crate::lower::{Lowered, Lowering, Upstream};
use crate::value::{Value, ValueKind};

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub name: &'static str,
    pub help: &'static str,
    /// Unnamed arguments all fill the first.
    pub params: &'static [Param],
    /// It starts a pipeline, and takes no table.
    pub is_source: bool,
    /// It may follow `best`, `fit` or `load`.
    pub reads_model: bool,
    /// It shapes what a model learns from, so it would do nothing after one.
    pub prepares: bool,
    /// Runs once per variant.
    pub lower: fn(&mut Lowering) -> Lowered,
    /// For a step that turns variants into one table: runs once, and asks for the variants.
    pub collect: Option<fn(&mut Lowering, &Upstream) -> Lowered>,
}

impl Step {
    pub const fn new(
        name: &'static str,
        help: &'static str,
        params: &'static [Param],
        lower: fn(&mut Lowering) -> Lowered,
    ) -> Self {
        let (is_source, reads_model, prepares) = (false, false, false);
        Self { name, help, params, is_source, reads_model, prepares, lower, collect: None }
    }

    pub const fn preparing(self) -> Self {
        Self { prepares: true, ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub takes: Type,
    /// As a file would write it; `None` if the argument is required. Only a parameter whose
    /// default is `null` takes null.
    pub default: Option<&'static str>,
    pub help: &'static str,
}

impl Param {
    pub const fn required(name: &'static str, takes: Type, help: &'static str) -> Self {
        Self { name, takes, default: None, help }
    }

    pub const fn optional(
        name: &'static str,
        takes: Type,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self { name, takes, default: Some(default), help }
    }

    /// Its name, what it takes and its default, as a reference gives them. `code` marks what is typed.
    pub fn entry(&self, code: impl Fn(&str) -> String) -> [String; 3] {
        let name = if self.takes == Type::NamedExprs { "any name".into() } else { code(self.name) };
        [name, self.takes.describe(), self.default.map_or("required".into(), code)]
    }

    pub(crate) fn check(&self, value: &Value) -> Result<(), Diagnostic> {
        if self.takes.accepts(value) || (value.is_null() && self.default == Some("null")) {
            return Ok(());
        }
        let shown = match &value.kind {
            ValueKind::Text(text) => format!("the text \"{text}\""),
            _ => format!("`{value}`"),
        };
        let help = match (&value.kind, self.takes) {
            (ValueKind::List(items), _) => {
                let values = items.iter().take(5).map(|item| match &item.value.kind {
                    ValueKind::Text(text) => format!("\"{text}\""),
                    _ => item.value.to_string(),
                });
                let values = values.chain((items.len() > 5).then(|| "..".into())).join(", ");
                format!("a list is one value; write `sweep({values})` to try each")
            }
            (ValueKind::Name(name), _) if name == "None" => "write `null`".into(),
            (ValueKind::Text(text) | ValueKind::Name(text), Type::Choice(choices))
                if let Some(meant) = nearest(text, choices) =>
            {
                format!("did you mean \"{meant}\"?")
            }
            (ValueKind::Name(name), Type::Text | Type::Path) => format!("quote it: \"{name}\""),
            (ValueKind::Name(name), Type::Number(..) | Type::Integer(_)) => {
                format!("a parameter is written `${name}`")
            }
            _ => format!("`{}`: {}", self.name, self.help),
        };
        let message = format!("`{}` must be {}, not {shown}", self.name, self.takes.describe());
        Err(Diagnostic::new(value.span, message, help))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Bool,
    /// A whole number, of at least this.
    Integer(i64),
    Number(Bound<f64>, Bound<f64>),
    Text,
    /// A path that is read.
    Path,
    /// A path that is written, which ends the pipeline.
    OutputPath,
    Choice(&'static [&'static str]),
    /// One or more names, such as metrics.
    Names,
    Column,
    /// Names, lists of names, or selectors.
    Columns,
    Expr,
    /// One or more expressions, as a list.
    Exprs,
    /// Takes every named argument that no other parameter does, as a list of named expressions.
    NamedExprs,
    /// Text with `$name`s in it. It comes as a list: the text, then those parameters by name.
    Sql,
    /// A named pipeline, or one written in place.
    Table,
    /// Any value; the step checks it. The text says what is wanted.
    Value(&'static str),
    Either(&'static [Type]),
}

impl Type {
    pub const POSITIVE: Type = Type::Number(Bound::Excluded(0.0), Bound::Unbounded);
    pub const NON_NEGATIVE: Type = Type::Number(Bound::Included(0.0), Bound::Unbounded);
    pub const ANY_NUMBER: Type = Type::Number(Bound::Unbounded, Bound::Unbounded);
    /// From 0 to 1, both included.
    pub const RATIO: Type = Type::Number(Bound::Included(0.0), Bound::Included(1.0));
    /// Above 0 and at most 1.
    pub const SHARE: Type = Type::Number(Bound::Excluded(0.0), Bound::Included(1.0));

    fn accepts(&self, value: &Value) -> bool {
        use std::ops::RangeBounds;
        match (self, &value.kind) {
            (Type::Either(types), _) => types.iter().any(|each| each.accepts(value)),
            (Type::Table, kind) => matches!(kind, ValueKind::Chain(_)),
            (_, ValueKind::Chain(_)) => false,
            (Type::Bool, kind) => matches!(kind, ValueKind::Bool(_)),
            (Type::Integer(least), _) => value.integer().is_some_and(|int| int >= *least),
            (Type::Number(low, high), _) => {
                value.number().is_some_and(|number| (*low, *high).contains(&number))
            }
            (Type::Text | Type::Sql | Type::Path | Type::OutputPath, kind) => {
                matches!(kind, ValueKind::Text(_))
            }
            (Type::Choice(choices), _) => value.text().is_some_and(|text| choices.contains(&text)),
            (Type::Names, _) => value.leaves().iter().all(|leaf| leaf.text().is_some()),
            (Type::Column, _) => value.text().is_some(),
            (Type::Columns, _) => value
                .leaves()
                .iter()
                .all(|leaf| leaf.text().is_some() || matches!(leaf.kind, ValueKind::Selector(_))),
            (Type::Expr | Type::Exprs | Type::NamedExprs | Type::Value(_), _) => true,
        }
    }

    pub(crate) fn includes(&self, wanted: Type) -> bool {
        *self == wanted || matches!(self, Type::Either(types) if types.contains(&wanted))
    }

    pub fn describe(&self) -> String {
        match self {
            Type::Bool => "true or false".into(),
            Type::Integer(least) => format!("a whole number of at least {least}"),
            Type::Number(low, high) => {
                let limit = |bound: &Bound<f64>, closed, open| match bound {
                    Bound::Included(limit) => Some(format!(" {closed} {limit}")),
                    Bound::Excluded(limit) => Some(format!(" {open} {limit}")),
                    Bound::Unbounded => None,
                };
                let limits = [limit(low, "of at least", "above"), limit(high, "at most", "below")];
                format!("a number{}", limits.iter().flatten().join(" and"))
            }
            Type::Text => "text".into(),
            Type::Sql => "a query in quotes".into(),
            Type::Path | Type::OutputPath => "a path in quotes".into(),
            Type::Choice(choices) => choices.iter().map(|one| format!("\"{one}\"")).join(" or "),
            Type::Names => "names".into(),
            Type::Column => "a column".into(),
            Type::Columns => "columns".into(),
            Type::Expr => "an expression".into(),
            Type::Exprs => "expressions".into(),
            Type::NamedExprs => "`name: expression` pairs".into(),
            Type::Table => "a table".into(),
            Type::Value(wanted) => (*wanted).into(),
            Type::Either(types) => types.iter().map(Type::describe).join(", or "),
        }
    }
}
