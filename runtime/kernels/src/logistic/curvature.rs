//! What a search knows of the loss's second derivatives, and the steps that follow from it.

use faer::linalg::solvers::Llt;
use faer::prelude::Solve;
use faer::{Mat, MatMut, Side};
use rayon::prelude::*;

use super::loss::Problem;
use crate::descent::{OnColumns, OnMatrix, Penalty, Progress, Quadratic, round};
use crate::design::columns::Columns;
use crate::design::{Design, Unfit};
use crate::gram::Gram;
use crate::vector::add_scaled;

/// An approximation of the Hessian, ready to divide by. If it is the size of one lane, it serves
/// each lane in turn.
pub enum Curvature {
    Factor(Llt<f64>),
    /// The inverses of the centred columns' curvatures, and the means that they are centred by.
    Diagonal {
        inverses: Vec<f64>,
        means: Vec<f64>,
    },
}

/// No row's curvature counts as less than this, so that a step stays finite when the classes separate.
const FLOOR: f64 = 1e-10;

impl Curvature {
    pub fn factor(mut hessian: Mat<f64>, lane: usize, l2: f64) -> Result<Self, Unfit> {
        for j in (0..hessian.nrows()).filter(|j| (j + 1) % lane != 0) {
            hessian[(j, j)] += l2;
        }
        // Dependent columns, and the intercepts of many classes, leave the matrix singular.
        for jitter in [1e-11, 1e-7, 1e-3] {
            for x in hessian.diagonal_mut().column_vector_mut().iter_mut() {
                *x = if *x > 0.0 { *x * (1.0 + jitter) } else { 1.0 };
            }
            if let Ok(factor) = hessian.llt(Side::Lower) {
                return Ok(Self::Factor(factor));
            }
        }
        Err(Unfit::Overflow)
    }

    pub fn diagonal(problem: &Problem, model: &[f64], l2: f64) -> Result<Self, Unfit> {
        let spread = problem.design.spread(&pooled_weights(problem, model))?;
        let inverse = |squares: f64| if squares > 0.0 { (squares + l2).recip() } else { 0.0 };
        let inverses = spread.centred_squares().into_iter().map(inverse);
        Ok(Self::Diagonal {
            inverses: inverses.chain([spread.weight.recip()]).collect(),
            means: spread.means,
        })
    }

    pub fn divide(&self, vector: &mut [f64]) {
        match self {
            Self::Factor(factor) => {
                let (rows, lanes) = (factor.L().nrows(), vector.len() / factor.L().nrows());
                factor.solve_in_place(MatMut::from_column_major_slice_mut(vector, rows, lanes));
            }
            Self::Diagonal { inverses, means } => {
                vector.par_chunks_exact_mut(inverses.len()).for_each(|lane| {
                    let (intercept, mut shift) = (lane[means.len()], 0.0);
                    for ((x, mean), inverse) in lane.iter_mut().zip(means).zip(inverses) {
                        *x = (*x - mean * intercept) * inverse;
                        shift += *x * mean;
                    }
                    lane[means.len()] = intercept * inverses[means.len()] - shift;
                });
            }
        }
    }
}

/// The Hessian of the loss. With many classes it is a sum over their pairs.
pub fn hessian(problem: &Problem, model: &[f64]) -> Result<Mat<f64>, Unfit> {
    if problem.outputs == 1 {
        return pooled_hessian(problem, model);
    }
    let (design, lane) = (problem.design, problem.design.width() + 1);
    let chances = problem.probabilities(model);
    let mut hessian = Mat::zeros(model.len(), model.len());
    for a in 1..problem.outputs {
        let pair = |b: usize| {
            let rows = chances[a].iter().zip(&chances[b]).zip(&design.weights);
            products(design, &rows.map(|((p, q), w)| w * (p * q).max(FLOOR)).collect::<Vec<_>>())
        };
        let pairs: Result<Vec<_>, _> = (0..a).into_par_iter().map(pair).collect();
        for (b, pair) in pairs?.iter().enumerate() {
            for (i, j, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                for k in 0..lane {
                    let to = &mut hessian.col_as_slice_mut(j * lane + k)[i * lane..];
                    add_scaled(to, sign, pair.col_as_slice(k));
                }
            }
        }
    }
    Ok(hessian)
}

