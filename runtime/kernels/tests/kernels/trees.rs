//! Trees, forests and boosting, against brute force and against themselves when nested.

use sheaf_kernels::block::{Block, Numbers};
use sheaf_kernels::random::Random;
use sheaf_kernels::trees::cart::{self, Criterion};
use sheaf_kernels::trees::{Bins, Cut, Model, Target, Training, boost};

use crate::table::{Table, dense, sparse, with_threads};

const ANY: usize = usize::MAX;
const BOOST: boost::Settings = boost::Settings {
    rounds: 8,
    learning_rate: 0.3,
    leaves: 6,
    depth: ANY,
    least_rows: 5,
    lambda: 0.0,
    row_share: 1.0,
    column_share: 1.0,
};

fn settings(criterion: Criterion, features: usize) -> cart::Settings {
    cart::Settings { criterion, least_rows: 1, features }
}

fn predict(model: &Model, table: &Table) -> Vec<f64> {
    model.predict(&table.block(), &[Cut::WHOLE]).remove(0)
}

/// Three dense columns and 24 thin ones, of small whole numbers and some nulls.
fn awkward_rows(random: &mut Random, rows: usize) -> Vec<Vec<f64>> {
    let mut cell = |column: usize| match random.below(if column < 3 { 8 } else { 60 }) {
        0 if column.is_multiple_of(2) => f64::NAN,
        draw @ 0..8 => draw as f64 - 3.0,
        _ => 0.0,
    };
    (0..rows).map(|_| (0..27).map(&mut cell).collect()).collect()
}

/// Every way to part the rows by one threshold, with the nulls on either side.
fn splits(full: &[Vec<f64>], rows: &[usize], least: usize) -> Vec<[Vec<usize>; 2]> {
    let mut splits = Vec::new();
    for column in (0..full[0].len()).map(|at| full.iter().map(|row| row[at]).collect::<Vec<_>>()) {
        for (threshold, nulls) in (-3..=4).flat_map(|at| [(at, false), (at, true)]) {
            let left = |x: f64| x <= f64::from(threshold) || nulls && x.is_nan();
            splits.push(<[Vec<usize>; 2]>::from(rows.iter().partition(|&&row| left(column[row]))));
        }
    }
    splits.retain(|sides| sides.iter().all(|side| side.len() >= least));
    splits
}

/// The textbook loss of the best constant for the rows.
fn loss(criterion: Criterion, rows: &[usize], y: &[f64], w: &[f64]) -> f64 {
    let sum =
        |term: &dyn Fn(f64) -> f64| rows.iter().map(|&row| w[row] * term(y[row])).sum::<f64>();
    let whole = sum(&|_| 1.0);
    let (mean, share) = (sum(&|y| y) / whole, |class| sum(&|y| f64::from(y == class)) / whole);
    match criterion {
        Criterion::Gini => sum(&|y| 1.0 - share(y)),
        Criterion::Entropy => sum(&|y| -share(y).ln()),
        Criterion::SquaredError => sum(&|y| (y - mean).powi(2)),
        Criterion::Poisson => sum(&|y| y * (y / mean).ln()),
        Criterion::AbsoluteError => {
            rows.iter().map(|&row| sum(&|other| (other - y[row]).abs())).fold(f64::MAX, f64::min)
        }
    }
}

