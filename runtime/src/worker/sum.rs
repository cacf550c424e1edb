//! The tasks of a pass: maps and partial sums over a span, then their merging, fold by fold.

use std::time::Instant;

use arrow::array::ArrayRef;
use rayon::prelude::*;
use sheaf_compiler::plan::{JobKind, Kind};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{Error, Folds, Keys, Result, State, bytes_of};

use super::call::{Call, guarded};
use super::source::Source;
use super::{Run, States, Tally};
use crate::stage::Table;
use crate::store::{Entry, Holds, Parcel};

/// Partial sums are merged this many at a time, so that few are in memory at once.
const PARTIALS: usize = 16;

/// Whether the task for a fold (or for every fold) and a part of a split takes a kind of sum.
pub fn is_summed(kind: Kind, folds: &Folds, fold: Option<usize>, part: usize) -> bool {
    match (kind, fold) {
        (Kind::Sum { per_part: true, .. }, None) => {
            (0..folds.count()).any(|f| folds.sees(f, Over::Training, part))
        }
        (Kind::Sum { per_part: false, over }, Some(fold)) => folds.sees(fold, over, part),
        _ => false,
    }
}

impl Run {
    /// Gives the piece's blocks, if it read a piece of a scan.
    pub(super) fn pass(&self, span: usize, fold: Option<usize>) -> Result<Option<(NodeId, Table)>> {
        let (plan, job) = (self.plan(), self.job());
        let JobKind::Pass(id) = job.kind else { return Err(Error::new("this job is not a pass")) };
        let table = self.stage.tables.get(&id);
        let is_mine = |sum: &NodeId| match table.filter(|_| plan[id].split.is_some()) {
            Some(table) => is_summed(plan[*sum].kind, &table.folds, fold, table.part_of(span)),
            None => true,
        };
        let sums: Vec<NodeId> = self.nodes().filter(is_mine).collect();
        let program = self.program(&[&sums[..], &job.keeps].concat());
        let sources: Box<dyn Iterator<Item = Source>> = match table {
            Some(table) => {
                Box::new(table.blocks[table.spans[span].clone()].iter().map(Source::stored))
            }
            None => Box::new(self.scan(id, span)),
        };

        let mut blocks = Vec::new();
        let mut partials: Vec<Vec<Result<ArrayRef>>> = vec![Vec::new(); sums.len()];
        for source in sources {
            self.check_not_stopped()?;
            blocks.push(source.block.clone());
            let place = source.block.place;
            let values = self.evaluate(&program, source, fold.unwrap_or(0));
            if !job.keeps.is_empty() {
                let kept = job.keeps.iter().map(|id| (*id, values.array(*id)));
                self.leave(Holds::Blocks, place, kept.collect())?;
            }
            for (id, partials) in sums.iter().zip(&mut partials) {
                partials.push(values.array(*id));
                if partials.len() == PARTIALS {
                    *partials = vec![self.merge(*id, partials.drain(..))];
                }
            }
        }
        if !sums.is_empty() {
            let merged = sums.iter().zip(partials).map(|(id, mut partials)| match partials.len() {
                1 => (*id, partials.remove(0)),
                _ => (*id, self.merge(*id, partials.into_iter())),
            });
            self.leave(Holds::Partials, (span, fold.map_or(0, |fold| fold + 1)), merged.collect())?;
        }
        Ok(table.is_none().then(|| (id, Table { blocks, ..Table::default() })))
    }

    pub(super) fn merge(
        &self,
        id: NodeId,
        partials: impl Iterator<Item = Result<ArrayRef>>,
    ) -> Result<ArrayRef> {
        let partials: Vec<State> =
            partials.map(|array| array.map(State::new)).collect::<Result<_>>()?;
        let (start, (runner, settings)) = (Instant::now(), self.operator(id)?);
        let merged = guarded(|| (runner.merge)(settings, &partials));
        self.tally(self.unit_of(id), Tally::since(start, 0, 0));
        merged.map_err(|error| self.failure(id, error))
    }

