//! Finds a pipeline's variants by lowering it, and lowers what they have in common once.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::{Assignment, Column, Features, Frame, Lowered, Lowering, Stop, Task};
use crate::catalog::Catalog;
use crate::check::{Call, Link, Program};
use crate::diagnostic::{Diagnostic, Span};
use crate::graph::{Graph, Owner, unite};
use crate::plan::{NodeId, Output, Share};
use crate::value::{AxisId, Value, ValueKind};
use crate::{Language, Options};

pub const MAX_VARIANTS: u64 = 100_000;

/// The variants that reach a collecting step, in order.
pub struct Variants {
    pub axes: Vec<String>,
    pub all: Vec<Variant>,
}

pub struct Variant {
    /// Its value, or its label, on each axis: null on one that it never read.
    pub values: Vec<Value>,
    pub frame: Rc<Frame>,
}

/// A query that joins variants into one table. It lists its tables and its states variant by
/// variant, equally many for each.
#[derive(Clone, Copy)]
pub(crate) struct Collector {
    pub query: NodeId,
    pub variants: usize,
}

pub(crate) struct Compiler<'a> {
    pub program: &'a Program,
    pub language: &'a Language,
    pub catalog: &'a dyn Catalog,
    pub options: &'a Options,
    pub graph: Graph,
    pub outputs: Vec<Output>,
    pub collectors: Vec<Collector>,
    pub(super) owner: Owner,
    /// The columns are held so that their address stays theirs.
    pub(super) features: HashMap<FeatureKey, (Rc<Vec<Column>>, Features)>,
    owners: usize,
    statement: usize,
    /// The step that last stopped to fork.
    forked_at: Span,
    lowered: HashMap<StepKey, Known>,
    collected: HashMap<usize, Lowered<Rc<Frame>>>,
}

type FeatureKey = (*const Vec<Column>, NodeId, Vec<Arc<str>>);

/// A step, its input, and the values of the axes that it has read so far.
#[derive(Clone, PartialEq, Eq, Hash)]
struct StepKey {
    call: usize,
    input: Option<*const Frame>,
    owner: Owner,
    tasks: Vec<(Span, Task)>,
    indices: Vec<u64>,
}

enum Known {
    Reads(AxisId),
    Gives(Rc<Frame>),
}

impl<'a> Compiler<'a> {
    pub fn new(
        program: &'a Program,
        language: &'a Language,
        catalog: &'a dyn Catalog,
        options: &'a Options,
    ) -> Self {
        Self {
            program,
            language,
            catalog,
            options,
            graph: Graph::default(),
            outputs: Vec::new(),
            collectors: Vec::new(),
            owner: Owner::default(),
            features: HashMap::new(),
            owners: 0,
            statement: 0,
            forked_at: Span::default(),
            lowered: HashMap::new(),
            collected: HashMap::new(),
        }
    }

    /// Lowers every variant of a statement, whether or not anything reads them.
    pub fn statement(&mut self, index: usize) -> Lowered {
        self.statement = index;
        let chain = &self.program.statements[index].chain;
        self.expand(&chain.links, None, chain.span).map(drop)
    }

    /// One variant of some links. With no input, the first of them gives a table.
    pub(super) fn chain(
        &mut self,
        links: &[Link],
        input: Option<Rc<Frame>>,
        assignment: &Assignment,
    ) -> Lowered<Rc<Frame>> {
        let (mut frame, mut rest) = (input, links);
        if let Some(at) = links.iter().rposition(Link::collects)
            && let Link::Call(call) = &links[at]
        {
            if frame.is_some() {
                let message = format!("`{}` cannot be part of a parameter", call.step.name);
                return Err(Diagnostic::new(call.span, message, "write it in the pipeline").into());
            }
            (frame, rest) = (Some(self.collect(&links[..at], call)?), &links[at + 1..]);
        }
        for link in rest {
            frame = Some(match link {
                Link::Call(call) => self.call(call, frame, assignment)?,
                Link::Chain(chain) => self.chain(&chain.links, frame, assignment)?,
                Link::Choice(id) => {
                    let axis = &self.program.axes[id.0];
                    self.forked_at = axis.span;
                    let index = assignment.index_of(*id).ok_or(Stop::Fork(*id))?;
                    let ValueKind::Chain(chain) = axis.get(index).0.kind else { continue };
                    self.chain(&chain.links, frame, assignment)?
                }
            });
        }
        Ok(frame.expect("a pipeline starts with a table"))
    }

