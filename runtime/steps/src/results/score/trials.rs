//! One round of an adaptive search: the scores of some variants, brought back to the compiler.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Assignment, Effort, Hint, Upstream, Variant, Variants, Wanted};
use sheaf_compiler::{Lowered, Lowering, types};

use super::contests::Lead;
use super::ranking::{self, Scores, Tried};
use crate::operator::{Error, Query, QueryInput, Result, Sink, batch_of};

/// Scores some variants with that much of their splits, and adds to what `tried` knows of them.
pub fn run(
    cx: &mut Lowering,
    (upstream, variants): (&Upstream, &Variants),
    (chosen, effort): (&[usize], Effort),
    tried: &mut [Tried],
) -> Lowered {
    let with_effort = |at: &usize| {
        let Variant { frame, assignment, .. } = &variants.all[*at];
        match frame.model.split.as_ref().filter(|split| split.holds_out) {
            Some(split) => assignment.clone().with_hint(split.span, Hint::Effort(effort)),
            None => assignment.clone(),
        }
    };
    for (&at, new) in chosen.iter().zip(ask(
        cx,
        upstream,
        (chosen, effort),
        chosen.iter().map(with_effort).collect(),
    )?) {
        tried[at].scores = match (effort, &tried[at].scores, new) {
            (Effort::OtherFolds, Ok(first), Ok(others)) => Ok(first
                .iter()
                .zip(others)
                .map(|(first, others)| [&first[..], &others].concat())
                .collect()),
            (.., new) => new,
        };
    }
    Ok(())
}

/// Whether every variant has a first fold and others, so that the first alone can sift them.
pub fn can_sift(variants: &Variants) -> bool {
    variants
        .all
        .iter()
        .all(|variant| variant.frame.model.split.as_ref().is_some_and(|split| split.count != 1))
}

fn ask(
    cx: &mut Lowering,
    upstream: &Upstream,
    (chosen, effort): (&[usize], Effort),
    variants: Vec<Assignment>,
) -> Lowered<Vec<Result<Scores>>> {
    let variants = cx.variants(upstream, Wanted::These(variants))?.all;
    let states =
        variants.iter().flat_map(|variant| &variant.frame.model.scores).map(|score| score.state);
    let query = cx.query(
        Round { metrics: cx.frame.model.scores.len(), lead: Lead::of(&cx.frame.model.scores[0]) },
        &[],
        &states.collect_vec(),
    );
    cx.joins_round(query, chosen, effort);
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
    pub metrics: usize,
    pub lead: Lead,
}

operator!(Round, "search round", "this round's scores");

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
