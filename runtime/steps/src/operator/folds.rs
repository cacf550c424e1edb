//! The state of a split.
//!
//! A split stores its rows once, in **parts**, so every block belongs to one part. A fold is then
//! only a choice of blocks, and no operator has to tell training rows from held-out ones.

use std::ops::Range;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use sheaf_compiler::Over;

use super::{Record, Result, State};

/// With none, one fold both trains on and predicts all rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folds(pub Vec<Fold>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fold {
    /// Names its random streams, whichever other folds are run.
    pub id: u32,
    /// It trains on these parts, less those that it holds out.
    pub trains: Range<u32>,
    pub holds: Range<u32>,
}

impl Folds {
    /// Each of `count` parts is held out from the others, in each of `repeats` copies of the rows.
    pub fn of_parts(count: usize, repeats: usize) -> Self {
        let count = count as u32;
        let fold = |id| Fold {
            id,
            trains: id / count * count..(id / count + 1) * count,
            holds: id..id + 1,
        };
        Self((0..count * repeats as u32).map(fold).collect())
    }

    /// Part 0 is held out from part 1.
    pub fn one() -> Self {
        Self(vec![Fold { id: 0, trains: 1..2, holds: 0..1 }])
    }

    /// `parts` has each row's part in each of `copies`, or is empty if there is only one part.
    /// `names` has what users call the fold that holds each part out.
    pub fn into_state(self, (parts, copies): (Vec<u32>, usize), names: ArrayRef) -> ArrayRef {
        let numbers = |f: Fold| [f.id, f.trains.start, f.trains.end, f.holds.start, f.holds.end];
        let record = Record::new().numbers("folds", self.0.into_iter().flat_map(numbers).collect());
        record
            .numbers("parts", parts)
            .number("copies", copies as u32)
            .field("names", names)
            .finish()
    }

    pub fn from_state(state: &State) -> Result<Self> {
        let fold = |&[id, a, b, c, d]: &[u32; 5]| Fold { id, trains: a..b, holds: c..d };
        Ok(Self(state.numbers("folds")?.as_chunks().0.iter().map(fold).collect()))
    }

    pub fn count(&self) -> usize {
        self.0.len().max(1)
    }

    pub fn id(&self, fold: usize) -> u64 {
        self.0.get(fold).map_or(0, |fold| fold.id.into())
    }

    /// Whether a fold sees a part's rows in that role.
    pub fn sees(&self, fold: usize, over: Over, part: usize) -> bool {
        let part = part as u32;
        match (self.0.get(fold), over) {
            (None, _) | (_, Over::All) => true,
            (Some(fold), Over::HeldOut) => fold.holds.contains(&part),
            (Some(fold), Over::Training) => {
                fold.trains.contains(&part) && !fold.holds.contains(&part)
            }
        }
    }
}
