//! `--table NAME=PATH`, which stands for `NAME = read("PATH")` at the top of every file.

use std::collections::HashMap;

use super::{Checked, Checker, Program};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::{Name, Statement, Token, TokenKind, word_length};
use crate::{Input, Language};

/// Adds their statements to the program, and gives them by name, as a file's pipelines are.
pub(super) fn check<'a>(
    input: &'a Input,
    language: &Language,
    program: &mut Program,
    errors: &mut Vec<Diagnostic>,
) -> HashMap<&'a str, Option<usize>> {
    let mut given = HashMap::new();
    for source in 0..input.tables {
        match parse(input, source) {
            Ok((name, tokens)) => {
                let mut checker = Checker::new(program, language, input);
                checker.pipelines.clone_from(&given);
                errors.extend(checker.statement(Statement::Pipeline(Some(name), &tokens)).err());
                errors.append(&mut checker.errors);
                given.insert(name.text, checker.pipelines.get(name.text).copied().flatten());
            }
            Err(error) => errors.push(error),
        }
    }
    given
}

/// The name, and the steps. The path is never lexed, so it can hold anything.
fn parse(input: &Input, source: usize) -> Checked<(Name<'_>, [Token; 4])> {
    let text = &input.sources[source].text;
    let (name, path) = text.split_once('=').unwrap_or((text, ""));
    let at_name = Span { source, start: 0, end: name.len() };
    let at_path = Span { source, start: text.len() - path.len(), end: text.len() };
    if name.is_empty() || word_length(name) < name.len() {
        let help = "a name is letters, digits and `_`";
        return Err(Diagnostic::new(at_name, format!("`{name}` cannot name a table"), help));
    }
    // A misspelt name would leave the file's own pipeline in place, unnoticed. A query's text counts.
    let mut words = input.files().iter().flat_map(|file| file.text.split(is_between_words));
    if !words.any(|word| word.eq_ignore_ascii_case(name)) {
        let help = format!("start a pipeline with it: `{name} | ..`");
        return Err(Diagnostic::new(at_name, format!("no file uses the table `{name}`"), help));
    }
    let (read, path) = (TokenKind::Word("read".into()), TokenKind::Text(path.into()));
    let kinds = [read, TokenKind::Symbol("("), path, TokenKind::Symbol(")")];
    Ok((Name { text: name, span: at_name }, kinds.map(|kind| Token { kind, span: at_path })))
}

fn is_between_words(c: char) -> bool {
    word_length(c.encode_utf8(&mut [0; 4])) == 0
}
