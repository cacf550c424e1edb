//! `ridge`: least squares with a penalty on the squared weights.

use serde::{Deserialize, Serialize};
use sheaf_compiler::{Cost, Operator, Param, Properties, Shape, Step, Type};
use sheaf_kernels::ridge::{from_gram, from_rows, suits_gram};

use crate::linear::functions;
use crate::linear::training::by_gram_or_rows;
use crate::linear::{gram, lower_least_squares};
use crate::model;
use crate::operator::{Batch, Gather, LOADS, Outputs, Rows};

pub const STEP: Step = Step::new(
    "ridge",
    "Linear regression with a penalty on the squared weights.",
    &[
        Param::optional("alpha", Type::NON_NEGATIVE, "1", "the penalty; 0 is plain least squares"),
        model::BY,
    ],
    |cx| lower_least_squares(cx, |cx| Ok(Ridge { alpha: cx.arg("alpha")? })),
);

#[derive(Serialize, Deserialize)]
pub struct Ridge {
    alpha: f64,
}

impl Operator for Ridge {
    const NAME: &'static str = "ridge";
    const PROPERTIES: Properties = LOADS;

    fn label(&self) -> String {
        "solve for the weights".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        gram::solver_cost(shape, 2e-5 + 1e-11 * shape.width.powi(3))
    }
}

impl Gather for Ridge {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let alphas: Vec<_> = batch.variants.iter().map(|variant| variant.op.alpha).collect();
        let (models, compaction) = by_gram_or_rows(
            (batch, rows),
            suits_gram,
            |gram| from_gram(gram, &alphas),
            |design, target| from_rows(design, target, &alphas),
        )?;
        let note = "{} fits of `ridge` did not converge; `scale` the features, or raise `alpha`";
        functions::finish(functions::records(models, &compaction, batch.task, note))
    }
}
