//! What flows from step to step while one variant is lowered.

use std::any::Any;
use std::rc::Rc;
use std::sync::Arc;

use arrow_schema::DataType;

use crate::diagnostic::Span;
use crate::plan::NodeId;

/// A table, as names for nodes. Choosing and renaming columns only changes this, and costs nothing
/// at run time; a column that nothing reads is never read or computed.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The table or filter that gives the rows.
    pub rows: NodeId,
    pub columns: Rc<Vec<Column>>,
    pub model: Model,
    /// What earlier steps left for later ones, such as the variants behind a table of scores.
    attached: Vec<Rc<dyn Any>>,
    /// Parameters that chose columns, and that no operator has read yet.
    pub(super) unclaimed: Vec<Rc<str>>,
    /// The steps that have drawn a seed so far.
    pub(super) draws: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Arc<str>,
    /// It may belong to earlier rows: it is carried along when an operator reads it.
    pub node: NodeId,
    pub data_type: DataType,
    /// A column with a role is never a feature, and no selector picks it.
    pub role: Option<Role>,
    /// An encoding step made it, so `numeric()` leaves it out.
    pub is_encoded: bool,
    /// For a vector: a state of text that names its entries.
    pub names: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Target,
    Kept,
    /// It says which fold a row is in: a fold, a group or a time.
    Fold,
    Weight,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub target: Option<Target>,
    pub split: Option<Split>,
    /// Masks that thin the training rows.
    pub thinning: Vec<NodeId>,
    /// The first step that learned from all rows, for want of a split.
    pub learned_early: Option<(&'static str, Span)>,
    pub fitted: Option<Fitted>,
    pub scores: Vec<Score>,
    /// It is fitted on all rows, or loaded: the frame is a model and no longer a table.
    pub is_final: bool,
    /// It was fitted on other rows than these, so all of these count as held out.
    pub is_foreign: bool,
    /// The columns as they were when the model started.
    pub input: Option<Rc<Vec<Column>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    Classification,
    Regression,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub column: Column,
    pub task: Task,
    /// The `target` step, if it only guessed the task.
    pub guessed_at: Option<Span>,
    /// Each row's class as a UInt32 index into `classes`, or its value as a Float64. Never null.
    pub values: NodeId,
    /// The state that lists the classes of all rows, sorted.
    pub classes: Option<NodeId>,
    /// The class that two-class metrics are about, as it was written.
    pub positive: Option<String>,
    /// What the model learns instead of the value itself, and the values as they were.
    pub transform: Option<(Transform, NodeId)>,
    /// Each row's weight, as a Float64.
    pub weight: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transform {
    Log,
    Log1p,
}

#[derive(Clone, Debug)]
pub struct Split {
    /// The step that made it.
    pub span: Span,
    /// The state that lists its folds, and how many there are: 0 if that is not yet known.
    pub folds: NodeId,
    pub count: usize,
    /// False if the one fold trains on all rows.
    pub holds_out: bool,
    /// Each row's place before the split, as a UInt64.
    pub position: NodeId,
    /// The fold that holds each row out.
    pub fold: Column,
}

/// A model's columns for held-out rows. Only those that something reads are computed.
#[derive(Clone, Debug)]
pub struct Fitted {
    pub step: &'static str,
    /// A class index or a cluster as a UInt32, or a value as a Float64.
    pub prediction: NodeId,
    /// A dense vector with an entry for every class of the target.
    pub probabilities: Option<NodeId>,
    /// Like `probabilities`, but only their order means anything. With two classes it may have one
    /// entry, for the second class.
    pub decisions: Option<NodeId>,
    /// A Float64: the squared distance to the row's cluster's centre.
    pub distances: Option<NodeId>,
    /// The list of columns that it read.
    pub features: NodeId,
    /// What it learned about each feature, and the state that holds those figures.
    pub figures: Option<(Figure, NodeId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    Coefficient,
    Importance,
    Centre,
}

impl Figure {
    pub fn name(self) -> &'static str {
        match self {
            Figure::Coefficient => "coefficient",
            Figure::Importance => "importance",
            Figure::Centre => "centre",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Score {
    pub name: &'static str,
    /// A state of one Float64.
    pub state: NodeId,
    pub higher_is_better: bool,
}

impl Model {
    /// There is a target, or a split that holds rows out.
    pub fn has_started(&self) -> bool {
        self.target.is_some() || self.split.as_ref().is_some_and(|split| split.holds_out)
    }
}

impl Column {
    pub fn new(name: &str, node: NodeId, data_type: DataType) -> Self {
        Self { name: name.into(), node, data_type, role: None, is_encoded: false, names: None }
    }
}

impl Frame {
    pub(super) fn new(rows: NodeId, columns: Vec<Column>) -> Self {
        let (unclaimed, draws) = (Vec::new(), Vec::new());
        Self {
            rows,
            columns: Rc::new(columns),
            model: Model::default(),
            attached: Vec::new(),
            unclaimed,
            draws,
        }
    }

    /// Leaves something for later steps, in place of any other of its type.
    pub fn attach<T: Any>(&mut self, value: T) {
        self.attached.retain(|other| !other.is::<T>());
        self.attached.push(Rc::new(value));
    }

    pub fn attached<T: Any>(&self) -> Option<Rc<T>> {
        self.attached.iter().find_map(|value| value.clone().downcast().ok())
    }

    pub fn columns_mut(&mut self) -> &mut Vec<Column> {
        Rc::make_mut(&mut self.columns)
    }

    /// Puts each new column in the place of the one with its name, or else at the end.
    pub fn put(&mut self, new: Vec<Column>) {
        let mut by_name: indexmap::IndexMap<Arc<str>, Column> =
            self.columns.iter().map(|column| (column.name.clone(), column.clone())).collect();
        by_name.extend(new.into_iter().map(|column| (column.name.clone(), column)));
        self.columns = Rc::new(by_name.into_values().collect());
    }

    /// Takes out `old`, and puts `new` where the first of them stood.
    pub fn replace(&mut self, old: &[Column], new: Vec<Column>) {
        let names: std::collections::HashSet<&str> = old.iter().map(|c| &*c.name).collect();
        let columns = self.columns_mut();
        let at = columns.iter().position(|c| names.contains(&*c.name)).unwrap_or(columns.len());
        columns.retain(|column| !names.contains(&*column.name));
        columns.splice(at..at, new);
    }
}