    /// One step of one variant. It is only lowered if no variant has yet reached it with the same
    /// input and the same values on the axes that it reads.
    fn call(
        &mut self,
        call: &Call,
        input: Option<Rc<Frame>>,
        assignment: &Assignment,
    ) -> Lowered<Rc<Frame>> {
        let mut key = StepKey {
            call: call.id,
            input: input.as_ref().map(Rc::as_ptr),
            owner: self.owner,
            tasks: assignment.tasks.clone(),
            indices: Vec::new(),
        };
        self.forked_at = call.span;
        let start = assignment.consulted.borrow().len();
        while let Some(known) = self.lowered.get(&key) {
            match known {
                Known::Gives(frame) => return Ok(frame.clone()),
                Known::Reads(axis) => {
                    key.indices.push(assignment.index_of(*axis).ok_or(Stop::Fork(*axis))?);
                }
            }
        }
        let frame = self.lower(call, input.as_deref(), assignment, call.step.lower)?;
        let read: Vec<AxisId> =
            assignment.consulted.borrow()[start..].iter().copied().unique().collect();
        key.indices.clear();
        for axis in read {
            self.lowered.insert(key.clone(), Known::Reads(axis));
            key.indices.extend(assignment.index_of(axis));
        }
        self.lowered.insert(key, Known::Gives(frame.clone()));
        Ok(frame)
    }

    fn lower(
        &mut self,
        call: &Call,
        input: Option<&Frame>,
        assignment: &Assignment,
        lower: impl FnOnce(&mut Lowering) -> Lowered,
    ) -> Lowered<Rc<Frame>> {
        let frame = input.cloned().unwrap_or_else(|| Frame::new(NodeId(0), Vec::new()));
        let reads = Default::default();
        let mut cx = Lowering { frame, by: None, compiler: self, call, assignment, reads };
        lower(&mut cx)?;
        unite(&mut cx.frame.unclaimed, &cx.reads.take());
        Ok(Rc::new(cx.frame))
    }

    /// The one table that a collecting step makes of the variants of `links`.
    fn collect(&mut self, links: &[Link], call: &Call) -> Lowered<Rc<Frame>> {
        if let Some(known) = self.collected.get(&call.id) {
            return known.clone();
        }
        let outer = std::mem::take(&mut self.owner);
        let frame = self.expand(links, Some(call), call.span).and_then(|variants| {
            let first = &variants.all[0].frame;
            let collect =
                |cx: &mut Lowering| call.step.collect.map_or(Ok(()), |f| f(cx, &variants));
            let frame = self.lower(call, Some(first), &Assignment::default(), collect)?;
            if frame.rows != first.rows {
                self.collectors.push(Collector { query: frame.rows, variants: variants.all.len() });
            }
            Ok(frame)
        });
        let frame = frame.map_err(|stop| match stop {
            Stop::Fork(axis) => {
                let message = format!("this argument of `{}` cannot be swept", call.step.name);
                Diagnostic::new(self.program.axes[axis.0].span, message, "give it one value").into()
            }
            other => other,
        });
        self.owner = outer;
        // Whether it must wait, or may never be read at all, depends on the statement that asks.
        if !matches!(frame, Err(Stop::Wait)) {
            self.collected.insert(call.id, frame.clone());
        }
        frame
    }

