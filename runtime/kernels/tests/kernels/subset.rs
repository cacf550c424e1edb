//! The best subset, against trying every one.

use sheaf_kernels::block::{Block, Numbers};
use sheaf_kernels::gram::Gram;
use sheaf_kernels::random::Random;
use sheaf_kernels::subset::Subsets;

use crate::table::{dense, with_threads};

/// Correlated columns, among them a copy, a sum and a constant, and then a target.
fn columns(seed: u64, rows: usize, width: usize) -> Vec<Vec<f64>> {
    let mut random = Random::new(seed);
    let mut columns: Vec<Vec<f64>> = Vec::new();
    for at in 0..=width {
        let shares: Vec<f64> = (0..at).map(|_| random.fraction() - 0.5).collect();
        let entry = |row: usize| match at {
            3 => columns[1][row],
            5 => columns[0][row] + columns[2][row],
            6 => 4.0,
            _ => {
                random.fraction()
                    + columns.iter().zip(&shares).map(|(x, s)| x[row] * s).sum::<f64>()
            }
        };
        let column = (0..rows).map(entry).collect();
        columns.push(column);
    }
    columns
}

fn subsets(columns: &[Vec<f64>]) -> Subsets {
    let (target, features) = columns.split_last().unwrap();
    let features = features.iter().map(|numbers| dense(Numbers::F64(numbers), 1));
    let block = Block { rows: target.len(), features: features.collect() };
    Subsets::new(&Gram::of(&block, Some(target), None)).unwrap()
}

/// By Gram-Schmidt on the rows themselves.
fn squared_error(columns: &[Vec<f64>], chosen: impl Iterator<Item = usize>) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut basis, mut error) = (vec![vec![1.0; columns[0].len()]], 0.0);
    for at in chosen.chain([columns.len() - 1]) {
        let mut left = columns[at].clone();
        for axis in &basis {
            let share = dot(&left, axis) / dot(axis, axis);
            left.iter_mut().zip(axis).for_each(|(x, axis)| *x -= share * axis);
        }
        error = dot(&left, &left);
        basis.extend((error > 1e-12).then_some(left));
    }
    error
}

#[test]
fn the_best_subset_is_as_good_as_any() {
    for seed in 0..12 {
        let columns = columns(seed, [7, 40][seed as usize % 2], 11);
        let mut least = [f64::MAX; 12];
        for set in 0..1_u32 << 11 {
            let error = squared_error(&columns, (0..11).filter(|at| set >> at & 1 == 1));
            least[set.count_ones() as usize] = error.min(least[set.count_ones() as usize]);
        }
        for (k, least) in least.iter().enumerate().skip(1) {
            let best = subsets(&columns).best(k, None).unwrap();
            assert!(best.len() == k && best.is_sorted_by(|a, b| a < b));
            let error = squared_error(&columns, best.iter().map(|at| *at as usize));
            assert!(error < least + 1e-9, "seed {seed}, k {k}: {error} against {least}");
        }
    }
}

#[test]
fn every_number_of_threads_takes_the_same_subset() {
    for seed in 0..4 {
        let subsets = subsets(&columns(seed, 200, 32));
        let best = |threads| with_threads(threads, || subsets.best(10, None));
        assert!(best(1) == best(2) && best(1) == best(7), "{seed}");
    }
}
