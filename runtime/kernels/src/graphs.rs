//! A graph as adjacency lists, and the algorithms over it.
//!
//! Vertices are numbered from 0. An **edge** is a row of the input. It gives an **arc** from its
//! tail to its head and, in an undirected graph, another arc back, unless it is a self-loop.

pub mod components;
pub mod flow;
mod nearby;
pub mod numbering;
pub mod pagerank;
pub mod paths;

use std::ops::Range;

use rayon::prelude::*;

/// Both ends of every edge have a 32-bit number.
pub const MAX_EDGES: usize = i32::MAX as usize;

/// Fewer arcs than this are not worth another thread.
const ARCS_PER_TASK: usize = 1 << 14;

/// The arcs, by their tails, and for one tail in the order of their edges.
pub struct Lists {
    /// Where each vertex's arcs start, and then where the last ones end.
    pub starts: Vec<u32>,
    pub heads: Vec<u32>,
    /// Twice the arc's edge, plus one if it goes back.
    pub origins: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Graph<'a> {
    pub starts: &'a [u32],
    pub heads: &'a [u32],
    pub origins: &'a [u32],
    pub weights: Weights<'a>,
    pub is_directed: bool,
}

/// A weight for each arc: finite, and not negative.
#[derive(Clone, Copy)]
pub enum Weights<'a> {
    Ones,
    Whole(&'a [i64]),
    Real(&'a [f64]),
}

impl Lists {
    /// There are at most [`MAX_EDGES`] edges.
    pub fn new(vertices: usize, from: &[u32], to: &[u32], is_directed: bool) -> Self {
        let edges = || from.iter().zip(to).map(|(&from, &to)| (from as usize, to as usize));
        // Entry v + 1 is first where v's next arc goes, and so finally where v + 1's arcs start.
        let mut starts = vec![0u32; vertices + 2];
        for (from, to) in edges() {
            starts[from + 2] += 1;
            if !is_directed && from != to {
                starts[to + 2] += 1;
            }
        }
        for at in 1..starts.len() {
            starts[at] += starts[at - 1];
        }
        let mut origins = vec![0; starts.pop().unwrap_or(0) as usize];
        let mut place = |tail: usize, origin: usize| {
            origins[starts[tail + 1] as usize] = origin as u32;
            starts[tail + 1] += 1;
        };
        for (edge, (from, to)) in edges().enumerate() {
            place(from, 2 * edge);
            if !is_directed && from != to {
                place(to, 2 * edge + 1);
            }
        }
        let head = |&origin: &u32| [to, from][origin as usize % 2][origin as usize / 2];
        let heads = origins.par_iter().with_min_len(ARCS_PER_TASK).map(head).collect();
        Self { starts, heads, origins }
    }

    /// For each arc, its edge's value.
    pub fn by_arc<T: Copy + Send + Sync>(&self, by_edge: &[T]) -> Vec<T> {
        let origins = self.origins.par_iter().with_min_len(ARCS_PER_TASK);
        origins.map(|&origin| by_edge[origin as usize / 2]).collect()
    }

    pub fn graph<'a>(&'a self, weights: Weights<'a>, is_directed: bool) -> Graph<'a> {
        let Self { starts, heads, origins } = self;
        Graph { starts, heads, origins, weights, is_directed }
    }
}

impl Graph<'_> {
    pub fn vertices(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn arcs(&self, vertex: usize) -> Range<usize> {
        arcs(self.starts, vertex)
    }

    /// Each arc's tail.
    fn tails(&self) -> Vec<u32> {
        let mut tails = Vec::with_capacity(self.heads.len());
        for (vertex, &end) in self.starts[1..].iter().enumerate() {
            tails.resize(end as usize, vertex as u32);
        }
        tails
    }
}

#[inline(always)]
fn arcs(starts: &[u32], vertex: usize) -> Range<usize> {
    starts[vertex] as usize..starts[vertex + 1] as usize
}
