//! Numbers the different values of some columns: classes, categories, folds and `by:` keys.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, StructArray, UInt32Array, UInt64Array, downcast_integer_array,
};
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Field, UInt64Type};
use arrow::row::{RowConverter, SortField};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, NodeId, Over, lower};
use sheaf_kernels::features::categories::{Representatives, representatives};
use sheaf_kernels::random::Random;

use crate::expr::comparable;
use crate::operator::{Batch, Block, Column, Map, Outputs, Result, State, Sum};

/// The different rows of its one input, a column or a list, sorted with null last. Its state has
/// an entry for each; see [`values`] and [`counts`].
#[derive(Serialize, Deserialize)]
pub struct Distinct;

operator!(Distinct, "distinct values", "list the values");

impl Sum for Distinct {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|_| match condensed(block.list(0))? {
            Some((few, places)) => {
                let mut counts = vec![0; few.len()];
                places.iter().for_each(|&place| counts[place as usize] += 1);
                tally(&[few], Some(&counts))
            }
            None => tally(&arrays(block.list(0), comparable), None),
        })
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let all = concat(&partials.iter().map(|state| state.array().as_ref()).collect::<Vec<_>>())?;
        let all = State::new(all);
        tally(values(&all), Some(counts(&all)))
    }
}

/// A column's [`Distinct`] state over all rows, and each row's [`Index`] in it.
pub fn numbered(cx: &mut Lowering, column: &lower::Column) -> Lowered<(NodeId, NodeId)> {
    let known = cx.sum(Distinct, Over::All, &[column.node], &[])?;
    let ids = cx.map(Index, &[column.node], &[known], (&column.name, DataType::UInt32));
    Ok((known, ids.node))
}

/// The columns of a [`Distinct`] state.
pub fn values(state: &State) -> &[ArrayRef] {
    &state.array().as_struct().columns()[1..]
}

/// How many rows had each value.
pub fn counts(state: &State) -> &[u64] {
    state.array().as_struct().column(0).as_primitive::<UInt64Type>().values()
}

fn arrays(columns: &[Column], form: fn(&ArrayRef) -> ArrayRef) -> Vec<ArrayRef> {
    columns.iter().map(|column| form(&column.array)).collect()
}

/// For one long column of text or integers that repeat: a few of its values, and each row's place
/// among them. Only those few then need the row format, which is slow.
fn condensed(columns: &[Column]) -> Result<Option<(ArrayRef, Vec<u32>)>> {
    fn among<K: Copy + Eq + Hash>(keys: &[K], array: &dyn Array) -> Option<Representatives> {
        match array.nulls() {
            None => representatives(keys.iter().copied()),
            Some(nulls) => {
                representatives((0..keys.len()).map(|row| nulls.is_valid(row).then(|| keys[row])))
            }
        }
    }
    let array = match columns {
        [column] if column.array.len() >= 512 => &column.array,
        _ => return Ok(None),
    };
    let found = downcast_integer_array!(
        array => among(array.values(), array),
        // Equal views are equal text.
        DataType::Utf8View => among(array.as_string_view().views(), array),
        _ => None,
    );
    let Some(Representatives { rows, places }) = found else { return Ok(None) };
    Ok(Some((take(array, &UInt32Array::from(rows), None)?, places)))
}

fn converter(columns: &[ArrayRef]) -> Result<RowConverter> {
    let order = SortOptions { descending: false, nulls_first: false };
    let field = |array: &ArrayRef| SortField::new_with_options(array.data_type().clone(), order);
    Ok(RowConverter::new(columns.iter().map(field).collect())?)
}

fn tally(columns: &[ArrayRef], counts: Option<&[u64]>) -> Result<ArrayRef> {
    let converter = converter(columns)?;
    let rows = converter.convert_columns(columns)?;
    let mut tally: HashMap<_, u64> = HashMap::new();
    for (at, row) in rows.iter().enumerate() {
        *tally.entry(row).or_default() += counts.map_or(1, |counts| counts[at]);
    }
    let mut tally: Vec<_> = tally.into_iter().collect();
    tally.sort_unstable();
    let counts: ArrayRef = Arc::new(UInt64Array::from_iter_values(tally.iter().map(|(_, n)| *n)));
    let values = converter.convert_rows(tally.iter().map(|(row, _)| *row))?;
    let field = |(at, array): (usize, ArrayRef)| {
        (Arc::new(Field::new(format!("c{at}"), array.data_type().clone(), true)), array)
    };
    let fields = [counts].into_iter().chain(values).enumerate().map(field);
    Ok(Arc::new(StructArray::from(fields.collect::<Vec<_>>())))
}

/// Each row's place in a [`Distinct`] state, as a UInt32: null if it is not there.
#[derive(Serialize, Deserialize)]
pub struct Index;

operator!(Index, "value index", "number the values");

impl Map for Index {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| index(block.list(0), &variant.states[0]))
    }
}

struct Lookup {
    converter: RowConverter,
    places: HashMap<Box<[u8]>, u32>,
    /// Signs of zero and NaN do not count, except to a saved model that lists one.
    form: fn(&ArrayRef) -> ArrayRef,
}

pub fn index(columns: &[Column], distinct: &State) -> Result<ArrayRef> {
    let lookup = distinct.prepared(|state| {
        let converter = converter(values(state))?;
        let rows = converter.convert_columns(values(state))?;
        let places = rows.iter().map(|row| row.data().into()).zip(0..).collect();
        let is_normal = values(state).iter().all(|list| Arc::ptr_eq(list, &comparable(list)));
        Ok(Lookup { converter, places, form: if is_normal { comparable } else { Arc::clone } })
    })?;
    let look_up = |columns: &[ArrayRef]| -> Result<ArrayRef> {
        let rows = lookup.converter.convert_columns(columns)?;
        let places = rows.iter().map(|row| lookup.places.get(row.data()).copied());
        Ok(Arc::new(UInt32Array::from_iter(places)))
    };
    match condensed(columns)? {
        Some((few, places)) => Ok(take(&look_up(&[few])?, &UInt32Array::from(places), None)?),
        None => look_up(&arrays(columns, lookup.form)),
    }
}

/// The values that some indices stand for.
pub fn decode(indices: &ArrayRef, distinct: &State) -> Result<ArrayRef> {
    Ok(take(&values(distinct)[0], indices, None)?)
}

/// A number for each value of a [`Distinct`] state that depends on that value alone.
pub fn hashes(distinct: &State) -> Result<Vec<u64>> {
    let rows = converter(values(distinct))?.convert_columns(values(distinct))?;
    let hash =
        |bytes: &[u8]| bytes.iter().fold(Random::new(0), |r, byte| r.keyed((*byte).into())).bits();
    Ok(rows.iter().map(|row| hash(row.data())).collect())
}
