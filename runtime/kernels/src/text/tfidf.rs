//! Chooses a vocabulary among a dictionary's terms, and weighs the terms' counts.

use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use crate::block::SparseRows;
use crate::vectorized;

/// Keeps the `most` terms with the most `occurrences`. A tie goes to the earlier term.
pub struct Limit<'a> {
    pub most: usize,
    pub occurrences: &'a [f64],
}

/// The terms that are kept, rising. `holders[t]` rows hold term `t`, and that must be `allowed`, and
/// not 0.
///
/// A feature's index is its term's place in this list, so terms that no training row holds change
/// no index.
pub fn choose(holders: &[f64], allowed: RangeInclusive<f64>, limit: Option<Limit>) -> Vec<u32> {
    let (least, most) = (allowed.start().max(1.0), *allowed.end());
    let (mut kept, mut len) = (vec![0; holders.len()], 0);
    for (term, &count) in holders.iter().enumerate() {
        kept[len] = term as u32;
        len += usize::from((least <= count) & (count <= most));
    }
    kept.truncate(len);
    if let Some(Limit { most, occurrences }) = limit.filter(|limit| limit.most < len) {
        kept.select_nth_unstable_by(most, |&a, &b| {
            occurrences[b as usize].total_cmp(&occurrences[a as usize]).then(a.cmp(&b))
        });
        kept.truncate(most);
        kept.sort_unstable();
    }
    kept.shrink_to_fit();
    kept
}

#[derive(Clone, Copy)]
pub enum Norm {
    L1,
    L2,
}

#[derive(Clone, Copy)]
pub struct Weighting {
    pub use_idf: bool,
    /// A count `n` stands for `1 + ln(n)`.
    pub sublinear: bool,
    pub norm: Option<Norm>,
}

/// The kept terms, in about a byte each: every token looks here, so it has to stay in the cache.
pub struct Vocabulary {
    /// For each 32 terms: a bit for each that is kept, and how many earlier terms are. The last
    /// has none.
    groups: Vec<(u32, u32)>,
    /// For each feature: how many rows hold it, or 0 if that is more than fits.
    holders: Vec<u8>,
    idf_by_holders: [f64; 256],
    /// Only set for the features that many rows hold.
    idf_by_feature: Vec<f64>,
}

impl Vocabulary {
    /// Of the `rows`, `holders[i]` hold the term `kept[i]`.
    pub fn new(kept: &[u32], holders: &[f64], rows: f64) -> Self {
        let mut groups = vec![(0, 0); kept.last().map_or(0, |last| *last as usize / 32) + 2];
        for (index, &term) in kept.iter().enumerate().rev() {
            let (bits, before) = &mut groups[term as usize / 32];
            (*bits, *before) = (*bits | 1 << (term % 32), index as u32);
        }
        let idf = |count: f64| ((rows + 1.0) / (count + 1.0)).ln() + 1.0;
        let idf_by_feature = holders.iter().map(|&n| if n < 256.0 { 0.0 } else { idf(n) });
        Self {
            groups,
            holders: holders.iter().map(|&n| if n < 256.0 { n as u8 } else { 0 }).collect(),
            idf_by_holders: std::array::from_fn(|count| idf(count as f64)),
            idf_by_feature: idf_by_feature.collect(),
        }
    }

    /// Weighs sparse rows that count the dictionary's terms.
    pub fn weigh(
        &self,
        how: Weighting,
        bounds: &[i32],
        terms: &[u32],
        counts: &[f64],
    ) -> SparseRows {
        let mut rows = vectorized!(self.known(bounds, terms, counts));
        let SparseRows { offsets, indices, values } = &mut rows;
        if how.sublinear {
            values.iter_mut().filter(|n| **n > 1.0).for_each(|n| *n = 1.0 + n.ln());
        }
        if how.use_idf {
            for (x, &index) in values.iter_mut().zip(&*indices) {
                let (holders, own) =
                    (self.holders[index as usize], &self.idf_by_feature[index as usize]);
                *x *=
                    select_unpredictable(holders == 0, own, &self.idf_by_holders[holders as usize]);
            }
        }
        if let Some(norm) = how.norm {
            for row in offsets.windows(2) {
                let row = &mut values[row[0] as usize..row[1] as usize];
                let length = match norm {
                    Norm::L1 => row.iter().sum(),
                    Norm::L2 => row.iter().map(|x| x * x).sum::<f64>().sqrt(),
                };
                let factor = length.recip();
                row.iter_mut().for_each(|x| *x *= factor);
            }
        }
        rows
    }

    /// The counts of the kept terms, by their features' indices.
    #[inline(always)]
    fn known(&self, bounds: &[i32], terms: &[u32], counts: &[f64]) -> SparseRows {
        let room = (bounds[bounds.len() - 1] - bounds[0]) as usize;
        let (mut indices, mut values) = (vec![0; room], vec![0.0; room]);
        let (mut offsets, mut len) = (Vec::with_capacity(bounds.len()), 0);
        offsets.push(0);
        for row in bounds.windows(2) {
            let row = row[0] as usize..row[1] as usize;
            for (&term, &count) in terms[row.clone()].iter().zip(&counts[row]) {
                let (bits, before) = self.groups[(term as usize / 32).min(self.groups.len() - 1)];
                let index = before + (bits & ((1 << (term % 32)) - 1)).count_ones();
                (indices[len], values[len]) = (index, count);
                len += (bits >> (term % 32) & 1) as usize;
            }
            offsets.push(len as i32);
        }
        indices.truncate(len);
        values.truncate(len);
        SparseRows { offsets, indices, values }
    }
}
