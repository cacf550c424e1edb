//! An aggregate's state, block by block.
//!
//! When `fuse` has joined several variants, their filters arrive as masks. Rows are then grouped by
//! which masks they pass as well as by their keys, and each variant selects its cells afterwards.
//! Failures are kept by pattern too, so a row fails only the variants that it belongs to.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringViewArray, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, filter_record_batch, take_arrays};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Operator, Properties};
use sheaf_kernels::vectorized;

use super::cells::{Aggregation, Cells};
use crate::expr::all_true;
use crate::operator::{Batch, Block, Derive, Error, Outputs, Record, Result, State, Sum};

#[derive(Serialize, Deserialize)]
pub struct Subtotals {
    aggregation: Aggregation,
    /// For each variant, the masks that its rows pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    selections: Vec<Vec<usize>>,
}

impl Operator for Subtotals {
    const NAME: &'static str = "subtotals";
    const PROPERTIES: Properties =
        Properties { selected_by: Some(Select::NAME), ..Properties::FUSES };

    fn label(&self) -> String {
        let calls = &self.aggregation.calls.label;
        if calls.is_empty() { "groups".into() } else { calls.clone() }
    }

    fn is_pure(&self) -> bool {
        self.aggregation.calls.is_pure()
    }
}

/// What failed: the rows with one pattern, or the masks with these bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Culprit {
    Rows(u64),
    Masks(u64),
}

/// The first failure of each culprit.
type Failures = IndexMap<Culprit, Error>;

const FAILURES: &str = "failures";

fn state(cells: Cells, failures: &Failures) -> Result<ArrayRef> {
    let failures = failures.iter().map(|failure| serde_json::to_string(&failure).map(Some));
    let failures = failures.collect::<Result<StringViewArray, _>>().map_err(Error::new)?;
    Ok(Record::new()
        .field(Cells::FIELD, cells.into_array())
        .field(FAILURES, Arc::new(failures))
        .finish())
}

fn failures(state: &State) -> Result<Vec<(Culprit, Error)>> {
    let texts = state.field(FAILURES)?;
    let failures = texts.as_string_view().iter().flatten().map(serde_json::from_str);
    failures.collect::<Result<_, _>>().map_err(Error::new)
}

impl Sum for Subtotals {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| variant.op.of_block(block))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let mut all = Failures::new();
        for partial in partials {
            for (culprit, error) in failures(partial)? {
                all.entry(culprit).or_insert(error);
            }
        }
        let cells = partials.iter().map(Cells::of).collect::<Result<Vec<_>>>()?;
        state(self.aggregation.merge(&cells)?, &all)
    }
}

impl Subtotals {
    pub(super) fn new(aggregation: Aggregation) -> Self {
        Self { aggregation, selections: Vec::new() }
    }

    fn of_block(&self, block: &Block) -> Result<ArrayRef> {
        let arrays =
            block.list(0).iter().map(|c| c.failed.clone().map_or(Ok(c.array.clone()), Err));
        let mut inputs = arrays.collect::<Result<Vec<_>>>()?;
        let mut failures = Failures::new();
        let mut masks = Vec::new();
        for (bit, mask) in block.inputs.get(1).into_iter().flat_map(|list| list.iter()).enumerate()
        {
            failures.extend(mask.failed.clone().map(|error| (Culprit::Masks(1 << bit), error)));
            masks.push(all_true([&mask.array], block.rows));
        }
        let mut patterns = UInt64Array::from(vectorized!(patterns(&masks, block.rows)));
        if let Some(wanted) = self.few_wanted(&masks, block.rows) {
            let filter = FilterBuilder::new(&wanted.into()).optimize().build();
            inputs = inputs.iter().map(|input| filter.filter(input)).collect::<Result<_, _>>()?;
            patterns = filter.filter(&patterns)?.as_primitive().clone();
        }
        let cells = match self.aggregation.cells(&inputs, patterns.clone()) {
            Err(_) if !masks.is_empty() => {
                self.pattern_by_pattern(&inputs, &patterns, &mut failures)?
            }
            cells => cells?,
        };
        state(cells, &failures)
    }

    /// The rows that some variant wants, if leaving the others out is worth a copy.
    fn few_wanted(&self, masks: &[BooleanBuffer], rows: usize) -> Option<BooleanBuffer> {
        let mut wanted = BooleanBuffer::new_unset(rows);
        for selection in &self.selections {
            let own = selection.iter().map(|at| masks[*at].clone()).reduce(|a, b| &a & &b)?;
            wanted = &wanted | &own;
            if 2 * wanted.count_set_bits() > rows {
                return None;
            }
        }
        (!self.selections.is_empty()).then_some(wanted)
    }

    fn pattern_by_pattern(
        &self,
        inputs: &[ArrayRef],
        patterns: &UInt64Array,
        failures: &mut Failures,
    ) -> Result<Cells> {
        let mut rows_of: IndexMap<u64, Vec<u64>> = IndexMap::new();
        for (row, pattern) in patterns.values().iter().enumerate() {
            rows_of.entry(*pattern).or_default().push(row as u64);
        }
        let cells = |pattern: u64, rows: Vec<u64>| {
            let patterns = UInt64Array::from_value(pattern, rows.len());
            self.aggregation.cells(&take_arrays(inputs, &UInt64Array::from(rows), None)?, patterns)
        };
        let mut parts = vec![cells(0, Vec::new())?];
        for (pattern, rows) in rows_of {
            match cells(pattern, rows) {
                Ok(part) => parts.push(part),
                Err(error) => drop(failures.insert(Culprit::Rows(pattern), error)),
            }
        }
        self.aggregation.merge(&parts)
    }
}

/// Each row's bit from each mask. Eight rows of eight masks are turned at a time.
#[inline(always)]
fn patterns(masks: &[BooleanBuffer], rows: usize) -> Vec<u64> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let spread =
        |byte: u8| (((u64::from(byte) * ONES) & 0x8040_2010_0804_0201) + 0x7f * ONES) >> 7 & ONES;
    let mut patterns = vec![0; rows];
    for (plane, masks) in masks.chunks(8).enumerate() {
        let mut bytes = vec![0u64; rows.div_ceil(8)];
        for (bit, mask) in masks.iter().enumerate() {
            let mask = mask.sliced();
            for (all, byte) in bytes.iter_mut().zip(mask.iter()) {
                *all |= spread(*byte) << bit;
            }
        }
        let bytes: Vec<[u8; 8]> = bytes.into_iter().map(u64::to_le_bytes).collect();
        for (pattern, byte) in patterns.iter_mut().zip(bytes.as_flattened()) {
            *pattern |= u64::from(*byte) << (8 * plane);
        }
    }
    patterns
}

/// One variant's cells: those whose rows pass all of its masks.
#[derive(Serialize, Deserialize)]
pub struct Select {
    columns: Vec<usize>,
}

operator!(Select, "select subtotals", "each filter's share");

impl Derive for Select {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let own = variant.op.columns.iter().fold(0u64, |bits, at| bits | 1 << at);
            let is_own = |(culprit, _): &(Culprit, Error)| match culprit {
                Culprit::Rows(pattern) => pattern & own == own,
                Culprit::Masks(bits) => bits & own != 0,
            };
            if let Some((_, error)) = failures(&variant.states[0])?.into_iter().find(is_own) {
                return Err(error);
            }
            let cells = Cells::of(&variant.states[0])?;
            let passes = cells.patterns().iter().map(|pattern| pattern & own == own).collect();
            let cells = filter_record_batch(&cells.0, &BooleanArray::new(passes, None))?;
            state(Cells(cells), &Failures::new())
        })
    }
}
