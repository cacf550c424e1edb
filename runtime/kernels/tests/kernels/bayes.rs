//! Naive Bayes against its textbook formulas, over rows written out in full.

use sheaf_kernels::bayes::counts::{Kind, Model};
use sheaf_kernels::bayes::gaussian;
use sheaf_kernels::block::{Block, Feature, Values};
use sheaf_kernels::entries::Entries;
use sheaf_kernels::tally::{self, Measure, Tally};

use crate::table::Table;

const DENSE: usize = 3;
const CLASSES: usize = 14;
/// No row is of this class, nor of the last.
const MISSING: usize = 2;

struct Data {
    rows: Vec<Vec<f64>>,
    classes: Vec<u32>,
    weights: Vec<f64>,
}

impl Data {
    fn new(seed: u64, change: impl Fn(usize, f64) -> f64) -> Self {
        let mut rows = Table::random(seed, 260, DENSE, 60, 13).full;
        for (at, row) in rows.iter_mut().enumerate() {
            // The later features are met by few classes.
            let is_kept = |j: usize| j < 30 || (at % 13 + j).is_multiple_of(6);
            *row =
                (0..).zip(&*row).map(|(j, x)| change(j, x.abs() * f64::from(is_kept(j)))).collect();
        }
        let class = |row: usize| if row % 13 == MISSING { 0 } else { row as u32 % 13 };
        let weights = (0..rows.len()).map(|row| 0.5 + (row % 3) as f64).collect();
        Self { classes: (0..rows.len()).map(class).collect(), weights, rows }
    }

    /// Added up in blocks of 100 rows.
    fn table(&self, measure: Measure) -> tally::Table<'static> {
        let blocks =
            self.rows.chunks(100).zip(self.classes.chunks(100)).zip(self.weights.chunks(100));
        let partials = blocks.map(|((rows, classes), weights)| {
            let rows = Table::new(rows.to_vec(), DENSE);
            Tally::of(measure, &Entries::new(&rows.block()).unwrap(), Some(classes), Some(weights))
        });
        Tally::merge(measure, &partials.collect::<Vec<_>>()).by_key(measure)
    }

    fn sum(&self, is_in: impl Fn(usize) -> bool, term: impl Fn(&[f64]) -> f64) -> f64 {
        let rows = (0..self.rows.len()).filter(|&row| is_in(self.classes[row] as usize));
        rows.map(|row| self.weights[row] * term(&self.rows[row])).sum()
    }

    fn log_likelihood(&self, kind: Kind, alpha: f64, class: usize, row: &[f64]) -> f64 {
        let rows = self.sum(|c| c == class, |_| 1.0);
        let is_in = |c: usize| (c == class) != (kind == Kind::Complement);
        let total = self.sum(is_in, |x| x.iter().sum()) + alpha * row.len() as f64;
        let term = |j: usize| match kind {
            Kind::Bernoulli => {
                let agree = self.sum(is_in, |x| f64::from((x[j] > 0.0) == (row[j] > 0.0)));
                ((agree + alpha) / (rows + 2.0 * alpha)).ln()
            }
            _ => row[j] * ((self.sum(is_in, |x| x[j]) + alpha) / total).ln(),
        };
        let sum: f64 = (0..row.len()).map(term).sum();
        if kind == Kind::Complement && rows > 0.0 { -sum } else { rows.ln() + sum }
    }
}

fn check(scores: impl Fn(usize) -> f64, probabilities: &[f64], class: u32, tolerance: f64) {
    let scores: Vec<f64> = (0..CLASSES).map(scores).collect();
    for (score, found) in scores.iter().zip(probabilities) {
        let expected = match score.is_finite() {
            true => scores.iter().map(|other| (other - score).exp()).sum::<f64>().recip(),
            false => 0.0,
        };
        assert!((found - expected).abs() <= tolerance * expected + 1e-300, "{found} {expected}");
    }
    assert!(scores.iter().all(|score| *score <= scores[class as usize]));
}

