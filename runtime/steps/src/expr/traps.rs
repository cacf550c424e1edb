//! Finds text in quotes where a column was plainly meant, as in `"Total Charges" is null`.

use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::Frame;
use sheaf_compiler::syntax::TokenKind;

use super::atoms::Atom;

const TESTS: &[&str] =
    &["=", "==", "<>", "!=", "<", "<=", ">", ">=", "not", "in", "like", "ilike", "between", "("];

/// The hint for an atom that is text and also a column's name.
pub(super) fn backticks(atom: &Atom, frame: &Frame) -> Option<String> {
    let TokenKind::Text(text) = &atom.kind else { return None };
    let name = &frame.find(text, atom.span).ok()?.name;
    Some(match atom.is_bound {
        true => format!("for the column, give the parameter the name in backticks: `{name}`"),
        false => format!("quotes make text; for the column, use backticks: `{name}`"),
    })
}

pub(super) fn quoted_column(atoms: &[Atom], frame: &Frame) -> Result<(), Diagnostic> {
    for (at, atom) in atoms.iter().enumerate() {
        let TokenKind::Text(text) = &atom.kind else { continue };
        let (before, after) = (&atoms[..at], &atoms[at + 1..]);
        let starts =
            before.last().is_none_or(|a| a.is_any(&["(", ",", "and", "or", "not", "when"]));
        let is_tested_for_null = match after {
            [is, not, null, ..] if is.is("is") && not.is("not") => null.is("null"),
            [is, null, ..] => is.is("is") && null.is("null"),
            _ => false,
        };
        let tests = after.iter().take_while(|atom| atom.is_any(TESTS)).count();
        let is_compared_with_literal = tests > 0
            && after.get(tests).is_some_and(|other| {
                matches!(other.kind, TokenKind::Text(_) | TokenKind::Number(_))
            });
        let is_only_argument = matches!((before, after), ([.., name, open], [close, ..])
            if name.name().is_some() && !name.is("in") && open.is("(") && close.is(")"));
        let is_odd = starts
            && (is_tested_for_null
                || !atom.is_bound && (is_compared_with_literal || is_only_argument));
        if !is_odd {
            continue;
        }
        let always = "quotes make text; put a column's name in backticks";
        let fallback = (is_tested_for_null && !atom.is_bound).then(|| always.into());
        if let Some(help) = backticks(atom, frame).or(fallback) {
            let message = format!("\"{text}\" is text here, not a column");
            return Err(Diagnostic::new(atom.span, message, help));
        }
    }
    Ok(())
}
