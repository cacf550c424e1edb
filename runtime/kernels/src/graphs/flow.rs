//! Maximum flow.
//!
//! The search only ever adds integers, so no rounding can lose flow or keep it from ending. Real
//! capacities are counted in units of a power of two.

mod preflow;
mod settle;

use std::ops::{AddAssign, Sub, SubAssign};

use self::preflow::preflow;
use self::settle::settle;
use super::{Graph, Lists, Weights};

/// A graph with an arc each way for every edge, which all searches over it share.
pub struct Network {
    lists: Lists,
    /// Each arc's opposite. A self-loop is its own.
    mates: Vec<u32>,
    /// For each arc, the graph's arc that gives its capacity, or [`NONE`] if it has none.
    sources: Vec<u32>,
    /// Each edge's forward arc.
    forward: Vec<u32>,
}

const NONE: u32 = u32::MAX;

/// The flow's value, and if they were asked for, what each edge carries: less than 0 if an
/// undirected edge is used backwards. No flow goes round in a circle.
#[derive(Debug, PartialEq)]
pub enum Flow {
    Whole(i64, Vec<i64>),
    Real(f64, Vec<f64>),
}

trait Amount: Copy + Default + Ord + AddAssign + SubAssign + Sub<Output = Self> + Into<i128> {}

impl Amount for i64 {}
impl Amount for i128 {}

impl Network {
    pub fn new(graph: &Graph) -> Self {
        let edges = graph.origins.iter().filter(|origin| *origin % 2 == 0).count();
        let (mut from, mut to, mut given) = (vec![0; edges], vec![0; edges], vec![0; edges]);
        for tail in 0..graph.vertices() {
            for arc in graph.arcs(tail).filter(|arc| graph.origins[*arc].is_multiple_of(2)) {
                let edge = graph.origins[arc] as usize / 2;
                (from[edge], to[edge]) = (tail as u32, graph.heads[arc]);
                given[edge] = if from[edge] == to[edge] { NONE } else { arc as u32 };
            }
        }
        let lists = Lists::new(graph.vertices(), &from, &to, false);
        let (mut forward, mut sources) = (from, lists.by_arc(&given));
        let origins = || lists.origins.iter().map(|origin| *origin as usize).zip(0u32..);
        origins().filter(|(origin, _)| origin % 2 == 0).for_each(|(o, arc)| forward[o / 2] = arc);
        let mut mates = lists.by_arc(&forward);
        for (origin, arc) in origins().filter(|(origin, _)| origin % 2 == 1) {
            mates[forward[origin / 2] as usize] = arc;
            if graph.is_directed {
                sources[arc as usize] = NONE;
            }
        }
        Self { lists, mates, sources, forward }
    }

    /// `weights` are those of the graph that the network was made from, and the two `ends`, the
    /// source and the sink, differ. `None` if the flow is too large for its type.
    pub fn max_flow(&self, weights: Weights, ends: [u32; 2], by_edge: bool) -> Option<Flow> {
        let (value, edges) = match weights {
            Weights::Ones => self.solve(|_| 1, ends, by_edge),
            Weights::Whole(weights) => self.solve(|arc| weights[arc].into(), ends, by_edge),
            Weights::Real(weights) => return self.real_flow(weights, ends, by_edge),
        };
        let edges = edges.into_iter().map(|flow| flow as i64).collect();
        Some(Flow::Whole(value.try_into().ok()?, edges))
    }

    /// Capacities that span too many digits are rounded down to whole units. If that could show in
    /// the answer, the answer is small, and it caps the capacities for a try with finer units.
    fn real_flow(&self, weights: &[f64], ends: [u32; 2], by_edge: bool) -> Option<Flow> {
        /// With 2^32 arcs, sums still fit in 127 bits.
        const BITS: i32 = 92;
        let arcs = self.mates.len() as i128;
        let finest = weights.iter().filter(|w| **w > 0.0).map(|w| lowest_bit(*w)).min();
        let mut cap = weights.iter().fold(0.0, |a: f64, b| a.max(*b));
        loop {
            let coarsest = (cap.log2().ceil() as i32).saturating_sub(BITS);
            let unit = coarsest.max(finest.unwrap_or(0));
            let count = |arc: usize| times_power_of_two(weights[arc].min(cap), -unit) as i128;
            let real = |count: i128| times_power_of_two(count as f64, unit);
            let (value, edges) = self.solve(count, ends, by_edge);
            if finest.is_none_or(|finest| unit == finest) || value >> f64::MANTISSA_DIGITS >= arcs {
                let edges = edges.into_iter().map(real).collect();
                return real(value).is_finite().then_some(Flow::Real(real(value), edges));
            }
            cap = real(2 * (value + arcs));
        }
    }

    fn solve(
        &self,
        capacity: impl Fn(usize) -> i128,
        ends: [u32; 2],
        by_edge: bool,
    ) -> (i128, Vec<i128>) {
        let of = |source: &u32| if *source == NONE { 0 } else { capacity(*source as usize) };
        match i64::try_from(self.sources.iter().map(of).sum::<i128>()) {
            Ok(_) => self.solve_in(|arc| of(&self.sources[arc]) as i64, ends, by_edge),
            Err(_) => self.solve_in(|arc| of(&self.sources[arc]), ends, by_edge),
        }
    }

    fn solve_in<T: Amount>(
        &self,
        capacity: impl Fn(usize) -> T,
        [source, sink]: [u32; 2],
        by_edge: bool,
    ) -> (i128, Vec<i128>) {
        let mut room: Vec<T> = (0..self.mates.len()).map(&capacity).collect();
        let mut excess = preflow(self, &mut room, source as usize, sink as usize);
        let value = std::mem::take(&mut excess[sink as usize]).into();
        if !by_edge {
            return (value, Vec::new());
        }
        let mut flows = room;
        flows.iter_mut().enumerate().for_each(|(arc, room)| *room = capacity(arc) - *room);
        settle(self, &mut flows, excess, source as usize);
        (value, self.forward.iter().map(|arc| flows[*arc as usize].into()).collect())
    }
}

/// The largest power of two that a positive number is a whole multiple of.
fn lowest_bit(number: f64) -> i32 {
    let (bits, fraction) = (number.to_bits(), f64::MANTISSA_DIGITS - 1);
    let exponent = ((bits >> fraction) as i32).max(1) - 1023 - fraction as i32;
    exponent + bits.trailing_zeros().min(fraction) as i32
}

/// In two halves, since the power itself may be out of range.
fn times_power_of_two(number: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((1023 + exponent) as u64) << 52);
    number * power(exponent / 2) * power(exponent - exponent / 2)
}
