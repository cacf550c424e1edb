//! `knapsack`: the most valuable rows that fit. The rows are numbered once, and each variant is a
//! filter on those numbers.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::take;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use serde::{Deserialize, Serialize};
use serde_json::Number;
use sheaf_compiler::{
    Cost, Lowered, Lowering, Operator, Over, Param, Properties, Shape, Step, Type, types,
};
use sheaf_kernels::knapsack::{self, Amounts, Limits, MOST_STATES, Units, Unproved};

use super::sample::number_rows;
use crate::load::exactly;
use crate::operator::{Batch, Block, Column, Error, Gather, Map, Outputs, Result, Rows, Runner};
use crate::timeout::{self, Timeout};

pub const STEP: Step = Step::new(
    "knapsack",
    "Keeps the rows of the greatest total value that fit, proved optimal.",
    &[
        Param::required("value", Type::Column, "what each row is worth"),
        Param::required("weight", Type::Column, "how much room each row takes"),
        Param::required("capacity", Type::NON_NEGATIVE, "the most that the kept rows may weigh"),
        timeout::PARAM,
    ],
    lower,
);

pub fn operators() -> [Runner; 2] {
    [Runner::gather::<Pack>(), Runner::map::<IsPacked>()]
}

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let position = number_rows(cx);
    let numbers = |argument: &str| {
        let column = cx.column(argument)?;
        if column.data_type.is_numeric() {
            return Ok(column.node);
        }
        let holds = types::describe(&column.data_type);
        let message = format!("`{argument}` must be numbers, but `{}` holds {holds}", column.name);
        Err(cx.error_at(argument, message, "`derive` a column of numbers first"))
    };
    let inputs = [numbers("value")?, numbers("weight")?];
    let capacity = match cx.arg::<i64>("capacity") {
        Ok(whole) => Some(whole.into()),
        Err(_) => Number::from_f64(cx.arg("capacity")?),
    };
    let op = Pack { capacity: capacity.unwrap_or(i64::MAX.into()), timeout: Timeout::read(cx)? };
    let packed = cx.gather(op, Over::All, &inputs, &[])?;
    let mask = cx.map(IsPacked, &[position], &[packed], ("packed", DataType::Boolean));
    cx.filter(mask.node, "packed rows");
    Ok(())
}

/// Its state says of each row whether it is taken.
#[derive(Serialize, Deserialize)]
struct Pack {
    capacity: Number,
    timeout: Timeout,
}

impl Operator for Pack {
    const NAME: &'static str = "knapsack";
    const PROPERTIES: Properties = Properties { loops: true, ..Properties::FUSES };

    fn label(&self) -> String {
        "search for the best filling".into()
    }

    fn cost(&self, shape: Shape) -> Cost {
        let (each, bytes) = (1e-4 + 1e-7 * shape.rows, 100.0 * shape.rows);
        Cost { shared: 1e-8 * shape.rows, each, bytes, spreads: true, ..Cost::default() }
    }
}

impl Gather for Pack {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let all = rows.concatenated()?;
        let values = (all.column(0), amounts(all.column(0))?);
        let weights = (all.column(1), amounts(all.column(1))?);
        if let Some(row) = weights.1.floats().position(|weight| weight < 0.0) {
            return Err(bad_row(weights.0, row, "negative"));
        }
        batch.each_in_parallel(|variant| variant.op.pack(&values, &weights))
    }
}

impl Pack {
    fn pack(&self, values: &(&Column, Amounts), weights: &(&Column, Amounts)) -> Result<ArrayRef> {
        let limits = Limits { deadline: self.timeout.start(), states: MOST_STATES };
        let capacity = self.capacity.as_f64().unwrap_or(f64::MAX);
        // A row that cannot be taken must not coarsen the units of those that can.
        let rows = values.1.floats().zip(weights.1.floats());
        let wanted: Vec<_> =
            rows.map(|(value, weight)| value > 0.0 && weight <= capacity).collect();
        let (values, weights) = (in_units(values, &wanted)?, in_units(weights, &wanted)?);
        let room = match self.capacity.as_i64() {
            Some(whole) if weights.scale == 1.0 => whole,
            _ => weights.within(capacity),
        };
        let unproved = |Unproved { best, bound }| {
            let [best, bound] = [best, bound].map(|count| count as f64 / values.scale);
            self.timeout.expired(&format!(
                "the best so far is worth {best}, and none is worth more than {bound}"
            ))
        };
        let mut is_taken = vec![false; wanted.len()];
        for row in
            knapsack::solve(&values.counts, &weights.counts, room, limits).map_err(unproved)?
        {
            is_taken[row as usize] = true;
        }
        Ok(Arc::new(BooleanArray::from(is_taken)))
    }
}

fn amounts(column: &Column) -> Result<Amounts> {
    if let Some(row) = (0..column.array.len()).find(|row| column.array.is_null(*row)) {
        return Err(bad_row(column, row, "null"));
    }
    if column.array.data_type().is_integer() {
        let whole = exactly(&column.array, &DataType::Int64);
        let whole = whole.map_err(|_| too_large(column))?;
        return Ok(Amounts::Whole(whole.as_primitive::<Int64Type>().values().to_vec()));
    }
    // A short float is widened by its digits, or 0.1 would become 0.10000000149.
    let array = match column.array.data_type() {
        DataType::Float32 => exactly(&column.array, &DataType::Utf8View)?,
        _ => column.array.clone(),
    };
    let real = exactly(&array, &DataType::Float64)?;
    let real = real.as_primitive::<Float64Type>().values();
    match real.iter().position(|amount| !amount.is_finite()) {
        Some(row) => Err(bad_row(column, row, &real[row].to_string())),
        None => Ok(Amounts::Real(real.to_vec())),
    }
}

fn in_units((column, amounts): &(&Column, Amounts), wanted: &[bool]) -> Result<Units> {
    amounts.in_units(wanted).ok_or_else(|| too_large(column))
}

fn too_large(column: &Column) -> Error {
    let name = &column.name;
    Error::in_data(format!("`{name}` adds up to 2^62 or more; `derive` it in larger units"))
}

fn bad_row(column: &Column, row: usize, what: &str) -> Error {
    let (name, row) = (&column.name, row + 1);
    Error::in_data(format!("`{name}` is {what} in row {row}; mend it, or `filter` such rows out"))
}

#[derive(Serialize, Deserialize)]
struct IsPacked;

operator!(IsPacked, "is packed", "mark the chosen rows");

impl Map for IsPacked {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| Ok(take(variant.states[0].array(), block.array(0), None)?))
    }
}
