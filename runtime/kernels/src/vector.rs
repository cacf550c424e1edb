//! Arithmetic on slices of f64. Sums go in an order that vectorizes and depends only on the length.

use rayon::prelude::*;

use crate::vectorized;

/// Long vectors are worked on in parallel, in pieces of this length.
const PIECE: usize = 1 << 15;

/// The sum of `term` over the pairs of `a` and `b`.
#[inline(always)]
pub fn sum_pairs<A: Copy>(a: &[A], b: &[f64], term: impl Fn(A, f64) -> f64) -> f64 {
    let ((a_runs, a_rest), (b_runs, b_rest)) =
        (a.as_chunks::<16>(), b[..a.len()].as_chunks::<16>());
    let mut sums = [0.0; 16];
    for (a, b) in a_runs.iter().zip(b_runs) {
        for k in 0..16 {
            sums[k] += term(a[k], b[k]);
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    // Hidden from the optimizer, which would narrow the loop's vectors to suit this sum.
    std::hint::black_box(sums).iter().sum::<f64>() + rest
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!(sum_pairs(a, b, |a, b| a * b))
}

/// `to += factor * from`
pub fn add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    vectorized!(for (to, from) in to.iter_mut().zip(from) {
        *to += factor * from;
    })
}

/// The greatest absolute value, or zero.
pub fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, x| x.abs().max(most))
}

/// As [`dot`], in parallel.
pub fn long_dot(a: &[f64], b: &[f64]) -> f64 {
    let pieces = a.par_chunks(PIECE).zip(b.par_chunks(PIECE)).map(|(a, b)| dot(a, b));
    pieces.collect::<Vec<_>>().iter().sum()
}

/// As [`add_scaled`], in parallel.
pub fn long_add_scaled(to: &mut [f64], factor: f64, from: &[f64]) {
    let pieces = to.par_chunks_mut(PIECE).zip(from.par_chunks(PIECE));
    pieces.for_each(|(to, from)| add_scaled(to, factor, from));
}

/// Turns scores into probabilities.
pub fn softmax(scores: &mut [f64]) {
    let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}
