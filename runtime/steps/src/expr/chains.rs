//! Puts chains of operators in shape: shallow, and bound as SQL binds them.
//!
//! `a + b + c + ..` parses as a tree as deep as it is long, and every later pass recurses over it.
//! A long chain of arithmetic becomes one call that folds its operands from the left, and a long
//! chain of `and`, `or` or `||` a balanced tree.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
    UnaryOperator, Value, VisitMut, VisitorMut,
};

use super::arithmetic::{Arithmetic, Op};

const LONGEST_CHAIN: usize = 16;
pub(super) const MAX_DEPTH: usize = 400;

/// The error says that the tree is too deep even so.
pub fn flatten_chains(tree: &mut impl VisitMut) -> Result<(), String> {
    match tree.visit(&mut Flatten { depth: 0 }) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(()) => Err(format!("this is nested more than {MAX_DEPTH} deep")),
    }
}

struct Flatten {
    depth: usize,
}

impl VisitorMut for Flatten {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        flatten(expr);
        self.depth += 1;
        if self.depth > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        rebind(expr);
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn flatten(expr: &mut Expr) {
    use BinaryOperator::{And, Or, StringConcat};
    let Expr::BinaryOp { op: top, .. } = expr else { return };
    let top = top.clone();
    let continues = |op: &BinaryOperator| match top {
        And | Or | StringConcat => *op == top,
        _ => Op::of(&top).and(Op::of(op)).is_some(),
    };
    let spine = std::iter::successors(Some(&*expr), |expr| match expr {
        Expr::BinaryOp { left, op, .. } if continues(op) => Some(left),
        _ => None,
    });
    if spine.take(LONGEST_CHAIN + 1).count() <= LONGEST_CHAIN {
        return;
    }
    let (mut rest, mut operands, mut ops) = (take(expr), Vec::new(), Vec::new());
    while let Expr::BinaryOp { left, op, right } = &mut rest
        && continues(op)
    {
        ops.extend(Op::of(op));
        operands.push(take(right));
        rest = take(left);
    }
    operands.push(rest);
    operands.reverse();
    ops.reverse();
    *expr = match ops.is_empty() {
        true => balanced(&mut operands, &top),
        false => call(Arithmetic::name_of(&ops), operands),
    };
}

/// The parser lets `is distinct from` take all that follows as its right side. This lifts each `and`
/// and `or` back above the operators that bind more tightly.
///
/// ```text
/// a is distinct from (b and c)      becomes      (a is distinct from b) and c
/// ```
///
/// Brackets that the user wrote are nodes of their own, so nothing is lifted out of those.
fn rebind(expr: &mut Expr) {
    use BinaryOperator::{And, Or};
    let (last, looser): (_, &[_]) = match expr {
        Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: last } => (last, &[And, Or]),
        Expr::BinaryOp { op: And, right, .. } => (right, &[Or]),
        _ => return,
    };
    if let Expr::BinaryOp { left, op, right } = &mut **last
        && looser.contains(op)
    {
        let (op, right) = (op.clone(), Box::new(take(right)));
        **last = take(left);
        rebind(expr);
        *expr = Expr::BinaryOp { left: Box::new(take(expr)), op, right };
    }
}

fn balanced(operands: &mut [Expr], op: &BinaryOperator) -> Expr {
    if let [only] = operands {
        return take(only);
    }
    let (left, right) = operands.split_at_mut(operands.len() / 2);
    let (left, right) = (Box::new(balanced(left, op)), Box::new(balanced(right, op)));
    Expr::BinaryOp { left, op: op.clone(), right }
}

fn call(name: String, operands: Vec<Expr>) -> Expr {
    let args = operands.into_iter().map(|operand| FunctionArg::Unnamed(operand.into())).collect();
    let list = FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() };
    Expr::Function(Function {
        name: Ident::with_quote('"', name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
