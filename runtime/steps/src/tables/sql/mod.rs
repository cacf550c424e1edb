//! `sql`: one read-only query over `input` and the named pipelines.

mod copies;
mod packs;
mod planning;
mod text;
mod using;

use std::collections::HashSet;

use arrow::array::RecordBatch;
use arrow::compute::{SortOptions, cast};
use arrow::datatypes::DataType;
use datafusion::error::Result as Planned;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort, SortExpr};
use itertools::Itertools;
use sheaf_compiler::lower::{Frame, QueryTable};
use sheaf_compiler::{
    Diagnostic, Lowered, Lowering, Operator, Param, Properties, Step, Type, types, unique_name,
};

use self::planning::Named;
pub use self::planning::Sql;
use self::text::SqlText;
use super::engine;
use super::sort::{Sorter, compacted, keyed};
use crate::expr;
use crate::operator::{Query, QueryInput, Result, Sink, batch_of};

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
    let named = |(name, frame): &(String, Frame)| {
        let columns = frame.columns.iter().map(|c| (c.name.to_string(), c.data_type.clone()));
        Named::new(name, columns.collect())
    };
    let (sql, schema) = Sql::checked(&text, frames.iter().map(named).collect()).map_err(refuse)?;

    let own = frames.iter().zip(&sql.tables).map(|((_, frame), table)| {
        table.columns_read().map(|at| frame.columns[at].clone()).collect_vec()
    });
    let own = own.collect_vec();
    let tables = frames.iter().zip(&own).map(|((_, frame), own)| QueryTable { frame, own });
    // A table with one reader is worked out afresh for each scan, so `random()` would differ between
    // them. One that is given twice is stored.
    let again = tables.clone().zip(&sql.tables).filter(|(_, table)| table.scans > 1);
    let tables = tables.chain(again.map(|(table, _)| table)).collect_vec();
    let query = cx.query(sql, &tables, &[]);
    let mut taken = HashSet::new();
    let columns =
        schema.fields().iter().flat_map(engine::members).enumerate().map(|(at, field)| {
            let name =
                unique_name(&field.name().replace("input.", ""), |name| taken.contains(name));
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
            let columns = engine::unpacked(&batch).map(|c| cast(&c, &stored(c.data_type())));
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
    let key = |(at, key): (usize, &SortExpr)| key.expr.clone().alias(format!("\0key {at}"));
    let all = sort.expr.iter().enumerate().map(key).chain(columns).collect();
    let unsorted = LogicalPlan::Projection(Projection::try_new(all, sort.input.clone())?);
    let options = sort.expr.iter().map(|key| SortOptions::new(!key.asc, key.nulls_first));
    Ok(Some((unsorted, options.collect())))
}
