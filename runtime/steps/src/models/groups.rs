//! Splits a batch into the groups of variants that can share one call of a kernel.

use arrow::array::{Array, ArrayRef};

use crate::operator::{Batch, Outputs, Result, State, Variant};

/// Calls `run` with each group of variants that are `alike`. It gives a result for each, in order.
pub fn by_groups<'a, O>(
    batch: &'a Batch<'a, O>,
    alike: impl Fn(&Variant<O>, &Variant<O>) -> bool,
    mut run: impl FnMut(&[&'a Variant<'a, O>]) -> Outputs,
) -> Outputs {
    let (leaders, places) = distinct(batch.variants.iter(), |a, b| alike(a, b));
    let mut groups = vec![Vec::new(); leaders.len()];
    places.into_iter().enumerate().for_each(|(at, place)| groups[place].push(at));
    let mut results: Vec<(usize, Result<ArrayRef>)> = Vec::new();
    for group in groups {
        let variants: Vec<_> = group.iter().map(|at| &batch.variants[*at]).collect();
        results.extend(group.into_iter().zip(run(&variants)?));
    }
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// The first of each set of `items` that are the `same`, and for every item the place of its own.
pub fn distinct<T>(
    items: impl Iterator<Item = T>,
    same: impl Fn(&T, &T) -> bool,
) -> (Vec<T>, Vec<usize>) {
    let mut firsts = Vec::new();
    let place = |item: T| {
        firsts.iter().position(|first| same(first, &item)).unwrap_or_else(|| {
            firsts.push(item);
            firsts.len() - 1
        })
    };
    let places = items.map(place).collect();
    (firsts, places)
}

/// Whether two states have equal fields `layout`.
pub fn same_layout(a: &State, b: &State) -> bool {
    let (Ok(a), Ok(b)) = (a.field("layout"), b.field("layout")) else { return false };
    let (a, b) = (a.to_data(), b.to_data());
    a.ptr_eq(&b) || a == b
}

/// Whether two states are one. Under `by:` each variant has its own handle on a key's state.
pub fn same_state(a: &State, b: &State) -> bool {
    a.is(b) || a.array().to_data().ptr_eq(&b.array().to_data())
}
