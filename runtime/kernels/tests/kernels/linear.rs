//! Ridge, the elastic net and logistic regression, judged by their conditions for a least point,
//! which are worked out here from the rows in full.

use sheaf_kernels::design::{Design, Linear, Predictor, Unfit};
use sheaf_kernels::gram::Gram;
use sheaf_kernels::random::Random;
use sheaf_kernels::{lasso, logistic, ridge};

use crate::table::{Table, with_threads};

fn margin(lane: &[f64], row: &[f64]) -> f64 {
    let (intercept, weights) = lane.split_last().unwrap();
    intercept + weights.iter().zip(row).map(|(weight, x)| weight * x).sum::<f64>()
}

fn noisy_target(table: &Table) -> Vec<f64> {
    let mut random = Random::new(1);
    let lane: Vec<_> = (0..=table.full[0].len()).map(|_| random.fraction() - 0.5).collect();
    table.full.iter().map(|row| margin(&lane, row) + random.fraction()).collect()
}

fn row_weights(table: &Table) -> Vec<f64> {
    (0..table.full.len()).map(|row| (row % 5) as f64 / 2.0).collect()
}

/// The steepest way down along any weight, given the loss's derivative by each row's margin.
fn steepest(table: &Table, lane: &[f64], derivatives: &[f64], (l1, l2): (f64, f64)) -> f64 {
    let slope = |(j, &weight): (usize, &f64)| {
        let rows = table.full.iter().zip(derivatives);
        let slope = rows.map(|(row, derivative)| row[j] * derivative).sum::<f64>() + l2 * weight;
        if weight == 0.0 { slope.abs() - l1 } else { (slope + l1.copysign(weight)).abs() }
    };
    let slopes = lane[..lane.len() - 1].iter().enumerate().map(slope);
    slopes.fold(derivatives.iter().sum::<f64>().abs(), f64::max)
}

fn check_squares(table: &Table, target: &[f64], model: &Linear, penalty: (f64, f64)) {
    let rows = table.full.iter().zip(target).zip(row_weights(table));
    let errors: Vec<_> = rows.map(|((x, y), w)| w * (margin(&model.weights, x) - y)).collect();
    let steepest = steepest(table, &model.weights, &errors, penalty) / target.len() as f64;
    assert!(model.converged && steepest < 1e-7, "{steepest} at {penalty:?}");
}

fn assert_close(a: &[f64], b: &[f64]) {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).for_each(|(a, b)| assert!((a - b).abs() <= 1e-6 * (1.0 + b.abs()), "{a} {b}"));
}

#[test]
fn ridge_by_every_route() {
    let alphas = [0.0, 1e-3, 1.0, 50.0, 1e4];
    for (rows, dense, sparse) in [(600, 9, 14), (40, 50, 30), (30, 0, 90)] {
        let table = Table::random(2, rows, dense, sparse, 3);
        let (blocks, target, weights) =
            ([table.block()], noisy_target(&table), row_weights(&table));
        let gram = Gram::of(&blocks[0], Some(&target), Some(&weights));
        let design = Design::new(&blocks, Some(weights)).unwrap();
        let by_gram = ridge::from_gram(&gram, &alphas).unwrap();
        let by_rows = ridge::from_rows(&design, &target, &alphas).unwrap();
        for (at, alpha) in alphas.into_iter().enumerate() {
            check_squares(&table, &target, &by_gram[at], (0.0, alpha));
            assert_close(&by_rows[at].weights, &by_gram[at].weights);
            assert_eq!(ridge::from_gram(&gram, &[alpha]).unwrap()[0], by_gram[at]);
            let alone = with_threads(1, || ridge::from_rows(&design, &target, &[alpha]));
            assert_eq!(alone.unwrap()[0], by_rows[at]);
        }
    }
}

#[test]
fn least_squares_with_dependent_and_badly_scaled_columns() {
    let plain = Table::random(3, 200, 3, 0, 2).full;
    let row = |x: &Vec<f64>| vec![x[0] * 1e-7, x[1], 2.0 * x[1], 0.3, x[2] * 1e8];
    let target: Vec<_> = plain.iter().map(|x| x[0] + 5.0 * x[1] - x[2] + 4.0).collect();
    let table = Table::new(plain.iter().map(row).collect(), 5);
    let model =
        &ridge::from_gram(&Gram::of(&table.block(), Some(&target), None), &[0.0]).unwrap()[0];
    assert_close(&model.weights, &[1e7, 1.0, 2.0, 0.0, -1e-8, 4.0]);
}

