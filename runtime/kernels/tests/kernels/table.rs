//! Random tables with dense and sparse features, and the same numbers written out in full.

use sheaf_kernels::block::{Block, Feature, Numbers, Values};
use sheaf_kernels::layout::Layout;
use sheaf_kernels::matrix::{Matrix, MatrixBuilder};
use sheaf_kernels::random::Random;

/// Rows whose first `dense` columns are one dense feature, and whose others are one sparse feature.
pub struct Table {
    pub full: Vec<Vec<f64>>,
    dense: usize,
    numbers: Vec<f64>,
    offsets: Vec<i32>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Table {
    pub fn new(full: Vec<Vec<f64>>, dense: usize) -> Self {
        let numbers = full.iter().flat_map(|row| row[..dense].to_vec()).collect();
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in &full {
            for (index, &value) in (0..).zip(&row[dense..]).filter(|(_, value)| **value != 0.0) {
                indices.push(index);
                values.push(value);
            }
            offsets.push(indices.len() as i32);
        }
        Self { full, dense, numbers, offsets, indices, values }
    }

    /// Row `i` lies about the centre `i % clusters`. Most of the sparse columns are zero.
    pub fn random(seed: u64, rows: usize, dense: usize, sparse: usize, clusters: usize) -> Self {
        let mut random = Random::new(seed);
        let mut cell = |row: usize, column: usize| {
            let centre = Random::new((row % clusters) as u64).keyed(column as u64).fraction();
            let present = column < dense || random.fraction() < 10.0 * centre / sparse as f64;
            if present { centre + random.fraction() - 0.8 } else { 0.0 }
        };
        let full = (0..rows).map(|row| (0..dense + sparse).map(|j| cell(row, j)).collect());
        Self::new(full.collect(), dense)
    }

    pub fn block(&self) -> Block<'_> {
        let dense = Values::Dense { numbers: Numbers::F64(&self.numbers), width: self.dense };
        let sparse =
            Values::Sparse { offsets: &self.offsets, indices: &self.indices, values: &self.values };
        let used = [(dense, self.dense > 0), (sparse, self.full[0].len() > self.dense)];
        let features = used.into_iter().filter(|(_, used)| *used);
        let features = features.map(|(values, _)| Feature { values, affine: None }).collect();
        Block { rows: self.full.len(), features }
    }

    pub fn centred(&self) -> (Layout, Matrix) {
        let mut builder = MatrixBuilder::centred(0);
        builder.push(&self.block());
        builder.finish()
    }

    /// Where a layout's columns are in `full`.
    pub fn places(&self, layout: &Layout) -> Vec<usize> {
        let place = |(feature, index)| if feature == 0 { index } else { self.dense + index };
        layout.origins().into_iter().map(place).collect()
    }
}

pub fn dense(numbers: Numbers, width: usize) -> Feature {
    Feature { values: Values::Dense { numbers, width }, affine: None }
}

pub fn sparse<'a>(offsets: &'a [i32], indices: &'a [u32], values: &'a [f64]) -> Feature<'a> {
    Feature { values: Values::Sparse { offsets, indices, values }, affine: None }
}

pub fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Dense and sparse widths: narrow, wide, mostly filled, mostly empty, and mixed.
pub const WIDTHS: [(usize, usize); 5] = [(2, 0), (70, 0), (0, 12), (0, 400), (3, 400)];
