//! DataFusion plans `select *` in the square of its columns. So each run of a wide table's columns
//! that the query does not name goes through it as one struct, a pack.
//!
//! That would be wrong for a query that counts columns, matches them up or looks inside a pack.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as Planned;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use sheaf_compiler::loosely;

use super::super::engine::PACK;
use super::text::is;

/// Every word that may be a column. `None` if the query may mean a column without naming it, as
/// `order by 2` and `natural join` do.
pub(super) fn named_columns(tokens: &[Token]) -> Option<HashSet<String>> {
    // For each bracket that is open, whether a `by` has come in it.
    let mut lists_keys = vec![false];
    let mut names = HashSet::new();
    for (before, token) in tokens.iter().zip(tokens.iter().skip(1)) {
        let starts_key =
            is(before, Keyword::BY) || (*before == Token::Comma && *lists_keys.last()?);
        match token {
            Token::LParen => lists_keys.push(false),
            Token::RParen if lists_keys.len() > 1 => drop(lists_keys.pop()),
            Token::Number(..) if starts_key => return None,
            _ if is(token, Keyword::NATURAL) || (starts_key && is(token, Keyword::ALL)) => {
                return None;
            }
            _ if is(token, Keyword::BY) => *lists_keys.last_mut()? = true,
            _ => {}
        }
        if let Token::Word(word) = token {
            names.insert(loosely(&word.value));
        }
    }
    Some(names)
}

/// The columns, with a pack for each run of those that are not `named`.
pub(super) fn pack(
    columns: &[(String, DataType)],
    named: &HashSet<String>,
) -> Vec<(String, DataType)> {
    let is_named = |(name, _): &(String, DataType)| named.contains(&loosely(name));
    let runs = columns.chunk_by(|a, b| !is_named(a) && !is_named(b)).enumerate();
    let column = |(at, run): (usize, &[(String, DataType)])| match run {
        [alone] => alone.clone(),
        _ => {
            let members = run.iter().map(|(name, of)| Field::new(name, of.clone(), true));
            (format!("{PACK}{at}"), DataType::Struct(members.collect()))
        }
    };
    runs.map(column).collect()
}

/// Whether a plan does nothing with its packs but hand them on, under their own names.
pub(super) fn are_only_passed_on(plan: &LogicalPlan) -> Planned<bool> {
    use LogicalPlan::{Distinct, Projection, RecursiveQuery, Subquery, Union};
    let has_pack =
        |plan: &LogicalPlan| plan.schema().iter().any(|(_, f)| f.name().starts_with(PACK));
    let walked = plan.apply_with_subqueries(|node| {
        let reads_pack = |expr: &Expr| match (node, expr) {
            (Projection(_), Expr::Column(_)) => false,
            _ => expr.column_refs().iter().any(|c| c.name.starts_with(PACK)),
        };
        let takes_whole_rows =
            matches!(node, Distinct(_) | Union(_) | RecursiveQuery(_) | Subquery(_));
        let is_wrong = node.expressions().iter().any(reads_pack)
            || (takes_whole_rows && (has_pack(node) || node.inputs().into_iter().any(has_pack)));
        Ok(if is_wrong { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    Ok(walked != TreeNodeRecursion::Stop)
}
