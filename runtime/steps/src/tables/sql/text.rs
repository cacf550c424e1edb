//! The text of a `sql` step, and the values of the parameters in it. A value enters the query as a
//! token, so it can never change what the query says.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::sql::sqlparser::ast::{Statement, visit_relations};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Span;
use sheaf_compiler::syntax::TokenKind;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Diagnostic, Lowered, Lowering};

use crate::expr;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SqlText {
    text: String,
    /// A list stands for its items, with commas between them.
    values: BTreeMap<String, Vec<Bound>>,
    #[serde(skip)]
    pub span: Span,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Bound {
    Keyword(String),
    Number(String),
    Text(String),
    Name(String),
}

const MAX_TOKENS: usize = 40_000;

pub(super) fn is(token: &Token, keyword: Keyword) -> bool {
    matches!(token, Token::Word(word) if word.keyword == keyword)
}

impl SqlText {
    /// Reads a `Type::Sql` argument.
    pub fn read(cx: &Lowering, arg: &str) -> Lowered<Self> {
        let ValueKind::List(items) = &cx.written(arg).kind else {
            return Err(cx.error_at(arg, "`sql` needs a query", "write it in quotes"));
        };
        let read = |value: &Value| {
            let (found, params) = cx.peek(value)?;
            cx.record(&params);
            Lowered::Ok(found)
        };
        let span = items[0].value.span;
        let refuse = |message: String, help: &str| Diagnostic::new(span, message, help);
        let ValueKind::Text(text) = read(&items[0].value)?.kind else {
            return Err(refuse("a query must be text".into(), "put it in quotes").into());
        };
        let mut query = Self { text, values: BTreeMap::new(), span };
        let tokens =
            query.written().map_err(|error| refuse(expr::explain(&error).0, "check its quotes"))?;
        if tokens.len() > MAX_TOKENS {
            return Err(
                refuse("this query is too long".into(), "split it into several steps").into()
            );
        }
        for token in tokens {
            let Token::Placeholder(name) = token else { continue };
            let Some(item) = items
                .iter()
                .find(|item| item.name.as_deref() == name.strip_prefix('$') && item.name.is_some())
            else {
                let help = "declare it above with `param`";
                return Err(refuse(format!("unknown parameter `{name}`"), help).into());
            };
            let value = read(&item.value)?;
            let bound = value.leaves().into_iter().map(Bound::of).collect::<Option<_>>();
            let odd =
                || refuse(format!("`{name}` is not a value"), "give it numbers, text or names");
            query.values.insert(name.clone(), bound.ok_or_else(odd)?);
        }
        Ok(query)
    }

    pub fn label(&self) -> String {
        const LONGEST: usize = 60;
        let line = self.text.split_whitespace().collect::<Vec<_>>().join(" ");
        match line.len() > LONGEST {
            true => format!("{}…", &line[..line.floor_char_boundary(LONGEST)]),
            false => line,
        }
    }

    fn written(&self) -> Result<Vec<Token>> {
        let tokens = Tokenizer::new(&GenericDialect, &self.text).tokenize();
        let mut tokens = tokens.map_err(|error| DataFusionError::Plan(error.to_string()))?;
        tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
        Ok(tokens)
    }

    /// With the parameters' values in their places.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        for token in self.written()? {
            match &token {
                Token::Placeholder(name)
                    if self.values.get(name).is_some_and(Vec::is_empty)
                        && let [.., word, Token::LParen] = &tokens[..]
                        && is(word, Keyword::IN) =>
                {
                    tokens.extend([Token::LBracket, Token::RBracket]);
                }
                Token::Placeholder(name) => {
                    let values = self.values.get(name).into_iter().flatten().map(Bound::tokens);
                    tokens.extend(values.collect::<Vec<_>>().join(&Token::Comma));
                }
                _ => tokens.push(token),
            }
        }
        Ok(tokens)
    }

    pub fn parse(&self) -> Result<Statement> {
        let mut statements = match expr::parser().with_tokens(self.tokens()?).parse_statements() {
            Ok(statements) => statements,
            Err(error) => {
                return plan_err!("{error}\nhelp: in SQL, 'text' and \"a column\" differ");
            }
        };
        let (Some(mut query @ Statement::Query(_)), None) = (statements.pop(), statements.pop())
        else {
            return plan_err!("`sql` takes one query, and only reads\nhelp: write a `select`");
        };
        match expr::flatten_chains(&mut query) {
            Ok(()) => Ok(query),
            Err(message) => plan_err!("{message}\nhelp: split it into several steps"),
        }
    }

    /// The names that it reads tables by.
    pub fn tables(&self) -> Result<IndexSet<String>> {
        let mut names = IndexSet::new();
        let _ = visit_relations(&self.parse()?, |name| {
            names.extend(name.0.last().and_then(|part| Some(part.as_ident()?.value.clone())));
            ControlFlow::<()>::Continue(())
        });
        Ok(names)
    }

    /// The names that follow an `as`.
    pub fn aliases(&self) -> Result<HashSet<String>> {
        let alias = |pair: &[Token]| match pair {
            [before, Token::Word(name)] if is(before, Keyword::AS) => Some(name.value.clone()),
            _ => None,
        };
        Ok(self.written()?.windows(2).filter_map(alias).collect())
    }
}

impl Bound {
    fn of(value: &Value) -> Option<Self> {
        Some(match &value.kind {
            ValueKind::Null | ValueKind::Bool(_) => Bound::Keyword(value.to_string()),
            ValueKind::Int(int) => Bound::Number(int.to_string()),
            ValueKind::Float(float) => Bound::Number(format!("{float:?}")),
            ValueKind::Text(text) => Bound::Text(text.clone()),
            ValueKind::Name(name) => Bound::Name(name.clone()),
            _ => return None,
        })
    }

    fn tokens(&self) -> Vec<Token> {
        let token = expr::sql_token(&match self.clone() {
            Bound::Keyword(word) => TokenKind::Word(word),
            Bound::Number(digits) => TokenKind::Number(digits),
            Bound::Text(text) => TokenKind::Text(text),
            Bound::Name(name) => TokenKind::Quoted(name),
        });
        match self {
            Bound::Number(digits) if digits.starts_with('-') => {
                vec![Token::LParen, token, Token::RParen]
            }
            _ => vec![token],
        }
    }
}
