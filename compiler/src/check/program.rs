//! Checked steps: what `check` gives and lowering reads.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::catalog::Catalog;
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::signature::{self, Step, Type};
use crate::sweep::{Axis, Run};
use crate::value::{AxisId, Value, ValueKind};

/// Every file of one run.
pub(crate) struct Program {
    folders: Vec<PathBuf>,
    /// The first sources are `--table`s, which every file sees.
    tables: usize,
    pub params: Vec<Param>,
    pub axes: Vec<Axis>,
    pub statements: Vec<Statement>,
    pub writers: Vec<Writer>,
    pub calls: usize,
}

pub(crate) struct Param {
    pub name: Rc<str>,
    /// The source that declares it.
    pub file: usize,
    pub value: Value,
}

pub(crate) struct Statement {
    pub name: Option<String>,
    pub chain: Rc<Chain>,
    /// A later statement builds on it.
    pub is_used: bool,
    pub axis_names: HashSet<String>,
    pub depth: usize,
}

pub(crate) struct Writer {
    pub path: String,
    pub span: Span,
    pub statement: usize,
}

#[derive(Debug)]
pub struct Chain {
    /// As it was written.
    pub(crate) label: String,
    pub(crate) links: Vec<Link>,
    pub(crate) span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum Link {
    Call(Rc<Call>),
    /// A sweep of steps: each value of the axis is a chain.
    Choice(AxisId),
    Chain(Rc<Chain>),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub id: usize,
    pub statement: usize,
    pub step: Step,
    /// One for each parameter of the signature.
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Debug)]
pub(crate) struct Argument {
    pub param: &'static signature::Param,
    pub value: Value,
    pub is_given: bool,
}

impl PartialEq for Chain {
    fn eq(&self, other: &Self) -> bool {
        self.span == other.span
    }
}

impl Chain {
    pub(super) fn ends_in_output(&self) -> bool {
        match self.links.last() {
            Some(Link::Call(call)) => call.step.params.iter().any(|p| p.takes == Type::OutputPath),
            Some(Link::Chain(chain)) => chain.ends_in_output(),
            _ => false,
        }
    }
}

impl Link {
    pub fn collects(&self) -> bool {
        matches!(self, Link::Call(call) if call.step.collect.is_some())
    }
}

impl Call {
    pub fn argument(&self, name: &str) -> &Argument {
        let found = self.arguments.iter().find(|argument| argument.param.name == name);
        found.expect("a lowering reads only the parameters in its signature")
    }
}

impl Program {
    pub(super) fn new(sources: &[Source], tables: usize) -> Self {
        Self {
            tables,
            folders: sources.iter().map(|source| source.folder.clone()).collect(),
            params: Vec::new(),
            axes: Vec::new(),
            statements: Vec::new(),
            writers: Vec::new(),
            calls: 0,
        }
    }

    /// What a value stands for, if it is the same in every variant.
    pub fn constant<'a>(&'a self, mut value: &'a Value) -> Option<&'a Value> {
        while let ValueKind::Param(id) = value.kind {
            value = &self.params[id.0].value;
        }
        Some(value).filter(|value| !matches!(value.kind, ValueKind::Axis(_)))
    }

    /// A path, made relative to the current folder rather than to where it was written.
    pub fn locate(&self, path: &Value) -> String {
        let text = path.text().unwrap_or_default();
        match text.contains("://") {
            true => text.into(),
            false => self.folders[path.span.source].join(text).to_string_lossy().into_owned(),
        }
    }

    /// An error for each output whose file an earlier one writes.
    pub fn written_twice(&self, catalog: &dyn Catalog) -> Vec<Diagnostic> {
        let mut seen = HashSet::new();
        let again = self.writers.iter().filter(|w| !seen.insert(catalog.resolved(&w.path)));
        let error = |writer: &Writer| {
            let message = format!("\"{}\" is written twice", writer.path);
            Diagnostic::new(writer.span, message, "give each output a path of its own")
        };
        again.map(error).collect()
    }

    pub fn pipeline_before(&self, name: &str, span: Span) -> Option<&Rc<Chain>> {
        let is_before = |other: Span| {
            other.source < self.tables || (other.source == span.source && other.end <= span.start)
        };
        let mut earlier = self.statements.iter().filter(|s| is_before(s.chain.span));
        Some(&earlier.find(|statement| statement.name.as_deref() == Some(name))?.chain)
    }

    /// How many variants some links have at most, found without expanding them.
    pub fn count_variants(&self, links: &[Link], last: Option<&Call>) -> u64 {
        let mut mentions = Mentions::new(self);
        mentions.links(links);
        last.iter().for_each(|call| mentions.call(call));
        self.count(mentions.axes, &HashSet::new())
    }

    /// The product of the axes' lengths, where a value that holds further axes counts for all of
    /// their combinations.
    fn count(&self, mut axes: IndexSet<AxisId>, outer: &HashSet<AxisId>) -> u64 {
        axes.retain(|axis| !outer.contains(axis));
        if axes.is_empty() {
            return 1;
        }
        let outer: HashSet<AxisId> = outer.iter().chain(&axes).copied().collect();
        let weight = |run: &Run| match run {
            Run::One { value, .. } => {
                let mut inner = Mentions::new(self);
                inner.value(value);
                self.count(inner.axes, &outer)
            }
            _ => run.count(),
        };
        let length =
            |axis: &AxisId| self.axes[axis.0].runs.iter().map(weight).fold(0, u64::saturating_add);
        axes.iter().map(length).fold(1, u64::saturating_mul)
    }
}

/// Finds the axes that every variant of something mentions.
pub(super) struct Mentions<'a> {
    program: &'a Program,
    pub axes: IndexSet<AxisId>,
    /// The chains and parameters already gone through.
    seen: HashSet<Span>,
}

impl<'a> Mentions<'a> {
    pub fn new(program: &'a Program) -> Self {
        Self { program, axes: IndexSet::new(), seen: HashSet::new() }
    }

    fn links(&mut self, links: &[Link]) {
        for link in links.iter().rev().take_while(|link| !link.collects()) {
            match link {
                Link::Call(call) => self.call(call),
                Link::Choice(axis) => drop(self.axes.insert(*axis)),
                Link::Chain(chain) => self.chain(chain),
            }
        }
    }

    fn chain(&mut self, chain: &Chain) {
        if self.seen.insert(chain.span) {
            self.links(&chain.links);
        }
    }

    fn call(&mut self, call: &Call) {
        call.arguments.iter().for_each(|argument| self.value(&argument.value));
    }

    pub fn value(&mut self, value: &Value) {
        match &value.kind {
            ValueKind::Axis(axis) => drop(self.axes.insert(*axis)),
            ValueKind::Chain(chain) => self.chain(chain),
            ValueKind::Param(id) => {
                let value = &self.program.params[id.0].value;
                if self.seen.insert(value.span) {
                    self.value(value);
                }
            }
            _ => value.parts().into_iter().for_each(|part| self.value(part)),
        }
    }
}
