//! The training rows' weights, from the target's `weight` and the model's `class_weight`.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Target;
use sheaf_compiler::value::{Value, ValueKind};
use sheaf_compiler::{Lowered, Lowering, NodeId, Over, Param, Type};

use super::class_named;
use crate::metrics::add_up;
use crate::operator::{Batch, Block, Map, Outputs, Result, Runner, State, Sum};
use crate::{load, values};

pub const CLASS_WEIGHT: Param = Param::optional(
    "class_weight",
    Type::Either(&[Type::Choice(&["balanced"]), Type::Value("a list such as [yes: 5, no: 1]")]),
    "null",
    "weighs each class's rows; \"balanced\" gives every class the same total",
);

pub fn operators() -> [Runner; 2] {
    [Runner::map::<ClassWeights>(), Runner::sum::<ClassTotals>()]
}

/// What "balanced" evens out between the classes. scikit-learn's models differ in this.
#[derive(PartialEq)]
pub enum Balance {
    Rows,
    Weights,
}

pub fn weights(cx: &mut Lowering, target: &Target, balance: Balance) -> Lowered<Option<NodeId>> {
    let value: Value = cx.arg("class_weight")?;
    let invalid = |cx: &Lowering| {
        let help = "write \"balanced\", or a weight for each class, such as [yes: 5, no: 1]";
        cx.error_at("class_weight", format!("`{value}` is not a set of class weights"), help)
    };
    let inputs: Vec<NodeId> = [target.values].into_iter().chain(target.weight).collect();
    let (op, state) = match (&value.kind, target.classes) {
        (ValueKind::Null, _) => return Ok(target.weight),
        (_, None) => {
            return Err(cx.error_at("class_weight", "a regression has no classes", "remove this"));
        }
        (ValueKind::List(items), Some(classes)) => {
            let given = items.iter().map(|item| {
                Some((item.name.clone()?, item.value.number().filter(|weight| *weight >= 0.0)?))
            });
            (ClassWeights::Given(given.collect::<Option<_>>().ok_or_else(|| invalid(cx))?), classes)
        }
        _ if value.text() == Some("balanced") => {
            let counted = if balance == Balance::Weights { &inputs } else { &inputs[..1] };
            (ClassWeights::Balanced, cx.sum(ClassTotals, Over::Training, counted, &[])?)
        }
        _ => return Err(invalid(cx)),
    };
    Ok(Some(cx.map(op, &inputs, &[state], ("weight", DataType::Float64)).node))
}

/// Each class's rows, or with a second input their weights.
#[derive(Serialize, Deserialize)]
struct ClassTotals;

operator!(ClassTotals, "class totals", "add up each class");

impl Sum for ClassTotals {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let classes = load::indices(block.array(0));
        let weights = block.inputs.get(1).map(|own| load::floats(&own[0].array));
        let mut totals = vec![0.0; classes.iter().max().map_or(0, |last| *last as usize + 1)];
        for (row, class) in classes.iter().enumerate() {
            totals[*class as usize] += weights.map_or(1.0, |weights| weights[row]);
        }
        batch.each(|_| Ok(load::float_column(totals.clone())))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        add_up(partials)
    }
}

#[derive(Serialize, Deserialize)]
enum ClassWeights {
    Balanced,
    Given(Vec<(String, f64)>),
}

operator!(ClassWeights, "class weights", "weigh the classes");

impl Map for ClassWeights {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| {
            let by_class = variant.op.by_class(&variant.states[0])?;
            let of = |class: &u32| by_class.get(*class as usize).copied().unwrap_or(1.0);
            let mut weights: Vec<f64> = load::indices(block.array(0)).iter().map(of).collect();
            if let Some(own) = block.inputs.get(1) {
                weights.iter_mut().zip(load::floats(&own[0].array)).for_each(|(w, own)| *w *= own);
            }
            Ok(load::float_column(weights))
        })
    }
}

impl ClassWeights {
    fn by_class(&self, state: &State) -> Result<Vec<f64>> {
        let ClassWeights::Given(given) = self else {
            let totals = state.values::<f64>()?;
            let present = totals.iter().filter(|total| **total > 0.0).count();
            let share = totals.iter().sum::<f64>() / present as f64;
            return Ok(totals
                .iter()
                .map(|own| if *own > 0.0 { share / own } else { 1.0 })
                .collect());
        };
        let classes = &values::values(state)[0];
        let mut weights = vec![1.0; classes.len()];
        for (name, weight) in given {
            weights[class_named(classes, name)?] = *weight;
        }
        Ok(weights)
    }
}
