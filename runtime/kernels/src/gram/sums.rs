//! One block's Gram matrix.
//!
//! Each column is measured from a pivot and multiplied by the roots of the weights. A column of
//! ones comes first, so that the sums of the columns fall out of the same products.

use std::ops::Range;

use super::{Gram, triangle};
use crate::block::{Block, Number, Numbers, Values};
use crate::design::panel::{Dots, Panel};
use crate::design::tile::{Entry, append, load, one_per_row, scatter};
use crate::simd::Aligned;
use crate::vector::sum_pairs;
use crate::vectorized;

/// Floats are summed in runs of this many rows, whatever the width.
const FLOAT_ROWS: usize = 256;
const BYTE_ROWS: usize = 2048;

struct Dense<'a> {
    source: (Numbers<'a>, usize, usize),
    /// Its number among the Gram matrix's columns.
    place: usize,
    pivot: f64,
}

struct Sparse<'a> {
    offsets: &'a [i32],
    entries: (&'a [u32], &'a [f64]),
    places: Range<usize>,
}

pub fn fill(gram: &mut Gram, block: &Block, weights: Option<&[f64]>) {
    let features = || block.features.iter().zip(gram.places());
    let filled: Vec<_> = features()
        .map(|(feature, places)| fill_in(feature.values, block.rows, places.len()))
        .collect();
    let (mut bytes, mut floats, mut sparse) = (Vec::new(), Vec::new(), Vec::new());
    for ((feature, places), filled) in features().zip(&filled) {
        match feature.values {
            _ if places.is_empty() => {}
            _ if !filled.is_empty() => {
                let column = |(values, place)| Dense {
                    source: (Numbers::F64(values), 1, 0),
                    place,
                    pivot: 0.0,
                };
                floats.extend(
                    filled.chunks_exact(filled.len() / places.len()).zip(places).map(column),
                );
            }
            Values::Dense { numbers, width } => {
                let exact = weights.is_none() && matches!(numbers, Numbers::U8(_));
                let column = |(j, place)| Dense { source: (numbers, width, j), place, pivot: 0.0 };
                if exact { &mut bytes } else { &mut floats }.extend(places.enumerate().map(column));
            }
            Values::Sparse { offsets, indices, values } => {
                sparse.push(Sparse { offsets, entries: (indices, values), places });
            }
        }
    }
    set_pivots(&mut floats, block.rows, weights);

    // In `raw` the order is: the ones, the bytes, the floats, the sparse columns.
    let width = gram.kept().sum();
    let mut raw = vec![0.0; triangle(width + 1)];
    let exact = if bytes.is_empty() { 0 } else { 1 + bytes.len() };
    if exact > 0 {
        add_bytes(&mut raw, &bytes, block.rows);
    }
    let dense: Vec<_> = bytes.into_iter().chain(floats).collect();
    if exact <= width {
        add_floats(&mut raw, (&dense, exact), &sparse, block.rows, weights);
    }

    let mut order = vec![0; width];
    let sparse_places = sparse.iter().flat_map(|feature| feature.places.clone());
    for (at, place) in dense.iter().map(|column| column.place).chain(sparse_places).enumerate() {
        order[place] = at + 1;
    }
    gram.pivots = vec![0.0; width];
    dense.iter().for_each(|column| gram.pivots[column.place] = column.pivot);
    centre(gram, &raw, &order);
}

/// A sparse feature's columns in full, one after another, if so many of its numbers are there that
/// this is quicker than pairing them up. Otherwise nothing.
fn fill_in(feature: Values, rows: usize, width: usize) -> Vec<f64> {
    let Values::Sparse { offsets, indices, values } = feature else { return Vec::new() };
    let entries = (offsets[rows] - offsets[0]) as usize;
    if width == 0 || entries <= rows || 6 * entries < rows * width {
        return Vec::new();
    }

    // A spare line keeps the columns from competing for the same cache sets.
    let length = rows + 8;
    let mut columns = vec![0.0; length * width];
    for (row, ends) in offsets[..=rows].windows(2).enumerate() {
        for entry in ends[0] as usize..ends[1] as usize {
            columns[indices[entry] as usize * length + row] = values[entry];
        }
    }
    columns
}

/// A pivot is the column's mean, measured from one of its values so that a constant's is exact.
fn set_pivots(columns: &mut [Dense], rows: usize, weights: Option<&[f64]>) {
    let ones = vec![1.0; if weights.is_none() { rows } else { 0 }];
    let weights = weights.unwrap_or(&ones);
    let Some(counted) = weights.iter().position(|&weight| weight > 0.0) else { return };
    let total = sum_pairs(weights, weights, |weight, _| weight);
    let mut copy = Vec::new();
    vectorized!(for column in columns {
        let values = match column.source {
            (Numbers::F64(values), 1, _) => &values[..rows],
            source => {
                copy.resize(rows, 0.0);
                load(source, 0, &mut copy, Number::widen);
                &copy
            }
        };
        let first = values[counted];
        column.pivot = first + sum_pairs(values, weights, |x, weight| (x - first) * weight) / total;
    })
}

