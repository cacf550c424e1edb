//! Checks an expression against a frame, and gives its program.
//!
//! Parsing and planning cost far more than the rest of a variant's lowering, so both are done once
//! for each shape: variants that differ only in the numbers that they compare or compute with share
//! the result.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use arrow::datatypes::DataType;
use datafusion::error::DataFusionError;
use sheaf_compiler::diagnostic::Diagnostic;
use sheaf_compiler::lower::{Column, Frame, Lowered, Lowering, Stop};
use sheaf_compiler::syntax::TokenKind;

use super::atoms::{Atom, Call, call_at, label, span_of};
use super::program::{Facts, Literal, Program};
use super::template::Template;
use super::{functions, habits, traps};
use crate::advice;

/// What an expression must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A value for each row.
    Row,
    /// One call of this kind.
    Call(Call),
}

#[derive(Clone)]
pub struct Checked {
    pub program: Program,
    pub inputs: Vec<Column>,
    pub facts: Facts,
    pub label: String,
}

struct Shape {
    template: Template,
    facts: RefCell<HashMap<Vec<DataType>, Facts>>,
}

const MAX_SHAPES: usize = 4096;

thread_local! {
    static SHAPES: RefCell<HashMap<String, Rc<Shape>>> = RefCell::default();
}

/// The parameters in `atoms` are recorded against the next operator.
pub fn check(cx: &Lowering, frame: &Frame, atoms: &[Atom], place: Place) -> Lowered<Checked> {
    habits::refuse_misleading(atoms)?;
    checked(cx, frame, atoms, place).map_err(|stop| match stop {
        Stop::Error(error) => habits::explain(cx, frame, atoms, *error).into(),
        other => other,
    })
}

fn checked(cx: &Lowering, frame: &Frame, atoms: &[Atom], place: Place) -> Lowered<Checked> {
    traps::quoted_column(atoms, frame)?;
    misplaced_call(atoms, place)?;
    let shape = shape_of(atoms)?;
    let template = &shape.template;
    let find = |at: &usize| frame.find(atoms[*at].name().unwrap_or_default(), atoms[*at].span);
    let inputs: Vec<Column> =
        template.columns.iter().map(|at| find(at).cloned()).collect::<Result<_, _>>()?;
    let values = template.literals.iter().map(|(literal, at)| match (literal, &atoms[*at].kind) {
        (Literal::Number(_), TokenKind::Number(digits)) => Literal::number(digits),
        _ => literal.clone(),
    });
    let types = inputs.iter().map(|column| column.data_type.clone()).collect();
    let mut program = Program::new(template.sql.clone(), types, values.collect());

    let known = shape.facts.borrow().get(&program.types).cloned();
    let facts = match known {
        Some(facts) => facts,
        None => {
            let facts = program.facts().map_err(|error| unplannable(&error, atoms, frame))?;
            shape.facts.borrow_mut().insert(program.types.clone(), facts.clone());
            facts
        }
    };
    if !facts.is_pure {
        program.place = Some(span_of(atoms).start);
    }
    atoms.iter().for_each(|atom| cx.record(&atom.params));
    Ok(Checked { program, inputs, facts, label: label(atoms) })
}

fn shape_of(atoms: &[Atom]) -> Result<Rc<Shape>, Diagnostic> {
    const OPERATORS: &[&str] =
        &["=", "==", "<>", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "between", "and"];
    let is_operator = |at: usize| atoms.get(at).is_some_and(|atom| atom.is_any(OPERATORS));
    let mut key = String::new();
    for (at, atom) in atoms.iter().enumerate() {
        // An operand's value decides no type. A function's argument, as in `round(x, 2)`, may.
        let _ = match &atom.kind {
            TokenKind::Number(digits) if is_operator(at.wrapping_sub(1)) || is_operator(at + 1) => {
                write!(key, "{}{}", digits.parse::<i64>().is_ok(), digits.parse::<u64>().is_ok())
            }
            kind => write!(key, "{kind:?}"),
        };
    }
    if let Some(shape) = SHAPES.with_borrow(|shapes| shapes.get(&key).cloned()) {
        return Ok(shape);
    }
    let template = Template::parse(atoms)?;
    template.functions.iter().try_for_each(|at| known_function(atoms, *at))?;
    let shape = Rc::new(Shape { template, facts: RefCell::default() });
    SHAPES.with_borrow_mut(|shapes| {
        if shapes.len() == MAX_SHAPES {
            shapes.clear();
        }
        shapes.insert(key, shape.clone());
    });
    Ok(shape)
}

fn known_function(atoms: &[Atom], at: usize) -> Result<(), Diagnostic> {
    let (name, span) = (atoms[at].name().unwrap_or_default().to_lowercase(), atoms[at].span);
    if call_at(atoms, at).is_none() && functions::is_window(&name) {
        let help = format!("write `{name}(..) over (partition by .. order by ..)`");
        return Err(Diagnostic::new(span, format!("`{name}` needs a window"), help));
    }
    if functions::is_known(&name) {
        return Ok(());
    }
    let error = Diagnostic::unknown(span, "function", &name, functions::names());
    Err(error
        .or_advised("the functions are those of DataFusion's SQL")
        .advised(advice::function(&name)))
}

fn misplaced_call(atoms: &[Atom], place: Place) -> Result<(), Diagnostic> {
    let mut calls = (0..atoms.len()).filter_map(|at| Some((at, call_at(atoms, at)?)));
    let Some((at, (kind, end))) = calls.find(|(at, _)| *at > 0 || place == Place::Row) else {
        return Ok(());
    };
    let (what, help) = match (kind, place) {
        (_, Place::Call(_)) => (
            "cannot be inside another aggregate or window",
            "work it out in a step of its own first",
        ),
        (Call::Aggregate, _) => (
            "is an aggregate, but a value for each row is needed here",
            "use `aggregate`, or in `derive` add `over ()` to put the result on every row",
        ),
        (Call::Window, _) => {
            ("is a window, which cannot stand here", "give it a name with `derive` before `target`")
        }
    };
    let call = &atoms[at..end];
    Err(Diagnostic::new(span_of(call), format!("`{}` {what}", label(call)), help))
}

fn unplannable(error: &DataFusionError, atoms: &[Atom], frame: &Frame) -> Diagnostic {
    let (message, help) = explain(error);
    let help = atoms.iter().find_map(|atom| traps::backticks(atom, frame)).unwrap_or(help);
    Diagnostic::new(span_of(atoms), message, help)
}

/// A planning error as a message and a hint. Ours hold both, on two lines.
pub fn explain(error: &DataFusionError) -> (String, String) {
    let text = match error.find_root() {
        DataFusionError::ArrowError(inner, _) => inner.to_string(),
        DataFusionError::SQL(inner, _) => inner.to_string(),
        root => root.message().into_owned(),
    };
    if let Some((message, help)) = text.split_once("\nhelp: ") {
        return (message.into(), help.into());
    }
    let first = text.lines().next().unwrap_or_default();
    let first = first.split(". No function matches").next().unwrap_or(first);
    let message = first.replace("Internal error: ", "").replace("Utf8View", "text");
    let help = match error.find_root() {
        DataFusionError::SchemaError(..) => "in SQL, 'text' and \"a column\" differ",
        _ if message.contains("unique expression names") => "give one of them a name with `as`",
        DataFusionError::NotImplemented(_) => "write it in another way",
        _ => "check the types here; `cast(x as double)` or `cast(x as text)` changes one",
    };
    (message, help.into())
}
