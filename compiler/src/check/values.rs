//! Tokens to values and expressions.

use std::rc::Rc;

use super::{Checked, Checker, sweeps};
use crate::diagnostic::Diagnostic;
use crate::syntax::{self, Call, Token, TokenKind, span_of};
use crate::value::{ExprToken, Item, Picks, Selector, Value, ValueKind};

/// Where a value stands.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// What a sweep written there is called.
    pub axis: &'a str,
    /// What is not a plain value is an expression.
    pub takes_expression: bool,
}

impl<'a> Place<'a> {
    pub fn value(axis: &'a str) -> Self {
        Self { axis, takes_expression: false }
    }
}

impl Checker<'_> {
    pub(super) fn value(&mut self, tokens: &[Token], place: Place) -> Checked<Value> {
        let span = span_of(tokens);
        let kind = match tokens {
            [one] => match &one.kind {
                TokenKind::Param(name) => return self.param_value(name, span),
                TokenKind::Number(digits) => Some(number(digits, one)?),
                TokenKind::Text(text) => Some(ValueKind::Text(text.clone())),
                TokenKind::Quoted(name) => Some(ValueKind::Name(name.clone())),
                TokenKind::Word(word) => Some(match word.to_lowercase().as_str() {
                    "true" => ValueKind::Bool(true),
                    "false" => ValueKind::Bool(false),
                    "null" => ValueKind::Null,
                    _ => ValueKind::Name(word.clone()),
                }),
                _ => None,
            },
            [sign, last @ Token { kind: TokenKind::Number(digits), .. }]
                if sign.is("-") || sign.is("+") =>
            {
                Some(number(&format!("{}{digits}", if sign.is("-") { "-" } else { "" }), last)?)
            }
            [first, ..] if first.is("[") && syntax::bracketed(tokens).1.is_empty() => {
                let items =
                    syntax::arguments(syntax::bracketed(tokens).0)?.into_iter().map(|item| {
                        let name = item.name.map(|name| name.text.into());
                        Ok(Item { name, value: self.value(item.tokens, Place::value(place.axis))? })
                    });
                Some(ValueKind::List(items.collect::<Checked<_>>()?))
            }
            _ => match syntax::call(tokens)? {
                Some((call, [])) if sweeps::is_form(&call) => Some(self.sweep(&call, span, place)?),
                Some((call, [])) if !place.takes_expression => Some(self.selector(&call, place)?),
                _ => None,
            },
        };
        match kind {
            Some(kind) => Ok(Value::new(kind, span)),
            None if place.takes_expression => self.expression(tokens, place.axis),
            None => Err(self.not_a_value(tokens)),
        }
    }

    /// The tokens as they are, but with each parameter and sweep as a value.
    pub(super) fn expression(&mut self, tokens: &[Token], axis: &str) -> Checked<Value> {
        let mut pieces = Vec::new();
        let (mut rest, mut commas) = (tokens, 0);
        while let Some(token) = rest.first() {
            // The steps count the terms, with parameters filled in; this spares them a huge list.
            commas += usize::from(token.is(","));
            if commas == syntax::MAX_TERMS {
                return Err(syntax::too_many_terms(span_of(tokens)));
            }
            let is_sweep = token.word().is_some_and(|word| sweeps::FORMS.contains(&word))
                && rest.get(1).is_some_and(|next| next.is("("));
            let length =
                if is_sweep { rest.len() - syntax::bracketed(&rest[1..]).1.len() } else { 1 };
            pieces.push(match token.kind {
                TokenKind::Symbol("|") => {
                    let help = "write `or` between conditions, and `||` to join text";
                    return Err(Diagnostic::new(token.span, "`|` only joins steps", help));
                }
                _ if is_sweep || matches!(token.kind, TokenKind::Param(_)) => {
                    let place = Place { axis, takes_expression: true };
                    ExprToken::Bound(self.value(&rest[..length], place)?)
                }
                _ => ExprToken::Token(token.clone()),
            });
            rest = &rest[length..];
        }
        Ok(Value::new(ValueKind::Expr(pieces), span_of(tokens)))
    }

    /// A table as an argument: a named pipeline, or one written in place.
    pub(super) fn table(&mut self, tokens: &[Token]) -> Checked<Value> {
        Ok(Value::new(ValueKind::Chain(Rc::new(self.chain(tokens, true)?)), span_of(tokens)))
    }

    fn selector(&mut self, call: &Call, place: Place) -> Checked<ValueKind> {
        let span = call.name.span;
        let Some((name, picks)) = Picks::NAMED.iter().find(|(name, _)| *name == call.name.text)
        else {
            let known = Picks::NAMED.iter().map(|(name, _)| *name).chain(sweeps::FORMS);
            return Err(Diagnostic::unknown(span, "sweep or selector", call.name.text, known));
        };
        let null = Value::new(ValueKind::Null, span);
        let mut selector = Selector { picks: *picks, pattern: null.clone(), except: null };
        for argument in &call.arguments {
            let slot = match argument.name {
                Some(name) if name.text == "except" => &mut selector.except,
                None if *picks == Picks::Matches => &mut selector.pattern,
                _ => {
                    let message = format!("`{name}` does not take this");
                    let help = format!("leave columns out with `{name}(except: [a, b])`");
                    return Err(Diagnostic::new(span_of(argument.tokens), message, help));
                }
            };
            if !slot.is_null() {
                let help = "put several columns in a list, and write a `matches` for each pattern";
                return Err(Diagnostic::new(span_of(argument.tokens), "this is given twice", help));
            }
            *slot = self.value(argument.tokens, place)?;
        }
        let pattern = self.program.constant(&selector.pattern);
        if *picks == Picks::Matches && pattern.is_some_and(|pattern| pattern.text().is_none()) {
            let help = "write one such as `matches(\"px*\")`";
            return Err(Diagnostic::new(span, "`matches` needs a pattern", help));
        }
        Ok(ValueKind::Selector(Box::new(selector)))
    }
}

fn number(digits: &str, token: &Token) -> Checked<ValueKind> {
    let float = digits.parse().ok().filter(|float: &f64| float.is_finite());
    let is_whole = !digits.contains(['.', 'e', 'E']);
    let kind = if is_whole {
        digits.parse().ok().map(ValueKind::Int)
    } else {
        float.map(ValueKind::Float)
    };
    kind.ok_or_else(|| {
        let help = "whole numbers have 64 bits; write a larger one with an exponent, up to 1e308";
        Diagnostic::new(token.span, "this number is too large", help)
    })
}
