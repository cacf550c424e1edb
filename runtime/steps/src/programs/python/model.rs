//! A function that returns an estimator.
//!
//! A fitted estimator can be far larger than its predictions. So one that is only fitted to be
//! scored never leaves its process: it predicts its fold's held-out rows there, and those answers
//! are its state. Only a fit on all rows is pickled.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt8Array, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{DataType, UInt64Type};
use hashbrown::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sheaf_compiler::lower::Task;
use sheaf_compiler::{Cost, Lowered, Lowering, NodeId, Operator, Over, Properties, Shape, types};

use super::probe::Gives as Found;
use super::worker::{self, Worker};
use super::{Function, batches};
use crate::operator::{
    Batch, Block, Error, Gather, Map, Outputs, Record, Result, Rows, State, Variant,
};
use crate::{load, model, values};

/// What an estimator has, before it is fitted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Traits {
    classifies: Option<bool>,
    probabilities: bool,
    decisions: bool,
}

pub fn lower(cx: &mut Lowering, mut function: Function, code: NodeId) -> Lowered {
    let target = cx.target()?;
    let features = model::begin_reading(cx, |_| true)?;
    let columns = features.columns.iter().map(|column| column.name.to_string()).collect_vec();
    let as_frame = cx.arg("as_frame")?;
    let shown = features.columns.iter().chain([&target.column]).cloned().collect_vec();
    let extra = json!({ "columns": columns, "as_frame": as_frame, "seed": 0 });
    let traits = match function.probe(cx, &shown, extra)? {
        Ok(Found::Model(traits)) => traits,
        // It fails again in the run, alone.
        _ => Traits { classifies: None, probabilities: true, decisions: false },
    };
    let target = match traits.classifies {
        Some(true) => cx.target_for(Task::Classification, &function.label())?,
        Some(false) => cx.target_for(Task::Regression, &function.label())?,
        None => target,
    };
    let split = cx.frame.model.split.clone().expect("a model's rows are split");
    let inputs = [features.list, target.values, split.position].into_iter().chain(target.weight);
    let (inputs, asked) = (inputs.collect_vec(), [features.list, split.position]);
    let held_out =
        split.holds_out.then(|| cx.gather(HeldOut, Over::HeldOut, &asked, &[])).transpose()?;
    let states = [code].into_iter().chain(target.classes).chain(held_out).collect_vec();
    let (classifies, seed) = (target.classes.is_some(), cx.seed());
    let estimator = Estimator { function, columns, as_frame, classifies, seed };

    let column = |cx: &mut Lowering, gives: Gives| {
        let fit = Fit { estimator: estimator.clone(), gives: held_out.map(|_| gives) };
        estimator.function.record(cx)?;
        let fitted = cx.gather(fit, Over::Training, &inputs, &states)?;
        let gives_column = (gives.name(), gives.data_type(classifies));
        Lowered::Ok(match held_out {
            Some(rows) => cx.map(Recall, &[split.position], &[rows, fitted], gives_column),
            None => {
                let predict = Predict { estimator: estimator.clone(), gives };
                cx.map(predict, &[features.list], &[code, fitted], gives_column)
            }
        })
    };
    let prediction = column(cx, Gives::Prediction)?;
    let mut fitted = model::fitted(cx, &features, prediction);
    if classifies && traits.probabilities {
        fitted.probabilities = Some(column(cx, Gives::Probabilities)?.node);
    }
    if classifies && traits.decisions {
        fitted.decisions = Some(column(cx, Gives::Decisions)?.node);
    }
    model::finish(cx, fitted)
}

#[derive(Clone, Serialize, Deserialize)]
struct Estimator {
    #[serde(flatten)]
    function: Function,
    columns: Vec<String>,
    as_frame: bool,
    classifies: bool,
    seed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Gives {
    Prediction,
    Probabilities,
    Decisions,
}

impl Gives {
    fn name(self) -> &'static str {
        match self {
            Gives::Prediction => "prediction",
            Gives::Probabilities => "probabilities",
            Gives::Decisions => "decisions",
        }
    }

    fn data_type(self, classifies: bool) -> DataType {
        match self {
            Gives::Prediction if classifies => DataType::UInt32,
            Gives::Prediction => DataType::Float64,
            _ => types::dense_vector(),
        }
    }

    fn column(self, part: &[u8], rows: usize) -> Result<ArrayRef> {
        let numbers = batches::read(part)?.column(0).clone();
        match self {
            Gives::Prediction => Ok(numbers),
            _ => load::dense_column(load::floats(&numbers).to_vec(), rows),
        }
    }
}

/// A fold's held-out features as Python takes them, and each of those rows' place in its table.
#[derive(Serialize, Deserialize)]
pub struct HeldOut;

operator!(HeldOut, "held-out rows", "pack the held-out rows");

impl Gather for HeldOut {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let mut positions = Vec::new();
        let packed = batches::write(rows.iter().map(|block| {
            let block = block?;
            positions.extend_from_slice(block.array(1).as_primitive::<UInt64Type>().values());
            batches::of_block(&[], &block, 1)
        }))?;
        let state = Record::new().numbers("rows", packed).numbers("positions", positions).finish();
        batch.each(|_| Ok(state.clone()))
    }
}

/// Its states are the code, the classes if there are any, and the held-out rows if it `gives`
/// something for them. Otherwise it gives the pickle.
#[derive(Serialize, Deserialize)]
pub struct Fit {
    #[serde(flatten)]
    estimator: Estimator,
    gives: Option<Gives>,
}

impl Operator for Fit {
    const NAME: &'static str = "python fit";
    // One fit gives all that is read of it, and one copy of the rows serves a bundle.
    const PROPERTIES: Properties =
        Properties { nests: &["gives"], is_opaque: true, ..Properties::FUSES };

