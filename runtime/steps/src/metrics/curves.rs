//! `roc_auc` and `average_precision`, both from one ranking of the held-out rows.
//!
//! With more than two classes and no `positive`, each is the plain mean of every class against
//! the rest.

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Cost, Lowered, Lowering, NodeId, Operator, Over, Shape};
use sheaf_kernels::metrics::Ranking;

use super::{Metric, scored};
use crate::operator::{Batch, Block, Derive, Gather, Outputs, Record, Result, Rows, State};
use crate::{fail, load, values};

pub const ROC_AUC: Metric =
    Metric { name: "roc_auc", higher_is_better: true, lower: |cx, of| lower(cx, of, Area::RocAuc) };
pub const AVERAGE_PRECISION: Metric = Metric {
    name: "average_precision",
    higher_is_better: true,
    lower: |cx, of| lower(cx, of, Area::AveragePrecision),
};

fn lower(cx: &mut Lowering, fitted: &Fitted, area: Area) -> Lowered<NodeId> {
    let target = scored::target(cx, fitted, Task::Classification, &area.label())?;
    let Some(scores) = fitted.probabilities.or(fitted.decisions) else {
        let message =
            format!("`{}` ranks rows, but `{}` gives them no scores", area.label(), fitted.step);
        return Err(cx.error(message, "use `accuracy` or `f1`, or a model such as `logistic`"));
    };
    let (curves, classes) =
        (Curves { positive: target.positive.clone() }, target.classes.as_slice());
    let curves = cx.gather(curves, Over::HeldOut, &[target.values, scores], classes)?;
    Ok(cx.derive(area, &[&[curves], classes].concat()))
}

/// Its state has the `classes` that were ranked, and both `areas` for each.
#[derive(Serialize, Deserialize)]
pub struct Curves {
    positive: Option<String>,
}

impl Operator for Curves {
    const NAME: &'static str = "curves";

    fn label(&self) -> String {
        "rank the held-out rows".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        let (each, bytes) = (1e-8 * shape.rows, 32.0 * shape.rows);
        Cost { each, bytes_each: bytes, per_class: true, ..Cost::default() }
    }
}

impl Gather for Curves {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let blocks: Vec<_> =
            rows.iter().map(|block| scored::predicted(&block?)).collect::<Result<_>>()?;
        if blocks.iter().all(|block| block.rows == 0) {
            fail!("{}", scored::NO_PREDICTIONS);
        }
        batch.each(|variant| variant.op.rank(&blocks, &variant.states[0]))
    }
}

impl Curves {
    fn rank(&self, blocks: &[Block], classes: &State) -> Result<ArrayRef> {
        let ranked = match scored::positive(self.positive.as_deref(), classes)? {
            Some(class) => class..class + 1,
            None => 0..classes.array().len(),
        };
        let mut areas = Vec::new();
        for class in ranked.clone() {
            let mut ranking = Ranking::default();
            for block in blocks.iter().filter(|block| block.rows > 0) {
                let (actual, scores) =
                    (load::indices(block.array(0)), scored::flat(block.array(1)));
                // A lone score speaks for the second class.
                let width = scores.len() / block.rows;
                let (place, sign) =
                    if width > 1 { (class, 1.0) } else { (0, 2.0 * class as f64 - 1.0) };
                for (&own, scores) in actual.iter().zip(scores.chunks_exact(width)) {
                    if scores[place].is_nan() {
                        fail!(
                            "the model scored a row as NaN: its numbers grew too large; try `scale`"
                        );
                    }
                    ranking.push(sign * scores[place], own as usize == class);
                }
            }
            areas.extend(ranking.figures());
        }
        let ranked = ranked.map(|class| class as u32).collect();
        Ok(Record::new().numbers("classes", ranked).numbers("areas", areas).finish())
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Area {
    RocAuc,
    AveragePrecision,
}

impl Operator for Area {
    const NAME: &'static str = "area";

    fn label(&self) -> String {
        match self {
            Area::RocAuc => "roc_auc".into(),
            Area::AveragePrecision => "average_precision".into(),
        }
    }
}

impl Derive for Area {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (curves, area) = (&variant.states[0], *variant.op);
            let (classes, areas) =
                (curves.numbers::<u32>("classes")?, curves.numbers::<f64>("areas")?);
            let mut total = 0.0;
            for (&class, areas) in classes.iter().zip(areas.as_chunks::<2>().0) {
                if areas[area as usize].is_nan() {
                    let names = &values::values(&variant.states[1])[0];
                    let class = array_value_to_string(names, class as usize)?;
                    let how_many = if areas[1].is_nan() { "no" } else { "every" };
                    fail!(
                        "`{}` is undefined in a fold where {how_many} held-out row is of class \
                         `{class}`; use fewer folds, or another metric",
                        area.label()
                    );
                }
                total += areas[area as usize];
            }
            Ok(load::float_column(vec![total / classes.len() as f64]))
        })
    }
}
