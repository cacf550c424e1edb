//! Turns amounts into whole numbers of some unit, so that 0.1 and 0.2 fit in 0.3.

/// Whole amounts add up to less than this.
pub const MOST: i64 = 1 << 62;

#[derive(Clone, Debug)]
pub enum Amounts {
    Whole(Vec<i64>),
    /// All finite.
    Real(Vec<f64>),
}

pub struct Units {
    pub counts: Vec<i64>,
    /// How many units make one.
    pub scale: f64,
}

impl Amounts {
    /// Rounded, if they are whole and past 2^53.
    pub fn floats(&self) -> impl Iterator<Item = f64> {
        let (whole, real) = match self {
            Amounts::Whole(whole) => (&whole[..], &[][..]),
            Amounts::Real(real) => (&[][..], &real[..]),
        };
        whole.iter().map(|amount| *amount as f64).chain(real.iter().copied())
    }

    /// The amounts that are `wanted` and positive, and zero for the rest. None if whole amounts add
    /// up to 2^62 or more.
    ///
    /// Decimals are counted exactly, in their last place. Other fractions are cut to 2^-60 of
    /// their total, which is finer than adding them as floats.
    pub fn in_units(&self, wanted: &[bool]) -> Option<Units> {
        let amounts = match self {
            Amounts::Real(amounts) => kept(amounts, wanted),
            Amounts::Whole(amounts) => {
                let counts = kept(amounts, wanted);
                let total = counts.iter().try_fold(0_i64, |sum, count| sum.checked_add(*count))?;
                return (total < MOST).then_some(Units { counts, scale: 1.0 });
            }
        };
        let finest = (MOST / 2) as f64 / amounts.iter().sum::<f64>().max(1e-280);
        let is_exact = |scale: &f64| amounts.iter().all(|x| (x * scale).round() / scale == *x);
        let decimal = (0..=15).map(|places| 10_f64.powi(places)).take_while(|s| *s <= finest);
        let (scale, whole): (f64, fn(f64) -> f64) = match decimal.into_iter().find(is_exact) {
            Some(scale) => (scale, f64::round),
            None => (finest.log2().floor().exp2(), f64::floor),
        };
        let counts = amounts.iter().map(|x| whole(x * scale) as i64).collect();
        (scale > 0.0).then_some(Units { counts, scale })
    }
}

impl Units {
    /// How many units are no more than `limit`.
    pub fn within(&self, limit: f64) -> i64 {
        let nearest = (limit * self.scale).round();
        nearest as i64 - i64::from(nearest.is_finite() && nearest / self.scale > limit)
    }
}

fn kept<T: Copy + Default + PartialOrd>(amounts: &[T], wanted: &[bool]) -> Vec<T> {
    let zero = T::default();
    amounts
        .iter()
        .zip(wanted)
        .map(|(&x, &wanted)| if wanted && x > zero { x } else { zero })
        .collect()
}
