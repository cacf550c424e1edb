//! The metrics' kernels, against their definitions.

use sheaf_kernels::metrics::{confusion, log_loss, ranking};
use sheaf_kernels::random::Random;

#[test]
fn rankings_equal_a_count_over_all_pairs() {
    let mut random = Random::new(4);
    for levels in [1, 5, 1000] {
        let score = |random: &mut Random| {
            (random.below(levels) as f64 - 2.0) * [1.0, -1.0][random.below(2)]
        };
        let rows: Vec<(f64, bool)> =
            (0..200).map(|_| (score(&mut random), random.below(3) == 0)).collect();
        let uneven: Vec<f64> = (0..200).map(|_| 0.1 + random.fraction()).collect();
        for weights in [None, Some(&uneven[..])] {
            let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
            let total = |keep: &dyn Fn(f64, bool) -> bool| -> f64 {
                (0..200).filter(|&row| keep(rows[row].0, rows[row].1)).map(weight).sum()
            };
            let (positives, negatives) = (total(&|_, is| is), total(&|_, is| !is));
            let (mut roc_auc, mut precision) = (0.0, 0.0);
            for (row, &(own, _)) in rows.iter().enumerate().filter(|(_, row)| row.1) {
                let beaten = total(&|x, is| !is && x < own) + total(&|x, is| !is && x == own) / 2.0;
                let share = weight(row) / positives;
                roc_auc += share * beaten / negatives;
                precision += share * total(&|x, is| is && x >= own) / total(&|x, _| x >= own);
            }
            let found = ranking(rows.iter().copied(), weights);
            assert!((found.roc_auc - roc_auc).abs() < 1e-12);
            assert!((found.average_precision - precision).abs() < 1e-12);
        }
    }
}

#[test]
fn log_loss_clips_certain_mistakes() {
    let loss = log_loss(&[1; 40], &[1.0, 0.0].repeat(40), None) / 40.0;
    assert!((loss + f64::EPSILON.ln()).abs() < 1e-12);
}

#[test]
fn two_classes_are_counted_like_many() {
    let (actual, predicted) = ([0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 0, 1, 1, 1]);
    let expected = [[3.0, 2.0, 1.0], [4.0, 5.0, 3.0]];
    assert_eq!(confusion(&actual, &predicted, None, 2), expected);
    assert_eq!(confusion(&actual, &predicted, None, 3)[..2], expected);
}