    pub(super) fn reduce(&self, fold: usize) -> Result<()> {
        let plan = self.plan();
        let mut states = States::default();
        if let JobKind::Pass(table) = self.job().kind {
            states.extend(self.merge_spans(table, fold)?);
        }
        for unit in &self.job().derives {
            let start = Instant::now();
            let state = |id| states.get(&id).cloned().unwrap_or_else(|| self.state(id, fold));
            let derive = |call: &Call| match plan[call.first].by {
                Some(by) => Keys(state(by.keys)?).derive(&call.runner, call.members, &call.task),
                None => (call.runner.derive)(call.members, &call.task),
            };
            let mut made = Vec::new();
            let payload =
                |id: NodeId| Some((id, Ok(plan[id].operator.as_ref()?.payload.clone()?.0)));
            made.extend(plan[*unit].nodes().filter_map(payload));
            for batch in self.batches(plan[*unit].nodes().skip(made.len()), usize::MAX) {
                made.extend(batch.iter().copied().zip(self.call(&batch, fold, &state, &derive)));
            }
            let bytes =
                made.iter().filter_map(|(_, array)| array.as_ref().ok()).map(bytes_of).sum();
            self.tally(*unit, Tally::since(start, 0, bytes));
            states.extend(made.into_iter().map(|(id, array)| (id, array.map(State::new))));
        }
        let arrays =
            states.into_iter().map(|(id, state)| (id, state.map(|state| state.array().clone())));
        self.leave(Holds::States, (fold, 0), arrays.collect::<Parcel>())
    }

    /// A fold's sums, from the spans that it sees, in their order.
    fn merge_spans(&self, id: NodeId, fold: usize) -> Result<Vec<(NodeId, Result<State>)>> {
        let (plan, table) = (self.plan(), &self.stage.tables[&id]);
        let mut merged = Vec::new();
        for unit in self.job().units.iter().map(|unit| &plan[*unit]) {
            let Kind::Sum { over, per_part } = plan[unit.families[0][0]].kind else { continue };
            let task = if per_part || plan[id].split.is_none() { 0 } else { fold + 1 };
            let spans = (0..table.spans.len())
                .filter(|span| table.folds.sees(fold, over, table.part_of(*span)));
            let entries =
                spans.map(|span| self.open(self.stage.job, Holds::Partials, (span, task)));
            let entries: Vec<_> = entries.collect::<Result<_>>()?;
            let merge = |id: NodeId| (id, self.merge_all(id, &entries).map(State::new));
            merged.par_extend(unit.nodes().collect::<Vec<_>>().into_par_iter().map(merge));
        }
        Ok(merged)
    }

    /// The tree of merges follows from the number of spans alone.
    fn merge_all(&self, id: NodeId, spans: &[Entry]) -> Result<ArrayRef> {
        if spans.len() <= PARTIALS {
            return self.merge(id, spans.iter().map(|span| span.get(id)));
        }
        let each = PARTIALS.pow((spans.len() - 1).ilog(PARTIALS));
        let some: Vec<_> = spans.par_chunks(each).map(|some| self.merge_all(id, some)).collect();
        self.merge(id, some.into_iter())
    }

    /// About what a task of a pass holds: a block, and a few times as much that is made from it.
    pub(super) fn pass_bytes(&self, span: usize) -> usize {
        let JobKind::Pass(id) = self.job().kind else { return 0 };
        let Some(table) = self.stage.tables.get(&id) else {
            return self.piece_bytes(id, 0).min(self.worker.config.reader_memory());
        };
        let blocks = &table.blocks[table.spans[span].clone()];
        (4 * blocks.iter().map(|block| block.bytes).max().unwrap_or(0))
            .min(self.worker.config.memory / 2)
    }
}
