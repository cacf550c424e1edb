//! The operators that a lowering can ask for.

use std::rc::Rc;

use arrow_schema::DataType;

use super::{Column, Frame, Lowered, Lowering};
use crate::catalog::Described;
use crate::graph::{Draft, Origin, Owner, unite};
use crate::operator::{Cost, Operator, Properties, Shape};
use crate::plan::{By, Destination, Kind, NodeId, Output, Over, Share};
use crate::types;

/// One input of a query.
pub struct QueryTable<'a> {
    pub frame: &'a Frame,
    /// The columns that the operator itself reads. Others reach it only if they are carried.
    pub own: &'a [Column],
}

/// Guesses, for the estimates of a plan that has not run.
const VECTOR_WIDTH: f64 = 16.0;
const TEXT_BYTES_PER_ENTRY: f64 = 8.0;

impl Lowering<'_, '_> {
    /// Starts the frame with a table in files.
    pub fn scan(&mut self, label: String, table: &Described) {
        let owner = match self.compiler.options.share {
            Share::None => self.compiler.owner,
            _ => Owner::default(),
        };
        let mut draft = Draft::new(Kind::Scan, owner, None, Vec::new());
        let op = ("scan", table.source.clone());
        draft.origin = Some(Origin::new(op, Properties::NONE, (self.step(), label), None));
        (draft.size, draft.has_ranges) = (table.rows as f64, table.has_ranges);
        let scan = self.add(draft);
        let entries = table.bytes as f64 / table.rows.max(1) as f64 / TEXT_BYTES_PER_ENTRY;
        let fields = table.schema.fields().iter().enumerate();
        let columns = fields.map(|(at, field)| {
            let column = self.field(scan, at, field.name(), field.data_type().clone());
            if types::is_numeric(field.data_type()) && field.data_type().is_nested() {
                self.set_size(column.node, entries.max(1.0));
            }
            column
        });
        self.frame = Frame::new(scan, columns.collect());
    }

    /// Several columns as one input.
    pub fn list(&mut self, columns: &[Column]) -> NodeId {
        let nodes = columns.iter().map(|column| column.node).collect();
        self.compiler.graph.list(nodes, self.frame.rows, self.compiler.owner)
    }

    /// A new column, worked out row by row. It is not put in the frame.
    pub fn map<O: Operator>(
        &mut self,
        op: O,
        inputs: &[NodeId],
        states: &[NodeId],
        (name, data_type): (&str, DataType),
    ) -> Column {
        let mut draft = self.draft(Kind::Map, &op, Some(self.frame.rows), inputs, states);
        draft.size = match &data_type {
            DataType::FixedSizeList(_, width) => f64::from(*width),
            _ if !data_type.is_nested() => 1.0,
            _ => inputs.first().map_or(VECTOR_WIDTH, |input| self.size(*input)),
        };
        draft.bounds = op.bounds();
        draft.node.name = Some(name.into());
        draft.node.data_type = Some(data_type.clone());
        Column::new(name, self.add(draft), data_type)
    }

    /// A state that is added up block by block.
    pub fn sum<O: Operator>(
        &mut self,
        op: O,
        over: Over,
        inputs: &[NodeId],
        states: &[NodeId],
    ) -> Lowered<NodeId> {
        // The keys' rows are scattered over the blocks, so they have to be brought together.
        let kind = match self.by {
            Some(_) => Kind::Gather(over),
            None => Kind::Sum { over, per_part: false },
        };
        self.reduce(kind, op, over, inputs, states)
    }

    /// A state made from all of a group's rows at once.
    pub fn gather<O: Operator>(
        &mut self,
        op: O,
        over: Over,
        inputs: &[NodeId],
        states: &[NodeId],
    ) -> Lowered<NodeId> {
        self.reduce(Kind::Gather(over), op, over, inputs, states)
    }

