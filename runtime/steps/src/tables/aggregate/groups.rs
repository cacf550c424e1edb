//! Numbers the distinct rows of some columns.
//!
//! Keys are mostly short codes and small integers, in which few bits ever differ. Where those bits
//! fit in one word, rows are told apart by that word alone.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use sheaf_kernels::vectorized;

use crate::expr::comparable;
use crate::fail;
use crate::operator::{BLOCK_ROWS, Result, schema_of};

pub(super) struct Groups {
    /// Each row's group.
    pub ids: Vec<usize>,
    /// Each group's first row.
    pub firsts: UInt32Array,
}

/// DataFusion's table of distinct rows, for columns of any type.
pub fn interner<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<Box<dyn GroupValues>> {
    Ok(new_group_values(schema_of(types.cloned()), &GroupOrdering::None)?)
}

impl Groups {
    pub fn of(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        if u32::try_from(rows).is_err() {
            fail!("{rows} rows are too many to group at once");
        }
        let mut words = Words { values: vec![0; rows], bits: 0 };
        match columns.iter().all(|column| words.pack(column).is_some()) {
            true => Ok(words.number()),
            false => Self::interned(columns, rows),
        }
    }

    /// Each row is a group of its own.
    pub fn distinct(rows: usize) -> Self {
        Self { ids: (0..rows).collect(), firsts: UInt32Array::from_iter_values(0..rows as u32) }
    }

    fn interned(columns: &[ArrayRef], rows: usize) -> Result<Self> {
        let mut seen = interner(columns.iter().map(|column| column.data_type()))?;
        let (mut ids, mut some) = (Vec::with_capacity(rows), Vec::new());
        for start in (0..rows).step_by(BLOCK_ROWS) {
            let slice =
                |column: &ArrayRef| comparable(&column.slice(start, BLOCK_ROWS.min(rows - start)));
            seen.intern(&columns.iter().map(slice).collect::<Vec<_>>(), &mut some)?;
            ids.extend(&some);
        }
        let mut firsts = vec![0; seen.len()];
        ids.iter()
            .enumerate()
            .rev()
            .for_each(|(row, id): (usize, &usize)| firsts[*id] = row as u32);
        Ok(Self { ids, firsts: firsts.into() })
    }
}

/// For each row, the bits in which it may differ from other rows.
struct Words {
    values: Vec<u64>,
    bits: u32,
}

impl Words {
    /// `None` if the column does not fit.
    fn pack(&mut self, column: &ArrayRef) -> Option<()> {
        const INLINE_BYTES: u32 = 12;
        let (start, of) = (self.bits, column.data_type());
        let data = column.to_data();
        let lanes = |count: usize| {
            ScalarBuffer::<u32>::new(
                data.buffers()[0].clone(),
                data.offset() * count,
                data.len() * count,
            )
        };
        match of.primitive_width() {
            _ if of.is_floating() => return None,
            _ if *of == DataType::Boolean => {
                return self.pack(&cast(column, &DataType::Int32).ok()?);
            }
            Some(1 | 2) => return self.pack(&cast(column, &DataType::Int32).ok()?),
            Some(4) => self.pack_lanes::<1>(&lanes(1))?,
            Some(8) => self.pack_lanes::<2>(&lanes(2))?,
            Some(16) => self.pack_lanes::<4>(&lanes(4))?,
            // A short text is all in its view: its length, then its bytes, then zeros.
            _ => {
                let texts = column.as_string_view_opt()?;
                let is_short = |view: &u128| *view as u32 <= INLINE_BYTES;
                (texts.data_buffers().is_empty() || texts.views().iter().all(is_short))
                    .then_some(())?;
                self.pack_lanes::<4>(&lanes(4))?;
            }
        }
        if let Some(valid) = column.nulls().filter(|valid| valid.null_count() > 0) {
            let (earlier, flag) = (1u64.checked_shl(start)? - 1, 1u64.checked_shl(self.bits)?);
            for row in (!valid.inner()).set_indices() {
                self.values[row] = self.values[row] & earlier | flag;
            }
            self.bits += 1;
        }
        Some(())
    }

    fn pack_lanes<const N: usize>(&mut self, lanes: &[u32]) -> Option<()> {
        vectorized!(self.pack_rows::<N>(lanes))
    }

    #[inline(always)]
    fn pack_rows<const N: usize>(&mut self, lanes: &[u32]) -> Option<()> {
        let rows = lanes.as_chunks::<N>().0;
        let Some(first) = rows.first() else { return Some(()) };
        // A vector's worth of rows at a time, whose lanes are folded together afterwards.
        let first: [u32; 16] = std::array::from_fn(|at| first[at % N]);
        let (mut wide, mut differing) = ([0; 16], [0; N]);
        let (whole, rest) = lanes.as_chunks::<16>();
        for some in whole {
            for at in 0..16 {
                wide[at] |= some[at] ^ first[at];
            }
        }
        rest.iter().enumerate().for_each(|(at, lane)| wide[at] |= lane ^ first[at]);
        wide.iter().enumerate().for_each(|(at, bits)| differing[at % N] |= bits);
        for (lane, bits) in differing.into_iter().enumerate().filter(|(_, bits)| *bits != 0) {
            let (low, shift) = (bits.trailing_zeros(), self.bits);
            self.bits += u32::BITS - bits.leading_zeros() - low;
            (self.bits <= u64::BITS).then_some(())?;
            let masks: [u32; N] = std::array::from_fn(|at| if at == lane { bits } else { 0 });
            for (word, row) in self.values.iter_mut().zip(rows) {
                // Masking every lane keeps the loads contiguous, where picking one would gather.
                let code = (0..N).fold(0, |code, at| code | (row[at] & masks[at]));
                *word |= u64::from(code >> low) << shift;
            }
        }
        Some(())
    }

    fn number(self) -> Groups {
        const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
        const EMPTY: u32 = u32::MAX;
        if self.bits == 0 {
            let rows = self.values.len();
            return Groups { ids: vec![0; rows], firsts: vec![0; rows.min(1)].into() };
        }
        let most = self.values.len().min(1 << self.bits.min(32));
        let slots = (2 * most).next_power_of_two().max(2);
        let shift = u64::BITS - slots.trailing_zeros();
        let (mut table, mut words, mut firsts) = (vec![EMPTY; slots], Vec::new(), Vec::new());
        let id = |(row, word): (usize, u64)| {
            let mut slot = ((word ^ word >> 29).wrapping_mul(GOLDEN) >> shift) as usize;
            loop {
                let id = table[slot] as usize;
                match words.get(id) {
                    Some(known) if *known == word => return id,
                    Some(_) => slot = (slot + 1) & (slots - 1),
                    None => {
                        table[slot] = words.len() as u32;
                        words.push(word);
                        firsts.push(row as u32);
                    }
                }
            }
        };
        let ids = self.values.into_iter().enumerate().map(id).collect();
        Groups { ids, firsts: firsts.into() }
    }
}
