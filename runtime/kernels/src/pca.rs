//! Principal components. The first few are the same bytes however many are asked for.

mod lanczos;

use faer::{Mat, Side};

use crate::design::vector::{dot, largest};
use crate::design::{Design, Linear, Unfit};
use crate::gram::Gram;

/// Past this many columns, finding the leading components alone beats finding them all.
const MOST_COLUMNS_IN_FULL: usize = 1280;

/// Components as linear functions of the features, each zero at the mean.
#[derive(Clone, Debug, PartialEq)]
pub struct Components {
    pub linear: Linear,
    pub variances: Vec<f64>,
}

/// Whether [`from_gram`] is the better way. If not, use [`from_rows`].
pub fn suits_gram(gram: &Gram) -> bool {
    gram.is_held() && (gram.rows * 2 >= gram.width() || gram.width() <= 256)
}

/// Whether rows of this shape have `asked` components.
pub fn check(asked: usize, rows: usize, columns: usize) -> Result<(), Unfit> {
    let enough = asked <= rows.min(columns);
    enough.then_some(()).ok_or(Unfit::TooManyComponents { asked, rows, columns })
}

pub fn from_gram(gram: &Gram, count: usize) -> Result<Components, Unfit> {
    let width = gram.width();
    check(count, gram.rows, width)?;
    let matrix = gram.square(width)?;
    let pairs = if width <= MOST_COLUMNS_IN_FULL {
        let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Unfit::Overflow)?;
        let pair = |j: usize| (eigen.S()[j], eigen.U().col(j).iter().copied().collect());
        (0..width).rev().take(count).map(pair).collect()
    } else {
        lanczos::leading(width, count, |vectors| &matrix * vectors)?
    };
    let means: Vec<_> = (0..width).map(|j| gram.mean(j)).collect();
    let (weights, variances) = finish(pairs, &means, gram.rows);
    Ok(Components { linear: Linear::new(&gram.widths, weights, true)?, variances })
}

pub fn from_rows(design: &Design, count: usize) -> Result<Components, Unfit> {
    let width = design.width();
    check(count, design.rows(), width)?;
    let means = design.spread(&design.weights)?.means;
    let pairs = lanczos::leading(width, count, |vectors| {
        let vectors: Vec<_> = (0..vectors.ncols()).map(|j| vectors.col_as_slice(j)).collect();
        let products = design.gram_times(&means, &vectors);
        Mat::from_fn(width, vectors.len(), |i, j| products[j][i])
    })?;
    let (weights, variances) = finish(pairs, &means, design.rows());
    Ok(Components { linear: design.model(weights, true)?, variances })
}

/// Signs each component as scikit-learn does, so that its largest weight is positive, and gives it
/// an intercept.
fn finish(pairs: Vec<(f64, Vec<f64>)>, means: &[f64], rows: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut weights, mut variances) = (Vec::new(), Vec::new());
    for (value, mut vector) in pairs {
        // Weights that tie but for rounding, as two scaled columns' do, go by the first of them.
        let most = largest(&vector) * (1.0 - 1e-12);
        if vector.iter().find(|x| x.abs() >= most).is_some_and(|&x| x < 0.0) {
            vector.iter_mut().for_each(|x| *x = -*x);
        }
        weights.extend_from_slice(&vector);
        weights.push(-dot(&vector, means));
        variances.push(value.max(0.0) / (rows.max(2) - 1) as f64);
    }
    (weights, variances)
}
