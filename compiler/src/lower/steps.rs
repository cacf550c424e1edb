//! Lowers a variant's steps in turn, and what variants have in common only once.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::{Assignment, Column, Features, Frame, Hint, Lowered, Lowering, Stop};
use super::{Upstream, Wanted};
use crate::catalog::Catalog;
use crate::check::{Call, Link, Program};
use crate::diagnostic::{Diagnostic, Span};
use crate::graph::{Graph, Owner, unite};
use crate::plan::{NodeId, Output, Sweep};
use crate::value::{AxisId, ValueKind};
use crate::{Language, Options};

pub(crate) struct Compiler<'a> {
    pub program: &'a Program,
    pub language: &'a Language,
    pub catalog: &'a dyn Catalog,
    pub options: &'a Options,
    pub graph: Graph,
    pub outputs: Vec<Output>,
    pub exhibits: Vec<Output>,
    pub sweeps: Vec<Sweep>,
    pub(super) owner: Owner,
    /// The columns are held so that their address stays theirs.
    pub(super) features: HashMap<FeatureKey, (Rc<Vec<Column>>, Features)>,
    /// See [`Lowering::stacks`].
    pub(super) stacked: HashMap<NodeId, Vec<Option<NodeId>>>,
    pub(super) owners: usize,
    /// The keys of the decisions among the outputs.
    pub(super) asked: HashSet<String>,
    /// The reasons for lowering everything again, and whether each is new in this lowering.
    pub(super) postponed: HashMap<String, bool>,
    statement: usize,
    /// The step that last stopped to fork.
    pub(super) forked_at: Span,
    /// The sweeps of steps that were just entered. The next step counts as reading them.
    entered: Vec<Rc<str>>,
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
    hints: Vec<(Span, Hint)>,
    indices: Vec<u64>,
}

enum Known {
    Reads(AxisId),
    Gives(Rc<Frame>),
}

impl<'a> Compiler<'a> {
    /// Lowers what is yet to run. It also gives the statements that wait, and the others' errors.
    pub fn statements(
        program: &'a Program,
        language: &'a Language,
        catalog: &'a dyn Catalog,
        options: &'a Options,
    ) -> (Self, Vec<usize>, Vec<Diagnostic>) {
        let mut postponed = HashMap::new();
        loop {
            let mut compiler = Self { postponed, ..Self::new(program, language, catalog, options) };
            let (mut waiting, mut errors) = (Vec::new(), Vec::new());
            for (index, statement) in program.statements.iter().enumerate() {
                let writes = program.writers.iter().any(|writer| writer.statement == index);
                let is_due = !options.written.contains(&index) && (writes || !statement.is_used);
                if !options.exhibits.need(statement.chain.span, is_due) {
                    continue;
                }
                match compiler.statement(index) {
                    Err(Stop::Error(error)) => errors.push(*error),
                    Err(_) => waiting.push(index),
                    Ok(()) => {}
                }
            }
            errors.iter().for_each(|error| compiler.presume(error));
            if !compiler.postponed.values().any(|is_new| *is_new) {
                return (compiler, waiting, errors);
            }
            postponed = compiler.postponed.into_keys().map(|reason| (reason, false)).collect();
        }
    }

    fn new(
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
            exhibits: Vec::new(),
            sweeps: Vec::new(),
            owner: Owner::default(),
            features: HashMap::new(),
            stacked: HashMap::new(),
            owners: 0,
            asked: HashSet::new(),
            postponed: HashMap::new(),
            statement: 0,
            forked_at: Span::default(),
            entered: Vec::new(),
            lowered: HashMap::new(),
            collected: HashMap::new(),
        }
    }

    /// Lowers every variant of a statement, whether or not anything reads them.
    fn statement(&mut self, index: usize) -> Lowered {
        self.statement = index;
        let chain = &self.program.statements[index].chain;
        let upstream = Upstream { links: chain.links.clone(), last: None, span: chain.span };
        self.expand(&upstream, Wanted::All).map(drop)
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
                    self.entered.push(axis.name.as_str().into());
                    let branch = self.chain(&chain.links, frame, assignment);
                    self.entered.clear();
                    branch?
                }
            });
        }
        Ok(frame.expect("a pipeline starts with a table"))
    }

    /// One step of one variant. It is only lowered if no variant has yet reached it with the same
    /// input and the same values on the axes that it reads.
    pub(super) fn call(
        &mut self,
        call: &Call,
        input: Option<Rc<Frame>>,
        assignment: &Assignment,
    ) -> Lowered<Rc<Frame>> {
        let mut key = StepKey {
            call: call.id,
            input: input.as_ref().map(Rc::as_ptr),
            owner: self.owner,
            hints: assignment.hints.clone(),
            indices: Vec::new(),
        };
        self.forked_at = call.span;
        let entered = std::mem::take(&mut self.entered);
        let start = assignment.consulted.borrow().len();
        while let Some(known) = self.lowered.get(&key) {
            match known {
                Known::Gives(frame) => return Ok(frame.clone()),
                Known::Reads(axis) => {
                    key.indices.push(assignment.index_of(*axis).ok_or(Stop::Fork(*axis))?);
                }
            }
        }
        let frame = self.lower(call, input.as_deref(), assignment, |cx| {
            cx.record(&entered);
            (call.step.lower)(cx)
        })?;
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
        if input.is_some_and(|frame| frame.model.is_final) && !call.step.reads_model {
            let message = format!("`{}` needs a table, but this is a fitted model", call.step.name);
            let help =
                "follow a model with `inspect` or `save`, or name it and use it in `predict`";
            return Err(Diagnostic::new(call.span, message, help).into());
        }
        if let Some(fitted) =
            input.and_then(|frame| frame.model.fitted.as_ref()).filter(|_| call.step.prepares)
        {
            let (step, model) = (call.step.name, &fitted.step);
            let message =
                format!("`{step}` would do nothing here, as `{model}` has already learned");
            let help = format!("move it before `{model}`, or after `predictions`");
            return Err(Diagnostic::new(call.span, message, help).into());
        }
        let frame = input.cloned().unwrap_or_else(|| Frame::new(NodeId(0), Vec::new()));
        let (reads, step) = (Default::default(), call.step.name);
        let mut cx = Lowering { frame, by: None, compiler: self, call, step, assignment, reads };
        lower(&mut cx)?;
        unite(&mut cx.frame.unclaimed, &cx.reads.take());
        Ok(Rc::new(cx.frame))
    }

    /// The one table that a collecting step makes of the variants of `links`.
    fn collect(&mut self, links: &[Link], call: &Rc<Call>) -> Lowered<Rc<Frame>> {
        if let Some(known) = self.collected.get(&call.id) {
            return known.clone();
        }
        let outer = std::mem::take(&mut self.owner);
        let upstream =
            Upstream { links: links.to_vec(), last: Some(call.clone()), span: call.span };
        let collect = |cx: &mut Lowering| call.step.collect.map_or(Ok(()), |f| f(cx, &upstream));
        let frame = self.lower(call, None, &Assignment::default(), collect);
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
