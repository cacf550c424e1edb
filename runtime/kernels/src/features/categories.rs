//! Encodes categories, which are given as indices into a sorted dictionary.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;

use crate::random::Random;

/// Stands for a category that has no place in an encoding.
pub const UNSEEN: u32 = u32::MAX;

/// Rows that stand for all the others.
pub struct Representatives {
    pub rows: Vec<u32>,
    /// For each row, the place in `rows` of one with the same key.
    pub places: Vec<u32>,
}

/// Finds most repeats among `keys` with a small cache, so a key may have several representatives.
/// Gives up if over half of the rows need their own.
pub fn representatives<K: Copy + Eq + Hash>(
    keys: impl ExactSizeIterator<Item = K>,
) -> Option<Representatives> {
    const SLOTS: usize = 8192;
    let (most, hasher) = (keys.len() / 2, FixedState::default());
    let (mut slots, mut known) = ([u32::MAX; SLOTS], Vec::new());
    let (mut rows, mut places) = (Vec::new(), vec![0; keys.len()]);
    for (row, (key, place)) in keys.zip(&mut places).enumerate() {
        let slot = &mut slots[hasher.hash_one(key) as usize % SLOTS];
        if known.get(*slot as usize) != Some(&key) {
            if known.len() == most {
                return None;
            }
            *slot = known.len() as u32;
            known.push(key);
            rows.push(row as u32);
        }
        *place = *slot;
    }
    Some(Representatives { rows, places })
}

/// The distinct `ids`, rising, and how often each occurs.
pub fn tally(ids: &[u32]) -> (Vec<u32>, Vec<u64>) {
    let end = ids.iter().max().map_or(0, |&last| last as usize + 1);
    if end > 8 * ids.len() {
        let mut sorted = ids.to_vec();
        sorted.sort_unstable();
        return sorted.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64)).unzip();
    }
    let mut counts = vec![0; end];
    ids.iter().for_each(|&id| counts[id as usize] += 1);
    occurring(&counts)
}

/// The sum of several results of [`tally`].
pub fn merge_tallies(tallies: &[(&[u32], &[u64])]) -> (Vec<u32>, Vec<u64>) {
    let last = tallies.iter().filter_map(|(ids, _)| ids.last()).max();
    let mut totals = vec![0; last.map_or(0, |&last| last as usize + 1)];
    for (ids, counts) in tallies {
        ids.iter().zip(*counts).for_each(|(&id, count)| totals[id as usize] += count);
    }
    occurring(&totals)
}

fn occurring(counts: &[u64]) -> (Vec<u32>, Vec<u64>) {
    (0..).zip(counts.iter().copied()).filter(|(_, count)| *count > 0).unzip()
}

/// Which categories keep a feature of their own, when those rarer than `least` share one, and
/// there may be `most` features in all. Among equally frequent categories the later ones stay.
pub fn frequent(counts: &[u64], least: f64, most: Option<usize>) -> Vec<bool> {
    let mut stays: Vec<bool> = counts.iter().map(|&count| count as f64 >= least).collect();
    let staying = stays.iter().filter(|stays| **stays).count();
    if let Some(most) = most.filter(|most| *most <= staying) {
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&at| counts[at]);
        order.iter().rev().skip(most - 1).for_each(|&at| stays[at] = false);
    }
    stays
}

/// Deals rows to `folds` folds at random, spreading each stratum evenly.
pub fn deal(strata: &[u32], folds: u8, mut random: Random) -> Vec<u8> {
    let mut order: Vec<usize> = (0..strata.len()).collect();
    random.shuffle(&mut order);
    order.sort_by_key(|&row| strata[row]);
    let mut dealt = vec![0; strata.len()];
    order.into_iter().zip((0..folds).cycle()).for_each(|(row, fold)| dealt[row] = fold);
    dealt
}

/// Each category's mean target, drawn towards the mean of all `rows`, which comes last and stands
/// for a category without rows. `smooth` is how many rows that overall mean weighs; without it,
/// the weight is the category's variance over the overall variance.
pub fn target_means(
    rows: impl Iterator<Item = (u32, f64)> + Clone,
    categories: usize,
    smooth: Option<f64>,
) -> Vec<f64> {
    #[derive(Clone, Copy, Default)]
    struct Tally {
        count: f64,
        mean: f64,
        squares: f64,
    }
    let (mut each, mut all) = (vec![Tally::default(); categories], Tally::default());
    for (id, y) in rows.clone() {
        for tally in [&mut each[id as usize], &mut all] {
            (tally.count, tally.mean) = (tally.count + 1.0, tally.mean + y);
        }
    }
    each.iter_mut().chain([&mut all]).for_each(|tally| tally.mean /= tally.count.max(1.0));
    for (id, y) in rows {
        for tally in [&mut each[id as usize], &mut all] {
            tally.squares += (y - tally.mean).powi(2);
        }
    }
    let variance = |tally: &Tally| tally.squares / tally.count;
    let drawn = each.iter().map(|tally| {
        let trust =
            tally.count / (tally.count + smooth.unwrap_or(variance(tally) / variance(&all)));
        if trust > 0.0 { trust * tally.mean + (1.0 - trust) * all.mean } else { all.mean }
    });
    drawn.chain([all.mean]).collect()
}
