use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use sheaf_kernels::kmeans::{Centres, Init, PerRow, Rows, Source, Tape, Variant, fit, nearest};
use sheaf_kernels::matrix::Matrix;
use sheaf_kernels::random::Random;
use sheaf_kernels::silhouette::silhouettes;

use crate::table::{Table, WIDTHS, squared_distance, with_threads};

struct Parts(Vec<Matrix>);

impl Source for Parts {
    type Error = Infallible;

    fn pass(
        &self,
        wanted: &dyn Fn(Range<usize>) -> bool,
        visit: &mut dyn FnMut(&Matrix, usize),
    ) -> Result<(), Infallible> {
        let mut first = 0;
        for part in &self.0 {
            if wanted(first..first + part.rows()) {
                visit(part, first);
            }
            first += part.rows();
        }
        Ok(())
    }

    fn tape(&self, _: usize) -> Option<Box<dyn Tape>> {
        None
    }
}

fn centres(parts: Vec<Matrix>, weights: Option<&[f64]>, variants: &[Variant]) -> Vec<Vec<f32>> {
    let (count, parts) = (parts.iter().map(Matrix::rows).sum(), Parts(parts));
    let weights = weights.map(|given| {
        let mut weights = PerRow::new(&parts, count, 1, 0.0);
        weights.edit(0..count).copy_from_slice(given);
        weights
    });
    let firsts: Vec<usize> = (0..count).collect();
    let rows = Rows::new(&parts, count, &firsts, weights.as_ref()).unwrap();
    fit(&rows, variants, &Random::new(1)).unwrap()
}

fn variant(clusters: usize, init: Init) -> Variant {
    Variant { clusters, init, starts: 3, max_rounds: 12, tolerance: 0.0 }
}

/// Each row's cluster, and the inertia.
fn cluster(table: &Table, weights: Option<&[f64]>, variant: Variant) -> (Vec<u32>, f64) {
    let matrix = table.centred().1;
    let numbers = centres(vec![matrix.clone()], weights, &[variant]).remove(0);
    let found = nearest(&matrix, &[&Centres::new(numbers, variant.clusters, matrix.dense_width())])
        .remove(0);
    (
        found.iter().map(|n| n.centre).collect(),
        found.iter().map(|n| f64::from(n.squared_distance)).sum(),
    )
}

fn plain_lloyd(rows: &[Vec<f64>], weights: &[f64], clusters: usize) -> (Vec<u32>, f64) {
    let mut centres = rows[..clusters].to_vec();
    let mut labels = Vec::new();
    for round in 0..=12 {
        for (c, centre) in centres.iter_mut().enumerate().filter(|_| round > 0) {
            let own = || (0..rows.len()).filter(|&row| labels[row] == c as u32);
            for (j, x) in centre.iter_mut().enumerate() {
                *x = own().map(|row| weights[row] * rows[row][j]).sum::<f64>()
                    / own().map(|row| weights[row]).sum::<f64>();
            }
        }
        let nearest = |row: &Vec<f64>| {
            (0..clusters).min_by_key(|&c| squared_distance(row, &centres[c]).to_bits()).unwrap()
                as u32
        };
        labels = rows.iter().map(nearest).collect();
    }
    let inertia =
        rows.iter().zip(&labels).map(|(row, &c)| squared_distance(row, &centres[c as usize])).sum();
    (labels, inertia)
}

#[test]
fn it_follows_plain_lloyd() {
    let weights: Vec<f64> = (0..400).map(|row| f64::from(1 + row % 4)).collect();
    for (dense, sparse) in WIDTHS.into_iter().chain([(131, 0)]) {
        let table = Table::random(5, 400, dense, sparse, 9);
        for clusters in [1, 5, 37] {
            let (labels, inertia) = cluster(&table, Some(&weights), variant(clusters, Init::First));
            let expected = plain_lloyd(&table.full, &weights, clusters);
            assert_eq!(labels, expected.0, "{dense} {sparse} {clusters}");
            assert!((inertia / expected.1 - 1.0).abs() < 1e-5);
        }
    }
}

#[test]
fn centres_do_not_depend_on_the_batch_the_parts_or_the_threads() {
    for (dense, sparse) in WIDTHS.into_iter().chain([(131, 0)]) {
        let table = Table::random(6, 1100, dense, sparse, 9);
        let (layout, whole) = table.centred();
        let part =
            |rows: &[Vec<f64>]| Matrix::load(&layout, &Table::new(rows.to_vec(), dense).block());
        let inits = [Init::PlusPlus, Init::Random, Init::First];
        let variants: Vec<_> =
            inits.iter().flat_map(|&init| [3, 9, 18].map(|k| variant(k, init))).collect();
        let all = with_threads(3, || {
            centres(table.full.chunks(301).map(part).collect(), None, &variants)
        });
        for (variant, together) in variants.iter().zip(all) {
            assert_eq!(
                with_threads(1, || centres(vec![whole.clone()], None, &[*variant])),
                [together]
            );
        }
    }
}

#[test]
fn close_clusters_far_from_the_middle_are_told_apart() {
    let rows = (0..90).map(|i| vec![[0.0, 1e5, 1e5 + 2.0][i % 3] + (i % 2) as f64 / 4.0]);
    let table =
        Table::new(rows.chain([vec![0.0], vec![0.25]].into_iter().cycle().take(100)).collect(), 1);
    for init in [Init::First, Init::PlusPlus] {
        assert!((cluster(&table, None, variant(3, init)).1 - 190.0 / 64.0).abs() < 1e-6);
    }
}

#[test]
fn an_empty_cluster_takes_the_farthest_row() {
    let table = Table::new([0.0, 0.0, 1.0, 10.0].map(|x| vec![x]).to_vec(), 1);
    assert_eq!(cluster(&table, None, variant(2, Init::First)).0, [0, 0, 0, 1]);
    let same = Table::new(vec![vec![3.0]; 5], 1);
    assert_eq!(cluster(&same, None, variant(3, Init::PlusPlus)), (vec![0; 5], 0.0));
}

#[test]
fn the_silhouette_follows_its_definition() {
    for (dense, sparse) in WIDTHS {
        let table = Table::random(7, 300, dense, sparse, 3);
        // Cluster 3 is empty, and row 0 is alone in cluster 4.
        let labels: Vec<u32> = (0..300).map(|row| if row == 0 { 4 } else { row % 3 }).collect();
        let of_row = |row: usize| {
            let mean = |c: u32| {
                let others = (0..300).filter(|&other| other != row && labels[other] == c);
                let distances = others
                    .clone()
                    .map(|other| squared_distance(&table.full[row], &table.full[other]).sqrt());
                distances.sum::<f64>() / others.count() as f64
            };
            let between = [0, 1, 2, 4]
                .into_iter()
                .filter(|&c| c != labels[row])
                .map(mean)
                .fold(f64::MAX, f64::min);
            (between - mean(labels[row])) / between.max(mean(labels[row]))
        };
        let expected = (1..300).map(of_row).sum::<f64>() / 300.0;
        let found = silhouettes(Arc::new(table.centred().1), &[&labels, &[1; 300]]);
        assert!((found[0].unwrap() - expected).abs() < 1e-6);
        assert_eq!(found[1], None);
    }
}
