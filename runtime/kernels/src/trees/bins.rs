//! Replaces each training value by the number of its bin.

use hashbrown::HashMap;
use rayon::prelude::*;

use super::TooLarge;
use super::input::{Entries, read_dense, transpose};
use crate::block::{Block, Values};

/// The training rows as bin codes. A feature with one value throughout has no column.
#[derive(Debug)]
pub struct Bins {
    pub(super) rows: usize,
    /// How many features each input column holds.
    pub(super) widths: Vec<u32>,
    pub(super) columns: Vec<Column>,
}

#[derive(Debug)]
pub(super) struct Column {
    /// Its place among all features, which are numbered across the input columns.
    pub feature: u32,
    pub categorical: bool,
    /// The least and the greatest value of each bin. The code after the last bin means null.
    pub ranges: Vec<[f64; 2]>,
    /// The number of rows with each code, null included.
    pub counts: Vec<u32>,
    pub codes: Codes,
}

#[derive(Debug)]
pub(super) enum Codes {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
    /// Rows that are not listed have the code `rest`.
    Sparse {
        rows: Vec<u32>,
        codes: Vec<u16>,
        rest: u16,
    },
}

#[derive(Clone, Copy)]
struct Resolution {
    most_bins: usize,
    least_rows: u32,
}

/// A sparse feature that one row in this many has takes no more room when it is stored densely.
pub(super) const DENSE_FROM: usize = 6;
const MOST_CODES: usize = u16::MAX as usize;

impl Bins {
    /// A bin per distinct value, up to 65,535 of them: for trees and forests.
    pub fn fine(blocks: &[Block]) -> Result<Self, TooLarge> {
        Self::learn(blocks, &[], Resolution { most_bins: MOST_CODES, least_rows: 1 })
    }

    /// Up to 255 bins of like size: for boosting. The input columns listed in `categorical` hold
    /// category codes, which are whole numbers from zero.
    pub fn coarse(blocks: &[Block], categorical: &[usize]) -> Result<Self, TooLarge> {
        Self::learn(blocks, categorical, Resolution { most_bins: 255, least_rows: 3 })
    }

