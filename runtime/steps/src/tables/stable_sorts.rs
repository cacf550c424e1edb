//! Makes a query's sorts stable. DataFusion's order of tied rows depends on the size of its batches
//! and on what spills, so each row's place is added as a last key.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalSortExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use itertools::Itertools;

type Plan = Arc<dyn ExecutionPlan>;

const PLACE: &str = "\0place";

/// It must come after the rules that add and move sorts.
#[derive(Debug)]
pub(super) struct StableSorts;

impl PhysicalOptimizerRule for StableSorts {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let rebuilt = plan.transform_up(|node| match node.downcast_ref::<SortExec>() {
            Some(sort) => Ok(Transformed::yes(stable(sort, options)?)),
            None => Ok(Transformed::no(node)),
        });
        rebuilt.data()
    }

    fn name(&self) -> &str {
        "StableSorts"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn stable(sort: &SortExec, options: &ConfigOptions) -> Result<Plan> {
    let schema = sort.input().schema();
    let column = |at, name: &str| {
        (Arc::new(Column::new(name, at)) as Arc<dyn PhysicalExpr>, name.to_string())
    };
    let columns = schema.fields().iter().enumerate().map(|(at, field)| column(at, field.name()));
    let columns = columns.collect_vec();
    let counter = Counter(Signature::nullary(Volatility::Volatile), AtomicU64::new(0));
    let place = ScalarFunctionExpr::try_new(
        Arc::new(counter.into()),
        vec![],
        &schema,
        options.clone().into(),
    )?;
    let placed = columns.iter().cloned().chain([(Arc::new(place) as _, PLACE.to_string())]);
    let placed = ProjectionExec::try_new(placed, sort.input().clone())?;
    let mut keys = sort.expr().clone();
    keys.push(PhysicalSortExpr::new_default(column(columns.len(), PLACE).0));
    let sorted = SortExec::new(keys, Arc::new(placed)).with_fetch(sort.fetch());
    Ok(Arc::new(ProjectionExec::try_new(columns, Arc::new(sorted))?))
}

/// Numbers the rows that it is called for.
#[derive(Debug)]
struct Counter(Signature, AtomicU64);

impl PartialEq for Counter {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Counter {}

impl Hash for Counter {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl ScalarUDFImpl for Counter {
    fn name(&self) -> &str {
        PLACE
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows as u64;
        let first = self.1.fetch_add(rows, Ordering::Relaxed);
        let places: ArrayRef = Arc::new(UInt64Array::from_iter_values(first..first + rows));
        Ok(places.into())
    }
}
