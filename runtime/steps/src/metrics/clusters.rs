//! The metrics of a clustering: `inertia` and `silhouette`. With a split they judge the held-out rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Fitted;
use sheaf_compiler::{Cost, Lowered, Lowering, NodeId, Operator, Over, Properties, Shape};
use sheaf_kernels::silhouette::silhouettes;

use super::{Metric, scored};
use crate::load;
use crate::models::matrices::Loader;
use crate::operator::{
    Batch, Block, Error, Gather, LOADS, Outputs, Result, Rows, State, Sum, Variant,
};

pub const INERTIA: Metric = Metric { name: "inertia", higher_is_better: false, lower: inertia };
pub const SILHOUETTE: Metric =
    Metric { name: "silhouette", higher_is_better: true, lower: silhouette };

fn distances(cx: &Lowering, fitted: &Fitted, metric: &str) -> Lowered<NodeId> {
    fitted.distances.ok_or_else(|| {
        let message = format!("`{metric}` judges clusters, and `{}` makes none", fitted.step);
        cx.error_at("metric", message, "it follows `kmeans`")
    })
}

fn inertia(cx: &mut Lowering, fitted: &Fitted) -> Lowered<NodeId> {
    let weight = cx.frame.model.target.as_ref().and_then(|target| target.weight);
    let inputs: Vec<_> = [distances(cx, fitted, "inertia")?].into_iter().chain(weight).collect();
    cx.sum(Inertia, Over::HeldOut, &inputs, &[])
}

fn silhouette(cx: &mut Lowering, fitted: &Fitted) -> Lowered<NodeId> {
    distances(cx, fitted, "silhouette")?;
    if cx.is_by_key(fitted.prediction) {
        let message = "`silhouette` judges one clustering, and `by:` makes one for each group";
        return Err(cx.error_at("metric", message, "use `inertia`, or `filter` to one group"));
    }
    cx.gather(Silhouette, Over::HeldOut, &[fitted.features, fitted.prediction], &[])
}

/// The sum of the rows' squared distances to their centres, times their weights.
#[derive(Serialize, Deserialize)]
pub struct Inertia;

operator!(Inertia, "inertia", "inertia");

impl Sum for Inertia {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let weights = block.inputs.get(1).map(|weights| load::floats(&weights[0].array));
        let term = |(row, distance): (usize, Option<f64>)| {
            distance.unwrap_or(0.0) * weights.map_or(1.0, |weights| weights[row])
        };
        let total = block.array(0).as_primitive::<Float64Type>().iter().enumerate().map(term).sum();
        batch.each(|_| Ok(load::float_column(vec![total])))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        scored::add_up(partials)
    }
}

/// Variants that cluster the same features share one pass over all pairs of rows.
#[derive(Serialize, Deserialize)]
pub struct Silhouette;

impl Operator for Silhouette {
    const NAME: &'static str = "silhouette";
    const PROPERTIES: Properties = Properties { mixes_inputs: true, ..LOADS };

    fn label(&self) -> String {
        "silhouette".into()
    }

    fn cost(&self, Shape { rows, width, .. }: Shape) -> Cost {
        Cost {
            shared: rows * rows * (7e-10 + width * 9e-12),
            each: rows * rows * 7e-11,
            bytes: rows * (8.0 * width + 1024.0),
            bytes_each: 4.0 * rows,
            per_class: false,
            spreads: true,
        }
    }
}

impl Gather for Silhouette {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let alike = |a: &Variant<Self>, b: &Variant<Self>| a.inputs[0] == b.inputs[0];
        batch.by_groups(alike, |group| {
            let (mut loader, mut clusterings) =
                (Loader::new(rows.at_most(), true), vec![Vec::new(); group.len()]);
            rows.for_each(|block| {
                for (labels, variant) in clusterings.iter_mut().zip(group) {
                    labels.extend_from_slice(load::indices(block.array(variant.inputs[1])));
                }
                loader.push(block.list(group[0].inputs[0]))
            })?;
            let clusterings: Vec<_> = clusterings.iter().map(Vec::as_slice).collect();
            let state = |score: Option<f64>| match score {
                Some(score) => Ok(load::float_column(vec![score])),
                None => Err(Error::new(
                    "a silhouette needs at least two clusters, and more rows than clusters",
                )),
            };
            Ok(silhouettes(Arc::new(loader.finish()?.1), &clusterings)
                .into_iter()
                .map(state)
                .collect())
        })
    }
}
