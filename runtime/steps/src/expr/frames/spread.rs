//! Variances, covariances and the regressions of `y` on `x`. With one argument, it is both.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use sheaf_kernels::features::summary::{Moments, Summary};

use super::Figure;

/// Its function is given one row or more.
#[derive(Debug)]
pub struct Spread(fn(Pairs) -> Option<f64>);

#[derive(Clone, Copy, Debug)]
pub struct Pairs {
    y: Moments,
    x: Moments,
    /// The sum of the products of their distances from their means.
    products: f64,
}

impl Default for Pairs {
    fn default() -> Self {
        Self { y: Moments::EMPTY, x: Moments::EMPTY, products: 0.0 }
    }
}

impl Pairs {
    fn of_sample(self) -> Option<f64> {
        ratio(self.products, self.x.count - 1.0)
    }

    fn of_population(self) -> Option<f64> {
        ratio(self.products, self.x.count)
    }

    fn slope(self) -> Option<f64> {
        ratio(self.products, self.x.squares)
    }

    fn correlation(self) -> Option<f64> {
        Some(ratio(self.products, self.x.squares.sqrt() * self.y.squares.sqrt())?.clamp(-1.0, 1.0))
    }
}

fn ratio(above: f64, below: f64) -> Option<f64> {
    (below != 0.0).then(|| above / below)
}

impl Spread {
    pub fn named(name: &str) -> Option<Self> {
        Some(Self(match name {
            "var" | "covar_samp" => Pairs::of_sample,
            "var_pop" | "covar_pop" => Pairs::of_population,
            "stddev" => |pairs| pairs.of_sample().map(f64::sqrt),
            "stddev_pop" => |pairs| pairs.of_population().map(f64::sqrt),
            "corr" => Pairs::correlation,
            "regr_r2" => |pairs| pairs.correlation().map(|r| r * r),
            "regr_slope" => Pairs::slope,
            "regr_intercept" => |pairs| Some(pairs.y.mean - pairs.slope()? * pairs.x.mean),
            "regr_avgx" => |pairs| Some(pairs.x.mean),
            "regr_avgy" => |pairs| Some(pairs.y.mean),
            "regr_sxx" => |pairs| Some(pairs.x.squares),
            "regr_syy" => |pairs| Some(pairs.y.squares),
            "regr_sxy" => |pairs| Some(pairs.products),
            _ => return None,
        }))
    }
}

impl Figure for Spread {
    type Summary = Pairs;

    fn of_row(&self, values: &[ArrayRef]) -> Result<impl Fn(usize) -> Pairs + use<>> {
        let floats = |values: &ArrayRef| {
            cast(values, &DataType::Float64).map(|it| it.as_primitive::<Float64Type>().clone())
        };
        let (y, x) = (floats(&values[0])?, floats(&values[values.len() - 1])?);
        let one = |mean: f64| Moments {
            count: 1.0,
            mean,
            squares: if mean.is_finite() { 0.0 } else { f64::NAN },
        };
        Ok(move |row| match y.is_valid(row) && x.is_valid(row) {
            true => {
                let (y, x) = (one(y.value(row)), one(x.value(row)));
                Pairs { y, x, products: y.squares + x.squares }
            }
            false => Pairs::default(),
        })
    }

    fn merge(&self, a: Pairs, b: Pairs) -> Pairs {
        if a.x.count == 0.0 || b.x.count == 0.0 {
            return if a.x.count == 0.0 { b } else { a };
        }
        let (y, x) = (a.y.merge(b.y), a.x.merge(b.x));
        let step = (b.x.mean - a.x.mean) * (b.x.count / x.count);
        Pairs { y, x, products: a.products + b.products + (b.y.mean - a.y.mean) * step * a.x.count }
    }

    fn results(&self, all: &[Pairs]) -> Result<ArrayRef> {
        let result = |pairs: &Pairs| Some(*pairs).filter(|it| it.x.count > 0.0).and_then(self.0);
        Ok(Arc::new(all.iter().map(result).collect::<Float64Array>()))
    }
}
