//! `param` statements, and `--set`.

use std::collections::HashSet;
use std::rc::Rc;

use super::program::Param;
use super::values::Place;
use super::{Chain, Checked, Checker};
use crate::Input;
use crate::diagnostic::{Diagnostic, Span};
use crate::sweep::Run;
use crate::syntax::{self, Name, Token, TokenKind, span_of};
use crate::value::{Item, ParamId, Value, ValueKind};

/// How many values a parameter may stand for once the parameters inside it are filled in.
const MAX_SIZE: usize = 10_000_000;

pub(super) struct Declared {
    tokens: Vec<Token>,
    /// An error waits until the parameter is used as a value: it may be steps instead.
    value: Checked<ValueKind>,
    steps: Option<Rc<Chain>>,
    size: usize,
}

impl<'a> Checker<'a> {
    pub(super) fn declare(&mut self, name: Name<'a>, tokens: &[Token]) -> Checked<()> {
        if self.params.contains_key(name.text) {
            let message = format!("there is already a parameter called `{}`", name.text);
            return Err(Diagnostic::new(name.span, message, "remove one, or use `--set`"));
        }
        let place = Place::value(name.text);
        let mut value = self.value(tokens, place);
        let mut tokens = tokens.to_vec();
        let mut is_steps = self.looks_like_steps(&tokens);
        if let Some(span) = setting(self.input, name.text) {
            let takes_text = value.as_ref().is_ok_and(|value| self.is_text(value));
            self.axis_names.clear();
            match setting_tokens(self.input, span, takes_text) {
                Ok(given) => {
                    (value, tokens) = (self.value(&given, place), given);
                }
                Err(error) => (value, is_steps) = (Err(error), false),
            }
        }
        let size: usize = tokens.iter().map(|token| self.size_of(token)).sum();
        if size > MAX_SIZE {
            let message = format!("`{}` stands for more than {MAX_SIZE} values", name.text);
            value = Err(Diagnostic::new(name.span, message, "keep data in a file, and `read` it"));
        }
        let value = value.map(|value| self.add_param(name, value));
        let outcome = if is_steps { Ok(()) } else { value.clone().map(drop) };
        self.params
            .insert(name.text, Declared { tokens, value, steps: None, size: size.min(MAX_SIZE) });
        outcome
    }

    fn add_param(&mut self, name: Name, value: Value) -> ValueKind {
        self.program.params.push(Param { name: name.text.into(), file: name.span.source, value });
        ValueKind::Param(ParamId(self.program.params.len() - 1))
    }

    fn size_of(&self, token: &Token) -> usize {
        match &token.kind {
            TokenKind::Param(name) => self.params.get(&**name).map_or(1, |p| p.size + 1),
            _ => 1,
        }
    }

    fn looks_like_steps(&self, tokens: &[Token]) -> bool {
        let is_step = |word| self.language.step(word).is_some();
        tokens.iter().any(|token| token.word().is_some_and(is_step))
    }

    fn is_text(&self, value: &Value) -> bool {
        match &value.kind {
            ValueKind::Text(_) => true,
            ValueKind::Param(id) => self.is_text(&self.program.params[id.0].value),
            ValueKind::Axis(id) => self.program.axes[id.0].runs.iter().all(
                |run| matches!(run, Run::One { value, .. } if value.is_null() || self.is_text(value)),
            ),
            _ => false,
        }
    }

    fn declared(&self, name: &str, span: Span) -> Checked<&Declared> {
        self.params.get(name).ok_or_else(|| {
            let mut known: Vec<&str> = self.params.keys().copied().collect();
            known.sort_unstable();
            Diagnostic::unknown(span, "parameter", name, known)
                .or_advised(format!("declare it above: `param {name} = ..`"))
        })
    }

    /// `$name`, where a value goes.
    pub(super) fn param_value(&mut self, name: &str, span: Span) -> Checked<Value> {
        let kind = self.declared(name, span)?.value.clone()?;
        self.axis_names.insert(name.into());
        Ok(Value::new(kind, span))
    }

