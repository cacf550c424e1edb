//! The rows of a gather: a fold's blocks, fetched from the store and mapped as they are asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use sheaf_compiler::plan::{Kind, UnitId};
use sheaf_compiler::{NodeId, Shape};
use sheaf_steps::operator::{Block, Result, Rows};

use super::call::Call;
use super::needs::{Claim, Measured};
use super::program::Program;
use super::source::Source;
use super::{Run, Tally, lock};
use crate::stage;

/// At most this many blocks are measured, and one of every this many.
const SAMPLES: usize = 8;
const SAMPLE_EVERY: usize = 16;

/// What all the calls of one task have in common.
pub struct Blocks<'a> {
    pub run: &'a Run,
    pub stored: Vec<&'a stage::Block>,
    pub fold: usize,
    pub shuffle: Option<UnitId>,
    /// Whether they are so few that nothing need be measured.
    pub are_few: bool,
    /// By the inputs that were read.
    pub measured: Mutex<HashMap<Vec<NodeId>, Measured>>,
}

pub struct Group<'a, 'b> {
    blocks: &'a Blocks<'a>,
    call: &'a Call<'a>,
    claim: &'a Claim<'b>,
    program: Arc<Program>,
}

impl<'a, 'b> Group<'a, 'b> {
    /// Fails unless the memory that the call needs can be had now.
    pub fn new(blocks: &'a Blocks, call: &'a Call, claim: &'a Claim<'b>) -> Result<Self> {
        let (run, node) = (blocks.run, &blocks.run.plan()[call.first]);
        let goals: Vec<NodeId> = call.inputs.iter().copied().chain(node.rows).collect();
        let group = Self { blocks, call, claim, program: run.program(&goals) };
        if blocks.are_few {
            return Ok(group);
        }
        group.raise(|measured| {
            let keys = node.by.map(|by| run.length(Some(by.keys)));
            measured.need(&call.runner, call.members, keys, run.length(node.classes))
        })?;
        Ok(group)
    }

    fn raise(&self, bytes: impl Fn(&Measured) -> f64) -> Result<()> {
        let known = lock(&self.blocks.measured).get(self.call.inputs).cloned();
        let measured = known.map_or_else(|| self.measure(), Ok)?;
        lock(&self.blocks.measured).insert(self.call.inputs.to_vec(), measured.clone());
        self.claim.raise(bytes(&measured), measured.rows)
    }

    fn measure(&self) -> Result<Measured> {
        let lengths = self.lengths()?;
        let filled: Vec<usize> = (0..lengths.len()).filter(|at| lengths[*at] > 0).collect();
        let mut measured = Measured::of(lengths.iter().sum());
        for some in filled.chunks(filled.len().div_ceil(SAMPLES).max(SAMPLE_EVERY)) {
            measured.add(&self.block(some[some.len() / 2])?);
        }
        Ok(measured)
    }

    /// How many rows each block gives.
    fn lengths(&self) -> Result<Vec<usize>> {
        let Blocks { run, stored, fold, .. } = self.blocks;
        let rows = run.plan()[self.call.first].rows;
        let Some(filter) = rows.filter(|rows| run.plan()[*rows].kind == Kind::Filter) else {
            return Ok(stored.iter().map(|block| block.rows).collect());
        };
        let program = run.program(&[filter]);
        let length =
            |block| run.evaluate(&program, Source::stored(block), *fold).rows(self.call.first);
        stored.iter().copied().map(length).collect()
    }
}

impl Rows for Group<'_, '_> {
    fn blocks(&self) -> usize {
        self.blocks.stored.len()
    }

    fn block(&self, index: usize) -> Result<Block> {
        let Blocks { run, stored, fold, shuffle, .. } = self.blocks;
        run.check_not_stopped()?;
        let (start, block) = (Instant::now(), stored[index]);
        let values = run.evaluate(&self.program, Source::stored(block), *fold);
        if let Some(shuffle) = shuffle {
            run.tally(*shuffle, Tally::since(start, block.rows, values.loaded));
        }
        values.block(self.call, false)
    }

    fn at_most(&self) -> usize {
        self.blocks.stored.iter().map(|block| block.rows).sum()
    }

    fn hold(&self, peak: &dyn Fn(Shape) -> f64) -> Result<()> {
        let share = self.blocks.run.worker.config.machine().task_memory;
        if self.blocks.are_few && peak(Shape::default()) < share / 2.0 {
            return Ok(());
        }
        self.raise(|measured| peak(measured.shape()))
    }
}
