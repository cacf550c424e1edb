//! An expression as operators hold it, and how it becomes something that runs.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::aggregate::{LoweredAggregate, LoweredAggregateBuilder};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast::{self, Value, visit_expressions_mut};
use serde::{Deserialize, Serialize};
use sheaf_compiler::types;

use super::functions::{Functions, simplify};
use super::strict::{convert, may_fail, strict};
use super::template::parser;
use super::threshold::{Threshold, keys};
use super::times::DATE_LENGTH;
use crate::operator::schema_of;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Literal {
    Number(String),
    Text(String),
}

impl Literal {
    /// `0.50` and `5e-1` are one literal.
    pub(super) fn number(digits: &str) -> Self {
        Self::Number(match (digits.parse::<i128>(), digits.parse::<f64>()) {
            (Ok(int), _) => int.to_string(),
            (_, Ok(float)) => format!("{float:?}"),
            _ => digits.into(),
        })
    }

    /// The integer that a column of this type would store it as, if it can hold it exactly. Times
    /// are left out, since text may be compared with them at a finer unit than theirs.
    fn stored_as(&self, of: &DataType) -> Option<i64> {
        let value = match (self, of) {
            (Literal::Text(text), DataType::Date32) if text.len() <= DATE_LENGTH => {
                ScalarValue::from(&**text).cast_to(of).ok()?
            }
            (Literal::Number(digits), _) if of.is_integer() => return digits.parse().ok(),
            (Literal::Number(digits), DataType::Decimal128(..)) => {
                let int = digits.parse::<i64>().ok().map(ScalarValue::from);
                convert(&int.or(digits.parse::<f64>().ok().map(ScalarValue::from))?, of)?
            }
            _ => return None,
        };
        Some(keys(&value.to_array().ok()?)?[0])
    }

    fn tree(&self) -> ast::Expr {
        match self {
            Literal::Text(text) => ast::Expr::value(Value::SingleQuotedString(text.clone())),
            Literal::Number(digits) => {
                let number = ast::Expr::value(Value::Number(digits.clone(), false));
                if digits.starts_with('-') { ast::Expr::Nested(Box::new(number)) } else { number }
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    /// Its inputs are `c0`, `c1`, .., and its `values` are `$1`, `$2`, ..
    sql: Arc<str>,
    pub types: Vec<DataType>,
    values: Vec<Literal>,
    /// Where it was written, if it is not pure: two calls of `random()` are not one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) place: Option<usize>,
    #[serde(skip)]
    compiled: OnceLock<Result<Arc<Compiled>, crate::operator::Error>>,
}

/// What is known of a program before it runs.
#[derive(Clone, Debug)]
pub struct Facts {
    pub data_type: DataType,
    pub is_pure: bool,
    /// Some row could make it fail.
    pub may_fail: bool,
}

pub struct Compiled {
    schema: SchemaRef,
    body: Body,
    /// A quicker way to the same result.
    pub(super) threshold: Option<Threshold>,
}

enum Body {
    Row(Arc<dyn PhysicalExpr>),
    /// Without its `distinct`, and whether it had one.
    Aggregate(LoweredAggregate, bool),
    /// Only a query can run it.
    Window,
}

type Key = (Arc<str>, Vec<DataType>, Vec<Literal>);

/// Many operators of one plan hold the same program.
static COMPILED: LazyLock<Mutex<HashMap<Key, Arc<Compiled>>>> = LazyLock::new(Mutex::default);
const MAX_COMPILED: usize = 4096;

impl Program {
    pub(super) fn new(sql: Arc<str>, types: Vec<DataType>, values: Vec<Literal>) -> Self {
        Self { sql, types, values, place: None, compiled: OnceLock::new() }
    }

    pub fn is_pure(&self) -> bool {
        self.place.is_none()
    }

    pub(super) fn is_column(&self) -> bool {
        &*self.sql == "c0"
    }

    /// See `Operator::bounds`. It is read off the text, so that no variant has to be planned.
    pub(super) fn bounds(&self) -> Option<(i64, i64)> {
        let key = |at: usize| self.values[at].stored_as(&self.types[0]);
        Some(match &*self.sql {
            "(c0 = $1)" | "($1 = c0)" => (key(0)?, key(0)?),
            "(c0 <= $1)" | "($1 >= c0)" => (i64::MIN, key(0)?),
            "(c0 >= $1)" | "($1 <= c0)" => (key(0)?, i64::MAX),
            "(c0 < $1)" | "($1 > c0)" => (i64::MIN, key(0)?.saturating_sub(1)),
            "(c0 > $1)" | "($1 < c0)" => (key(0)?.saturating_add(1), i64::MAX),
            "(c0 BETWEEN $1 AND $2)" => (key(0)?, key(1)?),
            _ => return None,
        })
    }

    /// The expression over the given columns, for a query's plan.
    pub fn over(&self, columns: &[Expr]) -> Result<Expr> {
        let schema = self.schema()?;
        let placed = self.logical(&schema)?.transform_up(|expr| match &expr {
            Expr::Column(column) => {
                Ok(Transformed::yes(columns[schema.index_of_column(column)?].clone()))
            }
            _ => Ok(Transformed::no(expr)),
        });
        Ok(placed?.data)
    }

    pub fn compiled(&self) -> crate::operator::Result<&Compiled> {
        let compiled = self.compiled.get_or_init(|| {
            let lock = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
            let known = lock().get(&self.key()).cloned();
            Ok(known.map_or_else(|| self.compile().map(|(compiled, _)| compiled), Ok)?)
        });
        compiled.as_deref().map_err(Clone::clone)
    }

    pub(super) fn facts(&self) -> Result<Facts> {
        Ok(self.compile()?.1)
    }

    fn key(&self) -> Key {
        (self.sql.clone(), self.types.clone(), self.values.clone())
    }

    fn schema(&self) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(schema_of(self.types.iter().cloned()))?))
    }

