//! Absolute error, which no histogram can hold: its sums are taken around a running median.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::grow::{Node, Sample};
use super::histogram::Boundary;

/// A sample's target in fixed point, and its weight.
fn point(sample: &Sample) -> (i64, i64) {
    (sample.label as i64, sample.weight.into())
}

/// The weighted absolute error of each prefix of the samples around that prefix's median.
pub fn prefix_errors<'a>(samples: impl Iterator<Item = &'a Sample>) -> Vec<i64> {
    // `lower` has the median on top. The balances count `upper` as positive and `lower` as negative.
    let (mut lower, mut upper) = (BinaryHeap::<(i64, i64)>::new(), BinaryHeap::new());
    let (mut weights, mut sums) = (0, 0);
    let errors = samples.map(point).map(|(y, w)| {
        let sign = if lower.peek().is_some_and(|top| y <= top.0) {
            lower.push((y, w));
            -1
        } else {
            upper.push(Reverse((y, w)));
            1
        };
        (weights, sums) = (weights + sign * w, sums + sign * w * y);
        while weights > 0
            && let Some(Reverse((y, w))) = upper.pop()
        {
            lower.push((y, w));
            (weights, sums) = (weights - 2 * w, sums - 2 * w * y);
        }
        while let Some(&(y, w)) = lower.peek().filter(|top| weights + 2 * top.1 <= 0) {
            upper.extend(lower.pop().map(Reverse));
            (weights, sums) = (weights + 2 * w, sums + 2 * w * y);
        }
        sums - weights * lower.peek().map_or(0, |top| top.0)
    });
    errors.collect()
}

/// The weighted median. If exactly half of the weight lies below a gap, it is the gap's middle.
pub fn median(samples: &[Sample], targets: &[f64]) -> f64 {
    let points = samples.iter().map(|s| (targets[s.row as usize], u64::from(s.weight)));
    let mut points: Vec<(f64, u64)> = points.collect();
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (whole, mut below) = (points.iter().map(|point| point.1).sum::<u64>(), 0);
    for pair in points.windows(2) {
        below += pair[0].1;
        if 2 * below >= whole {
            return if 2 * below == whole { pair[0].0.midpoint(pair[1].0) } else { pair[0].0 };
        }
    }
    points.last().map_or(0.0, |point| point.0)
}

/// Whether the codes, one per sample, vary, and the best boundary between them.
pub fn best(node: &Node, samples: &[Sample], codes: &[u16], null: u16) -> (bool, Option<Boundary>) {
    let mut order: Vec<(u16, &Sample)> = codes.iter().copied().zip(samples).collect();
    order.sort_by_key(|(code, _)| *code);
    if order[0].0 == order[order.len() - 1].0 {
        return (false, None);
    }
    let nulls = codes.iter().filter(|&&code| code == null).count();
    let (rows, least) = (order.len(), node.least_rows as usize);
    let mut best: Option<Boundary> = None;
    for nulls_left in [false, true].into_iter().take(1 + usize::from(nulls > 0)) {
        let skipped = if nulls_left { nulls } else { 0 };
        order.rotate_right(skipped);
        let forward = prefix_errors(order.iter().map(|(_, sample)| *sample));
        let backward = prefix_errors(order.iter().rev().map(|(_, sample)| *sample));
        for size in least.max(skipped + 1)..=rows - least {
            let (left, right) = (order[size - 1].0, order[size].0);
            let merit = -((forward[size - 1] + backward[rows - size - 1]) as f64);
            if left != right && best.is_none_or(|best| merit > best.merit) {
                let nulls_left = if nulls > 0 { nulls_left } else { 2 * size > rows };
                best = Some(Boundary { left, right, nulls_left, merit });
            }
        }
    }
    (true, best)
}
