//! Applies what was learned to rows, and the transforms that learn nothing.

use crate::block::{Affine, Number, Numbers, Values};
use crate::simd::vectorized;
use crate::{vectorized, with_numbers};

/// `change` of each number and its place in a row that is `width` long.
#[inline(always)]
fn mapped(numbers: Numbers, width: usize, change: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    vectorized(
        #[inline(always)]
        || {
            with_numbers!(numbers, values => {
                let mut out = vec![0.0; values.len()];
                if width <= 1 {
                    for (out, x) in out.iter_mut().zip(values) {
                        *out = change(0, x.widen());
                    }
                    return out;
                }
                for (out, row) in out.chunks_exact_mut(width).zip(values.chunks_exact(width)) {
                    for j in 0..width {
                        out[j] = change(j, row[j].widen());
                    }
                }
                out
            })
        },
    )
}

/// `change` of each entry of a sparse column, and its index.
fn mapped_entries(values: Values, change: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let (indices, values) = entries(values);
    indices.iter().zip(values).map(|(&j, &x)| change(j as usize, x)).collect()
}

/// The entries of a sparse column's rows; none for a dense one.
pub fn entries<'a>(values: Values<'a>) -> (&'a [u32], &'a [f64]) {
    match values {
        Values::Sparse { offsets: [first, .., last], indices, values } => {
            let used = *first as usize..*last as usize;
            (&indices[used.clone()], &values[used])
        }
        _ => (&[], &[]),
    }
}

/// The scaled numbers of a dense column, or the scaled entries of a sparse one.
pub fn scaled(values: Values, affine: Affine) -> Vec<f64> {
    match values {
        Values::Dense { numbers, width } => mapped(numbers, width, move |j, x| affine.dense(j, x)),
        sparse => mapped_entries(sparse, |j, x| affine.sparse(j, x)),
    }
}

/// The same with `fills[j]` for each missing number. Past their end a sparse column gets `rest`.
pub fn filled(values: Values, fills: &[f64], rest: f64) -> Vec<f64> {
    let pick = |x: f64, fill: f64| if x.is_nan() { fill } else { x };
    match (values, fills) {
        (Values::Dense { numbers, .. }, []) => mapped(numbers, 1, move |_, x| pick(x, rest)),
        (Values::Dense { numbers, .. }, &[fill]) => mapped(numbers, 1, move |_, x| pick(x, fill)),
        (Values::Dense { numbers, width }, _) => mapped(numbers, width, |j, x| pick(x, fills[j])),
        (sparse, _) => mapped_entries(sparse, |j, x| pick(x, *fills.get(j).unwrap_or(&rest))),
    }
}

pub fn has_missing(values: &[f64]) -> bool {
    vectorized!({
        let mut any = false;
        for x in values {
            any |= x.is_nan();
        }
        any
    })
}

pub fn widened(integers: &[i64]) -> Vec<f64> {
    vectorized!({
        let mut out = vec![0.0; integers.len()];
        for (out, &x) in out.iter_mut().zip(integers) {
            *out = x as f64;
        }
        out
    })
}

/// Calls `visit` with the row and the value of each number that a column stores, in order.
#[inline(always)]
fn each_number(values: Values, mut visit: impl FnMut(usize, f64)) {
    match values {
        Values::Dense { numbers, width: 1 } => with_numbers!(numbers, values => {
            values.iter().enumerate().for_each(|(row, x)| visit(row, x.widen()));
        }),
        Values::Dense { numbers, width } => with_numbers!(numbers, values => {
            for (row, numbers) in values.chunks_exact(width.max(1)).enumerate() {
                numbers.iter().for_each(|x| visit(row, x.widen()));
            }
        }),
        Values::Sparse { offsets, values, .. } => {
            for (row, ends) in offsets.windows(2).enumerate() {
                values[ends[0] as usize..ends[1] as usize].iter().for_each(|&x| visit(row, x));
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    L1,
    L2,
    Max,
}

/// The length of each row across all of `columns`. A missing number adds nothing.
pub fn norms(columns: &[Values], rows: usize, norm: Norm) -> Vec<f64> {
    let mut totals = vec![0.0f64; rows];
    let size = |x: f64| if x.is_nan() { 0.0 } else { x.abs() };
    for &column in columns {
        match norm {
            Norm::L1 => each_number(column, |row, x| totals[row] += size(x)),
            Norm::L2 => each_number(column, |row, x| totals[row] += size(x * x)),
            Norm::Max => each_number(column, |row, x| totals[row] = totals[row].max(size(x))),
        }
    }
    if norm == Norm::L2 {
        totals.iter_mut().for_each(|total| *total = total.sqrt());
    }
    totals
}

/// A column's numbers, each divided by its row's divisor.
pub fn divided(values: Values, divisors: &[f64]) -> Vec<f64> {
    if let Values::Dense { numbers, width: 1 } = values {
        return with_numbers!(numbers, values => {
            values.iter().zip(divisors).map(|(x, divisor)| x.widen() / divisor).collect()
        });
    }
    let mut out = Vec::new();
    each_number(values, |row, x| out.push(x / divisors[row]));
    out
}

/// For each number, how many of the rising `edges` of its place are at or below it. NaN stays.
pub fn binned(numbers: Numbers, edges: &[&[f64]]) -> Vec<f64> {
    mapped(numbers, edges.len(), |j, x| match x.is_nan() {
        true => x,
        false => edges[j].partition_point(|edge| *edge <= x) as f64,
    })
}

/// Each row's product of its numbers in `columns`, each to its power.
pub fn product(columns: &[(Numbers, u32)], rows: usize) -> Vec<f64> {
    let mut out = vec![1.0; rows];
    for &(numbers, power) in columns {
        for _ in 0..power {
            with_numbers!(numbers, values => {
                out.iter_mut().zip(values).for_each(|(out, x)| *out *= x.widen());
            });
        }
    }
    out
}
