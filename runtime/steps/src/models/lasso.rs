//! `lasso` and `elastic_net`: least squares with a penalty that sets some weights to zero.

use serde::{Deserialize, Serialize};
use sheaf_compiler::{Cost, Lowered, Lowering, Operator, Param, Properties, Shape, Step, Type};
use sheaf_kernels::gram::Gram;
use sheaf_kernels::lasso::{Variant, from_gram, from_rows};

use crate::linear::functions;
use crate::linear::training::by_gram_or_rows;
use crate::linear::{gram, lower_least_squares};
use crate::model;
use crate::operator::{Batch, Gather, LOADS, Outputs, Rows};

const ALPHA: Param = Param::optional("alpha", Type::NON_NEGATIVE, "1", "the penalty");
const MAX_ITER: Param =
    Param::optional("max_iter", Type::Integer(1), "1000", "the most sweeps over all the weights");
const TOL: Param = Param::optional(
    "tol",
    Type::NON_NEGATIVE,
    "1e-4",
    "the duality gap that counts as converged, as a share of the target's variance",
);

pub const LASSO: Step = Step::new(
    "lasso",
    "Linear regression with a penalty on the absolute weights.",
    &[ALPHA, MAX_ITER, TOL, model::BY],
    |cx| lower_least_squares(cx, |cx| ElasticNet::read(cx, 1.0)),
);

pub const ELASTIC_NET: Step = Step::new(
    "elastic_net",
    "Linear regression with penalties on both the absolute and the squared weights.",
    &[
        ALPHA,
        Param::optional(
            "l1_ratio",
            Type::RATIO,
            "0.5",
            "the absolute weights' share of the penalty",
        ),
        MAX_ITER,
        TOL,
        model::BY,
    ],
    |cx| lower_least_squares(cx, |cx| ElasticNet::read(cx, cx.arg("l1_ratio")?)),
);

#[derive(Serialize, Deserialize)]
pub struct ElasticNet {
    alpha: f64,
    l1_ratio: f64,
    max_iter: usize,
    tol: f64,
}

impl ElasticNet {
    fn read(cx: &Lowering, l1_ratio: f64) -> Lowered<Self> {
        Ok(Self {
            alpha: cx.arg("alpha")?,
            l1_ratio,
            max_iter: cx.arg("max_iter")?,
            tol: cx.arg("tol")?,
        })
    }

    fn kernel(&self) -> Variant {
        Variant {
            alpha: self.alpha,
            l1_ratio: self.l1_ratio,
            max_iter: self.max_iter,
            tol: self.tol,
        }
    }
}

impl Operator for ElasticNet {
    const NAME: &'static str = "elastic net";
    const PROPERTIES: Properties = LOADS;

    fn label(&self) -> String {
        "descend to the weights".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        gram::solver_cost(shape, 2e-5 + 2e-8 * shape.width.powi(2))
    }
}

impl Gather for ElasticNet {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let variants: Vec<_> = batch.variants.iter().map(|variant| variant.op.kernel()).collect();
        let (models, compaction) = by_gram_or_rows(
            (batch, rows),
            Gram::is_tall,
            |gram| from_gram(gram, &variants),
            |design, target| from_rows(design, target, &variants),
        )?;
        let note = "{} fits of `lasso` or `elastic_net` did not converge; \
                    raise `max_iter` or `alpha`, or `scale` the features";
        functions::finish(functions::records(models, &compaction, batch.task, note))
    }
}
