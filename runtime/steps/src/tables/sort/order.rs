//! Finds the order of rows from their keys, which compare as bytes.
//!
//! A key is not sorted itself: a dozen of its bytes are, in one integer with the row's place. Only
//! bytes that differ between the rows are taken, so a few columns of numbers or of short text need
//! one sort. Rows that tie are sorted again by the bytes that follow.

use arrow::array::{Array, BinaryArray};
use rayon::prelude::*;

/// The bits of an entry that hold a row's place in its batch, and its batch.
const ROW_BITS: u32 = 13;
const PLACE_BITS: u32 = 32;
pub const MOST_ROWS: usize = 1 << ROW_BITS;
pub const MOST_BATCHES: usize = 1 << (PLACE_BITS - ROW_BITS);
/// The bytes of key in an entry, and how many are looked at to choose them.
const TAKEN: usize = 12;
const WINDOW: usize = 48;
/// Fewer rows than this are sorted by comparing their keys, and more than that on all threads.
const FEW: usize = 16;
const MANY: usize = 1 << 13;

/// Some bytes of a row's key, above its place. So ties keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry(u128);

impl Entry {
    /// The row's batch, and its place in that.
    pub fn place(self) -> (usize, usize) {
        let place = self.0 as u32 as usize;
        (place >> ROW_BITS, place % MOST_ROWS)
    }
}

/// The rows of some batches, in order. No key may be the start of another.
pub fn sorted(keys: &[&BinaryArray]) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(keys.iter().map(|keys| keys.len()).sum());
    for (batch, keys) in keys.iter().enumerate() {
        entries.extend((0..keys.len()).map(|row| Entry((batch << ROW_BITS | row) as u128)));
    }
    Keys(keys).sort(&mut entries, 0);
    entries
}

struct Keys<'a>(&'a [&'a BinaryArray]);

impl Keys<'_> {
    /// A row's key from a byte on.
    #[inline]
    fn of(&self, entry: Entry, from: usize) -> &[u8] {
        let (batch, row) = entry.place();
        self.0[batch].value(row).get(from..).unwrap_or_default()
    }

    /// The entries are in the order of their places, and their keys agree before `from`.
    fn sort(&self, entries: &mut [Entry], mut from: usize) {
        if entries.len() < FEW {
            return entries.sort_by_key(|entry| self.of(*entry, from));
        }
        let (mut differing, longest) = loop {
            let (differing, longest) = self.differences(entries, from);
            match differing.is_empty() {
                true if longest <= WINDOW => return,
                true => from += WINDOW,
                false => break (differing, longest),
            }
        };
        let rest = differing.get(TAKEN).copied().or((longest > WINDOW).then_some(WINDOW));
        differing.truncate(TAKEN);
        let fill = |entries: &mut [Entry]| {
            for entry in entries {
                let key = self.of(*entry, from);
                let byte = |at: &usize| u128::from(key.get(*at).copied().unwrap_or(0));
                let taken = differing.iter().fold(0, |taken, at| taken << 8 | byte(at));
                *entry = Entry(taken << PLACE_BITS | u128::from(entry.0 as u32));
            }
        };
        let ties = |a: &Entry, b: &Entry| (a.0 ^ b.0) >> PLACE_BITS == 0;
        if entries.len() < MANY {
            fill(entries);
            entries.sort_unstable();
            if let Some(rest) = rest {
                entries.chunk_by_mut(ties).for_each(|tied| self.sort(tied, from + rest));
            }
        } else {
            entries.par_chunks_mut(MANY).for_each(fill);
            sort_in_parts(entries, 2 * rayon::current_num_threads());
            if let Some(rest) = rest {
                entries.par_chunk_by_mut(ties).for_each(|tied| self.sort(tied, from + rest));
            }
        }
    }

    /// The places in the window at `from` where not all keys agree, and the longest key from there.
    fn differences(&self, entries: &[Entry], from: usize) -> (Vec<usize>, usize) {
        let first = self.of(entries[0], from);
        let first: [u8; WINDOW] = std::array::from_fn(|at| first.get(at).copied().unwrap_or(0));
        // A key that has ended already differs from every longer one.
        let of_some = |entries: &[Entry]| {
            let (mut bits, mut longest) = ([0; WINDOW], 0);
            for entry in entries {
                let key = self.of(*entry, from);
                longest = key.len().max(longest);
                bits.iter_mut().zip(first).zip(key).for_each(|((bits, a), b)| *bits |= a ^ b);
            }
            (bits, longest)
        };
        let unite = |a: ([u8; WINDOW], usize), b: ([u8; WINDOW], usize)| {
            (std::array::from_fn(|at| a.0[at] | b.0[at]), a.1.max(b.1))
        };
        let (bits, longest) = match entries.len() < MANY {
            true => of_some(entries),
            false => entries.par_chunks(MANY).map(of_some).reduce(|| ([0; WINDOW], 0), unite),
        };
        ((0..WINDOW).filter(|at| bits[*at] != 0).collect(), longest)
    }
}

/// The standard library's sort, on each thread's share, is about twice as fast as rayon's.
fn sort_in_parts(entries: &mut [Entry], parts: usize) {
    if parts < 4 || entries.len() < MANY || entries.is_sorted() {
        return entries.sort_unstable();
    }
    let (lower, _, upper) = entries.select_nth_unstable(entries.len() / 2);
    rayon::join(|| sort_in_parts(lower, parts / 2), || sort_in_parts(upper, parts / 2));
}
