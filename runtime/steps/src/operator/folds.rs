//! The state of a split.
//!
//! A split stores its rows once, in **parts**, so every block belongs to one part. A fold is then
//! only a choice of blocks, and no operator has to tell training rows from held-out ones.

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::Over;

use super::{Record, Result, State};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folds {
    /// The part that each fold holds out; it trains on the others. With none, one fold both trains
    /// on and predicts all rows.
    pub held_out: Vec<u32>,
}

impl Folds {
    /// `parts` has each row's part, or is empty if there is only one; `names` has what users call
    /// each part.
    pub fn into_state(self, parts: Vec<u32>, names: ArrayRef) -> ArrayRef {
        let record = Record::new().numbers("parts", parts).numbers("held_out", self.held_out);
        record.field("names", names).finish()
    }

    pub fn from_state(state: &State) -> Result<Self> {
        Ok(Self { held_out: state.numbers("held_out")?.to_vec() })
    }

    pub fn count(&self) -> usize {
        self.held_out.len().max(1)
    }

    /// Whether a fold sees a part's rows in that role.
    pub fn sees(&self, fold: usize, over: Over, part: usize) -> bool {
        match (self.held_out.get(fold), over) {
            (None, _) | (_, Over::All) => true,
            (Some(held), over) => (*held as usize == part) == (over == Over::HeldOut),
        }
    }
}
