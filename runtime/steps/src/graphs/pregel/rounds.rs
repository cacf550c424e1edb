//! Runs `pregel`. A round reads and writes only its active vertices, their arcs and those arcs'
//! heads. Expressions are worked out a block at a time on all threads, and messages are then merged
//! in the order of their arcs, so a sum of floats does not depend on the threads.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use rayon::prelude::*;
use sheaf_kernels::graphs::Weights;

use super::cells::{Cells, Mail, cells};
use super::{Formula, Pregel, Seen};
use crate::fail;
use crate::graphs::index::Index;
use crate::load::exactly;
use crate::operator::{BLOCK_ROWS, Query, QueryInput, Result, Sink};

/// At most this many messages are held before they are merged.
const WINDOW: usize = 32 * BLOCK_ROWS;

/// Without `max_steps`, there may be a round for each vertex, which is enough for anything that
/// spreads along paths, and this many more, for sums that converge.
const SPARE_ROUNDS: usize = 10_000;

impl Query for Pregel {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let index = Index::of(input)?;
        let count = index.graph.vertices();
        let mut vertices = Vertices {
            index: &index,
            values: cells(&self.value, count),
            messages: cells(&self.message, count),
        };
        let (mut arriving, mut mail) = (cells(&self.message, count), Mail::new(count));
        let all: Vec<u32> = (0..count as u32).collect();
        vertices.assign(&self.init, &self.value, &all)?;

        let rounds = self.max_steps.unwrap_or(count + SPARE_ROUNDS);
        let mut active = all.clone();
        for _ in 0..rounds {
            if active.is_empty() {
                break;
            }
            self.send(&vertices, &active, arriving.as_mut(), &mut mail)?;
            std::mem::swap(&mut vertices.messages, &mut arriving);
            active = vertices.assign(&self.update, &self.value, &mail.take())?;
        }
        if self.max_steps.is_none() && !active.is_empty() {
            fail!(
                "the values have not settled after {rounds} rounds; check `update`, or give \
                 `max_steps` to take them as they are"
            );
        }
        let note =
            "pregel: stopped at `max_steps`, when the values of {} vertices had just changed";
        input.task.note(note, active.len());
        index.give(vertices.values.get(&all), out)
    }
}

impl Pregel {
    fn send(
        &self,
        vertices: &Vertices,
        active: &[u32],
        arriving: &mut dyn Cells,
        mail: &mut Mail,
    ) -> Result<()> {
        let graph = &vertices.index.graph;
        let own_arcs = |&tail: &u32| graph.arcs(tail as usize).map(move |arc| (tail, arc as u32));
        let mut waiting = active.iter().flat_map(own_arcs).peekable();
        while waiting.peek().is_some() {
            let (tails, arcs): (Vec<u32>, Vec<u32>) = waiting.by_ref().take(WINDOW).unzip();
            let blocks = tails.par_chunks(BLOCK_ROWS).zip(arcs.par_chunks(BLOCK_ROWS));
            let sent = blocks.map(|(tails, arcs)| {
                let heads: Vec<u32> = arcs.iter().map(|arc| graph.heads[*arc as usize]).collect();
                (heads, vertices.evaluate(&self.send, &self.message, tails, arcs))
            });
            for (heads, messages) in sent.collect::<Vec<_>>() {
                arriving.merge(&heads, &messages?, self.merge, mail)?;
            }
        }
        Ok(())
    }
}

struct Vertices<'a> {
    index: &'a Index<'a>,
    values: Box<dyn Cells>,
    /// Those of the last round. Only the vertices that had one then are ever read.
    messages: Box<dyn Cells>,
}

impl Vertices<'_> {
    /// Gives some vertices new values, and returns those that changed.
    fn assign(&mut self, formula: &Formula, to: &DataType, vertices: &[u32]) -> Result<Vec<u32>> {
        let blocks = vertices.par_chunks(BLOCK_ROWS);
        let values: Vec<_> = blocks.map(|block| self.evaluate(formula, to, block, &[])).collect();
        let mut changed = Vec::new();
        for (block, values) in vertices.chunks(BLOCK_ROWS).zip(values) {
            self.values.set(block, &values?, &mut changed);
        }
        Ok(changed)
    }

    /// A row for each of `vertices`, which for `send` are the tails of `arcs`.
    fn evaluate(
        &self,
        formula: &Formula,
        to: &DataType,
        vertices: &[u32],
        arcs: &[u32],
    ) -> Result<ArrayRef> {
        let Index { names, graph, .. } = self.index;
        let degree = |vertex: &u32| graph.arcs(*vertex as usize).len() as i64;
        let arcs = || arcs.iter().map(|arc| *arc as usize);
        let input = |seen: &Seen| -> Result<ArrayRef> {
            Ok(match (seen, graph.weights) {
                (Seen::Vertex, _) => take(names, &UInt32Array::from(vertices.to_vec()), None)?,
                (Seen::Degree, _) => {
                    Arc::new(Int64Array::from_iter_values(vertices.iter().map(degree)))
                }
                (Seen::Value, _) => self.values.get(vertices),
                (Seen::Message, _) => self.messages.get(vertices),
                (Seen::Weight, Weights::Ones) => {
                    Arc::new(Int64Array::from_value(1, vertices.len()))
                }
                (Seen::Weight, Weights::Whole(weights)) => {
                    Arc::new(Int64Array::from_iter_values(arcs().map(|arc| weights[arc])))
                }
                (Seen::Weight, Weights::Real(weights)) => {
                    Arc::new(Float64Array::from_iter_values(arcs().map(|arc| weights[arc])))
                }
            })
        };
        let inputs = formula.reads.iter().map(input).collect::<Result<_>>()?;
        exactly(&formula.program.compiled()?.evaluate(inputs, vertices.len(), None)?, to)
    }
}
