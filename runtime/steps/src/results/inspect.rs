//! `inspect`: what a fitted model learned, feature by feature.
//!
//! A model gives a state made by [`figures`], and a step that expands a column gives a state with
//! the name of each entry. This step puts the two together.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, StringViewArray, StructArray, UInt32Array,
};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::DataType;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sheaf_compiler::lower::{Column, Figure};
use sheaf_compiler::{Lowered, Lowering, NodeId, Step, types, unique_name};

use crate::model::Basis;
use crate::models::naive_bayes;
use crate::operator::{
    Batch, Derive, Keys, Outputs, Query, QueryInput, Record, Result, Sink, State, batch_of,
};
use crate::saved::{self, Saved};
use crate::{load, values};

pub const STEP: Step = Step {
    reads_model: true,
    ..Step::new(
        "inspect",
        "After `best`, `fit` or `load`: gives a row for each feature, with its coefficient, importance, or centre.",
        &[],
        lower,
    )
};

/// A state that is a struct with an entry for each row of the table, and the table's columns.
pub struct Summary {
    pub state: NodeId,
    pub fields: Vec<(String, DataType)>,
}

fn lower(cx: &mut Lowering) -> Lowered {
    saved::require_model(cx)?;
    let (summary, model) = match cx.frame.attached::<Saved>() {
        Some(loaded) => {
            let states = loaded.constants(cx);
            let summary =
                |(at, fields): (usize, _)| Some(Summary { state: *states.get(at)?, fields });
            (loaded.header.summary.clone().and_then(summary), loaded.header.model.clone())
        }
        None => (summary(cx)?, super::fitted(cx)?.step.into()),
    };
    let Some(Summary { state, fields }) = summary else {
        if model == naive_bayes::STEP.name {
            let help = "`inspect` it after `best` or `fit`, in the run that saves it";
            return Err(cx.error("a saved `naive_bayes` does not hold its figures", help));
        }
        let help = "linear models, naive Bayes, trees and k-means can be inspected";
        return Err(cx.error(format!("`{model}` has no figure for each feature"), help));
    };
    let query = cx.query(Unpack, &[], &[state]);
    let fields = fields.into_iter().enumerate();
    let columns =
        fields.map(|(at, (name, data_type))| cx.field(query, at, &name, data_type)).collect();
    cx.enter(query, columns);
    cx.frame.model.learned_early = None;
    Ok(())
}

/// The summary of the frame's fitted model, if its kind has one.
pub fn summary(cx: &mut Lowering) -> Lowered<Option<Summary>> {
    let fitted = super::fitted(cx)?;
    let (Some((figure, figures)), Some(basis)) = (fitted.figures, cx.frame.attached::<Basis>())
    else {
        return Ok(None);
    };
    let target = super::predicted_target(cx, &fitted).filter(|_| figure != Figure::Importance);
    let classes = target.and_then(|target| Some((target.classes?, target.column.data_type)));
    let mut states = vec![figures];
    let mut place = |state: NodeId| {
        states.push(state);
        states.len() - 1
    };
    let op = Tabulate {
        keys: basis.keys.as_ref().map(|(keys, _)| place(*keys)),
        classes: classes.as_ref().map(|(classes, _)| place(*classes)),
        has_clusters: fitted.distances.is_some(),
        features: basis.features.iter().map(|column| Namer::new(column, &mut place)).collect(),
    };
    let mut own = vec![("feature", types::TEXT)];
    own.extend(classes.map(|(_, data_type)| ("class", data_type)));
    own.extend(op.has_clusters.then_some(("cluster", DataType::Int64)));
    own.push((figure.name(), DataType::Float64));
    let keys = basis.keys.iter().flat_map(|(_, columns)| columns);
    let is_taken = |name: &str| own.iter().any(|field| field.0 == name);
    let mut fields =
        keys.map(|key| (unique_name(&key.name, is_taken), key.data_type.clone())).collect_vec();
    fields.extend(own.into_iter().map(|(name, data_type)| (name.into(), data_type)));
    Ok(Some(Summary { state: cx.derive(op, &states), fields }))
}

/// A model's figures as a state. `columns` has each one's feature and its place within that feature.
/// `values` has a run of figures for each of `lanes`, which are classes or clusters; or just one run.
pub fn figures(columns: Vec<(usize, usize)>, lanes: Vec<u32>, values: Vec<f64>) -> ArrayRef {
    let (features, places): (Vec<_>, Vec<_>) =
        columns.into_iter().map(|(f, at)| (f as u32, at as u32)).unzip();
    let record = Record::new().numbers("features", features).numbers("places", places);
    record.numbers("lanes", lanes).numbers("values", values).finish()
}

