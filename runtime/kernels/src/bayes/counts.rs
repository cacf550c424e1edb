//! Multinomial, complement and Bernoulli naive Bayes, for many smoothings at once.
//!
//! All three score a row as `bias + slope * (the sum of its values)`, as if the class had met none of
//! its features, plus `value * gain` for each feature that the class did meet. So only the table's
//! cells need a logarithm.
//!
//! Classes are picked in single precision. The few rows where rounding could have changed the pick
//! are scored again in double precision, so the result is that of double precision.

use super::gains::for_each_row;
use super::{best_class, log_priors, push_probabilities};
use crate::entries::Entries;
use crate::tally::Table;
use crate::vectorized;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Multinomial,
    Complement,
    /// Its table measures presence; the others' measure sums.
    Bernoulli,
}

/// What one smoothing adds to the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Smoothed {
    pub alpha: f64,
    /// One for each class.
    pub bias: Vec<f64>,
    pub slope: Vec<f64>,
    /// No gain is larger. If it is not finite, `alpha` is too small or the sums too large to use.
    pub ceiling: f64,
}

#[derive(Clone, Copy)]
pub struct Model<'a> {
    pub kind: Kind,
    pub table: &'a Table<'a>,
}

/// The most smoothings that are scored together.
const LANES: usize = 12;

/// Calls a method with the fewest lanes that hold the smoothings. A lane's arithmetic is the same
/// at every width.
macro_rules! in_lanes {
    ($model:ident.$method:ident($lanes:ident, $($arg:expr),*)) => {
        match $lanes.len() {
            1 => $model.$method::<1>($lanes, $($arg),*),
            2..=4 => $model.$method::<4>($lanes, $($arg),*),
            _ => $model.$method::<LANES>($lanes, $($arg),*),
        }
    };
}

impl Model<'_> {
    pub fn smooth(&self, alpha: f64, fit_prior: bool) -> Smoothed {
        let Table { weights, totals, classes, cells, .. } = self.table;
        let width = self.table.space.width() as f64;
        let total: f64 = totals.iter().sum();
        let mut bias = log_priors(self.table, fit_prior && self.kind != Kind::Complement);
        let mut ceiling = (total / alpha + 1.0).ln();
        let mut slope: Vec<f64> = match self.kind {
            _ if width == 0.0 => vec![0.0; weights.len()],
            Kind::Multinomial => totals.iter().map(|own| -(own + alpha * width).ln()).collect(),
            Kind::Complement => {
                totals.iter().map(|own| (total - own + alpha * width).ln()).collect()
            }
            Kind::Bernoulli => {
                // The bias is the score of a row in which every feature is absent.
                for (bias, rows) in bias.iter_mut().zip(&**weights) {
                    *bias -= width * (alpha / (rows + alpha)).ln_1p();
                }
                for (&class, present) in classes.iter().zip(&**cells) {
                    let rows = weights[class as usize];
                    bias[class as usize] +=
                        (((rows - present).max(0.0) + alpha) / (rows + alpha)).ln();
                }
                ceiling = (weights.iter().sum::<f64>() / alpha + 1.0).powi(2).ln();
                weights.iter().map(|rows| -(rows + alpha).ln()).collect()
            }
        };
        // Only differences between classes matter, and small numbers round less.
        let best = best_class(bias.iter().copied(), self.table) as usize;
        for terms in [&mut bias, &mut slope] {
            let origin = terms.get(best).copied().unwrap_or_default();
            terms.iter_mut().for_each(|term| *term -= origin);
        }
        Smoothed { alpha, bias, slope, ceiling }
    }

    /// For each smoothing, each row's class.
    pub fn classes(&self, smoothings: &[&Smoothed], entries: &Entries) -> Vec<Vec<u32>> {
        smoothings.chunks(LANES).flat_map(|lanes| in_lanes!(self.pick(lanes, entries))).collect()
    }

    /// For each smoothing, row after row, a probability for each of the `classes`.
    pub fn probabilities(
        &self,
        smoothings: &[&Smoothed],
        entries: &Entries,
        classes: usize,
    ) -> Vec<Vec<f64>> {
        let chunks = smoothings.chunks(LANES);
        chunks.flat_map(|lanes| in_lanes!(self.weigh(lanes, entries, classes))).collect()
    }

    fn weigh<const W: usize>(
        &self,
        lanes: &[&Smoothed],
        entries: &Entries,
        classes: usize,
    ) -> Vec<Vec<f64>> {
        let room = |_| Vec::with_capacity(entries.rows() * classes);
        let mut outs: Vec<Vec<f64>> = lanes.iter().map(room).collect();
        self.exactly::<W>(lanes, entries, &mut |_, scores| {
            for (lane, out) in outs.iter_mut().enumerate() {
                push_probabilities(scores.iter().map(|class| class[lane]), classes, out);
            }
        });
        outs
    }

    fn pick<const W: usize>(&self, lanes: &[&Smoothed], entries: &Entries) -> Vec<Vec<u32>> {
        let rounding = Rounding::new(lanes);
        let (mut picks, mut doubtful) = (Vec::with_capacity(entries.rows()), Vec::new());
        vectorized!(for_each_row::<f32, W>(
            self,
            lanes,
            entries,
            #[inline(always)]
            |row, scores, mass| {
                let (classes, leads) = leaders(scores);
                let margin = rounding.margin(entries.span(row).len(), mass);
                if !leads.iter().fold(true, |is_sure, lead| is_sure & (*lead > margin)) {
                    doubtful.push(row);
                }
                picks.push(classes);
            },
        ));
        self.exactly::<W>(lanes, &entries.take(&doubtful), &mut |at, scores| {
            let pick = |lane: usize| best_class(scores.iter().map(|class| class[lane]), self.table);
            picks[doubtful[at]] = std::array::from_fn(pick);
        });
        (0..lanes.len()).map(|lane| picks.iter().map(|row| row[lane]).collect()).collect()
    }

    fn exactly<const W: usize>(&self, lanes: &[&Smoothed], entries: &Entries, visit: Visit<W>) {
        vectorized!(for_each_row::<f64, W>(self, lanes, entries, |row, scores, _| visit(
            row, scores
        )));
    }
}

