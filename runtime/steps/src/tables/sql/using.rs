//! The key of an outer join with `using (k)` is that of whichever side has the row. For `k` and `*`,
//! DataFusion gives one side's, null or not. So each side's `k` is made the joint one, unless the query
//! asks for it by name, as in `b.k` or `b.*`.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, plan_err};
use datafusion::error::Result as Planned;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, JoinConstraint, JoinType, LogicalPlan, Projection};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use sheaf_compiler::loosely;

use super::text::is;

pub(super) fn join_keys(node: LogicalPlan, tokens: &[Token]) -> Planned<Transformed<LogicalPlan>> {
    use JoinType::{Full, Left, Right};
    let LogicalPlan::Join(join) = &node else { return Ok(Transformed::no(node)) };
    if join.join_constraint != JoinConstraint::Using
        || ![Left, Right, Full].contains(&join.join_type)
    {
        return Ok(Transformed::no(node));
    }
    let lefts = join.left.schema().fields().len();
    let mended = |(at, column): (usize, Column)| {
        let is_left = at < lefts;
        let mut keys = join.on.iter().filter_map(|(l, r)| l.try_as_col().zip(r.try_as_col()));
        let Some((left, right)) = keys
            .find(|(left, _)| left.name == column.name)
            .filter(|_| join.join_type != if is_left { Left } else { Right })
        else {
            return Ok(column.into());
        };
        if is_asked_for(&column, tokens) {
            // A bare name is the left side's, and `*` takes the side that sorts first.
            if (is_left && has_bare(&column.name, tokens))
                || (column == *left.min(right) && has_star(tokens))
            {
                return plan_err!(
                    "this outer join with `using` cannot give both `{column}` and the joint \
                     `{}`\nhelp: join with `on`, and write `coalesce({left}, {right})`",
                    column.name
                );
            }
            return Ok(column.into());
        }
        let joint = coalesce(vec![left.clone().into(), right.clone().into()]);
        Ok(joint.alias_qualified(column.relation, column.name))
    };
    let columns: Vec<Expr> =
        node.schema().columns().into_iter().enumerate().map(mended).collect::<Planned<_>>()?;
    Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, node.into())?)))
}

fn names(token: &Token, name: &str) -> bool {
    matches!(token, Token::Word(word) if loosely(&word.value) == loosely(name))
}

fn is_asked_for(column: &Column, tokens: &[Token]) -> bool {
    let Some(table) = &column.relation else { return false };
    tokens.array_windows().any(|[first, dot, last]| {
        names(first, table.table())
            && *dot == Token::Period
            && (*last == Token::Mul || names(last, &column.name))
    })
}

/// Whether the name stands alone anywhere but in the one `using`.
fn has_bare(name: &str, tokens: &[Token]) -> bool {
    let is_bare = |[before, token]: &&[Token; 2]| {
        names(token, name) && *before != Token::Period && !is(before, Keyword::AS)
    };
    let in_using = usize::from(!tokens.iter().any(|token| is(token, Keyword::NATURAL)));
    tokens.array_windows().filter(is_bare).count() > in_using
}

fn has_star(tokens: &[Token]) -> bool {
    let ends_item = |token: &Token| {
        let words = [Keyword::FROM, Keyword::EXCLUDE, Keyword::EXCEPT, Keyword::REPLACE];
        *token == Token::Comma || words.into_iter().any(|word| is(token, word))
    };
    let is_star = |[before, token, after]: &[Token; 3]| {
        *token == Token::Mul && *before != Token::Period && ends_item(after)
    };
    tokens.array_windows().any(is_star)
}
