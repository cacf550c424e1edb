//! Least squares with a penalty on the squared weights: from a Gram matrix, from the products of
//! the rows when they are few, or else by conjugate gradients.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::prelude::{Solve, SolveLstsq};
use faer::{Accum, ColRef, Mat, MatRef, Par, Side};
use rayon::prelude::*;

use crate::design::columns::{Column, Columns};
use crate::design::{Design, Linear, Unfit};
use crate::gram::Gram;
use crate::vector::{add_scaled, dot};

/// Up to this many rows, their products with each other are cheap to factor.
const MOST_DUAL_ROWS: usize = 2048;
/// A column that the earlier ones explain to within this share may be their exact combination.
const LEAST_PIVOT: f64 = 1e-11;
/// The iterative solver stops when its residual has shrunk to this.
const TOLERANCE: f64 = 1e-9;
const MOST_ITERATIONS: usize = 10_000;

/// Whether [`from_gram`] is the better way. If not, use [`from_rows`].
pub fn suits_gram(gram: &Gram) -> bool {
    gram.is_held()
        && (gram.rows >= gram.width() || gram.width() <= 64 || gram.rows > MOST_DUAL_ROWS)
}

/// A model per alpha. The last feature of `gram` is the target.
pub fn from_gram(gram: &Gram, alphas: &[f64]) -> Result<Vec<Linear>, Unfit> {
    let (matrix, (side, _)) = (gram.square(gram.width() - 1)?, gram.target());
    let fit = |&alpha: &f64| gram.model(solve(matrix.as_ref(), side, alpha)?, true);
    alphas.par_iter().with_min_len(if side.len() < 64 { usize::MAX } else { 1 }).map(fit).collect()
}

/// Solves `(matrix + alpha I) x = side`, given the lower triangle.
///
/// A Cholesky factor per alpha is indifferent to the columns' scales, which one shared
/// eigendecomposition is not, and costs a twentieth as much.
fn solve(matrix: MatRef<f64>, side: &[f64], alpha: f64) -> Result<Vec<f64>, Unfit> {
    let mut shifted = matrix.to_owned();
    for j in 0..side.len() {
        // A constant column has a zero on the right side, and so a zero weight.
        shifted[(j, j)] = if matrix[(j, j)] + alpha > 0.0 { matrix[(j, j)] + alpha } else { 1.0 };
    }
    let solution = match shifted.llt(Side::Lower) {
        Ok(llt)
            if (0..side.len()).all(|j| llt.L()[(j, j)].powi(2) > LEAST_PIVOT * shifted[(j, j)]) =>
        {
            llt.solve(ColRef::from_slice(side))
        }
        _ => shortest_solution(shifted.as_ref(), side)?,
    };
    Ok(solution.iter().copied().collect())
}

/// For a singular matrix: the solution that the penalized ones approach as alpha vanishes.
fn shortest_solution(matrix: MatRef<f64>, side: &[f64]) -> Result<faer::Col<f64>, Unfit> {
    let n = side.len();
    // Only with a unit diagonal can a small column be told from a dependent one.
    let scales = faer::Col::from_fn(n, |j| matrix[(j, j)].sqrt().recip());
    let unit = scales.as_diagonal() * matrix * scales.as_diagonal();
    let eigen = unit.self_adjoint_eigen(Side::Lower).map_err(|_| Unfit::Overflow)?;
    let values = eigen.S().column_vector();
    let noise = values[n - 1] * f64::EPSILON * (n + 16) as f64;
    let nullity = values.iter().take_while(|&&value| value <= noise).count();
    // Rounding in a null vector would be magnified by the scale of a small column.
    let cleaned = |i, j| match eigen.U()[(i, j)] {
        x if j < nullity && f64::abs(x) < 1e-11 => 0.0,
        x => x * scales[i],
    };
    let vectors = Mat::from_fn(n, n, cleaned);
    let (null, range) = vectors.split_at_col(nullity);
    let mut along = range.transpose() * ColRef::from_slice(side);
    along.iter_mut().zip(values.iter().skip(nullity)).for_each(|(x, value)| *x /= value);
    let solution = range * along;
    Ok(if nullity == 0 { solution } else { &solution - null * null.qr().solve_lstsq(&solution) })
}

/// A model per alpha, for features that have no Gram matrix or outnumber the rows.
pub fn from_rows(design: &Design, target: &[f64], alphas: &[f64]) -> Result<Vec<Linear>, Unfit> {
    let (mean, target) = design.centre(target);
    let spread = design.spread(&design.weights)?;
    let fits = if design.rows() <= MOST_DUAL_ROWS.min(design.width()) {
        dual(design, &target, alphas)?
    } else {
        let variances = spread.centred_squares();
        let waves = alphas.chunks(design.lanes_per_pass());
        waves.flat_map(|wave| iterate(design, (&spread.means, &variances), &target, wave)).collect()
    };
    let model = |(mut slopes, converged): (Vec<f64>, bool)| {
        slopes.push(mean - dot(&spread.means, &slopes));
        design.model(slopes, converged)
    };
    fits.into_iter().map(model).collect()
}

