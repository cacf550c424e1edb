//! A model of trees as a state, and back.

use arrow::array::ArrayRef;
use hashbrown::HashMap;
use itertools::Itertools;
use sheaf_kernels::trees::{Cut, Link, Model};

use crate::fail;
use crate::operator::{Record, Result, State, array_of};

const LINKS: [Link; 4] = [Link::Mean, Link::Sum, Link::Logistic, Link::Softmax];

/// Defines the functions that name each of a model's arrays.
macro_rules! arrays {
    ($($name:ident),*) => {
        fn into_arrays(model: Model) -> Vec<ArrayRef> {
            vec![$(array_of(model.$name.into_owned())),*]
        }

        fn lengths(model: &Model) -> Vec<(&'static str, usize)> {
            vec![$((stringify!($name), model.$name.len())),*]
        }

        /// The model, and the cut that it was fitted as.
        pub fn model(state: &State) -> Result<(Model<'_>, Cut)> {
            let Some(&link) = LINKS.get(usize::from(state.number::<u8>("link")?)) else {
                fail!("the model has an unknown link");
            };
            let size = |name| state.number::<u64>(name).map(|size| size as usize);
            let model = Model { link, $($name: state.numbers(stringify!($name))?.into()),* };
            Ok((model, Cut { rounds: size("rounds")?, depth: size("depth")? }))
        }
    };
}
arrays!(
    base, widths, roots, lefts, features, rules, thresholds, gains, value_ends, outputs, values,
    categories
);

/// The state of each cut of one fit: the same bytes as if it had been fitted alone.
///
/// Cuts of one depth are slices of the same arrays. All hold the very same `base`, by which
/// [`kin`] knows them.
pub fn states(whole: Model, cuts: &[Cut]) -> Vec<Result<ArrayRef>> {
    let link = LINKS.iter().position(|link| *link == whole.link).unwrap_or(0) as u8;
    let base = array_of(whole.base.to_vec());
    let mut states = HashMap::new();
    let mut keep = |model: Model, cuts: &[Cut]| {
        let lengths: Vec<_> = cuts.iter().map(|cut| lengths(&model.first(cut.rounds))).collect();
        let mut arrays = into_arrays(model);
        arrays[0] = base.clone();
        for (cut, lengths) in cuts.iter().zip(lengths) {
            let record = Record::new().number("link", link).number("rounds", cut.rounds as u64);
            let mut record = record.number("depth", cut.depth as u64);
            for ((name, length), array) in lengths.into_iter().zip(&arrays) {
                record = record.field(name, array.slice(0, length));
            }
            states.insert(*cut, record.finish());
        }
    };
    let sorted: Vec<Cut> = cuts.iter().copied().sorted_by_key(|c| (c.depth, c.rounds)).collect();
    let mut by_depth = sorted.chunk_by(|a, b| a.depth == b.depth);
    let deepest = by_depth.next_back().unwrap_or_default();
    by_depth.for_each(|cuts| keep(whole.cut(cuts[cuts.len() - 1]), cuts));
    keep(whole, deepest);
    cuts.iter().map(|cut| Ok(states[cut].clone())).collect()
}

/// Equal only for models that were cut from one fit.
pub fn kin(model: &Model) -> *const f64 {
    model.base.as_ptr()
}
