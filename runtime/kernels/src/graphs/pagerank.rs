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
use crate::vectorized;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub damping: f64,
    /// It stops at the first iteration whose L1 change is under this, or after `iterations`.
    pub tol: f64,
    pub iterations: usize,
}

/// Sums over the vertices are taken in pieces of this many, whatever the threads.
const PIECE: usize = 1024;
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
        add_terms(&mut ranks, &factors, &walk.shares);
    }
    let [mut spare, ..] = walk.shares;
    for shares in &mut ranks {
        shares.iter_mut().zip(&walk.totals).for_each(|(share, total)| *share *= total.abs());
        let places = walk.places.par_iter().with_min_len(PIECE);
        places.map(|&place| shares[place as usize]).collect_into_vec(&mut spare);
        std::mem::swap(shares, &mut spare);
    }
    ranks
}

/// The total of a vertex that leads nowhere. Its size is 1, so its share is all that it holds.
const DANGLING: f64 = -1.0;

/// Each arc's weight, if they differ, and each vertex's total of its outgoing weights.
fn weights(graph: &Graph) -> (Option<Vec<f64>>, Vec<f64>) {
    let own: Option<Vec<f64>> = match graph.weights {
        Weights::Ones => None,
        Weights::Whole(weights) => Some(weights.iter().map(|&weight| weight as f64).collect()),
        Weights::Real(weights) => {
            // In units of the largest, no vertex's total overflows.
            let largest = weights.iter().fold(f64::MIN_POSITIVE, |a, b| a.max(*b));
            Some(weights.iter().map(|weight| weight / largest).collect())
        }
    };
    let total = |vertex| {
        let arcs = graph.arcs(vertex);
        let total = own.as_ref().map_or(arcs.len() as f64, |own| own[arcs].iter().sum());
        if total >= f64::MIN_POSITIVE { total } else { DANGLING }
    };
    let totals = (0..graph.vertices()).into_par_iter().with_min_len(PIECE).map(total).collect();
    (own, totals)
}

/// A step is kept as **shares**: what each vertex holds, over its total. That is what the next step
/// reads, and the series can be added up in shares too.
struct Walk {
    /// Each vertex's number here.
    places: Vec<u32>,
    /// The arcs, by their heads.
    starts: Vec<u32>,
    tails: Vec<u32>,
    weights: Option<Vec<f64>>,
    totals: Vec<f64>,
    /// Step `j` is in slot `j % STEPS`.
    shares: [Vec<f64>; STEPS],
    /// The part of the latest step that is on vertices that lead nowhere.
    dangling: f64,
}

impl Walk {
    fn new(graph: &Graph) -> Self {
        let reversed;
        let (mut weights, totals) = weights(graph);
        let (starts, tails) = if graph.is_directed {
            reversed = Lists::new(graph.vertices(), graph.heads, &graph.tails(), true);
            weights = weights.map(|weights| reversed.by_arc(&weights));
            (&reversed.starts[..], &reversed.heads[..])
        } else {
            (graph.starts, graph.heads)
        };
        let Nearby { order, places, starts: new_starts, heads: tails } = Nearby::new(starts, tails);
        let order = || order.iter().map(|&vertex| vertex as usize);
        let weights =
            weights.map(|old| order().flat_map(|v| &old[arcs(starts, v)]).copied().collect());
        let totals: Vec<f64> = order().map(|vertex| totals[vertex]).collect();

        let even = 1.0 / totals.len() as f64;
        let shares = std::array::from_fn(|slot| match slot {
            0 => totals.iter().map(|total| even / total.abs()).collect(),
            _ => vec![0.0; totals.len()],
        });
        let dangling = totals.iter().filter(|total| **total == DANGLING).count() as f64 * even;
        Self { places, starts: new_starts, tails, weights, totals, shares, dangling }
    }

    /// Takes the step that belongs in `slot`, and gives its L1 distance from the one before.
    fn advance(&mut self, slot: usize) -> f64 {
        let mut next = std::mem::take(&mut self.shares[slot]);
        let spread = self.dangling / next.len() as f64;
        let one = |(piece, next): (usize, &mut [f64])| {
            let (first, before) = (piece * PIECE, &self.shares[(slot + STEPS - 1) % STEPS][..]);
            let (starts, tails) = (&self.starts[..], &self.tails[..]);
            for (vertex, held) in (first..).zip(next.iter_mut()) {
                let arcs = arcs(starts, vertex);
                let arriving = tails[arcs.clone()].iter().map(|&tail| before[tail as usize]);
                *held = match &self.weights {
                    None => arriving.fold(spread, |sum, share| sum + share),
                    Some(own) => arriving.zip(&own[arcs]).fold(spread, |sum, (a, b)| sum + a * b),
                };
            }
            vectorized!(share_out(next, &before[first..], &self.totals[first..]))
        };
        let sums: Vec<[f64; 2]> = next.par_chunks_mut(PIECE).enumerate().map(one).collect();
        self.shares[slot] = next;
        self.dangling = sums.iter().map(|[_, dangling]| dangling).sum();
        sums.iter().map(|[change, _]| change).sum()
    }
}

/// Turns what a piece's vertices hold into shares, and gives its change and its dangling part.
#[inline(always)]
fn share_out(held: &mut [f64], before: &[f64], totals: &[f64]) -> [f64; 2] {
    let (mut changes, mut dangling) = ([0.0; PIECE], [0.0; PIECE]);
    let vertices = held.iter_mut().zip(before).zip(totals);
    for (((held, before), total), (change, dangling)) in
        vertices.zip(changes.iter_mut().zip(&mut dangling))
    {
        *dangling = if *total == DANGLING { *held } else { 0.0 };
        *held /= total.abs();
        *change = ((*held - before) * total).abs();
    }
    [sum(&changes), sum(&dangling)]
}

/// In an order that vectors can follow.
#[inline(always)]
fn sum(terms: &[f64; PIECE]) -> f64 {
    const LANES: usize = 32;
    let mut sums = [0.0; LANES];
    for terms in terms.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            sums[lane] += terms[lane];
        }
    }
    sums.into_iter().sum()
}

/// A step that a variant does not take has the factor 0, and adds nothing.
fn add_terms(ranks: &mut [Vec<f64>], factors: &[[f64; STEPS]], terms: &[Vec<f64>; STEPS]) {
    let mut pieces: Vec<Vec<_>> = terms[0].chunks(PIECE).map(|_| Vec::new()).collect();
    for (ranks, factors) in ranks.iter_mut().zip(factors).filter(|(_, f)| **f != [0.0; STEPS]) {
        pieces.iter_mut().zip(ranks.chunks_mut(PIECE)).for_each(|(all, r)| all.push((r, *factors)));
    }
    pieces.into_par_iter().enumerate().for_each(|(piece, variants)| {
        vectorized!(for (ranks, factors) in variants {
            let terms = terms.each_ref().map(|term| &term[piece * PIECE..][..ranks.len()]);
            for (at, rank) in ranks.iter_mut().enumerate() {
                for slot in 0..STEPS {
                    *rank += factors[slot] * terms[slot][at];
                }
            }
        });
    });
}
