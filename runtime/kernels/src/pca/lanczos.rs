//! The leading eigenpairs of a symmetric matrix that is known only by its products: block Lanczos
//! with full orthogonalization.
//!
//! The search takes the same course however many pairs are wanted, and a pair is taken at the first
//! checkpoint where it and all before it have converged. So asking for fewer only ends it sooner.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rayon::prelude::*;

use super::Pair;
use crate::design::Unfit;
use crate::random::Random;

/// How many vectors advance together, and so how many copies of one eigenvalue a search can see.
const BLOCK: usize = 4;
/// Residuals, and gaps between equal eigenvalues, as shares of the eigenvalue.
const TOLERANCE: f64 = 1e-10;
/// What is only rounding, as a share of the greatest eigenvalue.
const NOISE: f64 = 1e-14;
/// Long vectors are worked on in parallel, in pieces of this length.
const PIECE: usize = 2048;

/// The greatest eigenvalues, falling, with their vectors of `size` numbers, until they are `enough`.
pub fn leading(
    size: usize,
    enough: impl Fn(&[Pair]) -> bool,
    times: impl Fn(&Mat<f64>) -> Mat<f64>,
) -> Result<Vec<Pair>, Unfit> {
    let (mut found, mut random) = (Vec::new(), Random::new(0));
    while !enough(&found) {
        let mut basis = Basis { size, numbers: Vec::new() };
        found.iter().for_each(|(_, vector): &Pair| basis.numbers.extend(vector));
        search(basis, &mut found, &enough, &mut random, &times)?;
    }

    Ok(found)
}

/// Adds pairs to `found`, whose vectors `basis` starts with, until there are enough or until an
/// eigenvalue may have more copies than this search can see.
fn search(
    mut basis: Basis,
    found: &mut Vec<Pair>,
    enough: impl Fn(&[Pair]) -> bool,
    random: &mut Random,
    times: impl Fn(&Mat<f64>) -> Mat<f64>,
) -> Result<(), Unfit> {
    let (known, mut checkpoint) = (found.len(), 4 * BLOCK);
    basis.extend(Mat::zeros(basis.size, BLOCK), random);
    // Column j holds the product with the search's vector j, in terms of its vectors.
    let mut projected: Vec<Vec<f64>> = Vec::new();
    while !enough(found) {
        let products = times(&basis.view(known + projected.len()).to_owned());
        projected.extend(basis.extend(products, random).into_iter().map(|c| c[known..].to_vec()));
        let (done, all) = (projected.len(), basis.len() - known);
        if done < checkpoint && done < all {
            continue;
        }
        checkpoint = done + done / 6;
        let entry = |i: usize, j: usize| projected[j].get(i).copied().unwrap_or(0.0);
        let eigen = Mat::from_fn(done, done, entry).self_adjoint_eigen(Side::Lower);
        let eigen = eigen.map_err(|_| Unfit::Overflow)?;
        let (values, vectors) =
            (eigen.S().column_vector().reverse_rows(), eigen.U().reverse_cols());
        let residuals = Mat::from_fn(all - done, done, |i, j| entry(done + i, j)) * vectors;
        let noise = NOISE * found.first().map_or(values[0], |first| first.0).abs();
        let slack = |j: usize| TOLERANCE * values[j].abs() + noise;

        let (first, mut crowded) = (found.len() - known, false);
        if first > 0 && values[first] + slack(first) >= found[found.len() - 1].0 {
            // A latecomer has pushed in among the pairs that were taken.
            break;
        }
        let mut end = first;
        while end < done && !crowded {
            let copies = (end..done).take_while(|&j| values[end] - values[j] <= slack(end)).count();
            let (next, residual) = (end + copies, |j: usize| residuals.col(j).norm_l2());
            // Copies are taken together, so the next value must not be on its way to be one.
            let is_apart =
                done == all || (next < done && values[end] - values[next] > residual(next));
            if (end..next).any(|j| residual(j) > slack(j)) || !(is_apart || copies >= BLOCK) {
                break;
            }
            (end, crowded) = (next, copies >= BLOCK && done < all);
        }
        let taken = basis.view(known).subcols(0, done) * vectors.subcols(first, end - first);
        found.extend((first..end).map(|j| (values[j], taken.col_as_slice(j - first).to_vec())));
        if crowded || done == all {
            break;
        }
    }
    Ok(())
}

/// Orthonormal vectors, one after another.
struct Basis {
    size: usize,
    numbers: Vec<f64>,
}

impl Basis {
    fn len(&self) -> usize {
        self.numbers.len() / self.size
    }

    fn view(&self, first: usize) -> MatRef<'_, f64> {
        let numbers = &self.numbers[first * self.size..];
        MatRef::from_column_major_slice(numbers, self.size, self.len() - first)
    }

    /// Adds a vector for each of `vectors`, while there is room: the part of it that is new, or a
    /// random one if none is. Returns each of them in terms of the basis.
    fn extend(&mut self, mut vectors: Mat<f64>, random: &mut Random) -> Vec<Vec<f64>> {
        let old = self.len();
        let lengths: Vec<_> = vectors.col_iter().map(|vector| vector.norm_l2()).collect();
        // A product lies almost wholly along the last two blocks; what is left is rounding.
        let recent = old.saturating_sub(2 * BLOCK);
        let near = self.remove(recent, vectors.as_mut());
        let mut parts = self.remove(0, vectors.as_mut());
        let mut last = parts.subrows_mut(recent, old - recent);
        last += near;
        let mut terms = Vec::new();
        for (j, &length) in lengths.iter().enumerate() {
            let mut vector = vectors.subcols_mut(j, 1);
            let within = self.remove(old, vector.as_mut());
            let mut term = [parts.col_as_slice(j), within.col_as_slice(0)].concat();
            if self.len() < self.size {
                let rest = vector.norm_l2();
                let is_new = rest > NOISE * length;
                term.push(if is_new { rest } else { 0.0 });
                if !is_new {
                    vector
                        .as_mut()
                        .col_mut(0)
                        .iter_mut()
                        .for_each(|x| *x = random.fraction() - 0.5);
                }
                // After so much cancellation, what is left is no longer orthogonal.
                if rest <= 1e-2 * length {
                    self.remove(0, vector.as_mut());
                    self.remove(0, vector.as_mut());
                }
                let scale = vector.norm_l2().recip();
                self.numbers.extend(vector.as_ref().col(0).iter().map(|x| x * scale));
            }
            terms.push(term);
        }
        terms
    }

    /// Takes from `vectors` their parts along the basis from `first` on, and returns those.
    fn remove(&self, first: usize, mut vectors: MatMut<f64>) -> Mat<f64> {
        let basis = self.view(first);
        let mut pieces = Vec::new();
        for start in (0..self.size).step_by(PIECE) {
            let (piece, rows) = (vectors, PIECE.min(self.size - start));
            let (piece, rest) = piece.split_at_row_mut(rows);
            pieces.push((basis.subrows(start, rows), piece));
            vectors = rest;
        }
        let along = pieces.par_iter().map(|(basis, piece)| basis.transpose() * piece);
        let zeros = Mat::zeros(basis.ncols(), vectors.ncols());
        let parts = along.collect::<Vec<_>>().into_iter().fold(zeros, |sum, part| sum + part);
        pieces.into_par_iter().for_each(|(basis, piece)| {
            matmul(piece, Accum::Add, basis, &parts, -1.0, Par::Seq);
        });
        parts
    }
}
