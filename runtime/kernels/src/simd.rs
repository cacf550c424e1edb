//! The one place that picks vector instructions: AVX-512, AVX2, NEON or none, at run time.
//!
//! The environment variable `SHEAF_SIMD` (`avx2` or `scalar`) caps the choice.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use bytemuck::Pod;
use pulp::{Arch, Simd, WithSimd};

static ARCH: LazyLock<Arch> = LazyLock::new(|| match std::env::var("SHEAF_SIMD").as_deref() {
    Ok("scalar") => Arch::Scalar,
    #[cfg(target_arch = "x86_64")]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Runs `op` with the widest vectors allowed. Only what is inlined into its `with_simd` gets them.
#[inline]
pub fn dispatch<Op: WithSimd>(op: Op) -> Op::Output {
    ARCH.dispatch(op)
}

/// Evaluates an expression with its plain loops compiled for the widest vectors allowed. Mark what
/// it calls `#[inline(always)]`.
#[macro_export]
macro_rules! vectorized {
    ($work:expr) => {
        $crate::simd::vectorized(
            #[inline(always)]
            || $work,
        )
    };
}

/// [`vectorized!`](crate::vectorized) for a closure, which must be marked `#[inline(always)]` too.
#[inline]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    dispatch(work)
}

/// The widest vectors allowed, for a kernel that names its instructions.
pub(crate) fn arch() -> Arch {
    *ARCH
}

/// How many numbers a [`Line`] holds.
pub const LINE: usize = 16;

/// A cache line of numbers, which is a whole number of vectors on every CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Line(pub [f32; LINE]);

// SAFETY: a line is 64 bytes of floats with no padding, and any bits are a float.
unsafe impl bytemuck::Zeroable for Line {}
// SAFETY: as above.
unsafe impl Pod for Line {}

/// Numbers that start on a cache line, and fill a whole number of lines.
#[derive(Clone, Debug, Default)]
pub struct Aligned<T = f32>(Vec<Line>, PhantomData<T>);

impl<T: Pod> Aligned<T> {
    pub const PER_LINE: usize = size_of::<Line>() / size_of::<T>();

    pub fn zeros(len: usize) -> Self {
        Self::filled(T::zeroed(), len)
    }

    #[inline(always)]
    pub fn filled(value: T, len: usize) -> Self {
        let mut line = Line::default();
        bytemuck::cast_slice_mut(std::slice::from_mut(&mut line)).fill(value);
        Self(vec![line; len.div_ceil(Self::PER_LINE)], PhantomData)
    }

    /// Makes room for at least `len` numbers.
    pub fn grow(&mut self, len: usize) {
        self.0.resize(self.0.len().max(len.div_ceil(Self::PER_LINE)), Line::default());
    }
}

impl Aligned {
    pub fn lines(&self) -> &[Line] {
        &self.0
    }

    pub fn lines_mut(&mut self) -> &mut [Line] {
        &mut self.0
    }
}

impl<T: Pod> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

/// The sum of `term(a[j], b[j])`, taken in an order that vectors can follow.
#[inline(always)]
pub fn sum_pairs(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a_lines, a_rest), (b_lines, b_rest)) = (a.as_chunks::<LINE>(), b.as_chunks::<LINE>());
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum();
    if a_lines.is_empty() {
        return rest;
    }
    let mut sums = [0.0; LINE];
    for (a, b) in a_lines.iter().zip(b_lines) {
        for j in 0..LINE {
            sums[j] += term(a[j], b[j]);
        }
    }
    // Hidden from the optimizer, which would otherwise narrow the loop's vectors to suit this sum.
    let sums = std::hint::black_box(sums);
    let sums: [f32; 4] =
        std::array::from_fn(|j| (sums[j] + sums[j + 8]) + (sums[j + 4] + sums[j + 12]));
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
}

/// The least of `numbers`, which are one or more whole lines.
#[inline(always)]
pub fn least<S: Simd>(simd: S, numbers: &[f32]) -> f32 {
    let vectors = S::as_simd_f32s(numbers).0;
    let mut least = vectors[0];
    for &vector in &vectors[1..] {
        least = simd.min_f32s(least, vector);
    }
    simd.reduce_min_f32s(least)
}

/// Turns the bits of a float into an integer with the same order, and back.
#[inline(always)]
pub fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// A bit for each of `numbers` that is at most `limit`.
#[inline(always)]
pub fn at_most(numbers: &[f32; LINE], limit: f32) -> u32 {
    let mut bits = 0;
    for (place, &number) in numbers.iter().enumerate() {
        bits |= u32::from(number <= limit) << place;
    }
    bits
}

/// The places of the bits that are set.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

/// Starts loading `bytes` into the cache.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    for _line in bytes.chunks(size_of::<Line>()) {
        // SAFETY: every x86-64 CPU has SSE, and a prefetch changes nothing.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(
                _line.as_ptr().cast(),
            );
        }
    }
}

/// Starts loading an item into the cache, if there is such an item.
#[inline(always)]
pub fn load_ahead<T: Pod>(items: &[T], at: usize) {
    if let Some(item) = items.get(at) {
        prefetch(bytemuck::bytes_of(item));
    }
}
