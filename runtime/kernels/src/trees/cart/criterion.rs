//! How good a set of rows is, from integer sums over them.
//!
//! The sums are a few *cells*. A *tally* is a cell with a weight in its high half and a number of
//! rows in its low half. Classes have a tally each. Numbers have one tally and a weighted sum.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    Gini,
    Entropy,
    SquaredError,
    /// No target may be negative.
    Poisson,
    AbsoluteError,
}

#[inline(always)]
pub fn weight(tally: u64) -> u64 {
    tally >> 32
}

impl Criterion {
    #[inline(always)]
    pub(super) fn takes_classes(self) -> bool {
        matches!(self, Self::Gini | Self::Entropy)
    }

    /// The tally of the rows, and their merit: their loss, negated, up to a term that is the same
    /// for a node as for its two children together.
    #[inline(always)]
    pub(super) fn judge(self, mut cells: impl Iterator<Item = u64> + Clone) -> (u64, f64) {
        let float = |x: u64| x as i64 as f64;
        if self.takes_classes() {
            let tally = cells.clone().sum();
            let (whole, weights) = (float(weight(tally)), cells.map(weight));
            let merit = match self {
                Self::Gini => float(weights.map(|w| w * w).sum()) / whole,
                _ => weights.map(|w| x_ln_x(w as u32)).sum::<f64>() - x_ln_x(weight(tally) as u32),
            };
            return (tally, merit);
        }
        let (tally, sum) = (cells.next().unwrap_or(0), float(cells.next().unwrap_or(0)));
        let mean = sum / float(weight(tally));
        let merit = match self {
            Self::Poisson if sum > 0.0 => sum * mean.ln(),
            Self::Poisson => f64::NEG_INFINITY,
            _ => sum * mean,
        };
        (tally, merit)
    }
}

#[inline(always)]
fn x_ln_x(x: u32) -> f64 {
    fn exact(x: u32) -> f64 {
        f64::from(x) * f64::from(x.max(1)).ln()
    }
    static SMALL: std::sync::LazyLock<Vec<f64>> =
        std::sync::LazyLock::new(|| (0..1 << 12).map(exact).collect());
    SMALL.get(x as usize).copied().unwrap_or_else(|| exact(x))
}
