//! Aggregates over a frame that moves. DataFusion takes the rows that leave out of a running result,
//! which one large value spoils for good, and refuses the aggregates that it cannot do so for. Here
//! each frame's result comes from its own rows alone.

mod afresh;
mod queue;
mod spread;

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use self::afresh::Afresh;
pub use self::queue::Figure;
pub(super) use self::queue::Queue;
pub use self::spread::Spread;

/// DataFusion takes a row out of these exactly.
const EXACT: &[&str] =
    &["count", "regr_count", "min", "max", "median", "percentile_cont", "array_agg"];

/// One of DataFusion's aggregates, with only its accumulator for one group.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Steady(Arc<AggregateUDF>);

impl Steady {
    pub fn replace(function: &mut Arc<AggregateUDF>) {
        if !EXACT.contains(&function.name()) && !function.inner().is::<super::Total>() {
            *function = Arc::new(Self(function.clone()).into());
        }
    }
}

impl AggregateUDFImpl for Steady {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn coerce_types(&self, inputs: &[DataType]) -> Result<Vec<DataType>> {
        self.0.coerce_types(inputs)
    }

    fn return_type(&self, inputs: &[DataType]) -> Result<DataType> {
        self.0.return_type(inputs)
    }

    fn default_value(&self, of: &DataType) -> Result<ScalarValue> {
        self.0.default_value(of)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(args)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.0.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match Spread::named(self.name()) {
            Some(spread) if !args.is_distinct => Box::new(Queue::new(spread)),
            _ => Box::new(Afresh::new(&self.0, &args)?),
        })
    }
}
