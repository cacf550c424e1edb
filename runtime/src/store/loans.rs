//! Numbers that several states share, as the cuts of one forest share its trees. Written state by
//! state they would take the square of the room, and be strangers once they were read.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::NodeId;

use super::Parcel;

/// A field of a state that is the start of a lender's numbers.
#[derive(Serialize, Deserialize)]
pub struct Loan {
    node: NodeId,
    field: usize,
    lender: usize,
    length: usize,
}

impl Parcel {
    /// The same entries with their shared fields empty; the lenders; and what each field takes of those.
    pub(super) fn without_loans(&self) -> (Self, Vec<ArrayRef>, Vec<Loan>) {
        let arrays = self.0.iter().filter_map(|(id, entry)| Some((*id, entry.as_ref().ok()?)));
        let fields = arrays.flat_map(|(id, array)| numbers(array).map(move |field| (id, field)));
        let by_start = fields.into_group_map_by(|(_, (_, values))| {
            (values.to_data().buffers()[0].as_ptr(), values.data_type().clone())
        });
        let (mut rest, mut lenders, mut loans) = (Self(self.0.clone()), Vec::new(), Vec::new());
        for sharers in by_start.into_values().filter(|sharers| sharers.len() > 1) {
            for (node, (field, values)) in &sharers {
                let (node, field, length) = (*node, *field, values.len());
                rest.set_field(node, field, values.slice(0, 0));
                loans.push(Loan { node, field, lender: lenders.len(), length });
            }
            let values = sharers.into_iter().map(|(_, (_, values))| values);
            lenders.extend(values.max_by_key(|values| values.len()));
        }
        (rest, lenders, loans)
    }

    /// `None` if a loan does not fit.
    pub(super) fn with_loans(mut self, lenders: &[ArrayRef], loans: Vec<Loan>) -> Option<Self> {
        for Loan { node, field, lender, length } in loans {
            let lender = lenders.get(lender).filter(|lender| length <= lender.len())?;
            self.set_field(node, field, lender.slice(0, length))?;
        }
        Some(self)
    }

    fn set_field(&mut self, node: NodeId, field: usize, values: ArrayRef) -> Option<()> {
        let state = self.0.get_mut(&node)?.as_mut().ok()?;
        let (fields, mut lists, nulls) = state.as_struct_opt()?.clone().into_parts();
        let (item, _, _, valid) = lists.get(field)?.as_list_opt::<i64>()?.clone().into_parts();
        let ends = OffsetBuffer::from_lengths([values.len()]);
        lists[field] = Arc::new(LargeListArray::try_new(item, ends, values, valid).ok()?);
        *state = Arc::new(StructArray::try_new(fields, lists, nulls).ok()?);
        Some(())
    }
}

/// The fields of a record that hold some numbers, with their places.
fn numbers(state: &ArrayRef) -> impl Iterator<Item = (usize, ArrayRef)> {
    let record = state.as_struct_opt().filter(|record| record.len() == 1);
    let lists = record.into_iter().flat_map(StructArray::columns).enumerate();
    let fields = lists.filter_map(|(at, list)| Some((at, list.as_list_opt::<i64>()?.value(0))));
    fields.filter(|(_, values)| {
        values.data_type().is_primitive() && !values.is_empty() && values.null_count() == 0
    })
}
