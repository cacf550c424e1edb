use std::sync::Arc;

use sheaf_kernels::knn::{Index, Metric, Neighbour, votes};
use sheaf_kernels::matrix::{Matrix, MatrixBuilder};

use crate::table::{Table, WIDTHS, squared_distance};

fn search(
    known: &Table,
    asked: &Table,
    metric: Metric,
    prefixes: &[usize],
    k: usize,
) -> Vec<Vec<Neighbour>> {
    let mut builder = MatrixBuilder::new(0);
    builder.push(&known.block());
    let (layout, matrix) = builder.finish();
    Index::new(Arc::new(matrix), metric).search(&Matrix::load(&layout, &asked.block()), prefixes, k)
}

fn distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let sizes = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match metric {
        Metric::Euclidean => squared_distance(a, b).sqrt(),
        Metric::Manhattan => sizes.sum(),
        Metric::Chebyshev => sizes.fold(0.0, f64::max),
        Metric::Cosine => 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1e-300),
    }
}

#[test]
fn it_finds_what_brute_force_finds() {
    for (dense, sparse) in WIDTHS {
        let with_zeros = |seed, rows, last: f64| {
            let mut full = Table::random(seed, rows, dense, sparse, 5).full;
            full[3].fill(0.0);
            // A column that only the queries have.
            full.iter_mut().enumerate().for_each(|(i, row)| row.push(last * (i % 3) as f64));
            Table::new(full, dense)
        };
        let (known, asked) = (with_zeros(1, 700, 0.0), with_zeros(2, 70, 0.2));
        for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev, Metric::Cosine] {
            for (query, found) in
                asked.full.iter().zip(search(&known, &asked, metric, &[], 7)[0].chunks(7))
            {
                let all: Vec<f64> =
                    known.full.iter().map(|row| distance(metric, query, row)).collect();
                let mut sorted = all.clone();
                sorted.sort_by(f64::total_cmp);
                for (neighbour, expected) in found.iter().zip(sorted) {
                    assert!(
                        (all[neighbour.row as usize] - expected).abs() < 2e-5,
                        "{metric:?} {dense} {sparse}"
                    );
                    assert!((f64::from(neighbour.distance) - expected).abs() < 2e-5);
                }
            }
        }
    }
}

#[test]
fn a_prefix_and_a_smaller_k_are_the_same_as_alone() {
    let (known, asked) = (Table::random(1, 900, 70, 0, 5), Table::random(2, 130, 70, 0, 5));
    for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev] {
        for (width, nested) in
            [2, 16, 41, 70].into_iter().zip(search(&known, &asked, metric, &[2, 16, 41], 9))
        {
            let cut = |table: &Table| {
                Table::new(table.full.iter().map(|row| row[..width].to_vec()).collect(), width)
            };
            let nearest: Vec<_> = nested.chunks(9).flat_map(|found| &found[..4]).copied().collect();
            assert_eq!(search(&cut(&known), &cut(&asked), metric, &[], 4), [nearest]);
        }
    }
}

#[test]
fn ties_go_to_the_earliest_rows_and_twins_take_the_whole_vote() {
    let known = Table::new((0..500).map(|row| vec![f64::from(row % 250)]).collect(), 1);
    let found =
        search(&known, &Table::new(vec![vec![100.0]], 1), Metric::Euclidean, &[], 4).remove(0);
    assert_eq!(
        votes(&found, true, None).collect::<Vec<_>>(),
        [(100, 1.0), (350, 1.0), (99, 0.0), (101, 0.0)]
    );
}