#[test]
fn elastic_net_by_both_routes() {
    for (rows, dense, sparse) in [(500, 9, 14), (60, 50, 60)] {
        let table = Table::random(4, rows, dense, sparse, 3);
        let (blocks, target, weights) =
            ([table.block()], noisy_target(&table), row_weights(&table));
        let gram = Gram::of(&blocks[0], Some(&target), Some(&weights));
        let design = Design::new(&blocks, Some(weights)).unwrap();
        let variants = [(1e-3, 1.0), (1e-2, 0.5), (0.1, 0.0), (100.0, 1.0)]
            .map(|(alpha, l1_ratio)| lasso::Variant { alpha, l1_ratio, max_iter: 1000, tol: 1e-9 });
        for models in
            [lasso::from_gram(&gram, &variants), lasso::from_rows(&design, &target, &variants)]
        {
            for (model, variant) in models.unwrap().iter().zip(variants) {
                let (strength, ratio) = (variant.alpha * gram.weight, variant.l1_ratio);
                check_squares(&table, &target, model, (strength * ratio, strength * (1.0 - ratio)));
            }
        }
        let hurried = lasso::Variant { alpha: 1e-5, l1_ratio: 1.0, max_iter: 1, tol: 1e-14 };
        assert!(!lasso::from_gram(&gram, &[hurried]).unwrap()[0].converged);
    }
}

fn check_logistic(table: &Table, classes: usize) {
    let mut random = Random::new(5);
    let mut label =
        |row| if random.fraction() < 0.7 { row % classes } else { random.below(classes) };
    let labels: Vec<_> = (0..table.full.len()).map(|row| label(row) as u32).collect();
    let (blocks, weights) = ([table.block()], row_weights(table));
    let design = Design::new(&blocks, Some(weights.clone())).unwrap();
    let variants = [(0.01, 0.0), (1.0, 0.0), (10.0, 0.0), (0.5, 1.0), (0.5, 0.5)]
        .map(|(c, l1_ratio)| logistic::Variant { c, l1_ratio, max_iter: 1000, tol: 1e-7 });
    let models = logistic::fit(&design, &labels, &variants).unwrap().models;
    for (model, variant) in models.iter().zip(variants) {
        let lanes: Vec<_> = model.lanes().collect();
        let chances = |row: &Vec<f64>| {
            let odds: Vec<_> = lanes.iter().map(|lane| margin(lane, row).exp()).collect();
            let total = odds.iter().sum::<f64>() + if classes == 2 { 1.0 } else { 0.0 };
            odds.iter().map(|odds| odds / total).collect::<Vec<_>>()
        };
        let chances: Vec<_> = table.full.iter().map(chances).collect();
        let mut predicted = Predictor::new(&blocks[0], &model.widths, &lanes).by_lane(&blocks[0]);
        logistic::probabilities(&mut predicted);
        for (output, lane) in lanes.iter().enumerate() {
            let chances: Vec<_> = chances.iter().map(|row| row[output]).collect();
            assert_close(&predicted[output], &chances);
            let class = if classes == 2 { 1 } else { output as u32 };
            let rows = chances.iter().zip(&labels).zip(&weights);
            let errors: Vec<_> = rows.map(|((p, &y), w)| w * (p - f64::from(y == class))).collect();
            let penalty = (variant.l1_ratio / variant.c, (1.0 - variant.l1_ratio) / variant.c);
            let steepest = steepest(table, lane, &errors, penalty) / labels.len() as f64;
            assert!(model.converged && steepest < 1e-6, "{steepest} at {variant:?}");
        }
    }
    for at in [1, 3] {
        let alone = with_threads(3, || logistic::fit(&design, &labels, &variants[at..=at]));
        assert_eq!(alone.unwrap().models[0], models[at]);
    }
}

#[test]
fn logistic_on_narrow_rows() {
    for (rows, classes) in [(300, 2), (300, 4), (20_000, 2), (20_000, 3)] {
        check_logistic(&Table::random(6, rows, 4, 5, classes), classes);
    }
}

#[test]
fn logistic_on_wide_rows() {
    check_logistic(&Table::random(7, 150, 3, 1100, 2), 2);
    check_logistic(&Table::random(8, 90, 0, 1100, 3), 3);
    check_logistic(&Table::random(9, 300, 130, 0, 7), 7);
}

#[test]
fn logistic_leaves_out_absent_classes_and_admits_stopping_early() {
    let table = Table::random(10, 100, 3, 0, 2);
    let blocks = [table.block()];
    let design = Design::new(&blocks, None).unwrap();
    let hurried = [logistic::Variant { c: 1e6, l1_ratio: 0.0, max_iter: 1, tol: 1e-4 }];
    let fitted = logistic::fit(&design, &[1, 3].repeat(50), &hurried).unwrap();
    assert_eq!((fitted.classes, fitted.models[0].converged), (vec![1, 3], false));
    assert_eq!(logistic::fit(&design, &[2; 100], &hurried).err(), Some(Unfit::OneClass));
}
