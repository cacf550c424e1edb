//! Numbers the vertices in sorted order.

use std::hash::Hash;

use hashbrown::HashMap;
use rayon::prelude::*;

use super::ARCS_PER_TASK;

pub struct Numbered<K> {
    /// Each key once, sorted.
    pub vertices: Vec<K>,
    /// For each key that was given, its place among them.
    pub numbers: Vec<u32>,
}

/// There are `count` keys, and that fits in 32 bits.
pub fn number<K: Copy + Hash + Ord + Send>(
    keys: impl Iterator<Item = K>,
    count: usize,
) -> Numbered<K> {
    let mut seen: HashMap<K, u32> = HashMap::default();
    let mut numbers = Vec::with_capacity(count);
    keys.for_each(|key| {
        let next = seen.len() as u32;
        numbers.push(*seen.entry(key).or_insert(next));
    });
    let mut sorted: Vec<(K, u32)> = seen.into_iter().collect();
    sorted.par_sort_unstable();
    let mut places = vec![0; sorted.len()];
    for (place, (_, first_seen)) in sorted.iter().enumerate() {
        places[*first_seen as usize] = place as u32;
    }
    let unsorted = numbers.par_iter_mut().with_min_len(ARCS_PER_TASK);
    unsorted.for_each(|number| *number = places[*number as usize]);
    Numbered { vertices: sorted.into_iter().map(|(key, _)| key).collect(), numbers }
}

/// The same for integers in pieces. Those that lie close together need no hashing and no sort.
pub fn number_integers(pieces: &[&[i64]]) -> Numbered<i64> {
    let count: usize = pieces.iter().map(|piece| piece.len()).sum();
    let widen = |(a, b): (i64, i64), (c, d): (i64, i64)| (a.min(c), b.max(d));
    let none = (i64::MAX, i64::MIN);
    let ends = pieces.par_iter().map(|piece| piece.iter().map(|&key| (key, key)).fold(none, widen));
    let (least, most) = ends.reduce(|| none, widen);
    if most.abs_diff(least) >= 2 * count as u64 {
        return number(pieces.iter().copied().flatten().copied(), count);
    }

    let offset = |key: i64| (key - least) as usize;
    let mut places = vec![0u32; offset(most) + 1];
    for piece in pieces {
        piece.iter().for_each(|&key| places[offset(key)] = 1);
    }
    let mut vertices = Vec::new();
    for (at, place) in places.iter_mut().enumerate().filter(|(_, place)| **place == 1) {
        *place = vertices.len() as u32;
        vertices.push(least + at as i64);
    }
    let mut numbers = vec![0; count];
    let mut rest = &mut numbers[..];
    let parts: Vec<_> = pieces.iter().map(|piece| rest.split_off_mut(..piece.len())).collect();
    parts.into_par_iter().zip(pieces).for_each(|(part, piece)| {
        for (number, &key) in part.unwrap_or_default().iter_mut().zip(*piece) {
            *number = places[offset(key)];
        }
    });
    Numbered { vertices, numbers }
}
