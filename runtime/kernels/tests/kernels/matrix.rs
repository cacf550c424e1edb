use sheaf_kernels::block::{Affine, Block, Feature, Numbers};
use sheaf_kernels::layout::Shape;
use sheaf_kernels::matrix::{Matrix, MatrixBuilder};
use sheaf_kernels::predictor::{LinearModel, Predictor, class_of};
use sheaf_kernels::random::Random;
use sheaf_kernels::simd::Aligned;

use crate::table::{Table, dense, sparse};

#[test]
fn columns_become_scaled_rows() {
    let rows = 150;
    let widths: Vec<usize> = [vec![1; 37], vec![5], vec![1; 17]].concat();
    let cell = |feature: usize, at: usize| ((feature * 31 + at * 7) % 256) as u8;
    let column = |(f, width): (usize, &usize)| (0..rows * width).map(|at| cell(f, at)).collect();
    let bytes: Vec<Vec<u8>> = widths.iter().enumerate().map(column).collect();
    let floats: Vec<f32> = bytes[0].iter().map(|&x| x.into()).collect();
    let affine = Some(Affine { shift: &[3.0; 5], factor: &[0.5; 5] });
    for first in [Numbers::U8(&bytes[0]), Numbers::F32(&floats)] {
        let feature = |f: usize| {
            let numbers = if f == 0 { first } else { Numbers::U8(&bytes[f]) };
            Feature { affine, ..dense(numbers, widths[f]) }
        };
        let block = Block { rows, features: (0..widths.len()).map(feature).collect() };
        let mut builder = MatrixBuilder::new(0);
        builder.push(&block);
        builder.push(&block);
        let (layout, matrix) = builder.finish();
        for (i, row) in matrix.read(0..2 * rows, &mut Aligned::default()).iter().enumerate() {
            let value = |(f, j)| (f32::from(cell(f, i % rows * widths[f] + j)) - 3.0) * 0.5;
            assert_eq!(row.dense, layout.origins().into_iter().map(value).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_feature_near_1e9_keeps_its_variance() {
    let (_, matrix) = Table::new((0..3).map(|i| vec![1.7e9 + f64::from(i)]).collect(), 1).centred();
    assert_eq!(matrix.squared_norms(), [1.0, 0.0, 1.0]);
}

#[test]
fn sparse_features_get_columns_only_for_their_training_indices() {
    let mut builder = MatrixBuilder::new(0);
    let features = vec![
        sparse(&[1, 2, 3], &[0, 7, 4_000_000_000], &[9.0, 1.0, 2.0]),
        dense(Numbers::F64(&[5.0, 6.0]), 1),
        sparse(&[0, 0, 1], &[2], &[3.0]),
    ];
    builder.push(&Block { rows: 2, features });
    let (layout, _) = builder.finish();
    let shapes = [Shape::Sparse(vec![7, 4_000_000_000]), Shape::Dense(1), Shape::Sparse(vec![2])];
    assert_eq!(layout.shapes(), shapes);

    let features = vec![
        sparse(&[0, 2], &[3, 4_000_000_000], &[1.0, 2.0]),
        dense(Numbers::F64(&[5.0]), 1),
        sparse(&[0, 2], &[2, 8], &[3.0, 4.0]),
    ];
    let (matrix, mut buffer) =
        (Matrix::load(&layout, &Block { rows: 1, features }), Aligned::default());
    let row = matrix.read(0..1, &mut buffer)[0];
    assert_eq!(row.entries().collect::<Vec<_>>(), [(2, 2.0), (3, 3.0)]);
    assert_eq!((row.dense, row.unseen), (&[5.0][..], &[1.0, 4.0][..]));
}

#[test]
fn scores_are_right_and_the_same_bits_in_any_batch() {
    for (dense, sparse) in [(1, 0), (45, 0), (0, 30), (19, 30)] {
        let table = Table::random(1, 101, dense, sparse, 3);
        let (layout, _) = table.centred();
        let mut random = Random::new(2);
        let mut draw = |count| (0..count).map(|_| random.fraction() as f32 - 0.5).collect();
        let model = |_| LinearModel { weights: draw(3 * layout.width()), intercepts: draw(3) };
        let models: Vec<_> = (0..45).map(model).collect();
        let all = Predictor::new(layout.clone(), &models).scores(&table.block());
        for first in 0..models.len() {
            let rest = Predictor::new(layout.clone(), &models[first..]).scores(&table.block());
            assert_eq!(rest, all[first..]);
        }
        for (row, scores) in table.full.iter().zip(all[44].chunks(3)) {
            let centred = |(j, &place): (usize, &usize)| {
                let weight = f64::from(models[44].weights[2 * layout.width() + j]);
                (row[place] - layout.centre().get(j).unwrap_or(&0.0)) * weight
            };
            let dot: f64 = table.places(&layout).iter().enumerate().map(centred).sum();
            assert!((dot - f64::from(scores[2] - models[44].intercepts[2])).abs() < 1e-5);
        }
    }
}

#[test]
fn a_tie_goes_to_the_lowest_class() {
    assert_eq!([&[0.0][..], &[0.1], &[1.0, 2.0, 2.0]].map(class_of), [0, 1, 1]);
}
