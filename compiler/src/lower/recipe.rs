//! A fitted model's maps, taken out of the graph so that they can be saved and put over other rows.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow_schema::DataType;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Column, Lowered, Lowering};
use crate::graph::{Draft, Graph, Origin};
use crate::operator::Properties;
use crate::plan::{By, Kind, NodeId, Op, Payload};
use crate::rules::Rule;

/// Saved models hold this, so a change to it is a new version of their format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    /// The columns that it reads, as they were in training.
    pub inputs: Vec<(String, DataType)>,
    /// Each names earlier parts, and states, by their index.
    parts: Vec<Part>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Input(usize),
    /// Stands for a training row's place, which new rows do not have.
    Position,
    List(Vec<usize>),
    Scaled {
        column: usize,
        scaler: usize,
    },
    Map {
        operator: String,
        settings: serde_json::Value,
        label: String,
        inputs: Vec<usize>,
        states: Vec<usize>,
        /// The part with each row's key, and the state that lists the keys.
        by: Option<(usize, usize)>,
        name: String,
        gives: DataType,
        /// Unless it is known to be, nothing that comes of it is cached.
        #[serde(default)]
        is_pure: bool,
    },
}

impl Recipe {
    /// Whether it holds a model for each `by:` key.
    pub fn is_by_key(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Map { by: Some(_), .. }))
    }

    /// Each map's operator, its settings, and whether it is pure.
    pub fn maps(&mut self) -> impl Iterator<Item = (&str, &mut serde_json::Value, &mut bool)> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Map { operator, settings, is_pure, .. } => Some((&**operator, settings, is_pure)),
            _ => None,
        })
    }
}

/// Builds a [`Recipe`] from the nodes that are asked for.
pub struct Exporter<'a> {
    graph: &'a Graph,
    /// The columns that the model started with, by the node that made each.
    columns: HashMap<NodeId, &'a Column>,
    position: Option<NodeId>,
    /// Whether the learner was given raw columns and their scalers, as it then must be again.
    defers_scaling: bool,
    parts: HashMap<(NodeId, bool), usize>,
    pub recipe: Recipe,
    pub states: IndexSet<NodeId>,
}

impl Lowering<'_, '_> {
    pub fn exporter(&self) -> Exporter<'_> {
        let (graph, model) = (&self.compiler.graph, &self.frame.model);
        let columns = model.input.iter().flat_map(|columns| columns.iter().rev());
        Exporter {
            graph,
            columns: columns.map(|column| (column.node, column)).collect(),
            position: model.split.as_ref().map(|split| split.position),
            defers_scaling: !self.compiler.options.disabled.contains(&Rule::Affine),
            parts: HashMap::new(),
            recipe: Recipe { inputs: Vec::new(), parts: Vec::new() },
            states: IndexSet::new(),
        }
    }

    /// A state that is already known. `identity` is its fingerprint.
    pub fn constant(&mut self, (identity, label): (&str, &str), array: ArrayRef) -> NodeId {
        let op = Op { payload: Some(Payload(array)), ..Op::new("saved state", identity.into()) };
        let mut draft = Draft::new(Kind::Derive, self.compiler.owner, None, Vec::new());
        draft.origin = Some(Origin::of(op, Properties::FUSES, (self.step(), label.into()), None));
        draft.is_fused = true;
        self.compiler.graph.add(draft)
    }

    /// Puts a recipe over the frame's rows, and gives the node of each part. `inputs` has a node for
    /// each of its inputs, and `position` is a UInt64 column of nulls.
    pub fn import(
        &mut self,
        recipe: &Recipe,
        inputs: &[NodeId],
        position: NodeId,
        states: &[NodeId],
    ) -> Lowered<Vec<NodeId>> {
        let mut nodes: Vec<NodeId> = Vec::new();
        for part in &recipe.parts {
            let node = self.import_part(part, (inputs, position), &nodes, states);
            nodes.push(node.ok_or_else(|| self.error("this model is damaged", "save it again"))?);
        }
        Ok(nodes)
    }

    fn import_part(
        &mut self,
        part: &Part,
        (inputs, position): (&[NodeId], NodeId),
        nodes: &[NodeId],
        states: &[NodeId],
    ) -> Option<NodeId> {
        let (step, rows, owner) = (self.step(), self.frame.rows, self.compiler.owner);
        let graph = &mut self.compiler.graph;
        let all = |indices: &[usize], of: &[NodeId]| {
            indices.iter().map(|at| of.get(*at).copied()).collect::<Option<Vec<_>>>()
        };
        Some(match part {
            Part::Input(at) => graph.carry(*inputs.get(*at)?, rows, owner),
            Part::Position => position,
            Part::List(columns) => graph.list(all(columns, nodes)?, rows, owner),
            Part::Scaled { column, scaler } => {
                let column = *nodes.get(*column)?;
                let mut scaled = graph[column].alias(Kind::Scaled, owner, rows, column);
                scaled.node.states.push(*states.get(*scaler)?);
                graph.add(scaled)
            }
            Part::Map {
                operator,
                settings,
                label,
                inputs,
                states: own,
                by,
                name,
                gives,
                is_pure,
            } => {
                let mut map = Draft::new(Kind::Map, owner, Some(rows), all(inputs, nodes)?);
                map.node.states = all(own, states)?;
                if let Some((ids, keys)) = by {
                    map.node.by =
                        Some(By { ids: Some(*nodes.get(*ids)?), keys: *states.get(*keys)? });
                }
                (map.node.name, map.node.data_type) =
                    (Some(name.as_str().into()), Some(gives.clone()));
                map.origin = Some(Origin::new(
                    (operator, settings.clone()),
                    Properties::NONE,
                    (step, label.clone()),
                    (!is_pure).then_some(0),
                ));
                graph.add(map)
            }
        })
    }
}