    fn reduce<O: Operator>(
        &mut self,
        kind: Kind,
        op: O,
        over: Over,
        inputs: &[NodeId],
        states: &[NodeId],
    ) -> Lowered<NodeId> {
        if over != Over::All {
            self.require_split()?;
        }
        let mut rows = self.frame.rows;
        if over == Over::Training {
            for mask in self.frame.model.thinning.clone() {
                rows = self.filtered(rows, mask, "filter", "training rows");
            }
        }
        let mut draft = self.draft(kind, &op, Some(rows), inputs, states);
        if let Kind::Gather(_) = kind {
            let width = inputs.iter().map(|input| self.size(*input)).sum();
            let keys = self.by.map_or(1.0, |by| self.size(by.keys));
            let shape = Shape { rows: (self.size(rows) / keys).max(1.0), width, number_bytes: 8.0 };
            let cost = per_row(op.cost(shape), shape.rows);
            let classes = self.frame.model.target.as_ref().and_then(|target| target.classes);
            draft.node.classes = classes.filter(|_| cost.per_class);
            draft.node.cost = Some(cost);
            draft.size = width;
        }
        Ok(self.add(draft))
    }

    /// Makes sure that there are folds to learn in. Without a split, one fold trains on all rows.
    pub fn require_split(&mut self) -> Lowered {
        if self.frame.model.split.is_none() {
            let (by, reads) = (self.by.take(), self.reads.take());
            (self.compiler.language.split_nothing)(self)?;
            (self.by, self.reads) = (by, reads.into());
            self.frame.model.learned_early.get_or_insert((self.call.step.name, self.call.span));
        }
        Ok(())
    }

    /// A state made from other states.
    pub fn derive<O: Operator>(&mut self, op: O, states: &[NodeId]) -> NodeId {
        let draft = self.draft(Kind::Derive, &op, None, &[], states);
        self.add(draft)
    }

    /// Keeps the rows where `mask` is true. Once the model has started, it only thins the rows that
    /// are trained on.
    pub fn filter(&mut self, mask: NodeId, label: &str) {
        let model = &mut self.frame.model;
        if model.has_started() {
            model.thinning.push(mask);
        } else {
            self.frame.rows = self.filtered(self.frame.rows, mask, self.step(), label);
        }
    }

    pub(super) fn filtered(
        &mut self,
        rows: NodeId,
        mask: NodeId,
        step: &'static str,
        label: &str,
    ) -> NodeId {
        let (graph, owner) = (&mut self.compiler.graph, self.compiler.owner);
        let mask = graph.carry(mask, rows, owner);
        let mut draft = Draft::new(Kind::Filter, owner, Some(rows), vec![mask]);
        let op = ("filter", serde_json::Value::Null);
        draft.origin = Some(Origin::new(op, Properties::FUSES, (step, label.into()), None));
        draft.size = graph[rows].size;
        graph.add(draft)
    }

    /// A new table. Its own columns are had from [`Self::field`], and the inputs' columns that go
    /// along with their rows from [`Self::carried`].
    pub fn query<O: Operator>(
        &mut self,
        op: O,
        tables: &[QueryTable],
        states: &[NodeId],
    ) -> NodeId {
        self.table_from(Kind::Query { splits: false }, op, tables, states)
    }

    /// Moves the frame to a copy of its rows in parts. `folds` is the state that says which parts
    /// each fold trains on and holds out; `count` estimates their number.
    pub fn split<O: Operator>(&mut self, op: O, folds: NodeId, count: usize) {
        let frame = self.frame.clone();
        let table = QueryTable { frame: &frame, own: &[] };
        self.set_size(folds, count as f64);
        self.frame.rows = self.table_from(Kind::Query { splits: true }, op, &[table], &[folds]);
    }

    fn table_from<O: Operator>(
        &mut self,
        kind: Kind,
        op: O,
        tables: &[QueryTable],
        states: &[NodeId],
    ) -> NodeId {
        let mut draft = self.draft(kind, &op, None, &[], states);
        draft.size = tables.iter().map(|table| self.size(table.frame.rows)).fold(1.0, f64::max);
        for table in tables {
            let nodes = table.own.iter().map(|column| column.node).collect();
            let list = self.compiler.graph.list(nodes, table.frame.rows, self.compiler.owner);
            draft.node.inputs.push(list);
            let model = &mut self.frame.model;
            model.learned_early = model.learned_early.or(table.frame.model.learned_early);
        }
        self.add(draft)
    }

