//! The kernels that prepare features, against plain loops and sorting.

use sheaf_kernels::block::{Numbers, Values};
use sheaf_kernels::features::categories::{deal, frequent, merge_tallies, tally};
use sheaf_kernels::features::polynomial::Polynomial;
use sheaf_kernels::features::ranks::Ranked;
use sheaf_kernels::features::summary::{Extent, Moments, Sparse, Summary};
use sheaf_kernels::random::Random;

fn assert_describes(moments: Moments, extent: Extent, values: impl Iterator<Item = f64>) {
    let values: Vec<f64> = values.filter(|x| !x.is_nan()).collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|x| (x - mean).powi(2)).sum();
    assert_eq!(moments.count, values.len() as f64);
    assert!((moments.mean - mean).abs() < 1e-10 && (moments.squares / squares - 1.0).abs() < 1e-10);
    assert_eq!(extent.min, values.iter().copied().fold(f64::INFINITY, f64::min));
    assert_eq!(extent.max, values.iter().copied().fold(f64::NEG_INFINITY, f64::max));
}

fn merged<S: Summary>(blocks: &[Numbers], width: usize, place: usize) -> S {
    blocks.iter().map(|block| S::of_rows(*block, width)[place]).fold(S::EMPTY, S::merge)
}

#[test]
fn merged_summaries_describe_all_rows() {
    let mut random = Random::new(1);
    for width in [1, 3, 40] {
        let bytes: Vec<u8> = (0..500 * width).map(|_| random.below(200) as u8 + 9).collect();
        let floats: Vec<f64> = bytes
            .iter()
            .map(|&x| if x % 7 == 0 { f64::NAN } else { f64::from(x) / -3.0 })
            .collect();
        let byte_blocks: Vec<_> =
            bytes.chunks(333 * width).chain([&[][..]]).map(Numbers::U8).collect();
        let float_blocks: Vec<_> = floats.chunks(77 * width).map(Numbers::F64).collect();
        let widened = bytes.iter().map(|&x| f64::from(x)).collect();
        for (blocks, all) in [(&byte_blocks, &widened), (&float_blocks, &floats)] {
            for place in 0..width {
                let column = all.iter().copied().skip(place).step_by(width);
                assert_describes(
                    merged(blocks, width, place),
                    merged(blocks, width, place),
                    column,
                );
            }
        }
    }
}

#[test]
fn a_large_offset_keeps_its_variance_and_a_constant_has_none() {
    let deviation = |values: Vec<f64>| {
        let blocks: Vec<_> = values.chunks(1000).map(Numbers::F64).collect();
        merged::<Moments>(&blocks, 1, 0).deviation()
    };
    let offset = deviation((0..30_000).map(|row| 1.7e9 + f64::from(row % 3)).collect());
    assert!((offset.unwrap() - (2.0f64 / 3.0).sqrt()).abs() < 1e-8);
    assert_eq!(deviation(vec![0.1; 30_000]), None);
    assert_eq!(deviation(vec![f64::NAN; 10]), None);
}

#[test]
fn a_sparse_summary_counts_the_rows_that_lack_an_index() {
    fn summary<S: Summary>() -> Vec<(u32, S)> {
        let first = Sparse::of_entries(3, &[999_999, 999_999], &[2.0, f64::NAN]);
        Sparse::merge(&[first, Sparse::of_entries(2, &[999_999], &[7.0])]).with_zeros().collect()
    }
    let (moments, extents) = (summary::<Moments>(), summary::<Extent>());
    assert_eq!((moments.len(), moments[0].0), (1, 999_999));
    assert_describes(moments[0].1, extents[0].1, [2.0, 7.0, 0.0, 0.0].into_iter());
}

