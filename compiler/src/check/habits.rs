//! The errors for text that is no step or no value. Most of it is Python, R or SQL out of habit, so
//! each hint gives the same thing as it is written here.

use super::{Checker, sweeps};
use crate::diagnostic::Diagnostic;
use crate::signature::{Step, Type};
use crate::syntax::{Argument, Call, Name, Token, TokenKind, span_of};

/// A hint repeats the user's own text if it is no longer than this.
const QUOTED_BYTES: usize = 60;

impl Checker<'_> {
    fn text_of(&self, tokens: &[Token]) -> &str {
        let span = span_of(tokens);
        let text = self.input.sources[span.source].text.get(span.start..span.end);
        text.filter(|text| text.len() <= QUOTED_BYTES && !text.contains('\n')).unwrap_or("..")
    }

    /// `name = 3`, with no `param` before it.
    pub(super) fn named_value(&self, name: Name, tokens: &[Token]) -> Option<Diagnostic> {
        let is_value = |token: &Token| {
            matches!(token.kind, TokenKind::Number(_) | TokenKind::Text(_))
                || token.is("-")
                || token.is("[")
        };
        let first = match tokens {
            [form, _, first, ..] if form.word().is_some_and(|w| sweeps::FORMS.contains(&w)) => {
                first
            }
            _ => tokens.first()?,
        };
        let Name { text, span } = name;
        if text == "param" && is_value(first) {
            return Some(Diagnostic::new(
                span,
                "this parameter has no name",
                "write `param name = value`",
            ));
        }
        (is_value(first) && !tokens.iter().any(|token| token.is("|"))).then(|| {
            let help =
                format!("write `param {text} = {}`, and use it as `${text}`", self.text_of(tokens));
            Diagnostic::new(span, format!("`{text}` is a value, not a pipeline"), help)
        })
    }

    pub(super) fn not_a_step(&self, tokens: &[Token]) -> Diagnostic {
        let help = match tokens {
            [first, ..] if first.is(">") => "steps are joined by `|` alone, not `|>`".into(),
            [a, b, ..] if (a.is("/") && (b.is("/") || b.is("*"))) || (a.is("-") && b.is("-")) => {
                "a comment starts with `#`".into()
            }
            [first, ..] if first.is(".") => "put `|` before a step, not `.`".into(),
            [Token { kind: TokenKind::Text(_), .. }] => {
                format!("to read a file, write `read({})`", self.text_of(tokens))
            }
            _ => {
                "a pipeline is steps joined by `|`, such as `read(\"data.csv\") | limit(5)`".into()
            }
        };
        Diagnostic::new(tokens[0].span, "expected a step", help)
    }

    /// For the tokens that are left over after a call. There is at least one.
    pub(super) fn after_step(&self, call: &Call, rest: &[Token]) -> Diagnostic {
        let Name { text: name, span } = call.name;
        let has = |word: &str| {
            rest.iter().any(|token| token.word().is_some_and(|own| own.eq_ignore_ascii_case(word)))
        };
        let advice = |name: &str| (self.language.advice)(name, None);
        let help = match rest {
            _ if name == "import" || (name == "from" && has("import")) => {
                let help = "remove this line: every step is built in, and `sheaf help` lists them";
                return Diagnostic::new(span, "a pipeline file is not Python", help);
            }
            _ if name.eq_ignore_ascii_case("select") && has("from") => {
                let help =
                    "a query goes in a step: `read(\"data.csv\") | sql(\"select * from input\")`";
                return Diagnostic::new(span, "a pipeline file is not SQL", help);
            }
            [dot, method, ..] if dot.is(".") => {
                let more = method.word().and_then(advice).map(|advice| format!("; {advice}"));
                let help = format!("join steps with `|`, not `.`{}", more.unwrap_or_default());
                return Diagnostic::new(dot.span, "there are no methods or modules", help);
            }
            [open, ..] if open.is("[") => {
                "pick columns with `| select(a, b)`, and rows with `| filter(a > 1)`".into()
            }
            _ if call.has_brackets || self.pipelines.contains_key(name) => {
                "join steps with `|`".into()
            }
            _ => advice(name).map_or(format!("arguments go in brackets: `{name}(..)`"), Into::into),
        };
        Diagnostic::new(rest[0].span, "this follows the end of a step", help)
    }

    /// An unnamed argument that was meant to have a name, as `C=1` or `a + b as total`.
    pub(super) fn misnamed(&self, step: &Step, argument: &Argument) -> Option<Diagnostic> {
        let takes_any_name = step.params.iter().any(|param| param.takes == Type::NamedExprs);
        let takes_expression = matches!(step.params.first()?.takes, Type::Expr | Type::Exprs);
        let (name, value) = match argument.tokens {
            _ if argument.name.is_some() => return None,
            [name, equals, value @ ..] if equals.is("=") && !takes_expression => (name, value),
            [value @ .., alias, name] if takes_any_name && is_as(alias) => (name, value),
            _ => return None,
        };
        let name = self.text_of(std::slice::from_ref(name));
        let is_known = takes_any_name || step.params.iter().any(|param| param.name == name);
        let help = match (self.language.advice)(step.name, Some(name)).filter(|_| !is_known) {
            Some(advice) => format!("`{}` has no `{name}` either; {advice}", step.name),
            None => format!("write `{name}: {}`", self.text_of(value)),
        };
        Some(Diagnostic::new(span_of(argument.tokens), "an argument is named with a colon", help))
    }

    pub(super) fn not_a_value(&self, tokens: &[Token]) -> Diagnostic {
        let text = self.text_of(tokens);
        let is_path = |token: &Token| token.is(".") || token.is("/");
        let help = match tokens {
            [first, equals, ..] if equals.is("=") && first.word().is_some() => {
                format!("name an argument with a colon: `{}: ..`", self.text_of(&tokens[..1]))
            }
            _ if tokens.iter().any(|token| token.is(":")) => "put a comma between arguments".into(),
            [first, ..] if first.is("(") => "write a list in square brackets".into(),
            [star] if star.is("*") => "write `all()` for every column".into(),
            [old @ .., alias, _] if is_as(alias) && !old.is_empty() => {
                let new = self.text_of(&tokens[tokens.len() - 1..]);
                format!("name a column with `derive({new}: {})` first", self.text_of(old))
            }
            [_, dot, _, open, ..] if dot.is(".") && open.is("(") => {
                "there are no modules: write `range`, `linspace` or `logspace` alone".into()
            }
            _ if tokens.iter().any(is_path) => {
                format!("put a path in quotes, \"{text}\", or a column's name in backticks")
            }
            _ if tokens.iter().all(|token| token.word().is_some()) => {
                format!("put a name with spaces in backticks, `{text}`, or commas between names")
            }
            _ => "put text and paths in quotes, an odd column name in backticks, \
                  and commas between values"
                .into(),
        };
        Diagnostic::new(span_of(tokens), "expected one value here", help)
    }
}

fn is_as(token: &Token) -> bool {
    token.word().is_some_and(|word| word.eq_ignore_ascii_case("as"))
}