/// The columns of features that are `widths` wide, one after another.
pub fn columns_of(widths: impl IntoIterator<Item = usize>) -> Vec<(usize, usize)> {
    widths
        .into_iter()
        .enumerate()
        .flat_map(|(feature, width)| (0..width).map(move |at| (feature, at)))
        .collect()
}

/// Names the entries of one column.
#[derive(Serialize, Deserialize)]
pub struct Namer {
    name: String,
    is_vector: bool,
    /// The state with its entries' names, among the operator's.
    names: Option<usize>,
}

impl Namer {
    pub fn new(column: &Column, place: &mut impl FnMut(NodeId) -> usize) -> Self {
        Self {
            name: column.name.to_string(),
            is_vector: column.data_type.is_nested(),
            names: column.names.map(place),
        }
    }

    pub fn name(&self, at: usize, states: &[State]) -> String {
        match self.names.map(|names| states[names].array().as_string_view()) {
            Some(names) if at < names.len() => names.value(at).into(),
            _ if self.is_vector => format!("{}[{at}]", self.name),
            _ => self.name.clone(),
        }
    }
}

/// The state that names a column's entries.
pub fn names(names: impl IntoIterator<Item = String>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(names))
}

/// Its first state is the figures; the settings say where the others are.
#[derive(Serialize, Deserialize)]
pub struct Tabulate {
    keys: Option<usize>,
    classes: Option<usize>,
    has_clusters: bool,
    features: Vec<Namer>,
}

operator!(Tabulate, "tabulate features", "name the features");

impl Derive for Tabulate {
    fn derive(batch: &Batch<Self>) -> Outputs {
        batch.each(|variant| {
            let (op, states) = (variant.op, variant.states);
            let keys = op.keys.map(|keys| &states[keys]);
            let mut tables = Vec::new();
            for key in 0..keys.map_or(1, |keys| keys.array().len()) {
                let Some(figures) = Keys::state_of(&states[0], key) else { continue };
                let own = op.columns(&figures, states)?;
                let repeated = UInt32Array::from_value(key as u32, own[0].len());
                let keys = keys
                    .into_iter()
                    .flat_map(values::values)
                    .map(|column| take(column, &repeated, None));
                tables.push(batch_of([keys.try_collect()?, own].concat(), repeated.len())?);
            }
            Ok(Arc::new(StructArray::from(concat_batches(&tables[0].schema(), &tables)?)))
        })
    }
}

impl Tabulate {
    fn columns(&self, figures: &State, states: &[State]) -> Result<Vec<ArrayRef>> {
        let (features, places) =
            (figures.numbers::<u32>("features")?, figures.numbers::<u32>("places")?);
        let (lanes, values) = (figures.numbers::<u32>("lanes")?, figures.numbers::<f64>("values")?);
        let order =
            (0..features.len()).sorted_by_key(|at| (features[*at], places[*at])).collect_vec();
        let rows = || (0..lanes.len().max(1)).cartesian_product(order.iter().copied());
        let name =
            |at: usize| self.features[features[at] as usize].name(places[at] as usize, states);
        let mut columns = vec![names(rows().map(|(_, at)| name(at)))];
        if let Some(classes) = self.classes {
            let indices = load::index_column(rows().map(|(lane, _)| lanes[lane]).collect());
            columns.push(values::decode(&indices, &states[classes])?);
        }
        if self.has_clusters {
            columns
                .push(Arc::new(Int64Array::from_iter_values(rows().map(|(lane, _)| lane as i64))));
        }
        columns.push(load::float_column(
            rows().map(|(lane, at)| values[lane * features.len() + at]).collect(),
        ));
        Ok(columns)
    }
}

/// The classes that a linear classifier has a lane for: of two, only the second.
pub fn class_lanes(classes: &[u32]) -> Vec<u32> {
    classes[usize::from(classes.len() == 2)..].to_vec()
}

#[derive(Serialize, Deserialize)]
pub struct Unpack;

operator!(Unpack, "inspect", "a row for each feature");

impl Query for Unpack {
    fn query(&self, input: &QueryInput, out: &mut dyn Sink) -> Result<()> {
        let rows = input.states[0][0].clone()?;
        out.push(batch_of(rows.array().as_struct().columns().to_vec(), rows.array().len())?)
    }
}
