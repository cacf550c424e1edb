//! `min` and `max` of floats. DataFusion's, for groups, start at the largest finite number and give
//! NaN only if it comes last.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF,
    Signature, Volatility,
};

use super::floats::{from_key, key};
use super::total::wanted_rows;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Extreme {
    /// DataFusion's function, which serves where there are no groups.
    plain: Arc<AggregateUDF>,
    signature: Signature,
}

impl Extreme {
    /// For a call with an argument of floats. Says whether it is `min` or `max`.
    pub fn replace(function: &mut Arc<AggregateUDF>) -> bool {
        let is_extreme = matches!(function.name(), "min" | "max");
        if is_extreme {
            let signature = Signature::any(1, Volatility::Immutable);
            *function = Arc::new(Self { plain: function.clone(), signature }.into());
        }
        is_extreme
    }
}

impl AggregateUDFImpl for Extreme {
    fn name(&self) -> &str {
        self.plain.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, inputs: &[DataType]) -> Result<DataType> {
        Ok(inputs[0].clone())
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.plain.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.plain.create_sliding_accumulator(args)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let flip = if self.name() == "min" { !0 } else { 0 };
        Ok(Box::new(Extremes { flip, output: args.return_type().clone(), greatest: Vec::new() }))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

/// No float has this key, flipped or not.
const NONE: i64 = i64::MIN;

struct Extremes {
    /// The bits that turn a key's order round, for `min`.
    flip: i64,
    output: DataType,
    greatest: Vec<i64>,
}

impl GroupsAccumulator for Extremes {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.greatest.resize(count, NONE);
        let values = cast(&values[0], &DataType::Float64)?;
        let (floats, flip) = (values.as_primitive::<Float64Type>().values(), self.flip);
        let greatest = self.greatest.as_mut_slice();
        let mut one =
            |group: usize, value| greatest[group] = greatest[group].max(key(value) ^ flip);
        match wanted_rows(&values, filter) {
            None => groups.iter().zip(floats).for_each(|(group, value)| one(*group, *value)),
            Some(wanted) => wanted.valid_indices().for_each(|row| one(groups[row], floats[row])),
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.update_batch(states, groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let keys = emit.take_needed(&mut self.greatest).into_iter();
        let floats = keys.map(|key| (key != NONE).then(|| from_key(key ^ self.flip)));
        Ok(cast(&floats.collect::<Float64Array>(), &self.output)?)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let kept = values[0].to_data().into_builder().nulls(wanted_rows(&values[0], filter));
        Ok(vec![arrow::array::make_array(kept.build()?)])
    }

    fn size(&self) -> usize {
        self.greatest.capacity() * size_of::<i64>()
    }
}
