//! Text to syntax tree.
//!
//! What an argument means (a value, an expression, a chain of steps) depends on its step's
//! signature, so the tree keeps arguments as tokens and `check` reads them.

mod lexer;

pub use lexer::{MAX_TERMS, Token, TokenKind, lex, too_many_terms};
pub(crate) use lexer::{UNREADABLE, lex_all, word_length};

use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Statement<'a> {
    Param(Name<'a>, &'a [Token]),
    Pipeline(Option<Name<'a>>, &'a [Token]),
}

/// `name`, or `name(arguments)`.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub name: Name<'a>,
    pub arguments: Vec<Argument<'a>>,
    pub has_brackets: bool,
}

/// One comma-separated item in brackets. Its tokens are never empty.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a> {
    pub name: Option<Name<'a>>,
    pub tokens: &'a [Token],
}

pub fn span_of(tokens: &[Token]) -> Span {
    match (tokens.first(), tokens.last()) {
        (Some(first), Some(last)) => first.span.to(last.span),
        _ => Span::default(),
    }
}

/// Drops the line ends that do not end a statement.
pub fn join_lines(mut tokens: Vec<Token>) -> Vec<Token> {
    tokens.dedup_by(|a, b| a.kind == TokenKind::LineEnd && b.kind == TokenKind::LineEnd);
    let continues: Vec<bool> = (0..tokens.len())
        .map(|at| {
            let before = at.checked_sub(1).map(|at| &tokens[at]);
            tokens[at].kind == TokenKind::LineEnd
                && (before.is_some_and(|token| token.is("|") || token.is("="))
                    || tokens.get(at + 1).is_some_and(|token| token.is("|")))
        })
        .collect();
    tokens.into_iter().zip(continues).filter(|(_, drop)| !drop).map(|(token, _)| token).collect()
}

pub fn statements(tokens: &[Token]) -> impl Iterator<Item = Result<Statement<'_>, Diagnostic>> {
    let lines = tokens.split(|token| token.kind == TokenKind::LineEnd);
    lines.filter(|line| !line.is_empty()).map(statement)
}

fn statement(line: &[Token]) -> Result<Statement<'_>, Diagnostic> {
    if line[0].word() == Some("param") && !line.get(1).is_some_and(|token| token.is("=")) {
        let Some((name, value)) = assignment(&line[1..])? else {
            let help = "write `param name = value`";
            return Err(Diagnostic::new(span_of(line), "this parameter is incomplete", help));
        };
        return Ok(Statement::Param(name, value));
    }
    Ok(match assignment(line)? {
        Some((name, steps)) => Statement::Pipeline(Some(name), steps),
        None => Statement::Pipeline(None, line),
    })
}

fn assignment(line: &[Token]) -> Result<Option<(Name<'_>, &[Token])>, Diagnostic> {
    let [first, equals, rest @ ..] = line else { return Ok(None) };
    let Some(text) = first.word().filter(|_| equals.is("=")) else { return Ok(None) };
    if rest.is_empty() {
        let help = format!("say what `{text}` is");
        return Err(Diagnostic::new(equals.span, "nothing follows this `=`", help));
    }
    Ok(Some((Name { text, span: first.span }, rest)))
}

/// The links of `a | b | c`.
pub fn links(tokens: &[Token]) -> Result<Vec<&[Token]>, Diagnostic> {
    split(tokens, "|", false).map_err(|span| {
        Diagnostic::new(
            span,
            "this `|` lacks a step on one side",
            "add the step, or remove the `|`",
        )
    })
}

/// The items between a pair of brackets, given without the brackets.
pub fn arguments(tokens: &[Token]) -> Result<Vec<Argument<'_>>, Diagnostic> {
    let items = split(tokens, ",", true)
        .map_err(|span| Diagnostic::new(span, "nothing comes before this `,`", "remove it"))?;
    items.into_iter().map(argument).collect()
}

fn argument(tokens: &[Token]) -> Result<Argument<'_>, Diagnostic> {
    if let [first, colon, rest @ ..] = tokens
        && colon.is(":")
        && let TokenKind::Word(text)
        | TokenKind::Quoted(text)
        | TokenKind::Text(text)
        | TokenKind::Number(text) = &first.kind
    {
        if rest.is_empty() {
            let message = format!("`{text}` has no value");
            return Err(Diagnostic::new(colon.span, message, "write it after the `:`"));
        }
        return Ok(Argument { name: Some(Name { text, span: first.span }), tokens: rest });
    }
    Ok(Argument { name: None, tokens })
}

/// The call that `tokens` start with, if they start with a word, and the tokens after it.
pub fn call(tokens: &[Token]) -> Result<Option<(Call<'_>, &[Token])>, Diagnostic> {
    let Some(text) = tokens.first().and_then(Token::word) else { return Ok(None) };
    let name = Name { text, span: tokens[0].span };
    if !tokens.get(1).is_some_and(|token| token.is("(")) {
        return Ok(Some((Call { name, arguments: Vec::new(), has_brackets: false }, &tokens[1..])));
    }
    let (inside, rest) = bracketed(&tokens[1..]);
    Ok(Some((Call { name, arguments: arguments(inside)?, has_brackets: true }, rest)))
}

/// For tokens that start with an opening bracket: what it holds, and what follows it.
pub fn bracketed(tokens: &[Token]) -> (&[Token], &[Token]) {
    let end = depths(tokens).position(|depth| depth == 0).unwrap_or(tokens.len() - 1);
    (&tokens[1..end], &tokens[end + 1..])
}

/// How many brackets are open after each token.
fn depths(tokens: &[Token]) -> impl Iterator<Item = isize> {
    tokens.iter().scan(0, |depth, token| {
        *depth += isize::from(token.is("(") || token.is("["));
        *depth -= isize::from(token.is(")") || token.is("]"));
        Some(*depth)
    })
}

/// Splits at the separators outside brackets. The error is a separator next to an empty piece.
fn split<'a>(
    tokens: &'a [Token],
    separator: &str,
    may_trail: bool,
) -> Result<Vec<&'a [Token]>, Span> {
    let mut pieces = Vec::new();
    let mut start = 0;
    for (at, depth) in depths(tokens).enumerate() {
        if depth == 0 && tokens[at].is(separator) {
            if at == start || (at + 1 == tokens.len() && !may_trail) {
                return Err(tokens[at].span);
            }
            pieces.push(&tokens[start..at]);
            start = at + 1;
        }
    }
    pieces.extend((start < tokens.len()).then(|| &tokens[start..]));
    Ok(pieces)
}
