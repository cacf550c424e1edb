//! Gaussian naive Bayes.

use serde::{Deserialize, Serialize};
use sheaf_compiler::Properties;
use sheaf_kernels::bayes::gaussian::Smoothed;
use sheaf_kernels::entries::Entries;
use sheaf_kernels::tally::Table;

use super::{Answer, trained};
use crate::operator::{Batch, Derive, Outputs, Record, Result, State};
use crate::{fail, tally};

/// Its states are the table, and that of the same rows without their weights.
#[derive(Serialize, Deserialize)]
pub struct Smooth {
    pub share: f64,
}

operator!(Smooth, "smooth variances", "smooth", Properties::FUSES);

impl Derive for Smooth {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each_in_parallel(|variant| {
            let table = trained(&variant.states[0])?;
            let unweighted = tally::table_of(&variant.states[1])?;
            let Smoothed { epsilon, bias, steep } =
                Smoothed::new(&table, &unweighted, variant.op.share);
            let overflows = |(bias, weight): (&f64, &f64)| *weight > 0.0 && !bias.is_finite();
            if !epsilon.is_normal() || bias.iter().zip(&*table.weights).any(overflows) {
                fail!(
                    "the variances overflow; `scale` the features, or bring `var_smoothing` \
                     nearer to 1"
                );
            }
            let record = Record::new().number("epsilon", epsilon).numbers("bias", bias);
            Ok(record.numbers("steep", steep).finish())
        })
    }
}

/// Gives probabilities if it is told the number of `classes`.
pub fn predict(
    table: &Table,
    smoothings: &[&State],
    entries: &Entries,
    classes: Option<usize>,
) -> Result<Vec<Answer>> {
    let one = |state: &&State| {
        let smoothed = Smoothed {
            epsilon: state.number("epsilon")?,
            bias: state.numbers("bias")?.to_vec(),
            steep: state.numbers("steep")?.to_vec(),
        };
        Ok(match classes {
            None => Answer::Classes(smoothed.classes(table, entries)),
            Some(classes) => Answer::Probabilities(smoothed.probabilities(table, entries, classes)),
        })
    };
    smoothings.iter().map(one).collect()
}
