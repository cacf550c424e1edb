//! `best_subset`: keeps the features that together fit the target best.
//!
//! The rows are summed into a Gram matrix once, and every `k` searches that.

use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Task;
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type,
};
use sheaf_kernels::design::Unfit;
use sheaf_kernels::entries::Keys;
use sheaf_kernels::gram::Gram;
use sheaf_kernels::subset::{Subsets, Unproved};

use super::select_best::keep_chosen;
use crate::linear::gram::SumProducts;
use crate::linear::training::by_gram_or_rows;
use crate::operator::{Batch, Gather, LOADS, Outputs, Rows};
use crate::timeout::{self, Timeout};
use crate::{fail, tally};

pub const STEP: Step = Step::new(
    "best_subset",
    "Replaces the features with one vector, `selected`, of the k whose linear fit has the least squared error, proved optimal.",
    &[
        Param::required("k", Type::Integer(1), "how many to keep; all, if there are fewer"),
        timeout::PARAM,
    ],
    lower,
);

/// A thread holds a square matrix of them for each feature that it has chosen.
const MOST_FEATURES: usize = 1000;

fn lower(cx: &mut Lowering) -> Lowered {
    let target = cx.target_for(Task::Regression, cx.step())?;
    keep_chosen(cx, |cx, features| {
        let inputs: Vec<_> = [features, target.values].into_iter().chain(target.weight).collect();
        let gram = cx.sum(SumProducts, Over::Training, &inputs, &[])?;
        let search = Search { k: cx.arg("k")?, timeout: Timeout::read(cx)? };
        cx.gather(search, Over::Training, &inputs, &[gram])
    })
}

#[derive(Serialize, Deserialize)]
pub struct Search {
    k: usize,
    timeout: Timeout,
}

impl Operator for Search {
    const NAME: &'static str = "best subset";
    const PROPERTIES: Properties = Properties { loops: true, ..LOADS };

    fn label(&self) -> String {
        "search for the best subset".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        let width = shape.width.min(MOST_FEATURES as f64);
        let bytes = 8.0 * width * width * (width.min(self.k as f64) + 4.0);
        Cost { each: 1e-4 + 1e-8 * width.powi(4), bytes, spreads: true, ..Cost::default() }
    }
}

impl Gather for Search {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let (gram, _) = by_gram_or_rows(
            (batch, rows),
            |_| true,
            |gram| Ok(gram.clone()),
            |_, _| Err(Unfit::NoRows),
        )?;
        let width = gram.width() - 1;
        if width > MOST_FEATURES {
            fail!(
                "there are {width} features, and it searches at most {MOST_FEATURES}; \
                 narrow them first, as `select_best` does"
            );
        }
        let (subsets, (space, keys)) = (Subsets::new(&gram)?, keys(&gram));
        batch.each_in_parallel(|variant| {
            let Search { k, timeout } = *variant.op;
            let best = subsets.best(k, timeout.start()).map_err(|Unproved { best, bound }| {
                let best = match best.is_finite() {
                    true => format!("the best so far has {best:.6e}"),
                    false => "none has been reached yet".into(),
                };
                timeout.expired(&format!(
                    "no subset has a mean squared error under {bound:.6e}, and {best}"
                ))
            })?;
            let mut kept: Vec<u32> = best.iter().map(|column| keys[*column as usize]).collect();
            kept.sort_unstable_by_key(|&key| (space.origin(key), key));
            Ok(tally::with_space(space.clone()).numbers("keys", kept).finish())
        })
    }
}

/// The key of each column of the features.
fn keys(gram: &Gram) -> (Keys, Vec<u32>) {
    let features = || gram.widths.iter().zip(&gram.sparse).take(gram.widths.len() - 1);
    let widths = |sparse| features().filter(move |f| *f.1 == sparse).map(|f| *f.0 as u32);
    let space = Keys { dense: widths(false).sum(), sparse: widths(true).collect() };
    let (mut keys, mut next_dense, mut next_sparse) = (Vec::new(), 0.., space.dense..);
    for (&width, &is_sparse) in features() {
        match is_sparse {
            true => keys.extend(next_sparse.clone().step_by(space.sparse.len()).take(width)),
            false => keys.extend(next_dense.by_ref().take(width)),
        }
        next_sparse.start += u32::from(is_sparse);
    }
    (space, keys)
}