    /// Moves the frame from its query to one that runs `op` on the same table instead. It does
    /// nothing, and gives false, unless every column was only carried through the old one.
    pub fn replace_query<O: Operator>(&mut self, op: O) -> bool {
        let (graph, old) = (&self.compiler.graph, self.frame.rows);
        let before = |column: &Column| {
            let node = &graph[column.node].node;
            let is_carried = node.kind == Kind::Carry(0) && node.rows == Some(old);
            is_carried.then(|| Column { node: node.inputs[0], ..column.clone() })
        };
        let Some(columns) = self.frame.columns.iter().map(before).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let old = graph[old].clone();
        let mut draft = self.draft(old.node.kind, &op, None, &[], &old.node.states);
        (draft.node.inputs, draft.size) = (old.node.inputs, old.size);
        self.record(&old.params);
        let query = self.add(draft);
        let columns = columns.iter().map(|column| self.carried(query, 0, column)).collect();
        self.enter(query, columns);
        true
    }

    /// A table's `index`th own column.
    pub fn field(
        &mut self,
        table: NodeId,
        index: usize,
        name: &str,
        data_type: DataType,
    ) -> Column {
        let graph = &mut self.compiler.graph;
        let mut draft = Draft::new(Kind::Field(index), graph[table].owner, Some(table), Vec::new());
        draft.node.name = Some(name.into());
        draft.node.data_type = Some(data_type.clone());
        Column::new(name, graph.add(draft), data_type)
    }

    /// A column of a query's `index`th table, as a column of the query. It is only passed through
    /// the query if something reads it.
    pub fn carried(&mut self, query: NodeId, index: usize, column: &Column) -> Column {
        let (graph, owner) = (&mut self.compiler.graph, self.compiler.owner);
        let rows = graph[graph[query].node.inputs[index]].node.rows.unwrap_or(query);
        let input = graph.carry(column.node, rows, owner);
        let node = graph.add(graph[input].alias(Kind::Carry(index), owner, query, input));
        Column { node, ..column.clone() }
    }

    /// Moves the frame to a query's rows, which belong to no model.
    pub fn enter(&mut self, query: NodeId, mut columns: Vec<Column>) {
        self.frame.rows = query;
        // What names a vector's entries was learned from the rows that are left behind.
        columns.iter_mut().for_each(|column| column.names = None);
        self.frame.columns = Rc::new(columns);
        let learned_early = self.frame.model.learned_early;
        self.frame.model = super::Model { learned_early, ..Default::default() };
    }

    /// Asks for the frame to be written.
    pub fn output(&mut self, to: Destination) {
        let output = self.output_of(&self.frame.columns.clone(), to);
        self.compiler.outputs.push(output);
    }

    pub(super) fn output_of(&mut self, columns: &[Column], to: Destination) -> Output {
        let names = columns.iter().map(|column| column.name.to_string()).collect();
        Output { table: self.list(columns), names, to, statement: self.call.statement }
    }

    fn draft<O: Operator>(
        &mut self,
        kind: Kind,
        op: &O,
        rows: Option<NodeId>,
        inputs: &[NodeId],
        states: &[NodeId],
    ) -> Draft {
        let (graph, owner) = (&mut self.compiler.graph, self.compiler.owner);
        let mut carry = |id: NodeId| rows.map(|rows| graph.carry(id, rows, owner));
        let inputs = inputs.iter().filter_map(|id| carry(*id)).collect();
        let mut draft = Draft::new(kind, owner, rows, inputs);
        draft.node.by = self.by.map(|by| By { ids: by.ids.and_then(&mut carry), keys: by.keys });
        draft.node.states = states.to_vec();
        let settings = serde_json::to_value(op).expect("an operator's settings are plain data");
        let salt = (!op.is_pure()).then_some(self.call.id);
        let step = (self.step(), op.label());
        draft.origin = Some(Origin::new((O::NAME, settings), O::PROPERTIES, step, salt));
        draft
    }

    /// Adds an operator, and records against it the parameters that were just read.
    fn add(&mut self, mut draft: Draft) -> NodeId {
        let graph = &mut self.compiler.graph;
        draft.params = self.reads.take();
        let has_columns =
            |id: &NodeId| graph[*id].node.kind == Kind::List && !graph[*id].node.inputs.is_empty();
        if draft.node.inputs.iter().any(has_columns) {
            unite(&mut draft.params, &std::mem::take(&mut self.frame.unclaimed));
        }
        graph.add(draft)
    }
}

fn per_row(cost: Cost, rows: f64) -> Cost {
    let [shared, each, bytes, bytes_each] =
        [cost.shared, cost.each, cost.bytes, cost.bytes_each].map(|amount| amount / rows);
    Cost { shared, each, bytes, bytes_each, ..cost }
}
