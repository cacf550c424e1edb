//! Shortest paths from one source.
//!
//! Vertices wait in buckets of nearly equal distance, and a whole bucket is scanned at once, with
//! no branch on what an arc finds, so its cache misses overlap. A vertex is scanned again if its own
//! bucket improves it. Where that happens too often, Dijkstra's heap takes over.
//!
//! Rounded addition is monotone, so every order of scanning ends at the same distances.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hint::select_unpredictable;

use bytemuck::Pod;

use super::{Graph, Weights};
use crate::simd::{load_ahead, set_bits};

/// A vertex that cannot be reached has [`Length::UNREACHED`].
pub enum Distances {
    Whole(Vec<i64>),
    Real(Vec<f64>),
}

/// `None` if some distance is too large for its type.
pub fn shortest_paths(graph: &Graph, source: u32) -> Option<Distances> {
    match graph.weights {
        Weights::Ones => search(graph, source, &[]).map(Distances::Whole),
        Weights::Whole(weights) => search(graph, source, weights).map(Distances::Whole),
        Weights::Real(weights) => search(graph, source, weights).map(Distances::Real),
    }
}

pub trait Length: Pod + Default + PartialOrd {
    const ONE: Self;
    const UNREACHED: Self;
    /// Sums stop here.
    const TOO_FAR: Self;

    fn plus(self, weight: Self) -> Self;

    fn real(self) -> f64;

    /// It sorts as the length does.
    fn bits(self) -> u64;
}

impl Length for i64 {
    const ONE: Self = 1;
    const UNREACHED: Self = i64::MAX;
    const TOO_FAR: Self = i64::MAX - 1;

    #[inline(always)]
    fn plus(self, weight: Self) -> Self {
        (self as u64 + weight as u64).min(Self::TOO_FAR as u64) as i64
    }

    #[inline(always)]
    fn real(self) -> f64 {
        self as f64
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self as u64
    }
}

impl Length for f64 {
    const ONE: Self = 1.0;
    const UNREACHED: Self = f64::INFINITY;
    const TOO_FAR: Self = f64::MAX;

    #[inline(always)]
    fn plus(self, weight: Self) -> Self {
        let sum = self + weight;
        if sum < Self::TOO_FAR { sum } else { Self::TOO_FAR }
    }

    #[inline(always)]
    fn real(self) -> f64 {
        self
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
}

/// How many buckets are kept ahead of the one in hand.
const RING: usize = 1024;
/// The buckets are given up after this many times the work of scanning every vertex once.
const PATIENCE: usize = 4;

fn search<T: Length>(graph: &Graph, source: u32, weights: &[T]) -> Option<Vec<T>> {
    let mut distances = vec![T::UNREACHED; graph.vertices()];
    distances[source as usize] = T::default();
    if !by_buckets(graph, source, weights, &mut distances) {
        by_heap(graph, weights, &mut distances);
    }
    (!distances.contains(&T::TOO_FAR)).then_some(distances)
}

/// A graph with no weights has an empty list of them.
#[inline(always)]
fn weight<T: Length>(weights: &[T], arc: usize) -> T {
    weights.get(arc).copied().unwrap_or(T::ONE)
}

/// A width at which few vertices have an arc that stays in their own bucket.
fn bucket_width<T: Length>(graph: &Graph, weights: &[T]) -> f64 {
    let arcs = graph.heads.len();
    let sample = (0..arcs).step_by(arcs / 128 + 1).map(|arc| weight(weights, arc).real());
    let mut sample: Vec<f64> = sample.filter(|weight| *weight > 0.0).collect();
    sample.sort_by(f64::total_cmp);
    let Some(median) = sample.get(sample.len() / 2) else { return 1.0 };
    let degree = (arcs as f64 / graph.vertices() as f64).clamp(1.0, 32.0);
    sample[0].max(median / (2.0 * degree))
}

/// A vertex, and the length of a path to it.
type Entry<T> = (u32, T);

/// Entries are tested this many at a time, and the outcomes are the bits of a word. Picking them
/// out any sooner would make each test's load wait for the one before.
const WORD: usize = u64::BITS as usize;

/// This many vertices are scanned together.
const BATCH: usize = 2 * WORD;

/// False if it gave up. The distances are then still lengths of paths.
fn by_buckets<T: Length>(graph: &Graph, source: u32, weights: &[T], distances: &mut [T]) -> bool {
    let mut buckets = Buckets::new(bucket_width(graph, weights));
    let mut taken = vec![(source, T::default())];
    let (mut spans, mut offers) = (Vec::new(), Vec::new());
    let mut work = 0;
    while work <= PATIENCE * (graph.vertices() + graph.heads.len()) {
        // Each pass starts the loads that the next one needs.
        for entries in taken.chunks(BATCH) {
            spans.clear();
            for entries in entries.chunks(WORD) {
                // An entry is stale if its vertex has been improved since.
                let mut live = 0;
                for (at, &(vertex, distance)) in entries.iter().enumerate() {
                    live |= u64::from(distances[vertex as usize].bits() == distance.bits()) << at;
                }
                for (vertex, distance) in set_bits(live).map(|at| entries[at]) {
                    let arcs = graph.arcs(vertex as usize);
                    for arc in [arcs.start, arcs.end.wrapping_sub(1)] {
                        load_ahead(graph.heads, arc);
                        load_ahead(weights, arc);
                    }
                    spans.push((arcs, distance));
                }
            }
            offers.clear();
            for (arcs, distance) in spans.iter().cloned() {
                offers.extend(graph.heads[arcs.clone()].iter().zip(arcs).map(|(&head, arc)| {
                    load_ahead(distances, head as usize);
                    (head, distance.plus(weight(weights, arc)))
                }));
            }
            work += entries.len() + offers.len();
            for offers in offers.chunks(WORD) {
                let mut better = 0;
                for (at, &(head, offer)) in offers.iter().enumerate() {
                    let known = &mut distances[head as usize];
                    let is_better = offer.bits() < known.bits();
                    *known = select_unpredictable(is_better, offer, *known);
                    better |= u64::from(is_better) << at;
                }
                for entry in set_bits(better).map(|at| offers[at]) {
                    load_ahead(graph.starts, entry.0 as usize);
                    buckets.push(entry);
                }
            }
        }
        let Some(passed) = buckets.take(&mut taken, distances) else { return true };
        work += passed;
    }
    false
}

struct Buckets<T> {
    per_width: f64,
    /// The one in hand.
    now: usize,
    ring: Box<[Vec<Entry<T>>; RING]>,
    in_ring: usize,
    /// Buckets past the ring's end, each with one of its vertices.
    beyond: BinaryHeap<Reverse<(usize, u32)>>,
    /// Emptied lists, which are still in the cache.
    spare: Vec<Vec<Entry<T>>>,
}

impl<T: Length> Buckets<T> {
    fn new(width: f64) -> Self {
        let (ring, beyond) = (Box::new([const { Vec::new() }; RING]), BinaryHeap::new());
        Self { per_width: 1.0 / width, now: 0, ring, in_ring: 0, beyond, spare: Vec::new() }
    }

