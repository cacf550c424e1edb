//! What reading some columns takes of memory, estimated from the footer.

use std::ops::Range;

use itertools::Itertools;
use parquet::basic::Type;

use super::Footer;

/// Writers end a page, and a dictionary, at about a megabyte. A decoder holds one of each.
const DECODER_BYTES: u64 = 2 << 20;

pub(super) struct Sizes {
    /// A decoded row.
    pub row: usize,
    /// A decoder for each column.
    pub decoders: usize,
}

impl Sizes {
    /// Judged by the first of the row groups.
    pub fn of(footer: &Footer, groups: &[(usize, Range<u64>)], columns: &[usize]) -> Self {
        let Some((group, rows)) = groups.first() else { return Self { row: 0, decoders: 0 } };
        let (mut bytes, mut decoders) = (0.0, 0);
        let leaves_of = |column: usize| footer.leaves(column).map(move |leaf| (column, leaf));
        for (column, leaf) in columns.iter().copied().sorted().dedup().flat_map(leaves_of) {
            let chunk = footer.metadata().row_group(*group).column(leaf);
            let (values, stored) = (chunk.num_values() as f64, chunk.uncompressed_size() as f64);
            let width = footer.schema().field(column).data_type().primitive_width().unwrap_or(8);
            bytes += match chunk.column_type() {
                Type::BYTE_ARRAY => 16.0 * values + stored,
                _ => width as f64 * values,
            };
            decoders += DECODER_BYTES.min(stored as u64) as usize;
        }
        // A damaged footer may claim any size.
        let row = (bytes / (rows.end - rows.start).max(1) as f64).ceil() as u32;
        Self { row: row as usize, decoders }
    }
}
