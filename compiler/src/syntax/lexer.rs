//! Turns text into tokens.

use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub kind: TokenKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TokenKind {
    /// A bare name or a SQL keyword.
    Word(String),
    /// A name in backticks.
    Quoted(String),
    Text(String),
    /// Digits as written, without a sign.
    Number(String),
    /// `$name`.
    Param(String),
    Symbol(&'static str),
    /// A line end outside all brackets.
    LineEnd,
}

impl Token {
    pub fn is(&self, symbol: &str) -> bool {
        matches!(self.kind, TokenKind::Symbol(own) if own == symbol)
    }

    pub fn word(&self) -> Option<&str> {
        match &self.kind {
            TokenKind::Word(word) => Some(word),
            _ => None,
        }
    }
}

const MAX_DEPTH: usize = 100;
/// An expression has fewer. A term is any token but a symbol, `and` and `or`.
pub const MAX_TERMS: usize = 10_000;
/// So many tokens with no comma, `|` or line end are past that limit, and need not all be read.
const MAX_RUN: usize = 20 * MAX_TERMS;

/// A pair of brackets holds fewer commas. Even checking many more would take seconds.
const MAX_COMMAS: usize = 500_000;

pub fn too_many_terms(span: Span) -> Diagnostic {
    let help = "split it over several columns, or put a long list in a table and `join` it";
    Diagnostic::new(span, "this expression has 10,000 terms or more", help)
}

/// Longer symbols come before the ones that they start with.
const SYMBOLS: &[&str] = &[
    "!~*", "||", "::", "<=", ">=", "<>", "!=", "==", "<<", ">>", "~*", "!~", "->", "=>", "|", "(",
    ")", "[", "]", ",", ":", "=", "<", ">", "+", "-", "*", "/", "%", ".", "~", "&", "^",
];

/// Stands for text that is no token. Its statement has an error, and gets no other.
pub(crate) const UNREADABLE: &str = "?";
/// After this many errors the text is taken to be no pipeline, and left unread.
const MAX_ERRORS: usize = 100;

/// The tokens of `text`, whose brackets are checked to balance.
pub fn lex(text: &str, source: usize) -> Result<Vec<Token>, Diagnostic> {
    let (tokens, errors) = lex_all(text, source);
    errors.into_iter().next().map_or(Ok(tokens), Err)
}

/// The same, going on past errors where it can. Each error leaves an [`UNREADABLE`] token.
pub(crate) fn lex_all(text: &str, source: usize) -> (Vec<Token>, Vec<Diagnostic>) {
    let (mut tokens, mut errors) = (Vec::new(), Vec::new());
    if let Err(error) = scan(text, source, &mut tokens, &mut errors) {
        // The last line's brackets do not balance. Only a `|` that ties it to the one above stays.
        let start =
            tokens.iter().rposition(|t| t.kind == TokenKind::LineEnd).map_or(0, |at| at + 1);
        let span = tokens.get(start).map_or(error.span, |first| first.span);
        tokens.truncate(start + usize::from(tokens.get(start).is_some_and(|first| first.is("|"))));
        tokens.push(Token {
            kind: TokenKind::Symbol(UNREADABLE),
            span: Span { end: text.len(), ..span },
        });
        errors.push(error);
    }
    (tokens, errors)
}

fn scan(
    text: &str,
    source: usize,
    tokens: &mut Vec<Token>,
    errors: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let mut open: Vec<Token> = Vec::new();
    let (mut at, mut run, mut commas) = (0, 0, 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let span = |length: usize| Span { source, start: at, end: at + length };
        let mut unreadable = |error: Diagnostic| {
            if errors.len() == MAX_ERRORS {
                return Err(error);
            }
            let length = error.span.end - error.span.start;
            errors.push(error);
            Ok((Some(TokenKind::Symbol(UNREADABLE)), length))
        };
        let (kind, length) = match c {
            '\n' if open.is_empty() => (Some(TokenKind::LineEnd), 1),
            _ if c.is_whitespace() => (None, c.len_utf8()),
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            '"' | '\'' | '`' => {
                let Some((inside, length)) = quoted(rest) else {
                    let help = format!("end it with {c}; a backslash does not escape a quote");
                    return Err(Diagnostic::new(span(1), "this quote is never closed", help));
                };
                let kind = if c == '`' { TokenKind::Quoted } else { TokenKind::Text };
                (Some(kind(inside)), length)
            }
            '$' if word_length(&rest[1..]) > 0 => {
                let length = 1 + word_length(&rest[1..]);
                (Some(TokenKind::Param(rest[1..length].into())), length)
            }
            _ if number_length(rest) > 0 => {
                let length = number_length(rest);
                if let tail @ 1.. = word_length(&rest[length..]) {
                    let message = format!("`{}` is not a number", &rest[..length + tail]);
                    let help = "put a name that starts with a digit in backticks";
                    unreadable(Diagnostic::new(span(length + tail), message, help))?
                } else {
                    (Some(TokenKind::Number(rest[..length].replace('_', ""))), length)
                }
            }
            _ if word_length(rest) > 0 => {
                let length = word_length(rest);
                (Some(TokenKind::Word(rest[..length].into())), length)
            }
            _ => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (Some(TokenKind::Symbol(symbol)), symbol.len()),
                None => unreadable(stray(c, span(c.len_utf8())))?,
            },
        };
        if let Some(kind) = kind {
            let token = Token { kind, span: span(length) };
            balance(&mut open, &token)?;
            let ends_run = token.is(",") || token.is("|") || token.kind == TokenKind::LineEnd;
            run = if ends_run { 0 } else { run + 1 };
            if run > MAX_RUN {
                return Err(too_many_terms(token.span));
            }
            commas = if open.is_empty() { 0 } else { commas + usize::from(token.is(",")) };
            if commas == MAX_COMMAS {
                let help = "write a `range`, or put a long list in a table and `join` it";
                return Err(Diagnostic::new(
                    token.span,
                    "these brackets hold over 500,000 values",
                    help,
                ));
            }
            tokens.push(token);
        }
        at += length;
    }
    match open.pop() {
        Some(token) => {
            let help = format!("add the `{}` that ends it", closer(&token));
            Err(Diagnostic::new(token.span, "this bracket is never closed", help))
        }
        None => Ok(()),
    }
}