    #[inline(always)]
    fn of(&self, distance: T) -> usize {
        (distance.real() * self.per_width) as i64 as usize
    }

    #[inline(always)]
    fn push(&mut self, (vertex, distance): Entry<T>) {
        let at = self.of(distance);
        if at - self.now >= RING {
            return self.beyond.push(Reverse((at, vertex)));
        }
        let waiting = &mut self.ring[at % RING];
        if waiting.capacity() == 0 {
            *waiting = self.spare.pop().unwrap_or_default();
        }
        waiting.push((vertex, distance));
        self.in_ring += 1;
    }

    /// Replaces `taken` with the first bucket that is not empty, and counts the empty ones before it.
    fn take(&mut self, taken: &mut Vec<Entry<T>>, distances: &[T]) -> Option<usize> {
        let next_beyond = self.beyond.peek().map(|Reverse((at, _))| *at);
        if self.in_ring == 0 {
            self.now = next_beyond?;
        }
        let start = self.now;
        while self.ring[self.now % RING].is_empty() && Some(self.now) != next_beyond {
            self.now += 1;
        }
        taken.clear();
        let next = std::mem::take(&mut self.ring[self.now % RING]);
        self.spare.extend(Some(std::mem::replace(taken, next)).filter(|old| old.capacity() > 0));
        self.spare.truncate(RING);
        self.in_ring -= taken.len();
        while let Some(&Reverse((at, vertex))) = self.beyond.peek()
            && at == self.now
        {
            self.beyond.pop();
            let distance = distances[vertex as usize];
            taken.extend((self.of(distance) == at).then_some((vertex, distance)));
        }
        Some(self.now - start)
    }
}

fn by_heap<T: Length>(graph: &Graph, weights: &[T], distances: &mut [T]) {
    let reached = distances.iter().zip(0u32..).filter(|(distance, _)| **distance < T::UNREACHED);
    let mut heap: BinaryHeap<_> = reached.map(|(d, vertex)| Reverse((d.bits(), vertex))).collect();
    while let Some(Reverse((bits, vertex))) = heap.pop() {
        let distance = distances[vertex as usize];
        if distance.bits() != bits {
            continue;
        }
        for arc in graph.arcs(vertex as usize) {
            let (head, found) = (graph.heads[arc], distance.plus(weight(weights, arc)));
            if found < distances[head as usize] {
                distances[head as usize] = found;
                heap.push(Reverse((found.bits(), head)));
            }
        }
    }
}
