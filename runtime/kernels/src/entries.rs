//! A block's features as one list of entries per row, for kernels that only visit what is not zero.

use std::borrow::Cow;
use std::ops::Range;

use crate::block::{Block, Feature, Number, Values};
use crate::with_numbers;

/// Gives every number of every feature a key, before the sparse features' widths are known. The
/// dense features come first. After them, the sparse ones take turns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keys {
    /// The numbers in all dense features.
    pub dense: u32,
    /// For each sparse feature, its last index and one more.
    pub sparse: Vec<u32>,
}

impl Keys {
    /// How many numbers a row would have if it were written out in full.
    pub fn width(&self) -> usize {
        self.dense as usize + self.sparse.iter().map(|&width| width as usize).sum::<usize>()
    }

    /// For a sparse feature's key: which sparse feature it is, and the index in it.
    #[inline]
    pub fn origin(&self, key: u32) -> Option<(usize, u32)> {
        let (turn, features) = (key.checked_sub(self.dense)?, self.sparse.len().max(1) as u32);
        Some(((turn % features) as usize, turn / features))
    }

    /// Whether a key lies within its feature's width.
    #[inline]
    pub fn holds(&self, key: u32) -> bool {
        self.origin(key).is_none_or(|(at, index)| self.sparse.get(at).is_some_and(|&w| index < w))
    }
}

/// The sparse features' indices are too large for every number to have a 32-bit key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TooWide;

/// A row's entries are in no particular order, and some may be zero.
pub struct Entries<'a> {
    pub space: Keys,
    starts: Vec<usize>,
    pub keys: Cow<'a, [u32]>,
    pub values: Cow<'a, [f64]>,
}

impl<'a> Entries<'a> {
    pub fn new(block: &Block<'a>) -> Result<Self, TooWide> {
        let (mut dense, mut sparse) = (0, Vec::new());
        for feature in &block.features {
            match feature.values {
                Values::Dense { width, .. } => dense += width,
                Values::Sparse { offsets, indices, .. } => {
                    let last = indices[span(offsets, 0..block.rows)].iter().copied().max();
                    sparse.push(last.map_or(Some(0), |last| last.checked_add(1)).ok_or(TooWide)?);
                }
            }
        }
        let widest = sparse.iter().max().map_or(0, |&width| width as usize);
        u32::try_from(dense + widest * sparse.len()).map_err(|_| TooWide)?;
        let space = Keys { dense: dense as u32, sparse };
        if let [Feature { values: Values::Sparse { offsets, indices, values }, affine: None }] =
            block.features[..]
        {
            let all = span(offsets, 0..block.rows);
            let starts = offsets[..=block.rows].iter().map(|&at| at as usize - all.start).collect();
            let (keys, values) = (indices[all.clone()].into(), values[all].into());
            return Ok(Self { space, starts, keys, values });
        }
        Ok(Self::copied(block, space))
    }

    fn copied(block: &Block, space: Keys) -> Self {
        let dense = space.dense as usize;
        let sparse = block.features.iter().filter_map(|feature| match feature.values {
            Values::Sparse { offsets, indices, values } => {
                Some((offsets, indices, values, feature.affine))
            }
            Values::Dense { .. } => None,
        });
        let sparse: Vec<_> = sparse.collect();
        let listed = sparse.iter().map(|(offsets, ..)| span(offsets, 0..block.rows).len());
        let most = block.rows * dense + listed.sum::<usize>();
        let (mut keys, mut values) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let (mut starts, mut row_keys) = (vec![0], vec![0; dense]);
        let mut tile = vec![0.0; TILE.min(block.rows) * dense];
        for row in 0..block.rows {
            for (first, &(offsets, indices, numbers, affine)) in (space.dense..).zip(&sparse) {
                for at in span(offsets, row..row + 1) {
                    let (index, x) = (indices[at], numbers[at]);
                    keys.push(first + index * sparse.len() as u32);
                    values.push(affine.map_or(x, |a| a.sparse(index as usize, x)));
                }
            }
            if row % TILE == 0 {
                fill(&mut tile, dense, block, row..block.rows.min(row + TILE));
            }
            let (row_values, mut len) = (&mut tile[row % TILE * dense..][..dense], 0);
            for key in 0..dense {
                let x = row_values[key];
                (row_keys[len], row_values[len]) = (key as u32, x);
                len += usize::from(x != 0.0);
            }
            keys.extend_from_slice(&row_keys[..len]);
            values.extend_from_slice(&row_values[..len]);
            starts.push(keys.len());
        }
        Self { space, starts, keys: keys.into(), values: values.into() }
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Where a row is in `keys` and `values`.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        let values = self.values[self.span(row)].iter().copied();
        self.keys[self.span(row)].iter().copied().zip(values)
    }

    pub(crate) fn take(&self, rows: &[usize]) -> Entries<'static> {
        let (mut starts, mut keys, mut values) = (vec![0], Vec::new(), Vec::new());
        for &row in rows {
            keys.extend_from_slice(&self.keys[self.span(row)]);
            values.extend_from_slice(&self.values[self.span(row)]);
            starts.push(keys.len());
        }
        Entries { space: self.space.clone(), starts, keys: keys.into(), values: values.into() }
    }
}

/// This many rows are taken from each column at a time, so that its cache lines are fetched once.
const TILE: usize = 16;

/// Writes the `dense` numbers of each of some rows, row after row.
fn fill(tile: &mut [f64], dense: usize, block: &Block, rows: Range<usize>) {
    let mut first = 0;
    for Feature { values, affine } in &block.features {
        let Values::Dense { numbers, width } = *values else { continue };
        with_numbers!(numbers, all => {
            let all = &all[rows.start * width..rows.end * width];
            for j in 0..width {
                for row in 0..rows.len() {
                    let x = all[row * width + j].widen();
                    tile[row * dense + first + j] = affine.map_or(x, |affine| affine.dense(j, x));
                }
            }
        });
        first += width;
    }
}

fn span(offsets: &[i32], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start] as usize..offsets[rows.end] as usize
}

/// Gives some keys places in a table whose length follows their number, however large they are.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranks<'a> {
    pub len: usize,
    /// The key in each place, rising. If there are none, a key is its own place.
    pub listed: Cow<'a, [u32]>,
}

impl Ranks<'_> {
    /// The table has no more than about `slack` places for each of the keys, which may repeat.
    pub(crate) fn new(keys: &[&[u32]], slack: usize) -> Self {
        let last = keys.iter().filter_map(|keys| keys.iter().copied().max()).max();
        let len = last.map_or(0, |last| last as usize + 1);
        if len <= slack * keys.iter().map(|keys| keys.len()).sum::<usize>() {
            return Self { len, listed: Cow::Borrowed(&[]) };
        }
        let listed = crate::layout::distinct(&keys.concat());
        Self { len: listed.len(), listed: listed.into() }
    }

    /// A key's place. It is `len` or more for some of the keys that were not given.
    #[inline(always)]
    pub fn place(&self, key: u32) -> usize {
        match self.listed.is_empty() {
            true => key as usize,
            false => self.listed.binary_search(&key).unwrap_or(self.len),
        }
    }

    #[inline(always)]
    pub fn key(&self, place: usize) -> u32 {
        self.listed.get(place).map_or(place as u32, |key| *key)
    }
}

/// The slack of a table that lives for one block: clearing it is then still cheaper than searching.
pub(crate) const SCRATCH_SLACK: usize = 128;
