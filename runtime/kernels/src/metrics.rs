//! What the metrics add up over rows. Without `weights`, every row weighs 1.

use crate::simd::vectorized;

/// For each class in turn, the weight of the rows that belong to it, that are predicted to, and
/// that do both.
pub fn confusion(
    actual: &[u32],
    predicted: &[u32],
    weights: Option<&[f64]>,
    classes: usize,
) -> Vec<[f64; 3]> {
    if classes == 2 && weights.is_none() {
        let pairs = actual.iter().zip(predicted);
        let ones = pairs.fold([0u32; 3], |[a, p, both], (x, y)| [a + x, p + y, both + (x & y)]);
        let ([a, p, both], rows) = (ones.map(f64::from), actual.len() as f64);
        return vec![[rows - a, rows - p, rows - a - p + both], [a, p, both]];
    }
    let mut totals = vec![[0.0; 3]; classes];
    for (row, (&a, &p)) in actual.iter().zip(predicted).enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        totals[a as usize][0] += weight;
        totals[p as usize][1] += weight;
        totals[p as usize][2] += if a == p { weight } else { 0.0 };
    }
    totals
}

/// The weighted sum of `loss` over the differences between two columns.
#[inline(always)]
pub fn total_loss(
    actual: &[f64],
    predicted: &[f64],
    weights: Option<&[f64]>,
    loss: impl Fn(f64) -> f64,
) -> f64 {
    const LANES: usize = 16;
    let terms =
        |from: usize| actual[from..].iter().zip(&predicted[from..]).map(|(a, p)| loss(a - p));
    if let Some(weights) = weights {
        return terms(0).zip(weights).map(|(term, weight)| term * weight).sum();
    }
    vectorized(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            let lines = actual.as_chunks::<LANES>().0.iter().zip(predicted.as_chunks::<LANES>().0);
            for (a, p) in lines {
                for j in 0..LANES {
                    sums[j] += loss(a[j] - p[j]);
                }
            }
            std::hint::black_box(sums).into_iter().chain(terms(actual.len() / LANES * LANES)).sum()
        },
    )
}

/// The weighted sum of minus the logarithm of the probability of each row's own class, which is
/// first moved to at least one epsilon from 0 and from 1.
pub fn log_loss(actual: &[u32], probabilities: &[f64], weights: Option<&[f64]>) -> f64 {
    let classes = probabilities.len() / actual.len().max(1);
    let own = |row: usize| {
        probabilities[row * classes + actual[row] as usize].clamp(f64::EPSILON, 1.0 - f64::EPSILON)
    };
    if let Some(weights) = weights {
        return weights.iter().enumerate().map(|(row, weight)| -weight * own(row).ln()).sum();
    }
    // A product of 16 such numbers is above 1e-251, so they can share one logarithm.
    let run = |first: usize| (first..actual.len().min(first + 16)).map(own).product::<f64>();
    (0..actual.len()).step_by(16).map(|first| -run(first).ln()).sum()
}

/// How well scores rank the positive rows first. A figure that is undefined is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranking {
    pub positives: f64,
    pub negatives: f64,
    pub roc_auc: f64,
    pub average_precision: f64,
}

/// Each row is its score, which is not NaN, and whether it is positive. Rows with equal scores
/// pass every threshold together.
pub fn ranking(rows: impl Iterator<Item = (f64, bool)>, weights: Option<&[f64]>) -> Ranking {
    match weights {
        None => sweep(rows.map(|(score, is_positive)| ((key(score), ()), is_positive)), |()| 1.0),
        // A weight's bits break ties, so that the order of the additions is the data's own.
        Some(weights) => {
            let weighted = rows.zip(weights).map(|(row, w)| ((key(row.0), w.to_bits()), row.1));
            sweep(weighted, f64::from_bits)
        }
    }
}

/// Orders scores from the highest to the lowest, with the two zeros as one.
fn key(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    bits ^ (!((bits as i64 >> 63) as u64) >> 1)
}

fn sweep<W: Copy + Ord>(
    rows: impl Iterator<Item = ((u64, W), bool)>,
    weight: impl Fn(W) -> f64,
) -> Ranking {
    let mut sides = [Vec::new(), Vec::new()];
    rows.for_each(|(row, is_positive)| sides[usize::from(is_positive)].push(row));
    sides.iter_mut().for_each(|side| side.sort_unstable());
    let total = |rows: &[(u64, W)]| rows.iter().map(|row| weight(row.1)).sum::<f64>();
    let (mut later, mut negatives, mut positives) = (&sides[0][..], 0.0, 0.0);
    let (mut misordered, mut precisions) = (0.0, 0.0);
    for tied in sides[1].chunk_by(|a, b| a.0 == b.0) {
        let mut pass = |passes: fn(&u64, &u64) -> bool| {
            let passed;
            let count = later.iter().take_while(|row| passes(&row.0, &tied[0].0)).count();
            (passed, later) = later.split_at(count);
            total(passed)
        };
        let (above, level, gained) = (pass(u64::lt), pass(u64::eq), total(tied));
        misordered += gained * (negatives + above + level / 2.0);
        (negatives, positives) = (negatives + above + level, positives + gained);
        if gained > 0.0 {
            precisions += gained * positives / (positives + negatives);
        }
    }
    negatives += total(later);
    let roc_auc = 1.0 - misordered / (positives * negatives);
    Ranking { positives, negatives, roc_auc, average_precision: precisions / positives }
}
