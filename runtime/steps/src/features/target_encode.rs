//! `target_encode`: replaces each category by its mean target.
//!
//! A model must not meet its own targets in its features. So the training rows are dealt to inner
//! folds, and each gets the means of the other folds. Any other row gets those of all training rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt8Array};
use arrow::datatypes::{DataType, UInt8Type, UInt32Type, UInt64Type};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::plan::Over;
use sheaf_compiler::value::Value;
use sheaf_compiler::{Cost, Operator, Param, Shape, Step, Type, types};
use sheaf_kernels::features::categories::{deal, target_means};

use super::categories::{self, picked_categories};
use super::{encoded, recode_each};
use crate::fail;
use crate::load::{self, dense_column, float_column};
use crate::operator::{
    Batch, Block, Gather, Map, Outputs, Record, Result, Rows, Runner, State, Task,
};
use crate::values::numbered;

pub const STEP: Step = Step::new(
    "target_encode",
    "Replaces each category by its mean target, or by each class's share. It cross-fits.",
    &[
        Param::optional("cols", Type::Columns, "categorical()", "text, numbers, booleans or dates"),
        Param::optional(
            "smooth",
            Type::Either(&[Type::Choice(&["auto"]), Type::NON_NEGATIVE]),
            "\"auto\"",
            "how many rows the overall mean weighs in each category's; \"auto\" goes by the variances",
        ),
        Param::optional("cv", Type::Integer(2), "5", "the inner folds of the training rows"),
    ],
    lower,
);

pub fn operators() -> [Runner; 4] {
    [
        Runner::gather::<Deal>(),
        Runner::map::<InnerFold>(),
        Runner::gather::<Means>(),
        Runner::map::<Encode>(),
    ]
}

/// The inner fold of a row that is not trained on.
const OUTSIDE: u8 = u8::MAX;

fn lower(cx: &mut Lowering) -> Lowered {
    let (columns, target) = (picked_categories(cx)?, cx.target()?);
    cx.require_split()?;
    let Some(position) = cx.frame.model.split.as_ref().map(|split| split.position) else {
        return Ok(());
    };
    let Ok(folds) = u8::try_from(cx.arg::<usize>("cv")?) else {
        return Err(cx.error_at("cv", "these are too many inner folds", "the most is 255"));
    };
    let deal = Deal { folds, seed: cx.seed() };
    let dealt = cx.gather(deal, Over::Training, &[position, target.values], &[])?;
    let inner = cx.map(InnerFold, &[position], &[dealt], ("inner fold", DataType::UInt8)).node;
    // How many classes there are is only known at run time, unless the target is true or false.
    let is_vector = target.classes.is_some() && target.column.data_type != DataType::Boolean;
    recode_each(cx, &columns, |cx, column| {
        let (dictionary, ids) = numbered(cx, column)?;
        let states: Vec<_> = [dictionary].into_iter().chain(target.classes).collect();
        let means = Means { folds, smooth: cx.arg::<Value>("smooth")?.number() };
        let means = cx.gather(means, Over::Training, &[ids, inner, target.values], &states)?;
        let data_type = if is_vector { types::dense_vector() } else { DataType::Float64 };
        Ok(encoded(cx.map(
            Encode { is_vector },
            &[ids, inner],
            &[means],
            (&column.name, data_type),
        )))
    })
}

/// Its state has the `positions` of the training rows and their inner `folds`, stratified by class.
#[derive(Serialize, Deserialize)]
pub struct Deal {
    folds: u8,
    seed: u64,
}

#[derive(Serialize, Deserialize)]
pub struct InnerFold;

operator!(Deal, "deal inner folds", "deal the inner folds");
operator!(InnerFold, "inner fold", "each row's inner fold");

impl Gather for Deal {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let block = rows.concatenated()?;
        let strata = match block.array(1).as_primitive_opt::<UInt32Type>() {
            Some(classes) => classes.values().to_vec(),
            None => vec![0; block.rows],
        };
        batch.each(|variant| {
            let Deal { folds, seed } = *variant.op;
            if block.rows < folds.into() {
                fail!("{} training rows are too few for {folds} inner folds", block.rows);
            }
            let folds = deal(&strata, folds, batch.task.random(seed));
            Ok(Record::new()
                .field("positions", block.array(0).clone())
                .numbers("folds", folds)
                .finish())
        })
    }
}

