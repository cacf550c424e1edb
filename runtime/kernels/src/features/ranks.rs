//! Exact order statistics: medians, quantiles, the mode and the edges of bins.

use std::borrow::Cow;

use crate::block::{Number, Numbers};
use crate::random::Random;
use crate::simd::{set_bits, sortable};
use crate::{vectorized, with_numbers};

/// How many values are drawn to guess where a rank lies.
const SAMPLE: usize = 2048;
/// Past this many ranks, one sort is quicker than a pass for each.
const MOST_PASSES: usize = 16;

/// Some finite numbers, with the missing ones left out.
pub struct Ranked<'a> {
    pieces: &'a [Numbers<'a>],
    /// Zeros that the pieces do not list.
    zeros: usize,
    len: usize,
    /// All that the pieces hold, or else a sample of it.
    sorted: Vec<f64>,
    is_sample: bool,
}

impl<'a> Ranked<'a> {
    /// `lookups` is about how many ranks will be asked for, and only changes the speed.
    pub fn new(pieces: &'a [Numbers<'a>], zeros: usize, lookups: usize) -> Self {
        let (mut listed, mut total) = (0, 0);
        for piece in pieces {
            with_numbers!(*piece, values => {
                (listed, total) = (listed + count_present(values), total + values.len());
            });
        }
        let is_sample =
            zeros == 0 && lookups <= MOST_PASSES && listed > 4 * SAMPLE && listed > total / 4;
        let sorted = sorted(pieces, if is_sample { total / SAMPLE } else { 1 });
        Self { pieces, zeros, len: listed + zeros, sorted, is_sample }
    }

    /// The value that a share `level` of the way through the ranks is interpolated to; NaN if there
    /// are no values.
    pub fn quantile(&self, level: f64) -> f64 {
        let rank = self.len.saturating_sub(1) as f64 * level;
        between(self.neighbours(rank as usize), rank.fract())
    }

    /// The least of the most frequent values; NaN if there are none.
    pub fn mode(&self) -> f64 {
        let all = match self.is_sample {
            true => Cow::Owned(sorted(self.pieces, 1)),
            false => Cow::Borrowed(&self.sorted),
        };
        let runs = all.chunk_by(|a, b| a == b);
        let counts =
            runs.map(|run| (run.len() + if run[0] == 0.0 { self.zeros } else { 0 }, run[0]));
        let counts = counts.chain((self.zeros > 0).then_some((self.zeros, 0.0)));
        counts
            .min_by(|a, b| b.0.cmp(&a.0).then(a.1.total_cmp(&b.1)))
            .map_or(f64::NAN, |best| best.1)
    }

    /// The inner edges of `bins` bins of equal width. A constant has none.
    pub fn uniform_edges(&self, bins: usize) -> Vec<f64> {
        let (min, max) = (self.quantile(0.0), self.quantile(1.0));
        let step = (max - min) / bins as f64;
        (1..bins).filter(|_| min < max).map(|edge| edge as f64 * step + min).collect()
    }

    /// The inner edges of `bins` bins with equal counts, less the bins no wider than 1e-8.
    pub fn quantile_edges(&self, bins: usize) -> Vec<f64> {
        // Whether a rank is whole decides between two values, so it is rounded just as NumPy's is.
        let edge = |edge: usize| {
            let rank = self.len as f64 * (edge as f64 * (100.0 / bins as f64) / 100.0) - 1.0;
            match rank {
                _ if edge == bins => self.quantile(1.0),
                ..0.0 => self.quantile(0.0),
                _ if rank.fract() == 0.0 => between(self.neighbours(rank as usize), 0.5),
                _ => self.neighbours(rank as usize).1,
            }
        };
        let edges: Vec<f64> = (0..=bins).map(edge).collect();
        let wide = edges.windows(2).filter(|bin| bin[1] - bin[0] > 1e-8);
        let mut upper: Vec<f64> = wide.map(|bin| bin[1]).collect();
        upper.pop();
        upper
    }

    /// The values at `rank` and at the rank after it, if there is one.
    fn neighbours(&self, rank: usize) -> (f64, f64) {
        let Some(last) = self.len.checked_sub(1) else { return (f64::NAN, f64::NAN) };
        let ranks = [rank.min(last), (rank + 1).min(last)];
        if self.is_sample {
            // Three and a half standard deviations of a rank in the sample, at first.
            let mut margin = 7 * SAMPLE.isqrt() / 4;
            loop {
                match self.search(ranks, margin) {
                    Some(found) => return found.into(),
                    None => margin *= 4,
                }
            }
        }
        let negatives = self.sorted.partition_point(|x| *x < 0.0);
        let at = |rank: usize| match rank {
            _ if rank < negatives => self.sorted[rank],
            _ if rank < negatives + self.zeros => 0.0,
            _ => self.sorted[rank - self.zeros],
        };
        ranks.map(at).into()
    }

    /// Looks only among the values that the sample puts within `margin` of the ranks.
    fn search(&self, ranks: [usize; 2], margin: usize) -> Option<[f64; 2]> {
        let guess = (ranks[0] as f64 / self.len as f64 * self.sorted.len() as f64) as usize;
        let low = guess.checked_sub(margin).map_or(f64::NEG_INFINITY, |at| self.sorted[at]);
        let high = self.sorted.get(guess + margin).copied().unwrap_or(f64::INFINITY);
        let mut band = Band { low, high, counts: [0; 3], inside: Vec::new() };
        for piece in self.pieces {
            with_numbers!(*piece, values => band.add(values));
        }
        let [below, up_to_low, up_to_high] = band.counts;
        let mut at = |rank: usize| match rank {
            _ if rank < below || rank >= up_to_high => None,
            _ if rank < up_to_low => Some(low),
            _ if rank >= up_to_low + band.inside.len() => Some(high),
            _ => Some(*band.inside.select_nth_unstable_by(rank - up_to_low, f64::total_cmp).1),
        };
        Some([at(ranks[0])?, at(ranks[1])?])
    }
}

