//! Any aggregate over a frame that moves: each frame is added up afresh.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::concat;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

use crate::operator::{compact, held_bytes};

#[derive(Debug)]
pub struct Afresh {
    aggregate: AggregateFunctionExpr,
    /// The frame's values of each argument. There are none before the first row.
    held: Vec<ArrayRef>,
}

impl Afresh {
    pub fn new(function: &Arc<AggregateUDF>, args: &AccumulatorArgs) -> Result<Self> {
        let aggregate = AggregateExprBuilder::new(function.clone(), args.exprs.to_vec())
            .schema(Arc::new(args.schema.clone()))
            .alias(args.name)
            .with_distinct(args.is_distinct)
            .with_ignore_nulls(args.ignore_nulls);
        Ok(Self { aggregate: aggregate.build()?, held: Vec::new() })
    }
}

impl Accumulator for Afresh {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.held.is_empty() {
            self.held = values.to_vec();
            return Ok(());
        }
        for (held, more) in self.held.iter_mut().zip(values) {
            *held = compact(&concat(&[held, more])?);
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (held, gone) in self.held.iter_mut().zip(values) {
            *held = held.slice(gone.len(), held.len() - gone.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.aggregate.create_accumulator()?;
        accumulator.update_batch(&self.held)?;
        accumulator.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame has no state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("frames are not merged")
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.held.iter().map(held_bytes).sum::<usize>()
    }
}
