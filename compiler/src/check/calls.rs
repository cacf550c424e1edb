//! Matches a step's arguments to its signature.

use std::rc::Rc;

use super::program::{Argument, Call};
use super::values::Place;
use super::{Checked, Checker};
use crate::diagnostic::{Diagnostic, Span};
use crate::signature::{Param, Step, Type};
use crate::syntax::{self, Token, span_of};
use crate::value::{Item, Value, ValueKind};

impl Checker<'_> {
    pub(super) fn bind(
        &mut self,
        step: Step,
        written: &[syntax::Argument],
        span: Span,
    ) -> Checked<Rc<Call>> {
        let mut given: Vec<Vec<&syntax::Argument>> = vec![Vec::new(); step.params.len()];
        let mut is_misnamed = false;
        for argument in written {
            let found =
                self.misnamed(&step, argument).map_or_else(|| self.param_for(&step, argument), Err);
            let at = match found {
                Ok(at) => at,
                Err(error) => {
                    self.errors.push(error);
                    is_misnamed = true;
                    continue;
                }
            };
            let takes = step.params[at].takes;
            let is_many = matches!(takes, Type::Columns | Type::Names | Type::Exprs);
            let clashes = |other: &&syntax::Argument| match (other.name, argument.name) {
                (Some(a), Some(b)) => a.text == b.text,
                (None, None) => !is_many,
                _ => true,
            };
            let earlier = if takes == Type::NamedExprs {
                &given[at][..]
            } else {
                given[at].first_chunk::<1>().map_or(&[][..], |first| first)
            };
            if earlier.iter().any(clashes) {
                return Err(given_twice(&step, at, argument));
            }
            given[at].push(argument);
        }
        let mut arguments = Vec::new();
        for (param, given) in step.params.iter().zip(given) {
            match self.argument(&step, param, &given, span) {
                Ok(value) => arguments.push(Argument { param, value, is_given: !given.is_empty() }),
                // It may well be the argument whose name was wrong.
                Err(_) if is_misnamed && given.is_empty() => {}
                Err(error) => self.errors.push(error),
            }
        }
        self.program.calls += 1;
        let (id, statement) = (self.program.calls, self.program.statements.len());
        Ok(Rc::new(Call { id, statement, step, arguments, span }))
    }

    fn argument(
        &mut self,
        step: &Step,
        param: &Param,
        given: &[&syntax::Argument],
        span: Span,
    ) -> Checked<Value> {
        let (Some(first), Some(last)) = (given.first(), given.last()) else {
            return self.default(step, param, span);
        };
        let mut items = Vec::new();
        for argument in given {
            let name = argument.name.filter(|_| param.takes == Type::NamedExprs).map(|n| n.text);
            let axis = format!("{}.{}", step.name, name.unwrap_or(param.name));
            let value = self.written(param.takes, argument.tokens, &axis)?;
            self.check_every_value(param, &value)?;
            items.push(Item { name: name.map(String::from), value });
        }
        if param.takes == Type::OutputPath {
            self.claim(&items[0].value)?;
        }
        if param.takes == Type::Sql {
            items.extend(self.params_in_text(first.tokens));
        }
        if items.len() == 1 && !matches!(param.takes, Type::Exprs | Type::NamedExprs | Type::Sql) {
            return Ok(items.remove(0).value);
        }
        Ok(Value::new(ValueKind::List(items), span_of(first.tokens).to(span_of(last.tokens))))
    }

    fn written(&mut self, takes: Type, tokens: &[Token], axis: &str) -> Checked<Value> {
        let is_table =
            |word: &str| self.pipelines.contains_key(word) || self.language.step(word).is_some();
        match takes {
            Type::Expr | Type::Exprs | Type::NamedExprs => self.expression(tokens, axis),
            Type::Table => self.table(tokens),
            _ if takes.includes(Type::Table)
                && (tokens[0].word().is_some_and(is_table)
                    || tokens.len() == 1 && tokens[0].word().is_some()) =>
            {
                self.table(tokens)
            }
            _ => self.value(tokens, Place { axis, takes_expression: takes.includes(Type::Expr) }),
        }
    }

    fn default(&mut self, step: &Step, param: &Param, span: Span) -> Checked<Value> {
        let Some(default) = param.default else {
            let is_first = step.params[0].name == param.name;
            let name = if is_first { String::new() } else { format!("`{}:` with ", param.name) };
            let message = format!("`{}` needs {name}{}", step.name, param.takes.describe());
            return Err(Diagnostic::new(
                span,
                message,
                format!("`{}`: {}", param.name, param.help),
            ));
        };
        let mut tokens = syntax::lex(default, span.source)?;
        tokens.iter_mut().for_each(|token| token.span = span);
        self.value(&tokens, Place::value(param.name))
    }

    /// Checks what can be checked without expanding: every listed value, and a range's ends.
    fn check_every_value(&self, param: &Param, value: &Value) -> Checked<()> {
        match &value.kind {
            ValueKind::Param(id) => self.check_every_value(param, &self.program.params[id.0].value),
            ValueKind::Axis(id) => {
                let axis = &self.program.axes[id.0];
                for run in axis.runs.iter().filter(|run| run.count() > 0) {
                    let last = run.count() - 1;
                    for index in std::collections::BTreeSet::from([0, last.min(1), last]) {
                        self.check_every_value(param, &run.get(index, axis.span))?;
                    }
                }
                Ok(())
            }
            _ if value.is_fixed() => param.check(value),
            _ => Ok(()),
        }
    }

    /// The index of the parameter that an argument fills.
    fn param_for(&self, step: &Step, argument: &syntax::Argument) -> Checked<usize> {
        let rest = step.params.iter().position(|param| param.takes == Type::NamedExprs);
        let span = span_of(argument.tokens);
        let Some(name) = argument.name else {
            let (message, help) = match step.params.first() {
                None => (format!("`{}` takes no arguments", step.name), "remove this"),
                Some(_) if rest == Some(0) => {
                    ("this needs a name".into(), "write `name: expression`")
                }
                Some(_) => return Ok(0),
            };
            return Err(Diagnostic::new(span, message, help));
        };
        let named = || step.params.iter().enumerate().filter(|(at, _)| Some(*at) != rest);
        named().find(|(_, param)| param.name == name.text).map(|(at, _)| at).or(rest).ok_or_else(
            || {
                let known = named().map(|(_, param)| param.name);
                let mut error = Diagnostic::unknown(name.span, "argument", name.text, known);
                error.message = format!("`{}` has no argument `{}`", step.name, name.text);
                error.advised((self.language.advice)(step.name, Some(name.text)))
            },
        )
    }
}

fn given_twice(step: &Step, at: usize, argument: &syntax::Argument) -> Diagnostic {
    let name = argument.name.map_or(step.params[at].name, |name| name.text);
    let help = match (argument.name, step.params.get(1)) {
        (None, Some(next)) if next.takes == Type::NamedExprs => {
            format!("list several columns as `{name}: [a, b]`, and name each result: `n: count(*)`")
        }
        (None, Some(next)) => format!("name every argument but the first: `{}: ..`", next.name),
        _ => "remove one, or write `sweep(a, b)` to try both".into(),
    };
    Diagnostic::new(span_of(argument.tokens), format!("`{name}` is given twice"), help)
}
