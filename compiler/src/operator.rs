//! What the compiler is told about an operator. Rules read these properties, and never a name.

use serde::{Deserialize, Serialize};

/// An operator's settings. They are serialized into the plan and the fingerprint, so they hold
/// exactly what changes the result: no column names, labels or unread arguments.
pub trait Operator: Serialize {
    const NAME: &'static str;
    const PROPERTIES: Properties = Properties::NONE;

    /// What the operator does, in a few words, for the plan's picture.
    fn label(&self) -> String;

    /// For a gather: what one group of that shape costs, for the choice of bundles.
    fn cost(&self, _shape: Shape) -> Cost {
        Cost::default()
    }

    /// For a mask over a list of one column: it is false or null unless the integer that the value
    /// is stored as lies in this range, both ends included (`columns`).
    fn bounds(&self) -> Option<(i64, i64)> {
        None
    }

    /// False if the same inputs may give another result, as `random()` does. Such an operator is
    /// never merged with one that is written elsewhere.
    fn is_pure(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// Variants with the same inputs are cheaper as one batch (`fuse`).
    pub fuses: bool,
    /// A fused batch may also hold variants whose inputs differ.
    pub mixes_inputs: bool,
    /// Settings in which the largest serves all smaller ones. Variants that differ in nothing else
    /// are one family, and reach the operator together (`nest`).
    pub nests: &'static [&'static str],
    /// A map that scales its one column by its one state, a scaler (`affine`).
    pub is_affine: bool,
    /// It applies a pending scaling itself, as it loads the columns in its lists (`affine`).
    pub takes_affine: bool,
    /// For a sum whose first input is a list: the derive that turns its state over unscaled columns
    /// into its state over scaled ones (`affine`). That derive's states are the sum and then the
    /// scalers; its settings are `{"columns": [..]}`, the place in the list of each scaler's column.
    pub rescaled_by: Option<&'static str>,
    /// For a sum whose first input is a list: the derive that cuts its state over more columns down
    /// to the same bytes as its state over fewer (`columns`). Its settings are `{"columns": [..]}`,
    /// places in the longer list. A column that failed reaches such a sum as `Column::failed`.
    pub sliced_by: Option<&'static str>,
    /// For a sum whose one input is a list: it can also take a second list, of up to 64 masks, and
    /// then keeps apart the rows that pass different masks (`fuse`). Its settings gain
    /// `"selections"`, each variant's places in that list. This names the derive that gives one
    /// variant's state, from `{"columns": [..]}`. A mask that failed comes as `Column::failed`.
    pub selected_by: Option<&'static str>,
    /// A map that no row can make fail, so it may be run on rows that a filter would drop (`fuse`).
    pub never_fails: bool,
    /// A map that is true where all the masks in its list are (`fuse`).
    pub conjoins: bool,
    /// A map that makes many numbers of few, more quickly than they could be stored (`hoist`).
    pub multiplies: bool,
    /// A gather that goes over its rows round after round.
    pub loops: bool,
    /// A user's code. There is no telling which of its inputs it reads, and it may find that the plan
    /// has missed a read: so no output is begun until it has run.
    pub is_opaque: bool,
}

impl Properties {
    pub const NONE: Self = Self {
        fuses: false,
        mixes_inputs: false,
        nests: &[],
        is_affine: false,
        takes_affine: false,
        rescaled_by: None,
        sliced_by: None,
        selected_by: None,
        never_fails: false,
        conjoins: false,
        loops: false,
        is_opaque: false,
        multiplies: false,
    };
    pub const FUSES: Self = Self { fuses: true, ..Self::NONE };
}

/// An estimate of one group's training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub rows: f64,
    /// The numbers stored per row.
    pub width: f64,
    /// What one of them takes in its column: 1 for a byte, 12 for an entry of a sparse vector.
    pub number_bytes: f64,
}

impl Shape {
    pub fn bytes(self) -> f64 {
        self.rows * self.width * self.number_bytes
    }
}

/// What one group costs a gather, in seconds on one core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Paid once by a task, however many variants it holds.
    pub shared: f64,
    /// Paid for each variant, or once for the largest of a family.
    pub each: f64,
    /// The task's peak bytes: once, and for each variant.
    pub bytes: f64,
    pub bytes_each: f64,
    /// `each` and `bytes_each` are for two classes. With more, they are paid for every class.
    pub per_class: bool,
    /// A task keeps idle threads busy by itself, so more bundles do not help on one machine.
    pub spreads: bool,
}

impl Cost {
    /// How many times `each` and `bytes_each` are paid.
    pub fn lanes(&self, classes: usize) -> f64 {
        if self.per_class && classes > 2 { classes as f64 } else { 1.0 }
    }
}
