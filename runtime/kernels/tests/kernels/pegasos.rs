use sheaf_kernels::pegasos::{Problem, Variant, train};
use sheaf_kernels::predictor::{LinearModel, Predictor};
use sheaf_kernels::random::Random;

use crate::table::{Table, WIDTHS};

fn fit(
    table: &Table,
    classes: usize,
    weights: Option<&[f64]>,
    variants: &[Variant],
) -> Vec<LinearModel> {
    let matrix = &table.centred().1;
    let labels: Vec<u32> = (0..matrix.rows()).map(|row| (row % classes) as u32).collect();
    let (norms, random) = (&matrix.squared_norms(), &Random::new(3));
    train(
        Problem { matrix, norms, labels: &labels, classes, row_weights: weights, random },
        variants,
    )
}

#[test]
fn a_variant_is_the_same_alone_and_in_a_batch() {
    for (dense, sparse) in WIDTHS {
        let table = Table::random(1, 150, dense, sparse, 7);
        let variant = |v: i32| Variant { alpha: 10f64.powi(v % 9 - 7), epochs: 1 + v as usize % 4 };
        let variants: Vec<_> = (0..60).map(variant).collect();
        let all = fit(&table, 7, None, &variants);
        for v in [0, 7, 14, 45, 59] {
            assert_eq!(fit(&table, 7, None, &variants[v..=v]), all[v..=v]);
        }
    }
}

/// Any point of the dual bounds the objective from below, so a small gap proves a near optimum.
#[test]
fn it_comes_near_the_least_objective() {
    const ALPHA: f64 = 0.03;
    for (dense, sparse) in WIDTHS {
        let table = Table::random(2, 120, dense, sparse, 4);
        let weights: Vec<f64> = (0..120).map(|row| f64::from(1 + row % 4) / 2.0).collect();
        let variant = Variant { alpha: ALPHA, epochs: 500 };
        let models = fit(&table, 2, Some(&weights), &[variant]);
        let scores = Predictor::new(table.centred().0, &models).scores(&table.block()).remove(0);
        let sign = |row: usize| [-1.0, 1.0][row % 2];
        let cost = |row: usize| weights[row] / 120.0;
        let hinge = |row: usize| cost(row) * (1.0 - sign(row) * f64::from(scores[row])).max(0.0);
        let squares: f32 = models[0].weights.iter().map(|w| w * w).sum();
        let primal = (0..120).map(hinge).sum::<f64>() + ALPHA / 2.0 * f64::from(squares);

        let (mut dual, mut w, mut random) =
            (vec![0.0; 120], vec![0.0; dense + sparse], Random::new(4));
        for _ in 0..60_000 {
            let (i, j) = (random.below(120), random.below(120));
            let along: Vec<f64> =
                table.full[i].iter().zip(&table.full[j]).map(|(a, b)| a - b).collect();
            let slope = sign(i) - sign(j) - along.iter().zip(&w).map(|(x, w)| x * w).sum::<f64>();
            let best = slope * ALPHA / along.iter().map(|x| x * x).sum::<f64>().max(1e-12);
            let within = |row: usize, c: f64| sign(row) * (sign(row) * c).clamp(0.0, cost(row));
            let size = within(i, dual[i] + best) - dual[i];
            let size = dual[j] - within(j, dual[j] - size);
            dual[i] += size;
            dual[j] -= size;
            w.iter_mut().zip(&along).for_each(|(w, x)| *w += size * x / ALPHA);
        }
        let bound = dual.iter().map(|c| c.abs()).sum::<f64>()
            - ALPHA / 2.0 * w.iter().map(|w| w * w).sum::<f64>();
        assert!(
            bound <= primal + 1e-6 && primal < 1.03 * bound,
            "{dense} {sparse}: {primal} {bound}"
        );
    }
}
