//! Principal components, as linear functions that are zero at the mean. The first few are the same
//! bytes however many are asked for.

mod lanczos;

use faer::{Mat, Side};

use crate::design::{Design, Linear, Unfit};
use crate::gram::Gram;
use crate::vector::{dot, largest};

/// Past this many columns, finding the leading components alone beats finding them all.
const MOST_COLUMNS_IN_FULL: usize = 1280;

/// How many components a variant keeps.
#[derive(Clone, Copy, Debug)]
pub enum Wanted {
    All,
    Count(usize),
    /// The fewest that explain more than this share of the variance.
    Share(f64),
}

/// An eigenvalue of the Gram matrix, and its vector.
type Pair = (f64, Vec<f64>);

/// Each variant's components, or why there are not as many as it asks for.
pub type Found = Vec<Result<Linear, Unfit>>;

/// Unless [`Gram::is_tall`], [`from_rows`] is the better way.
pub fn from_gram(gram: &Gram, wanted: &[Wanted]) -> Result<Found, Unfit> {
    let width = gram.width();
    let matrix = gram.square(width)?;
    let total = (0..width).map(|j| matrix[(j, j)]).sum();
    let spectrum = Spectrum { rows: gram.rows, width, total, room: width };
    let pairs = if width <= MOST_COLUMNS_IN_FULL {
        let eigen = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Unfit::Overflow)?;
        let pair = |j: usize| (eigen.S()[j], eigen.U().col(j).iter().copied().collect());
        (0..width).rev().map(pair).collect()
    } else {
        lanczos::leading(
            width,
            |found| spectrum.serves(wanted, found),
            |vectors| &matrix * vectors,
        )?
    };
    let means: Vec<_> = (0..width).map(|j| gram.mean(j)).collect();
    let one = |&wanted| Linear::new(&gram.widths, spectrum.lanes(wanted, &pairs, &means)?, true);
    Ok(wanted.iter().map(one).collect())
}

/// A variant fails if the search for its components would take more than `memory` bytes.
pub fn from_rows(design: &Design, wanted: &[Wanted], memory: usize) -> Result<Found, Unfit> {
    let (width, spread) = (design.width(), design.spread(&design.weights)?);
    // The search holds about eight vectors for each that it finds.
    let (total, room) = (spread.centred_squares().iter().sum(), memory / (64 * width.max(1)));
    let spectrum = Spectrum { rows: design.rows(), width, total, room };
    let times = |vectors: &Mat<f64>| {
        let vectors: Vec<_> = (0..vectors.ncols()).map(|j| vectors.col_as_slice(j)).collect();
        let products = design.gram_times(&spread.means, &vectors);
        Mat::from_fn(width, vectors.len(), |i, j| products[j][i])
    };
    let pairs = lanczos::leading(width, |found| spectrum.serves(wanted, found), times)?;
    let one = |&wanted| design.model(spectrum.lanes(wanted, &pairs, &spread.means)?, true);
    Ok(wanted.iter().map(one).collect())
}

struct Spectrum {
    rows: usize,
    width: usize,
    /// The sum of all the eigenvalues.
    total: f64,
    /// How many components fit in memory.
    room: usize,
}

impl Spectrum {
    /// How many components are wanted; or, if `found` cannot tell yet, one more than those.
    fn count(&self, wanted: Wanted, found: &[Pair]) -> Result<usize, Unfit> {
        let (rows, columns) = (self.rows, self.width);
        let asked = match wanted {
            Wanted::All => rows.min(columns),
            Wanted::Count(count) => count,
            Wanted::Share(share) => {
                let mut rest = share * self.total;
                let falls_short = |pair: &&Pair| {
                    rest -= pair.0;
                    rest >= 0.0
                };
                (found.iter().take_while(falls_short).count() + 1).min(rows.min(columns))
            }
        };
        match asked.max(1) {
            asked if asked > rows.min(columns) => {
                Err(Unfit::TooManyComponents { asked, rows, columns })
            }
            asked if asked > self.room => Err(Unfit::ComponentsTooLarge { asked, columns }),
            asked => Ok(asked),
        }
    }

    fn serves(&self, wanted: &[Wanted], found: &[Pair]) -> bool {
        wanted.iter().flat_map(|&one| self.count(one, found)).all(|count| count <= found.len())
    }

    /// Signs each component as scikit-learn does, so that its largest weight is positive, and gives
    /// it an intercept.
    fn lanes(&self, wanted: Wanted, found: &[Pair], means: &[f64]) -> Result<Vec<f64>, Unfit> {
        let mut lanes = Vec::new();
        for (_, vector) in &found[..self.count(wanted, found)?] {
            // Weights that tie but for rounding, as two scaled columns' do, go by the first of them.
            let most = largest(vector) * (1.0 - 1e-12);
            let sign = vector.iter().find(|x| x.abs() >= most).map_or(1.0, |x| x.signum());
            lanes.extend(vector.iter().map(|x| x * sign));
            lanes.push(-sign * dot(vector, means));
        }
        Ok(lanes)
    }
}
