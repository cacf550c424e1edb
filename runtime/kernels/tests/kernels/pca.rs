use sheaf_kernels::design::{Design, Linear};
use sheaf_kernels::gram::Gram;
use sheaf_kernels::pca::{self, Wanted};

use crate::table::Table;

/// Checks the components against a singular value decomposition of the centred rows.
fn check(table: &Table, components: &Linear) {
    let (rows, width) = (table.full.len(), components.widths.iter().sum());
    let mean = |j: usize| table.full.iter().map(|row| row[j]).sum::<f64>() / rows as f64;
    let means: Vec<_> = (0..width).map(mean).collect();
    let centred = faer::Mat::from_fn(rows, width, |i, j| table.full[i][j] - means[j]);
    let lanes: Vec<_> = components.lanes().collect();
    let vectors = faer::Mat::from_fn(width, lanes.len(), |j, k| lanes[k][j]);
    let identity = faer::Mat::<f64>::identity(lanes.len(), lanes.len());
    assert!((vectors.transpose() * &vectors - identity).norm_max() < 1e-8);
    let images = centred.transpose() * (&centred * &vectors);
    for (k, (lane, value)) in lanes.iter().zip(centred.singular_values().unwrap()).enumerate() {
        assert!((images.col(k) - vectors.col(k) * (value * value)).norm_max() < 1e-7, "{k}");
        assert!(vectors.col(k).max().unwrap() >= vectors.col(k).norm_max() - 1e-9);
        let at_mean: f64 = lane.iter().zip(&means).map(|(weight, mean)| weight * mean).sum();
        assert!((at_mean + lane[width]).abs() < 1e-9);
    }
}

fn check_both_routes(table: &Table, count: usize) {
    let blocks = [table.block()];
    let (gram, design) = (Gram::of(&blocks[0], None, None), Design::new(&blocks, None).unwrap());
    let routes: [&dyn Fn(&[Wanted]) -> _; 2] =
        [&|wanted| pca::from_gram(&gram, wanted), &|wanted| {
            pca::from_rows(&design, wanted, usize::MAX)
        }];
    for route in routes {
        let too_many = Wanted::Count(table.full.len().min(gram.width()) + 1);
        let few = [Wanted::Count(3), Wanted::Share(0.4)];
        let found = route(&[few[0], few[1], Wanted::Count(count), too_many]).unwrap();
        check(table, found[2].as_ref().unwrap());
        assert!(found[3].is_err());
        for (at, wanted) in few.into_iter().enumerate() {
            assert_eq!(route(&[wanted]).unwrap()[0], found[at]);
        }
    }
}

#[test]
fn components_of_tall_and_wide_rows() {
    check_both_routes(&Table::random(1, 300, 10, 7, 4), 17);
    check_both_routes(&Table::random(2, 400, 20, 200, 5), 25);
    check_both_routes(&Table::random(3, 21, 1300, 0, 3), 21);
}

#[test]
fn an_eigenvalue_with_many_copies_is_found_as_often() {
    // Eleven categories are equally common, and more so than the others.
    let category = |row: usize| if row < 330 { row % 11 } else { 11 + (row * row) % 97 };
    let row = |row| (0..108).map(|j| f64::from(category(row) == j)).collect();
    check_both_routes(&Table::new((0..500).map(row).collect(), 0), 30);
}
