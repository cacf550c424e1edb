//! Closes the gaps in a sparse feature whose indices are mostly unused, as hashed ones are, so that
//! a model's size follows its data and not its largest index.

use crate::block::{Block, Feature, SparseRows, Values};
use crate::layout::{Layout, Shape, distinct};

/// A feature no wider than this is cheap to keep as it is.
const NARROW: usize = 1 << 16;

/// The renumbered features, by their places among all, each with its new columns.
#[derive(Default)]
pub struct Compaction(Vec<(usize, Layout)>);

/// One block's renumbered features.
pub struct Compacted(Vec<(usize, SparseRows)>);

impl Compaction {
    pub fn learn(blocks: &[Block]) -> Self {
        let used = |feature: usize| {
            let indices = blocks.iter().filter_map(|block| match block.features[feature].values {
                Values::Dense { .. } => None,
                Values::Sparse { offsets, indices, .. } => {
                    Some(&indices[offsets[0] as usize..offsets[block.rows] as usize])
                }
            });
            let indices: Vec<_> = indices.collect();
            let enough = NARROW.max(indices.iter().map(|some| some.len()).sum());
            let has_gaps = indices.iter().any(|some| some.iter().any(|&j| j as usize > enough));
            has_gaps.then(|| (feature, distinct(&indices.concat())))
        };
        Self::new((0..blocks.first().map_or(0, |block| block.features.len())).filter_map(used))
    }

    /// From each renumbered feature and the indices that it keeps.
    pub fn new(features: impl Iterator<Item = (usize, Vec<u32>)>) -> Self {
        let layout = |used| Layout::new(vec![Shape::Sparse(used)], Vec::new());
        Self(features.map(|(feature, used)| (feature, layout(used))).collect())
    }

    /// What [`Compaction::new`] takes.
    pub fn features(&self) -> impl Iterator<Item = (usize, &[u32])> {
        self.0.iter().filter_map(|(feature, layout)| match layout.shapes() {
            [Shape::Sparse(used)] => Some((*feature, &used[..])),
            _ => None,
        })
    }

    /// Entries whose index no training row had are dropped.
    pub fn apply(&self, block: &Block) -> Compacted {
        let renumber = |(at, layout): &(usize, Layout)| {
            let Feature { values, affine } = block.features[*at];
            let Values::Sparse { offsets, indices, values } = values else { return None };
            let mut kept = SparseRows::default();
            for row in offsets[..=block.rows].windows(2) {
                for entry in row[0] as usize..row[1] as usize {
                    let (index, value) = (indices[entry], values[entry]);
                    if let Some(column) = layout.places[0].column(index) {
                        kept.push(
                            column,
                            affine.map_or(value, |by| by.sparse(index as usize, value)),
                        );
                    }
                }
                kept.end_row();
            }
            Some((*at, kept))
        };
        Compacted(self.0.iter().filter_map(renumber).collect())
    }
}

impl Compacted {
    /// `block`, with these features in place of its own.
    pub fn within<'a>(&'a self, mut block: Block<'a>) -> Block<'a> {
        for (at, SparseRows { offsets, indices, values }) in &self.0 {
            let values = Values::Sparse { offsets, indices, values };
            block.features[*at] = Feature { values, affine: None };
        }
        block
    }
}