#[test]
fn a_stump_is_the_best_split_there_is() {
    use Criterion::*;
    for (seed, criterion) in
        (0..25).zip([Gini, Entropy, SquaredError, Poisson, AbsoluteError].repeat(5))
    {
        let mut random = Random::new(seed);
        let (table, classes) =
            (Table::new(awkward_rows(&mut random, 70), 3), 2 + seed as usize % 3);
        let labels: Vec<u32> = (0..70).map(|_| random.below(classes) as u32).collect();
        let weights: Vec<f64> = (0..70).map(|_| 0.2 + random.fraction()).collect();
        let takes_classes = matches!(criterion, Gini | Entropy);
        let mut number =
            |y: &u32| f64::from(*y) + if takes_classes { 0.0 } else { random.fraction() };
        let y: Vec<f64> = labels.iter().map(&mut number).collect();
        let target = match takes_classes {
            true => Target::Classes { labels: &labels, classes },
            false => Target::Numbers(&y),
        };
        let bins = Bins::fine(&[table.block()]).unwrap();
        let least_rows = 1 + seed as usize % 4;
        let settings = cart::Settings { least_rows, ..settings(criterion, bins.width()) };
        let model = cart::tree(
            Training { bins: &bins, target, weights: Some(&weights) },
            &settings,
            1,
            &random,
        );

        let rows: Vec<usize> = (0..70).collect();
        let both =
            |sides: &[Vec<usize>; 2]| sides.iter().map(|s| loss(criterion, s, &y, &weights)).sum();
        let best = splits(&table.full, &rows, least_rows).iter().map(both).fold(f64::MAX, f64::min);
        let predicted = predict(&model, &table);
        let of_row = |row: usize| predicted.chunks(predicted.len() / 70).nth(row);
        let found = both(&rows.iter().partition(|&&row| of_row(row) == of_row(0)).into());
        assert!((found - best).abs() < 1e-5, "{criterion:?}, seed {seed}: {found} against {best}");
    }
}

#[test]
fn an_unbounded_tree_parts_all_distinct_rows() {
    // More values than a node has buckets or a column has bins, with a variance that f32 would lose.
    let mut random = Random::new(1);
    let full: Vec<Vec<f64>> =
        (0..9000).map(|_| vec![1e9 + random.fraction(), random.fraction()]).collect();
    let numbers: Vec<f64> = full.iter().map(|row| 1e9 + (row[0] * 40.0).sin()).collect();
    for dense in [0, 2] {
        let table = Table::new(full.clone(), dense);
        let bins = Bins::fine(&[table.block()]).unwrap();
        let training = Training { bins: &bins, target: Target::Numbers(&numbers), weights: None };
        let model = cart::tree(training, &settings(Criterion::SquaredError, 2), ANY, &random);
        assert!(predict(&model, &table) == numbers);
        assert!(model.importances().1[0] > 0.99);
    }
}

#[test]
fn importances_list_only_the_hashed_features_that_gain() {
    let hashed = sparse(&[0, 1, 2], &[4_000_000_000; 2], &[1.0, 2.0]);
    let features = vec![dense(Numbers::U8(&[7, 7]), 1), hashed];
    let bins = Bins::fine(&[Block { rows: 2, features }]).unwrap();
    let training = Training { bins: &bins, target: Target::Numbers(&[0.0, 1.0]), weights: None };
    let model = cart::tree(training, &settings(Criterion::SquaredError, ANY), 1, &Random::new(0));
    assert_eq!(model.importances(), (vec![(0, 0), (1, 4_000_000_000)], vec![0.0, 1.0]));
}

#[test]
fn a_node_draws_on_until_a_feature_varies() {
    let full = (0..300).map(|row| (0..300).map(|at| f64::from(at == row)).collect());
    let (table, labels) = (Table::new(full.collect(), 0), [0, 1, 2].repeat(100));
    let bins = Bins::fine(&[table.block()]).unwrap();
    let target = Target::Classes { labels: &labels, classes: 3 };
    let training = Training { bins: &bins, target, weights: None };
    let model = cart::tree(training, &settings(Criterion::Gini, 2), ANY, &Random::new(0));
    let predicted = predict(&model, &table);
    assert!(predicted.chunks(3).zip(&labels).all(|(row, &label)| row[label as usize] == 1.0));
}

