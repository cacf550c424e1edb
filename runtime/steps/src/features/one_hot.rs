//! `one_hot`: a feature for each category that the training rows hold.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::take;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::Column;
use sheaf_compiler::lower::{Lowered, Lowering};
use sheaf_compiler::plan::Over;
use sheaf_compiler::{Param, Step, Type, types};
use sheaf_kernels::features::categories::{UNSEEN, frequent};

use super::categories::{self, Tally, picked_categories};
use super::numeric::{indicators, offsets};
use super::{encoded, recode_each};
use crate::operator::{Batch, Block, Derive, Map, Outputs, Record, Result, State};
use crate::results::inspect;
use crate::values::numbered;

pub const STEP: Step = Step::new(
    "one_hot",
    "Replaces each category by a sparse vector with one 1. Null is a category; an unseen one is all 0.",
    &[
        Param::optional("cols", Type::Columns, "categorical()", "text, numbers, booleans or dates"),
        Param::optional(
            "min_frequency",
            Type::Either(&[Type::Integer(1), Type::SHARE]),
            "null",
            "categories with fewer training rows than this count, or this share, are one feature",
        ),
        Param::optional(
            "max_categories",
            Type::Integer(1),
            "null",
            "the most features for a column, counting the one that its rarest categories share",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    let columns = picked_categories(cx)?;
    recode_each(cx, &columns, |cx, column| {
        let (dictionary, ids) = numbered(cx, column)?;
        let tally = cx.sum(Tally, Over::Training, &[ids], &[])?;
        let encoder = Encoder {
            min_frequency: cx.arg::<Option<f64>>("min_frequency")?.unwrap_or(1.0),
            max_categories: cx.arg("max_categories")?,
        };
        let encoder = cx.derive(encoder, &[dictionary, tally]);
        let vector = cx.map(OneHot, &[ids], &[encoder], (&column.name, types::sparse_vector()));
        let names = Some(cx.derive(Names(column.name.to_string()), &[encoder]));
        Ok(encoded(Column { names, ..vector }))
    })
}

/// Its state has the `feature` of each entry of the dictionary, and the `categories` that have one
/// of their own, in order. The feature after those, if it is used, is for the rare ones.
///
/// Only training rows decide the features, so what else the dictionary holds changes no model.
#[derive(Serialize, Deserialize)]
pub struct Encoder {
    /// A count of rows or, below 1, a share of them.
    min_frequency: f64,
    max_categories: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct OneHot;

operator!(Encoder, "one hot encoder", "choose the categories");
operator!(OneHot, "one hot", "a feature for each category");

impl Derive for Encoder {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| variant.op.choose(&variant.states[0], &variant.states[1]))
    }
}

impl Encoder {
    fn choose(&self, dictionary: &State, tally: &State) -> Result<ArrayRef> {
        let (values, (ids, counts)) = (categories::values(dictionary), Tally::read(tally)?);
        let unit = if self.min_frequency < 1.0 { counts.iter().sum::<u64>() as f64 } else { 1.0 };
        let stays = frequent(counts, unit * self.min_frequency, self.max_categories);
        let own: Vec<u32> =
            ids.iter().zip(stays).filter_map(|(&id, stays)| stays.then_some(id)).collect();
        let mut features = vec![UNSEEN; values.len()];
        ids.iter().for_each(|&id| features[id as usize] = own.len() as u32);
        (0..).zip(&own).for_each(|(feature, &id)| features[id as usize] = feature);
        let categories = take(values, &UInt32Array::from(own), None)?;
        Ok(Record::new().numbers("feature", features).field("categories", categories).finish())
    }
}

impl Map for OneHot {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let ids = categories::ids(block.array(0));
        batch.each(|variant| {
            let features = variant.states[0].numbers::<u32>("feature")?;
            let feature = |&id: &u32| features.get(id as usize).copied().unwrap_or(UNSEEN);
            let mut indices: Vec<u32> = ids.iter().map(feature).collect();
            if !indices.contains(&UNSEEN) {
                return indicators(indices, None);
            }
            let offsets = offsets(indices.iter().map(|&index| usize::from(index != UNSEEN)));
            indices.retain(|&index| index != UNSEEN);
            indicators(indices, Some(offsets))
        })
    }
}

/// Each feature as `column=category`.
#[derive(Serialize, Deserialize)]
pub struct Names(String);

operator!(Names, "category names", "name the categories");

impl Derive for Names {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (column, categories) = (&variant.op.0, variant.states[0].field("categories")?);
            let shown =
                ArrayFormatter::try_new(&categories, &FormatOptions::new().with_null("null"))?;
            let own = (0..categories.len()).map(|at| format!("{column}={}", shown.value(at)));
            Ok(inspect::names(own.chain([format!("{column}=(infrequent)")])))
        })
    }
}
