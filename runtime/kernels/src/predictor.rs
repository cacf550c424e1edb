//! Applies many linear classifiers to a block, with one product for all of them.

use std::ops::Range;

use crate::block::Block;
use crate::layout::Layout;
use crate::matrix::Matrix;
use crate::product::{Panels, multiply};
use crate::simd::{Aligned, LINE};

/// A linear score per lane, over the columns of a [`Layout`] (so after its centring). A classifier
/// has a lane per class, or one lane that is positive for the second of two classes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinearModel {
    /// Lane after lane, a weight per column.
    pub weights: Vec<f32>,
    /// One per lane.
    pub intercepts: Vec<f32>,
}

/// Models that share a layout.
#[derive(Debug)]
pub struct Predictor {
    layout: Layout,
    panels: Panels,
    intercepts: Vec<f32>,
    /// Each model's lanes.
    lanes: Vec<Range<usize>>,
}

impl Predictor {
    pub fn new<'a>(layout: Layout, models: impl IntoIterator<Item = &'a LinearModel>) -> Self {
        let (mut vectors, mut intercepts, mut lanes) = (Vec::new(), Vec::new(), Vec::new());
        let width = layout.width();
        for model in models {
            let count = model.intercepts.len();
            lanes.push(vectors.len()..vectors.len() + count);
            vectors.extend((0..count).map(|lane| &model.weights[lane * width..][..width]));
            intercepts.extend_from_slice(&model.intercepts);
        }
        Self { layout, panels: Panels::new(&vectors), intercepts, lanes }
    }

    /// For each model, row after row, a score per lane.
    pub fn scores(&self, block: &Block) -> Vec<Vec<f32>> {
        let room = |lanes: &Range<usize>| Vec::with_capacity(block.rows * lanes.len());
        let mut scores: Vec<Vec<f32>> = self.lanes.iter().map(room).collect();
        self.for_each(block, |model, row| scores[model].extend_from_slice(row));
        scores
    }

    /// For each model, each row's class.
    pub fn classes(&self, block: &Block) -> Vec<Vec<u32>> {
        let mut classes: Vec<_> =
            self.lanes.iter().map(|_| Vec::with_capacity(block.rows)).collect();
        self.for_each(block, |model, row| classes[model].push(class_of(row)));
        classes
    }

    /// Calls `visit` with a model's number and its scores, for one row after another.
    pub fn for_each(&self, block: &Block, mut visit: impl FnMut(usize, &[f32])) {
        let stride = self.panels.count() * LINE;
        let mut out = Aligned::default();
        Matrix::load(&self.layout, block).for_each_run(0..block.rows, |_, rows| {
            multiply(rows, &self.panels, 0..self.panels.count(), &mut out);
            for row in 0..rows.len() {
                let scores = &mut out[row * stride..][..stride];
                scores.iter_mut().zip(&self.intercepts).for_each(|(score, b)| *score += b);
                for (model, lanes) in self.lanes.iter().enumerate() {
                    visit(model, &scores[lanes.clone()]);
                }
            }
        });
    }
}

/// The class that a row's scores pick. A tie goes to the lowest.
#[inline]
pub fn class_of(scores: &[f32]) -> u32 {
    if let [score] = scores {
        return u32::from(*score > 0.0);
    }
    let mut best = (0, f32::NEG_INFINITY);
    for (class, &score) in (0..).zip(scores) {
        best = std::hint::select_unpredictable(score > best.1, (class, score), best);
    }
    best.0
}
