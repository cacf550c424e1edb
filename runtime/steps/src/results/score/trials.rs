//! One round of an adaptive search: the scores of some variants, brought back to the compiler.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Assignment, Upstream, Wanted};
use sheaf_compiler::{Lowered, Lowering, Operator, types};

use super::ranking::{self, Scores};
use crate::operator::{Error, Query, QueryInput, Result, Sink, batch_of};

pub fn run(
    cx: &mut Lowering,
    upstream: &Upstream,
    variants: Vec<Assignment>,
) -> Lowered<Vec<Result<Scores>>> {
    let variants = cx.variants(upstream, Wanted::These(variants))?.all;
    let states =
        variants.iter().flat_map(|variant| &variant.frame.model.scores).map(|score| score.state);
    let query =
        cx.query(Round { metrics: cx.frame.model.scores.len() }, &[], &states.collect_vec());
    cx.joins(query, variants.len());
    let column = cx.field(query, 0, "scores", types::TEXT);
    cx.frame.rows = query;
    let answer = cx.ask(&[column], "the search's next round")?;
    let cells = answer.column(0).as_string_view().iter().flatten();
    Ok(cells
        .map(|cell| serde_json::from_str(cell).unwrap_or_else(|error| Err(Error::new(error))))
        .collect())
}

#[derive(Serialize, Deserialize)]
pub struct Round {
    metrics: usize,
}

impl Operator for Round {
    const NAME: &'static str = "search round";

    fn label(&self) -> String {
        "this round's scores".into()
    }
}

impl Query for Round {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let cells = input
            .states
            .chunks(self.metrics)
            .map(|states| serde_json::to_string(&ranking::scores(states)));
        let cells: Vec<String> = cells.try_collect().map_err(Error::new)?;
        let rows = cells.len();
        out.push(batch_of(vec![Arc::new(StringViewArray::from(cells))], rows)?)
    }
}
