//! Chooses a vocabulary among a dictionary's terms, and weighs the terms' counts.

use std::ops::RangeInclusive;

use super::SparseRows;

/// The place of a term that is not in the vocabulary.
pub const LEFT_OUT: u32 = u32::MAX;

/// The terms that are kept. They are numbered in the dictionary's order and without gaps, so terms
/// that no training row holds change no feature's index.
pub struct Vocabulary {
    /// For each of the dictionary's terms, up to the last that is kept: its feature's index.
    pub places: Vec<u32>,
    /// For each feature, its inverse document frequency.
    pub idf: Vec<f64>,
}

/// Keeps the `most` terms with the most `occurrences`. A tie goes to the earlier term.
pub struct Limit<'a> {
    pub most: usize,
    pub occurrences: &'a [f64],
}

impl Vocabulary {
    /// `holders[t]` of the `rows` hold term `t`. A term is kept if that is `allowed`, and not 0.
    pub fn choose(
        holders: &[f64],
        rows: f64,
        allowed: RangeInclusive<f64>,
        limit: Option<Limit>,
    ) -> Self {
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
        let mut places = vec![LEFT_OUT; kept.last().map_or(0, |&last| last as usize + 1)];
        (0..).zip(&kept).for_each(|(place, &term)| places[term as usize] = place);
        // Nearly all terms are rare, and share a few logarithms.
        let idf_of = |count: f64| ((rows + 1.0) / (count + 1.0)).ln() + 1.0;
        let rare: Vec<f64> = (0..len.min(64)).map(|count| idf_of(count as f64)).collect();
        let idf = kept.iter().map(|&term| holders[term as usize]);
        let idf = idf.map(|count| rare.get(count as usize).map_or_else(|| idf_of(count), |x| *x));
        Self { places, idf: idf.collect() }
    }
}

#[derive(Clone, Copy)]
pub enum Norm {
    L1,
    L2,
}

pub struct Weighting<'a> {
    pub places: &'a [u32],
    pub idf: Option<&'a [f64]>,
    /// A count `n` stands for `1 + ln(n)`.
    pub sublinear: bool,
    pub norm: Option<Norm>,
}

impl Weighting<'_> {
    /// Weighs sparse rows that count the dictionary's terms.
    pub fn apply(&self, bounds: &[i32], terms: &[u32], counts: &[f64]) -> SparseRows {
        let (first, end) = (bounds[0] as usize, bounds[bounds.len() - 1] as usize);
        let place = |&term: &u32| self.places.get(term as usize).map_or(LEFT_OUT, |place| *place);
        let mut indices: Vec<u32> = terms[first..end].iter().map(place).collect();
        let mut values = counts[first..end].to_vec();
        let (mut offsets, mut len) = (Vec::with_capacity(bounds.len()), 0);
        offsets.push(0);
        for row in bounds.windows(2) {
            for at in row[0] as usize - first..row[1] as usize - first {
                let index = indices[at];
                (indices[len], values[len]) = (index, values[at]);
                len += usize::from(index != LEFT_OUT);
            }
            offsets.push(len as i32);
        }
        indices.truncate(len);
        values.truncate(len);
        if self.sublinear {
            values.iter_mut().filter(|n| **n > 1.0).for_each(|n| *n = 1.0 + n.ln());
        }
        if let Some(idf) = self.idf {
            values.iter_mut().zip(&indices).for_each(|(x, &index)| *x *= idf[index as usize]);
        }
        if let Some(norm) = self.norm {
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
        SparseRows { offsets, indices, values }
    }
}
