use sheaf_kernels::block::{Affine, Block, Feature, Numbers, Values};
use sheaf_kernels::gram::Gram;
use sheaf_kernels::random::Random;

use crate::table::{Table, dense};

fn fractions(seed: u64, count: usize) -> Vec<f64> {
    let mut random = Random::new(seed);
    (0..count).map(|_| random.fraction()).collect()
}

/// Checks the means and products against two plain passes over `rows`.
fn check(gram: &Gram, rows: &[Vec<f64>], weights: &[f64]) {
    let sum = |term: &dyn Fn(&[f64]) -> f64| -> f64 {
        rows.iter().zip(weights).map(|(row, weight)| weight * term(row)).sum()
    };
    let means: Vec<_> = (0..rows[0].len()).map(|j| sum(&|row| row[j]) / sum(&|_| 1.0)).collect();
    assert_eq!((gram.rows, gram.width()), (rows.len(), means.len()));
    for i in 0..means.len() {
        assert!((gram.mean(i) - means[i]).abs() < 1e-10);
        for j in 0..=i {
            let product = sum(&|row| (row[i] - means[i]) * (row[j] - means[j]));
            assert!(
                (gram.product(i, j) - product).abs() < 1e-10 * (1.0 + product.abs()),
                "{i} {j}"
            );
        }
    }
}

#[test]
fn merged_blocks_of_different_widths_give_the_whole() {
    let mut rows = Table::random(1, 900, 7, 9, 3).full;
    // The sparse feature is nearly full in one block, and thin in another.
    rows[300..600].iter_mut().for_each(|row| row[7..14].iter_mut().for_each(|x| *x += 1.0));
    rows[..300].iter_mut().step_by(2).for_each(|row| row[7..].fill(0.0));
    rows[..300].iter_mut().for_each(|row| row[12..].fill(0.0));
    rows[600..].iter_mut().for_each(|row| row[7..].fill(0.0));
    let mut weights = fractions(2, 900);
    weights[..10].fill(0.0);
    let parts = [0..10, 10..300, 300..600, 600..900].map(|part| {
        Gram::of(&Table::new(rows[part.clone()].to_vec(), 7).block(), None, Some(&weights[part]))
    });
    let [mut gram, rest @ ..] = parts;
    rest.iter().for_each(|part| gram.merge(part));
    check(&gram, &rows, &weights);
}

#[test]
fn bytes_beside_floats() {
    let bytes: Vec<_> = fractions(3, 2500 * 11).iter().map(|x| (x * 256.0) as u8).collect();
    let target = fractions(4, 2500);
    let block = Block { rows: 2500, features: vec![dense(Numbers::U8(&bytes), 11)] };
    let row = |(bytes, &y): (&[u8], _)| bytes.iter().map(|&x| x.into()).chain([y]).collect();
    let rows: Vec<Vec<f64>> = bytes.chunks(11).zip(&target).map(row).collect();
    check(&Gram::of(&block, Some(&target), None), &rows, &[1.0; 2500]);
}

#[test]
fn a_feature_near_a_billion_keeps_its_variance() {
    let of = |values: &[f64]| {
        let features = vec![dense(Numbers::F64(values), 1)];
        Gram::of(&Block { rows: values.len(), features }, None, None)
    };
    let values: Vec<_> = (0..3000).map(|i| 1.7e9 + f64::from(i / 1000)).collect();
    let mut gram = of(&values[..1234]);
    gram.merge(&of(&values[1234..]));
    assert!((gram.product(0, 0) - 2000.0).abs() < 1e-9);
    assert_eq!(of(&[0.1; 777]).product(0, 0), 0.0);
}

#[test]
fn a_slice_has_the_bytes_of_its_features_alone() {
    let rows = 700;
    let tables = [Table::random(5, rows, 6, 8, 2), Table::random(6, rows, 1, 5, 2)];
    let bytes: Vec<_> = fractions(7, rows * 5).iter().map(|x| (x * 256.0) as u8).collect();
    let (offsets, values): (Vec<_>, _) = ((0..=rows as i32).collect(), fractions(8, rows));
    let indices =
        [7, 50_000].map(|width| (0..rows as u32).map(|i| i * 31 % width).collect::<Vec<_>>());
    let mut features: Vec<_> = tables.iter().flat_map(|table| table.block().features).collect();
    features.extend([dense(Numbers::U8(&bytes), 5), dense(Numbers::U8(&bytes[..rows]), 1)]);
    for indices in &indices {
        let values = Values::Sparse { offsets: &offsets, indices, values: &values };
        features.push(Feature { values, affine: None });
    }
    for weights in [None, Some(&fractions(9, rows)[..])] {
        let of = |picked: &[usize]| {
            let block = Block { rows, features: picked.iter().map(|&f| features[f]).collect() };
            let mut gram = Gram::of(&block, None, weights);
            gram.merge(&gram.clone());
            gram
        };
        let all = of(&[0, 1, 2, 3, 4, 5, 6, 7]);
        assert!(!all.is_held() && !all.slice(&[0, 7]).is_held());
        for picked in [&[0][..], &[5, 4], &[6, 2], &[3, 6, 5, 1, 0], &[6, 5, 4, 3, 2, 1, 0]] {
            assert!(of(picked).is_held());
            assert_eq!(all.slice(picked), of(picked), "{picked:?}");
        }
    }
}

#[test]
fn rescaling_equals_scaling_the_rows() {
    let table = Table::random(10, 300, 2, 3, 2);
    let mut gram = Gram::of(&table.block(), None, None);
    let affine = |shift, factor| Some(Affine { shift, factor });
    gram.rescale(&[affine(&[1.0, -2.0], &[3.0, 0.5]), affine(&[], &[2.0, 4.0])]);
    let scale =
        |x: &Vec<f64>| vec![(x[0] - 1.0) * 3.0, (x[1] + 2.0) * 0.5, x[2] * 2.0, x[3] * 4.0, x[4]];
    check(&gram, &table.full.iter().map(scale).collect::<Vec<_>>(), &[1.0; 300]);
}
