//! Reads blocks one feature at a time.

use hashbrown::HashMap;

use crate::block::{Block, Feature, Number, Values};
use crate::with_numbers;

/// The stored entries of one place of a sparse column, by rising row.
#[derive(Default)]
pub struct Entries {
    pub rows: Vec<u32>,
    pub values: Vec<f64>,
}

/// The entries of the sparse column `input`, by place. Rows are numbered across the blocks.
pub fn transpose(blocks: &[Block], input: usize) -> HashMap<u32, Entries> {
    let mut places = HashMap::<u32, Entries>::new();
    let mut row = 0;
    for block in blocks {
        let Feature { values, affine } = block.features[input];
        let Values::Sparse { offsets, indices, values } = values else { continue };
        for ends in offsets.windows(2).take(block.rows) {
            for at in ends[0] as usize..ends[1] as usize {
                let (place, x) = (indices[at], values[at]);
                let entries = places.entry(place).or_default();
                entries.rows.push(row);
                entries.values.push(affine.map_or(x, |affine| affine.sparse(place as usize, x)));
            }
            row += 1;
        }
    }
    places
}

/// Appends the values at one place of a dense column.
pub fn read_dense(block: &Block, input: usize, place: usize, out: &mut Vec<f64>) {
    let Feature { values, affine } = block.features[input];
    let Values::Dense { numbers, width } = values else { return };
    let start = out.len();
    with_numbers!(numbers, all => {
        out.extend(all.chunks_exact(width).take(block.rows).map(|row| row[place].widen()));
    });
    if let Some(affine) = affine {
        out[start..].iter_mut().for_each(|x| *x = affine.dense(place, *x));
    }
}