    fn expand(&mut self, links: &[Link], last: Option<&Call>, span: Span) -> Lowered<Variants> {
        let too_many = |count: String| {
            let message = format!("this pipeline has {count} variants");
            Diagnostic::new(span, message, "the limit is 100,000: sweep fewer values").into()
        };
        match self.program.count_variants(links, last) {
            u64::MAX => return Err(too_many("countless".into())),
            count if count > MAX_VARIANTS => return Err(too_many(count.to_string())),
            _ => {}
        }
        let variant = |compiler: &mut Self, assignment: &Assignment| {
            let frame = compiler.chain(links, None, assignment)?;
            last.map_or(Ok(frame.clone()), |call| compiler.call(call, Some(frame), assignment))
        };
        let mut found = Vec::new();
        let mut forks: IndexMap<Span, Vec<AxisId>> = IndexMap::new();
        let mut open = vec![Assignment::default()];
        while let Some(mut assignment) = open.pop() {
            let outcome = variant(self, &assignment);
            assignment.consulted.take();
            match outcome {
                Ok(frame) => found.push((assignment, frame)),
                Err(Stop::Retask(span, task)) => {
                    assignment.tasks.push((span, task));
                    open.push(assignment);
                }
                Err(Stop::Fork(axis)) => {
                    let count = self.program.axes[axis.0].count();
                    if count.saturating_add((found.len() + open.len()) as u64) > MAX_VARIANTS {
                        return Err(too_many("too many".into()));
                    }
                    unite(forks.entry(self.forked_at).or_default(), &[axis]);
                    open.extend((0..count).rev().map(|index| {
                        let mut next = assignment.clone();
                        next.indices.push((axis, index));
                        next
                    }));
                }
                Err(stop) => return Err(stop),
            }
        }
        // Axes come in the order of the steps that read them, and within a step as written.
        let axes: Vec<AxisId> =
            forks.into_values().flat_map(|a| a.into_iter().sorted()).unique().collect();
        found.sort_by_cached_key(|(assignment, _)| {
            axes.iter().map(|axis| assignment.index_of(*axis)).collect::<Vec<_>>()
        });
        let mut all = Vec::with_capacity(found.len());
        for (assignment, mut frame) in found {
            if matches!(self.options.share, Share::None | Share::Scan) {
                self.owners += 1;
                let outer = std::mem::replace(&mut self.owner, Owner(self.owners));
                frame = variant(self, &assignment)?;
                self.owner = outer;
            }
            let values = axes.iter().map(|axis| self.shown(*axis, &assignment)).collect();
            all.push(Variant { values, frame });
        }
        Ok(Variants {
            axes: axes.iter().map(|id| self.program.axes[id.0].name.clone()).collect(),
            all,
        })
    }

    /// What a variant's row says in an axis' column.
    fn shown(&self, id: AxisId, assignment: &Assignment) -> Value {
        let axis = &self.program.axes[id.0];
        let text = |text: &str| Value::new(ValueKind::Text(text.into()), axis.span);
        match assignment.index_of(id).map(|index| axis.get(index)) {
            None => Value::new(ValueKind::Null, axis.span),
            Some((_, Some(label))) => text(label),
            Some((mut value, None)) => {
                match assignment.resolve(self.program, &mut value, &mut Vec::new()) {
                    Ok(()) => value,
                    Err(_) => text(&value.to_string()),
                }
            }
        }
    }

    /// Stops a statement that reads what is yet to be written.
    pub(super) fn await_writers(&self, pattern: &str, span: Span) -> Lowered {
        let writers = self.program.writers.iter();
        let unwritten = writers.filter(|writer| !self.options.written.contains(&writer.statement));
        let awaited: Vec<_> = unwritten.filter(|w| self.catalog.covers(pattern, &w.path)).collect();
        match awaited.iter().find(|writer| writer.statement == self.statement) {
            Some(own) => {
                let message = format!("this pipeline reads \"{}\", and also writes it", own.path);
                Err(Diagnostic::new(span, message, "write to another path").into())
            }
            None if awaited.is_empty() => Ok(()),
            None => Err(Stop::Wait),
        }
    }
}
