//! The nodes of every variant, merged as they are added: a node's identity is its operator, its
//! settings and its inputs, and equal nodes are one.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hashbrown::HashTable;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

use crate::operator::Properties;
use crate::plan::{Kind, Node, NodeId, Op, Over};
use crate::rules::Rule;

#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// An edge leads to each node that a node names. A draft is large: in a box, it is not copied as
    /// the graph grows, and a walk over the edges does not load it.
    dag: DiGraph<Box<Draft>, ()>,
    /// Each node, after the hash of its identity.
    known: HashTable<(u64, NodeId)>,
    /// By fingerprint. The nodes of one step for many columns share one.
    origins: HashMap<blake3::Hash, Rc<Origin>>,
    carried: HashMap<(NodeId, NodeId, Owner), NodeId>,
    keeps_names: bool,
}

/// Nodes with different owners are never merged. Below `--share map` each variant is an owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Owner(pub usize);

/// A node, with what the compiler knows about it beyond the plan.
#[derive(Clone)]
pub(crate) struct Draft {
    pub node: Node,
    pub owner: Owner,
    pub origin: Option<Rc<Origin>>,
    pub params: Vec<Rc<str>>,
    pub rules: Vec<Rule>,
    /// Its values differ from fold to fold.
    pub is_learned: bool,
    /// An estimate: the rows of a table, the numbers per row of a column, the length of a state.
    pub size: f64,
    /// Equal for the nodes that one fit serves.
    pub family: Option<blake3::Hash>,
    /// It joins the unit of the other variants of its operator.
    pub is_fused: bool,
    /// For a scan: its pieces can be skipped by their values.
    pub has_ranges: bool,
    /// For a map: see [`crate::Operator::bounds`].
    pub bounds: Option<(i64, i64)>,
    /// For a share of a sum that serves several variants: the variant's own sum, which it equals.
    pub stands_for: Option<NodeId>,
}

/// The operator that a node runs, and the step that asked for it.
pub(crate) struct Origin {
    pub op: Arc<Op>,
    pub step: &'static str,
    pub label: String,
    pub properties: Properties,
    pub is_pure: bool,
    pub fingerprint: blake3::Hash,
}

