//! `sql`: one read-only query over `input` and the named pipelines.
//!
//! It is planned once to be checked and to learn which columns it reads, and again to be run.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as Planned;
use datafusion::execution::SessionStateDefaults;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, TableSource, Volatility};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{Analyzer, Optimizer, OptimizerContext};
use datafusion::sql::sqlparser::ast::{self, Ident, Statement};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Frame, QueryTable};
use sheaf_compiler::{
    Diagnostic, Lowered, Lowering, Operator, Param, Properties, Step, Type, types, unique_name,
};

use super::engine::{self, Source};
use super::sort::{Sorter, compacted, keyed};
use super::sql_text::SqlText;
use crate::expr::{self, Functions, Tables};
use crate::operator::{Query, QueryInput, Result, Sink, Table, batch_of};

pub const STEP: Step = Step::new(
    "sql",
    "Runs a read-only SQL query over `input` and the named pipelines.",
    &[Param::required(
        "query",
        Type::Sql,
        "such as \"select city, count(*) from input group by city\"",
    )],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let text = SqlText::read(cx, "query")?;
    let refuse = |error| {
        let (message, help) = expr::explain(&error);
        Diagnostic::new(text.span, message, help)
    };
    let mut frames: Vec<(String, Frame)> = Vec::new();
    for name in text.tables().map_err(refuse)? {
        let frame = match name.eq_ignore_ascii_case("input") {
            true => Some(cx.frame.clone()),
            false => cx.named_table(&name)?,
        };
        frames.extend(frame.map(|frame| (name, frame)));
    }
    let named = |(name, frame): &(String, Frame)| Named {
        name: name.clone(),
        columns: frame.columns.iter().map(|c| (c.name.to_string(), c.data_type.clone())).collect(),
        read: Vec::new(),
        scans: 0,
    };
    let mut sql =
        Sql { text: text.clone(), tables: frames.iter().map(named).collect(), is_pure: true };
    let schema = sql.check().map_err(refuse)?;

    let own = frames.iter().zip(&sql.tables).map(|((_, frame), table)| {
        table.read.iter().map(|at| frame.columns[*at].clone()).collect_vec()
    });
    let own = own.collect_vec();
    let tables = frames.iter().zip(&own).map(|((_, frame), own)| QueryTable { frame, own });
    // A table with one reader is worked out afresh for each scan, so `random()` would differ between
    // them. One that is given twice is stored.
    let again = tables.clone().zip(&sql.tables).filter(|(_, table)| table.scans > 1);
    let tables = tables.chain(again.map(|(table, _)| table)).collect_vec();
    let query = cx.query(sql, &tables, &[]);
    let mut taken = HashSet::new();
    let columns = schema.fields().iter().enumerate().map(|(at, field)| {
        let name = unique_name(&field.name().replace("input.", ""), |name| taken.contains(name));
        let column = cx.field(query, at, &name, stored(field.data_type()));
        taken.insert(name);
        column
    });
    let columns = columns.collect();
    cx.enter(query, columns);
    Ok(())
}

fn stored(of: &DataType) -> DataType {
    match of {
        DataType::Dictionary(_, values) => stored(values),
        _ if types::is_text(of) => types::TEXT,
        _ => of.clone(),
    }
}

#[derive(Serialize, Deserialize)]
pub struct Sql {
    text: SqlText,
    tables: Vec<Named>,
    is_pure: bool,
}

#[derive(Serialize, Deserialize)]
struct Named {
    name: String,
    columns: Vec<(String, DataType)>,
    /// The columns that the query depends on, in order.
    read: Vec<usize>,
    /// How many times the query goes over it, at least.
    #[serde(skip)]
    scans: usize,
}

impl Operator for Sql {
    const NAME: &'static str = "sql";
    const PROPERTIES: Properties = Properties::FUSES;

    fn label(&self) -> String {
        self.text.label()
    }

    fn is_pure(&self) -> bool {
        self.is_pure
    }
}

impl Query for Sql {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let as_stored = |batch: RecordBatch| {
            let columns = batch.columns().iter().map(|c| cast(c, &stored(c.data_type())));
            batch_of(columns.try_collect()?, batch.num_rows())
        };
        let plan = self.plan(&input.tables)?;
        let Some((unsorted, options)) = before_sorting(&plan)? else {
            return engine::run(&plan, input, |batch| out.push(as_stored(batch)?));
        };
        let mut sorter = Sorter::new(input);
        engine::run(&unsorted, input, |batch| {
            sorter.push(compacted(keyed(&options, &as_stored(batch)?)?)?)
        })?;
        sorter.finish(out)
    }
}

/// DataFusion would sort on one thread, so a query that ends by sorting all its rows leaves that to
/// `sort`. This gives a plan for its keys and then its columns, and each key's direction.
fn before_sorting(plan: &LogicalPlan) -> Planned<Option<(LogicalPlan, Vec<SortOptions>)>> {
    let (columns, sorted) = match plan {
        LogicalPlan::Projection(projection) => (projection.expr.clone(), &*projection.input),
        _ => (plan.schema().columns().into_iter().map(Expr::Column).collect(), plan),
    };
    let LogicalPlan::Sort(sort @ Sort { fetch: None, .. }) = sorted else { return Ok(None) };
    let all = sort.expr.iter().map(|key| key.expr.clone()).chain(columns).enumerate();
    let all = all.map(|(at, expr)| expr.unalias().alias(format!("sorted {at}"))).collect();
    let unsorted = LogicalPlan::Projection(Projection::try_new(all, sort.input.clone())?);
    let options = sort.expr.iter().map(|key| SortOptions::new(!key.asc, key.nulls_first));
    Ok(Some((unsorted, options.collect())))
}

impl Sql {
    /// Gives the result's columns, and fills in what the query reads and whether it is pure.
    fn check(&mut self) -> Planned<Schema> {
        let plan = self.plan(&[])?;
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

    fn plan(&self, tables: &[Arc<dyn Table>]) -> Planned<LogicalPlan> {
        let mut query = self.text.parse()?;
        self.match_loosely(&mut query)?;
        let catalog = Catalog { named: &self.tables, tables };
        let functions = Functions { tables: Some(&catalog) };
        let plan = functions.planner().sql_statement_to_plan(query)?;
        let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false);
        options.with_allow_statements(false).verify_plan(&plan)?;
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
            let wanted = name.value.trim().to_lowercase();
            if !aliases.contains(&name.value)
                && let Ok(column) = columns()
                    .filter(|column| column.trim().to_lowercase() == wanted)
                    .unique()
                    .exactly_one()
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
        let fields = table.columns.iter().map(|(name, of)| Field::new(name, of.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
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
