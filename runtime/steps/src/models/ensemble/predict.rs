//! Predictions from trees.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_kernels::trees::Cut;

use super::state;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, LOADS, Map, Outputs, Result};

#[derive(Serialize, Deserialize)]
pub enum Walk {
    Value,
    Probabilities,
}

operator!(Walk, "walk trees", "walk the trees", LOADS);

impl Map for Walk {
    /// The rows go once through the largest model of each fit, which serves those cut from it.
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let loaded = Loaded::new(block.list(0), Nulls::AsNan)?;
        let features = loaded.block()?;
        let models = batch.variants.iter().map(|variant| state::model(&variant.states[0]));
        let models: Vec<_> = models.collect::<Result<_>>()?;
        let mut sums = vec![Vec::new(); models.len()];
        for mut waiting in
            (0..models.len()).into_group_map_by(|&at| state::kin(&models[at].0)).into_values()
        {
            waiting.sort_by_key(|&at| Reverse((models[at].1.depth, models[at].1.rounds)));
            while let Some((host, largest)) = waiting.first().map(|&at| &models[at]) {
                let fits = |at: &mut usize| models[*at].1.rounds <= largest.rounds;
                let served: Vec<usize> = waiting.extract_if(.., fits).collect();
                let cuts: Vec<Cut> = served.iter().map(|&at| models[at].1).collect();
                let widths = host.widths.iter().map(|width| *width as usize);
                load::check_widths(&features, block.list(0), widths)?;
                for (at, predicted) in served.into_iter().zip(host.predict(&features, &cuts)) {
                    sums[at] = predicted;
                }
            }
        }
        let columns = batch.variants.iter().zip(sums).map(|(variant, sums)| match variant.op {
            Walk::Value => Ok(load::float_column(sums)),
            Walk::Probabilities => load::dense_column(sums, block.rows),
        });
        Ok(columns.collect())
    }
}

/// The class with the greatest probability; of equals, the first. A `by:` group with no model has none.
#[derive(Serialize, Deserialize)]
pub struct Likeliest;

operator!(Likeliest, "likeliest class", "pick the likeliest class");

impl Map for Likeliest {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let vectors = block.array(0).as_list::<i32>();
        let chances = load::floats(vectors.values());
        let likeliest = |ends: &[i32]| {
            let row = &chances[ends[0] as usize..ends[1] as usize];
            row.iter().position_min_by(|a, b| b.total_cmp(a)).unwrap_or(0) as u32
        };
        let classes = vectors.offsets().windows(2).map(likeliest).collect();
        let classes: ArrayRef = Arc::new(UInt32Array::new(classes, vectors.nulls().cloned()));
        batch.each(|_| Ok(classes.clone()))
    }
}
