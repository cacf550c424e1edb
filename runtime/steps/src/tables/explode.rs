//! `explode`: a row for each item of a list.

use arrow::array::{Array, AsArray, UInt64Array};
use arrow::compute::{cast, take, take_arrays};
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Param, Step, Type, types};

use super::{carried, pass_through};
use crate::operator::{BLOCK_ROWS, Query, QueryInput, Result, Sink, batch_of, in_order};

pub const STEP: Step = Step::new(
    "explode",
    "Gives a row for each item of a list. A row whose list is empty or null gives none.",
    &[Param::required("col", Type::Column, "a column of lists, which its items replace")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    use DataType::{FixedSizeList, LargeList, List};
    cx.require_no_model()?;
    let lists = cx.column("col")?;
    let (List(item) | LargeList(item) | FixedSizeList(item, _)) = &lists.data_type else {
        let message =
            format!("`{}` holds {}, not lists", lists.name, types::describe(&lists.data_type));
        let help = "make a list first, as in `derive(tags: string_to_array(tags, ','))`";
        return Err(cx.error_at("col", message, help));
    };
    let item =
        if types::is_text(item.data_type()) { types::TEXT } else { item.data_type().clone() };
    let query = pass_through(cx, Explode { item: item.clone() }, std::slice::from_ref(&lists));
    cx.set_size(query, cx.size(query) * cx.size(lists.node));
    let items = cx.field(query, 0, &lists.name, item);
    cx.frame.put(vec![items]);
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Explode {
    item: DataType,
}

operator!(Explode, "explode", "a row for each item");

impl Query for Explode {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let table = &*input.tables[0];
        for batch in in_order(table) {
            let batch = batch?;
            let lists = cast(batch.column(0), &DataType::new_large_list(self.item.clone(), true))?;
            let (lists, others) = (lists.as_list::<i64>(), carried(table, &batch));
            let offsets = lists.value_offsets();
            let mut pairs = (0..lists.len()).filter(|row| lists.is_valid(*row)).flat_map(|row| {
                (offsets[row]..offsets[row + 1]).map(move |item| (row as u64, item as u64))
            });
            loop {
                let (rows, items): (Vec<u64>, Vec<u64>) = pairs.by_ref().take(BLOCK_ROWS).unzip();
                if rows.is_empty() {
                    break;
                }
                let (rows, items) = (UInt64Array::from(rows), UInt64Array::from(items));
                let mut columns = vec![take(lists.values(), &items, None)?];
                columns.extend(take_arrays(&others, &rows, None)?);
                out.push(batch_of(columns, rows.len())?)?;
            }
        }
        Ok(())
    }
}
