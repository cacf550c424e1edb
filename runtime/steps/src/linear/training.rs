//! A group's training rows, as the linear kernels take them.

use sheaf_compiler::Shape;
use sheaf_kernels::block;
use sheaf_kernels::design::{Compaction, Design, Unfit, widths};
use sheaf_kernels::gram::{Gram, is_narrow, is_short};

use super::gram::{self, History};
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Batch, Block, Result, Rows};

/// The inputs are the features, and then perhaps a target and weights.
pub struct Training {
    /// None is empty, and there is at least one.
    blocks: Vec<(Loaded, Block)>,
}

impl Training {
    /// The blocks, and a renumbered copy of their sparse entries, which take 12 bytes.
    pub fn bytes(shape: Shape) -> f64 {
        shape.bytes()
            + shape.rows * (24.0 + 3.0 * shape.width * (shape.number_bytes - 8.0).max(0.0))
    }

    pub fn load(rows: &dyn Rows) -> Result<Self> {
        rows.hold(&Self::bytes)?;
        Ok(Self { blocks: Loaded::all(rows, Nulls::Refuse)? })
    }

    pub fn labels(&self) -> Vec<u32> {
        self.blocks.iter().flat_map(|(_, block)| load::indices(block.array(1))).copied().collect()
    }

    fn floats(&self, input: usize) -> Option<Vec<f64>> {
        let pieces = self.blocks.iter().map(|(_, block)| floats(block, input));
        Some(pieces.collect::<Option<Vec<_>>>()?.concat())
    }

    fn features(&self) -> Result<Vec<block::Block<'_>>> {
        self.blocks.iter().map(|(loaded, _)| loaded.block()).collect()
    }

    /// What `fit` makes of the rows, and how their sparse features were renumbered for it.
    pub fn fit<T>(&self, fit: impl FnOnce(&Design) -> Result<T>) -> Result<(T, Compaction)> {
        let blocks = self.features()?;
        let compaction = Compaction::learn(&blocks);
        let renumbered: Vec<_> = blocks.iter().map(|block| compaction.apply(block)).collect();
        let blocks: Vec<_> =
            renumbered.iter().zip(blocks).map(|(new, old)| new.within(old)).collect();
        Ok((fit(&Design::new(&blocks, self.floats(2))?)?, compaction))
    }

    /// None if it would be far larger than the rows.
    fn gram(&self, history: Option<&History>) -> Result<Option<Gram>> {
        let features = self.features()?;
        let rows = features.iter().map(|block| block.rows).sum();
        if history.is_none() && is_short(rows, widths(&features[0]).iter().sum()) {
            return Ok(None);
        }
        let partials = features.iter().zip(&self.blocks);
        let partials =
            partials.map(|(x, (_, block))| Gram::of(x, floats(block, 1), floats(block, 2)));
        let mut gram = match history {
            Some(history) => history.replay(partials),
            None => Gram::merged(partials),
        };
        let affines: Vec<_> = features[0].features.iter().map(|feature| feature.affine).collect();
        gram.iter_mut().for_each(|gram| gram.rescale(&affines));
        Ok(gram)
    }
}

/// A block's target or weights, if it has that input.
pub fn floats(block: &Block, input: usize) -> Option<&[f64]> {
    block.inputs.get(input).map(|_| load::floats(block.array(input)))
}

/// Fits from the Gram matrix if that `suits`, without reading a row if the batch was given one;
/// and else from the rows and their target. The choice depends only on the batch's own features.
pub fn by_gram_or_rows<O, T>(
    (batch, rows): (&Batch<O>, &dyn Rows),
    suits: fn(&Gram) -> bool,
    from_gram: impl FnOnce(&Gram) -> Result<T, Unfit>,
    from_rows: impl FnOnce(&Design, &[f64]) -> Result<T, Unfit>,
) -> Result<(T, Compaction)> {
    let (gram, training) = match batch.variants[0].states.first().map(gram::read).transpose()? {
        Some((gram, _)) if gram.is_held() || !is_narrow(&gram.widths, &gram.sparse) => {
            (Some(gram), None)
        }
        summed => {
            let training = Training::load(rows)?;
            (training.gram(summed.as_ref().map(|(_, history)| history))?, Some(training))
        }
    };
    if let Some(gram) = gram.filter(suits) {
        return Ok((from_gram(&gram)?, Compaction::default()));
    }
    let training = training.map_or_else(|| Training::load(rows), Ok)?;
    training.fit(|design| Ok(from_rows(design, &training.floats(1).unwrap_or_default())?))
}
