//! Parses atoms, and writes the tree out again in one canonical way: columns are `c0`, `c1`, .. in
//! the order of their first mention, literals are `$1`, `$2`, .., and every operation has brackets.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Function, Ident, ObjectNamePart, Query, Subscript, Value, VisitMut,
    VisitorMut, WindowFrameBound, WindowType,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{self as sql, Token, TokenWithSpan, Tokenizer};
use indexmap::IndexMap;
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::syntax::TokenKind;

use super::atoms::{Atom, span_of};
use super::chains::{MAX_DEPTH, flatten_chains, take};
use super::program::Literal;

/// Its numbers are places in the list of atoms.
#[derive(Default)]
pub(super) struct Template {
    pub sql: Arc<str>,
    pub columns: Vec<usize>,
    pub literals: Vec<(Literal, usize)>,
    pub functions: Vec<usize>,
}

pub fn parser() -> Parser<'static> {
    Parser::new(&GenericDialect).with_recursion_limit(4 * MAX_DEPTH)
}

pub fn sql_token(kind: &TokenKind) -> Token {
    match kind {
        TokenKind::Word(word) => Token::make_word(word, None),
        TokenKind::Quoted(name) => Token::make_word(name, Some('"')),
        TokenKind::Text(text) => Token::SingleQuotedString(text.clone()),
        TokenKind::Number(digits) => Token::Number(digits.clone(), false),
        TokenKind::Symbol(symbol) => {
            let tokens = Tokenizer::new(&GenericDialect, symbol).tokenize();
            tokens.ok().and_then(|tokens| tokens.into_iter().next()).unwrap_or(Token::EOF)
        }
        TokenKind::Param(_) | TokenKind::LineEnd => Token::EOF,
    }
}

/// Whether a word is a column that the parser would take for something else.
fn needs_quotes(atom: &Atom, next: Option<&Atom>) -> bool {
    let is_followed = |test: fn(&Atom) -> bool| next.is_some_and(test);
    if atom.is("interval") {
        return !is_followed(|next| matches!(next.kind, TokenKind::Text(_) | TokenKind::Number(_)));
    }
    let misread = ["user", "current_user", "session_user", "struct", "trim", "exists", "match"];
    atom.is_any(&misread) && !is_followed(|next| next.is("("))
}

/// A token's line is its place, counted from 1.
fn place(span: sql::Span) -> usize {
    (span.start.line as usize).saturating_sub(1)
}

impl Template {
    pub fn parse(atoms: &[Atom]) -> Result<Self, Diagnostic> {
        let tokens = atoms.iter().enumerate().map(|(at, atom)| {
            let token = match atom.name().filter(|_| needs_quotes(atom, atoms.get(at + 1))) {
                Some(name) => Token::make_word(name, Some('"')),
                None => sql_token(&atom.kind),
            };
            let location = sql::Location::new(at as u64 + 1, 1);
            TokenWithSpan::new(token, sql::Span::new(location, location))
        });
        let mut parser = parser().with_tokens_with_locations(tokens.collect());
        let mut tree = parser.parse_expr().map_err(|error| unreadable(&error, atoms))?;
        if let Some(extra) = atoms.get(parser.index()) {
            let help = "an operator or a comma may be missing; a name with spaces needs backticks";
            return Err(Diagnostic::new(extra.span, "the expression should end before this", help));
        }
        let whole = span_of(atoms);
        flatten_chains(&mut tree)
            .map_err(|message| Diagnostic::new(whole, message, "split it into several steps"))?;
        let mut canonical = Canonical::default();
        if tree.visit(&mut canonical).is_break() {
            let help = "use a `join` or the `sql` step";
            return Err(Diagnostic::new(whole, "an expression cannot hold a query", help));
        }
        let columns = canonical.columns.into_values().collect();
        Ok(Self { sql: tree.to_string().into(), columns, ..canonical.found })
    }
}

fn unreadable(error: &ParserError, atoms: &[Atom]) -> Diagnostic {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        let message = "this expression is nested too deeply";
        return Diagnostic::new(span_of(atoms), message, "split it into several steps");
    };
    let (reason, location) = text.split_once(" at Line: ").unwrap_or((text, ""));
    let line = location.split(',').next().and_then(|line| line.parse::<usize>().ok());
    let atom = line.and_then(|line| atoms.get(line.checked_sub(1)?)).or(atoms.last());
    let reason = reason.replace("Expected:", "expected").replace("found: EOF", "found its end");
    Diagnostic::new(
        atom.map(|atom| atom.span).unwrap_or_default(),
        format!("this expression cannot be read: {}", reason.replace("found:", "found")),
        "expressions are SQL; put a column whose name is a keyword in backticks",
    )
}

#[derive(Default)]
struct Canonical {
    columns: IndexMap<String, usize>,
    found: Template,
}

/// `.name` as `['name']`, so that the name is not taken for a column.
fn field_access(name: &Ident) -> AccessExpr {
    let index = Expr::Value(Value::SingleQuotedString(name.value.clone()).with_span(name.span));
    AccessExpr::Subscript(Subscript::Index { index })
}

/// The planner takes an interval for a frame's bound only without brackets.
fn unbracket_frame(function: &mut Function) {
    let Some(WindowType::WindowSpec(window)) = &mut function.over else { return };
    let Some(frame) = &mut window.window_frame else { return };
    for bound in [&mut frame.start_bound].into_iter().chain(&mut frame.end_bound) {
        if let WindowFrameBound::Preceding(Some(by)) | WindowFrameBound::Following(Some(by)) = bound
            && let Expr::Nested(inner) = &mut **by
        {
            **by = take(inner);
        }
    }
}

impl VisitorMut for Canonical {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::CompoundIdentifier(names) => {
                let root = Box::new(Expr::Identifier(names[0].clone()));
                let access_chain = names[1..].iter().map(field_access).collect();
                *expr = Expr::CompoundFieldAccess { root, access_chain };
            }
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = field_access(name);
                    }
                }
            }
            Expr::Function(function) => {
                if let Some(ObjectNamePart::Identifier(name)) = function.name.0.first_mut()
                    && name.span != sql::Span::empty()
                {
                    self.found.functions.push(place(name.span));
                    *name = Ident::new(name.value.to_lowercase());
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::Identifier(name) => {
                let entry = self.columns.entry(std::mem::take(&mut name.value));
                let index = entry.index();
                entry.or_insert(place(name.span));
                *name = Ident::new(format!("c{index}"));
            }
            Expr::Value(value) => {
                let literal = match &value.value {
                    Value::Number(digits, _) => Literal::number(digits),
                    Value::SingleQuotedString(text) => Literal::Text(text.clone()),
                    _ => return ControlFlow::Continue(()),
                };
                self.found.literals.push((literal, place(value.span)));
                value.value = Value::Placeholder(format!("${}", self.found.literals.len()));
            }
            Expr::Nested(inner) => *expr = take(inner),
            Expr::Function(function) => unbracket_frame(function),
            _ => *expr = Expr::Nested(Box::new(take(expr))),
        }
        ControlFlow::Continue(())
    }
}
