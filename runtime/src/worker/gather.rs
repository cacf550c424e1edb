//! The task of a gather: one bundle of variants over all the rows of one fold.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use sheaf_compiler::plan::{Kind, UnitId, UnitKind};
use sheaf_compiler::{NodeId, Over};
use sheaf_steps::operator::{Block, Error, Keys, Notes, Result, Rows, Task};

use super::call::Call;
use super::program::Program;
use super::source::Source;
use super::{Run, Tally};
use crate::cache::Slot;
use crate::stage;
use crate::store::{Holds, bytes_of};

impl Run {
    pub(super) fn gather(
        &self,
        unit: UnitId,
        families: &[Vec<NodeId>],
        fold: usize,
        parcel: usize,
    ) -> Result<()> {
        let (plan, nodes, start) = (self.plan(), families.concat(), Instant::now());
        let first = &plan[nodes[0]];
        let over = if let Kind::Gather(over) = first.kind { over } else { Over::All };
        let table = plan.table_of(nodes[0]).and_then(|table| self.stage.tables.get(&table));
        let blocks: Vec<_> =
            table.ok_or_else(|| Error::new("a table is missing"))?.seen(fold, over).collect();
        let shuffle = plan[unit]
            .inputs
            .first()
            .copied()
            .filter(|input| plan[*input].kind == UnitKind::Shuffle);

        let gather = |call: &Call| {
            let goals: Vec<NodeId> = call.inputs.iter().copied().chain(first.rows).collect();
            let rows = Group {
                run: self,
                call,
                program: self.program(&goals),
                blocks: &blocks,
                fold,
                shuffle,
            };
            match first.by {
                Some(by) => {
                    // A group with no score in some fold has not failed to be fitted.
                    let unsaid = Notes::default();
                    let task = if over == Over::HeldOut {
                        Task { notes: &unsaid, ..call.task }
                    } else {
                        call.task
                    };
                    Keys(self.state(by.keys, fold)?).gather(
                        &call.runner,
                        call.members,
                        &rows,
                        &task,
                    )
                }
                None => (call.runner.gather)(call.members, &rows, &call.task),
            }
        };
        let states = self.recalling(&nodes, Slot::State(fold), |nodes| {
            let states = self.call(nodes, fold, &|id| self.state(id, fold), &gather);
            let rows = blocks.iter().map(|block| block.rows).sum();
            let bytes = states.iter().flatten().map(bytes_of).sum();
            self.tally(unit, Tally { tasks: 1, ..Tally::since(start, rows, bytes) });
            let moved = self.moved.swap(0, Ordering::Relaxed);
            shuffle.inspect(|shuffle| {
                self.tally(*shuffle, Tally { tasks: 1, moved, ..Tally::default() })
            });
            states
        });
        self.leave(Holds::States, (fold, parcel), nodes.into_iter().zip(states).collect())
    }
}

/// A fold's blocks, fetched from the store and mapped as they are asked for.
struct Group<'a> {
    run: &'a Run,
    call: &'a Call<'a>,
    program: Arc<Program>,
    blocks: &'a [&'a stage::Block],
    fold: usize,
    shuffle: Option<UnitId>,
}

impl Rows for Group<'_> {
    fn blocks(&self) -> usize {
        self.blocks.len()
    }

    fn block(&self, index: usize) -> Result<Block> {
        self.run.check_not_stopped()?;
        let (start, block) = (Instant::now(), self.blocks[index]);
        let values = self.run.evaluate(&self.program, Source::stored(block), self.fold);
        if let Some(shuffle) = self.shuffle {
            self.run.tally(shuffle, Tally::since(start, block.rows, values.loaded));
        }
        values.block(self.call, false)
    }

    fn at_most(&self) -> usize {
        self.blocks.iter().map(|block| block.rows).sum()
    }
}
