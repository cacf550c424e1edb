//! Sums a leaf's gradients by bin, for every column at once.

use std::ops::Range;

use super::loss::Pair;
use crate::lists::Lists;
use crate::simd::prefetch;
use crate::trees::Bins;
use crate::trees::bins::{Codes, Column, DENSE_FROM};

const TILE: usize = 16;
/// Past 256, so that one code in two columns does not share an address modulo the page size.
const STRIDE: usize = 256 + 8;

/// A column, and where its bins lie in a histogram. The last is for nulls.
pub struct Slot<'a> {
    pub column: &'a Column,
    pub cells: Range<usize>,
    /// The code that is left out of the sums, to be found from the leaf's total.
    pub implied: Option<usize>,
}

/// A byte for each row, which holds the code of one slot, or those of two that have few.
#[derive(Clone, Copy)]
struct Lane {
    slot: usize,
    /// The number of its codes in use. The other slot's code counts in multiples of this.
    codes: usize,
    other: Option<usize>,
}

/// Up to 16 lanes, row by row.
struct Tile {
    lanes: Vec<Lane>,
    codes: Vec<[u8; TILE]>,
}

/// The columns that can be split, arranged so that a row's codes are read together.
pub struct Layout<'a> {
    pub slots: Vec<Slot<'a>>,
    pub cells: usize,
    tiles: Vec<Tile>,
    /// Categories with too many bins for a tile: the first cell, and the codes.
    wide: Vec<(usize, &'a [u16])>,
    /// For each row, its cells among the columns that have an implied code.
    scattered: Lists<u32>,
    /// The additions that an average row takes.
    work: usize,
}

impl<'a> Layout<'a> {
    pub fn new(bins: &'a Bins, least_rows: usize) -> Self {
        let rows = bins.rows;
        let commonest = |column: &Column| {
            let (code, count) = (0..).zip(&column.counts).max_by_key(|(_, count)| **count)?;
            Some((code, rows - *count as usize))
        };
        let usable = bins.columns.iter().filter_map(|column| {
            let (code, others) = commonest(column).filter(|(_, others)| *others >= least_rows)?;
            Some((column, (others * DENSE_FROM < rows).then_some(code)))
        });
        let usable: Vec<(&Column, Option<usize>)> = usable.collect();
        // A few columns that are nearly constant cost less in a tile than a list per row does.
        let many_are_thin = usable.iter().filter(|(_, code)| code.is_some()).count() > TILE;

        let (mut slots, mut narrow, mut wide, mut cells) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for (column, common) in usable {
            let implied = match &column.codes {
                Codes::Sparse { rest, .. } => Some(usize::from(*rest)),
                _ => common.filter(|_| many_are_thin),
            };
            match &column.codes {
                Codes::Narrow(_) if implied.is_none() => narrow.push(slots.len()),
                Codes::Wide(codes) if implied.is_none() => wide.push((cells, codes.as_slice())),
                _ => {}
            }
            slots.push(Slot { column, cells: cells..cells + column.counts.len(), implied });
            cells += column.counts.len();
        }
        let lanes = pair_up(&slots, narrow);
        let tiles = lanes.chunks(TILE).map(|lanes| {
            let mut codes = vec![[0; TILE]; rows];
            for (at, lane) in lanes.iter().enumerate() {
                slots[lane.slot].column.codes.for_each(|row, code| codes[row][at] = code as u8);
                if let Some(other) = lane.other {
                    let add =
                        |row: usize, code| codes[row][at] += (usize::from(code) * lane.codes) as u8;
                    slots[other].column.codes.for_each(add);
                }
            }
            Tile { lanes: lanes.to_vec(), codes }
        });
        let tiles = tiles.collect();
        let scattered = Lists::collect(rows, |emit| {
            for slot in slots.iter().filter(|slot| slot.implied.is_some()) {
                slot.column.codes.for_each(|row, code| {
                    if slot.implied != Some(code.into()) {
                        emit(row, slot.cells.start as u32 + u32::from(code));
                    }
                });
            }
        });
        let work = lanes.len() + 2 * (wide.len() + scattered.total() / rows);
        Self { slots, cells, tiles, wide, scattered, work }
    }

