//! Which column of a [`Matrix`](crate::matrix::Matrix) each number of each feature goes to.
//!
//! The dense features come first, in order, then the sparse ones. A sparse feature has a column
//! only for the indices that its training rows hold, so a model's size follows its data.

/// What a model learned about the form of its features. It is part of the model's state.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    shapes: Vec<Shape>,
    centre: Vec<f64>,
    /// One per sparse feature.
    pub(crate) places: Vec<Places>,
    dense_width: usize,
    width: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// This many numbers.
    Dense(usize),
    /// These indices, rising.
    Sparse(Vec<u32>),
}

impl Shape {
    pub fn columns(&self) -> usize {
        match self {
            Shape::Dense(width) => *width,
            Shape::Sparse(indices) => indices.len(),
        }
    }
}

impl Layout {
    /// `centre` is subtracted from the dense columns after their scaling. It may be empty.
    pub fn new(shapes: Vec<Shape>, mut centre: Vec<f64>) -> Self {
        let dense = shapes.iter().filter(|shape| matches!(shape, Shape::Dense(_)));
        let dense_width = dense.map(Shape::columns).sum();
        centre.resize(dense_width, 0.0);
        let mut width = dense_width;
        let mut places = Vec::new();
        for shape in &shapes {
            if let Shape::Sparse(indices) = shape {
                places.push(Places::new(indices, width as u32));
                width += indices.len();
            }
        }
        Self { shapes, centre, places, dense_width, width }
    }

    /// The layout of this one's rows and `other`'s together. Their features have the same forms.
    pub fn united(&self, other: &Layout) -> Layout {
        let unite = |shapes: (&Shape, &Shape)| match shapes {
            (Shape::Sparse(a), Shape::Sparse(b)) => Shape::Sparse(distinct(&[&a[..], b].concat())),
            (shape, _) => shape.clone(),
        };
        Layout::new(self.shapes.iter().zip(&other.shapes).map(unite).collect(), self.centre.clone())
    }

    /// A shape per feature, in the features' order.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// What has been subtracted from each dense column.
    pub fn centre(&self) -> &[f64] {
        &self.centre
    }

    pub fn dense_width(&self) -> usize {
        self.dense_width
    }

    /// The number of columns, dense and sparse.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The width if each sparse feature also had columns for the gaps between its indices.
    pub fn nominal_width(&self) -> usize {
        let nominal = |shape: &Shape| match shape {
            Shape::Dense(width) => *width,
            Shape::Sparse(indices) => indices.last().map_or(0, |&last| last as usize + 1),
        };
        self.shapes.iter().map(nominal).sum()
    }

    /// For each column, its feature and its index within that feature.
    pub fn origins(&self) -> Vec<(usize, usize)> {
        let (mut dense, mut sparse) = (Vec::new(), Vec::new());
        for (feature, shape) in self.shapes.iter().enumerate() {
            match shape {
                Shape::Dense(width) => dense.extend((0..*width).map(|j| (feature, j))),
                Shape::Sparse(used) => sparse.extend(used.iter().map(|&j| (feature, j as usize))),
            }
        }
        dense.extend(sparse);
        dense
    }
}

/// Indices below this are looked up in a table; the rest are searched for.
const TABLE: usize = 1 << 22;

/// Finds the column of a sparse feature's index.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Places {
    table: Vec<u32>,
    large: Vec<u32>,
    first_large: u32,
}

impl Places {
    const NONE: u32 = u32::MAX;

    fn new(indices: &[u32], first: u32) -> Self {
        let (small, large) = indices.split_at(indices.partition_point(|&j| (j as usize) < TABLE));
        let mut table = vec![Self::NONE; small.last().map_or(0, |&last| last as usize + 1)];
        for (column, &index) in (first..).zip(small) {
            table[index as usize] = column;
        }
        Self { table, large: large.to_vec(), first_large: first + small.len() as u32 }
    }

    #[inline]
    pub(crate) fn column(&self, index: u32) -> Option<u32> {
        match self.table.get(index as usize) {
            Some(&column) => (column != Self::NONE).then_some(column),
            None => self.large.binary_search(&index).ok().map(|at| self.first_large + at as u32),
        }
    }
}

/// The distinct values of `indices`, rising.
pub(crate) fn distinct(indices: &[u32]) -> Vec<u32> {
    let end = indices.iter().max().map_or(0, |&last| last as usize + 1);
    if end > TABLE.min(32 * indices.len()) {
        let mut sorted = indices.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        return sorted;
    }
    let mut seen = vec![false; end];
    indices.iter().for_each(|&index| seen[index as usize] = true);
    (0..end as u32).filter(|&index| seen[index as usize]).collect()
}
