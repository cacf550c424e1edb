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
        stable(items, &mut self.spare, goes_left)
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
        let left = stable(items, &mut self.spare, |row| marks[row] != rest_go_left);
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

/// Writes each item to both sides and advances one of them, since a branch would be a coin toss.
#[inline(never)]
fn stable<T: Row>(items: &mut [T], spare: &mut [T], goes_left: impl Fn(usize) -> bool) -> usize {
    let spare = &mut spare[..items.len()];
    let mut left = 0;
    for at in 0..items.len() {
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