/// The values strictly between two bounds. Those on a bound are only counted, so ties cost nothing.
struct Band {
    low: f64,
    high: f64,
    /// How many are below `low`, at most `low`, and at most `high`.
    counts: [usize; 3],
    inside: Vec<f64>,
}

impl Band {
    fn add<T: Number>(&mut self, values: &[T]) {
        let (low, high) = (self.low, self.high);
        vectorized!({
            let [mut below, mut up_to_low, mut up_to_high] = self.counts;
            for x in values.iter().map(|x| x.widen()) {
                below += usize::from(x < low);
                up_to_low += usize::from(x <= low);
                up_to_high += usize::from(x <= high);
            }
            self.counts = [below, up_to_low, up_to_high];
            for line in values.chunks(64).filter(|_| low < high) {
                let mut inside = 0u64;
                for (j, x) in line.iter().enumerate() {
                    inside |= u64::from((low < x.widen()) & (x.widen() < high)) << j;
                }
                for at in set_bits(inside) {
                    self.inside.push(line[at].widen());
                }
            }
        });
    }
}

fn count_present<T: Number>(values: &[T]) -> usize {
    vectorized!({
        let mut present = 0;
        for x in values {
            present += usize::from(!x.widen().is_nan());
        }
        present
    })
}

/// One value from every `stride`, sorted. It is drawn at random, so that no period misleads it.
fn sorted(pieces: &[Numbers], stride: usize) -> Vec<f64> {
    // As integers they sort twice as fast.
    let (mut drawn, mut random) = (Vec::new(), Random::new(0));
    for piece in pieces {
        with_numbers!(*piece, values => {
            let mut place = |len| if len > 1 { random.below(len) } else { 0 };
            let picks = values.chunks(stride).map(|run| run[place(run.len())].widen());
            drawn.extend(picks.filter(|x| !x.is_nan()).map(|x| sortable(x.to_bits() as i64)));
        });
    }
    drawn.sort_unstable();
    drawn.into_iter().map(|key| f64::from_bits(sortable(key) as u64)).collect()
}

fn between((low, high): (f64, f64), share: f64) -> f64 {
    match share {
        ..0.5 => low + (high - low) * share,
        _ => high - (high - low) * (1.0 - share),
    }
}
