//! Finds a pipeline's variants by lowering it.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::assignment::Pick;
use super::{Assignment, Compiler, Effort, Frame, Lowered, Lowering, Stop};
use crate::check::{Call, Link};
use crate::diagnostic::{Diagnostic, Span};
use crate::graph::{Owner, unite};
use crate::plan::{NodeId, Share, Sweep};
use crate::value::{AxisId, Value};

pub const MAX_VARIANTS: u64 = 100_000;
/// A grid this many times the size of a sample is expanded and shuffled; a larger one is drawn from.
const EXPANDED: u64 = 4;

/// The steps that lead to a collecting step, with that step's own lowering.
#[derive(Clone, Debug)]
pub struct Upstream {
    pub(super) links: Vec<Link>,
    pub(super) last: Option<Rc<Call>>,
    pub(super) span: Span,
}

#[derive(Clone, Debug)]
pub enum Wanted {
    All,
    /// At most this many, at random.
    Sample {
        count: usize,
        seed: u64,
    },
    These(Vec<Assignment>),
}

/// Variants in order: by their axes, unless particular ones were asked for.
pub struct Variants {
    pub axes: Vec<String>,
    pub all: Vec<Variant>,
    ids: Vec<AxisId>,
}

pub struct Variant {
    /// Its value, or its label, on each axis: null on one that it never read.
    pub values: Vec<Value>,
    pub frame: Rc<Frame>,
    pub assignment: Assignment,
}

type Found = Vec<(Assignment, Rc<Frame>)>;

impl Lowering<'_, '_> {
    /// Lowers some variants, and takes on the first one's frame.
    pub fn variants(&mut self, upstream: &Upstream, wanted: Wanted) -> Lowered<Variants> {
        let variants = self.compiler.expand(upstream, wanted)?;
        if let Some(first) = variants.all.first() {
            self.frame = Frame::clone(&first.frame);
        }
        Ok(variants)
    }

    /// Says that a query joins variants. It lists its tables and its states variant by variant,
    /// equally many for each.
    pub fn joins(&mut self, query: NodeId, variants: usize) {
        self.join(query, (0..variants).collect(), None);
    }

    /// The same for one round of a search, which has these of all its variants.
    pub fn joins_round(&mut self, query: NodeId, variants: &[usize], effort: Effort) {
        self.join(query, variants.to_vec(), Some(effort));
    }

    fn join(&mut self, query: NodeId, members: Vec<usize>, round: Option<Effort>) {
        let (is_round, earlier_folds) =
            (round.is_some(), usize::from(round == Some(Effort::OtherFolds)));
        let name = self.compiler.program.statements[self.call.statement].name.clone();
        let sweep = Sweep { id: self.span().into(), name, query, members, is_round, earlier_folds };
        self.compiler.sweeps.push(sweep);
    }

    /// A variant with another value on its `axis`th axis, which need not be one of the sweep's.
    pub fn vary(
        &self,
        variants: &Variants,
        of: &Assignment,
        axis: usize,
        value: Value,
    ) -> Assignment {
        let (id, mut varied) = (variants.ids[axis], of.clone());
        let index = self.compiler.program.axes[id.0].add(value);
        varied.picks.iter_mut().filter(|pick| pick.axis == id).for_each(|pick| pick.index = index);
        varied
    }

    /// Takes on the frame that one variant has just before the collecting step.
    pub fn replay(&mut self, upstream: &Upstream, variant: &Assignment) -> Lowered {
        self.frame = Frame::clone(&*self.compiler.chain(&upstream.links, None, variant)?);
        Ok(())
    }

    /// The axes that a variant read, and its values on them.
    pub fn choices(&self, variant: Option<&Assignment>) -> Vec<(String, String)> {
        let (program, variant) = (self.compiler.program, variant.unwrap_or(self.assignment));
        let choice = |pick: &Pick| {
            (program.axes[pick.axis.0].name.clone(), variant.shown(program, pick.axis).to_string())
        };
        variant.picks.iter().map(choice).collect()
    }
}

