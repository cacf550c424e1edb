//! What naive Bayes learned about each feature, for `inspect`.
//!
//! The kinds that count are linear, so they have coefficients. Only differences between classes
//! matter, so those are given as `logistic` gives its own. The Gaussian kind has each class's mean.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_kernels::tally::Table;

use super::counts::Kind;
use crate::operator::{Batch, Derive, Outputs, Result, State};
use crate::results::inspect;
use crate::tally;

/// Its states are the table, a smoothing of it, and the columns' widths.
#[derive(Serialize, Deserialize)]
pub struct Figures(pub Option<Kind>);

operator!(Figures, "naive Bayes figures", "list each class's figures");

impl Derive for Figures {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (table, smoothed) = (tally::table_of(&variant.states[0])?, &variant.states[1]);
            let sparse = table.spans().map(|(key, _)| key).filter(|key| *key >= table.space.dense);
            let keys = (0..table.space.dense).chain(sparse).collect_vec();
            let classes = table.weights.iter().positions(|weight| *weight > 0.0);
            let mut lanes = classes.map(|class| class as u32).collect_vec();
            let figures = match variant.op.0 {
                None => means(&table, &keys, &lanes),
                Some(kind) => {
                    let weights = weights(kind, &table, smoothed, &keys, &lanes)?;
                    lanes = inspect::class_lanes(&lanes);
                    contrasts(weights)
                }
            };
            let columns = tally::origins(&keys, &table.space, &variant.states[2])?;
            Ok(inspect::figures(columns, lanes, figures.concat()))
        })
    }
}

/// The place of a key's cell for a class, if that class met it.
fn cell(table: &Table, key: u32, class: u32) -> Option<usize> {
    let span = table.span(key);
    table.classes[span.clone()].binary_search(&class).ok().map(|at| span.start + at)
}

/// For each class, each key's mean. A cell has a weight, a mean and squares.
fn means(table: &Table, keys: &[u32], classes: &[u32]) -> Vec<Vec<f64>> {
    let mean = |key, class| cell(table, key, class).map_or(0.0, |at| table.cells[3 * at + 1]);
    classes.iter().map(|class| keys.iter().map(|key| mean(*key, *class)).collect()).collect()
}

/// For each class, what one more of each key adds to its score.
fn weights(
    kind: Kind,
    table: &Table,
    smoothed: &State,
    keys: &[u32],
    classes: &[u32],
) -> Result<Vec<Vec<f64>>> {
    let (alpha, slope) = (smoothed.number::<f64>("alpha")?, smoothed.numbers::<f64>("slope")?);
    let log = |count: f64| (count.max(0.0) + alpha).ln();
    let weight = |key, class: u32| {
        let own = cell(table, key, class).map_or(0.0, |at| table.cells[at]);
        let all = || table.cells[table.span(key)].iter().sum::<f64>();
        match kind {
            Kind::Multinomial => slope[class as usize] + log(own),
            Kind::Complement => slope[class as usize] - log(all() - own),
            Kind::Bernoulli => log(own) - log(table.weights[class as usize] - own),
        }
    };
    Ok(classes.iter().map(|class| keys.iter().map(|key| weight(*key, *class)).collect()).collect())
}

/// Of two classes, the second's weights less the first's. Of more, each one's less their mean.
fn contrasts(mut weights: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let origin = match &weights[..] {
        [_, _] => weights.remove(0),
        all => {
            let mean = |at: usize| all.iter().map(|lane| lane[at]).sum::<f64>() / all.len() as f64;
            (0..all[0].len()).map(mean).collect()
        }
    };
    for lane in &mut weights {
        lane.iter_mut().zip(&origin).for_each(|(weight, origin)| *weight -= origin);
    }
    weights
}
