//! What a step needs in order to run code that the compiler cannot see into.

use std::collections::HashMap;
use std::rc::Rc;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Assignment, Column, Compiler, Lowered, Lowering, Stop};
use crate::catalog::Sample;
use crate::diagnostic::Diagnostic;
use crate::graph::Graph;
use crate::plan::{self, Destination, Kind, NodeId, Output};
use crate::rules::{self, Rooted};
use crate::value::{ParamId, Value, ValueKind};

/// Which programs may start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Programs {
    /// None, and a step that has one is an error.
    #[default]
    Refused,
    /// None, but the plan is only to be looked at, so it may hold them.
    Unstarted,
    /// Those that the files name, but none that a loaded model holds.
    Named,
    All,
}

impl Lowering<'_, '_> {
    pub fn programs(&self) -> Programs {
        self.compiler.options.programs
    }

    /// The folder of the file that this step is written in.
    pub fn folder(&self) -> String {
        self.compiler.program.locate(&Value::new(ValueKind::Text(String::new()), self.span()))
    }

    /// See [`crate::Catalog::inquire`].
    pub fn inquire<T: DeserializeOwned>(
        &self,
        question: &impl Serialize,
        sample: Option<Sample>,
    ) -> Result<T, String> {
        let question = serde_json::to_value(question).map_err(|error| error.to_string())?;
        let answer = self.compiler.catalog.inquire(&question, sample)?;
        serde_json::from_value(answer).map_err(|error| error.to_string())
    }

    /// The parameters of this step's file that stand for values.
    fn params(&self) -> impl Iterator<Item = (&str, Value)> {
        let all = self.compiler.program.params.iter().enumerate();
        all.filter(|(_, param)| param.file == self.span().source).map(|(id, param)| {
            (&*param.name, Value::new(ValueKind::Param(ParamId(id)), self.span()))
        })
    }

    pub fn param_names(&self) -> Vec<String> {
        self.params().map(|(name, _)| name.into()).collect()
    }

    /// A parameter that no argument names, as [`Self::peek`] gives it.
    pub fn param(&self, name: &str) -> Lowered<(Value, Vec<Rc<str>>)> {
        let found = self.params().find(|(own, _)| *own == name).map(|(_, value)| value);
        let known = || self.params().map(|(name, _)| name);
        self.peek(
            &found.ok_or_else(|| Diagnostic::unknown(self.span(), "parameter", name, known()))?,
        )
    }

    /// The parameters that are the same in every variant. None of them counts as read.
    pub fn fixed_params(&self) -> Vec<(String, Value)> {
        let fixed = |(name, mut value): (&str, Value)| {
            let (program, reads) = (self.compiler.program, &mut Vec::new());
            Assignment::default().resolve(program, &mut value, reads).ok()?;
            Some((name.into(), value))
        };
        self.params().filter_map(fixed).collect()
    }

    /// Names the files that the frame's rows come from, as they are now.
    pub fn sources(&self) -> String {
        let graph = &self.compiler.graph;
        let nodes = graph.live(&[self.frame.rows]).into_iter().map(|id| &graph[id]);
        let scans = nodes.filter(|draft| draft.node.kind == Kind::Scan).flat_map(|d| &d.origin);
        scans.map(|origin| origin.fingerprint.to_hex()).sorted().dedup().join(" ")
    }

    /// Stops this variant, lets the others go on, and then has everything lowered again. It gives
    /// nothing if that has already been done for this reason.
    pub fn postpone(&mut self, reason: &str) -> Option<Stop> {
        let is_new = *self.compiler.postponed.entry(reason.into()).or_insert(true);
        is_new.then_some(Stop::Wait)
    }

    /// Whether a program is to count as reading a parameter, though it has not been seen to.
    pub fn is_presumed(&self, name: &str) -> bool {
        self.compiler.postponed.contains_key(&presumption(self.span().source, name))
    }

    /// Has plans show some operators as another step's.
    pub fn as_step<T>(&mut self, step: &'static str, emit: impl FnOnce(&mut Self) -> T) -> T {
        let own = std::mem::replace(&mut self.step, step);
        let made = emit(self);
        self.step = own;
        made
    }

    /// Keeps the rows where `mask` is true, even inside a model, and gives the columns as they are
    /// when worked out for only those rows.
    pub fn narrow(&mut self, mask: NodeId, columns: &[Column]) -> Vec<Column> {
        self.frame.rows = self.filtered(self.frame.rows, mask, self.step(), "the marked rows");
        let (graph, rows, mut known) = (&mut self.compiler.graph, self.frame.rows, HashMap::new());
        let sunk = |c: &Column| Column { node: sink(graph, c.node, rows, &mut known), ..c.clone() };
        columns.iter().map(sunk).collect()
    }

    /// A plan of its own for some columns.
    pub fn plan_of(&mut self, columns: &[Column]) -> Sample {
        let output = Output { statement: 0, ..self.output_of(columns, Destination::Print) };
        let graph = self.compiler.graph.clone();
        let mut rooted = Rooted { graph, outputs: vec![output], sweeps: Vec::new() };
        let mut options = self.compiler.options.clone();
        options.machine.is_cluster = false;
        rules::apply(&mut rooted, &options.disabled);
        Sample(plan::build(rooted, &options), options.machine)
    }
}

impl Compiler<'_> {
    /// An axis only has a column if something reads it, and a program may first do so in the run. So
    /// if a step asks for a column with a parameter's name, programs are presumed to read that.
    pub(super) fn presume(&mut self, error: &Diagnostic) {
        if let Some(unknown) = error.unknown.as_ref().filter(|unknown| unknown.what == "column")
            && self.program.params.iter().any(|param| *param.name == unknown.name)
        {
            self.postponed.entry(presumption(error.span.source, &unknown.name)).or_insert(true);
        }
    }
}

fn presumption(file: usize, param: &str) -> String {
    format!("file {file} has a column for {param}")
}

/// Moves the maps that lead to a column down to later rows, and carries what they start from.
fn sink(
    graph: &mut Graph,
    id: NodeId,
    rows: NodeId,
    known: &mut HashMap<NodeId, NodeId>,
) -> NodeId {
    if let Some(sunk) = known.get(&id) {
        return *sunk;
    }
    let mut draft = graph[id].clone();
    // What was learned under another split is not to be had for these rows.
    let is_at_hand = draft.node.split.is_none_or(|split| graph[rows].node.split == Some(split));
    let sunk = match draft.node.kind {
        Kind::Carry(0) => sink(graph, draft.node.inputs[0], rows, known),
        Kind::Map | Kind::List if is_at_hand && draft.node.by.is_none() => {
            for input in &mut draft.node.inputs {
                *input = sink(graph, *input, rows, known);
            }
            draft.node.rows = Some(rows);
            graph.add(draft)
        }
        _ => graph.carry(id, rows, draft.owner),
    };
    known.insert(id, sunk);
    sunk
}
