//! `log_loss`: the mean of minus the logarithm of the probability given to a row's own class.

use std::convert::identity;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, NodeId, Over};
use sheaf_kernels::metrics::log_loss;

use super::{Metric, scored};
use crate::load;
use crate::operator::{Batch, Block, Derive, Outputs, Result, State, Sum};

pub const METRIC: Metric = Metric { name: "log_loss", higher_is_better: false, lower };

fn lower(cx: &mut Lowering, fitted: &Fitted) -> Lowered<NodeId> {
    let target = scored::target(cx, fitted, Task::Classification, "log_loss")?;
    let Some(probabilities) = fitted.probabilities else {
        let message =
            format!("`log_loss` needs probabilities, which `{}` does not give", fitted.step);
        return Err(cx.error(message, "use `roc_auc` or `accuracy`, or a model such as `logistic`"));
    };
    let losses = cx.sum(Losses, Over::HeldOut, &[target.values, probabilities], &[])?;
    Ok(cx.derive(MeanLoss, &[losses]))
}

/// Its state is the total loss and the rows.
#[derive(Serialize, Deserialize)]
pub struct Losses;

#[derive(Serialize, Deserialize)]
pub struct MeanLoss;

operator!(Losses, "log losses", "add up the losses");
operator!(MeanLoss, "log loss", "log_loss");

impl Sum for Losses {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let block = scored::predicted(block)?;
        let loss = log_loss(load::indices(block.array(0)), scored::flat(block.array(1)));
        batch.each(|_| Ok(load::float_column(vec![loss, block.rows as f64])))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        scored::add_up(partials)
    }
}

impl Derive for MeanLoss {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let totals = variant.states[0].values::<f64>()?;
            scored::mean(totals[0], totals[1], identity)
        })
    }
}