    fn learn(
        blocks: &[Block],
        categorical: &[usize],
        resolution: Resolution,
    ) -> Result<Self, TooLarge> {
        let rows = blocks.iter().map(|block| block.rows).sum();
        if rows > 1 << 30 {
            return Err(TooLarge::Rows);
        }
        let (mut widths, mut sources, mut first) = (Vec::new(), Vec::new(), 0u32);
        for (input, feature) in blocks.iter().take(1).flat_map(|b| &b.features).enumerate() {
            let mut places: Vec<(u32, Option<Entries>)> = match feature.values {
                Values::Dense { width, .. } => (0..width as u32).map(|at| (at, None)).collect(),
                Values::Sparse { .. } => {
                    transpose(blocks, input).into_iter().map(|(at, e)| (at, Some(e))).collect()
                }
            };
            places.sort_unstable_by_key(|(place, _)| *place);
            let width = places.last().map_or(0, |(place, _)| u64::from(*place) + 1);
            let end = u32::try_from(u64::from(first) + width).map_err(|_| TooLarge::Features)?;
            sources.extend(places.into_iter().map(|(at, e)| (input, at, first + at, e)));
            widths.push(end - first);
            first = end;
        }
        let columns = sources.into_par_iter().filter_map(|(input, place, feature, entries)| {
            let (values, listed) = match entries {
                Some(Entries { rows, values }) => (values, Some(rows)),
                None => {
                    let mut values = Vec::with_capacity(rows);
                    blocks.iter().for_each(|b| read_dense(b, input, place as usize, &mut values));
                    (values, None)
                }
            };
            let categorical = categorical.contains(&input);
            Column::learn(feature, &values, listed, rows, categorical, resolution)
        });
        Ok(Self { rows, widths, columns: columns.collect() })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of features, with those that have no column.
    pub fn width(&self) -> usize {
        self.widths.iter().map(|&width| width as usize).sum()
    }
}

/// A distinct value and the number of rows that have it.
#[derive(Clone, Copy)]
struct Level {
    value: f64,
    count: u32,
    id: u32,
}

/// The distinct values by first appearance, zero always first, and each value's place among them.
fn levels(values: &[f64]) -> (Vec<Level>, Vec<u32>) {
    let mut levels = vec![Level { value: 0.0, count: 0, id: 0 }];
    let mut known = HashMap::<u64, u32>::from_iter([(0, 0)]);
    let ids = values.iter().map(|&value| {
        // Adding zero turns -0 into 0.
        let value = if value.is_nan() { f64::NAN } else { value + 0.0 };
        let id = *known.entry(value.to_bits()).or_insert_with(|| {
            levels.push(Level { value, count: 0, id: levels.len() as u32 });
            levels.len() as u32 - 1
        });
        levels[id as usize].count += 1;
        id
    });
    let ids = ids.collect();
    (levels, ids)
}

/// Groups sorted levels into bins of like size, and gives the end of each. Zero has a bin to
/// itself, and so has any level that would fill one.
fn group(levels: &[Level], Resolution { most_bins, least_rows }: Resolution) -> Vec<usize> {
    let rows: u64 = levels.iter().map(|level| u64::from(level.count)).sum();
    let crowded = levels.len() > most_bins;
    let most_bins = match crowded {
        true => most_bins.min((rows / u64::from(least_rows)).max(3) as usize),
        false => most_bins,
    };
    let alone = |level: &Level| {
        level.value == 0.0 || crowded && u64::from(level.count) * most_bins as u64 >= rows
    };
    let common = levels.iter().filter(|level| !alone(level));
    let mut rows_left: u64 = common.clone().map(|level| u64::from(level.count)).sum();
    let mut alone_left = levels.len() - common.count();
    let (mut ends, mut filled) = (Vec::new(), 0);
    for (at, pair) in levels.windows(2).enumerate() {
        let bins_left = most_bins - ends.len();
        let size = match crowded {
            true => rows_left / bins_left.saturating_sub(alone_left).max(1) as u64,
            false => least_rows.into(),
        };
        match alone(&pair[0]) {
            true => alone_left -= 1,
            false => filled += u64::from(pair[0].count),
        }
        let next_is_apart = pair[1].value == 0.0 || alone(&pair[1]) && 2 * filled >= size;
        if bins_left > 1 && (alone(&pair[0]) || next_is_apart || filled >= size) {
            ends.push(at + 1);
            rows_left -= std::mem::take(&mut filled);
        }
    }
    ends.extend((!levels.is_empty()).then_some(levels.len()));
    ends
}

/// How many of the categories, commonest first, get a bin. The others count as null.
fn common_categories(levels: &[Level], resolution: Resolution) -> usize {
    let rows: u64 = levels.iter().map(|level| u64::from(level.count)).sum();
    let mut covered = 0;
    let kept = levels.iter().enumerate().take_while(|(at, level)| {
        let wanted = *at < resolution.most_bins || covered * 100 < rows * 99;
        covered += u64::from(level.count);
        wanted && (level.count >= resolution.least_rows || *at < 2)
    });
    kept.count().min(MOST_CODES)
}

impl Column {
    /// With `listed`, the values are those of the listed rows, and all other rows hold zero.
    fn learn(
        feature: u32,
        values: &[f64],
        listed: Option<Vec<u32>>,
        rows: usize,
        categorical: bool,
        resolution: Resolution,
    ) -> Option<Self> {
        let (mut levels, ids) = levels(values);
        levels[0].count += (rows - values.len()) as u32;
        let distinct = levels.len();
        levels.retain(|level| level.count > 0 && !level.value.is_nan());
        levels.sort_unstable_by(|a, b| a.value.total_cmp(&b.value));
        let ends = if categorical {
            levels.sort_by_key(|level| std::cmp::Reverse(level.count));
            (1..=common_categories(&levels, resolution)).collect()
        } else {
            group(&levels, resolution)
        };

        let mut code_of = vec![ends.len() as u16; distinct];
        let (mut ranges, mut counts, mut start) = (Vec::new(), Vec::<u32>::new(), 0);
        for (code, end) in ends.into_iter().enumerate() {
            let bin = &levels[std::mem::replace(&mut start, end)..end];
            bin.iter().for_each(|level| code_of[level.id as usize] = code as u16);
            ranges.push([bin[0].value, bin[bin.len() - 1].value]);
            counts.push(bin.iter().map(|level| level.count).sum());
        }
        counts.push(rows as u32 - counts.iter().sum::<u32>());
        if counts.contains(&(rows as u32)) {
            return None;
        }

        let narrow = counts.iter().rposition(|&count| count > 0) < Some(256);
        let (coded, rest) = (ids.iter().map(|&id| code_of[id as usize]), code_of[0]);
        let codes = match listed {
            Some(listed) if listed.len() * DENSE_FROM < rows => {
                let entries = listed.into_iter().zip(coded).filter(|(_, code)| *code != rest);
                let (rows, codes) = entries.unzip();
                Codes::Sparse { rows, codes, rest }
            }
            Some(listed) => {
                let mut codes = vec![rest; rows];
                listed.iter().zip(coded).for_each(|(&row, code)| codes[row as usize] = code);
                Codes::dense(codes.into_iter(), narrow)
            }
            None => Codes::dense(coded, narrow),
        };
        Some(Self { feature, categorical, ranges, counts, codes })
    }

    pub fn null(&self) -> u16 {
        self.ranges.len() as u16
    }

    /// A value that parts the bin `left` from the later bin `right`, which may be null.
    pub fn threshold(&self, left: u16, right: u16) -> f64 {
        let Some(&[above, _]) = self.ranges.get(usize::from(right)) else { return f64::INFINITY };
        let below = self.ranges[usize::from(left)][1];
        let middle = below.midpoint(above);
        if middle < above { middle } else { below }
    }
}

impl Codes {
    fn dense(codes: impl Iterator<Item = u16>, narrow: bool) -> Self {
        match narrow {
            true => Self::Narrow(codes.map(|code| code as u8).collect()),
            false => Self::Wide(codes.collect()),
        }
    }

    /// Visits every stored row and its code.
    pub fn for_each(&self, mut visit: impl FnMut(usize, u16)) {
        match self {
            Self::Narrow(all) => all.iter().enumerate().for_each(|(r, &c)| visit(r, c.into())),
            Self::Wide(all) => all.iter().enumerate().for_each(|(r, &c)| visit(r, c)),
            Self::Sparse { rows, codes, .. } => {
                rows.iter().zip(codes).for_each(|(&row, &code)| visit(row as usize, code));
            }
        }
    }
}
