//! `predictions`: each row, with its prediction from the fold that held it out.

use arrow::compute::cast;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Fitted, QueryTable, Role, Split};
use sheaf_compiler::{Lowered, Lowering, Step, unique_name};

use crate::operator::{Batch, Block, Map, Outputs, Query, QueryInput, Result, Sink};
use crate::tables::sort::Sort;
use crate::values;

pub const STEP: Step = Step {
    reads_model: true,
    ..Step::new(
        "predictions",
        "Gives the input rows in their order, with `fold` and the `prediction` of the fold that held each out.",
        &[],
        lower,
    )
};

fn lower(cx: &mut Lowering) -> Lowered {
    let fitted = super::fitted(cx)?;
    let model = cx.frame.model.clone();
    let (Some(split), Some(input)) = (model.split, model.input) else {
        return super::require_held_out(cx);
    };
    if fitted.distances.is_none() {
        super::require_held_out(cx)?;
    }
    let prediction = labelled(cx, &fitted);
    crate::saved::overwritten::undo(cx);
    held_out_rows(cx, split, input.to_vec(), Some(prediction))
}

/// Leaves the model for a table of the held-out rows in their first order: `columns`, then the fold
/// unless it is among them, then `last`.
pub fn held_out_rows(
    cx: &mut Lowering,
    split: Split,
    mut columns: Vec<Column>,
    last: Option<Column>,
) -> Lowered {
    let is_own_fold = |c: &Column| c.role == Some(Role::Fold) && c.name == split.fold.name;
    let adds_fold = split.holds_out && !cx.frame.columns.iter().any(is_own_fold);
    for added in adds_fold.then_some(split.fold).into_iter().chain(last) {
        let name = unique_name(&added.name, |name| columns.iter().any(|c| &*c.name == name));
        columns.push(Column { name: name.into(), ..added });
    }

    let frame = cx.frame.clone();
    let own = [Column::new("position", split.position, DataType::UInt64)];
    let query = cx.query(Reorder, &[QueryTable { frame: &frame, own: &own }], &[]);
    let columns =
        columns.iter().map(|c| Column { role: None, ..cx.carried(query, 0, c) }).collect();
    cx.enter(query, columns);
    cx.frame.model.learned_early = None;
    Ok(())
}

/// The prediction as users see it: a class, a cluster or a value.
pub fn labelled(cx: &mut Lowering, fitted: &Fitted) -> Column {
    let (name, inputs) = ("prediction", [fitted.prediction]);
    match super::predicted_target(cx, fitted) {
        None => cx.map(Label::Cluster, &inputs, &[], (name, DataType::Int64)),
        Some(target) => match target.classes {
            Some(classes) => {
                cx.map(Label::Class, &inputs, &[classes], (name, target.column.data_type))
            }
            None => Column::new(name, fitted.prediction, DataType::Float64),
        },
    }
}

#[derive(Serialize, Deserialize)]
pub enum Label {
    Class,
    Cluster,
}

operator!(Label, "label", "name the predictions");

impl Map for Label {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| match variant.op {
            Label::Class => values::decode(block.array(0), &variant.states[0]),
            Label::Cluster => Ok(cast(block.array(0), &DataType::Int64)?),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Reorder;

operator!(Reorder, "reorder", "rows back in order");

impl Query for Reorder {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        Sort::ascending().query(input, out)
    }
}