fn closer(opener: &Token) -> &'static str {
    if opener.is("(") { ")" } else { "]" }
}

fn balance(open: &mut Vec<Token>, token: &Token) -> Result<(), Diagnostic> {
    if token.is("(") || token.is("[") {
        if open.len() == MAX_DEPTH {
            let message = format!("brackets are nested more than {MAX_DEPTH} deep");
            return Err(Diagnostic::new(token.span, message, "split this into several steps"));
        }
        open.push(token.clone());
    } else if token.is(")") || token.is("]") {
        let help = match open.pop() {
            Some(opener) if token.is(closer(&opener)) => return Ok(()),
            Some(opener) => format!("the open bracket ends with `{}`", closer(&opener)),
            None => "remove it, or add the bracket that opens it".into(),
        };
        return Err(Diagnostic::new(token.span, "this bracket closes nothing", help));
    }
    Ok(())
}

fn stray(c: char, span: Span) -> Diagnostic {
    let help = match c {
        '“' | '”' | '‘' | '’' | '„' => "use straight quotes: \" or '",
        '−' | '–' | '—' => "use a plain minus: -",
        ';' => "a statement ends at the end of its line, with no `;`",
        '{' | '}' => "write a list as [a, b], and named values as [a: 1, b: 2]",
        '$' => "a parameter is written `$name`",
        '\\' => "remove it: a line that starts with `|`, or is inside brackets, goes on by itself",
        '!' => "write `not` to negate",
        _ => "put an odd column name in backticks, and text in quotes",
    };
    let shown = if c == '\\' { c.to_string() } else { c.escape_debug().to_string() };
    Diagnostic::new(span, format!("unexpected `{shown}`"), help)
}

/// The inside of the string that `text` starts with, and the string's whole length. A doubled quote
/// stands for one.
fn quoted(text: &str) -> Option<(String, usize)> {
    if let Some(rest) = text.strip_prefix("\"\"\"") {
        let end = rest.find("\"\"\"")?;
        let end = end + rest[end + 3..].bytes().take_while(|b| *b == b'"').count();
        return Some((rest[..end].replace("\r\n", "\n"), end + 6));
    }
    let quote = &text[..1];
    let mut end = 1 + text[1..].find(quote)?;
    while text[end + 1..].starts_with(quote) {
        end += 2 + text[end + 2..].find(quote)?;
    }
    Some((text[1..end].replace(&quote.repeat(2), quote), end + 1))
}

pub(crate) fn word_length(text: &str) -> usize {
    let is_mark = |c| ('\u{300}'..='\u{36f}').contains(&c);
    text.find(|c: char| !(c.is_alphanumeric() || c == '_' || is_mark(c))).unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digits = |from: usize| match bytes.get(from) {
        Some(b'0'..=b'9') => {
            bytes[from..].iter().take_while(|b| b.is_ascii_digit() || **b == b'_').count()
        }
        _ => 0,
    };
    let mut length = digits(0);
    if bytes.get(length) == Some(&b'.') && length + digits(length + 1) > 0 {
        length += 1 + digits(length + 1);
    }
    if length > 0 && matches!(bytes.get(length), Some(b'e' | b'E')) {
        let sign = usize::from(matches!(bytes.get(length + 1), Some(b'+' | b'-')));
        if let exponent @ 1.. = digits(length + 1 + sign) {
            length += 1 + sign + exponent;
        }
    }
    length
}
