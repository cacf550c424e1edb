//! PageRank at many dampings from one walk.
//!
//! Let `t(j)` be where a walk that never jumps stands after `j` steps from the even spread. After
//! `k` power iterations at damping `d` the ranks are
//!
//! ```text
//! (1 - d) (t(0) + d t(1) + .. + d^(k-1) t(k-1)) + d^k t(k)
//! ```
//!
//! and the last iteration changed them by `d^k |t(k) - t(k-1)|`. The walk does not depend on `d`, so
//! a variant only adds up its own series.

use rayon::prelude::*;

use super::nearby::Nearby;
use super::{Graph, Lists, Weights, arcs};
use crate::simd::vectorized;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub damping: f64,
    /// It stops at the first iteration whose L1 change is under this, or after `iterations`.
    pub tol: f64,
    pub iterations: usize,
}

/// Sums over the vertices are taken in pieces of this many, whatever the threads.
const PIECE: usize = 2048;
/// The series take this many steps of the walk at a time, so that the ranks are loaded less often.
const STEPS: usize = 4;

/// Each variant's ranks. A vertex with no arc of any weight spreads its rank over all vertices.
pub fn pagerank(graph: &Graph, variants: &[Settings]) -> Vec<Vec<f64>> {
    let mut ranks: Vec<Vec<f64>> = variants.iter().map(|_| vec![0.0; graph.vertices()]).collect();
    let mut walk = Walk::new(graph);

    // Each variant's `d^k`, until it has stopped.
    let mut powers: Vec<Option<f64>> = vec![Some(1.0); variants.len()];
    let (mut step, mut change) = (0, f64::INFINITY);
    while powers.iter().any(Option::is_some) {
        let mut factors = vec![[0.0; STEPS]; variants.len()];
        for slot in 0..STEPS {
            if step > 0 && powers.iter().any(Option::is_some) {
                change = walk.advance(slot);
            }
            for ((variant, power), factors) in variants.iter().zip(&mut powers).zip(&mut factors) {
                let Some(now) = *power else { continue };
                let stops = now * change < variant.tol || step == variant.iterations;
                factors[slot] = if stops { now } else { now * (1.0 - variant.damping) };
                *power = (!stops).then_some(now * variant.damping);
            }
            step += 1;
        }
        add_terms(&mut ranks, &factors, &walk.terms);
    }
    let [mut spare, _] = walk.shares;
    for ranks in &mut ranks {
        let places = walk.places.par_iter().with_min_len(PIECE);
        places.map(|&place| ranks[place as usize]).collect_into_vec(&mut spare);
        std::mem::swap(ranks, &mut spare);
    }
    ranks
}

/// The chance of taking an arc is its own factor, if the arcs differ, times its tail's scale. The
/// scale of a vertex that leads nowhere is 0.
fn chances(graph: &Graph) -> (Option<Vec<f64>>, Vec<f64>) {
    let own: Option<Vec<f64>> = match graph.weights {
        Weights::Ones => None,
        Weights::Whole(weights) => Some(weights.iter().map(|&weight| weight as f64).collect()),
        Weights::Real(weights) => {
            // In units of the largest, no vertex's total overflows.
            let largest = weights.iter().fold(f64::MIN_POSITIVE, |a, b| a.max(*b));
            Some(weights.iter().map(|weight| weight / largest).collect())
        }
    };
    let scale = |vertex| {
        let arcs = graph.arcs(vertex);
        let total = own.as_ref().map_or(arcs.len() as f64, |own| own[arcs].iter().sum());
        if total >= f64::MIN_POSITIVE { 1.0 / total } else { 0.0 }
    };
    let scales = (0..graph.vertices()).into_par_iter().with_min_len(PIECE).map(scale).collect();
    (own, scales)
}

struct Walk {
    /// Each vertex's number here.
    places: Vec<u32>,
    /// The arcs, by their heads.
    starts: Vec<u32>,
    tails: Vec<u32>,
    chances: Option<Vec<f64>>,
    scales: Vec<f64>,
    /// Step `j` is in slot `j % STEPS`.
    terms: [Vec<f64>; STEPS],
    /// The latest step times the scales, and room for the next.
    shares: [Vec<f64>; 2],
    /// The part of the latest step that is on vertices that lead nowhere.
    dangling: f64,
}