    /// Overwrites `histogram`. Implied cells are left at zero.
    pub fn sum(&self, rows: &[u32], pairs: &[Pair], histogram: &mut [Pair]) {
        self.sum_in_parts(rows, pairs, histogram, rayon::current_num_threads());
    }

    /// Integer sums are exact, so the number of parts may follow the number of threads.
    fn sum_in_parts(&self, rows: &[u32], pairs: &[Pair], histogram: &mut [Pair], parts: usize) {
        if parts > 1 && rows.len() * self.work > (1 << 18) + 8 * self.cells {
            let (first, second) = rows.split_at(rows.len() / parts * (parts / 2));
            let mut other = vec![0; self.cells];
            rayon::join(
                || self.sum_in_parts(first, pairs, histogram, parts / 2),
                || self.sum_in_parts(second, pairs, &mut other, parts - parts / 2),
            );
            histogram.iter_mut().zip(other).for_each(|(cell, other)| *cell += other);
            return;
        }
        histogram.fill(0);
        for tile in &self.tiles {
            self.sum_tile(tile, rows, pairs, histogram);
        }
        for &(first, codes) in &self.wide {
            for &row in rows {
                histogram[first + usize::from(codes[row as usize])] += pairs[row as usize];
            }
        }
        if self.scattered.total() > 0 {
            for &row in rows {
                let pair = pairs[row as usize];
                for &cell in self.scattered.of(row as usize) {
                    histogram[cell as usize] += pair;
                }
            }
        }
    }

    fn sum_tile(&self, tile: &Tile, rows: &[u32], pairs: &[Pair], histogram: &mut [Pair]) {
        macro_rules! by_width {
            ($($width:literal)*) => {
                match tile.lanes.len() {
                    $($width => self.sum_lanes::<$width>(tile, rows, pairs, histogram),)*
                    _ => self.sum_lanes::<TILE>(tile, rows, pairs, histogram),
                }
            };
        }
        by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    }

    /// With a fixed width and stride, each addition is one load of a code and one update of memory.
    #[inline(never)]
    fn sum_lanes<const WIDTH: usize>(
        &self,
        tile: &Tile,
        rows: &[u32],
        pairs: &[Pair],
        histogram: &mut [Pair],
    ) {
        let mut sums = [[0; STRIDE]; WIDTH];
        let codes = &tile.codes[..pairs.len()];
        for (at, &row) in rows.iter().enumerate() {
            if let Some(&ahead) = rows.get(at + 24) {
                prefetch(&codes[ahead as usize]);
                prefetch(bytemuck::bytes_of(&pairs[ahead as usize]));
            }
            let (pair, codes) = (pairs[row as usize], &codes[row as usize]);
            for lane in 0..WIDTH {
                sums[lane][usize::from(codes[lane])] += pair;
            }
        }
        for (lane, sums) in tile.lanes.iter().zip(&sums) {
            self.unpack(lane, &sums[..256], histogram);
        }
    }

    /// Adds a lane's sums to its slots' cells.
    fn unpack(&self, lane: &Lane, sums: &[Pair], histogram: &mut [Pair]) {
        let own = self.slots[lane.slot].cells.start;
        let Some(other) = lane.other else {
            return histogram[own..][..lane.codes].copy_from_slice(&sums[..lane.codes]);
        };
        for (cell, sums) in self.slots[other].cells.clone().zip(sums.chunks_exact(lane.codes)) {
            histogram[cell] = sums.iter().sum();
            histogram[own..].iter_mut().zip(sums).for_each(|(cell, sum)| *cell += sum);
        }
    }
}

/// Gives the `narrow` slots as few lanes as pairs allow, since each costs an addition for each row.
fn pair_up(slots: &[Slot], mut narrow: Vec<usize>) -> Vec<Lane> {
    let codes = |slot: usize| {
        slots[slot].column.counts.iter().rposition(|&count| count > 0).map_or(1, |last| last + 1)
    };
    narrow.sort_by_key(|&slot| codes(slot));
    let (mut left, mut lanes) = (&narrow[..], Vec::new());
    while let Some(&slot) = left.split_off_last() {
        let fits = left.first().is_some_and(|&other| codes(slot) * codes(other) <= 256);
        let other = if fits { left.split_off_first().copied() } else { None };
        lanes.push(Lane { slot, codes: codes(slot), other });
    }
    lanes
}
