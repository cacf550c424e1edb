//! Expressions that are written as Python or another SQL would have them.

use std::collections::HashMap;

use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::{Frame, Lowering};
use sheaf_compiler::syntax::TokenKind;

use super::atoms::{Atom, label, span_of};
use crate::advice;

const EQUALS: &[&str] = &["=", "==", "<>", "!="];
const ORDERS: &[&str] = &["<", "<=", ">", ">="];
/// A column's name is looked for in runs of up to this many atoms.
const LONGEST_NAME: usize = 8;

/// Refuses what would run, and silently mean something else.
pub(super) fn refuse_misleading(atoms: &[Atom]) -> Result<(), Diagnostic> {
    let found = |at: usize| match &atoms[at..] {
        [power, ..] if power.is("^") => Some(Diagnostic::new(
            power.span,
            "`^` is not a power",
            "write `power(x, 2)`; or `a xor b` for the exclusive or of bits",
        )),
        [equals, null, rest @ ..]
            if equals.is_any(EQUALS)
                && null.is("null")
                && !null.is_bound
                && !rest.first().is_some_and(|next| next.is("::")) =>
        {
            let test = if equals.is_any(&EQUALS[..2]) { "is null" } else { "is not null" };
            let span = span_of(&atoms[at..at + 2]);
            let message = "a comparison with null is never true";
            Some(Diagnostic::new(span, message, format!("write `{test}`")))
        }
        _ => None,
    };
    (0..atoms.len()).find_map(found).map_or(Ok(()), Err)
}

/// The habit that lies behind an error, if there is one.
pub(super) fn explain(
    cx: &Lowering,
    frame: &Frame,
    atoms: &[Atom],
    mut error: Diagnostic,
) -> Diagnostic {
    let compares = |atom: &Atom| atom.is_any(EQUALS) || atom.is_any(ORDERS);
    let (first, last) = (atoms.iter().position(compares), atoms.iter().rposition(compares));
    let joins = |at| error.unknown.is_none() && (first..last).contains(&Some(at));
    let habit = (0..atoms.len()).find_map(|at| habit(&atoms[at..], frame, joins(at)));
    if let Some(habit) = unquoted_name(atoms, frame).or(habit) {
        return habit;
    }
    let Some(unknown) = error.unknown.clone().filter(|unknown| unknown.what == "column") else {
        return error;
    };
    let name = &unknown.name;
    if cx.has_param(name) {
        return error.advised(Some(format!("a parameter is written `${name}`")));
    }
    let is_compared = |pair: &[Atom]| pair[0].is_any(EQUALS) && pair[1].span == error.span;
    if unknown.meant.is_none() && atoms.windows(2).any(is_compared) {
        error.help = format!("text goes in quotes: '{name}'; for a column, {}", error.help);
    }
    error
}

/// A habit that starts at the first of these atoms, which `joins` two comparisons or not.
fn habit(atoms: &[Atom], frame: &Frame, joins: bool) -> Option<Diagnostic> {
    let column = |atom: &Atom| match &atom.kind {
        TokenKind::Text(name) => frame.find(name, atom.span).ok(),
        _ => frame.find(atom.name()?, atom.span).ok(),
    };
    let is_stray = |atom: &Atom| atom.name().is_some() && column(atom).is_none();
    let (length, message, help): (usize, &str, String) = match atoms {
        [a, b, ..] if a.is("*") && b.is("*") => {
            (2, "`**` is not a power", "write `power(x, 2)`".into())
        }
        [a, b, ..] if a.is("&") && (b.is("&") || joins) => {
            (1, "`&` does not join conditions", "write `and`".into())
        }
        [a, ..] if a.is("||") && joins => {
            (1, "`||` joins text, not conditions", "write `or`".into())
        }
        [a, ..] if a.is("none") && is_stray(a) => {
            (1, "there is no `None`", "write `null`, as in `x is not null`".into())
        }
        [a, b, ..] if a.is("in") && b.is("[") => {
            (2, "`in` takes round brackets", "write `x in ('a', 'b')`".into())
        }
        [a, b, rest @ ..] if a.is("if") && !b.is("(") && rest.iter().any(|c| c.is("else")) => {
            (1, "an expression has no `if`", "write `case when condition then a else b end`".into())
        }
        [a, middle, b, ..] if a.is_any(ORDERS) && b.is_any(ORDERS) => {
            let x = label(std::slice::from_ref(middle));
            (3, "comparisons do not chain", format!("write `low < {x} and {x} < high`"))
        }
        [_, dot, method, open, ..] if dot.is(".") && open.is("(") => {
            let name = method.name()?;
            let plain = || format!("call the function by its name alone: `{name}(x)`");
            (
                3,
                "there are no methods or modules",
                advice::function(name).map_or_else(plain, Into::into),
            )
        }
        [table, open, inner, ..] if open.is_any(&["[", "."]) && is_stray(table) => {
            let help = format!("write the column alone: `{}`", column(inner)?.name);
            (1, "a column needs no table before it", help)
        }
        _ => return None,
    };
    Some(Diagnostic::new(span_of(&atoms[..length]), message, help))
}

/// Several atoms that spell one column's name, as `Total Charges` or `unit-price` do.
fn unquoted_name(atoms: &[Atom], frame: &Frame) -> Option<Diagnostic> {
    let squeezed = |name: &str| name.replace(' ', "").to_lowercase();
    let is_odd = |name: &&str| name.contains(|c: char| !c.is_alphanumeric() && c != '_');
    let names = frame.columns.iter().map(|column| &*column.name).filter(is_odd);
    let names: HashMap<String, &str> = names.map(|name| (squeezed(name), name)).collect();
    let mut runs = (2..=LONGEST_NAME).rev().flat_map(|length| atoms.windows(length));
    runs.find_map(|run| {
        let name = names.get(&squeezed(&label(run)))?;
        let message = format!("this is not read as one name, \"{name}\"");
        Some(Diagnostic::new(span_of(run), message, format!("put it in backticks: `{name}`")))
    })
}
