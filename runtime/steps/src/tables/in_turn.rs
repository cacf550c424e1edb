//! `union all`, one side after the other. DataFusion makes a partition of each side, and mixes their
//! rows as they happen to come.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

type Plan = Arc<dyn ExecutionPlan>;

/// Leaves every operator with one partition to read. It must come before the other rules.
#[derive(Debug)]
pub(super) struct OnePartition;

impl PhysicalOptimizerRule for OnePartition {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rebuilt = plan.transform_up(|node| match partitions(&node) {
            ..=1 => Ok(Transformed::no(node)),
            _ => Ok(Transformed::yes(InTurn::over(node))),
        });
        rebuilt.data()
    }

    fn name(&self) -> &str {
        "OnePartition"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn partitions(plan: &Plan) -> usize {
    plan.properties().partitioning.partition_count()
}

#[derive(Debug)]
struct InTurn {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl InTurn {
    fn over(input: Plan) -> Plan {
        let properties = CoalescePartitionsExec::new(input.clone()).properties().clone();
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for InTurn {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for InTurn {
    fn name(&self) -> &str {
        "InTurnExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children[0].clone()))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.input.clone();
        let sides = stream::iter(0..partitions(&input));
        let batches = sides.map(move |side| input.execute(side, context.clone())).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
