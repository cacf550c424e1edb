//! The values that arguments take.

use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use crate::diagnostic::Span;
use crate::syntax::{Token, TokenKind};

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub kind: ValueKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ValueKind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// A bare or backticked name: a column or a metric, by where it stands.
    Name(String),
    List(Vec<Item>),
    Selector(Box<Selector>),
    /// A SQL expression, not yet parsed.
    Expr(Vec<ExprToken>),
    /// A parameter, which is recorded when read. Steps never see this or the next two.
    Param(ParamId),
    Axis(AxisId),
    Chain(Rc<crate::check::Chain>),
}

/// One entry of `[a, b]` or `[name: a]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub name: Option<String>,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprToken {
    Token(Token),
    /// Stands where a `$param` or a sweep was written.
    Bound(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    pub picks: Picks,
    /// The pattern of `matches`, else null.
    pub pattern: Value,
    pub except: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Picks {
    All,
    Numeric,
    Categorical,
    Matches,
}

impl Picks {
    pub const NAMED: [(&str, Picks); 4] = [
        ("all", Picks::All),
        ("numeric", Picks::Numeric),
        ("categorical", Picks::Categorical),
        ("matches", Picks::Matches),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AxisId(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ParamId(pub(crate) usize);

/// A method that gives the values written directly inside a value.
macro_rules! parts {
    ($name:ident, $iter:ident, $($borrow:tt)+) => {
        pub(crate) fn $name($($borrow)+ self) -> Vec<$($borrow)+ Value> {
            match $($borrow)+ self.kind {
                ValueKind::List(items) => items.$iter().map(|item| $($borrow)+ item.value).collect(),
                ValueKind::Selector(selector) => {
                    vec![$($borrow)+ selector.pattern, $($borrow)+ selector.except]
                }
                ValueKind::Expr(tokens) => (tokens.$iter())
                    .filter_map(|token| match token {
                        ExprToken::Bound(value) => Some(value),
                        ExprToken::Token(_) => None,
                    })
                    .collect(),
                _ => Vec::new(),
            }
        }
    };
}

impl Value {
    pub fn new(kind: ValueKind, span: Span) -> Self {
        Self { kind, span }
    }

    pub fn list(values: impl IntoIterator<Item = Value>, span: Span) -> Self {
        let items = values.into_iter().map(|value| Item { name: None, value });
        Self::new(ValueKind::List(items.collect()), span)
    }

    pub fn is_null(&self) -> bool {
        self.kind == ValueKind::Null
    }

    pub fn number(&self) -> Option<f64> {
        match self.kind {
            ValueKind::Int(int) => Some(int as f64),
            ValueKind::Float(float) => Some(float),
            _ => None,
        }
    }

    /// A whole number, however it is written: `linspace(10, 50, 5)` gives floats.
    pub fn integer(&self) -> Option<i64> {
        match self.kind {
            ValueKind::Int(int) => Some(int),
            ValueKind::Float(float) if float.fract() == 0.0 && float.abs() < 9e18 => {
                Some(float as i64)
            }
            _ => None,
        }
    }

    /// A string or a name.
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            ValueKind::Text(text) | ValueKind::Name(text) => Some(text),
            _ => None,
        }
    }

    /// The values of a list, with lists inside it flattened; any other value stands for itself.
    pub fn leaves(&self) -> Vec<&Value> {
        match &self.kind {
            ValueKind::List(items) => items.iter().flat_map(|item| item.value.leaves()).collect(),
            _ => vec![self],
        }
    }

    /// Whether it holds no parameter and no sweep.
    pub(crate) fn is_fixed(&self) -> bool {
        !matches!(self.kind, ValueKind::Param(_) | ValueKind::Axis(_))
            && self.parts().into_iter().all(Value::is_fixed)
    }

    parts!(parts, iter, &);
    parts!(parts_mut, iter_mut, &mut);
}

/// As a table's cell shows it.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            ValueKind::Null => write!(f, "null"),
            ValueKind::Bool(bool) => write!(f, "{bool}"),
            ValueKind::Int(int) => write!(f, "{int}"),
            ValueKind::Float(float) => write!(f, "{float}"),
            ValueKind::Text(text) | ValueKind::Name(text) => write!(f, "{text}"),
            ValueKind::List(items) => {
                let shown = items.iter().format_with(", ", |item, f| match &item.name {
                    Some(name) => f(&format_args!("{name}: {}", item.value)),
                    None => f(&item.value),
                });
                write!(f, "[{shown}]")
            }
            ValueKind::Selector(selector) => {
                let name = Picks::NAMED.iter().find(|(_, picks)| *picks == selector.picks);
                let pattern = Some(&selector.pattern).filter(|value| !value.is_null());
                let except = Some(&selector.except).filter(|value| !value.is_null());
                let mut inside = (pattern.map(Value::to_string).into_iter())
                    .chain(except.map(|except| format!("except: {except}")));
                write!(f, "{}({})", name.map_or("", |(name, _)| name), inside.join(", "))
            }
            ValueKind::Expr(tokens) => {
                let mut last_end = None;
                for token in tokens {
                    let span = token.span();
                    let apart = last_end.is_some_and(|end| end != span.start);
                    write!(f, "{}{token}", if apart { " " } else { "" })?;
                    last_end = Some(span.end);
                }
                Ok(())
            }
            ValueKind::Param(_) | ValueKind::Axis(_) => write!(f, "a sweep"),
            ValueKind::Chain(chain) => write!(f, "{}", chain.label),
        }
    }
}

impl ExprToken {
    pub fn span(&self) -> Span {
        match self {
            ExprToken::Token(token) => token.span,
            ExprToken::Bound(value) => value.span,
        }
    }
}

impl fmt::Display for ExprToken {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ExprToken::Bound(value) => write!(f, "{value}"),
            ExprToken::Token(token) => match &token.kind {
                TokenKind::Word(text) | TokenKind::Number(text) => write!(f, "{text}"),
                TokenKind::Quoted(name) => write!(f, "`{name}`"),
                TokenKind::Text(text) => write!(f, "'{text}'"),
                TokenKind::Param(name) => write!(f, "${name}"),
                TokenKind::Symbol(symbol) => write!(f, "{symbol}"),
                TokenKind::LineEnd => Ok(()),
            },
        }
    }
}