#[test]
fn quantiles_equal_those_of_the_sorted_values() {
    let mut random = Random::new(2);
    let shapes: [fn(usize, f64) -> f64; 5] = [
        |_, draw| draw - 0.5,
        |row, _| row as f64,
        |row, _| (row % 3) as f64,
        |_, draw| if draw < 0.9 { 0.0 } else { draw },
        |row, draw| if row % 2 == 0 { f64::NAN } else { (draw * 50.0).floor() - 9.0 },
    ];
    for shape in shapes {
        for (rows, zeros) in [(2, 0), (101, 0), (101, 60), (40_000, 0), (40_001, 0)] {
            let values: Vec<f64> = (0..rows).map(|row| shape(row, random.fraction())).collect();
            let pieces: Vec<_> = values.chunks(7001).map(Numbers::F64).collect();
            let ranked = Ranked::new(&pieces, zeros, 1);
            let mut sorted: Vec<f64> = values.iter().copied().filter(|x| !x.is_nan()).collect();
            sorted.resize(sorted.len() + zeros, 0.0);
            sorted.sort_by(f64::total_cmp);
            for level in [0.0, 0.25, 0.5, 0.9, 1.0] {
                let rank = level * (sorted.len() - 1) as f64;
                let (low, high) = (sorted[rank as usize], sorted[rank.ceil() as usize]);
                let expected = low + (high - low) * rank.fract();
                assert!((ranked.quantile(level) - expected).abs() < 1e-11, "{rows} rows, {level}");
            }
            let mode = sorted.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len()).unwrap();
            assert_eq!(ranked.mode(), mode[0]);
        }
    }
    assert!(Ranked::new(&[Numbers::F64(&[f64::NAN])], 0, 1).quantile(0.5).is_nan());
}

#[test]
fn categories_are_counted_grouped_and_dealt() {
    let (near, far) = (tally(&[2, 0, 2]), tally(&[70_000, 2, 70_000]));
    let merged = merge_tallies(&[(&near.0, &near.1), (&far.0, &far.1)]);
    assert_eq!(merged, (vec![0, 2, 70_000], vec![1, 3, 2]));
    assert_eq!(frequent(&[5, 1, 5, 9], 2.0, None), [true, false, true, true]);
    assert_eq!(frequent(&[5, 1, 5, 9], 0.0, Some(3)), [false, false, true, true]);
    let strata: Vec<u32> = (0..100).map(|row| u32::from(row % 10 == 0)).collect();
    let dealt = deal(&strata, 5, Random::new(3));
    for fold in 0..5 {
        let held: Vec<u32> =
            (0..100).filter(|&row| dealt[row] == fold).map(|row| strata[row]).collect();
        assert_eq!((held.len(), held.iter().sum()), (20, 2));
    }
}

#[test]
fn sparse_and_dense_polynomials_hold_the_same_products() {
    let row = [2.0, 0.0, 3.0, 0.0, 5.0];
    let dense = [(Values::Dense { numbers: Numbers::F64(&row), width: 5 }, 5)];
    let mixed = [
        (Values::Dense { numbers: Numbers::U8(&[2]), width: 1 }, 1),
        (Values::Sparse { offsets: &[0, 3], indices: &[1, 3, 9], values: &[3.0, 5.0, 7.0] }, 4),
    ];
    for case in 0..24 {
        let (interaction_only, include_bias) = (case & 1 > 0, case & 2 > 0);
        let polynomial = Polynomial { degree: 1 + case / 4, interaction_only, include_bias };
        let factors = polynomial.factors(5);
        assert_eq!(factors.len() as f64, polynomial.terms(5));
        assert!(factors.is_sorted_by(|a, b| (a.len(), a) < (b.len(), b)));
        let products: Vec<f64> =
            factors.iter().map(|f| f.iter().map(|&j| row[j]).product()).collect();
        assert_eq!(polynomial.dense(&dense, 1), products);
        let sparse = polynomial.sparse(&mixed, 1);
        assert_eq!(sparse.values.len() as f64, polynomial.entries(&mixed, 1));
        let nonzero = (0..).zip(products).filter(|term| term.1 != 0.0).unzip();
        assert_eq!((sparse.indices, sparse.values), nonzero);
    }
}
