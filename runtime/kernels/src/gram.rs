//! The means and centred cross-products of some columns: all that least squares and PCA need to
//! know about narrow rows.
//!
//! An entry is worked out from its two columns alone, by arithmetic that is symmetric in them. So a
//! slice of a Gram matrix has the same bytes as the Gram matrix of the sliced features.

mod sums;

use std::ops::Range;

use faer::Mat;

use crate::block::{Affine, Block, Feature, Numbers, Values};
use crate::design::{Linear, Unfit, tile};
use crate::vector::dot;
use crate::vectorized;

/// Past these many columns, or sparse columns, a solver is better off reading the rows.
pub const MOST_COLUMNS: usize = 4097;
const MOST_SPARSE_COLUMNS: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gram {
    pub rows: usize,
    /// The rows' total weight.
    pub weight: f64,
    /// How many columns each feature has. A target counts as the last feature.
    pub widths: Vec<usize>,
    pub sparse: Vec<bool>,
    pub has_target: bool,
    /// A column's mean is its pivot plus its offset, which keeps the digits of a mean near 1e9.
    /// These and `products` leave out a feature that is too wide by itself, so that a slice without
    /// it is still whole. They are empty if the other features are too wide together.
    pub pivots: Vec<f64>,
    pub offsets: Vec<f64>,
    /// The lower triangle, row after row.
    pub products: Vec<f64>,
}

/// Where row `i` of a lower triangle starts.
#[inline(always)]
fn triangle(i: usize) -> usize {
    i * (i + 1) / 2
}

/// Whether features of these widths and kinds have a Gram matrix.
pub fn is_narrow(widths: &[usize], sparse: &[bool]) -> bool {
    let sparse_widths = widths.iter().zip(sparse).filter(|pair| *pair.1).map(|pair| pair.0);
    widths.iter().sum::<usize>() <= MOST_COLUMNS
        && sparse_widths.sum::<usize>() <= MOST_SPARSE_COLUMNS
}

/// Whether there are so few rows that their Gram matrix would be far larger than they are.
pub fn is_short(rows: usize, width: usize) -> bool {
    width > 256 && rows * 2 < width
}

impl Gram {
    /// Of the block's values as they are stored: pending scalings are left to [`Gram::rescale`].
    pub fn of(block: &Block, target: Option<&[f64]>, weights: Option<&[f64]>) -> Self {
        let mut block = block.clone();
        block.features.extend(target.map(|target| Feature {
            values: Values::Dense { numbers: Numbers::F64(target), width: 1 },
            affine: None,
        }));
        let is_sparse = |feature: &Feature| matches!(feature.values, Values::Sparse { .. });
        let (widths, sparse) =
            (tile::widths(&block), block.features.iter().map(is_sparse).collect());
        let mut gram = Self {
            rows: block.rows,
            widths,
            sparse,
            has_target: target.is_some(),
            ..Self::default()
        };
        if gram.has_room() {
            sums::fill(&mut gram, &block, weights);
        }
        gram
    }

    pub fn width(&self) -> usize {
        self.widths.iter().sum()
    }

    /// Whether the features are narrow, and their sums are there.
    pub fn is_held(&self) -> bool {
        self.has_sums() && is_narrow(&self.widths, &self.sparse)
    }

    /// Whether it is held, and is not far larger than its rows.
    pub fn is_tall(&self) -> bool {
        self.is_held() && !is_short(self.rows, self.width())
    }

    fn has_sums(&self) -> bool {
        self.pivots.len() == self.kept().sum()
    }

    /// How many columns of each feature have sums.
    fn kept(&self) -> impl Iterator<Item = usize> {
        let kept = |(&width, &sparse)| if is_narrow(&[width], &[sparse]) { width } else { 0 };
        self.widths.iter().zip(&self.sparse).map(kept)
    }

    /// There is room for more sparse columns than a model can use, as the features may be several
    /// models' together.
    fn has_room(&self) -> bool {
        let sparse = self.kept().zip(&self.sparse).filter(|pair| *pair.1).map(|pair| pair.0);
        self.kept().sum::<usize>() <= MOST_COLUMNS
            && sparse.sum::<usize>() <= 2 * MOST_SPARSE_COLUMNS
    }

    /// The same rows with no sums, and with features of these widths.
    fn bare(&self, widths: &[usize]) -> Self {
        Self {
            rows: self.rows,
            has_target: self.has_target,
            widths: widths.to_vec(),
            sparse: self.sparse.clone(),
            ..Self::default()
        }
    }

    pub fn mean(&self, j: usize) -> f64 {
        self.pivots[j] + self.offsets[j]
    }

    #[inline]
    pub fn product(&self, i: usize, j: usize) -> f64 {
        self.products[triangle(i.max(j)) + i.min(j)]
    }

    /// The Gram matrix of all the rows of `parts`, merged in order.
    pub fn merged(parts: impl Iterator<Item = Self>) -> Option<Self> {
        parts.reduce(|mut all, part| {
            all.merge(&part);
            all
        })
    }