/// The mean of the classes' own blocks of the Hessian.
pub fn pooled_hessian(problem: &Problem, model: &[f64]) -> Result<Mat<f64>, Unfit> {
    products(problem.design, &pooled_weights(problem, model))
}

fn pooled_weights(problem: &Problem, model: &[f64]) -> Vec<f64> {
    let mut pooled = vec![0.0; problem.design.rows()];
    for chances in problem.probabilities(model) {
        add_scaled(
            &mut pooled,
            (problem.outputs as f64).recip(),
            &row_curvatures(problem, &chances),
        );
    }
    pooled
}

fn row_curvatures(problem: &Problem, chances: &[f64]) -> Vec<f64> {
    chances
        .iter()
        .zip(&problem.design.weights)
        .map(|(p, w)| w * (p * (1.0 - p)).max(FLOOR))
        .collect()
}

/// The weighted products of the design's columns as they load, and of a last column of ones.
fn products(design: &Design, mut weights: &[f64]) -> Result<Mat<f64>, Unfit> {
    let mut all: Option<Gram> = None;
    for blocks in design.blocks.chunks(8) {
        let weighted = blocks.iter().map(|block| (block, weights.split_off(..block.rows)));
        let weighted: Vec<_> = weighted.collect();
        let grams = weighted.into_par_iter().map(|(block, weights)| Gram::of(block, None, weights));
        all = Gram::merged(all.into_iter().chain(grams.collect::<Vec<_>>()));
    }
    let mut gram = all.ok_or(Unfit::NoRows)?;
    if gram.widths != design.layout.widths {
        gram = gram.widen(&design.layout.widths);
    }
    gram.rescale(
        &design.blocks[0].features.iter().map(|feature| feature.affine).collect::<Vec<_>>(),
    );
    let width = design.width();
    let mean = |j: usize| gram.pivots[j] - design.centres[j] + gram.offsets[j];
    let means: Vec<_> = (0..width).map(mean).chain([1.0]).collect();
    let centred = |i: usize, j: usize| if i.max(j) < width { gram.product(i, j) } else { 0.0 };
    Ok(Mat::from_fn(width + 1, width + 1, |i, j| centred(i, j) + means[i] * means[j] * gram.weight))
}

/// The least point of the loss's quadratic model plus the penalty. `slopes` are the loss's alone.
pub fn descend_on_hessian(
    matrix: &Mat<f64>,
    (model, lane): (&[f64], usize),
    slopes: Vec<f64>,
    penalty: Penalty,
) -> Vec<f64> {
    let mut point = model.to_vec();
    let penalty =
        |j: usize| if (j + 1).is_multiple_of(lane) { Penalty::default() } else { penalty };
    descend(&mut OnMatrix { matrix, slopes }, &mut point, penalty, (100, 1e-6));
    point
}

/// Likewise without a matrix, and so for each class on its own.
pub fn descend_on_columns(
    problem: &Problem,
    model: &[f64],
    penalty: Penalty,
) -> Result<Vec<f64>, Unfit> {
    let (design, mut point) = (problem.design, model.to_vec());
    let columns = problem.columns.get_or_init(|| Columns::new(design));
    let lanes = point.par_chunks_exact_mut(design.width() + 1).zip(problem.probabilities(model));
    lanes.enumerate().try_for_each(|(output, (lane, chances))| {
        let class = if problem.outputs == 1 { 1 } else { output as u32 };
        let rows = chances.iter().zip(problem.labels).zip(&design.weights);
        let slopes = rows.map(|((p, &label), w)| w * (p - f64::from(label == class))).collect();
        let weights = row_curvatures(problem, &chances);
        let spread = design.spread(&weights)?;
        let mut quadratic = OnColumns::new(columns, &weights, &spread, slopes);
        descend(&mut quadratic, &mut lane[..design.width()], |_| penalty, (2, 1e-2));
        lane[design.width()] += quadratic.intercept();
        Ok(())
    })?;
    Ok(point)
}

/// Descends until a sweep adds less than `share` to the gain so far.
fn descend(
    quadratic: &mut impl Quadratic,
    point: &mut [f64],
    penalty: impl Fn(usize) -> Penalty,
    (rounds, share): (usize, f64),
) {
    let mut gained = 0.0;
    let mut settled = |sweep: Progress| {
        gained += sweep.gain;
        sweep.gain <= share * gained
    };
    for _ in 0..rounds {
        if round(quadratic, point, &penalty, &mut settled) {
            break;
        }
    }
}