impl Exporter<'_> {
    pub fn state(&mut self, state: NodeId) -> usize {
        self.states.insert_full(state).0
    }

    /// The index of the part for a column or a list. The error names a column that cannot be worked
    /// out from the model's input.
    pub fn part(&mut self, id: NodeId) -> Result<usize, Arc<str>> {
        self.part_as(id, false)
    }

    fn part_as(&mut self, id: NodeId, is_deferred: bool) -> Result<usize, Arc<str>> {
        let (draft, graph) = (&self.graph[id], self.graph);
        let node = &draft.node;
        let is_deferred = is_deferred
            && !self.columns.contains_key(&id)
            && (node.kind != Kind::Map || draft.properties().is_affine);
        if let Some(known) = self.parts.get(&(id, is_deferred)) {
            return Ok(*known);
        }
        let part = match (self.columns.get(&id), node.kind, &draft.origin) {
            (Some(column), ..) => {
                self.recipe.inputs.push((column.name.to_string(), column.data_type.clone()));
                Part::Input(self.recipe.inputs.len() - 1)
            }
            _ if self.position == Some(id) => Part::Position,
            (_, Kind::Carry(_), _) => return self.part_as(node.inputs[0], is_deferred),
            (_, Kind::List, _) => Part::List(
                node.inputs
                    .iter()
                    .map(|c| self.part_as(*c, is_deferred))
                    .collect::<Result<_, _>>()?,
            ),
            (_, Kind::Map, _) if is_deferred => Part::Scaled {
                column: self.part(node.inputs[0])?,
                scaler: self.state(node.states[0]),
            },
            (_, Kind::Map, Some(origin)) => {
                let defers = self.defers_scaling && origin.properties.takes_affine;
                let input =
                    |id: &NodeId| self.part_as(*id, defers && graph[*id].node.kind == Kind::List);
                let inputs = node.inputs.iter().map(input).collect::<Result<_, _>>()?;
                let by = node.by.and_then(|by| Some((by.ids?, by.keys)));
                Part::Map {
                    operator: origin.op.name.clone(),
                    settings: origin.op.settings.clone(),
                    label: origin.label.clone(),
                    inputs,
                    states: node.states.iter().map(|state| self.state(*state)).collect(),
                    by: by
                        .map(|(ids, keys)| self.part(ids).map(|ids| (ids, self.state(keys))))
                        .transpose()?,
                    name: node.name.as_deref().unwrap_or_default().into(),
                    gives: node.data_type.clone().unwrap_or(DataType::Null),
                    is_pure: origin.is_pure,
                }
            }
            _ => return Err(node.name.clone().unwrap_or_default()),
        };
        self.recipe.parts.push(part);
        self.parts.insert((id, is_deferred), self.recipe.parts.len() - 1);
        Ok(self.recipe.parts.len() - 1)
    }
}
