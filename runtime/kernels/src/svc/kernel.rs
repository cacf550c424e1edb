//! The kernel functions.

use crate::layout::Layout;
use crate::matrix::Matrix;
use crate::pairwise::Measure;
use crate::vectorized;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    Linear,
    Rbf { gamma: f32 },
    Poly { gamma: f32, coef0: f32, degree: u32 },
    Sigmoid { gamma: f32, coef0: f32 },
}

impl Kernel {
    /// What it is a function of.
    pub fn measure(self) -> Measure {
        match self {
            Kernel::Rbf { .. } => Measure::SquaredDistance,
            _ => Measure::Product,
        }
    }

    /// Turns measures into the kernel's values.
    pub fn apply(self, measures: &mut [f32]) {
        vectorized!(match self {
            Kernel::Linear => {}
            Kernel::Rbf { gamma } => {
                for x in measures {
                    *x = decay(gamma * *x);
                }
            }
            Kernel::Poly { gamma, coef0, degree } => {
                for part in measures.chunks_mut(64) {
                    let mut bases = [0.0; 64];
                    for (base, x) in bases.iter_mut().zip(&mut *part) {
                        (*base, *x) = (gamma * *x + coef0, 1.0);
                    }
                    for _ in 0..degree {
                        part.iter_mut().zip(&bases).for_each(|(x, base)| *x *= base);
                    }
                }
            }
            Kernel::Sigmoid { gamma, coef0 } => {
                for x in measures {
                    *x = tanh(gamma * *x + coef0);
                }
            }
        })
    }
}

/// The variance of all the numbers of a table together, zeros included, before its centring.
pub fn variance(layout: &Layout, matrix: &Matrix) -> f64 {
    let (rows, columns) = (matrix.rows() as f64, layout.nominal_width() as f64);
    let mut sums = vec![0.0; matrix.width()];
    matrix.add_to(&mut sums);
    let centre = |column: usize| layout.centre().get(column).copied().unwrap_or(0.0);
    let mean = (sums.iter().sum::<f64>() / rows + layout.centre().iter().sum::<f64>()) / columns;
    // A number's distance from the mean is its stored value plus its column's offset.
    let of_offset = |(column, sum): (usize, &f64)| {
        (centre(column) - mean) * (2.0 * sum + rows * (centre(column) - mean))
    };
    let stored: f64 = matrix.squared_norms().into_iter().map(f64::from).sum();
    let gaps = rows * (columns - sums.len() as f64) * mean * mean;
    (stored + sums.iter().enumerate().map(of_offset).sum::<f64>() + gaps) / (rows * columns)
}

/// `exp(-x)` for `x >= 0`, in steps that vectors can take. It stops falling at `exp(-60)`, well
/// above the subnormal numbers, which are slow.
#[inline(always)]
fn decay(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 1.5 * (1 << 23) as f32;
    // ln 2 in two parts, the first with so few bits that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let x = -x.min(60.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUND;
    let twos = rounded - ROUND;
    let rest = x - twos * LN_2[0] - twos * LN_2[1];
    let mut series = 1.0 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series * rest + 1.0 / factorial;
    }
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    let (fall, square) = (decay(2.0 * x.abs()), x * x);
    // Near zero `1 - fall` cancels, and the series is the more exact.
    let series =
        x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0 - square * (17.0 / 315.0))));
    if square < 0.03 { series } else { ((1.0 - fall) / (1.0 + fall)).copysign(x) }
}
