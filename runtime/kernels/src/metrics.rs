//! What the metrics add up over rows.

use crate::vectorized;

/// For each class in turn, how many rows belong to it, are predicted to, and do both.
pub fn confusion(actual: &[u32], predicted: &[u32], classes: usize) -> Vec<[u64; 3]> {
    let pairs = actual.iter().zip(predicted);
    if classes == 2 {
        let ones = pairs.fold([0u32; 3], |[a, p, both], (x, y)| [a + x, p + y, both + (x & y)]);
        let ([a, p, both], rows) = (ones.map(u64::from), actual.len() as u64);
        return vec![[rows - a, rows - p, rows + both - a - p], [a, p, both]];
    }
    let mut counts = vec![[0; 3]; classes];
    for (&a, &p) in pairs {
        counts[a as usize][0] += 1;
        counts[p as usize][1] += 1;
        counts[p as usize][2] += u64::from(a == p);
    }
    counts
}

/// The sums of the squares and of the sizes of the differences between two columns.
pub fn errors(actual: &[f64], predicted: &[f64]) -> [f64; 2] {
    const LANES: usize = 16;
    let ((a_lines, a_rest), (p_lines, p_rest)) =
        (actual.as_chunks::<LANES>(), predicted.as_chunks::<LANES>());
    let lanes = vectorized!({
        let (mut squares, mut sizes) = ([0.0; LANES], [0.0; LANES]);
        for (a, p) in a_lines.iter().zip(p_lines) {
            for j in 0..LANES {
                squares[j] += (a[j] - p[j]) * (a[j] - p[j]);
                sizes[j] += (a[j] - p[j]).abs();
            }
        }
        std::hint::black_box([squares, sizes])
    });
    let rest = a_rest.iter().zip(p_rest).map(|(a, p)| a - p);
    rest.fold(lanes.map(|lanes| lanes.iter().sum()), |[squares, sizes], error| {
        [squares + error * error, sizes + error.abs()]
    })
}

/// The sum of minus the logarithm of the probability of each row's own class, which is first moved
/// to at least one epsilon from 0 and from 1.
pub fn log_loss(actual: &[u32], probabilities: &[f64]) -> f64 {
    let classes = probabilities.len() / actual.len().max(1);
    let own = |row: usize| {
        probabilities[row * classes + actual[row] as usize].clamp(f64::EPSILON, 1.0 - f64::EPSILON)
    };
    // A product of 16 such numbers is above 1e-251, so they can share one logarithm.
    let run = |first: usize| (first..actual.len().min(first + 16)).map(own).product::<f64>();
    (0..actual.len()).step_by(16).map(|first| -run(first).ln()).sum()
}

/// The scores of one class's rows and of all the others.
#[derive(Default)]
pub struct Ranking {
    /// The others' keys, then the class's.
    sides: [Vec<u64>; 2],
}

impl Ranking {
    /// `score` is not NaN.
    #[inline]
    pub fn push(&mut self, score: f64, is_positive: bool) {
        // The key falls as the score rises, and is the same for both zeros.
        let bits = (score + 0.0).to_bits();
        self.sides[usize::from(is_positive)].push(bits ^ (!((bits as i64 >> 63) as u64) >> 1));
    }

    /// The area under the ROC curve, which is NaN unless both sides have rows, and the average
    /// precision, which is NaN without positive rows. Equal scores pass every threshold together.
    pub fn figures(mut self) -> [f64; 2] {
        self.sides.iter_mut().for_each(|side| side.sort_unstable());
        let [negatives, positives] = &self.sides;
        let (mut passed, mut found) = (0, 0);
        let (mut misordered, mut precisions) = (0.0, 0.0);
        for tied in positives.chunk_by(|a, b| a == b) {
            let above =
                passed + negatives[passed..].iter().take_while(|key| **key < tied[0]).count();
            passed = above + negatives[above..].iter().take_while(|key| **key == tied[0]).count();
            found += tied.len();
            misordered += tied.len() as f64 * (above + passed) as f64 / 2.0;
            precisions += tied.len() as f64 * found as f64 / (found + passed) as f64;
        }
        [1.0 - misordered / (found as f64 * negatives.len() as f64), precisions / found as f64]
    }
}