    fn logical(&self, schema: &DFSchema) -> Result<Expr> {
        let mut tree = parser().try_with_sql(&self.sql)?.parse_expr()?;
        let _ = visit_expressions_mut(&mut tree, |expr| {
            if let ast::Expr::Value(value) = expr
                && let Value::Placeholder(name) = &value.value
                && let Ok(number @ 1..) = name[1..].parse::<usize>()
                && let Some(literal) = self.values.get(number - 1)
            {
                *expr = literal.tree();
            }
            ControlFlow::<()>::Continue(())
        });
        super::admit(&mut tree);
        let functions = Functions::default();
        let expr = functions.planner().sql_to_expr(tree, schema, &mut PlannerContext::new())?;
        let expr = strict(expr.unalias_nested().data, schema)?.data;
        Ok(expr.rewrite(&mut TypeCoercionRewriter::new(schema))?.data)
    }

    fn compile(&self) -> Result<(Arc<Compiled>, Facts)> {
        let (compiled, facts) = self.build()?;
        let compiled = Arc::new(compiled);
        if facts.is_pure {
            let mut known = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
            if known.len() == MAX_COMPILED {
                known.clear();
            }
            known.insert(self.key(), compiled.clone());
        }
        Ok((compiled, facts))
    }

    fn build(&self) -> Result<(Compiled, Facts)> {
        let schema = self.schema()?;
        let mut expr = self.logical(&schema)?;
        let is_pure = !expr.exists(|expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call)
                if call.func.signature().volatility != Volatility::Immutable))
        })?;
        let may_fail = may_fail(&expr, &schema)?;
        let found = expr.get_type(&schema)?;
        let data_type = if types::is_text(&found) { types::TEXT } else { found };
        let (props, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let mut threshold = None;
        let body = match &mut expr {
            Expr::WindowFunction(_) => Body::Window,
            Expr::AggregateFunction(call) => {
                let is_distinct = std::mem::take(&mut call.params.distinct);
                let call =
                    expr.map_children(|part| Ok(Transformed::yes(simplify(part, &schema)?)))?;
                let arrow = schema.as_arrow();
                let call =
                    LoweredAggregateBuilder::new(&call.data, &schema, arrow, &props, &context);
                let call = call.with_name("call").with_human_display("call").build()?;
                call.aggregate.create_accumulator()?;
                Body::Aggregate(call, is_distinct)
            }
            _ => {
                let expr = simplify(expr, &schema)?.cast_to(&data_type, &schema)?;
                threshold = Threshold::of(&expr).filter(|_| self.types.len() == 1);
                Body::Row(create_physical_expr(&expr, &schema, &props, &context)?)
            }
        };
        Ok((
            Compiled { schema: schema.inner().clone(), body, threshold },
            Facts { data_type, is_pure, may_fail },
        ))
    }
}

impl Compiled {
    /// The program's inputs, as its expressions read them.
    pub fn batch(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), inputs, &options)?)
    }

    /// A value for each row. Rows outside `only` are not evaluated, and their values mean nothing.
    pub fn evaluate(
        &self,
        inputs: Vec<ArrayRef>,
        rows: usize,
        only: Option<&BooleanArray>,
    ) -> Result<ArrayRef> {
        let Body::Row(expr) = &self.body else { return internal_err!("not a value for each row") };
        evaluate(expr, &self.batch(inputs, rows)?, only)
    }

    /// Whether the aggregate must be given each of a group's values only once.
    pub fn is_distinct(&self) -> bool {
        matches!(self.body, Body::Aggregate(_, true))
    }

    pub fn aggregate(&self) -> Result<&LoweredAggregate> {
        match &self.body {
            Body::Aggregate(call, _) => Ok(call),
            _ => internal_err!("not an aggregate"),
        }
    }
}

/// Rows outside `only` cannot make it fail. It is tried on all rows first, which copies none.
pub fn evaluate(
    expr: &Arc<dyn PhysicalExpr>,
    batch: &RecordBatch,
    only: Option<&BooleanArray>,
) -> Result<ArrayRef> {
    let rows = batch.num_rows();
    match (expr.evaluate(batch), only) {
        (Err(_), _) if only.map_or(rows, BooleanArray::true_count) == 0 => {
            Ok(arrow::array::new_null_array(&expr.data_type(batch.schema_ref())?, rows))
        }
        (Err(_), Some(only)) => expr.evaluate_selection(batch, only)?.into_array(rows),
        (value, _) => value?.into_array(rows),
    }
}
