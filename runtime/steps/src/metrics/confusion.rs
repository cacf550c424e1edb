//! The metrics that follow from counting each class's rows, predictions and hits:
//! `balanced_accuracy`, `precision`, `recall`, `f1` and `f1_macro`.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Fitted, Task};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over};
use sheaf_kernels::metrics::confusion;

use super::{Metric, scored};
use crate::operator::{self, Batch, Block, Derive, Outputs, Result, State, Sum};
use crate::{fail, load};

macro_rules! metrics {
    ($($constant:ident: $kind:ident),*) => {$(
        pub const $constant: Metric = Metric {
            name: Kind::$kind.name(),
            higher_is_better: true,
            lower: |cx, fitted| lower(cx, fitted, Kind::$kind),
        };
    )*};
}
metrics!(BALANCED_ACCURACY: BalancedAccuracy, F1_MACRO: F1Macro);
metrics!(PRECISION: Precision, RECALL: Recall, F1: F1);

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Kind {
    BalancedAccuracy,
    F1Macro,
    Precision,
    Recall,
    F1,
}

impl Kind {
    const fn name(self) -> &'static str {
        match self {
            Kind::BalancedAccuracy => "balanced_accuracy",
            Kind::F1Macro => "f1_macro",
            Kind::Precision => "precision",
            Kind::Recall => "recall",
            Kind::F1 => "f1",
        }
    }

    /// One class's figure, which is NaN where it would divide by no rows.
    fn of_class(self, &[actual, predicted, hits]: &[f64; 3]) -> f64 {
        match self {
            Kind::BalancedAccuracy | Kind::Recall => hits / actual,
            Kind::Precision => hits / predicted,
            Kind::F1Macro | Kind::F1 => 2.0 * hits / (actual + predicted),
        }
    }
}

fn lower(cx: &mut Lowering, fitted: &Fitted, kind: Kind) -> Lowered<NodeId> {
    let target = scored::target(cx, fitted, Task::Classification, kind.name())?;
    let classes = target.classes.as_slice();
    let counts = cx.sum(Counts, Over::HeldOut, &[target.values, fitted.prediction], classes)?;
    Ok(cx
        .derive(Figure { kind, positive: target.positive.clone() }, &[&[counts], classes].concat()))
}

/// Its state has three counts for each class: its rows, its predictions and its hits.
#[derive(Serialize, Deserialize)]
pub struct Counts;

operator!(Counts, "class counts", "count each class's hits");

impl Sum for Counts {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let block = scored::predicted(block)?;
        let (actual, predicted) = (load::indices(block.array(0)), load::indices(block.array(1)));
        batch.each(|variant| {
            let counts = confusion(actual, predicted, variant.states[0].array().len());
            Ok(load::float_column(
                counts.as_flattened().iter().map(|&count| count as f64).collect(),
            ))
        })
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        scored::add_up(partials)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Figure {
    kind: Kind,
    positive: Option<String>,
}

impl Operator for Figure {
    const NAME: &'static str = "class metric";

    fn label(&self) -> String {
        self.kind.name().into()
    }
}

impl Derive for Figure {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let figure = variant.op.of(&variant.states[0], &variant.states[1], batch.task)?;
            Ok(load::float_column(vec![figure]))
        })
    }
}

impl Figure {
    fn of(&self, counts: &State, classes: &State, task: &operator::Task) -> Result<f64> {
        let (counts, name) = (counts.values::<f64>()?.as_chunks::<3>().0, self.kind.name());
        if counts.iter().all(|[actual, ..]| *actual == 0.0) {
            fail!("{}", scored::NO_PREDICTIONS);
        }
        if let Kind::BalancedAccuracy | Kind::F1Macro = self.kind {
            // A class that the fold gives no figure for is left out of the mean.
            let figures =
                counts.iter().map(|class| self.kind.of_class(class)).filter(|x| !x.is_nan());
            return Ok(figures.clone().sum::<f64>() / figures.count() as f64);
        }
        let Some(positive) = scored::positive(self.positive.as_deref(), classes)? else {
            fail!(
                "`{name}` is about one class, but the target has {}; name one with \
                 `target(.., positive: ..)`, or use `f1_macro` or `balanced_accuracy`",
                counts.len()
            );
        };
        let figure = self.kind.of_class(&counts[positive]);
        if figure.is_nan() {
            let none = if let Kind::Precision = self.kind { "was predicted as" } else { "is of" };
            task.note(
                format!(
                    "`{name}` counts as 0 in {{}} folds where no row {none} the positive class"
                ),
                1,
            );
            return Ok(0.0);
        }
        Ok(figure)
    }
}
