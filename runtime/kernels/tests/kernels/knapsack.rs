//! Knapsacks, against a table of capacities and against trying every filling.

use std::time::Instant;

use sheaf_kernels::knapsack::{Amounts, Limits, MOST_STATES, solve};
use sheaf_kernels::random::Random;

use crate::table::with_threads;

/// Values, weights and a capacity, of the kinds that Pisinger describes.
fn instance(seed: u64, items: usize, range: usize) -> (Vec<i64>, Vec<i64>, i64) {
    let mut random = Random::new(seed);
    let weights: Vec<i64> = (0..items).map(|_| random.below(range) as i64).collect();
    let tenth = range as i64 / 10;
    let value = |&weight: &i64| match seed % 7 {
        0 => random.below(range) as i64 - tenth,
        1 => weight + random.below(2 * tenth as usize + 1) as i64 - tenth,
        2 => weight + tenth,
        3 => weight - tenth,
        4 => weight,
        5 => (weight + 2) / 3 * 3,
        _ => weight + tenth + random.below(3) as i64,
    };
    let values = weights.iter().map(value).collect();
    let capacity = random.below(weights.iter().sum::<i64>() as usize + 2) as i64;
    (values, weights, capacity)
}

fn total(of: &[i64], rows: &[u32]) -> i64 {
    rows.iter().map(|row| of[*row as usize]).sum()
}

fn by_table(values: &[i64], weights: &[i64], capacity: i64) -> i64 {
    let mut best = vec![0; capacity as usize + 1];
    for (value, &weight) in values.iter().zip(weights) {
        for room in (weight as usize..best.len()).rev() {
            best[room] = best[room].max(best[room - weight as usize] + value);
        }
    }
    best[capacity as usize]
}

#[test]
fn a_knapsack_is_worth_what_a_table_of_capacities_says() {
    for seed in 0..700 {
        let (items, states) = [(12, 1), (22, 8), (120, MOST_STATES)][seed as usize % 3];
        let (values, weights, capacity) = instance(seed, items, 10 + seed as usize);
        let rows = solve(&values, &weights, capacity, Limits { deadline: None, states }).unwrap();
        assert!(rows.is_sorted_by(|a, b| a < b) && total(&weights, &rows) <= capacity, "{seed}");
        assert_eq!(total(&values, &rows), by_table(&values, &weights, capacity), "{seed}");
    }
}

#[test]
fn huge_amounts_are_exact() {
    for seed in 0..70 {
        let (values, weights, capacity) = instance(seed, 14, 1 << 57);
        let rows_of = |set: u32| (0..14).filter(|row| set >> row & 1 == 1).collect::<Vec<u32>>();
        let fitting = (0..1 << 14).map(rows_of).filter(|rows| total(&weights, rows) <= capacity);
        let best = fitting.map(|rows| total(&values, &rows)).max().unwrap();
        for states in [4, MOST_STATES] {
            let limits = Limits { deadline: None, states };
            let rows = solve(&values, &weights, capacity, limits).unwrap();
            assert!(total(&weights, &rows) <= capacity && total(&values, &rows) == best, "{seed}");
        }
    }
}

#[test]
fn among_equal_fillings_every_number_of_threads_takes_the_same() {
    for seed in 0..10 {
        // Many fillings weigh one less than the capacity, and none weighs as much.
        let (_, weights, _) = instance(seed, 19, 40);
        let weights: Vec<i64> = weights.iter().map(|weight| 4 * weight + 4).chain([1]).collect();
        let capacity = weights.iter().sum::<i64>() / 8 * 4 + 2;
        let limits = Limits { deadline: None, states: 1 };
        let rows = |threads| with_threads(threads, || solve(&weights, &weights, capacity, limits));
        assert_eq!(total(&weights, &rows(1).unwrap()), capacity - 1);
        assert!(rows(1) == rows(2) && rows(1) == rows(7), "{seed}");
    }
}

#[test]
fn a_search_that_is_out_of_time_brackets_the_optimum() {
    let (values, weights, capacity) = instance(2, 60, 1000);
    let limits = Limits { deadline: Some(Instant::now()), states: MOST_STATES };
    let unproved = solve(&values, &weights, capacity, limits).unwrap_err();
    assert!((unproved.best..=unproved.bound).contains(&by_table(&values, &weights, capacity)));
}

#[test]
fn decimals_are_counted_exactly() {
    let units = Amounts::Real(vec![0.1, 0.2, 1e300, 12.57]).in_units(&[true, true, false, true]);
    let units = units.unwrap();
    assert_eq!(units.counts, [10, 20, 0, 1257]);
    assert_eq!([0.3, 0.299, 0.57, 1e308].map(|limit| units.within(limit)), [30, 29, 57, i64::MAX]);
    assert!(Amounts::Whole(vec![1 << 61; 2]).in_units(&[true; 2]).is_none());
}
