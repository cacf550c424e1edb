//! Applies many models of one training set, measuring each row once against all their support rows.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Kernel, Machine, pairs};
use crate::matrix::Matrix;
use crate::pairwise::{TILE, Targets, add_tile};
use crate::simd::Aligned;
use crate::vectorized;

#[derive(Debug)]
pub struct Decider {
    targets: Targets,
    /// Their support rows are renumbered as targets.
    models: Vec<(Kernel, Vec<Machine>)>,
}

impl Decider {
    /// There is at least one model, and their kernels all have the same measure.
    pub fn new(training: Arc<Matrix>, mut models: Vec<(Kernel, Vec<Machine>)>) -> Self {
        let (mut places, mut chosen) = (vec![None; training.rows()], Vec::new());
        let machines = models.iter_mut().flat_map(|(_, machines)| machines);
        for (row, _) in machines.flat_map(|machine| &mut machine.support) {
            *row = *places[*row as usize].get_or_insert_with(|| {
                chosen.push(*row as usize);
                chosen.len() as u32 - 1
            });
        }
        Self { targets: Targets::new(training, chosen), models }
    }

    /// Calls `conclude` with a model's number and its machines' decisions, for every row. Gives what
    /// that appends, for each model.
    pub fn decide<T: Send>(
        &self,
        rows: &Matrix,
        conclude: impl Fn(usize, &[f64], &mut Vec<T>) + Sync,
    ) -> Vec<Vec<T>> {
        let decide_tile = |first: usize| {
            let mut buffer = Aligned::default();
            let tile = rows.read(first..rows.rows().min(first + TILE), &mut buffer);
            let measures = self.targets.measure_tile(self.models[0].0.measure(), &tile);
            let mut results: Vec<Vec<T>> = self.models.iter().map(|_| Vec::new()).collect();
            let (mut values, mut decisions) = (Vec::new(), Vec::new());
            for (leader, &(kernel, _)) in self.models.iter().enumerate() {
                if self.models[..leader].iter().any(|model| model.0 == kernel) {
                    continue;
                }
                values.clone_from(&measures);
                kernel.apply(values.as_flattened_mut());
                for (m, model) in
                    self.models.iter().enumerate().filter(|(_, model)| model.0 == kernel)
                {
                    let sums: Vec<_> =
                        model.1.iter().map(|machine| sum(machine, &values)).collect();
                    for row in 0..tile.len() {
                        decisions.clear();
                        decisions.extend(sums.iter().map(|sums| sums[row]));
                        conclude(m, &decisions, &mut results[m]);
                    }
                }
            }
            results
        };
        let mut results: Vec<Vec<T>> = self.models.iter().map(|_| Vec::new()).collect();
        for tile in
            (0..rows.rows()).into_par_iter().step_by(TILE).map(decide_tile).collect::<Vec<_>>()
        {
            results.iter_mut().zip(tile).for_each(|(results, part)| results.extend(part));
        }
        results
    }
}

fn sum(machine: &Machine, values: &[[f32; TILE]]) -> [f64; TILE] {
    vectorized!({
        let mut sums = [machine.bias; TILE];
        for &(target, coefficient) in &machine.support {
            add_tile(&mut sums, coefficient, &values[target as usize]);
        }
        sums
    })
}

/// Each class's wins, and the sum of the decisions in its favour.
fn tally(classes: usize, decisions: &[f64]) -> Vec<(u32, f64)> {
    let mut tally = vec![(0, 0.0); classes];
    for ((a, b), &decision) in pairs(classes).zip(decisions) {
        tally[if decision > 0.0 { a } else { b }].0 += 1;
        tally[a].1 += decision;
        tally[b].1 -= decision;
    }
    tally
}

/// The class with the most wins. A tie goes to the lowest.
pub fn vote(classes: usize, decisions: &[f64]) -> u32 {
    let tally = tally(classes, decisions);
    (0..classes).rev().max_by_key(|&class| tally[class].0).unwrap_or(0) as u32
}

/// A score per class, as `SVC.decision_function` ranks them: for two classes the decision, and for
/// more a class's wins, with less than half a win added for how clear they were.
pub fn class_scores(classes: usize, decisions: &[f64]) -> impl Iterator<Item = f64> {
    let score = move |(wins, sum): (u32, f64)| match classes {
        2 => sum,
        _ => f64::from(wins) + sum / (3.0 * (sum.abs() + 1.0)),
    };
    tally(classes, decisions).into_iter().map(score)
}