#[test]
fn a_forest_draws_rows_by_weight() {
    let table = Table::new(vec![vec![1.0]; 900], 1);
    let (labels, weights) = ([0, 1, 2].repeat(300), [1.0, 0.0, 3.0].repeat(300));
    let bins = Bins::fine(&[table.block()]).unwrap();
    let target = Target::Classes { labels: &labels, classes: 3 };
    let training = Training { bins: &bins, target, weights: Some(&weights) };
    let model = cart::forest(
        training,
        &settings(Criterion::Gini, 1),
        &[Cut { rounds: 40, depth: ANY }],
        &Random::new(0),
    );
    let shares = &predict(&model, &table)[..3];
    assert!((shares[0] - 0.25).abs() < 0.01 && shares[1] == 0.0, "{shares:?}");
}

fn assert_nested(
    whole: &Model,
    table: &Table,
    cuts: &[Cut],
    alone: impl Fn(Cut) -> Model<'static> + Sync,
) {
    for (&cut, predicted) in cuts.iter().zip(whole.predict(&table.block(), cuts)) {
        let alone = with_threads(1, || alone(cut));
        assert!(whole.cut(cut) == alone, "{cut:?}");
        assert!(cut.depth != ANY || whole.first(cut.rounds) == alone, "{cut:?}");
        assert!(predicted == predict(&alone, table), "{cut:?}");
    }
}

#[test]
fn a_cut_is_the_model_fitted_alone_on_any_number_of_threads() {
    for (rows, dense, sparse, classes) in [(24_000, 16, 0, 2), (400, 3, 200, 4), (400, 0, 200, 1)] {
        let table = Table::random(3, rows, dense, sparse, 4);
        let labels: Vec<u32> = (0..rows).map(|row| (row % classes) as u32).collect();
        let numbers: Vec<f64> = (0..rows).map(|row| (row % 4) as f64).collect();
        let (target, criterion) = match classes {
            1 => (Target::Numbers(&numbers), Criterion::SquaredError),
            _ => (Target::Classes { labels: &labels, classes }, Criterion::Gini),
        };
        let random = Random::new(7);

        let bins = Bins::fine(&[table.block()]).unwrap();
        let training = Training { bins: &bins, target, weights: None };
        let forest = |cuts: &[Cut]| cart::forest(training, &settings(criterion, 4), cuts, &random);
        let cuts = [(5, 2), (2, 6), (3, ANY), (1, 2)].map(|(rounds, depth)| Cut { rounds, depth });
        let whole = with_threads(3, || forest(&cuts));
        assert_nested(&whole, &table, &cuts, |cut| forest(&[cut]));

        let bins = Bins::coarse(&[table.block()], &[]).unwrap();
        let training = Training { bins: &bins, target, weights: None };
        let boosted = |rounds| {
            let settings = boost::Settings { rounds, row_share: 0.9, column_share: 0.7, ..BOOST };
            boost::fit(training, &settings, &random)
        };
        let cuts = [6, 1, 4].map(|rounds| Cut { rounds, depth: ANY });
        assert_nested(&with_threads(3, || boosted(6)), &table, &cuts, |cut| boosted(cut.rounds));
    }
}

/// Boosting as the textbook has it, for one output. `derive` gives a row's gradient and hessian.
fn boost_by_brute_force(
    full: &[Vec<f64>],
    settings: &boost::Settings,
    base: f64,
    derive: impl Fn(usize, f64) -> [f64; 2],
) -> Vec<f64> {
    let mut scores = vec![base; full.len()];
    for _ in 0..settings.rounds {
        let pairs: Vec<[f64; 2]> = (0..full.len()).map(|row| derive(row, scores[row])).collect();
        let sum =
            |rows: &[usize], half: usize| rows.iter().map(|&row| pairs[row][half]).sum::<f64>();
        let step = |rows: &[usize]| -sum(rows, 0) / (sum(rows, 1) + settings.lambda);
        let merit = |rows: &[usize]| -step(rows) * sum(rows, 0);
        let mut leaves = vec![(0..full.len()).collect::<Vec<_>>()];
        while leaves.len() < settings.leaves {
            let options = leaves.iter().enumerate().flat_map(|(at, leaf)| {
                let gain = move |[a, b]: &[Vec<usize>; 2]| merit(a) + merit(b) - merit(leaf);
                splits(full, leaf, settings.least_rows).into_iter().map(move |s| (gain(&s), at, s))
            });
            let (_, at, sides) = options.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            leaves.remove(at);
            leaves.extend(sides);
        }
        for leaf in &leaves {
            leaf.iter().for_each(|&row| scores[row] += settings.learning_rate * step(leaf));
        }
    }
    scores
}

