use std::sync::Arc;

use sheaf_kernels::matrix::MatrixBuilder;
use sheaf_kernels::svc::{Decider, Kernel, Machine, Problem, Variant, pairs, train};

use crate::table::{Table, WIDTHS, squared_distance, with_threads};

const KERNELS: [Kernel; 4] = [
    Kernel::Rbf { gamma: 0.4 },
    Kernel::Linear,
    Kernel::Poly { gamma: 0.3, coef0: 1.0, degree: 3 },
    Kernel::Sigmoid { gamma: 0.1, coef0: -0.1 },
];

fn variant(kernel: Kernel, cost: f64) -> Variant {
    Variant { kernel, cost, tolerance: 1e-3, max_steps: 1_000_000 }
}

fn weight(row: usize) -> f64 {
    [1.0, 2.0][row % 2]
}

/// Each variant's machines, and their decisions on the training rows. Row `i` is of class `i % 3`.
fn fit(table: &Table, variants: &[Variant], memory: usize) -> Vec<(Vec<Machine>, Vec<f64>)> {
    let mut builder = MatrixBuilder::new(0);
    builder.push(&table.block());
    let matrix = &Arc::new(builder.finish().1);
    let labels: Vec<u32> = (0..matrix.rows() as u32).map(|row| row % 3).collect();
    let weights: Vec<f64> = (0..matrix.rows()).map(weight).collect();
    let models = train(
        Problem { matrix, labels: &labels, classes: 3, row_weights: Some(&weights), memory },
        variants,
    );
    let decider = Decider::new(
        matrix.clone(),
        variants.iter().map(|v| v.kernel).zip(models.clone()).collect(),
    );
    models
        .into_iter()
        .zip(decider.decide(matrix, |_, decisions, out| out.extend(decisions)))
        .collect()
}

fn value(kernel: Kernel, a: &[f64], b: &[f64]) -> f64 {
    let dot: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
    match kernel {
        Kernel::Linear => dot,
        Kernel::Rbf { gamma } => (-f64::from(gamma) * squared_distance(a, b)).exp(),
        Kernel::Poly { gamma, coef0, degree } => {
            (f64::from(gamma) * dot + f64::from(coef0)).powi(degree as i32)
        }
        Kernel::Sigmoid { gamma, coef0 } => (f64::from(gamma) * dot + f64::from(coef0)).tanh(),
    }
}

#[test]
fn solutions_meet_the_conditions_for_an_optimum() {
    for ((dense, sparse), kernel) in
        WIDTHS.into_iter().flat_map(|widths| KERNELS.map(|kernel| (widths, kernel)))
    {
        let (table, variant) = (Table::random(1, 240, dense, sparse, 6), variant(kernel, 20.0));
        let (machines, decisions) = fit(&table, std::slice::from_ref(&variant), 1 << 30).remove(0);
        for (m, (machine, (a, b))) in machines.iter().zip(pairs(3)).enumerate() {
            assert!(
                machine.converged && machine.support.iter().map(|s| s.1).sum::<f64>().abs() < 1e-9
            );
            for row in (0..240).filter(|row| [a, b].contains(&(row % 3))) {
                let term = |&(s, c): &(u32, f64)| {
                    c * value(kernel, &table.full[s as usize], &table.full[row])
                };
                let decision = machine.bias + machine.support.iter().map(term).sum::<f64>();
                assert!(
                    (decision - decisions[row * 3 + m]).abs() < 5e-4,
                    "{kernel:?} {dense} {sparse}"
                );
                let sign = if row % 3 == a { 1.0 } else { -1.0 };
                let alpha = machine
                    .support
                    .iter()
                    .find(|s| s.0 as usize == row)
                    .map_or(0.0, |s| sign * s.1);
                let cost = variant.cost * weight(row);
                assert!((0.0..=cost).contains(&alpha));
                assert!(alpha == cost || sign * decision > 1.0 - 2e-3);
                assert!(alpha == 0.0 || sign * decision < 1.0 + 2e-3);
            }
        }
    }
}

#[test]
fn a_variant_is_the_same_in_any_batch_and_any_memory() {
    for (dense, sparse) in WIDTHS.into_iter().chain([(30, 1500)]) {
        let table = Table::random(2, 200, dense, sparse, 6);
        for kernels in [&[KERNELS[0], Kernel::Rbf { gamma: 0.1 }], &KERNELS[1..]] {
            let variants: Vec<_> =
                kernels.iter().flat_map(|&k| [0.5, 30.0].map(|cost| variant(k, cost))).collect();
            for (variant, together) in
                variants.iter().zip(with_threads(7, || fit(&table, &variants, 1 << 30)))
            {
                assert_eq!(
                    with_threads(1, || fit(&table, std::slice::from_ref(variant), 20_000)),
                    [together]
                );
            }
        }
    }
}

#[test]
fn running_out_of_steps_is_reported() {
    let variant = Variant { max_steps: 3, ..variant(KERNELS[0], 1.0) };
    assert!(!fit(&Table::random(1, 90, 4, 0, 3), &[variant], 1 << 20)[0].0[0].converged);
}
