//! The metrics' kernels, against their definitions.

use sheaf_kernels::metrics::{Ranking, confusion, log_loss};
use sheaf_kernels::random::Random;

#[test]
fn rankings_equal_a_count_over_all_pairs() {
    let mut random = Random::new(4);
    for levels in [1, 5, 1000] {
        let mut row = || {
            let sign = [1.0, -1.0][random.below(2)];
            (sign * (random.below(levels) as f64 - 2.0), random.below(3) == 0)
        };
        let rows: Vec<(f64, bool)> = (0..200).map(|_| row()).collect();
        let count = |keep: &dyn Fn(f64, bool) -> bool| {
            rows.iter().filter(|row| keep(row.0, row.1)).count() as f64
        };
        let (positives, negatives) = (count(&|_, is| is), count(&|_, is| !is));
        let (mut roc_auc, mut precision) = (0.0, 0.0);
        for &(own, _) in rows.iter().filter(|row| row.1) {
            let beaten = count(&|x, is| !is && x < own) + count(&|x, is| !is && x == own) / 2.0;
            roc_auc += beaten / negatives / positives;
            precision += count(&|x, is| is && x >= own) / count(&|x, _| x >= own) / positives;
        }
        let mut ranking = Ranking::default();
        rows.iter().for_each(|row| ranking.push(row.0, row.1));
        let found = ranking.figures();
        assert!((found[0] - roc_auc).abs() < 1e-12 && (found[1] - precision).abs() < 1e-12);
    }
}

#[test]
fn log_loss_clips_certain_mistakes() {
    let loss = log_loss(&[1; 40], &[1.0, 0.0].repeat(40)) / 40.0;
    assert!((loss + f64::EPSILON.ln()).abs() < 1e-12);
}

#[test]
fn two_classes_are_counted_like_many() {
    let (actual, predicted) = ([0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 0, 1, 1, 1]);
    let expected = [[3, 2, 1], [4, 5, 3]];
    assert_eq!(confusion(&actual, &predicted, 2), expected);
    assert_eq!(confusion(&actual, &predicted, 3)[..2], expected);
}