    /// Takes in the rows of `other`, which has the same features.
    pub fn merge(&mut self, other: &Self) {
        let widths: Vec<_> =
            self.widths.iter().zip(&other.widths).map(|(a, b)| *a.max(b)).collect();
        let rows = self.rows + other.rows;
        let bare = self.bare(&widths);
        if !(self.has_sums() && other.has_sums() && bare.has_room()) {
            *self = Self { rows, ..bare };
            return;
        }
        if !other.kept().eq(bare.kept()) {
            return self.merge(&other.widen(&widths));
        }
        if self.weight == 0.0 {
            *self = other.clone();
        } else {
            if !self.kept().eq(bare.kept()) {
                *self = self.widen(&widths);
            }
            self.absorb(other);
        }
        (self.rows, self.widths) = (rows, widths);
    }

    fn absorb(&mut self, other: &Self) {
        let gap =
            |j: usize| (other.pivots[j] - self.pivots[j]) + (other.offsets[j] - self.offsets[j]);
        let gaps: Vec<_> = (0..self.pivots.len()).map(gap).collect();
        let share = other.weight / (self.weight + other.weight);
        let between = self.weight * share;
        vectorized!(for (i, gap) in gaps.iter().enumerate() {
            let row = triangle(i)..triangle(i + 1);
            let pairs = self.products[row.clone()].iter_mut().zip(&other.products[row]);
            for ((ours, theirs), other_gap) in pairs.zip(&gaps) {
                *ours += theirs + gap * other_gap * between;
            }
            self.offsets[i] += gap * share;
        });
        self.weight += other.weight;
    }

    /// The Gram matrix of the given features, in that order, and of the target if there is one.
    pub fn slice(&self, features: &[usize]) -> Self {
        let target = self.has_target.then(|| self.widths.len() - 1);
        let features: Vec<_> = features.iter().copied().chain(target).collect();
        let places = self.places();
        let columns = features.iter().flat_map(|&feature| places[feature].clone().map(Some));
        Self {
            widths: features.iter().map(|&feature| self.widths[feature]).collect(),
            sparse: features.iter().map(|&feature| self.sparse[feature]).collect(),
            ..self.pick(if self.has_sums() { columns.collect() } else { Vec::new() })
        }
    }

    /// With columns of zeros after each feature, up to `widths`.
    pub(crate) fn widen(&self, widths: &[usize]) -> Self {
        let padded = |(places, width): (Range<usize>, _)| {
            places.map(Some).chain(std::iter::repeat(None)).take(width)
        };
        let bare = self.bare(widths);
        let columns = self.places().into_iter().zip(bare.kept()).flat_map(padded).collect();
        Self { widths: bare.widths, sparse: bare.sparse, ..self.pick(columns) }
    }

    fn places(&self) -> Vec<Range<usize>> {
        let place = |end: &mut usize, width: usize| {
            *end += width;
            Some(*end - width..*end)
        };
        self.kept().scan(0, place).collect()
    }

    fn pick(&self, columns: Vec<Option<usize>>) -> Self {
        let of = |from: &[f64]| columns.iter().map(|j| j.map_or(0.0, |j| from[j])).collect();
        let mut products = Vec::with_capacity(triangle(columns.len()));
        for (row, i) in columns.iter().enumerate() {
            let product = |j: &Option<usize>| i.zip(*j).map_or(0.0, |(i, j)| self.product(i, j));
            products.extend(columns[..=row].iter().map(product));
        }
        let (pivots, offsets) = (of(&self.pivots), of(&self.offsets));
        Self {
            rows: self.rows,
            has_target: self.has_target,
            weight: self.weight,
            pivots,
            offsets,
            products,
            ..Self::default()
        }
    }

    /// Makes this the Gram matrix of the features once they are scaled. Features past the end of
    /// `affines` stay as they are.
    pub fn rescale(&mut self, affines: &[Option<Affine>]) {
        if !self.has_sums() || affines.iter().all(Option::is_none) {
            return;
        }
        let mut factors = vec![1.0; self.pivots.len()];
        for (places, affine) in self.places().into_iter().zip(affines) {
            let Some(affine) = affine else { continue };
            for (j, place) in places.enumerate() {
                factors[place] = affine.sparse(j, 1.0);
                self.pivots[place] -= affine.shift.get(j).unwrap_or(&0.0);
                self.pivots[place] *= factors[place];
                self.offsets[place] *= factors[place];
            }
        }
        for (i, factor) in factors.iter().enumerate() {
            let row = self.products[triangle(i)..triangle(i + 1)].iter_mut();
            row.zip(&factors).for_each(|(product, other)| *product *= factor * other);
        }
    }

    /// The products of the first `width` columns, as a full matrix.
    pub(crate) fn square(&self, width: usize) -> Result<Mat<f64>, Unfit> {
        if self.weight == 0.0 {
            return Err(Unfit::NoRows);
        }
        let finite = self.products.iter().all(|product| product.is_finite());
        let square = || Mat::from_fn(width, width, |i, j| self.product(i, j));
        finite.then(square).ok_or(Unfit::Overflow)
    }

    /// The target's products with the other columns, and with itself.
    pub(crate) fn target(&self) -> (&[f64], f64) {
        let width = self.width() - 1;
        (&self.products[triangle(width)..][..width], self.product(width, width))
    }

    /// The model of the target that has these slopes and passes through the means.
    pub(crate) fn model(&self, mut slopes: Vec<f64>, converged: bool) -> Result<Linear, Unfit> {
        let means: Vec<_> = (0..slopes.len()).map(|j| self.mean(j)).collect();
        slopes.push(self.mean(slopes.len()) - dot(&means, &slopes));
        Linear::new(&self.widths[..self.widths.len() - 1], slopes, converged)
    }
}