#[test]
fn boosting_follows_the_textbook() {
    let mut random = Random::new(5);
    let full = awkward_rows(&mut random, 1500);
    let signal = |row: &Vec<f64>| row[..9].iter().map(|x| x.max(-1.0).sin()).sum::<f64>();
    let numbers: Vec<f64> = full.iter().map(|row| signal(row) + random.fraction()).collect();
    let labels: Vec<u32> = numbers.iter().map(|&y| u32::from(y > 0.5)).collect();
    let weights: Vec<f64> = labels.iter().map(|_| 0.5 + random.fraction()).collect();
    let settings = boost::Settings { rounds: 4, lambda: 2.0, ..BOOST };

    let mean = numbers.iter().sum::<f64>() / 1500.0;
    let regression = boost_by_brute_force(&full, &settings, mean, |row, f| [f - numbers[row], 1.0]);
    let of_class =
        |class| (0..1500).filter(|&row| labels[row] == class).map(|row| weights[row]).sum::<f64>();
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    let odds =
        boost_by_brute_force(&full, &settings, (of_class(1) / of_class(0)).ln(), |row, f| {
            let p = logistic(f);
            [p - f64::from(labels[row]), p * (1.0 - p)].map(|x| x * weights[row])
        });
    let chances = odds.iter().flat_map(|&x| [logistic(-x), logistic(x)]).collect();

    let cases = [
        (Target::Numbers(&numbers), None, regression),
        (Target::Classes { labels: &labels, classes: 2 }, Some(&weights[..]), chances),
    ];
    for ((target, weights, expected), dense) in
        cases.iter().flat_map(|c| [0, 3, 27].map(|d| (c, d)))
    {
        let table = Table::new(full.clone(), dense);
        let bins = Bins::coarse(&[table.block()], &[]).unwrap();
        let training = Training { bins: &bins, target: *target, weights: *weights };
        let predicted = predict(&boost::fit(training, &settings, &random), &table);
        let error = predicted.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(error < 1e-5, "{dense} dense columns: off by {error}");
    }
}

#[test]
fn boosting_splits_categories_as_sets() {
    for categories in [3, 40, 600] {
        let codes = (0..72_000).map(|row| row % categories);
        let table = Table::new(codes.clone().map(|code| vec![f64::from(code)]).collect(), 1);
        let numbers: Vec<f64> = codes.map(|code| f64::from(code % 30 == 1)).collect();
        let bins = Bins::coarse(&[table.block()], &[0]).unwrap();
        let training = Training { bins: &bins, target: Target::Numbers(&numbers), weights: None };
        let settings = boost::Settings { rounds: 4, learning_rate: 1.0, leaves: 2, ..BOOST };
        let model = boost::fit(training, &settings, &Random::new(0));
        assert!(model.first(2) == model.cut(Cut { rounds: 2, depth: ANY }));
        let predicted = predict(&model, &table);
        assert!(predicted.iter().zip(&numbers).all(|(a, b)| (a - b).abs() < 0.02), "{categories}");
        let unseen = predict(&model, &Table::new(vec![vec![f64::NAN], vec![70_001.0]], 1));
        assert!(unseen[0] == unseen[1] && unseen[0].abs() < 0.02, "{unseen:?}");
    }
}
