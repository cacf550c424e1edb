//! What DataFusion's SQL planner is told: the functions, our arithmetic, and for `sql` the tables.
//! Each list of functions is built on first use, since most pipelines need none.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue, TableReference, plan_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SessionStateDefaults as Defaults;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawAggregateExpr, RawBinaryExpr, RawWindowExpr,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, ScalarUDF, TableSource,
    WindowFunctionDefinition, WindowUDF, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{NullOrdering, ParserOptions, SqlToRel};
use itertools::Itertools;

use super::admit::negation;
use super::arithmetic::{Arithmetic, Op};
use super::frames::Steady;
use super::total::Total;

macro_rules! by_name {
    ($($list:ident: $kind:ty = $all:ident;)*) => {$(
        static $list: LazyLock<HashMap<String, Arc<$kind>>> = LazyLock::new(|| {
            let mut found = HashMap::new();
            for function in Defaults::$all() {
                for name in function.aliases().iter().map(String::as_str).chain([function.name()]) {
                    found.insert(name.to_string(), function.clone());
                }
            }
            found
        });
    )*};
}

by_name! {
    SCALARS: ScalarUDF = default_scalar_functions;
    AGGREGATES: AggregateUDF = default_aggregate_functions;
    WINDOWS: WindowUDF = default_window_functions;
}

static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);

static PLANNERS: LazyLock<Vec<Arc<dyn ExprPlanner>>> = LazyLock::new(|| {
    let ours: Arc<dyn ExprPlanner> = Arc::new(OurArithmetic);
    [ours].into_iter().chain(Defaults::default_expr_planners()).collect()
});

pub(super) fn is_aggregate(name: &str) -> bool {
    AGGREGATES.contains_key(name)
}

pub(super) fn is_window(name: &str) -> bool {
    WINDOWS.contains_key(name)
}

pub(super) fn is_known(name: &str) -> bool {
    is_aggregate(name) || is_window(name) || SCALARS.contains_key(name)
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    SCALARS.keys().chain(AGGREGATES.keys()).chain(WINDOWS.keys()).map(String::as_str).sorted()
}

/// Folds constants, and expands the functions that only stand for other expressions.
pub fn simplify(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let context = SimplifyContext::builder().with_schema(schema.clone());
    let context = context.with_config_options(OPTIONS.clone()).with_current_time();
    ExprSimplifier::new(context.build()).simplify(expr)
}

/// The tables that a query may name.
pub trait Tables {
    fn table(&self, name: &str) -> Result<Arc<dyn TableSource>>;

    fn table_function(&self, name: &str, args: Vec<Expr>) -> Result<Arc<dyn TableSource>>;
}

#[derive(Default)]
pub struct Functions<'a> {
    pub tables: Option<&'a dyn Tables>,
}

impl Functions<'_> {
    pub fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new().with_enable_ident_normalization(false);
        SqlToRel::new_with_options(
            self,
            options.with_default_null_ordering(NullOrdering::NullsLast),
        )
    }

    fn tables(&self) -> Result<&dyn Tables> {
        self.tables.map_or_else(|| plan_err!("an expression cannot read a table"), Ok)
    }
}

impl ContextProvider for Functions<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        self.tables()?.table(&name.to_string())
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> Result<Arc<dyn TableSource>> {
        self.tables()?.table_function(name, args)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &PLANNERS
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if is_aggregate(name) {
            return None;
        }
        Arithmetic::named(name).or_else(|| SCALARS.get(name).cloned())
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        AGGREGATES.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        WINDOWS.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &OPTIONS
    }

    fn udf_names(&self) -> Vec<String> {
        SCALARS.keys().cloned().sorted().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        AGGREGATES.keys().cloned().sorted().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        WINDOWS.keys().cloned().sorted().collect()
    }
}

/// Puts our operators, `sum` and `avg` in the place of DataFusion's.
#[derive(Debug)]
struct OurArithmetic;

impl ExprPlanner for OurArithmetic {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_time = |side: &Expr| side.get_type(schema).is_ok_and(|of| of.is_temporal());
        Ok(match Op::of(&expr.op) {
            Some(op) if !is_time(&expr.left) && !is_time(&expr.right) => {
                PlannerResult::Planned(Arithmetic::call(expr.left, op, expr.right))
            }
            None if expr.op == negation() => PlannerResult::Planned(-expr.right),
            _ => PlannerResult::Original(expr),
        })
    }

    fn plan_aggregate(
        &self,
        mut call: RawAggregateExpr,
    ) -> Result<PlannerResult<RawAggregateExpr>> {
        mend_total(&mut call.func, &mut call.args, call.distinct);
        // For many groups, DataFusion subtracts sums of squares, which leaves nothing of large values.
        if call.func.name() == "corr" {
            Steady::replace(&mut call.func);
        }
        Ok(PlannerResult::Original(call))
    }

    fn plan_window(&self, mut call: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.func_def {
            mend_total(function, &mut call.args, call.distinct);
            if !call.window_frame.is_ever_expanding() {
                Steady::replace(function);
            }
        }
        Ok(PlannerResult::Original(call))
    }
}

fn mend_total(function: &mut Arc<AggregateUDF>, args: &mut [Expr], is_distinct: bool) {
    match (Total::named(function.name()), args) {
        (Some(ours), _) if !is_distinct => *function = ours,
        // DataFusion's sum of distinct integers wraps, but as decimals they have room.
        (Some(_), [arg]) if function.name() == "sum" => {
            let zero = lit(ScalarValue::Decimal128(Some(0), 1, 0));
            *arg = Arithmetic::call(std::mem::take(arg), Op::Add, zero);
        }
        _ => {}
    }
}
