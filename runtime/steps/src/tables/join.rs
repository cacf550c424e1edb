//! `join`: pairs the rows of two tables. The right one is held in memory, and the left streams past.

use std::collections::HashSet;

use datafusion::common::JoinType;
use datafusion::logical_expr::utils::{find_valid_equijoin_key_pair, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan};
use serde::{Deserialize, Serialize};
use sheaf_compiler::diagnostic::Span;
use sheaf_compiler::lower::{Column, Frame, QueryTable};
use sheaf_compiler::syntax::TokenKind;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Step, Type, unique_name};

use super::engine::{self, ROW};
use crate::expr::{self, Atom, Place, Program};
use crate::operator::{Query, QueryInput, Result, Sink, batch_of};

pub const STEP: Step = Step::new(
    "join",
    "Pairs each row with the matching rows of another table, keeping this table's order.",
    &[
        Param::required("table", Type::Table, "the right side: a named pipeline, or a `read(..)`"),
        Param::required(
            "on",
            Type::Either(&[Type::Columns, Type::Expr]),
            "columns that both sides have, or a condition such as `left.id = right.customer`",
        ),
        Param::optional(
            "how",
            Type::Choice(&["inner", "left", "right", "full", "semi", "anti"]),
            "\"inner\"",
            "whose unmatched rows are kept; \"semi\" and \"anti\" only filter the left side",
        ),
    ],
    lower,
);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum How {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

/// Both sides' columns. A right column whose name is taken gets `_right` after it.
struct Sides {
    left: Frame,
    right: Frame,
    both: Frame,
}

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let sides = Sides::new(cx.frame.clone(), cx.table("table")?);
    let how = cx.choice("how")?;
    let on: Value = cx.arg("on")?;
    let keys = sides.keys(&on)?;
    let atoms = match keys.is_empty() {
        true => sides.unqualified(expr::atoms(cx, cx.written("on"))?)?,
        false => equalities(&keys, on.span),
    };
    let checked = expr::check(cx, &sides.both, &atoms, Place::Row)?;
    expr::require_condition(&checked, &atoms, &sides.both)?;

    let (left, right) = sides.both.columns.split_at(sides.left.columns.len());
    let is_right = |column: &Column| right.iter().any(|other| other.name == column.name);
    let from_right: Vec<bool> = checked.inputs.iter().map(is_right).collect();
    let (own_right, own_left): (Vec<_>, Vec<_>) = checked.inputs.into_iter().partition(is_right);
    let tables = [
        QueryTable { frame: &sides.left, own: &own_left },
        QueryTable { frame: &sides.right, own: &own_right },
    ];
    let join = Join { condition: checked.program, from_right, how, label: checked.label };
    let query = cx.query(join, &tables, &[]);
    let mut columns: Vec<Column> = left.iter().map(|column| cx.carried(query, 0, column)).collect();
    if !matches!(how, How::Semi | How::Anti) {
        columns.extend(right.iter().map(|column| cx.carried(query, 1, column)));
    }
    cx.enter(query, columns);
    merge_keys(cx, &keys, how, on.span)
}

/// A column that both sides have, by its names on the left and on the right.
type Key = (String, String);

impl Sides {
    fn new(left: Frame, right: Frame) -> Self {
        let mut both = left.clone();
        let on_left: HashSet<&str> = left.columns.iter().map(|column| &*column.name).collect();
        let mut taken: HashSet<String> =
            left.columns.iter().chain(&*right.columns).map(|c| c.name.to_string()).collect();
        for column in right.columns.iter() {
            let mut name = column.name.to_string();
            if on_left.contains(&*name) {
                name = unique_name(&format!("{name}_right"), |name| taken.contains(name));
                taken.insert(name.clone());
            }
            both.columns_mut().push(Column { name: name.into(), role: None, ..column.clone() });
        }
        Self { left, right, both }
    }

    fn name(&self, is_right: bool, name: &str, span: Span) -> Lowered<String> {
        let (frame, side) = if is_right { (&self.right, "right") } else { (&self.left, "left") };
        let found = frame.find(name, span).map_err(|mut error| {
            error.message += &format!(" on the {side} side");
            error
        })?;
        let at = frame.columns.iter().position(|column| column.name == found.name).unwrap_or(0);
        let first = if is_right { self.left.columns.len() } else { 0 };
        Ok(self.both.columns[first + at].name.to_string())
    }

