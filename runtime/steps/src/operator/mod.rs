//! The kinds of operator. Each takes a batch of variants and gives a result for each; one variant
//! is a batch of one. None knows about folds, plans, the store or the cluster.

mod batch;
mod block;
mod by_key;
mod erased;
mod error;
mod folds;
mod held;
mod scratch;
mod state;
mod table;

use arrow::array::ArrayRef;
use serde::de::DeserializeOwned;
use sheaf_compiler::{Cost, Operator, Properties, Shape};

pub use self::batch::{Batch, Note, Notes, Task, Variant, distinct};
pub use self::block::{BLOCK_ROWS, Block, Column, Input, Rows, in_waves};
pub use self::by_key::Keys;
pub use self::erased::{Member, Runner, Settings};
pub use self::error::{Error, Result};
pub use self::folds::{Fold, Folds};
pub use self::held::{bytes_of, compact, held_bytes};
pub use self::scratch::{Scratch, Spilled};
pub use self::state::{Native, Record, State, array_of};
pub use self::table::{
    QueryInput, Sink, Table, batch_of, batch_with, in_order, in_order_with, schema_of,
};

/// Implements [`Operator`] from a name, a label that never changes, and perhaps properties.
#[macro_export]
macro_rules! operator {
    ($type:ty, $name:literal, $label:literal $(, $properties:expr)?) => {
        impl sheaf_compiler::Operator for $type {
            const NAME: &'static str = $name;
            $(const PROPERTIES: sheaf_compiler::Properties = $properties;)?

            fn label(&self) -> String {
                $label.into()
            }
        }
    };
}

/// Variants share their rows, which the operator scales as it loads them.
pub const LOADS: Properties = Properties { takes_affine: true, ..Properties::FUSES };

/// A column or a state for each variant of a batch, in order. An inner error fails one variant.
/// After an outer error, or a panic, the runtime halves the batch and tries again.
pub type Outputs = Result<Vec<Result<ArrayRef>>>;

/// What the runtime needs of an operator's settings.
pub trait Runnable: Operator + DeserializeOwned + Send + Sync + 'static {}

impl<O: Operator + DeserializeOwned + Send + Sync + 'static> Runnable for O {}

/// A block of rows and states to a column, with a value for each row.
pub trait Map: Runnable {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs;
}

/// A state that is added up block by block.
pub trait Sum: Runnable {
    /// The state of one block, which may have no rows.
    fn partial(batch: &Batch<Self>, block: &Block) -> Outputs;

    /// The state of all the rows of one or more states, which come in block order.
    fn merge(&self, partials: &[State]) -> Result<ArrayRef>;
}

/// A state made from all of a group's rows.
pub trait Gather: Runnable {
    /// The bytes that it cannot do without. If they are past the limit, it fails before it starts.
    fn need(&self, shape: Shape) -> Cost {
        self.cost(shape)
    }

    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs;
}

/// A state made from other states.
pub trait Derive: Runnable {
    fn derive(batch: &Batch<Self>) -> Outputs;
}

/// A table made from tables and states.
///
/// It runs on a thread that may block, inside the tokio runtime and outside the rayon pool.
pub trait Query: Runnable {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()>;
}