#[test]
fn counts_follow_the_formulas_whatever_else_is_in_the_batch() {
    let data = Data::new(1, |_, x| x);
    let asked = Table::new(Data::new(2, |_, x| x).rows[..20].to_vec(), DENSE);
    let block = asked.block();
    let entries = Entries::new(&block).unwrap();
    for kind in [Kind::Multinomial, Kind::Complement, Kind::Bernoulli] {
        let table =
            data.table(if kind == Kind::Bernoulli { Measure::Presence } else { Measure::Sum });
        let model = Model { kind, table: &table };
        let alphas = (0..14).map(|power| 0.1_f64.powi(power - 2)).chain([1e-60]);
        let smoothings: Vec<_> = alphas.map(|alpha| model.smooth(alpha, true)).collect();
        let all: Vec<_> = smoothings.iter().collect();
        let (classes, probabilities) =
            (model.classes(&all, &entries), model.probabilities(&all, &entries, CLASSES));
        for (at, one) in all.iter().enumerate() {
            assert_eq!(model.classes(&[one], &entries)[0], classes[at]);
            assert_eq!(model.probabilities(&[one], &entries, CLASSES)[0], probabilities[at]);
            for (row, x) in asked.full.iter().enumerate().filter(|_| at < 7) {
                let found = &probabilities[at][row * CLASSES..][..CLASSES];
                check(
                    |c| data.log_likelihood(kind, one.alpha, c, x),
                    found,
                    classes[at][row],
                    1e-9,
                );
            }
        }
    }
}

#[test]
fn a_lead_too_small_for_single_precision_still_decides() {
    let rows = Table::new(vec![vec![1.0, 2.0], vec![1.0 + 1e-10, 2.0]], 0);
    let tally = Tally::of(Measure::Sum, &Entries::new(&rows.block()).unwrap(), Some(&[0, 1]), None);
    let model = Model { kind: Kind::Multinomial, table: &tally.by_key(Measure::Sum) };
    let asked =
        Table::new(vec![vec![1.0, 0.0], vec![0.0, 1.0], vec![0.0, 0.0], vec![1e300, 0.0]], 0);
    let classes =
        model.classes(&[&model.smooth(1.0, true)], &Entries::new(&asked.block()).unwrap());
    assert_eq!(classes[0], [1, 0, 0, 1]);
}

#[test]
fn huge_indices_take_no_more_room_than_small_ones() {
    let block = |indices| {
        let values = Values::Sparse { offsets: &[0, 1, 2], indices, values: &[1.0, 1.0] };
        Block { rows: 2, features: vec![Feature { values, affine: None }] }
    };
    let entries = Entries::new(&block(&[4_000_000_000, 7])).unwrap();
    let table = Tally::of(Measure::Sum, &entries, Some(&[0, 1]), None).by_key(Measure::Sum);
    assert_eq!(table.starts.len(), 3);
    let model = Model { kind: Kind::Multinomial, table: &table };
    let asked = Entries::new(&block(&[7, 4_000_000_000])).unwrap();
    assert_eq!(model.classes(&[&model.smooth(1.0, true)], &asked)[0], [1, 0]);
}

#[test]
fn gaussian_follows_the_formula_with_features_near_a_billion() {
    let far = |j: usize, x: f64| if j == 1 || j == 5 { 1e9 + 100.0 * x } else { x };
    let data = Data::new(1, far);
    let asked = Table::new(data.rows[..20].to_vec(), DENSE);
    let block = asked.block();
    let (entries, table) = (Entries::new(&block).unwrap(), data.table(Measure::Moments));
    let smoothed = gaussian::Smoothed::new(&table, &table, 1e-4);
    let moments = |is_in: &dyn Fn(usize) -> bool, j: usize| {
        let (rows, origin) = (data.sum(is_in, |_| 1.0), data.rows[0][j]);
        let mean = origin + data.sum(is_in, |x| x[j] - origin) / rows;
        (mean, data.sum(is_in, |x| (x[j] - mean).powi(2)) / rows)
    };
    let epsilon = 1e-4 * (0..63).map(|j| moments(&|_| true, j).1).fold(0.0, f64::max);
    let probabilities = smoothed.probabilities(&table, &entries, CLASSES);
    for (row, class) in smoothed.classes(&table, &entries).into_iter().enumerate() {
        let score = |class: usize| {
            let term = |(j, x): (usize, &f64)| {
                let (mean, variance) = moments(&|c| c == class, j);
                (variance + epsilon).ln() + (x - mean).powi(2) / (variance + epsilon)
            };
            let prior = data.sum(|c| c == class, |_| 1.0).ln();
            let sum: f64 = asked.full[row].iter().enumerate().map(term).sum();
            if prior.is_finite() { prior - 0.5 * sum } else { prior }
        };
        check(score, &probabilities[row * CLASSES..][..CLASSES], class, 1e-5);
    }
}
