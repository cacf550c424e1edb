//! Products of bytes, which are exact.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use bytemuck::cast;

use super::{Panels, Product};
use crate::matrix::Row;
use crate::simd::{Aligned, arch};

/// Proof that the CPU multiplies vectors of bytes.
#[derive(Clone, Copy, Debug)]
pub struct ByteProducts(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    /// One instruction, which is four times as quick per entry as floats are. The CPU has AVX-512 VNNI.
    #[cfg(target_arch = "x86_64")]
    Fours(pulp::x86::V4),
    /// Three, which are twice as quick. On the way, the sum of two products must fit 16 bits.
    #[cfg(target_arch = "x86_64")]
    Pairs(pulp::x86::V3),
}

impl ByteProducts {
    pub fn detect() -> Option<Self> {
        match arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(simd) if is_x86_feature_detected!("avx512vnni") => {
                Some(Self(Instructions::Fours(simd)))
            }
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3(simd) => Some(Self(Instructions::Pairs(simd))),
            _ => None,
        }
    }

    /// The greatest byte that panels may hold.
    pub fn greatest(self) -> u8 {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Fours(_) => 255,
            #[cfg(target_arch = "x86_64")]
            Instructions::Pairs(_) => 127,
        }
    }

    /// As [`multiply`](super::multiply), where each number is the bits of four bytes, signed in `rows` and unsigned
    /// in `panels`, and each result is the bits of an `i32`.
    pub fn multiply(self, rows: &[Row], panels: &Panels, chosen: Range<usize>, out: &mut Aligned) {
        let Some(_product) = Product::new(rows, panels, chosen, out) else { return };
        match self.0 {
            // SAFETY: `Fours` is made only where the CPU has these features.
            #[cfg(target_arch = "x86_64")]
            Instructions::Fours(simd) => unsafe { by_fours(simd, _product) },
            // SAFETY: `V3` is proof of AVX2.
            #[cfg(target_arch = "x86_64")]
            Instructions::Pairs(simd) => unsafe { by_pairs(simd, _product) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vnni")]
fn by_fours(simd: pulp::x86::V4, product: Product) {
    product.run(simd, |a, b, sum| cast(_mm512_dpbusd_epi32(cast(sum), cast(b), cast(a))));
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn by_pairs(simd: pulp::x86::V3, product: Product) {
    product.run(simd, |a, b, sum| {
        let pairs = _mm256_maddubs_epi16(cast(b), cast(a));
        cast(_mm256_add_epi32(cast(sum), _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
    });
}
