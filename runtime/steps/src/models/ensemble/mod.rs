//! What `tree`, `forest` and `boost` have in common: their training rows, state and predictions.

mod importance;
mod predict;
mod state;

use arrow::datatypes::DataType;
use sheaf_compiler::lower::{Features, Figure, Target};
use sheaf_compiler::{Lowered, Lowering, NodeId, Operator, Over, Properties, types};
use sheaf_kernels::block::Block;
use sheaf_kernels::trees::{self, Bins, TooLarge, Training};

use self::importance::Importances;
use self::predict::{Likeliest, Walk};
pub use self::state::states;
use crate::load::{self, Loaded, Nulls};
use crate::operator::{Error, LOADS, Result, Rows, Runner, State};
use crate::{fail, model};

pub fn operators() -> [Runner; 3] {
    [Runner::map::<Walk>(), Runner::map::<Likeliest>(), Runner::derive::<Importances>()]
}

/// For an operator that fits trees, of which the settings in `nests` give a cut.
pub const fn properties(nests: &'static [&'static str]) -> Properties {
    Properties { nests, ..LOADS }
}

/// Lowers the fit that `op` gives and its predictions. Both read `columns`, a list of numbers.
pub fn lower<O: Operator>(
    cx: &mut Lowering,
    target: &Target,
    features: &Features,
    columns: NodeId,
    op: impl FnOnce(&mut Lowering) -> Lowered<O>,
) -> Lowered {
    let weights = model::weights(cx, target, model::Balance::Rows)?;
    let inputs: Vec<NodeId> = [columns, target.values].into_iter().chain(weights).collect();
    let op = op(cx)?;
    let trees = cx.gather(op, Over::Training, &inputs, target.classes.as_slice())?;
    let mut walk = |op, gives| cx.map(op, &[columns], &[trees], gives);
    let (prediction, probabilities) = if target.classes.is_some() {
        let chances = walk(Walk::Probabilities, ("probabilities", types::dense_vector())).node;
        (cx.map(Likeliest, &[chances], &[], ("prediction", DataType::UInt32)), Some(chances))
    } else {
        (walk(Walk::Value, ("prediction", DataType::Float64)), None)
    };
    let mut fitted = model::fitted(cx, features, prediction);
    fitted.probabilities = probabilities;
    fitted.figures = Some((Figure::Importance, cx.derive(Importances, &[trees])));
    model::finish(cx, fitted)
}

/// A group's training rows, binned.
pub struct Group {
    bins: Bins,
    classes: Option<usize>,
    labels: Vec<u32>,
    numbers: Vec<f64>,
    weights: Vec<f64>,
}

/// Squares of targets, and sums of them, must be finite.
const LARGEST_TARGET: f64 = 1e140;

impl Group {
    /// Reads the inputs and the states that [`lower`] gives a fit.
    pub fn load(
        rows: &dyn Rows,
        states: &[State],
        bin: impl FnOnce(&[Block]) -> Result<Bins, TooLarge>,
    ) -> Result<Self> {
        let fetched = Loaded::all(rows, Nulls::AsNan)?;
        let blocks =
            fetched.iter().map(|(loaded, _)| loaded.block()).collect::<Result<Vec<_>>>()?;
        let classes = states.first().map(|classes| classes.array().len());
        let (mut labels, mut numbers, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for (_, block) in &fetched {
            match classes {
                Some(_) => labels.extend_from_slice(load::indices(block.array(1))),
                None => numbers.extend_from_slice(load::floats(block.array(1))),
            }
            if block.inputs.len() > 2 {
                weights.extend_from_slice(load::floats(block.array(2)));
            }
        }
        let whole: f64 = weights.iter().sum();
        if !weights.is_empty() && !whole.is_normal() {
            fail!("the training rows' weights add up to {whole}");
        }
        if let Some(y) = numbers.iter().find(|y| y.abs() > LARGEST_TARGET) {
            return Err(Error::in_data(format!("the target holds {y:e}, too large to square")));
        }
        Ok(Self { bins: bin(&blocks).map_err(Error::new)?, classes, labels, numbers, weights })
    }

    pub fn training(&self) -> Training<'_> {
        let target = match self.classes {
            Some(classes) => trees::Target::Classes { labels: &self.labels, classes },
            None => trees::Target::Numbers(&self.numbers),
        };
        let weights = Some(self.weights.as_slice()).filter(|weights| !weights.is_empty());
        Training { bins: &self.bins, target, weights }
    }
}
