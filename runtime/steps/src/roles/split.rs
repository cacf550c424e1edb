//! `split`: one of two complementary parts of a table, as for a final test set.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::QueryTable;
use sheaf_compiler::{Lowered, Lowering, Operator, Param, Step, Type};

use super::deal::{self, Shares};
use crate::operator::{Query, QueryInput, Result, Sink, in_order};
use crate::values;

pub const STEP: Step = Step::new(
    "split",
    "Keeps one of two parts of the rows, chosen at random. With the same arguments, the parts are complements.",
    &[
        Param::required("fraction", super::holdout::FRACTION, "the test part's share of the rows"),
        Param::required("part", Type::Choice(&["train", "test"]), "which part to keep"),
        Param::optional(
            "stratify",
            Type::Column,
            "null",
            "each part gets its share of every value of this column",
        ),
        Param::optional(
            "group",
            Type::Column,
            "null",
            "rows with one value of this column stay in one part",
        ),
    ],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let classes = match cx.optional_column("stratify")? {
        Some(column) => Some(values::numbered(cx, &column)?.1),
        None => None,
    };
    let group = cx.optional_column("group")?;
    let dealt = deal::deal(cx, Shares::HoldOut(cx.arg("fraction")?), classes, group.as_ref())?;
    let (op, frame) = (Part { is_test: cx.arg::<String>("part")? == "test" }, cx.frame.clone());
    let query = cx.query(op, &[QueryTable { frame: &frame, own: &[] }], &[dealt]);
    let columns = frame.columns.iter().map(|column| cx.carried(query, 0, column)).collect();
    cx.enter(query, columns);
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    is_test: bool,
}

impl Operator for Part {
    const NAME: &'static str = "one part";

    fn label(&self) -> String {
        if self.is_test { "the test rows" } else { "the training rows" }.into()
    }
}

impl Query for Part {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let dealt = input.states[0][0].clone()?;
        let mut parts = dealt.numbers::<u32>("parts")?.iter();
        in_order(input.tables[0].as_ref()).try_for_each(|batch| {
            let batch = batch?;
            let is_kept =
                parts.by_ref().take(batch.num_rows()).map(|part| (*part == 0) == self.is_test);
            out.push(filter_record_batch(&batch, &BooleanArray::from(is_kept.collect::<Vec<_>>()))?)
        })
    }
}