    /// The parameters that are written as `$name` inside these tokens' text, or inside the text of
    /// a parameter among them.
    pub(super) fn params_in_text(&mut self, tokens: &[Token]) -> Vec<Item> {
        let inner = |token: &Token| match &token.kind {
            TokenKind::Param(name) => self.params.get(&**name).map(|declared| &declared.tokens),
            _ => None,
        };
        let mut names = Vec::new();
        for token in tokens.iter().chain(tokens.iter().filter_map(inner).flatten()) {
            let TokenKind::Text(text) = &token.kind else { continue };
            let name = |rest: &str| rest[..syntax::word_length(rest)].to_string();
            names.extend(text.split('$').skip(1).map(name));
        }
        let item = |name: String| {
            let value = self.param_value(&name, span_of(tokens)).ok()?;
            Some(Item { name: Some(name), value })
        };
        names.into_iter().filter_map(item).collect()
    }

    /// `$name`, where a step goes.
    pub(super) fn param_steps(
        &mut self,
        name: &str,
        span: Span,
        starts: bool,
    ) -> Checked<Option<Rc<Chain>>> {
        if let Some(steps) = &self.declared(name, span)?.steps {
            return Ok(Some(steps.clone()));
        }
        // It is out of scope while its own steps are checked, so it cannot hold itself.
        let Some((key, mut declared)) = self.params.remove_entry(name) else { return Ok(None) };
        let tokens = &declared.tokens;
        let chain = match syntax::call(tokens) {
            Ok(Some((call, []))) if call.name.text == "sweep" => self
                .sweep_of_steps(&call, name, starts)
                .map(|link| Chain { label: name.into(), links: vec![link], span: span_of(tokens) }),
            _ => self.chain(tokens, starts),
        };
        let chain = chain.map(Rc::new);
        declared.steps = chain.clone().ok();
        self.params.insert(key, declared);
        chain.map(Some)
    }
}

/// Each `--set` as its source's index, its name and its value.
fn settings(input: &Input) -> impl DoubleEndedIterator<Item = (usize, &str, &str)> {
    input.sources.iter().enumerate().skip(input.files).map(|(index, source)| {
        let (name, value) = source.text.split_once('=').unwrap_or((&source.text, ""));
        (index, name.trim(), value)
    })
}

/// Where the value of the last `--set` of a parameter is.
fn setting(input: &Input, name: &str) -> Option<Span> {
    let (source, _, value) = settings(input).rfind(|(_, other, _)| *other == name)?;
    let end = input.sources[source].text.len();
    Some(Span { source, start: end - value.len(), end })
}

/// For a parameter that `takes_text`, a value that is not written as in a file is that text.
fn setting_tokens(input: &Input, span: Span, takes_text: bool) -> Checked<Vec<Token>> {
    let whole = &input.sources[span.source].text;
    let text = &whole[span.start..];
    let is_written_out = text == "null"
        || ["\"", "'", "sweep("].iter().any(|start| text.starts_with(start))
        || (text.starts_with('[') && text.trim_end().ends_with(']'));
    if takes_text && !is_written_out {
        return Ok(vec![Token { kind: TokenKind::Text(text.into()), span }]);
    }
    let mut tokens = syntax::lex(whole, span.source)?;
    tokens.retain(|token| token.span.start >= span.start);
    if tokens.is_empty() {
        return Err(Diagnostic::new(span, "this has no value", "write NAME=VALUE"));
    }
    Ok(tokens)
}

pub(super) fn unknown_settings(input: &Input, declared: &HashSet<String>) -> Vec<Diagnostic> {
    let mut known: Vec<&str> = declared.iter().map(String::as_str).collect();
    known.sort_unstable();
    let unknown = settings(input).filter(|(_, name, _)| !declared.contains(*name));
    unknown
        .map(|(source, name, _)| {
            let span = Span { source, start: 0, end: name.len() };
            Diagnostic::unknown(span, "parameter", name, known.iter().copied())
        })
        .collect()
}
