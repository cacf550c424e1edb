//! The variants that an operator is given together, and the task that they run in.

use std::sync::{Mutex, PoisonError};

use arrow::array::ArrayRef;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sheaf_compiler::merge::Audience;
use sheaf_kernels::random::Random;

use super::{Outputs, Result, State};

/// Variants of one operator over the same rows. It is never empty.
pub struct Batch<'a, O> {
    pub variants: Vec<Variant<'a, O>>,
    pub task: &'a Task<'a>,
}

pub struct Variant<'a, O> {
    pub op: &'a O,
    pub states: &'a [State],
    /// Where each of its inputs is in the block. Unless the operator `mixes_inputs`, all variants
    /// have the same inputs, and this counts from 0.
    pub inputs: &'a [usize],
    /// Equal for neighbours that differ only in the settings that nest.
    pub(super) family: usize,
}

impl<'a, O: Sync> Batch<'a, O> {
    /// For an operator whose variants share nothing.
    pub fn each(&self, one: impl FnMut(&Variant<'a, O>) -> Result<ArrayRef>) -> Outputs {
        Ok(self.variants.iter().map(one).collect())
    }

    /// The same, where one variant is worth a thread.
    pub fn each_in_parallel(
        &self,
        one: impl Fn(&Variant<'a, O>) -> Result<ArrayRef> + Send + Sync,
    ) -> Outputs {
        Ok(self.variants.par_iter().map(one).collect())
    }

    /// Calls `run` with each group of variants that are `alike`, and so can share one call of a
    /// kernel. It gives a result for each of them, in order.
    pub fn by_groups(
        &self,
        alike: impl Fn(&Variant<'a, O>, &Variant<'a, O>) -> bool,
        mut run: impl FnMut(&[&Variant<'a, O>]) -> Outputs,
    ) -> Outputs {
        let (leaders, places) = distinct(self.variants.iter(), |a, b| alike(a, b));
        let mut groups = vec![Vec::new(); leaders.len()];
        places.into_iter().enumerate().for_each(|(at, place)| groups[place].push(at));
        let mut results = Vec::new();
        for group in groups {
            let variants: Vec<_> = group.iter().map(|at| &self.variants[*at]).collect();
            results.extend(group.into_iter().zip(run(&variants)?));
        }
        results.sort_by_key(|(at, _)| *at);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// The variants in order, by family: one fit at a family's largest size serves all of it.
    pub fn families(&self) -> impl Iterator<Item = &[Variant<'a, O>]> {
        self.variants.chunk_by(|a, b| a.family == b.family)
    }
}

/// The first of each set of `items` that are the `same`, and for every item the place of its own.
pub fn distinct<T>(
    items: impl Iterator<Item = T>,
    same: impl Fn(&T, &T) -> bool,
) -> (Vec<T>, Vec<usize>) {
    let mut firsts = Vec::new();
    let place = |item: T| {
        firsts.iter().position(|first| same(first, &item)).unwrap_or_else(|| {
            firsts.push(item);
            firsts.len() - 1
        })
    };
    let places = items.map(place).collect();
    (firsts, places)
}

#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// Names the fold and the `by:` key.
    pub group: u64,
    /// The bytes that it may hold at its peak. A result must not depend on this.
    pub memory: usize,
    pub notes: &'a Notes,
}

impl Task<'_> {
    /// This group's random stream, for a seed from `Lowering::seed`.
    pub fn random(&self, seed: u64) -> Random {
        Random::new(seed).keyed(self.group)
    }

    /// Tells the user something that fails nothing. Equal notes are shown once, with their counts
    /// added up and put in place of `{}`.
    pub fn note(&self, text: impl Into<String>, count: usize) {
        if count > 0 {
            self.notes.add(Note::Count(text.into(), count));
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Note {
    Count(String, usize),
    /// A variant, by its axes, and why it failed.
    Failed(String, String),
    /// In a plan that was merged from several runs: a note for some of them.
    For(Audience, Box<Note>),
}

impl Note {
    /// The note as one run of a merged plan gets it, if it does.
    pub fn for_run(&self, run: usize) -> Option<&Note> {
        match self {
            Note::For(audience, note) => (audience >> run & 1 == 1).then_some(note),
            note => Some(note),
        }
    }

    /// Adds another's count to its own, if the two differ in nothing else.
    fn absorb(&mut self, other: &Note) -> bool {
        match (self, other) {
            (Note::Count(text, sum), Note::Count(same, count)) if text == same => *sum += count,
            (Note::For(ours, note), Note::For(theirs, other)) if ours == theirs => {
                return note.absorb(other);
            }
            _ => return false,
        }
        true
    }

    fn is_count(&self) -> bool {
        match self {
            Note::For(_, note) => note.is_count(),
            note => matches!(note, Note::Count(..)),
        }
    }
}

#[derive(Debug, Default)]
pub struct Notes(Mutex<Vec<Note>>);

impl Notes {
    pub fn add(&self, note: Note) {
        let mut notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !(note.is_count() && notes.iter_mut().any(|known| known.absorb(&note))) {
            notes.push(note);
        }
    }

    pub fn take(&self) -> Vec<Note> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