impl Walk {
    fn new(graph: &Graph) -> Self {
        let reversed;
        let (mut chances, scales) = chances(graph);
        let (starts, tails) = if graph.is_directed {
            reversed = Lists::new(graph.vertices(), graph.heads, &graph.tails(), true);
            chances = chances.map(|chances| reversed.by_arc(&chances));
            (&reversed.starts[..], &reversed.heads[..])
        } else {
            (graph.starts, graph.heads)
        };
        let Nearby { order, places, starts: new_starts, heads: tails } = Nearby::new(starts, tails);
        let order = || order.iter().map(|&vertex| vertex as usize);
        let chances =
            chances.map(|old| order().flat_map(|v| &old[arcs(starts, v)]).copied().collect());
        let scales: Vec<f64> = order().map(|vertex| scales[vertex]).collect();

        let (vertices, even) = (scales.len(), 1.0 / scales.len() as f64);
        let terms = std::array::from_fn(|slot| vec![if slot == 0 { even } else { 0.0 }; vertices]);
        let shares = [scales.iter().map(|scale| scale * even).collect(), vec![0.0; vertices]];
        let dangling = scales.iter().filter(|scale| **scale == 0.0).count() as f64 * even;
        Self { places, starts: new_starts, tails, chances, scales, terms, shares, dangling }
    }

    /// Takes the step that belongs in `slot`, and gives its L1 distance from the one before.
    fn advance(&mut self, slot: usize) -> f64 {
        let mut term = std::mem::take(&mut self.terms[slot]);
        let before = &self.terms[(slot + STEPS - 1) % STEPS];
        let [shares, next] = &mut self.shares;
        let spread = self.dangling / term.len() as f64;
        let pieces = term.par_chunks_mut(PIECE).zip(next.par_chunks_mut(PIECE)).enumerate();
        let one = |(piece, (term, next)): (usize, (&mut [f64], &mut [f64]))| {
            let first = piece * PIECE;
            let (starts, tails, shares) = (&self.starts[..], &self.tails[..], &shares[..]);
            for (vertex, own) in (first..).zip(term.iter_mut()) {
                let arcs = arcs(starts, vertex);
                let arriving = tails[arcs.clone()].iter().map(|&tail| shares[tail as usize]);
                *own = match &self.chances {
                    None => arriving.fold(spread, |sum, share| sum + share),
                    Some(own) => arriving.zip(&own[arcs]).fold(spread, |sum, (a, b)| sum + a * b),
                };
            }
            let own = first..first + term.len();
            vectorized(
                #[inline(always)]
                || settle(term, &before[own.clone()], &self.scales[own], next),
            )
        };
        let sums: Vec<[f64; 2]> = pieces.map(one).collect();
        self.terms[slot] = term;
        self.shares.swap(0, 1);
        self.dangling = sums.iter().map(|[_, dangling]| dangling).sum();
        sums.iter().map(|[change, _]| change).sum()
    }
}

/// Fills in a piece's shares, and gives its change and its dangling part.
#[inline(always)]
fn settle(term: &[f64], before: &[f64], scales: &[f64], shares: &mut [f64]) -> [f64; 2] {
    for ((share, own), scale) in shares.iter_mut().zip(term).zip(scales) {
        *share = own * scale;
    }
    let change = sum_pairs(term, before, |own, before| (own - before).abs());
    [change, sum_pairs(term, scales, |own, scale| if scale == 0.0 { own } else { 0.0 })]
}

#[inline(always)]
fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 16;
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| term(*a, *b))).sum()
}

/// A step that a variant does not take has the factor 0, and adds nothing.
fn add_terms(ranks: &mut [Vec<f64>], factors: &[[f64; STEPS]], terms: &[Vec<f64>; STEPS]) {
    let mut pieces: Vec<Vec<_>> = terms[0].chunks(PIECE).map(|_| Vec::new()).collect();
    for (ranks, factors) in ranks.iter_mut().zip(factors).filter(|(_, f)| **f != [0.0; STEPS]) {
        pieces.iter_mut().zip(ranks.chunks_mut(PIECE)).for_each(|(all, r)| all.push((r, *factors)));
    }
    pieces.into_par_iter().enumerate().for_each(|(piece, variants)| {
        vectorized(
            #[inline(always)]
            || {
                for (ranks, factors) in variants {
                    let terms = terms.each_ref().map(|term| &term[piece * PIECE..][..ranks.len()]);
                    for (at, rank) in ranks.iter_mut().enumerate() {
                        for slot in 0..STEPS {
                            *rank += factors[slot] * terms[slot][at];
                        }
                    }
                }
            },
        );
    });
}