/// Takes a row's number, and each class's score in each lane.
type Visit<'a, const W: usize> = &'a mut dyn FnMut(usize, &[[f64; W]]);

/// In each lane: the best class, and its lead over the next.
#[inline(always)]
fn leaders<const W: usize>(scores: &[[f32; W]]) -> ([u32; W], [f32; W]) {
    let (mut classes, mut best, mut next) = ([0; W], [f32::MIN; W], [f32::MIN; W]);
    for (class, scores) in (0..).zip(scores) {
        for lane in 0..W {
            let score = scores[lane];
            let is_best = score > best[lane];
            let loser = if is_best { best[lane] } else { score };
            next[lane] = if loser > next[lane] { loser } else { next[lane] };
            classes[lane] = if is_best { class } else { classes[lane] };
            best[lane] = if is_best { score } else { best[lane] };
        }
    }
    (classes, std::array::from_fn(|lane| best[lane] - next[lane]))
}

/// Bounds the error of scores in single precision.
struct Rounding {
    /// No score's terms add up to more than `fixed + per_mass * mass`, signs aside.
    fixed: f32,
    per_mass: f32,
}

impl Rounding {
    fn new(lanes: &[&Smoothed]) -> Self {
        let largest = |terms: &[f64]| {
            terms
                .iter()
                .filter(|term| term.is_finite())
                .fold(0.0, |most, term| term.abs().max(most))
        };
        let (mut fixed, mut per_mass) = (0.0_f64, 0.0_f64);
        for lane in lanes {
            // Past e^88, the ratio whose logarithm is the gain does not fit single precision.
            let gain = if lane.ceiling < 80.0 { lane.ceiling } else { f64::INFINITY };
            fixed = fixed.max(1.0 + largest(&lane.bias));
            per_mass = per_mass.max(1.0 + gain + largest(&lane.slope));
        }
        Self { fixed: fixed as f32, per_mass: per_mass as f32 }
    }

    /// A lead that rounding cannot explain. Each addition costs each of two scores half an epsilon
    /// of its size, and the logarithms and products cost less than 16 additions.
    #[inline(always)]
    fn margin(&self, entries: usize, mass: f64) -> f32 {
        (self.fixed + self.per_mass * mass as f32) * f32::EPSILON * (entries + 16) as f32
    }
}
