//! Turns columns into rows, a square of 16-byte vectors at a time.

use bytemuck::Pod;

/// Writes `columns[j][i]` to `out[i * stride + j]`. The columns are equally long, and `T` is one
/// or four bytes wide.
pub fn transpose<T: Pod>(columns: &[&[T]], out: &mut [T], stride: usize) {
    match const { size_of::<T>() } {
        1 => by_squares::<T, 16>(columns, out, stride),
        _ => by_squares::<T, 4>(columns, out, stride),
    }
}

#[inline(always)]
fn by_squares<T: Pod, const N: usize>(columns: &[&[T]], out: &mut [T], stride: usize) {
    // Few enough rows that their cache lines stay loaded until every column has been written.
    const STRIP: usize = 64;
    let rows = columns.first().map_or(0, |column| column.len());
    let (groups, _) = columns.as_chunks::<N>();
    let whole = rows / N * N;
    for strip in (0..whole).step_by(STRIP) {
        for (g, group) in groups.iter().enumerate() {
            for i in (strip..whole.min(strip + STRIP)).step_by(N) {
                let mut square = [[T::zeroed(); N]; N];
                for (vector, column) in square.iter_mut().zip(group) {
                    vector.copy_from_slice(&column[i..i + N]);
                }
                for _ in 0..N.ilog2() {
                    let before = square;
                    for j in 0..N / 2 {
                        [square[2 * j], square[2 * j + 1]] = zip(before[j], before[j + N / 2]);
                    }
                }
                for (r, vector) in square.iter().enumerate() {
                    out[(i + r) * stride + g * N..][..N].copy_from_slice(vector);
                }
            }
        }
    }
    for (j, column) in columns.iter().enumerate() {
        let done = if j < groups.len() * N { whole } else { 0 };
        for i in done..rows {
            out[i * stride + j] = column[i];
        }
    }
}

/// `a[0], b[0], a[1], b[1], ..`
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<T: Pod, const N: usize>(a: [T; N], b: [T; N]) -> [[T; N]; 2] {
    use std::arch::x86_64::*;
    let read = |vector| bytemuck::pod_read_unaligned::<__m128i>(bytemuck::cast_slice(vector));
    let (a, b) = (read(&a), read(&b));
    // SAFETY: every x86-64 CPU has SSE2.
    let halves = unsafe {
        match N {
            16 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            _ => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
        }
    };
    halves.map(|half| {
        let mut vector = [T::zeroed(); N];
        vector.copy_from_slice(bytemuck::cast_slice(&[half]));
        vector
    })
}

/// `a[0], b[0], a[1], b[1], ..`
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn zip<T: Pod, const N: usize>(a: [T; N], b: [T; N]) -> [[T; N]; 2] {
    [0, N / 2].map(|half| std::array::from_fn(|j| [&a, &b][j % 2][half + j / 2]))
}
