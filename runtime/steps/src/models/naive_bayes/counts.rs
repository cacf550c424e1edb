//! The kinds of naive Bayes that count.

use serde::{Deserialize, Serialize};
use sheaf_compiler::Properties;
use sheaf_kernels::bayes::counts::{self, Model, Smoothed};
use sheaf_kernels::entries::Entries;
use sheaf_kernels::tally::Table;

use super::{Answer, trained};
use crate::fail;
use crate::operator::{Batch, Derive, Outputs, Record, Result, State};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Multinomial,
    Complement,
    Bernoulli,
}

impl Kind {
    fn over<'a>(self, table: &'a Table) -> Model<'a> {
        let kind = match self {
            Kind::Multinomial => counts::Kind::Multinomial,
            Kind::Complement => counts::Kind::Complement,
            Kind::Bernoulli => counts::Kind::Bernoulli,
        };
        Model { kind, table }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Smooth {
    pub kind: Kind,
    pub alpha: f64,
    pub fit_prior: bool,
}

operator!(Smooth, "smooth counts", "smooth", Properties::FUSES);

impl Derive for Smooth {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each_in_parallel(|variant| {
            let Smooth { kind, alpha, fit_prior } = *variant.op;
            let smoothed = kind.over(&trained(&variant.states[0])?).smooth(alpha, fit_prior);
            if !smoothed.slope.iter().chain([&smoothed.ceiling]).all(|term| term.is_finite()) {
                fail!(
                    "`alpha` is {alpha:e}, which overflows with these counts; bring it nearer to 1"
                );
            }
            Ok(Record::new()
                .number("alpha", alpha)
                .numbers("bias", smoothed.bias)
                .numbers("slope", smoothed.slope)
                .number("ceiling", smoothed.ceiling)
                .finish())
        })
    }
}

/// Gives probabilities if it is told the number of `classes`.
pub fn predict(
    kind: Kind,
    table: &Table,
    smoothings: &[&State],
    entries: &Entries,
    classes: Option<usize>,
) -> Result<Vec<Answer>> {
    let read = |state: &&State| {
        Ok(Smoothed {
            alpha: state.number("alpha")?,
            bias: state.numbers("bias")?.to_vec(),
            slope: state.numbers("slope")?.to_vec(),
            ceiling: state.number("ceiling")?,
        })
    };
    let smoothings: Vec<Smoothed> = smoothings.iter().map(read).collect::<Result<_>>()?;
    let (model, smoothings) = (kind.over(table), smoothings.iter().collect::<Vec<_>>());
    Ok(match classes {
        None => model.classes(&smoothings, entries).into_iter().map(Answer::Classes).collect(),
        Some(classes) => {
            let each = model.probabilities(&smoothings, entries, classes);
            each.into_iter().map(Answer::Probabilities).collect()
        }
    })
}
