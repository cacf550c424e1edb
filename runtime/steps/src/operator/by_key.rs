//! Runs any operator once for each `by:` key.
//!
//! A state then holds one state for each key, or null where a key's rows could not be fitted. Rows
//! of such a key predict null.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, StructArray, UInt32Array};
use arrow::array::{new_empty_array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::{DataType, Field, UInt32Type};
use hashbrown::HashMap;
use rayon::prelude::*;
use sheaf_kernels::random::Random;

use super::{
    BLOCK_ROWS, Block, Error, Member, Outputs, Result, Rows, Runner, State, Task, held_bytes,
};
use crate::{load, values};

/// The one field of a state that holds a state for each key.
const FIELD: &str = "by key";
/// Keys whose states are packed together before the next are fitted.
const CHUNK: usize = 1024;
/// Keys' states that are smaller than this on average cost less to prepare again than to keep.
const LASTING_BYTES: usize = 4096;

/// The state that lists the keys. The last input of a block says which of them each row has.
pub struct Keys(pub State);

/// For each member, its result for one key: `None` if an earlier state of that key is null.
type OfKey = Vec<Option<Result<ArrayRef>>>;

impl Keys {
    pub fn gather(
        &self,
        runner: &Runner,
        members: &[Member],
        rows: &dyn Rows,
        task: &Task,
    ) -> Outputs {
        let (sorted, _) = sort_by_key(&rows.concatenated()?)?;
        let ids = ids(&sorted);
        self.each_key(members, task, |key, members, task| {
            let start = ids.partition_point(|id| (*id as usize) < key);
            let end = ids.partition_point(|id| *id as usize <= key);
            if start == end {
                return Err(Error::new("it has no training rows"));
            }
            let blocks = (start..end)
                .step_by(BLOCK_ROWS)
                .map(|at| cut(&sorted, at, end.min(at + BLOCK_ROWS)));
            (runner.gather)(members, &blocks.collect::<Result<Vec<_>>>()?, task)
        })
    }

    pub fn derive(&self, runner: &Runner, members: &[Member], task: &Task) -> Outputs {
        self.each_key(members, task, |_, members, task| (runner.derive)(members, task))
    }

    pub fn map(
        runner: &Runner,
        members: &[Member],
        block: &Block,
        gives: &DataType,
        task: &Task,
    ) -> Outputs {
        // A key that training never saw has no model.
        let (keys, mut block) = (block.inputs.len() - 1, block.clone());
        let known =
            block.array(keys).as_primitive::<UInt32Type>().iter().map(|id| id.unwrap_or(u32::MAX));
        block.inputs[keys] =
            Arc::new([block.column(keys).with_array(load::index_column(known.collect()))]);
        let (sorted, order) = sort_by_key(&block)?;
        let mut pieces = vec![Ok(vec![new_null_array(gives, 1)]); members.len()];
        let mut picks = vec![vec![(0, 0); block.rows]; members.len()];
        let mut start = 0;
        for run in ids(&sorted).chunk_by(|a, b| a == b) {
            let rows = cut(&sorted, start, start + run.len())?;
            let map = |members: &[Member]| (runner.block)(members, &rows, task);
            let results = of_key(members, run[0] as usize, lasting_state_of, map);
            for ((result, pieces), picks) in results.into_iter().zip(&mut pieces).zip(&mut picks) {
                match (result, &mut *pieces) {
                    (Some(Ok(array)), Ok(pieces)) => {
                        let places = &order[start..start + run.len()];
                        places
                            .iter()
                            .zip(0..)
                            .for_each(|(row, at)| picks[*row as usize] = (pieces.len(), at));
                        pieces.push(array);
                    }
                    (Some(Err(error)), Ok(_)) => *pieces = Err(error),
                    _ => {}
                }
            }
            start += run.len();
        }
        let joined =
            pieces.into_iter().zip(picks).map(|(pieces, picks): (Result<Vec<ArrayRef>>, _)| {
                Ok(interleave(&pieces?.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
            });
        Ok(joined.collect())
    }

    /// One key's state, if it has one. A state that is not by key serves every key.
    pub fn state_of(state: &State, key: usize) -> Option<State> {
        let Some(all) = by_key(state) else { return Some(state.clone()) };
        (key < all.len() && all.is_valid(key)).then(|| State::new(all.as_list::<i64>().value(key)))
    }

    fn each_key(
        &self,
        members: &[Member],
        task: &Task,
        fit: impl Fn(usize, &[Member], &Task) -> Outputs + Sync,
    ) -> Outputs {
        let count = self.0.array().len();
        let streams = values::hashes(&self.0)?;
        let mut packs: Vec<Pack> = members.iter().map(|_| Pack::default()).collect();
        for first in (0..count).step_by(CHUNK) {
            let one = |key: usize| {
                // A key's random stream is named by its value, which other keys do not change.
                let group = Random::new(task.group).keyed(streams[key]).bits();
                of_key(members, key, Self::state_of, |members| {
                    fit(key, members, &Task { group, ..*task })
                })
            };
            let chunk: Vec<OfKey> =
                (first..count.min(first + CHUNK)).into_par_iter().map(one).collect();
            for (at, pack) in packs.iter_mut().enumerate() {
                pack.add(chunk.iter().map(|results| &results[at]))?;
            }
        }
        if let Some(worst) = packs.iter().max_by_key(|pack| pack.failures)
            && let Some(error) = &worst.first_error
        {
            let error = error.to_string().replace("{}", "{ }");
            let text = format!(
                "groups that could not be fitted, and predict null, over all folds: {{}} (one because {error})"
            );
            task.note(text, worst.failures);
        }
        Ok(packs.into_iter().map(Pack::finish).collect())
    }
}

/// The list with each key's state, if it is such a state.
fn by_key(state: &State) -> Option<&ArrayRef> {
    state.array().as_struct_opt()?.column_by_name(FIELD)
}

/// One key's state for a map. A large one is the same handle for every block, so that what is
/// prepared from it, such as an index, is built once.
fn lasting_state_of(state: &State, key: usize) -> Option<State> {
    if by_key(state).is_none() {
        return Some(state.clone());
    }
    let slots = state.prepared(|state| {
        let keys = state.array().len();
        let is_large = held_bytes(state.array()) >= LASTING_BYTES * keys;
        Ok(vec![OnceLock::<Option<State>>::new(); if is_large { keys } else { 0 }])
    });
    match slots.ok()?.get(key) {
        Some(slot) => slot.get_or_init(|| Keys::state_of(state, key)).clone(),
        None => Keys::state_of(state, key),
    }
}

/// Runs the members that have all their states for a key.
fn of_key(
    members: &[Member],
    key: usize,
    state_of: fn(&State, usize) -> Option<State>,
    run: impl FnOnce(&[Member]) -> Outputs,
) -> OfKey {
    // Members that share a state share one handle on its key's, by which operators know that they do.
    let mut handles = HashMap::new();
    let mut state = |state: &State| {
        let address = Arc::as_ptr(state.array()).addr();
        handles.entry(address).or_insert_with(|| state_of(state, key)).clone()
    };
    let (mut ready, mut places) = (Vec::new(), Vec::new());
    for (at, member) in members.iter().enumerate() {
        if let Some(states) = member.states.iter().map(&mut state).collect() {
            ready.push(Member { states, ..*member });
            places.push(at);
        }
    }
    let mut results = vec![None; members.len()];
    if !ready.is_empty() {
        let outputs = run(&ready).unwrap_or_else(|error| vec![Err(error); ready.len()]);
        places.into_iter().zip(outputs).for_each(|(at, output)| results[at] = Some(output));
    }
    results
}

/// One member's states, key after key.
#[derive(Default)]
struct Pack {
    chunks: Vec<ArrayRef>,
    lengths: Vec<Option<usize>>,
    failures: usize,
    first_error: Option<Error>,
    /// Bad values are not a matter of a group's size, so they fail the variant.
    bad_data: Option<Error>,
}

impl Pack {
    fn add<'a>(
        &mut self,
        results: impl Iterator<Item = &'a Option<Result<ArrayRef>>>,
    ) -> Result<()> {
        let mut states = Vec::new();
        for result in results {
            let state = result.as_ref().and_then(|result| result.as_ref().ok());
            self.lengths.push(state.map(|state| state.len()));
            states.extend(state.map(AsRef::as_ref));
            if let Some(Err(error)) = result {
                self.failures += 1;
                let slot =
                    if error.is_in_data() { &mut self.bad_data } else { &mut self.first_error };
                slot.get_or_insert_with(|| error.clone());
            }
        }
        if !states.is_empty() {
            self.chunks.push(concat(&states)?);
        }
        Ok(())
    }

    fn finish(self) -> Result<ArrayRef> {
        let all = match (self.bad_data, self.first_error, &self.chunks[..]) {
            (Some(error), ..) => return Err(error),
            (_, Some(error), []) => {
                return Err(Error::new(format!("no group could be fitted: {error}")));
            }
            (_, _, []) => new_empty_array(&DataType::Null),
            (_, _, chunks) => concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
        };
        let item = Arc::new(Field::new_list_field(all.data_type().clone(), true));
        let offsets =
            OffsetBuffer::from_lengths(self.lengths.iter().map(|length| length.unwrap_or(0)));
        let nulls = self.lengths.iter().map(Option::is_some).collect();
        let list: ArrayRef = Arc::new(LargeListArray::try_new(item, offsets, all, Some(nulls))?);
        let field = Arc::new(Field::new(FIELD, list.data_type().clone(), true));
        Ok(Arc::new(StructArray::from(vec![(field, list)])))
    }
}

fn ids(block: &Block) -> &[u32] {
    load::indices(block.array(block.inputs.len() - 1))
}

/// The rows by key and then in order, and where each came from.
fn sort_by_key(block: &Block) -> Result<(Block, Vec<u32>)> {
    let keyed = ids(block).iter().zip(0..).map(|(id, row): (_, u64)| u64::from(*id) << 32 | row);
    let mut keyed: Vec<u64> = keyed.collect();
    keyed.sort_unstable();
    let order: Vec<u32> = keyed.into_iter().map(|keyed| keyed as u32).collect();
    let indices = UInt32Array::from(order.clone());
    Ok((block.with_arrays(block.rows, |array| Ok(take(array, &indices, None)?))?, order))
}

/// Some rows, without the keys.
fn cut(block: &Block, start: usize, end: usize) -> Result<Block> {
    let inputs = block.inputs[..block.inputs.len() - 1].to_vec();
    Block { rows: block.rows, inputs }
        .with_arrays(end - start, |array| Ok(array.slice(start, end - start)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_state_of_a_key_outlasts_a_block() {
        for (numbers, lasts) in [(1, false), (LASTING_BYTES, true)] {
            let of = |key| Some(Ok(load::index_column(vec![key; numbers])));
            let mut pack = Pack::default();
            pack.add([of(0), None, of(2)].iter()).unwrap();
            let state = State::new(pack.finish().unwrap());
            let [first, again] = [2, 2].map(|key| lasting_state_of(&state, key).unwrap());
            assert_eq!(first.is(&again), lasts);
            assert_eq!(again.values::<u32>().unwrap(), vec![2; numbers]);
            assert!([1, 3].iter().all(|key| lasting_state_of(&state, *key).is_none()));
        }
    }
}
