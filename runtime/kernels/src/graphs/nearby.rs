//! Numbers the vertices again, in the order of a breadth-first search, so that a vertex's
//! neighbours are near it in memory and mostly in the same core's cache.

use super::arcs;
use crate::simd::load_ahead;

pub(super) struct Nearby {
    /// The vertices in their new order, and each one's place in it.
    pub order: Vec<u32>,
    pub places: Vec<u32>,
    /// The lists in the new numbers. Each keeps the order of its arcs.
    pub starts: Vec<u32>,
    pub heads: Vec<u32>,
}

const UNSEEN: u32 = u32::MAX;

impl Nearby {
    pub fn new(old_starts: &[u32], old_heads: &[u32]) -> Self {
        let vertices = old_starts.len() - 1;
        let (mut order, mut places) = (Vec::with_capacity(vertices), vec![UNSEEN; vertices]);
        let mut starts = Vec::with_capacity(vertices + 1);
        let mut heads = Vec::with_capacity(old_heads.len());
        let mut root = 0;
        for done in 0..vertices {
            if done == order.len() {
                while places[root] != UNSEEN {
                    root += 1;
                }
                places[root] = done as u32;
                order.push(root as u32);
            }
            if let Some(&[near, .., far]) = order.get(done + 8..done + 16) {
                load_ahead(old_heads, old_starts[far as usize] as usize);
                let soon = &old_heads[arcs(old_starts, near as usize)];
                soon.iter().for_each(|&head| load_ahead(&places, head as usize));
            }
            starts.push(heads.len() as u32);
            heads.extend(old_heads[arcs(old_starts, order[done] as usize)].iter().map(|&head| {
                let place = &mut places[head as usize];
                if *place == UNSEEN {
                    *place = order.len() as u32;
                    order.push(head);
                    load_ahead(old_starts, head as usize);
                }
                *place
            }));
        }
        starts.push(heads.len() as u32);
        Self { order, places, starts, heads }
    }
}
