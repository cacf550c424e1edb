//! The silhouette of many clusterings of the same rows, from one pass over their distances.

use std::sync::Arc;

use rayon::prelude::*;

use crate::matrix::Matrix;
use crate::pairwise::{Measure, TILE, Targets, add_tile};
use crate::simd::Aligned;
use crate::vectorized;

/// Each clustering's mean silhouette. It has none unless it has from 2 to `rows - 1` clusters.
pub fn silhouettes(matrix: Arc<Matrix>, clusterings: &[&[u32]]) -> Vec<Option<f64>> {
    let rows = matrix.rows();
    let sizes: Vec<_> = clusterings.iter().map(|labels| sizes_of(labels)).collect();
    let targets = Targets::new(matrix.clone(), (0..rows).collect());
    let sum_tile = |first: usize| {
        let (own, mut buffer) = (first..rows.min(first + TILE), Aligned::default());
        let mut tile =
            targets.measure_tile(Measure::SquaredDistance, &matrix.read(own.clone(), &mut buffer));
        vectorized!(tile.as_flattened_mut().iter_mut().for_each(|x| *x = x.sqrt()));
        let sum = |(labels, sizes): (&&[u32], &Vec<f64>)| {
            let totals = totals_by_cluster(&tile, labels, sizes.len());
            let of_row =
                |row: usize| silhouette(labels[row] as usize, sizes, |c| totals[c][row - first]);
            own.clone().map(of_row).sum::<f64>()
        };
        clusterings.iter().zip(&sizes).map(sum).collect::<Vec<_>>()
    };
    let tiles: Vec<_> = (0..rows).into_par_iter().step_by(TILE).map(sum_tile).collect();
    let mean = |(c, sizes): (usize, &Vec<f64>)| {
        let clusters = sizes.iter().filter(|&&size| size > 0.0).count();
        (2..rows)
            .contains(&clusters)
            .then(|| tiles.iter().map(|sums| sums[c]).sum::<f64>() / rows as f64)
    };
    sizes.iter().enumerate().map(mean).collect()
}

fn sizes_of(labels: &[u32]) -> Vec<f64> {
    let mut sizes = vec![0.0; labels.iter().max().map_or(0, |&last| last as usize + 1)];
    labels.iter().for_each(|&label| sizes[label as usize] += 1.0);
    sizes
}

fn totals_by_cluster(tile: &[[f32; TILE]], labels: &[u32], clusters: usize) -> Vec<[f64; TILE]> {
    let mut totals = vec![[0.0; TILE]; clusters];
    vectorized!(for (distances, &label) in tile.iter().zip(labels) {
        add_tile(&mut totals[label as usize], 1.0, distances);
    });
    totals
}

/// One row's silhouette, from its total distance to each cluster. A row that is alone has 0.
fn silhouette(own: usize, sizes: &[f64], total: impl Fn(usize) -> f64) -> f64 {
    let within = total(own) / (sizes[own] - 1.0);
    let others = (0..sizes.len()).filter(|&c| c != own && sizes[c] > 0.0);
    let between = others.map(|c| total(c) / sizes[c]).fold(f64::INFINITY, f64::min);
    let silhouette = (between - within) / between.max(within);
    if silhouette.is_nan() { 0.0 } else { silhouette }
}
