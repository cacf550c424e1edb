//! The two precisions in which scores are worked out.

use std::ops::{Add, Mul};

pub(super) trait Real:
    bytemuck::Pod + Default + Add<Output = Self> + Mul<Output = Self>
{
    fn from_f64(x: f64) -> Self;

    /// The logarithm of a positive, normal number, within a few units in the last place. Unlike
    /// the standard library's, it has no branch or call, so a loop over it uses vectors.
    fn log(self) -> Self;
}

macro_rules! real {
    ($float:ident, $bits:ident, $terms:literal) => {
        impl Real for $float {
            #[inline(always)]
            fn from_f64(x: f64) -> Self {
                x as $float
            }

            #[inline(always)]
            fn log(self) -> Self {
                use std::$float::consts::{FRAC_1_SQRT_2, LN_2};
                const SHIFT: u32 = $float::MANTISSA_DIGITS - 1;
                // self = m * 2^exponent, with m between the square roots of 1/2 and of 2.
                let bits = self.to_bits() as $bits;
                let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as $bits) >> SHIFT;
                let m = $float::from_bits(bits.wrapping_sub(exponent << SHIFT) as _);
                // ln(m) = 2 (z + z^3/3 + z^5/5 + ..), where z is at most 0.172.
                let z = (m - 1.0) / (m + 1.0);
                let mut series = 0.0;
                for k in (0..$terms).rev() {
                    series = series * (z * z) + 2.0 / (2 * k + 1) as $float;
                }
                exponent as i32 as $float * LN_2 + z * series
            }
        }
    };
}

real!(f32, i32, 4);
real!(f64, i64, 10);