impl Map for InnerFold {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let positions = block.array(0).as_primitive::<UInt64Type>();
        batch.each(|variant| {
            let dealt = variant.states[0].prepared(|state| {
                let pairs =
                    state.numbers::<u64>("positions")?.iter().zip(state.numbers::<u8>("folds")?);
                Ok(pairs.map(|(position, fold)| (*position, *fold)).collect::<HashMap<u64, u8>>())
            })?;
            let fold = |position: Option<u64>| position.and_then(|at| dealt.get(&at).copied());
            let folds = positions.iter().map(|position| fold(position).unwrap_or(OUTSIDE));
            Ok(Arc::new(UInt8Array::from_iter_values(folds)))
        })
    }
}

/// Its state has the `means`, in this `shape`: by inner fold and lastly for all rows, by output, and by entry
/// of the dictionary and lastly for an unseen category. Two classes have one output, for
/// the second class, and more have one each.
#[derive(Serialize, Deserialize)]
pub struct Means {
    folds: u8,
    smooth: Option<f64>,
}

impl Operator for Means {
    const NAME: &'static str = "target means";

    fn label(&self) -> String {
        "mean target of each category".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        let each = 5e-9 * shape.rows * f64::from(self.folds);
        Cost { each, bytes: 32.0 * shape.rows, ..Cost::default() }
    }
}

impl Gather for Means {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let block = rows.concatenated()?;
        batch.each(|variant| variant.op.fit(&block, variant.states, batch.task))
    }
}

impl Means {
    fn fit(&self, block: &Block, states: &[State], task: &Task) -> Result<ArrayRef> {
        let entries = categories::values(&states[0]).len();
        let classes = states.get(1).map(categories::values);
        let outputs = match classes.map(|classes| classes.len() as u32) {
            Some(count @ 3..) => 0..count,
            _ => 1..2,
        };
        let (ids, inner) =
            (categories::ids(block.array(0)), block.array(1).as_primitive::<UInt8Type>());
        let size = (entries + 1) * outputs.len();
        if 8 * size * (usize::from(self.folds) + 1) > task.memory {
            fail!("{entries} categories and {} classes do not fit in memory", outputs.len());
        }
        let mut means = vec![0.0; size * (usize::from(self.folds) + 1)];
        for (output, class) in outputs.clone().enumerate() {
            let targets: Vec<f64> = match block.array(2).as_primitive_opt::<UInt32Type>() {
                Some(classes) => {
                    classes.values().iter().map(|&own| f64::from(own == class)).collect()
                }
                None => load::floats(block.array(2)).to_vec(),
            };
            for (left_out, table) in (0..=self.folds).zip(means.chunks_exact_mut(size)) {
                let rows = (0..block.rows).filter(|&row| inner.value(row) != left_out);
                let fitted =
                    target_means(rows.map(|row| (ids[row], targets[row])), entries, self.smooth);
                table[output * fitted.len()..][..fitted.len()].copy_from_slice(&fitted);
            }
        }
        let shape = vec![u64::from(self.folds) + 1, outputs.len() as u64, entries as u64 + 1];
        Ok(Record::new().numbers("shape", shape).numbers("means", means).finish())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Encode {
    is_vector: bool,
}

operator!(Encode, "target encode", "look up each category's mean");

impl Map for Encode {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let (ids, inner) =
            (categories::ids(block.array(0)), block.array(1).as_primitive::<UInt8Type>());
        batch.each(|variant| {
            let means = variant.states[0].numbers::<f64>("means")?;
            let &[tables @ (1..), outputs, entries @ (1..)] =
                variant.states[0].numbers::<u64>("shape")?
            else {
                fail!("the table of means has no shape");
            };
            let mut found = Vec::with_capacity(block.rows * outputs as usize);
            for (&id, &fold) in ids.iter().zip(inner.values()) {
                let (table, entry) =
                    (u64::from(fold).min(tables - 1), u64::from(id).min(entries - 1));
                let at = |output| ((table * outputs + output) * entries + entry) as usize;
                found.extend((0..outputs).map(|output| means[at(output)]));
            }
            if variant.op.is_vector {
                dense_column(found, block.rows)
            } else {
                Ok(float_column(found))
            }
        })
    }
}
