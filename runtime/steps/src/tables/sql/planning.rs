//! Plans a query with DataFusion: once to check it and to learn which columns it reads, and again to
//! run it.

use std::collections::BTreeSet;
use std::iter::repeat_n;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as Planned;
use datafusion::execution::SessionStateDefaults;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, TableSource, Volatility};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerContext};
use datafusion::sql::sqlparser::ast::{self, Ident, Statement};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::loosely;

use super::super::engine::{self, Source};
use super::copies::count_copies;
use super::packs;
use super::text::SqlText;
use super::using::join_keys;
use crate::expr::{self, Functions, Tables};
use crate::operator::Table;

#[derive(Serialize, Deserialize)]
pub struct Sql {
    pub(super) text: SqlText,
    pub(super) tables: Vec<Named>,
    pub(super) is_pure: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Named {
    name: String,
    /// Some may be packs.
    columns: Vec<(String, DataType)>,
    /// The columns that the query depends on, in order.
    read: Vec<usize>,
    /// How many times the query goes over it, at least.
    #[serde(skip)]
    pub scans: usize,
}

impl Named {
    pub fn new(name: &str, columns: Vec<(String, DataType)>) -> Self {
        Self { name: name.into(), columns, read: Vec::new(), scans: 0 }
    }

    fn fields(&self) -> impl Iterator<Item = FieldRef> {
        self.columns.iter().map(|(name, of)| Field::new(name, of.clone(), true).into())
    }

    /// Their places in the table, before it was packed.
    pub fn columns_read(&self) -> impl Iterator<Item = usize> {
        let is_read = |(at, field)| {
            repeat_n(self.read.binary_search(&at).is_ok(), engine::members(&field).len())
        };
        self.fields().enumerate().flat_map(is_read).positions(|is_read| is_read)
    }
}

impl Sql {
    /// A query, with the result's columns. Its tables' are packed if that changes nothing.
    pub(super) fn checked(text: &SqlText, tables: Vec<Named>) -> Planned<(Self, Schema)> {
        let planned = |tables| {
            let sql = Self { text: text.clone(), tables, is_pure: true };
            sql.plan(&[]).map(|plan| (sql, plan))
        };
        let is_wide = tables.iter().any(|table| table.columns.len() > engine::MOST_LOOSE);
        let mut packed = None;
        if is_wide && let Some(named) = packs::named_columns(&text.tokens()?) {
            let pack = |table: &Named| Named::new(&table.name, packs::pack(&table.columns, &named));
            packed = planned(tables.iter().map(pack).collect()).ok();
        }
        let (mut sql, plan) = match packed {
            Some((sql, plan)) if packs::are_only_passed_on(&plan)? => (sql, plan),
            _ => planned(tables)?,
        };
        let schema = sql.examine(plan)?;
        Ok((sql, schema))
    }

    /// Gives the result's columns, and fills in what the query reads and whether it is pure.
    fn examine(&mut self, plan: LogicalPlan) -> Planned<Schema> {
        let schema = plan.schema().as_arrow().clone();
        let prune = Optimizer::with_rules(vec![Arc::new(OptimizeProjections::new())]);
        let pruned =
            prune.optimize(plan, &OptimizerContext::new().with_max_passes(1), |_, _| {})?;
        let mut read = vec![BTreeSet::new(); self.tables.len()];
        let loops = pruned.exists(|node| Ok(matches!(node, LogicalPlan::RecursiveQuery(_))))?;
        pruned.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(at) = self.tables.iter().position(|t| t.name == scan.table_name.table())
            {
                self.tables[at].scans += if loops { 2 } else { 1 };
                let all = 0..self.tables[at].columns.len();
                read[at].extend(scan.projection.clone().unwrap_or_else(|| all.collect()));
            }
            for expr in node.expressions() {
                self.is_pure &= !expr.exists(|expr| {
                    Ok(matches!(expr, Expr::ScalarFunction(call)
                        if call.func.signature().volatility != Volatility::Immutable))
                })?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        self.tables
            .iter_mut()
            .zip(read)
            .for_each(|(table, read)| table.read = Vec::from_iter(read));
        Ok(schema)
    }

    pub(super) fn plan(&self, tables: &[Arc<dyn Table>]) -> Planned<LogicalPlan> {
        let mut query = self.text.parse()?;
        self.match_loosely(&mut query)?;
        expr::admit(&mut query);
        let catalog = Catalog { named: &self.tables, tables };
        let functions = Functions { tables: Some(&catalog) };
        let plan = functions.planner().sql_statement_to_plan(query)?;
        let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        options.with_allow_statements(false).verify_plan(&plan)?;
        let tokens = self.text.tokens()?;
        let mend = |node| count_copies(node)?.transform_data(|node| join_keys(node, &tokens));
        let plan = plan.transform_up_with_subqueries(mend)?.data;
        let plan = plan.transform_up_with_subqueries(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            let changed = node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr::strict(expr, &schema)?.update_data(|expr| name.restore(expr)))
            })?;
            changed
                .transform_data(|node| Ok(expr::unsign_order(node, &schema)))?
                .map_data(LogicalPlan::recompute_schema)
        })?;
        Analyzer::new().execute_and_check(plan.data, &Default::default(), |_, _| {})
    }

    /// Respells each name that is no column or alias as the one column that it matches loosely.
    fn match_loosely(&self, query: &mut Statement) -> Planned<()> {
        let columns = || self.tables.iter().flat_map(|table| &table.columns).map(|(name, _)| name);
        let aliases = self.text.aliases()?;
        let respell = |name: &mut Ident| {
            let wanted = loosely(&name.value);
            if !aliases.contains(&name.value)
                && let Ok(column) =
                    columns().filter(|column| loosely(column) == wanted).unique().exactly_one()
            {
                name.value.clone_from(column);
            }
        };
        let _ = ast::visit_expressions_mut(query, |expr| {
            match expr {
                ast::Expr::Identifier(name) => respell(name),
                ast::Expr::CompoundIdentifier(names) => {
                    names.iter_mut().skip(1).take(1).for_each(respell)
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(())
    }
}

struct Catalog<'a> {
    named: &'a [Named],
    tables: &'a [Arc<dyn Table>],
}

impl Tables for Catalog<'_> {
    fn table(&self, name: &str) -> Planned<Arc<dyn TableSource>> {
        let Some((at, table)) = self.named.iter().find_position(|table| table.name == name) else {
            return plan_err!(
                "unknown table `{name}`\nhelp: a query reads `input` and the pipelines named above \
                 it; name a file first, as in `other = read(\"other.csv\")`"
            );
        };
        let schema = Arc::new(Schema::new(table.fields().collect_vec()));
        let source = Source::named(schema, &table.read, self.tables.get(at).cloned());
        Ok(provider_as_source(Arc::new(source)))
    }

    fn table_function(&self, name: &str, args: Vec<Expr>) -> Planned<Arc<dyn TableSource>> {
        let functions = SessionStateDefaults::default_table_functions();
        let Some(function) = functions.iter().find(|f| f.name().eq_ignore_ascii_case(name)) else {
            return plan_err!(
                "unknown table function `{name}`\nhelp: use `range` or `generate_series`"
            );
        };
        let nothing = Arc::new(DFSchema::empty());
        let args: Vec<_> =
            args.into_iter().map(|arg| expr::simplify(arg, &nothing)).try_collect()?;
        let session = engine::session();
        let table =
            function.create_table_provider_with_args(TableFunctionArgs::new(&args, &session))?;
        Ok(provider_as_source(table))
    }
}
