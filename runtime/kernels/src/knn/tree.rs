//! A k-d tree over a few columns, whose leaves hold all the columns packed for vector arithmetic.
//!
//! In few dimensions its boxes rule out nearly every leaf. In many, it still brings near rows to a
//! query early, so that most leaves are given up after their first columns.

use rayon::prelude::*;

use super::scan::{GROUP, Scan};
use super::{Candidate, Points};
use crate::distance::Norm;
use crate::simd::{Aligned, LINE, dispatch};
use crate::transpose::transpose;

/// The rows in a leaf. Only the last has fewer.
pub const LEAF: usize = 4 * LINE;
/// The most columns that the boxes cover.
const AXES: usize = 16;

#[derive(Debug)]
pub struct Tree {
    /// The columns that the boxes cover, rising.
    pub axes: Vec<usize>,
    /// A node is followed by its first subtree, then by its second.
    pub nodes: Vec<Node>,
    /// The rows, leaf after leaf.
    pub rows: Vec<u32>,
    /// Leaf after leaf, [`LEAF`] numbers per column.
    pub numbers: Aligned,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The least and the greatest value on each axis.
    pub sides: Vec<(f32, f32)>,
    pub leaves: std::ops::Range<usize>,
    /// The column that the subtrees are split on, and the least value in the second.
    pub split: (usize, f32),
}

impl Node {
    /// The numbers of the subtrees of node `number`, unless it is a leaf.
    pub fn children(&self, number: usize) -> Option<[usize; 2]> {
        (self.leaves.len() > 1).then(|| [number + 1, number + 2 * (self.leaves.len() / 2)])
    }
}

impl Tree {
    pub(super) fn new(points: &Points) -> Self {
        let mut rows: Vec<u32> = (0..points.count() as u32).collect();
        let mut axes = by_spread(points, &rows, &(0..points.width).collect::<Vec<_>>(), 1024);
        axes.truncate(AXES);
        axes.sort_unstable();
        let leaves = rows.len().div_ceil(LEAF);
        let mut nodes = vec![Node::default(); 2 * leaves - 1];
        grow(points, &axes, &mut rows, 0, &mut nodes);
        let mut numbers = Aligned::zeros(leaves * LEAF * points.width);
        numbers.par_chunks_mut(LEAF * points.width).zip(rows.par_chunks(LEAF)).for_each(
            |(out, rows)| {
                transpose(
                    &rows.iter().map(|&row| points.point(row)).collect::<Vec<_>>(),
                    out,
                    LEAF,
                );
            },
        );
        Self { axes, nodes, rows, numbers }
    }

    /// The leaf that `point` falls in.
    fn home(&self, point: &[f32]) -> usize {
        let mut number = 0;
        while let Some(children) = self.nodes[number].children(number) {
            let (column, value) = self.nodes[number].split;
            number = children[usize::from(point[column] >= value)];
        }
        self.nodes[number].leaves.start
    }

    /// For each width, `k` candidates per query.
    pub(super) fn search(
        &self,
        queries: &Points,
        norm: Norm,
        prefixes: &[usize],
        k: usize,
    ) -> Vec<Vec<Candidate>> {
        let widths = [prefixes, &[queries.width]].concat();
        // Queries that fall near each other want the same leaves, so they search together.
        let mut homes: Vec<_> =
            (0..queries.count() as u32).map(|q| (self.home(queries.point(q)), q)).collect();
        homes.sort_unstable();
        let search = |group| dispatch(Scan::new(self, queries, group, norm, &widths, k));
        let groups: Vec<_> = homes.par_chunks(GROUP).with_max_len(1).map(search).collect();
        let mut found = vec![vec![Candidate::NONE; queries.count() * k]; widths.len()];
        for (group, lists) in homes.chunks(GROUP).zip(groups) {
            for (&(_, query), lists) in group.iter().zip(lists.chunks(widths.len() * k)) {
                for (found, list) in found.iter_mut().zip(lists.chunks(k)) {
                    found[query as usize * k..][..k].copy_from_slice(list);
                }
            }
        }
        found
    }
}

/// `columns`, with the most varied first, as about `sample` of the `rows` show.
fn by_spread(points: &Points, rows: &[u32], columns: &[usize], sample: usize) -> Vec<usize> {
    let sample = rows.iter().step_by(rows.len().div_ceil(sample));
    let (origin, count) = (points.point(rows[0]), sample.len() as f32);
    let mut moments = vec![(0.0, 0.0); columns.len()];
    for point in sample.map(|&row| points.point(row)) {
        for ((sum, squares), &j) in moments.iter_mut().zip(columns) {
            *sum += point[j] - origin[j];
            *squares += (point[j] - origin[j]).powi(2);
        }
    }
    let spreads = moments.iter().map(|(sum, squares): &(f32, f32)| squares - sum * sum / count);
    let mut spreads: Vec<_> = spreads.zip(columns.iter().copied()).collect();
    spreads.sort_by(|a, b| b.0.total_cmp(&a.0));
    spreads.into_iter().map(|(_, column)| column).collect()
}

/// Fills `nodes` with the subtree of `rows`, whose first leaf has the number `first`.
fn grow(points: &Points, axes: &[usize], rows: &mut [u32], first: usize, nodes: &mut [Node]) {
    let Some((node, below)) = nodes.split_first_mut() else { return };
    node.leaves = first..first + rows.len().div_ceil(LEAF);
    let join = |a: (f32, f32), b: (f32, f32)| (a.0.min(b.0), a.1.max(b.1));
    if below.is_empty() {
        let side = |&j: &usize| {
            let values = rows.iter().map(|&row| points.point(row)[j]);
            values.fold((f32::INFINITY, f32::NEG_INFINITY), |side, x| join(side, (x, x)))
        };
        node.sides = axes.iter().map(side).collect();
        return;
    }
    let (column, half) = (by_spread(points, rows, axes, 128)[0], node.leaves.len() / 2);
    let mut keyed: Vec<_> = rows.iter().map(|&row| (points.point(row)[column], row)).collect();
    node.split =
        (column, keyed.select_nth_unstable_by(half * LEAF, |a, b| a.0.total_cmp(&b.0)).1.0);
    rows.iter_mut().zip(keyed).for_each(|(row, keyed)| *row = keyed.1);
    let ((low_rows, high_rows), (low, high)) =
        (rows.split_at_mut(half * LEAF), below.split_at_mut(2 * half - 1));
    rayon::join(
        || grow(points, axes, low_rows, first, low),
        || grow(points, axes, high_rows, first + half, high),
    );
    node.sides = low[0].sides.iter().zip(&high[0].sides).map(|(&a, &b)| join(a, b)).collect();
}