impl Origin {
    /// `salt` keeps an operator that is not pure apart from its twins.
    pub fn new(
        (name, settings): (&str, serde_json::Value),
        properties: Properties,
        (step, label): (&'static str, String),
        salt: Option<usize>,
    ) -> Rc<Self> {
        let op = Op { mixes_inputs: properties.mixes_inputs, ..Op::new(name, settings) };
        Self::of(op, properties, (step, label), salt)
    }

    pub fn of(
        op: Op,
        properties: Properties,
        (step, label): (&'static str, String),
        salt: Option<usize>,
    ) -> Rc<Self> {
        let text = serde_json::to_vec(&(&op.name, &op.settings, salt)).expect("JSON is plain data");
        let fingerprint = blake3::hash(&text);
        Rc::new(Self {
            op: Arc::new(op),
            step,
            label,
            properties,
            is_pure: salt.is_none(),
            fingerprint,
        })
    }
}

impl Draft {
    pub fn new(kind: Kind, owner: Owner, rows: Option<NodeId>, inputs: Vec<NodeId>) -> Self {
        let node = Node {
            kind,
            operator: None,
            rows,
            inputs,
            states: Vec::new(),
            by: None,
            classes: None,
            split: None,
            data_type: None,
            name: None,
            cost: None,
            needs: Vec::new(),
            key: None,
        };
        let (params, rules) = (Vec::new(), Vec::new());
        Self {
            node,
            owner,
            origin: None,
            params,
            rules,
            is_learned: false,
            size: 1.0,
            family: None,
            is_fused: false,
            has_ranges: false,
            bounds: None,
            stands_for: None,
        }
    }

    pub fn properties(&self) -> Properties {
        self.origin.as_ref().map_or(Properties::NONE, |origin| origin.properties)
    }

    /// Equal for the nodes that are one.
    fn identity(&self, has_name: bool) -> impl Eq + std::hash::Hash {
        let Node { kind, rows, inputs, states, by, classes, name, .. } = &self.node;
        let operator = self.origin.as_ref().map(|origin| origin.fingerprint.as_bytes());
        let name = name.as_ref().filter(|_| has_name);
        (kind, self.owner, operator, (rows, inputs, states, by, classes), name)
    }

    /// The same node, marked as the work of a rule.
    pub fn by_rule(mut self, rule: Rule) -> Self {
        unite(&mut self.rules, &[rule]);
        self
    }

    /// A node that stands for the same column as `self`, such as a carry.
    pub fn alias(&self, kind: Kind, owner: Owner, rows: NodeId, input: NodeId) -> Self {
        let mut alias = Self::new(kind, owner, Some(rows), vec![input]);
        alias.node.data_type.clone_from(&self.node.data_type);
        alias.node.name.clone_from(&self.node.name);
        alias.size = self.size;
        alias
    }
}

pub(crate) fn unite<T: Clone + PartialEq>(into: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !into.contains(item) {
            into.push(item.clone());
        }
    }
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Draft;

    fn index(&self, id: NodeId) -> &Draft {
        &self.dag[NodeIndex::new(id.0)]
    }
}

impl std::ops::IndexMut<NodeId> for Graph {
    fn index_mut(&mut self, id: NodeId) -> &mut Draft {
        &mut self.dag[NodeIndex::new(id.0)]
    }
}

impl Graph {
    /// For the nodes of several users. Columns with different names stay apart in it, or a message
    /// could give one user the name that another chose.
    pub fn keeping_names() -> Self {
        Self { keeps_names: true, ..Self::default() }
    }

    /// Adds a node, or finds the equal one that is already there.
    pub fn add(&mut self, mut draft: Draft) -> NodeId {
        let hash = FixedState::default().hash_one(draft.identity(self.keeps_names));
        let is_equal = |(own, id): &(u64, NodeId)| {
            *own == hash && self[*id].identity(self.keeps_names) == draft.identity(self.keeps_names)
        };
        if let Some(&(_, id)) = self.known.find(hash, is_equal) {
            unite(&mut self[id].params, &draft.params);
            unite(&mut self[id].rules, &draft.rules);
            return id;
        }
        let id = NodeId(self.dag.node_count());
        let references: Vec<NodeId> = draft.node.references().collect();
        (draft.node.split, draft.is_learned) = match draft.node.kind {
            Kind::Query { splits } => (splits.then_some(id), false),
            Kind::Field(_) | Kind::Carry(_) if self[references[0]].node.kind.is_table() => {
                (self[references[0]].node.split, false)
            }
            kind => (
                references.iter().find_map(|other| self[*other].node.split),
                matches!(kind, Kind::Sum { over, .. } | Kind::Gather(over) if over != Over::All)
                    || references.iter().any(|other| self[*other].is_learned),
            ),
        };
        if let Some(origin) = &mut draft.origin {
            let known = self.origins.entry(origin.fingerprint).or_insert_with(|| origin.clone());
            if (known.step, &known.label, known.properties)
                == (origin.step, &origin.label, origin.properties)
            {
                *origin = known.clone();
            }
        }
        draft.node.operator = draft.origin.as_ref().map(|origin| origin.op.clone());
        self.known.insert_unique(hash, (hash, id), |(hash, _)| *hash);
        let index = self.dag.add_node(Box::new(draft));
        for other in references {
            self.dag.add_edge(index, NodeIndex::new(other.0), ());
        }
        id
    }

