//! A set of centres, in groups of near ones that each fill a panel of a product.

use super::screen::Screen;
use crate::matrix::Row;
use crate::simd::{LINE, sum_pairs};

#[derive(Clone, Debug)]
pub struct Centres {
    numbers: Vec<f32>,
    width: usize,
    dense_width: usize,
    /// Each centre's squared norm over the sparse columns.
    sparse_norms: Vec<f64>,
    /// Each group's centres.
    pub(super) groups: Vec<Vec<u32>>,
    pub(super) screen: Screen,
    pub(super) group_of: Vec<usize>,
    /// How far each centre went in the last move.
    pub(super) drifts: Vec<f32>,
    /// The largest drift in each group.
    pub(super) group_drifts: Vec<f32>,
}

impl Centres {
    /// `numbers` holds `count` centres, at least one, one after another.
    pub fn new(numbers: Vec<f32>, count: usize, dense_width: usize) -> Self {
        let mut centres = Self {
            width: numbers.len() / count,
            numbers,
            dense_width,
            sparse_norms: Vec::new(),
            groups: Vec::new(),
            screen: Screen::default(),
            group_of: vec![0; count],
            drifts: vec![0.0; count],
            group_drifts: vec![0.0; count.div_ceil(LINE)],
        };
        centres.split((0..count as u32).collect(), count.div_ceil(LINE));
        centres.pack();
        centres
    }

    pub(super) fn count(&self) -> usize {
        self.group_of.len()
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(super) fn centre(&self, centre: u32) -> &[f32] {
        &self.numbers[centre as usize * self.width..][..self.width]
    }

    pub(super) fn into_numbers(self) -> Vec<f32> {
        self.numbers
    }

    /// Deals `members` into `groups` groups, by halving along the line between two far ones.
    fn split(&mut self, mut members: Vec<u32>, groups: usize) {
        if groups == 1 {
            for &member in &members {
                self.group_of[member as usize] = self.groups.len();
            }
            return self.groups.push(members);
        }
        let apart = |a: u32, b: u32| squared_distance(self.centre(a), self.centre(b));
        // Distances are not negative, so their bits are in their order.
        let farthest = |from| {
            members.iter().copied().max_by_key(|&c| apart(from, c).to_bits()).unwrap_or(from)
        };
        let one = farthest(members[0]);
        let other = farthest(one);
        let mut sides: Vec<_> =
            members.iter().map(|&c| (apart(one, c) - apart(other, c), c)).collect();
        sides.sort_by(|a, b| a.0.total_cmp(&b.0));
        members = sides.into_iter().map(|(_, member)| member).collect();
        let rest = members.split_off(members.len() * (groups / 2) / groups);
        self.split(members, groups / 2);
        self.split(rest, groups - groups / 2);
    }

    fn pack(&mut self) {
        let centre = |c: usize| &self.numbers[c * self.width..][..self.width];
        let norm = |part: &[f32]| part.iter().map(|&x| f64::from(x) * f64::from(x)).sum::<f64>();
        self.sparse_norms =
            (0..self.group_of.len()).map(|c| norm(&centre(c)[self.dense_width..])).collect();
        let members = |group: &Vec<u32>| group.iter().map(|&c| centre(c as usize)).collect();
        self.screen =
            Screen::new(&self.groups.iter().map(members).collect::<Vec<_>>(), self.dense_width);
    }

    /// Moves the centres to `numbers`. Returns the sum of their squared drifts.
    pub(super) fn move_to(&mut self, numbers: Vec<f32>) -> f64 {
        let mut total = 0.0;
        self.group_drifts.fill(0.0);
        for (c, &group) in self.group_of.iter().enumerate() {
            let own = c * self.width..(c + 1) * self.width;
            let squared = squared_distance(&self.numbers[own.clone()], &numbers[own]);
            total += f64::from(squared);
            self.drifts[c] = squared.sqrt();
            self.group_drifts[group] = self.group_drifts[group].max(self.drifts[c]);
        }
        self.numbers = numbers;
        self.pack();
        total
    }

    /// Taken from differences, so it holds for a row and a centre that are close and far from zero.
    #[inline(always)]
    pub(super) fn squared_distance(&self, row: &Row, centre: u32) -> f32 {
        let numbers = self.centre(centre);
        let dense = squared_distance(row.dense, &numbers[..self.dense_width]);
        if self.width == self.dense_width && row.unseen.is_empty() {
            return dense;
        }
        let mut sparse = self.sparse_norms[centre as usize];
        for (column, x) in row.entries() {
            sparse += f64::from(x) * (f64::from(x) - 2.0 * f64::from(numbers[column]));
        }
        dense + sparse.max(0.0) as f32 + Row::from_dense(row.unseen).squared_norm()
    }
}

#[inline(always)]
fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum_pairs(a, b, |a, b| (a - b) * (a - b))
}