    fn label(&self) -> String {
        format!("fit {}", self.estimator.function.label())
    }

    /// A guess, on the dear side, since idle slots cost more than sending the rows again.
    fn cost(&self, shape: Shape) -> Cost {
        let numbers = shape.rows * shape.width;
        let (shared, each) = (2e-3 + 2e-8 * numbers, 1e-2 + 2e-7 * numbers);
        Cost { shared, each, bytes: 40.0 * numbers, ..Cost::default() }
    }

    fn is_pure(&self) -> bool {
        self.estimator.function.pure
    }
}

impl Gather for Fit {
    fn gather(batch: &Batch<Self>, rows: &dyn Rows) -> Outputs {
        let families = batch.families().collect_vec();
        let place = |family: &&[Variant<Fit>]| {
            let Function { folder, timeout, .. } = &family[0].op.estimator.function;
            (folder.clone(), *timeout, family[0].op.gives.is_some())
        };
        let mut results = Vec::new();
        for together in families.chunk_by(|a, b| place(a) == place(b)) {
            let Variant { op, states, .. } = &together[0][0];
            let training =
                batches::write(rows.iter().map(|b| batches::of_block(&[], &b?, usize::MAX)))?;
            let classes = op
                .estimator
                .classifies
                .then(|| batches::batch(&[], values::values(&states[1]).iter()));
            let classes = classes.map(|classes| batches::write([classes])).transpose()?;
            let held_out = op.gives.and(states.last());
            let asked = held_out.map_or(Ok(&[][..]), |state| state.numbers::<u8>("rows"))?.to_vec();
            let count =
                held_out.map_or(Ok(&[][..]), |state| state.numbers::<u64>("positions"))?.len();
            let tables = vec![training, classes.unwrap_or_default(), asked];
            let mut worker = Worker::start(&op.estimator.function, tables)?;
            for (at, family) in together.iter().enumerate() {
                let seed = batch.task.random(family[0].op.estimator.seed).bits() as u32;
                let request = json!({ "seed": seed, "is_last": at + 1 == together.len() });
                match fit(&mut worker, family, request, count) {
                    Ok(states) => results.extend(states.into_iter().map(Ok)),
                    // The plan is void, so the other variants need not be fitted.
                    Err(error) if error.missed().is_some() => {
                        return batch.each(|_| Err(error.clone()));
                    }
                    Err(error) => results.extend(vec![Err(error); family.len()]),
                }
            }
        }
        Ok(results)
    }
}

fn fit(
    worker: &mut Worker,
    family: &[Variant<Fit>],
    mut request: Value,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let estimator = &family[0].op.estimator;
    request["verb"] = "fit".into();
    request["wanted"] = json!(family.iter().map(|variant| variant.op.gives).collect_vec());
    let reply = worker.ask(estimator, request, &[worker::code(family[0].states)?])?;
    let ((), parts) = estimator.function.done(reply)?;
    let state = |(variant, part): (&Variant<Fit>, Vec<u8>)| match variant.op.gives {
        Some(gives) => gives.column(&part, rows),
        None => Ok(Arc::new(UInt8Array::from(part)) as ArrayRef),
    };
    family.iter().zip(parts).map(state).collect()
}

/// Finds each held-out row's answer by the row's place.
#[derive(Serialize, Deserialize)]
pub struct Recall;

operator!(Recall, "held-out answers", "each row's answer", Properties::FUSES);

impl Map for Recall {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        let positions = block.array(0).as_primitive::<UInt64Type>().values();
        batch.each(|variant| {
            let places = variant.states[0].prepared(|state| {
                Ok(state
                    .numbers::<u64>("positions")?
                    .iter()
                    .copied()
                    .zip(0..)
                    .collect::<HashMap<u64, u32>>())
            })?;
            let places: UInt32Array = positions.iter().map(|at| places.get(at).copied()).collect();
            Ok(take(variant.states[1].array(), &places, None)?)
        })
    }
}

/// Its states are the code and the pickle.
#[derive(Serialize, Deserialize)]
pub struct Predict {
    #[serde(flatten)]
    estimator: Estimator,
    gives: Gives,
}

impl Operator for Predict {
    const NAME: &'static str = "python predict";
    const PROPERTIES: Properties = Properties { is_opaque: true, ..Properties::NONE };

    fn label(&self) -> String {
        format!("{} by {}", self.gives.name(), self.estimator.function.label())
    }

    fn is_pure(&self) -> bool {
        self.estimator.function.pure
    }
}

impl Map for Predict {
    fn map(batch: &Batch<Self>, block: &Block) -> Outputs {
        batch.each(|variant| variant.op.predict(variant.states, block))
    }
}

impl Predict {
    fn predict(&self, states: &[State], block: &Block) -> Result<ArrayRef> {
        let Estimator { function, classifies, seed, .. } = &self.estimator;
        if block.rows == 0 {
            return Ok(new_empty_array(&self.gives.data_type(*classifies)));
        }
        let pickle = states[1].values::<u8>()?;
        let digest = states[1].prepared(|_| Ok(blake3::hash(pickle)))?;
        let rows = batches::write([batches::of_block(&[], block, 1)])?;
        let mut worker = Worker::start(function, Vec::new())?;
        // The process may have the model from an earlier block.
        for model in [&[], pickle] {
            let request =
                json!({ "verb": "predict", "model": digest.to_string(), "seed": *seed as u32 });
            let reply = worker.ask(self, request, &[worker::code(states)?, &rows, model])?;
            if let ((), [part]) =
                function.done(reply).as_ref().map(|(d, p)| (*d, &p[..])).map_err(Error::clone)?
            {
                return self.gives.column(part, block.rows);
            }
        }
        Err(Error::new("a state lacks its model"))
    }
}