/// The weights are a combination of the rows, whose factors solve a system as large as the rows.
fn dual(design: &Design, target: &[f64], alphas: &[f64]) -> Result<Vec<(Vec<f64>, bool)>, Unfit> {
    let (n, columns) = (design.rows(), Columns::new(design));
    let products = row_products(&columns, n);
    let shares: Vec<_> = design.weights.iter().map(|weight| weight / design.total_weight).collect();
    let means: Vec<_> = (0..n).map(|i| dot(products.col_as_slice(i), &shares)).collect();
    let roots: Vec<_> = design.weights.iter().map(|weight| weight.sqrt()).collect();
    // Centring leaves one direction null, which the right side has no part in. Filling it keeps the
    // matrix regular, and changes no solution.
    let overall = dot(&means, &shares);
    let fill = ((0..n).map(|i| products[(i, i)] * shares[i]).sum::<f64>() - overall) / n as f64;
    let centred = Mat::from_fn(n, n, |i, j| {
        (products[(i, j)] - means[i] - means[j] + overall + fill) * roots[i] * roots[j]
    });
    let side: Vec<_> = target.iter().zip(&roots).map(|(y, root)| y * root).collect();
    let fit = |&alpha: &f64| {
        let mut factors = solve(centred.as_ref(), &side, alpha)?;
        factors.iter_mut().zip(&roots).for_each(|(factor, root)| *factor *= root);
        let total = factors.iter().sum::<f64>();
        add_scaled(&mut factors, -total, &shares);
        Ok((columns.iter().map(|column| column.dot(&factors)).collect(), true))
    };
    alphas.par_iter().map(fit).collect()
}

fn row_products(columns: &Columns, n: usize) -> Mat<f64> {
    let (mut products, mut dense) = (Mat::zeros(n, n), Vec::new());
    for column in columns.iter() {
        match column {
            Column::Dense(values) => dense.push(values),
            Column::Sparse(rows, values) => {
                for (at, (&j, x)) in rows.iter().zip(values).enumerate() {
                    let to = products.col_as_slice_mut(j as usize);
                    rows[at..]
                        .iter()
                        .zip(&values[at..])
                        .for_each(|(&i, y)| to[i as usize] += x * y);
                }
            }
        }
    }
    for some in dense.chunks(256) {
        let (values, whole) = (some.concat(), BlockStructure::Rectangular);
        let part = MatRef::from_column_major_slice(&values, n, some.len());
        let (to, lower) = (products.as_mut(), BlockStructure::TriangularLower);
        matmul(to, lower, Accum::Add, part, whole, part.transpose(), whole, 1.0, Par::Seq);
    }
    Mat::from_fn(n, n, |i, j| products[(i.max(j), i.min(j))])
}

/// One alpha's run of preconditioned conjugate gradients.
struct Run {
    alpha: f64,
    slopes: Vec<f64>,
    residual: Vec<f64>,
    direction: Vec<f64>,
    /// The preconditioner.
    scales: Vec<f64>,
    /// The residual's squared length under the preconditioner, and what that must come down to.
    size: f64,
    goal: f64,
}

/// Each pass over the rows serves all the alphas that have yet to converge.
fn iterate(
    design: &Design,
    (means, variances): (&[f64], &[f64]),
    target: &[f64],
    alphas: &[f64],
) -> Vec<(Vec<f64>, bool)> {
    let mut side = vec![0.0; design.width() + 1];
    design.pass(&[&side.clone()], &mut [&mut side], |rows, margins, _| {
        let weighted = target[rows.clone()].iter().zip(&design.weights[rows.clone()]);
        margins
            .column_mut(0, rows.len())
            .iter_mut()
            .zip(weighted)
            .for_each(|(x, (y, w))| *x = y * w);
    });
    side.pop();
    let mut runs: Vec<_> = alphas.iter().map(|&alpha| Run::new(alpha, &side, variances)).collect();
    for _ in 0..MOST_ITERATIONS {
        let open: Vec<_> = runs.iter_mut().filter(|run| run.size > run.goal).collect();
        if open.is_empty() {
            break;
        }
        let directions: Vec<_> = open.iter().map(|run| &run.direction[..]).collect();
        let products = design.gram_times(means, &directions);
        open.into_par_iter().zip(products).for_each(|(run, product)| run.step(product));
    }
    runs.into_iter().map(|run| (run.slopes, run.size <= run.goal)).collect()
}

impl Run {
    fn new(alpha: f64, side: &[f64], variances: &[f64]) -> Self {
        // With no penalty, only the plain method finds the shortest of many solutions.
        let scale = |variance: &f64| if alpha > 0.0 { (variance + alpha).recip() } else { 1.0 };
        let scales: Vec<_> = variances.iter().map(scale).collect();
        let direction: Vec<_> = side.iter().zip(&scales).map(|(x, scale)| x * scale).collect();
        let size = dot(side, &direction);
        let (slopes, goal) = (vec![0.0; side.len()], size * TOLERANCE * TOLERANCE);
        Self { alpha, slopes, residual: side.to_vec(), direction, scales, size, goal }
    }

    fn step(&mut self, mut product: Vec<f64>) {
        add_scaled(&mut product, self.alpha, &self.direction);
        let length = self.size / dot(&self.direction, &product);
        add_scaled(&mut self.slopes, length, &self.direction);
        add_scaled(&mut self.residual, -length, &product);
        let mut scaled = product;
        let pairs = self.residual.iter().zip(&self.scales);
        scaled.iter_mut().zip(pairs).for_each(|(to, (x, scale))| *to = x * scale);
        let size = dot(&self.residual, &scaled);
        add_scaled(&mut scaled, size / self.size, &self.direction);
        (self.direction, self.size) = (scaled, size);
    }
}