    /// None if `on` is a condition.
    fn keys(&self, on: &Value) -> Lowered<Vec<Key>> {
        let names = on.leaves().into_iter().filter_map(|leaf| Some((leaf.text()?, leaf.span)));
        let key = |(name, span)| Ok((self.name(false, name, span)?, self.name(true, name, span)?));
        if matches!(on.kind, ValueKind::Expr(_)) {
            Ok(Vec::new())
        } else {
            names.map(key).collect()
        }
    }

    /// Replaces `left.x` and `right.x` with those columns' names in `both`.
    fn unqualified(&self, atoms: Vec<Atom>) -> Lowered<Vec<Atom>> {
        let mut out: Vec<Atom> = Vec::new();
        for mut atom in atoms {
            if let ([.., side, dot], Some(name)) = (&out[..], atom.name())
                && side.is_any(&["left", "right"])
                && dot.is(".")
            {
                atom.kind = TokenKind::Quoted(self.name(side.is("right"), name, atom.span)?);
                atom.span = side.span.to(atom.span);
                out.truncate(out.len() - 2);
            }
            out.push(atom);
        }
        Ok(out)
    }
}

fn written(kinds: impl IntoIterator<Item = TokenKind>, span: Span) -> Vec<Atom> {
    kinds.into_iter().map(|kind| Atom::new(kind, span)).collect()
}

fn equalities(keys: &[Key], span: Span) -> Vec<Atom> {
    use TokenKind::{Quoted, Symbol, Word};
    let equality = |(left, right): &Key| {
        [Word("and".into()), Quoted(left.clone()), Symbol("="), Quoted(right.clone())]
    };
    written(keys.iter().flat_map(equality).skip(1), span)
}

/// Leaves one column for each key. In a row that only the right side has, it is that side's.
fn merge_keys(cx: &mut Lowering, keys: &[Key], how: How, span: Span) -> Lowered {
    use TokenKind::{Quoted, Symbol, Word};
    for (left, right) in keys {
        if matches!(how, How::Right | How::Full) {
            let (a, b) = (Quoted(left.clone()), Quoted(right.clone()));
            let call = [Word("coalesce".into()), Symbol("("), a, Symbol(","), b, Symbol(")")];
            let key = expr::column(cx, &cx.frame.clone(), &written(call, span), left)?;
            cx.frame.put(vec![key]);
        }
    }
    cx.frame.columns_mut().retain(|column| keys.iter().all(|(_, right)| *right != *column.name));
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Join {
    condition: Program,
    /// The side that each of the condition's inputs is on.
    from_right: Vec<bool>,
    how: How,
    #[serde(skip)]
    label: String,
}

impl Operator for Join {
    const NAME: &'static str = "join";

    fn label(&self) -> String {
        format!("on {}", self.label)
    }

    fn is_pure(&self) -> bool {
        self.condition.is_pure()
    }
}

impl Query for Join {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let left = engine::scan(&input.tables[0], "l")?;
        let right = engine::scan(&input.tables[1], "r")?;
        let mut own = [left.own.into_iter(), right.own.into_iter()];
        let inputs = self.from_right.iter().filter_map(|side| own[usize::from(*side)].next());
        let condition = self.condition.over(&inputs.collect::<Vec<_>>())?;

        // DataFusion holds its first side and streams its second, so the sides change places.
        let kind = match self.how {
            How::Inner => JoinType::Inner,
            How::Left => JoinType::Right,
            How::Right => JoinType::Left,
            How::Full => JoinType::Full,
            How::Semi => JoinType::RightSemi,
            How::Anti => JoinType::RightAnti,
        };
        let (held, streamed) = (right.plan, left.plan.build()?);
        // A hash join gives a row's matches in their own order, and the planner then drops the sort.
        let needs_right_order = match self.how {
            How::Semi | How::Anti => false,
            How::Inner | How::Left => !has_equality(&condition, held.plan(), &streamed),
            How::Right | How::Full => true,
        };
        let sides = ["l", "r"].into_iter().take(1 + usize::from(needs_right_order));
        let order = sides.map(|side| engine::column(side, ROW).sort(true, false));
        let plan = held.join_on(streamed, kind, [condition])?.sort(order)?;
        let plan = plan.project(left.carried.into_iter().chain(right.carried))?.build()?;
        engine::run(&plan, input, |batch| {
            out.push(batch_of(engine::unpacked(&batch).collect(), batch.num_rows())?)
        })
    }
}

fn has_equality(condition: &Expr, a: &LogicalPlan, b: &LogicalPlan) -> bool {
    split_conjunction(condition).into_iter().any(|part| match part {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: datafusion::logical_expr::Operator::Eq,
            right,
        }) => {
            matches!(find_valid_equijoin_key_pair(left, right, a.schema(), b.schema()), Ok(Some(_)))
        }
        _ => false,
    })
}
