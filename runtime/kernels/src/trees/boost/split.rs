//! Finds a leaf's best split from its histogram.

use super::histogram::Layout;
use super::loss::{Pair, Units, gradient, hessian};

// LightGBM's defaults for `min_sum_hessian_in_leaf`, `max_cat_to_onehot`, `max_cat_threshold`,
// `min_data_per_group`, `cat_smooth` and `cat_l2`.
const LEAST_HESSIAN: f64 = 1e-3;
const MOST_CODES_ONE_BY_ONE: usize = 4;
const MOST_CATEGORIES_LEFT: usize = 32;
const LEAST_ROWS_PER_GROUP: f64 = 100.0;
const CATEGORY_SMOOTHING: f64 = 10.0;
const CATEGORY_LAMBDA: f64 = 10.0;

/// The codes that go left.
pub enum Side {
    UpTo { code: u16, nulls: bool },
    Among(Vec<u16>),
}

pub struct Split {
    pub slot: usize,
    pub side: Side,
    pub left: Pair,
    /// In the units of the rounded gradients.
    pub gain: f64,
    /// The penalty on the children's values.
    pub lambda: f64,
}

/// The search in one leaf. Like LightGBM's, it judges a child's number of rows by its share of
/// the hessian, which spares the histogram a count.
pub struct Search {
    total: Pair,
    units: Units,
    lambda: f64,
    hessian_per_row: f64,
    least_hessian: u32,
    /// What a split's merit must pass.
    bar: f64,
    best: Option<Split>,
}

impl Search {
    pub fn new(total: Pair, rows: usize, units: Units, lambda: f64, least_rows: usize) -> Self {
        let hessian_per_row = f64::from(hessian(total)) / rows as f64;
        let least =
            ((least_rows as f64 - 0.5) * hessian_per_row).max(LEAST_HESSIAN / units.hessian);
        let least_hessian = (least.ceil() as u32).max(1);
        Self { total, units, lambda, hessian_per_row, least_hessian, bar: 0.0, best: None }
    }

    /// Drops from `slots` those that cannot be split here, and so not further down either.
    pub fn best(
        mut self,
        layout: &Layout,
        cells: &mut [Pair],
        slots: &mut Vec<u32>,
    ) -> Option<Split> {
        let own = gradient(self.total).powi(2) / self.curvature(self.total, self.lambda);
        self.bar = own * (1.0 + 1e-12);
        slots.retain(|&at| {
            let slot = &layout.slots[at as usize];
            let cells = &mut cells[slot.cells.clone()];
            if let Some(code) = slot.implied {
                cells[code] = 0;
                cells[code] = self.total - cells.iter().sum::<Pair>();
                if hessian(self.total - cells[code]) < self.least_hessian {
                    return false;
                }
            }
            match slot.column.categorical {
                false => return self.try_thresholds(at as usize, cells),
                true if cells.len() <= MOST_CODES_ONE_BY_ONE => self.try_each(at as usize, cells),
                true => self.try_groups(at as usize, cells),
            }
            true
        });
        self.best.map(|split| Split { gain: self.bar - own, ..split })
    }

    #[inline(always)]
    fn curvature(&self, sum: Pair, lambda: f64) -> f64 {
        f64::from(hessian(sum)) + lambda / self.units.hessian
    }

    fn allows(&self, left: Pair) -> bool {
        hessian(left).min(hessian(self.total - left)) >= self.least_hessian
    }

    /// Keeps the split if it is the best so far.
    fn offer(&mut self, slot: usize, left: Pair, lambda: f64, side: impl FnOnce() -> Side) {
        let merit = |sum| gradient(sum).powi(2) / self.curvature(sum, lambda);
        let merit = merit(left) + merit(self.total - left);
        if merit > self.bar && self.allows(left) {
            self.bar = merit;
            self.best = Some(Split { slot, side: side(), left, gain: 0.0, lambda });
        }
    }

    /// Says whether any threshold leaves enough on both sides.
    fn try_thresholds(&mut self, slot: usize, cells: &[Pair]) -> bool {
        let Some((&nulls, cells)) = cells.split_last() else { return false };
        let mut possible = false;
        for start in [0, nulls].into_iter().take(if nulls == 0 { 1 } else { 2 }) {
            let Some((code, left)) = self.best_threshold(cells, start, &mut possible) else {
                continue;
            };
            // Nulls that this leaf has not seen will follow the heavier side.
            let heavier = hessian(left) > hessian(self.total - left);
            let nulls = if nulls == 0 { heavier } else { start != 0 };
            self.offer(slot, left, self.lambda, || Side::UpTo { code: code as u16, nulls });
        }
        possible
    }

    #[inline(always)]
    fn best_threshold(
        &self,
        cells: &[Pair],
        mut left: Pair,
        possible: &mut bool,
    ) -> Option<(usize, Pair)> {
        let lambda = self.lambda / self.units.hessian;
        let most = hessian(self.total).saturating_sub(self.least_hessian);
        let (whole_g, whole_h) = (gradient(self.total), f64::from(hessian(self.total)) + lambda);
        let (mut bar, mut best) = (self.bar, None);
        for (code, cell) in cells.iter().enumerate() {
            left += cell;
            if hessian(left) < self.least_hessian {
                continue;
            }
            if hessian(left) > most {
                break;
            }
            *possible = true;
            let (g, h) = (gradient(left), f64::from(hessian(left)));
            let (other_g, other_h, h) = (whole_g - g, whole_h - h, h + lambda);
            let (above, below) = (g * g * other_h + other_g * other_g * h, h * other_h);
            if above > bar * below {
                std::hint::cold_path();
                (bar, best) = (above / below, Some((code, left)));
            }
        }
        best
    }

    /// Each category against the rest.
    fn try_each(&mut self, slot: usize, cells: &[Pair]) {
        for (code, &cell) in (0..).zip(&cells[..cells.len() - 1]) {
            self.offer(slot, cell, self.lambda, || Side::Among(vec![code]));
        }
    }

    /// Orders the categories by their smoothed mean gradient, and tries a run from either end.
    fn try_groups(&mut self, slot: usize, cells: &[Pair]) {
        let per_row = self.hessian_per_row;
        let holds = |sum: Pair, rows: f64| f64::from(hessian(sum)) >= (rows - 0.5) * per_row;
        let mut order = Vec::with_capacity(cells.len());
        for (code, &cell) in (0..).zip(&cells[..cells.len() - 1]) {
            if holds(cell, CATEGORY_SMOOTHING) {
                let mean = (gradient(cell) / self.curvature(cell, CATEGORY_SMOOTHING)) as f32;
                // Integers that sort as the floats do, with the code to settle ties.
                let bits = mean.to_bits() as i32;
                order.push(i64::from(bits ^ ((bits >> 31) & i32::MAX)) << 16 | code);
            }
        }
        order.sort_unstable();
        let longest = order.len().div_ceil(2).min(MOST_CATEGORIES_LEFT);
        for _ in 0..2 {
            let (mut left, mut tried) = (0, 0);
            for (at, &key) in order[..longest].iter().enumerate() {
                left += cells[usize::from(key as u16)];
                if !holds(self.total - left, LEAST_ROWS_PER_GROUP) {
                    break;
                }
                if holds(left - tried, LEAST_ROWS_PER_GROUP) && self.allows(left) {
                    tried = left;
                    let side = || Side::Among(order[..=at].iter().map(|&key| key as u16).collect());
                    self.offer(slot, left, self.lambda + CATEGORY_LAMBDA, side);
                }
            }
            order.reverse();
        }
    }
}
