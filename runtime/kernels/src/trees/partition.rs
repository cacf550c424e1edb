//! Sends a node's rows to its two children. Both keep their order, so reads always run forward.

use super::bins::{Codes, Column};

/// Something that stands for a row.
pub trait Row: Copy + Default {
    fn row(&self) -> usize;
}

impl Row for u32 {
    #[inline(always)]
    fn row(&self) -> usize {
        *self as usize
    }
}

/// Room to partition some of a fixed number of rows. Each method moves the items that go left to
/// the front, and gives their number.
pub struct Partition<T> {
    spare: Vec<T>,
    /// By row; all false between calls.
    marks: Vec<bool>,
}

impl<T: Row> Partition<T> {
    pub fn new(rows: usize) -> Self {
        Self { spare: vec![T::default(); rows], marks: vec![false; rows] }
    }

    #[inline]
    pub fn by_row(&mut self, items: &mut [T], goes_left: impl Fn(usize) -> bool) -> usize {
        stable(items, &mut self.spare, Done::default(), goes_left)
    }

    /// For a sparse feature: `entry_goes_left` is asked about the places in `listed`, and rows that
    /// are not listed follow `rest_go_left`.
    pub fn by_entry(
        &mut self,
        items: &mut [T],
        listed: &[u32],
        entry_goes_left: impl Fn(usize) -> bool,
        rest_go_left: bool,
    ) -> usize {
        if items.len() * 8 < listed.len() {
            let find = |row| listed.binary_search(&(row as u32));
            return self.by_row(items, |row| find(row).map_or(rest_go_left, &entry_goes_left));
        }
        for (at, row) in listed.iter().enumerate() {
            self.marks[row.row()] = entry_goes_left(at) != rest_go_left;
        }
        let marks = self.marks.as_slice();
        let left =
            stable(items, &mut self.spare, Done::default(), |row| marks[row] != rest_go_left);
        listed.iter().for_each(|row| self.marks[row.row()] = false);
        left
    }

    #[inline]
    pub fn by_code(
        &mut self,
        items: &mut [T],
        column: &Column,
        goes_left: impl Fn(u16) -> bool,
    ) -> usize {
        match &column.codes {
            Codes::Narrow(codes) => {
                let codes = codes.as_slice();
                self.by_row(items, move |row| goes_left(codes[row].into()))
            }
            Codes::Wide(codes) => {
                let codes = codes.as_slice();
                self.by_row(items, move |row| goes_left(codes[row]))
            }
            Codes::Sparse { rows, codes, rest } => {
                self.by_entry(items, rows, |at| goes_left(codes[at]), goes_left(*rest))
            }
        }
    }
}

impl Partition<u32> {
    /// Bit `code % 32` of `set[code / 32]` says whether a code goes left.
    pub fn by_set(&mut self, rows: &mut [u32], column: &Column, set: &[u32]) -> usize {
        let goes_left = |code: u16| set[usize::from(code) / 32] >> (code % 32) & 1 == 1;
        let Codes::Narrow(codes) = &column.codes else {
            return self.by_code(rows, column, goes_left);
        };
        let done = match crate::simd::arch() {
            // SAFETY: `V4` is proof of AVX-512 and of `popcnt`.
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4(_) => unsafe { by_sixteen(rows, &mut self.spare, codes, set) },
            _ => Done::default(),
        };
        stable(rows, &mut self.spare, done, |row| goes_left(codes[row].into()))
    }
}

/// How far a partition has got. Of the items done, those that went right are in the spare room.
#[derive(Default)]
struct Done {
    items: usize,
    left: usize,
}

/// Does all but the last few of the rising `rows`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,popcnt")]
fn by_sixteen(rows: &mut [u32], spare: &mut [u32], codes: &[u8], set: &[u32]) -> Done {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    let set: __m512i = cast(std::array::from_fn::<u32, 16, _>(|at| *set.get(at).unwrap_or(&0)));
    let all = |x: usize| _mm512_set1_epi32(x as i32);
    let (mut items, mut left) = (0, 0);
    while let Some(&group) = rows[items..].first_chunk::<16>() {
        let (first, last, group) = (rows[items] as usize, rows[items + 15] as usize, cast(group));
        let Some(window) = codes[first..].first_chunk::<256>() else { break };
        // Each lane gets its row's code in its low byte. Near rows come from registers, which is
        // several times quicker than a gather.
        let words = if last - first < 256 {
            let [a, b, c, d]: [__m512i; 4] = cast(*window);
            let offsets = _mm512_sub_epi32(group, all(first));
            let places = _mm512_srli_epi32::<2>(offsets);
            let words = _mm512_mask_blend_epi32(
                _mm512_test_epi32_mask(offsets, all(128)),
                _mm512_permutex2var_epi32(a, places, b),
                _mm512_permutex2var_epi32(c, places, d),
            );
            _mm512_rorv_epi32(words, _mm512_slli_epi32::<3>(offsets))
        } else if _mm512_cmpgt_epu32_mask(group, all(codes.len() - 4)) == 0 {
            // SAFETY: four bytes from each row lie within `codes`, and rows are below 2^30.
            unsafe { _mm512_i32gather_epi32::<1>(group, codes.as_ptr().cast()) }
        } else {
            break;
        };
        let places = _mm512_and_si512(_mm512_srli_epi32::<5>(words), all(7));
        let bits = _mm512_rorv_epi32(_mm512_permutexvar_epi32(places, set), words);
        let sides = _mm512_test_epi32_mask(bits, all(1));
        let packed = |sides| cast::<_, [u32; 16]>(_mm512_maskz_compress_epi32(sides, group));
        rows[left..][..16].copy_from_slice(&packed(sides));
        spare[items - left..][..16].copy_from_slice(&packed(!sides));
        (items, left) = (items + 16, left + sides.count_ones() as usize);
    }
    Done { items, left }
}

/// Writes each item to both sides and advances one of them, since a branch would be a coin toss.
#[inline(never)]
fn stable<T: Row>(
    items: &mut [T],
    spare: &mut [T],
    done: Done,
    goes_left: impl Fn(usize) -> bool,
) -> usize {
    let spare = &mut spare[..items.len()];
    let mut left = done.left.min(done.items);
    for at in done.items..items.len() {
        let item = items[at];
        let side = goes_left(item.row());
        // SAFETY: `left <= at`, and `at` is within both slices.
        unsafe {
            *items.get_unchecked_mut(left) = item;
            *spare.get_unchecked_mut(at - left) = item;
        }
        left += usize::from(side);
    }
    let right = &mut items[left..];
    right.copy_from_slice(&spare[..right.len()]);
    left
}
