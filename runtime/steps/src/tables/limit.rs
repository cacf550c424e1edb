//! `limit`: the first rows. The rest of the table is not read, or after `sort`, not sorted.

use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Step, Type};

use super::pass_through;
use super::sort::Sort;
use crate::operator::{Query, QueryInput, Result, Sink, in_order};

pub const STEP: Step = Step::new(
    "limit",
    "Keeps the first rows.",
    &[Param::required("n", Type::Integer(0), "how many rows to keep")],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let rows = cx.arg("n")?;
    if !Sort::first_rows(cx, rows).is_some_and(|sort| cx.replace_query(sort)) {
        pass_through(cx, Limit { rows }, &[]);
    }
    cx.set_size(cx.frame.rows, cx.size(cx.frame.rows).min(rows as f64));
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Limit {
    rows: usize,
}

impl Operator for Limit {
    const NAME: &'static str = "limit";

    fn label(&self) -> String {
        format!("first {} rows", self.rows)
    }
}

impl Query for Limit {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let (mut batches, mut wanted) = (in_order(&*input.tables[0]), self.rows);
        while wanted > 0
            && let Some(batch) = batches.next().transpose()?
        {
            let rows = wanted.min(batch.num_rows());
            out.push(batch.slice(0, rows))?;
            wanted -= rows;
        }
        Ok(())
    }
}
