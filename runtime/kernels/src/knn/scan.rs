//! The search of a [`Tree`] by a group of queries.
//!
//! A total is built up from differences, column by column in order, so it only grows, even as
//! rounded. A box's total, or a leaf's over its first columns, is therefore a true lower bound, and
//! a prefix's total is the same bits as it would be alone.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::tree::{LEAF, Node, Tree};
use super::{Candidate, Points, offer};
use crate::distance::Norm;
use crate::simd::{Aligned, LINE, at_most, least, set_bits};

/// The queries in a group: one per bit of a `u64`.
pub const GROUP: usize = 64;

pub(super) struct Scan<'a> {
    tree: &'a Tree,
    queries: &'a Points,
    /// Each query's home leaf, which is searched first, and its number.
    group: &'a [(usize, u32)],
    norm: Norm,
    /// The numbers of columns that are searched, rising. The last is the whole width.
    widths: &'a [usize],
    k: usize,
    /// The numbers of columns after which a leaf's totals are looked at.
    stops: Vec<usize>,
    /// Axis by axis, each query's value.
    on_axes: Aligned,
    /// Query by query, `k` candidates for each width.
    best: Vec<Candidate>,
    /// For each width, the total of each query's last candidate. It grows with the width.
    reach: Vec<[f32; GROUP]>,
    /// Query by query, its totals for the rows of the leaf in hand.
    totals: Aligned,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        tree: &'a Tree,
        queries: &'a Points,
        group: &'a [(usize, u32)],
        norm: Norm,
        widths: &'a [usize],
        k: usize,
    ) -> Self {
        let mut on_axes = Aligned::zeros(tree.axes.len() * GROUP);
        for (values, &column) in on_axes.chunks_mut(GROUP).zip(&tree.axes) {
            values
                .iter_mut()
                .zip(group)
                .for_each(|(value, &(_, q))| *value = queries.point(q)[column]);
        }
        let early = [16, 32].into_iter().chain((64..queries.width).step_by(64));
        let mut stops: Vec<_> =
            early.filter(|&stop| stop < queries.width).chain(widths.iter().copied()).collect();
        stops.sort_unstable();
        stops.dedup();
        let best = vec![Candidate::NONE; group.len() * widths.len() * k];
        let (reach, totals) =
            (vec![[f32::INFINITY; GROUP]; widths.len()], Aligned::zeros(GROUP * LEAF));
        Self { tree, queries, group, norm, widths, k, stops, on_axes, best, reach, totals }
    }
}

impl WithSimd for Scan<'_> {
    type Output = Vec<Candidate>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        // Each arm is compiled for its own norm.
        match self.norm {
            Norm::Squares => self.search(simd, Norm::Squares),
            Norm::Sizes => self.search(simd, Norm::Sizes),
            Norm::Largest => self.search(simd, Norm::Largest),
        }
    }
}

#[inline(always)]
fn add<S: Simd>(simd: S, norm: Norm, total: S::f32s, difference: S::f32s) -> S::f32s {
    match norm {
        Norm::Squares => simd.mul_add_e_f32s(difference, difference, total),
        Norm::Sizes => simd.add_f32s(total, simd.abs_f32s(difference)),
        Norm::Largest => simd.max_f32s(total, simd.abs_f32s(difference)),
    }
}

