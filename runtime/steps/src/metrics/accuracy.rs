//! `accuracy`: the share of held-out rows whose class is predicted.

use arrow::array::{Array, ArrayRef};
use arrow::compute::kernels::cmp::eq;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, NodeId, Over};

use super::{Metric, scored};
use crate::load;
use crate::operator::{Batch, Block, Outputs, Result, State, Sum};

pub const METRIC: Metric = Metric { name: "accuracy", higher_is_better: true, lower };

fn lower(cx: &mut Lowering, fitted: &Fitted) -> Lowered<NodeId> {
    let target = scored::target(cx, fitted, Task::Classification, "accuracy")?;
    cx.sum(Hits, Over::HeldOut, &[target.values, fitted.prediction], &[])
}

/// Its state is the accuracy, the hits and the rows.
#[derive(Serialize, Deserialize)]
pub struct Hits;

operator!(Hits, "accuracy", "accuracy");

fn state(hits: f64, rows: f64) -> ArrayRef {
    load::float_column(vec![hits / rows, hits, rows])
}

impl Sum for Hits {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let hits = eq(block.array(0), block.array(1))?;
        batch.each(|_| Ok(state(hits.true_count() as f64, (hits.len() - hits.null_count()) as f64)))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let total =
            |at: usize| partials.iter().map(|p| Ok(p.values::<f64>()?[at])).sum::<Result<f64>>();
        Ok(state(total(1)?, total(2)?))
    }
}