fn add_bytes(raw: &mut [f64], columns: &[Dense], rows: usize) {
    let all = 0..columns.len() + 1;
    let mut panel = Panel::<i16>::new(all.end, rows.min(BYTE_ROWS));
    for first in (0..rows).step_by(BYTE_ROWS) {
        let rows = BYTE_ROWS.min(rows - first);
        panel.resize(0, rows).fill(1);
        vectorized!(for (at, column) in (1..).zip(columns) {
            let to = panel.resize(at, rows);
            match column.source {
                (Numbers::U8(from), 1, _) => {
                    to.iter_mut().zip(&from[first..]).for_each(|(to, &x)| *to = x.into());
                }
                source => load(source, first, to, |x| x as i16),
            }
        });
        let emit = |i: usize, j: usize, sum: f64| raw[triangle(i) + j] += sum;
        let (left, right) = ((&panel, all.clone()), (&panel, all.clone()));
        Dots { left, right, rows, lower: true, emit }.run();
    }
}

/// Adds every product but those among the first `exact` columns.
fn add_floats(
    raw: &mut [f64],
    (dense, exact): (&[Dense], usize),
    sparse: &[Sparse],
    rows: usize,
    weights: Option<&[f64]>,
) {
    let count = dense.len() + 1;
    let stride = count.next_multiple_of(4);
    let mut panel = Panel::new(count, rows.min(FLOAT_ROWS));
    let sparse_width: usize = sparse.iter().map(|feature| feature.places.len()).sum();
    let mut mixed = Aligned::zeros(sparse_width * stride);
    let mut by_row =
        Aligned::zeros(if sparse_width > 0 { rows.min(FLOAT_ROWS) * stride } else { 0 });
    let mut entries = Vec::new();
    let mut roots = [1.0; FLOAT_ROWS];
    for first in (0..rows).step_by(FLOAT_ROWS) {
        let rows = FLOAT_ROWS.min(rows - first);
        vectorized!({
            if let Some(weights) = weights {
                roots.iter_mut().zip(&weights[first..]).for_each(|(root, x)| *root = x.sqrt());
            }
            panel.resize(0, rows).copy_from_slice(&roots[..rows]);
            for (at, &Dense { source, pivot, .. }) in (1..).zip(dense) {
                let to = panel.resize(at, rows);
                load(source, first, to, |x| x - pivot);
                if weights.is_some() {
                    to.iter_mut().zip(&roots).for_each(|(x, root)| *x *= root);
                }
            }
        });
        let emit = |i: usize, j: usize, sum: f64| raw[triangle(i) + j] += sum;
        let (left, right) = ((&panel, exact..count), (&panel, 0..count));
        Dots { left, right, rows, lower: true, emit }.run();
        if sparse_width == 0 {
            continue;
        }

        entries.clear();
        let (mut column, mut single) = (0, true);
        vectorized!(for feature in sparse {
            let (offsets, width) = (&feature.offsets[first..=first + rows], feature.places.len());
            append(&mut entries, offsets, feature.entries, column, width as u32);
            single &= one_per_row(offsets);
            column += width as u32;
        });
        if weights.is_some() {
            entries.iter_mut().for_each(|entry| entry.value *= roots[entry.row as usize]);
        }

        panel.transpose(count, rows, &mut by_row, stride);
        scatter(&entries, &by_row, &mut mixed, stride, |entry| (entry.row, entry.column));
        add_pairs(raw, count, &mut entries, single.then_some(rows));
    }
    for (k, sums) in mixed.chunks_exact(stride).take(sparse_width).enumerate() {
        raw[triangle(count + k)..][..count].copy_from_slice(&sums[..count]);
    }
}

/// Adds the products of entries that share a row. The entries come feature after feature, and
/// `each` is how many a feature has, if that is one per row.
fn add_pairs(raw: &mut [f64], dense: usize, entries: &mut [Entry], each: Option<usize>) {
    let mut add = |a: &Entry, b: &Entry| {
        raw[triangle(dense + a.column as usize) + dense + b.column as usize] += a.value * b.value;
    };
    if let Some(rows) = each {
        for (at, later) in entries.chunks_exact(rows).enumerate() {
            for earlier in entries.chunks_exact(rows).take(at + 1) {
                later.iter().zip(earlier).for_each(|(a, b)| add(a, b));
            }
        }
        return;
    }
    entries.sort_by_key(|entry| entry.row);
    for row in entries.chunk_by(|a, b| a.row == b.row) {
        for (at, a) in row.iter().enumerate() {
            row[..=at].iter().for_each(|b| add(a, b));
        }
    }
}

/// `order` gives each column's number in `raw`.
fn centre(gram: &mut Gram, raw: &[f64], order: &[usize]) {
    let weight = raw[0];
    let inverse = if weight > 0.0 { weight.recip() } else { 0.0 };
    let sums: Vec<_> = order.iter().map(|&at| raw[triangle(at)]).collect();
    gram.weight = weight;
    gram.offsets = sums.iter().map(|sum| sum / weight.max(f64::MIN_POSITIVE)).collect();
    gram.products = Vec::with_capacity(triangle(order.len()));
    for (i, (&a, sum)) in order.iter().zip(&sums).enumerate() {
        // For counts and bytes the subtraction is exact.
        let product = |(&b, other): (&usize, &f64)| {
            (raw[triangle(a.max(b)) + a.min(b)] * weight - sum * other) * inverse
        };
        gram.products.extend(order[..=i].iter().zip(&sums).map(product));
    }
}
