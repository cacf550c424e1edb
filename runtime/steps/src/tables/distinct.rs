//! `distinct`: the first of each set of equal rows.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use datafusion::execution::memory_pool::MemoryConsumer;
use serde::{Deserialize, Serialize};
use sheaf_compiler::{Lowered, Lowering, Param, Step, Type};

use super::aggregate::interner;
use super::{carried, pass_through};
use crate::expr::comparable;
use crate::operator::{Query, QueryInput, Result, Sink, batch_of, in_order};

pub const STEP: Step = Step::new(
    "distinct",
    "Keeps the first of each set of equal rows.",
    &[Param::optional(
        "cols",
        Type::Columns,
        "null",
        "the columns to compare; all of them if null",
    )],
    lower,
);

fn lower(cx: &mut Lowering) -> Lowered {
    cx.require_no_model()?;
    let own = if cx.is_given("cols") { cx.columns("cols")? } else { cx.frame.columns.to_vec() };
    if !own.is_empty() {
        pass_through(cx, Distinct {}, &own);
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub struct Distinct {}

operator!(Distinct, "distinct rows", "first of equal rows");

impl Query for Distinct {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let table = &*input.tables[0];
        let schema = table.schema();
        let mut seen = interner(schema.fields()[..table.own()].iter().map(|f| f.data_type()))?;
        let memory = MemoryConsumer::new("distinct").register(input.context.memory_pool());
        let mut ids = Vec::new();
        for batch in in_order(table) {
            let (batch, known) = (batch?, seen.len());
            let keys: Vec<_> = batch.columns()[..table.own()].iter().map(comparable).collect();
            seen.intern(&keys, &mut ids)?;
            memory.try_resize(seen.size())?;
            let mut is_new = vec![true; seen.len() - known];
            let is_first = |id: &usize| *id >= known && std::mem::take(&mut is_new[id - known]);
            let firsts = BooleanArray::new(ids.iter().map(is_first).collect(), None);
            let batch = batch_of(carried(table, &batch), batch.num_rows())?;
            out.push(filter_record_batch(&batch, &firsts)?)?;
        }
        Ok(())
    }
}
