//! `boost`: gradient-boosted trees.
//!
//! Only the number of rounds nests. A tree's depth or leaves change the gradients that every later
//! tree learns from.

use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
};
use sheaf_kernels::trees::{Bins, Cut, boost};

use super::ensemble::{self, Group};
use crate::operator::{Batch, Error, Gather, Outputs, Rows};
use crate::{model, values};

pub const STEP: Step = Step::new(
    "boost",
    "Gradient-boosted trees, for classes or numbers. It takes nulls and text categories as they are.",
    &[
        Param::optional("n_estimators", Type::Integer(1), "100", "the number of rounds"),
        Param::optional("learning_rate", Type::POSITIVE, "0.1", "scales what each tree adds"),
        Param::optional("num_leaves", Type::Integer(2), "31", "the most leaves in a tree"),
        Param::optional(
            "max_depth",
            Type::Integer(-1),
            "null",
            "the most splits from the root to a leaf; null, 0 or -1 sets no limit",
        ),
        Param::optional(
            "min_child_samples",
            Type::Integer(0),
            "20",
            "the fewest rows in a leaf, as judged by their share of the hessian",
        ),
        Param::optional("reg_lambda", Type::NON_NEGATIVE, "0", "the L2 penalty on leaves' values"),
        Param::optional("subsample", Type::SHARE, "1", "the share of rows that each round draws"),
        Param::optional(
            "colsample_bytree",
            Type::SHARE,
            "1",
            "the share of features that each tree draws",
        ),
        model::CLASS_WEIGHT,
        model::BY,
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target()?;
    let features = model::begin_reading(cx, |t| types::is_feature(t) || types::is_text(t))?;
    let mut columns = features.columns.to_vec();
    let categorical = columns.iter().positions(|c| types::is_text(&c.data_type)).collect_vec();
    for &at in &categorical {
        let text = [columns[at].node];
        let known = cx.sum(values::Distinct, Over::Training, &text, &[])?;
        columns[at] = cx.map(values::Index, &text, &[known], (&columns[at].name, DataType::UInt32));
    }
    let columns = cx.list(&columns);
    ensemble::lower(cx, &target, &features, columns, |cx| {
        let depth: Option<i64> = cx.arg("max_depth")?;
        Ok(Boost {
            rounds: cx.arg("n_estimators")?,
            learning_rate: cx.arg("learning_rate")?,
            leaves: cx.arg("num_leaves")?,
            depth: depth.filter(|depth| *depth > 0).map(|depth| depth as usize),
            least_rows: cx.arg("min_child_samples")?,
            lambda: cx.arg("reg_lambda")?,
            row_share: cx.arg("subsample")?,
            column_share: cx.arg("colsample_bytree")?,
            categorical,
            seed: cx.seed(),
        })
    })
}

#[derive(Serialize, Deserialize)]
pub struct Boost {
    rounds: usize,
    learning_rate: f64,
    leaves: usize,
    depth: Option<usize>,
    least_rows: usize,
    lambda: f64,
    row_share: f64,
    column_share: f64,
    /// The places of the columns that hold category codes.
    categorical: Vec<usize>,
    seed: u64,
}

impl Operator for Boost {
    const NAME: &'static str = "boost trees";
    const PROPERTIES: Properties = ensemble::properties(&["rounds"]);

    fn label(&self) -> String {
        "bin, and boost trees".into()
    }

    fn cost(&self, Shape { rows, width, .. }: Shape) -> Cost {
        let most = self.depth.map_or(f64::MAX, |depth| (depth as f64).exp2());
        let leaves = (self.leaves as f64).min(most).min(rows / self.least_rows as f64).max(1.0);
        let cells = width * (rows / 3.0).min(255.0);
        let sums = rows * self.row_share * width * (0.25e-9 + 0.05e-9 * leaves.log2());
        let rounds = self.rounds as f64;
        Cost {
            shared: 5e-9 * rows * width,
            each: rounds * (2.5e-9 * rows + sums + 2e-9 * leaves * cells),
            bytes: rows * (11.0 * width + 50.0) + 8.0 * leaves * cells,
            bytes_each: 4.0 * rows + rounds * leaves * 70.0,
            per_class: true,
            ..Cost::default()
        }
    }
}

impl Gather for Boost {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let first = &batch.variants[0];
        let group =
            Group::load(rows, first.states, |all| Bins::coarse(all, &first.op.categorical))?;
        let fits = batch.families().flat_map(|family| {
            let cuts = family.iter().map(|variant| Cut { rounds: variant.op.rounds, ..Cut::WHOLE });
            let (op, cuts) = (family[0].op, cuts.collect_vec());
            let settings = boost::Settings {
                rounds: cuts.iter().fold(0, |most, cut| cut.rounds.max(most)),
                learning_rate: op.learning_rate,
                leaves: op.leaves,
                depth: op.depth.unwrap_or(usize::MAX),
                least_rows: op.least_rows,
                lambda: op.lambda,
                row_share: op.row_share,
                column_share: op.column_share,
            };
            let model = boost::fit(group.training(), &settings, &batch.task.random(op.seed));
            let sound = model.rounds();
            let states = ensemble::states(model, &cuts).into_iter().zip(cuts);
            states.map(move |(state, cut)| match cut.rounds <= sound {
                true => state,
                false => Err(Error::new("the fit diverged; lower `learning_rate`")),
            })
        });
        Ok(fits.collect())
    }
}
