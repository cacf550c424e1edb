//! Numbers the terms of all rows, so that strings are handled once and not once per fold.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, LargeStringArray, LargeStringBuilder, ListArray, StringViewArray,
};
use arrow::compute::{cast, take};
use serde::{Deserialize, Serialize};
use sheaf_kernels::text::dictionary::{self, Index};

use crate::features::tokenize::tokens_type;
use crate::load;
use crate::operator::{Batch, Block, Error, Map, Outputs, Result, State, Sum};

/// Every term of a column of tokens, sorted.
#[derive(Serialize, Deserialize)]
pub struct Dictionary;

operator!(Dictionary, "dictionary", "list the terms");

impl Sum for Dictionary {
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs {
        let (_, tokens) = tokens(block.array(0))?;
        let terms = || dictionary::distinct(tokens.iter().flatten(), tokens.len());
        batch.each(|_| Ok(Arc::new(LargeStringArray::from_iter_values(terms()))))
    }

    fn merge(&self, partials: &[State]) -> Result<ArrayRef> {
        let partials: Vec<_> = partials.iter().map(terms).collect::<Result<_>>()?;
        let count = partials.iter().map(|terms| terms.len()).sum();
        let bytes = partials.iter().map(|terms| terms.values().len()).sum();
        // Room that is never written to costs nothing, and growing would copy.
        let mut all = LargeStringBuilder::with_capacity(count, bytes);
        let lists = partials.into_iter().map(|terms| (0..terms.len()).map(|at| terms.value(at)));
        dictionary::union(lists).for_each(|term| all.append_value(term));
        Ok(Arc::new(all.finish()))
    }
}

pub fn terms(state: &State) -> Result<&LargeStringArray> {
    state.array().as_string_opt().ok_or_else(|| Error::new("a dictionary lacks its terms"))
}

/// Each row's tokens as a sparse vector of counts, indexed by the [`Dictionary`].
#[derive(Serialize, Deserialize)]
pub struct Count;

operator!(Count, "term counts", "count the terms");

impl Map for Count {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let (lists, tokens) = tokens(block.array(0))?;
        batch.each(|variant| {
            let terms = terms(&variant.states[0])?;
            let listed = |id: u32| terms.value(id as usize);
            let index = variant.states[0].prepared(|_| {
                let len = u32::try_from(terms.len()).map_err(|_| Error::new("over 2^32 terms"))?;
                Ok(Index::new(len, listed))
            })?;
            let rows = index.count(listed, lists.offsets(), tokens.iter());
            load::sparse_column(rows.offsets, rows.indices, rows.values)
        })
    }
}

/// A column's lists, of which a null one is empty, and just their tokens.
fn tokens(array: &ArrayRef) -> Result<(ListArray, StringViewArray)> {
    let mut lists = cast(array, &tokens_type())?;
    if lists.null_count() > 0 {
        // A null list may span tokens, which taking every row leaves behind.
        lists = take(&lists, &load::index_column((0..lists.len() as u32).collect()), None)?;
    }
    let lists = lists.as_list::<i32>();
    let (start, end) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
    Ok((lists.clone(), lists.values().as_string_view().slice(start, end - start)))
}
