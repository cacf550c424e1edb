//! `threshold`: moves a two-class model's cut. It reads the model's probabilities, so sweeping it
//! refits nothing.

use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use arrow::datatypes::{DataType, Float64Type};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, Param, Properties, Step, Type};

use crate::operator::{Batch, Block, Map, Outputs};
use crate::{fail, metrics};

pub const STEP: Step = Step::new(
    "threshold",
    "After a model of two classes: predicts the positive class where its probability is at least this.",
    &[Param::required("cut", Type::RATIO, "the least probability that counts as positive")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let (fitted, target) = (super::fitted(cx)?, cx.target_for(Task::Classification, "threshold")?);
    let Some(probabilities) = fitted.probabilities else {
        let message = format!("`{}` gives no probabilities to cut", fitted.step);
        return Err(cx.error(message, "use a model that does, such as `logistic` or `boost`"));
    };
    let op = Cut { cut: cx.arg("cut")?, positive: target.positive };
    let prediction =
        cx.map(op, &[probabilities], target.classes.as_slice(), ("prediction", DataType::UInt32));
    cx.frame.model.fitted = Some(Fitted { prediction: prediction.node, ..fitted });
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Cut {
    cut: f64,
    positive: Option<String>,
}

operator!(Cut, "threshold", "cut the probabilities", Properties::FUSES);

impl Map for Cut {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let classes = &variant.states[0];
            let positive = match metrics::positive(variant.op.positive.as_deref(), classes)? {
                Some(positive) if classes.array().len() == 2 => positive,
                _ => fail!("it needs two classes, but the target has {}", classes.array().len()),
            };
            let probabilities = super::entries(block.array(0), positive)?;
            let class = |p: f64| (if p >= variant.op.cut { positive } else { 1 - positive }) as u32;
            let classes: UInt32Array = probabilities.as_primitive::<Float64Type>().unary(class);
            Ok(Arc::new(classes))
        })
    }
}