    /// A hash of a node's identity without its owner, which is the same in every compilation.
    pub fn lasting_fingerprint(&self, id: NodeId) -> blake3::Hash {
        let mut known: HashMap<NodeId, blake3::Hash> = HashMap::default();
        for id in self.live(&[id]) {
            let Draft { node, origin, .. } = &self[id];
            let lengths = (node.inputs.len(), node.states.len(), node.by.is_some());
            let mut bytes = format!("{:?} {lengths:?}", node.kind).into_bytes();
            bytes.extend(origin.iter().flat_map(|origin| origin.fingerprint.as_bytes()));
            node.references().for_each(|other| bytes.extend(known[&other].as_bytes()));
            known.insert(id, blake3::hash(&bytes));
        }
        known[&id]
    }

    /// The rows that a filter or a query of one table was made from.
    pub fn parent(&self, rows: NodeId) -> Option<NodeId> {
        let node = &self[rows].node;
        match node.kind {
            Kind::Query { .. } => self[*node.inputs.first()?].node.rows,
            _ => node.rows,
        }
    }

    /// The node that made a column, before it was taken along to later rows.
    pub fn uncarried(&self, mut id: NodeId) -> NodeId {
        while let Kind::Carry(_) = self[id].node.kind {
            id = self[id].node.inputs[0];
        }
        id
    }

    /// A column or a list, taken along from the rows where it was made to `rows`.
    pub fn carry(&mut self, id: NodeId, rows: NodeId, owner: Owner) -> NodeId {
        if self[id].node.rows == Some(rows) {
            return id;
        }
        if self[id].node.kind == Kind::List {
            if let Some(list) = self.carried.get(&(id, rows, owner)) {
                return *list;
            }
            let list = self.list(self[id].node.inputs.clone(), rows, owner);
            self.carried.insert((id, rows, owner), list);
            return list;
        }
        let home = self[id].node.rows;
        let path: Vec<NodeId> = std::iter::successors(Some(rows), |rows| self.parent(*rows))
            .take_while(|rows| Some(*rows) != home)
            .collect();
        path.into_iter()
            .rev()
            .fold(id, |id, rows| self.add(self[id].alias(Kind::Carry(0), owner, rows, id)))
    }

    pub fn list(&mut self, columns: Vec<NodeId>, rows: NodeId, owner: Owner) -> NodeId {
        let columns: Vec<_> = columns.into_iter().map(|id| self.carry(id, rows, owner)).collect();
        let size = columns.iter().map(|id| self[*id].size).sum();
        self.add(Draft { size, ..Draft::new(Kind::List, owner, Some(rows), columns) })
    }

    /// The nodes that name this one, needed or not.
    pub fn readers(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let readers = self.dag.neighbors_directed(NodeIndex::new(id.0), petgraph::Incoming);
        readers.map(|index| NodeId(index.index()))
    }

    /// The estimate of a split's folds: 0 if they are only counted at run time.
    pub fn folds(&self, split: NodeId) -> usize {
        self[self[split].node.states[0]].size as usize
    }

    /// The nodes that `roots` need, each after the nodes that it names.
    pub fn live(&self, roots: &[NodeId]) -> Vec<NodeId> {
        let mut walk = Dfs::empty(&self.dag);
        walk.stack.extend(roots.iter().map(|id| NodeIndex::new(id.0)));
        while walk.next(&self.dag).is_some() {}
        walk.discovered.ones().map(NodeId).collect()
    }

    /// Rebuilds what `roots` need, inputs first, and gives each old node's replacement.
    ///
    /// `change` gets a node's old id, and its id once its inputs are replaced.
    pub fn rewrite(
        &mut self,
        roots: &[NodeId],
        mut change: impl FnMut(&mut Graph, NodeId, NodeId) -> NodeId,
    ) -> Vec<NodeId> {
        let mut new: Vec<NodeId> = (0..self.dag.node_count()).map(NodeId).collect();
        for old in self.live(roots) {
            let mut id = old;
            if self[old].node.references().any(|other| new[other.0] != other) {
                let mut draft = self[old].clone();
                draft.node.renumber(|other| new[other.0]);
                id = self.add(draft);
            }
            new[old.0] = change(self, old, id);
        }
        new
    }
}