impl Compiler<'_> {
    pub(super) fn expand(&mut self, upstream: &Upstream, wanted: Wanted) -> Lowered<Variants> {
        let count = self.program.count_variants(&upstream.links, upstream.last.as_deref());
        let is_given = matches!(wanted, Wanted::These(_));
        let mut found = match wanted {
            Wanted::These(variants) => self.complete(upstream, variants, |_, length| 0..length)?,
            Wanted::All if count > MAX_VARIANTS => return Err(too_many(upstream, Some(count))),
            Wanted::All => {
                self.complete(upstream, vec![Assignment::default()], |_, length| 0..length)?
            }
            Wanted::Sample { count: wanted, seed } => self.sample(upstream, count, wanted, seed)?,
        };
        // Axes come in the order of the steps that read them, and within a step as written.
        let mut read: IndexMap<Span, Vec<AxisId>> = IndexMap::new();
        for pick in found.iter().flat_map(|(assignment, _)| &assignment.picks) {
            unite(read.entry(pick.read_at).or_default(), &[pick.axis]);
        }
        let ids: Vec<AxisId> =
            read.into_values().flat_map(|axes| axes.into_iter().sorted()).unique().collect();
        if !is_given {
            found.sort_by_cached_key(|(variant, _)| {
                ids.iter().map(|id| variant.index_of(*id)).collect::<Vec<_>>()
            });
        }
        let mut all = Vec::with_capacity(found.len());
        for (assignment, mut frame) in found {
            if matches!(self.options.share, Share::None | Share::Scan) {
                self.owners += 1;
                let outer = std::mem::replace(&mut self.owner, Owner(self.owners));
                let own = self.variant(upstream, &assignment);
                self.owner = outer;
                frame = own?;
            }
            let values = ids.iter().map(|id| assignment.shown(self.program, *id)).collect();
            assignment.consulted.take();
            all.push(Variant { values, frame, assignment });
        }
        let axes = ids.iter().map(|id| self.program.axes[id.0].name.clone()).collect();
        Ok(Variants { axes, all, ids })
    }

    fn variant(&mut self, upstream: &Upstream, assignment: &Assignment) -> Lowered<Rc<Frame>> {
        let frame = self.chain(&upstream.links, None, assignment)?;
        upstream
            .last
            .as_ref()
            .map_or(Ok(frame.clone()), |call| self.call(call, Some(frame), assignment))
    }

    /// Lowers variants. Where one reads an axis that it has no value for, it becomes a variant for
    /// each of the indices that `branch` gives.
    fn complete(
        &mut self,
        upstream: &Upstream,
        mut open: Vec<Assignment>,
        branch: impl Fn(&Assignment, u64) -> std::ops::Range<u64>,
    ) -> Lowered<Found> {
        let (mut found, mut waiting) = (Vec::new(), 0);
        open.reverse();
        while let Some(assignment) = open.pop() {
            let outcome = self.variant(upstream, &assignment);
            assignment.consulted.take();
            match outcome {
                Ok(frame) => found.push((assignment, frame)),
                Err(Stop::Again(span, hint)) => open.push(assignment.with_hint(span, hint)),
                Err(Stop::Fork(axis)) => {
                    let indices = branch(&assignment, self.program.axes[axis.0].count());
                    let known = (found.len() + open.len() + waiting) as u64;
                    if (indices.end - indices.start).saturating_add(known) > MAX_VARIANTS {
                        return Err(too_many(upstream, None));
                    }
                    open.extend(indices.rev().map(|index| {
                        let mut next = assignment.clone();
                        next.picks.push(Pick { axis, index, read_at: self.forked_at });
                        next
                    }));
                }
                // The others go on, so that one plan answers the questions of all.
                Err(Stop::Wait) => waiting += 1,
                Err(stop) => return Err(stop),
            }
        }
        if waiting > 0 { Err(Stop::Wait) } else { Ok(found) }
    }

    fn sample(
        &mut self,
        upstream: &Upstream,
        count: u64,
        wanted: usize,
        seed: u64,
    ) -> Lowered<Found> {
        if wanted as u64 > MAX_VARIANTS {
            return Err(too_many(upstream, Some(wanted as u64)));
        }
        let draw = |key: (usize, usize)| crate::hash_to_number(&format!("{seed} {key:?}"));
        let start = || vec![Assignment::default()];
        let most = (EXPANDED * wanted as u64).min(MAX_VARIANTS);
        if count <= most {
            // A program may read axes that its step does not mention, and those were not counted.
            let seen = Cell::new(1_u64);
            let all = self.complete(upstream, start(), |_, length| {
                seen.set(seen.get().saturating_add(length.saturating_sub(1)));
                if seen.get() <= most { 0..length } else { 0..0 }
            })?;
            if seen.get() <= most {
                let shuffled =
                    all.into_iter().enumerate().sorted_by_cached_key(|(at, _)| draw((*at, 0)));
                return Ok(shuffled.take(wanted).map(|(_, variant)| variant).collect());
            }
        }
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        // Axes that some variants never read may leave fewer than were counted.
        for attempt in 0..20 * wanted {
            let one = |variant: &Assignment, length: u64| {
                let index = draw((attempt, variant.picks.len())) % length;
                index..index + 1
            };
            let is_new = |(variant, _): &(Assignment, _)| {
                seen.insert(
                    variant.picks.iter().map(|pick| (pick.axis, pick.index)).collect::<Vec<_>>(),
                )
            };
            found.extend(self.complete(upstream, start(), one)?.into_iter().filter(is_new));
            if found.len() == wanted {
                break;
            }
        }
        Ok(found)
    }
}

fn too_many(upstream: &Upstream, count: Option<u64>) -> Stop {
    let count = count
        .filter(|count| *count < u64::MAX)
        .map_or("too many".into(), |count| count.to_string());
    let help = "the limit is 100,000: sweep fewer values, or sample them with \
                `score(.., search: \"random\", budget: 100)`";
    Diagnostic::new(upstream.span, format!("this pipeline has {count} variants"), help).into()
}
