//! Finds the errors that lie behind the first ones.
//!
//! A statement cannot be lowered past a step that fails. So the files are compiled again as if each
//! misspelt name were the one suggested, and each other step that failed were not there.

use std::collections::HashMap;

use crate::Input;
use crate::diagnostic::{Diagnostic, Span, Unknown};
use crate::syntax::{Token, TokenKind};

const ROUNDS: usize = 20;
/// Larger files were not written by hand, and are refused at once.
const MAX_BYTES: usize = 100_000;

/// What a round takes the user to have meant. The text is never changed, so spans stay true.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mends {
    names: HashMap<Span, Unknown>,
    omitted: Vec<Span>,
}

impl Mends {
    pub fn respell(&self, token: &mut Token) {
        use TokenKind::{Param, Quoted, Text, Word};
        if let Some(Unknown { name, meant: Some(meant), .. }) = self.names.get(&token.span)
            && let Word(text) | Quoted(text) | Text(text) | Param(text) = &mut token.kind
            && text.eq_ignore_ascii_case(name)
        {
            text.clone_from(meant);
        }
    }

    /// Whether the step that is written there is left out.
    pub fn omits(&self, step: Span) -> bool {
        self.omitted.iter().any(|error| step.holds(*error))
    }

    /// Whether this mends an error in a way that has not been tried.
    fn add(&mut self, error: &Diagnostic) -> bool {
        match &error.unknown {
            Some(unknown) if unknown.meant.is_some() && !self.names.contains_key(&error.span) => {
                self.names.insert(error.span, Unknown::clone(unknown));
            }
            _ if self.omitted.contains(&error.span) => return false,
            _ => self.omitted.push(error.span),
        }
        true
    }
}

/// The `first` errors and those behind them, in the order of the text.
pub(crate) fn all_errors(
    input: &Input,
    first: Vec<Diagnostic>,
    errors_in: impl Fn(&Input) -> Vec<Diagnostic>,
) -> Vec<Diagnostic> {
    if input.sources.iter().map(|source| source.text.len()).sum::<usize>() > MAX_BYTES {
        return first;
    }
    let (mut input, mut all, mut latest) = (input.clone(), first.clone(), first);
    for _ in 0..ROUNDS {
        if latest.iter().filter(|error| input.mends.add(error)).count() == 0 {
            break;
        }
        latest = errors_in(&input);
        for error in latest.iter().filter(|error| is_certain(error, &input)) {
            if all.iter().all(|known| known.span != error.span) {
                all.push(error.clone());
            }
        }
    }
    all.sort_by_key(|error| error.span);
    all
}

/// Once a step is left out, an error may only be the want of it. A name that is unknown is still
/// wrong, unless it is a column which that step could have made.
fn is_certain(error: &Diagnostic, input: &Input) -> bool {
    let is_made = |name: &str| {
        let text = &input.sources[error.span.source].text;
        [":", "`:", " ="].iter().any(|after| text.contains(&format!("{name}{after}")))
    };
    input.mends.omitted.is_empty()
        || error.unknown.as_ref().is_some_and(|unknown| {
            unknown.what != "column" || (unknown.meant.is_some() && !is_made(&unknown.name))
        })
}