impl Scan<'_> {
    #[inline(always)]
    fn search<S: Simd>(mut self, simd: S, norm: Norm) -> Vec<Candidate> {
        let mut homes: Vec<(usize, u64)> = Vec::new();
        for (q, &(home, _)) in self.group.iter().enumerate() {
            match homes.last_mut().filter(|last| last.0 == home) {
                Some(last) => last.1 |= 1 << q,
                None => homes.push((home, 1 << q)),
            }
        }
        for &(leaf, queries) in &homes {
            self.scan_leaf(simd, norm, leaf, queries);
        }
        let middle = self.queries.point(self.group[self.group.len() / 2].1);
        let mut stack = vec![(0, u64::MAX >> (GROUP - self.group.len()))];
        while let Some((number, queries)) = stack.pop() {
            let node = &self.tree.nodes[number];
            let queries = queries & self.within_reach(simd, norm, node);
            if queries == 0 {
                continue;
            }
            if let Some(children) = node.children(number) {
                let nearer = usize::from(middle[node.split.0] >= node.split.1);
                stack.extend([(children[1 - nearer], queries), (children[nearer], queries)]);
            } else {
                let leaf = node.leaves.start;
                let done =
                    homes.binary_search_by_key(&leaf, |home| home.0).map_or(0, |at| homes[at].1);
                self.scan_leaf(simd, norm, leaf, queries & !done);
            }
        }
        self.best
    }

    /// The queries for which a row in the node's box could be a candidate.
    #[inline(always)]
    fn within_reach<S: Simd>(&self, simd: S, norm: Norm, node: &Node) -> u64 {
        let (mut totals, mut axis, mut bits) = ([0.0; GROUP], 0, 0);
        for (&width, reach) in self.widths.iter().zip(&self.reach) {
            while self.tree.axes.get(axis).is_some_and(|&column| column < width) {
                let values: &[S::f32s] = cast_slice(&self.on_axes[axis * GROUP..][..GROUP]);
                let (low, high) =
                    (simd.splat_f32s(node.sides[axis].0), simd.splat_f32s(node.sides[axis].1));
                for (total, &x) in S::as_mut_simd_f32s(&mut totals).0.iter_mut().zip(values) {
                    let inside = simd.min_f32s(simd.max_f32s(x, low), high);
                    *total = add(simd, norm, *total, simd.sub_f32s(x, inside));
                }
                axis += 1;
            }
            for first in (0..GROUP).step_by(LINE) {
                let beyond = std::array::from_fn(|q| totals[first + q] - reach[first + q]);
                bits |= u64::from(at_most(&beyond, 0.0)) << first;
            }
        }
        bits
    }

    #[inline(always)]
    fn scan_leaf<S: Simd>(&mut self, simd: S, norm: Norm, leaf: usize, mut queries: u64) {
        let tree = self.tree;
        let numbers = &tree.numbers[leaf * LEAF * self.queries.width..];
        let rows = &tree.rows[leaf * LEAF..tree.rows.len().min((leaf + 1) * LEAF)];
        for q in set_bits(queries) {
            self.totals[q * LEAF..][..LEAF].fill(self.queries.unseen[self.group[q].1 as usize]);
        }
        let (mut from, mut width) = (0, 0);
        for stop in 0..self.stops.len() {
            let to = self.stops[stop];
            let columns: &[S::f32s] = cast_slice(&numbers[from * LEAF..to * LEAF]);
            let mut rest = queries;
            while rest != 0 {
                rest = match rest.count_ones() {
                    4.. if S::REGISTER_COUNT >= 32 => {
                        self.extend::<S, 4>(simd, norm, rest, from, columns)
                    }
                    2.. => self.extend::<S, 2>(simd, norm, rest, from, columns),
                    _ => self.extend::<S, 1>(simd, norm, rest, from, columns),
                };
            }
            let is_width = self.widths[width] == to;
            let mut wanting = 0;
            for q in set_bits(queries) {
                let least = least(simd, &self.totals[q * LEAF..][..LEAF]);
                queries &= !(u64::from(least > self.reach[self.widths.len() - 1][q]) << q);
                wanting |= u64::from(is_width & (least <= self.reach[width][q])) << q;
            }
            for q in set_bits(wanting) {
                self.offer_leaf(q, width, rows);
            }
            if queries == 0 {
                return;
            }
            (from, width) = (to, width + usize::from(is_width));
        }
    }

    /// Adds `columns`, which start at column `from`, to the totals of the first `R` of `queries`.
    /// Returns the other queries.
    #[inline(always)]
    fn extend<S: Simd, const R: usize>(
        &mut self,
        simd: S,
        norm: Norm,
        mut queries: u64,
        from: usize,
        columns: &[S::f32s],
    ) -> u64 {
        const V: usize = 4;
        let vectors = LEAF / S::F32_LANES;
        let depth = columns.len() / vectors;
        let (mut chosen, mut points) = ([0; R], [&[][..]; R]);
        for r in 0..R {
            chosen[r] = queries.trailing_zeros() as usize;
            points[r] = &self.queries.point(self.group[chosen[r]].1)[from..][..depth];
            queries &= queries - 1;
        }
        let totals: &mut [S::f32s] = cast_slice_mut(&mut self.totals);
        for first in (0..vectors).step_by(V) {
            let mut sums = [[simd.splat_f32s(0.0); V]; R];
            for r in 0..R {
                sums[r].copy_from_slice(&totals[chosen[r] * vectors + first..][..V]);
            }
            for (j, column) in (0..depth).zip(columns.chunks_exact(vectors)) {
                for r in 0..R {
                    let x = simd.splat_f32s(points[r][j]);
                    for v in 0..V {
                        sums[r][v] =
                            add(simd, norm, sums[r][v], simd.sub_f32s(x, column[first + v]));
                    }
                }
            }
            for r in 0..R {
                totals[chosen[r] * vectors + first..][..V].copy_from_slice(&sums[r]);
            }
        }
        queries
    }

    /// Offers the leaf's `rows` to query `q` at one of the widths.
    #[inline(always)]
    fn offer_leaf(&mut self, q: usize, width: usize, rows: &[u32]) {
        let widths = self.widths.len();
        let best = &mut self.best[(q * widths + width) * self.k..][..self.k];
        let totals = &self.totals[q * LEAF..][..LEAF];
        let mut near = 0;
        for (part, totals) in totals.as_chunks().0.iter().enumerate() {
            near |= u64::from(at_most(totals, best[self.k - 1].total())) << (part * LINE);
        }
        for place in set_bits(near & u64::MAX >> (LEAF - rows.len())) {
            offer(best, Candidate::new(totals[place], rows[place]));
        }
        self.reach[width][q] = best[self.k - 1].total();
    }
}
