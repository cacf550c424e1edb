//! An expression as one variant's tokens, and the ways to cut it into pieces.

use std::rc::Rc;

use sheaf_compiler::diagnostic::{Diagnostic, Span};
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::syntax::{MAX_TERMS, TokenKind, too_many_terms};
use sheaf_compiler::value::{ExprToken, Item, Value, ValueKind};

use super::functions::is_aggregate;

#[derive(Clone, Debug)]
pub struct Atom {
    pub kind: TokenKind,
    pub span: Span,
    /// The parameters that it came from. They are recorded against the operator that it ends up in.
    pub params: Vec<Rc<str>>,
    /// It is a parameter's value, rather than part of a written expression.
    pub is_bound: bool,
}

impl Atom {
    pub fn new(kind: TokenKind, span: Span) -> Self {
        Self { kind, span, params: Vec::new(), is_bound: false }
    }

    /// Whether it is this symbol, or this keyword in any case.
    pub fn is(&self, text: &str) -> bool {
        match &self.kind {
            TokenKind::Symbol(symbol) => *symbol == text,
            TokenKind::Word(word) => word.eq_ignore_ascii_case(text),
            _ => false,
        }
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// 1 for a bracket that opens, and -1 for one that closes.
    pub fn nesting(&self) -> i32 {
        i32::from(self.is_any(&["(", "["])) - i32::from(self.is_any(&[")", "]"]))
    }

    pub fn name(&self) -> Option<&str> {
        match &self.kind {
            TokenKind::Word(name) | TokenKind::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

/// This variant's form of an expression, from `Lowering::written`.
pub fn atoms(cx: &Lowering, written: &Value) -> Lowered<Vec<Atom>> {
    let mut out = Vec::new();
    push(cx, written, false, &mut out)?;
    let is_term =
        |atom: &&Atom| !matches!(atom.kind, TokenKind::Symbol(_)) && !atom.is_any(&["and", "or"]);
    if out.iter().filter(is_term).count() >= MAX_TERMS {
        return Err(too_many_terms(written.span).into());
    }
    Ok(out)
}

/// The same for each item of a `Type::Exprs` or `Type::NamedExprs` argument, with its name.
pub fn named_atoms(cx: &Lowering, arg: &str) -> Lowered<Vec<(String, Vec<Atom>)>> {
    let ValueKind::List(items) = &cx.written(arg).kind else { return Ok(Vec::new()) };
    let named = |item: &Item| Ok((item.name.clone().unwrap_or_default(), atoms(cx, &item.value)?));
    items.iter().map(named).collect()
}

/// An expression that `is_nested` in another goes in brackets.
fn push(cx: &Lowering, value: &Value, is_nested: bool, out: &mut Vec<Atom>) -> Lowered {
    let atom = |kind| Atom::new(kind, value.span);
    let symbol = |symbol| atom(TokenKind::Symbol(symbol));
    match &value.kind {
        ValueKind::Null | ValueKind::Bool(_) => out.push(atom(TokenKind::Word(value.to_string()))),
        ValueKind::Int(int) => out.push(atom(TokenKind::Number(int.to_string()))),
        ValueKind::Float(float) => out.push(atom(TokenKind::Number(format!("{float:?}")))),
        ValueKind::Text(text) => out.push(atom(TokenKind::Text(text.clone()))),
        ValueKind::Name(name) => out.push(atom(TokenKind::Quoted(name.clone()))),
        ValueKind::List(items) => {
            let brackets = match &out[..] {
                [.., word, open] if word.is("in") && open.is("(") => None,
                [.., word] if word.is("in") => Some(("(", ")")),
                _ => Some(("[", "]")),
            };
            out.extend(brackets.map(|(open, _)| symbol(open)));
            if items.is_empty() && brackets != Some(("[", "]")) {
                out.extend(["[", "]"].map(symbol));
            }
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then(|| symbol(",")));
                push(cx, &item.value, true, out)?;
            }
            out.extend(brackets.map(|(_, close)| symbol(close)));
        }
        ValueKind::Expr(tokens) => {
            out.extend(is_nested.then(|| symbol("(")));
            for token in tokens {
                match token {
                    ExprToken::Token(token) => out.push(Atom::new(token.kind.clone(), token.span)),
                    ExprToken::Bound(value) => push(cx, value, tokens.len() > 1, out)?,
                }
            }
            out.extend(is_nested.then(|| symbol(")")));
        }
        ValueKind::Param(_) | ValueKind::Axis(_) => {
            let (found, params) = cx.peek(value)?;
            let (start, is_bound) = (out.len(), !matches!(found.kind, ValueKind::Expr(_)));
            push(cx, &found, is_nested, out)?;
            for atom in &mut out[start..] {
                atom.params.clone_from(&params);
                if is_bound {
                    (atom.is_bound, atom.span) = (true, value.span);
                }
            }
        }
        ValueKind::Selector(_) | ValueKind::Chain(_) => {
            let message = format!("`{value}` cannot be part of an expression");
            return Err(Diagnostic::new(value.span, message, "name one column").into());
        }
    }
    Ok(())
}

pub fn span_of(atoms: &[Atom]) -> Span {
    match (atoms.first(), atoms.last()) {
        (Some(first), Some(last)) if first.span.source == last.span.source => {
            first.span.to(last.span)
        }
        (first, _) => first.map(|atom| atom.span).unwrap_or_default(),
    }
}

/// The expression in the user's words, with parameters by name, cut to fit a box in the plan.
pub fn label(atoms: &[Atom]) -> String {
    const LONGEST: usize = 60;
    let mut text = String::new();
    let mut last: Option<&Atom> = None;
    for atom in atoms {
        if text.len() > LONGEST {
            text.truncate(text.floor_char_boundary(LONGEST));
            return text + "…";
        }
        if last.is_some_and(|last| last.is_bound && atom.is_bound && last.span == atom.span) {
            continue;
        }
        let touches = |last: &Atom| last.span.end == atom.span.start || last.is("(");
        if !last.is_none_or(touches) && !atom.is_any(&[")", ","]) {
            text.push(' ');
        }
        match (&atom.kind, atom.params.first().filter(|_| atom.is_bound)) {
            (_, Some(name)) => text.extend(["$", name]),
            (TokenKind::Text(value), _) => text.extend(["'", value, "'"]),
            (TokenKind::Symbol(symbol), _) => text.push_str(symbol),
            (TokenKind::Number(digits), _) => text.push_str(digits),
            (TokenKind::Quoted(lifted), _) if lifted.starts_with(Call::MARK) => {
                text.push_str("result")
            }
            _ => text.extend(atom.name()),
        }
        last = Some(atom);
    }
    text
}

/// Where the bracket that opens at `open` closes.
fn closing(atoms: &[Atom], open: usize) -> usize {
    let mut depth = 0;
    let closes = |atom: &Atom| {
        depth += atom.nesting();
        depth == 0
    };
    atoms[open..].iter().position(closes).map_or(atoms.len() - 1, |length| open + length)
}

/// The parts of `a and b and ..`, in order.
pub fn conjuncts(atoms: &[Atom]) -> Vec<&[Atom]> {
    if atoms.len() > 2 && atoms[0].is("(") && closing(atoms, 0) == atoms.len() - 1 {
        return conjuncts(&atoms[1..atoms.len() - 1]);
    }
    let (mut parts, mut start, mut in_between) = (Vec::new(), 0, false);
    let (mut brackets, mut cases) = (0, 0);
    for (at, atom) in atoms.iter().enumerate() {
        brackets += atom.nesting();
        if brackets == 0 {
            cases += i32::from(atom.is("case"));
            cases -= i32::from(cases > 0 && atom.is("end") && !awaits_operand(&atoms[at - 1]));
        }
        if brackets != 0 || cases > 0 {
            continue;
        }
        if atom.is_any(&["or", "xor"]) {
            return vec![atoms];
        }
        in_between |= atom.is("between");
        if atom.is("and") && !std::mem::take(&mut in_between) {
            parts.push(&atoms[start..at]);
            start = at + 1;
        }
    }
    parts.push(&atoms[start..]);
    if parts.len() == 1 || parts.iter().any(|part| part.is_empty()) {
        return vec![atoms];
    }
    parts.into_iter().flat_map(conjuncts).collect()
}

/// After such an atom, `end` is a column's name.
fn awaits_operand(atom: &Atom) -> bool {
    match atom.kind {
        TokenKind::Symbol(symbol) => ![")", "]"].contains(&symbol),
        _ => atom.is_any(&["case", "when", "then", "else", "and", "or", "not", "between", "from"]),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Aggregate,
    Window,
}

/// Moves each outermost call of that kind, with its clauses, to `calls`. It leaves in its place a
/// column's name, [`Call::name`] of its index.
pub fn lift_calls(atoms: &[Atom], kind: Call, calls: &mut Vec<Vec<Atom>>) -> Vec<Atom> {
    let mut rest = Vec::new();
    let mut at = 0;
    while at < atoms.len() {
        match call_at(atoms, at).filter(|(found, _)| *found == kind) {
            Some((_, end)) => {
                let name = TokenKind::Quoted(Call::name(calls.len()));
                rest.push(Atom::new(name, span_of(&atoms[at..end])));
                calls.push(atoms[at..end].to_vec());
                at = end;
            }
            None => {
                rest.push(atoms[at].clone());
                at += 1;
            }
        }
    }
    rest
}

impl Call {
    const MARK: char = '\0';

    /// The column that stands for a lifted call. No user can write this name by accident.
    pub fn name(index: usize) -> String {
        format!("{}{index}", Self::MARK)
    }
}

/// The aggregate or window call that starts at `at`, and where it ends.
pub(super) fn call_at(atoms: &[Atom], at: usize) -> Option<(Call, usize)> {
    let is = |at: usize, text| atoms.get(at).is_some_and(|atom| atom.is(text));
    let name = atoms[at].name().filter(|_| is(at + 1, "(") && !is(at, "filter"))?;
    let mut end = closing(atoms, at + 1) + 1;
    loop {
        end = if is(end, "within") && is(end + 1, "group") && is(end + 2, "(") {
            closing(atoms, end + 2) + 1
        } else if is(end, "filter") && is(end + 1, "(") {
            closing(atoms, end + 1) + 1
        } else if (is(end, "ignore") || is(end, "respect")) && is(end + 1, "nulls") {
            end + 2
        } else if is(end, "over") && is(end + 1, "(") {
            return Some((Call::Window, closing(atoms, end + 1) + 1));
        } else {
            return is_aggregate(&name.to_lowercase()).then_some((Call::Aggregate, end));
        };
    }
}
